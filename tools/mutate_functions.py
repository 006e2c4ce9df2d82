"""Holds `eqsat.equivalent` to equal NumPy functions, and to mutants of them.

    python tools/mutate_functions.py [MUTANTS]

No pair in function_pairs.txt may be refuted. A mutant is one side with one small mistake. An oracle
that uses nothing of eqsat runs it on plain random inputs, and if it finds the mutant false, so must
the checker. The oracle also replays each counterexample, on which the sides must really differ.
"""

import ast
import copy
import math
import random
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import eqsat

MUTANTS = 320
FEWEST_FALSE = 200
ORACLE_SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 33, 40, 64, 65, 70, 128, 130)
OTHER_OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Mod,
    ast.BitAnd: ast.BitOr, ast.BitXor: ast.BitOr, ast.RShift: ast.LShift,
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
}  # fmt: skip


class Pair(NamedTuple):
    left: str
    right: str
    variables: dict
    options: dict
    kind: str = "true"

    def functions(self):
        scope = {"np": np, "math": math, "welford": welford}
        return [eval(f"lambda {', '.join(self.parameters)}: {x}", scope) for x in self[:2]]

    @property
    def parameters(self):
        sizes = {size for kind in self.variables.values() for size in axes_of(kind)}
        return [name for name in self.variables if name not in sizes]

    def verdict(self):
        return eqsat.equivalent(*self.functions(), vars=self.variables, **self.options)


def welford(x):
    mean = squares = 0.0
    for count, value in enumerate(x, 1):
        step = value - mean
        mean += step / count
        squares += step * (value - mean)
    return squares / len(x)


def axes_of(kind):
    return re.findall(r"\w+", str(kind).partition("[")[2])


def true_pairs():
    pairs = []
    for line in Path(__file__).with_name("function_pairs.txt").read_text().splitlines():
        if line.startswith("["):
            scope = eval(line)
        elif line and not line.startswith("#"):
            pairs.append(Pair(*line.split(" === "), *scope))
    return pairs


def mistakes(node, arrays):
    """Yield each kind of mistake that can be made at a node, with the node that results."""

    def changed(**fields):
        new = copy.copy(node)
        vars(new).update(fields)
        return new

    match node:
        case ast.keyword(arg="axis", value=ast.Constant(value=int(axis))):
            yield "wrong axis", changed(value=ast.Constant(abs(axis - 1)))
        case ast.Attribute(attr="T"):
            yield "wrong axis", node.value
        case ast.Constant(value=int(number)):
            yield from (("off by one", ast.Constant(number + step)) for step in (1, -1))
        case ast.Constant(value=float(number)):
            yield from (("changed constant", ast.Constant(number * by)) for by in (1.01, 10))
        case ast.Name(id=name) if name in arrays:
            for tail in (f"{name}[:-1]", f"{name}[:len({name}) // 2 * 2]", f"{name}[:64]"):
                yield "dropped tail", ast.parse(tail, mode="eval").body
        case ast.Compare(ops=[op]) if type(op) in OTHER_OPERATORS:
            yield "off by one", changed(ops=[OTHER_OPERATORS[type(op)]()])
        case ast.BinOp(op=op):
            if isinstance(op, ast.Sub | ast.Div | ast.MatMult | ast.FloorDiv | ast.Mod):
                yield "swapped operand", changed(left=node.right, right=node.left)
            if type(op) in OTHER_OPERATORS:
                yield "wrong operator", changed(op=OTHER_OPERATORS[type(op)]())


