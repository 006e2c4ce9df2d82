"""Random loop nests in the text form, which Python can run too, and random steps on them."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import For, LoopKind, transform, walk
from eqsat.ir.summaries import used_by
from eqsat.loops.checked.ranges import TAILS
from eqsat.loops.slicing import allocated_by, written_by

SIDE = 20
SIZES = [0, 1, 2, 3, 3, 5, 5, 7, 7]
HEADER = (
    f"def nest(a: int64[{SIDE}, {SIDE}], b: int64[{SIDE}, {SIDE}], out: int64[{SIDE}, {SIDE}], "
    f"order: int64[{SIDE}], n: index(0, 7), m: index(0, 7)):"
)


class NestWriter:
    """Writes one function. `tmp` and `aux` are intermediates, and `acc` is a scalar."""

    def __init__(self, random):
        self.random, self.lines, self.count = random, [HEADER], 0
        self.ends = [random.choice([*SIZES, "n", "m"]) for _ in range(2)]
        self.sources = ["a", "a", "b"]

    def function(self):
        self.line(1, "acc = allocate(int64)")
        self.line(1, "acc[()] = 0")
        for name in self.random.choice([[], ["tmp"], ["tmp"], ["tmp", "aux"]]):
            self.line(1, f"{name} = allocate(int64[{SIDE}, {SIDE}])")
            self.fill(name, SIDE, SIDE)
            if self.chance(0.5):
                self.nest(name, 1, [])
            self.sources += [name] * 4
        if self.chance(0.3):
            self.fill("out", *self.ends)
        for _ in range(self.random.choice([1, 1, 2])):
            self.nest(self.random.choice(["out", "out", "b"]), 1, [])
        self.line(1, "return acc[()]" if self.chance(0.3) else "return 0")
        return "\n".join(self.lines)

    def chance(self, probability):
        return self.random.random() < probability

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def counter(self):
        self.count += 1
        return f"i{self.count}"

    def fill(self, name, rows, columns):
        y, x = self.counter(), self.counter()
        self.line(1, f"for {y} in range({rows}):")
        self.line(2, f"for {x} in range({columns}):")
        self.line(3, f"{name}[{y}, {x}] = {self.random.choice(self.sources)}[{y}, {x}] * 3 + 1")

    def nest(self, target, depth, counters):
        name, end = self.counter(), self.ends[len(counters) % 2]
        ends = [end, end, end, self.random.choice(SIZES), f"1, {end}"]
        ends += [f"{each} + 1" for each in counters[:1]] + [f"{each}, 6" for each in counters[:1]]
        self.line(depth, f"for {name} in range({self.random.choice(ends)}):")
        counters, depth = [*counters, name], depth + 1
        if len(counters) == 3 or not self.chance([0.9, 0.35][len(counters) - 1]):
            for _ in range(self.random.choice([1, 1, 1, 2])):
                self.statement(target, depth, counters)
            return
        if self.chance(0.1):
            self.line(depth, f"if {self.condition(counters)}:")
            depth += 1
        is_total = self.chance(0.25)
        if is_total or self.chance(0.2):
            self.statement("acc" if is_total else target, depth, counters, "=")
        self.nest("acc" if is_total else target, depth, counters)
        if is_total:
            self.line(depth, f"{self.element(target, counters)} = acc[()]")
        elif self.chance(0.15):
            self.statement(target, depth, counters)

    def statement(self, target, depth, counters, form=None):
        value = " + ".join(
            f"{self.element(self.random.choice([*self.sources, target]), counters)} * {weight}"
            for weight in range(1, self.random.choice([2, 2, 3]))
        )
        form = form or self.random.choice(
            ["=", "=", "+", "+", "max", "let", "scalar", "if", "jump"]
        )
        place = self.element(target, counters)
        if form == "let":
            name = f"v{self.counter()}"
            self.line(depth, f"{name}: int64 = {value}")
            value = name
        elif form == "scalar":
            self.line(depth, f"acc[()] = {value}")
            value = "acc[()] * 2"
        elif form in ("if", "jump"):
            self.line(depth, f"if {self.condition(counters)}:")
            if form == "jump":
                self.line(depth + 1, self.random.choice(["continue", "continue", "break"]))
            depth += form == "if"
        value = {"+": f"{place} + ({value})", "max": f"max({place}, {value})"}.get(form, value)
        self.line(depth, f"{place} = {value}")

    def condition(self, counters):
        i, j = (self.random.choice(counters) for _ in range(2))
        return self.random.choice([f"{i} < 2", f"{i} != {j}", f"{i} % 2 == 0", f"a[{i}, {j}] > 0"])

    def element(self, name, counters):
        if name == "acc":
            return "acc[()]"
        axes = (counters * 2)[:2] if self.chance(0.7) else self.random.choices(counters, k=2)
        return f"{name}[{', '.join(self.subscript(each, counters) for each in axes)}]"

    def subscript(self, i, counters):
        if self.chance(0.6):
            return i
        j = self.random.choice(counters)
        odd = [f"7 - {i}", f"2 * {i}", f"{i} + {j}", f"{i} // 2", f"{i} % 3", "0", f"{i} + n"]
        checked = [f"wrap_index({i} - 1, {SIDE})", f"wrap_index(index(order[{i}]), {SIDE})"]
        return self.random.choice(
            [f"{i} + 1"] * 6 + [f"{i} + 2", f"max({i} - 1, 0)", *odd, *checked]
        )


def arguments(seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(-9, 10, (SIDE, SIDE)) for _ in range(3)]
    return [*arrays, rng.integers(-3, 4, SIDE), *map(int, rng.choice(SIZES, 2))]


def run_in_python(text, values):
    text = re.sub(r"allocate\(int64(?:\[(.*)\])?\)", r"np.zeros([\1], int)", text)
    scope = {"np": np, "index": int, "wrap_index": lambda i, n: i % n}
    exec(f"from __future__ import annotations\n{text}", scope)
    with np.errstate(over="ignore"):
        return scope["nest"](*values)


def with_parallel_loops_reversed(function):
    """Threads may take the iterations in any order, and this is the one most likely to show."""

    def reverse(stmt):
        if not isinstance(stmt, For) or stmt.kind is not LoopKind.PARALLEL:
            return None
        mirrored = stmt.start + stmt.stop - 1 - stmt.var
        return replace(stmt, body=substitute_in(stmt.body, {stmt.var: mirrored}))

    return replace(function, body=transform(function.body, reverse))


def random_step(random, schedule):
    """Return the name and the arguments of a step that is mostly well formed, legal or not."""
    body = schedule.module.functions[0].body
    loops = [stmt for stmt in walk(body) if isinstance(stmt, For)]
    names = dict(zip(map(id, loops), schedule.loops, strict=True))
    loop = random.choice(loops[random.randrange(len(loops)) :])
    name, nest = names[id(loop)], [loop]
    while inner := [stmt for stmt in walk(nest[-1].body) if isinstance(stmt, For)]:
        nest.append(inner[0])
    nest = [names[id(each)] for each in nest[: random.choice([2, 3, 4])]]
    runs = ([s for s in stmt.children if isinstance(s, For)] for stmt in walk(body))
    pairs = [[names[id(each)] for each in pair] for run in runs for pair in pairwise(run)]
    local = [buffer.name for buffer in allocated_by(body) if buffer.shape]
    used = sorted(each.name for each in used_by(loop) if each.shape)
    written = sorted(each.name for each in written_by(loop))
    produced = [each for each in used if each in (*local, "out", "b")]
    factor, tail = random.choice([1, 2, 2, 3, 4, 8]), {"tail": random.choice(["short", *TAILS])}

    steps = [("split", [name, random.choice([factor, factor, "n + 1"])], tail)] * 2
    steps += [("vectorize", [name, random.choice([None, 2, 4])], {}), ("parallel", [name], {})] * 2
    steps += [("bind", [name, "block.x"], {}), ("unroll", [name, random.choice([None, 2])], {})]
    steps += [(random.choice(["slice_head", "slice_tail", "pad"]), [name, factor], {})]
    steps += [(random.choice(["normalize", "scalarize"]), [name], {}), ("trim_lifetimes", [], {})]
    steps += [("cache_read", [each, name], {}) for each in used[:1]]
    steps += [("cache_write", [each, name], {}) for each in written[-1:]]
    if re.search(r"(\w+\[[^=]*\]) = (max\()?\1", str(loop)):
        steps += [("rfactor", [name], {}), ("accumulate", [name], {})]
    if len(loop.body.stmts) > 1:
        steps += [("distribute", [name, random.choice([1, -1])], {})] * 2
    if len(nest) > 1:
        steps += [("reorder", random.sample(nest, len(nest)), {}), ("reorder", nest[::-1], {})] * 2
        steps += [("tile", [nest[:2], [factor, 2]], tail), ("flatten", nest, {})] * 2
    if pairs:
        steps += [("fuse", random.choice(pairs), {}), ("move", random.choice(pairs)[::-1], {})] * 2
    if produced:
        steps += [("fuse_into", [random.choice([produced, *produced]), name], {})] * 5
        steps += [("compute_at", [random.choice(produced), name], {})]
    if local:
        steps += [(each, [random.choice(local)], {}) for each in ("inline", "compress")]
    if len(set(local)) > 1:
        steps += [("reuse", random.sample(local, 2), {})]
    return random.choice(steps)
