"""Looks for a point where a result differs from its case, among samples or with z3.

A result must have the input's value wherever the input does not divide by zero.
"""

import itertools
import math
import random
from typing import Any

import z3
from syntax import OPS, Case, evaluate_all, leaves, parse

Point = dict[str, int]

_SCALES = (2, 8, 40, 300, 5000, 10**6)  # how far a sample strays on an unbounded side


class _Sampler:
    """Draws assignments within a case's bounds, and mends those that miss its assumptions."""

    def __init__(self, case: Case, literals: list[int]) -> None:
        self.rng, self.literals = random.Random(case["expr"]), literals
        self.box = {
            name: (-math.inf if low is None else low, math.inf if high is None else high)
            for name, (low, high) in case["vars"].items()
        }

    def pick(self, low: int, high: int) -> int:
        return min(high, low + int(self.rng.random() * (high - low + 1)))

    def draw(self, low: Any, high: Any, scale: int) -> int:
        """Favour the ends of the range, small values, and the neighbours of literals' multiples."""
        centre = min(max(0, low), high)
        first = centre - scale if low == -math.inf else low
        last = centre + scale if high == math.inf else high
        literal = self.rng.choice(self.literals)
        special = (
            literal * self.rng.choice((1, -1)) + self.pick(-1, 1),
            literal * self.pick(-9, 9) + self.pick(-1, 1),
            *(first, last, last - self.pick(0, 2), centre + self.pick(-4, 4)),
        )
        kind = self.pick(0, len(special) + 1)
        is_usable = kind < len(special) and low <= special[kind] <= high
        return special[kind] if is_usable else self.pick(first, last)

    def mend(self, fact: str, points: list[Point], scales: list[int]) -> None:
        name, _, limit = fact.partition(" < ")
        if name in self.box and parse(fact)[0][-1][0] == "Lt":
            for point, stop, scale in zip(points, evaluate_all(limit, points), scales, strict=True):
                if stop is not None and self.box[name][0] < stop <= point[name]:
                    point[name] = self.draw(self.box[name][0], stop - 1, scale)
        for _ in range(8):
            verdicts = zip(points, evaluate_all(fact, points), strict=True)
            points = [point for point, holds in verdicts if not holds]
            for point in points:
                name = self.rng.choice(leaves(fact, "var"))
                point[name] = self.draw(*self.box[name], 40)


def points(case: Case, literals: list[int], samples: int) -> list[Point]:
    """Return assignments that meet the case's bounds and assumptions: all of them, if few."""
    sampler, facts = _Sampler(case, literals), case.get("assume", [])
    box = sampler.box
    if math.prod(high - low + 1 for low, high in box.values()) <= 4 * samples:
        rows = itertools.product(*(range(low, high + 1) for low, high in box.values()))
        found = [dict(zip(box, row, strict=True)) for row in rows]
    else:
        scales = [sampler.rng.choice(_SCALES) for _ in range(samples)]
        found = [{name: sampler.draw(*box[name], scale) for name in box} for scale in scales]
        for fact in sorted(facts, key=lambda fact: " == " not in fact) * 2:
            sampler.mend(fact, found, scales)
    for fact in facts:
        found = list(itertools.compress(found, evaluate_all(fact, found)))
    return found


def counterexample(case: Case, result: str, samples: int = 1000) -> Point | None:
    """Return a sample where the result differs from the case, or None if there is none."""
    expr = case["expr"]
    if parse(expr)[1] != parse(result)[1] or set(leaves(result, "var")) - set(case["vars"]):
        raise ValueError("the result has another sort than the case, or an unknown variable")
    found = points(case, [1, *leaves(expr, "int"), *leaves(result, "int")], samples)
    rows = zip(found, evaluate_all(expr, found), evaluate_all(result, found), strict=True)
    return next((point for point, want, got in rows if want is not None and want != got), None)


def encode(text: str) -> tuple[Any, Any]:
    """Return z3 terms for the expression's value and for its being defined."""

    def floor(a: Any, b: Any) -> Any:
        return z3.If(b > 0, a / b, -a / -b)

    def trunc(a: Any, b: Any) -> Any:
        return z3.If(a >= 0, a / b, -(-a / b))

    divisions = {
        "FloorDiv": floor,
        "Mod": lambda a, b: a - b * floor(a, b),
        "trunc_div": trunc,
        "trunc_mod": lambda a, b: a - b * trunc(a, b),
    }
    meanings = divisions | {
        "min": lambda a, b: z3.If(a < b, a, b),
        "max": lambda a, b: z3.If(a < b, b, a),
        "abs": z3.Abs,
        "And": z3.And,
        "Or": z3.Or,
        "Not": z3.Not,
        "where": z3.If,
    }
    leaf = {"var": z3.Int, "int": z3.IntVal, "bool": z3.BoolVal}
    terms: list[tuple[Any, Any]] = []
    for name, args in parse(text)[0]:
        if name in leaf:
            terms.append((leaf[name](args[0]), z3.BoolVal(True)))
            continue
        values, defined = zip(*[terms[a] for a in args], strict=True)
        if name == "where":
            needs = [defined[0], z3.If(values[0], defined[1], defined[2])]
        elif name in ("And", "Or"):
            needs = [defined[0], z3.Implies(values[0] == (name == "And"), defined[1])]
        else:
            needs = [*defined, values[1] != 0] if name in divisions else list(defined)
        terms.append((meanings.get(name, OPS[name][0])(*values), z3.And(needs)))
    return terms[-1]


def solver_counterexample(case: Case, result: str) -> Point | None:
    """Search with z3 for a tenth of a second. None means proved, or nothing found in time."""
    if any(bit in case["expr"] + result for bit in ("<<", ">>", "&", "|", "^")):
        return None  # z3's integers have no bit operators
    solver = z3.Solver()
    solver.set(timeout=100)
    for name, (lo, hi) in case["vars"].items():
        solver.add(lo is None or z3.Int(name) >= lo, hi is None or z3.Int(name) <= hi)
    for fact in case.get("assume", []):
        solver.add(*encode(fact))
    (want, want_defined), (got, got_defined) = encode(case["expr"]), encode(result)
    solver.add(want_defined, z3.Not(z3.And(got_defined, want == got)))
    if solver.check() != z3.sat:
        return None
    return {v: solver.model().eval(z3.Int(v), True).as_long() for v in case["vars"]}