class Replaced(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def mutants_of(pair):
    arrays = [name for name, kind in pair.variables.items() if axes_of(kind)]
    for place, original in enumerate(ast.walk(ast.parse(pair.right))):
        for number, (kind, _) in enumerate(mistakes(original, arrays)):
            tree = ast.parse(pair.right)
            node = list(ast.walk(tree))[place]
            tree = Replaced(node, list(mistakes(node, arrays))[number][1]).visit(tree)
            yield pair._replace(right=ast.unparse(tree), kind=kind)


def sample_of_mutants(count, seed=0):
    """As many of each kind of mistake as there are, up to an equal share."""
    mutants = [mutant for pair in true_pairs() for mutant in mutants_of(pair)]
    random.Random(seed).shuffle(mutants)
    seen = Counter()
    ranks = [seen.update([mutant.kind]) or seen[mutant.kind] for mutant in mutants]
    return [mutants[k] for k in sorted(range(len(mutants)), key=ranks.__getitem__)[:count]]


def oracle_input(pair, rng):
    assumed, sizes, inputs = " ".join(pair.options.get("assume", ())), {}, []
    for name in pair.parameters:
        kind = pair.variables[name]
        if isinstance(kind, tuple):
            inputs.append(int(rng.integers(kind[0], kind[1] + 1)))
            continue
        for size in axes_of(kind):
            low = pair.variables.get(size, (1,))[0]
            length = max(low, rng.choice(ORACLE_SIZES[: 14 if len(axes_of(kind)) > 2 else None]))
            sizes.setdefault(size, length * (4 if "n % 4" in assumed else 1))
        dtype, shape = np.dtype(kind.partition("[")[0]), [sizes[size] for size in axes_of(kind)]
        if dtype.kind != "f":
            value = rng.integers(-300, 300, shape) // rng.choice([1, 30])
        else:
            value = (
                rng.normal(0, 2, shape) if rng.random() < 0.7 else rng.integers(-8, 9, shape) / 2
            )
            value = abs(value) + 0.1 if f"{name} > 0" in assumed else value
            value = np.tril(value) if f"triangular({name})" in assumed else value
            if f"definite({name})" in assumed:
                value = value @ value.T / len(value) + np.eye(len(value))
        inputs.append(np.asarray(value).astype(dtype)[()])
    return inputs


def differ(pair, inputs, share):
    """Whether one side raises, or they differ by over `share` of the largest result or of 1."""
    results = []
    for function in pair.functions():
        try:
            results.append(np.asarray(function(*inputs)))
        except Exception:
            results.append(None)
    a, b = results
    if a is None or b is None:
        return a is not b
    if a.shape != b.shape or a.dtype.kind != b.dtype.kind:
        return True
    if a.dtype.kind != "f" or not share:
        return a.dtype != b.dtype or not np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    allowed = share * np.finfo(a.dtype).eps ** 0.5 * max(1, abs(a).max(initial=0))
    return bool(
        np.isfinite(a).all() and not np.isinf(b).any() and not (abs(a - b) <= allowed).all()
    )


def judged(pair):
    """Return what came of a pair, and a complaint if the checker is wrong."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(1)
        tries = range(0 if pair.kind == "true" else 150)
        is_false = any(differ(pair, oracle_input(pair, rng), 10) for _ in tries)
        verdict = pair.verdict()
        if verdict:
            is_right = not is_false
        else:
            inputs = [verdict.counterexample[name] for name in pair.parameters]
            is_shown = "as real numbers" in verdict.method or differ(pair, inputs, 0)
            is_right = pair.kind != "true" and is_shown
    complaint = "" if is_right else f"{pair.left} === {pair.right}: {verdict}"
    return pair.kind, is_false, str(verdict.status), complaint


def main(count=MUTANTS):
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(judged, true_pairs() + sample_of_mutants(int(count)), chunksize=4))
    print("| functions | pairs | false by the oracle | refuted | proved | wrong |")
    print("|---|---|---|---|---|---|")
    for kind in dict.fromkeys(result[0] for result in results):
        _, falses, statuses, wrong = zip(*(x for x in results if x[0] == kind), strict=True)
        row = [len(falses), sum(falses), statuses.count("refuted"), statuses.count("proved")]
        print(f"| {kind} | {' | '.join(map(str, row))} | {sum(map(bool, wrong))} |")
    complaints = [result[3] for result in results if result[3]]
    if sum(result[1] for result in results) < FEWEST_FALSE:
        complaints.append(f"fewer than {FEWEST_FALSE} mutants are false")
    return "\n".join(complaints) or 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
