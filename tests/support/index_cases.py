"""Seeded random index expressions as text, and their values by Python's own `eval`."""

import ast
import random
import re

NAMES = ("i", "j", "n")
BOUNDS = [(None, None), (0, None), (1, None), (0, 3), (0, 7), (0, 23), (-5, 5), (1, 6), (None, 0)]
LITERALS = [1, 2, 2, 3, 4, 4, 6, 8, 12, 0, -1, -2, -4, 5, 7, 24]

# I is an integer, B a condition, L a literal, V a variable. A repeated digit repeats its term.
INTEGER_FORMS = [
    *("I + I", "I - I", "I * L", "I * V", "V * L + V", "V * L + V * L + L", "-I", "I + L"),
    *("I // L", "I % L", "I // L", "I % L", "I // V", "I % V", "I // I", "I % I", "I // L % L"),
    *("trunc_div(I, L)", "trunc_mod(I, L)", "trunc_div(I, V)", "trunc_mod(I, I)"),
    *("min(I, I)", "max(I, I)", "min(I, L)", "max(I, L)", "abs(I)", "(I if B else I)"),
    *("(L if B else L)", "(I1 if I1 < I2 else I2)", "(I1 // V1 if V1 != 0 else I)"),
    *("I1 // L1 * L1 + I1 % L1", "I1 // V1 * V1 + I1 % V1", "I1 // L * L + I1 % L"),
    *("I1 // L1 % L * L1 + I1 % L1", "I1 // V1 % V * V1 + I1 % V1", "I1 % L // L1 * L1 + I1 % L1"),
    *("trunc_div(I1, L1) * L1 + trunc_mod(I1, L)", "(I * V1 + I) // V1", "(I * V1 + I) % (V1 * L)"),
    *("(I * L + V) // L", "(I * L + V) % L", "min(I1 + L, I1 + I)", "max(min(I1, I), min(I1, I))"),
    *("I & L", "I >> 2", "(I << 2 | V)", "I ^ V", "I ** 2", "(I + L) * (I + V)"),
]
CONDITION_FORMS = [
    *("I < I", "I <= L", "I > L", "V < V", "I >= I", "I == I", "I != L", "I % L == L", "V == L"),
    *("B and B", "B or B", "not B", "(B if B else B)", "V1 != 0 and I // V1 < I", "B == B"),
]
FACT_FORMS = [
    *("V < V", "V * L + V < L", "V % L == L", "V % V == 0", "V == V * L", "V != 0", "B"),
    *("V * L + V < V * L", "V // L < V", "V < V * V", "(V + V) % L == 0", "I >= L"),
    *("V == L or V == L", "V < V or B", "not (B and B)"),
]


def trunc_div(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


FUNCTIONS = {
    "floor_divide": lambda a, b: a // b,
    "remainder": lambda a, b: a % b,
    "trunc_div": trunc_div,
    "trunc_mod": lambda a, b: a - b * trunc_div(a, b),
}


class _Conditionals(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.IfExp(*node.args) if node.func.id == "where" else node


def values(text, points):
    """Return the value at each point, or None where Python divides by zero."""
    tree = ast.fix_missing_locations(_Conditionals().visit(ast.parse(text, mode="eval")))
    code = compile(tree, "<case>", "eval")

    def at(point):
        try:
            return eval(code, FUNCTIONS, point)
        except ZeroDivisionError:
            return None

    return [at(point) for point in points]


class Cases:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, options):
        return options[int(self.rng.random() * len(options))]

    def text(self, sort, depth):
        if sort == "L" or (sort == "I" and depth <= 0 and self.rng.random() < 0.2):
            return str(self.pick(LITERALS))
        if sort == "V" or (sort == "I" and depth <= 0):
            return self.pick(NAMES)
        forms = INTEGER_FORMS if sort == "I" else CONDITION_FORMS[: 9 if depth <= 0 else None]
        return self.filled(self.pick(forms), depth)

    def filled(self, form, depth):
        named = {}

        def fill(match):
            if not match[2] or match[0] not in named:
                named[match[0]] = self.text(match[1], depth - self.pick([1, 1, 2, 3]))
            return f"({named[match[0]]})"

        return re.sub(r"\b([IBLV])(\d?)\b", fill, form)

    def context(self):
        """Return bounds, assumptions, and points that keep to both."""
        bounds = {name: self.pick(BOUNDS) for name in NAMES}
        points = [{name: self.value(*bounds[name]) for name in NAMES} for _ in range(150)]
        facts = []
        for _ in range(self.pick([0, 0, 1, 2, 3])):
            fact = self.filled(self.pick(FACT_FORMS), 1)
            kept = [p for p, holds in zip(points, values(fact, points), strict=True) if holds]
            if kept:
                facts, points = [*facts, fact], kept
        return bounds, facts, points

    def value(self, low, high):
        reach = self.pick([2, 8, 50])
        return self.pick(
            range(-reach if low is None else low, (reach if high is None else high) + 1)
        )


def disagreement(text, result, points):
    """Return a point where `text` has a value and `result` lacks it, or None."""
    rows = zip(points, values(text, points), values(str(result), points), strict=True)
    return next((point for point, want, got in rows if want is not None and want != got), None)
