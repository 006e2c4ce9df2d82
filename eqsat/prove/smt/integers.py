"""Integer types as z3's unbounded integers. A fixed-width result is reduced after each step."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import z3

from eqsat.ir import DType, Expr
from eqsat.prove.smt.arithmetic import ARITHMETIC, like, power, small_exponent
from eqsat.prove.smt.division import Division
from eqsat.prove.smt.masks import BitAnd, mask_lemmas
from eqsat.prove.smt.unknowns import Unknowns
from eqsat.prove.values import value_range

_RING = frozenset(["add", "sub", "mul", "neg", "invert"])
_MAY_WRAP = _RING | {"abs", "pow", "lshift", "floordiv", "trunc_div", "gcd", "lcm"}
_LARGEST_SHIFT = 4096
_MAX_RELATED_POWERS = 6


class Integers:
    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns = unknowns
        self._sort = z3.IntSort(unknowns.context)
        self.divisions: dict[tuple[int, int, bool], Division] = {}
        self._before_wrapping: dict[Expr, z3.ArithRef] = {}

    def variable(self, variable: Expr) -> z3.ArithRef:
        term = z3.FreshConst(self._sort)
        low, high = value_range(variable)
        self._unknowns.facts += [term >= low] if low is not None else []
        self._unknowns.facts += [term <= high] if high is not None else []
        return term

    def constant(self, value: int, dtype: DType) -> z3.ArithRef:
        return z3.IntVal(value, self._unknowns.context)

    def read(self, numeral: z3.IntNumRef, dtype: DType) -> int:
        return int(numeral.as_long())

    def convert(self, term: z3.ArithRef, source: DType, target: DType) -> z3.ArithRef:
        if target is DType.INDEX:
            return term
        low, high = target.limits
        if source.is_integer and low <= source.limits[0] and source.limits[1] <= high:
            return term
        return self.divide(term - low, like(term, high - low + 1)).remainder + low

    def opaque(self, name: str, args: Sequence[z3.ExprRef], dtype: DType) -> z3.ArithRef:
        return self.convert(self._unknowns.opaque(name, args, self._sort), DType.INDEX, dtype)

    def apply(self, node: Expr, args: Sequence[z3.ArithRef]) -> z3.ExprRef | None:
        if node.op in _RING:  # wrapping once at the end gives the same, and is far easier for z3
            args = [self._before_wrapping.get(*pair) for pair in zip(node.args, args, strict=True)]
        result = self._unwrapped(node, args)
        if result is None or node.op not in _MAY_WRAP:
            return result
        self._before_wrapping[node] = result
        return self.convert(result, DType.INDEX, node.dtype)

    def identities(self) -> list[z3.BoolRef]:
        """Facts that relate the opaque applications that have been met."""
        applied = [BitAnd(a, b, value) for (a, b), value in self._unknowns.applications["bit_and"]]
        return list(mask_lemmas(applied, self.divide))

    def _unwrapped(self, node: Expr, args: Sequence[z3.ArithRef]) -> z3.ExprRef | None:
        op, first, last = node.op, args[0], args[-1]
        if op in ARITHMETIC:
            return ARITHMETIC[op](*args)
        if op in ("floordiv", "mod", "trunc_div", "trunc_mod"):
            division = self.divide(first, last, truncate=op.startswith("trunc"))
            result = division.quotient if op.endswith("div") else division.remainder
            return result if node.dtype is DType.INDEX else z3.If(last == 0, 0, result)
        if op in ("lshift", "rshift"):
            return self._shift(node, first, last)
        if op in ("bit_and", "bit_or", "bit_xor"):
            both = self._bit_and(first, last)
            return both if op == "bit_and" else first + last - (1 if op == "bit_or" else 2) * both
        if op == "pow" and (exponent := small_exponent(node)) is not None:
            return power(first, exponent)
        if op in ("pow", "gcd") and node.dtype is DType.INDEX:
            return self._power(first, last) if op == "pow" else self._gcd(first, last)
        if op == "lcm" and node.dtype is DType.INDEX:
            part = self.divide(first, self._gcd(first, last)).quotient
            return z3.Abs(part * last)
        return -first - 1 if op == "invert" else None

    def divide(
        self, dividend: z3.ArithRef, divisor: z3.ArithRef, truncate: bool = False
    ) -> Division:
        """z3's own division is Euclidean, and hidden from the lemmas, so it is not used."""
        key = (dividend.get_id(), divisor.get_id(), truncate)
        if key in self.divisions:
            return self.divisions[key]
        quotient, remainder = z3.FreshConst(self._sort), z3.FreshConst(self._sort)
        leader = dividend if truncate else divisor  # the remainder takes its sign
        self._unknowns.facts += [
            z3.Not(dividend != divisor * quotient + remainder),
            z3.Implies(divisor > 0, z3.And(-divisor < remainder, remainder < divisor)),
            z3.Implies(divisor < 0, z3.And(divisor < remainder, remainder < -divisor)),
            z3.Implies(z3.And(divisor != 0, leader >= 0), remainder >= 0),
            z3.Implies(z3.And(divisor != 0, leader <= 0), remainder <= 0),
        ]
        self.divisions[key] = Division(dividend, divisor, quotient, remainder, truncate)
        return self.divisions[key]

    def _shift(self, node: Expr, value: z3.ArithRef, count: z3.ArithRef) -> z3.ArithRef:
        literal = node.args[1]
        if literal.op == "const" and 0 <= literal.value <= _LARGEST_SHIFT:
            scale = like(count, 1 << literal.value)
        else:
            scale = self._power(like(count, 2), count)
            self._unknowns.facts += [scale > 0, scale > count]
        shifted = value * scale if node.op == "lshift" else self.divide(value, scale).quotient
        if node.dtype is DType.INDEX:
            return shifted
        # To NumPy a negative count is an over-long one.
        return z3.If(count >= 0, shifted, 0 if node.op == "lshift" else z3.If(value < 0, -1, 0))

    def _power(self, base: z3.ArithRef, exponent: z3.ArithRef) -> z3.ArithRef:
        """A power with any exponent, known by its first two values and the law of exponents."""
        result = self._unknowns.opaque("pow", [base, exponent], self._sort)
        facts = self._unknowns.facts
        facts += [z3.Implies(exponent == 0, result == 1), z3.Implies(exponent == 1, result == base)]
        powers = self._unknowns.applications["pow"][-_MAX_RELATED_POWERS:]
        known = [(args[1], value) for args, value in powers if args[0].eq(base)]
        factors = [*known, (like(base, 1), base)]
        for (a, power_a), (b, power_b) in combinations_with_replacement(factors, 2):
            for c, power_c in known:
                sums = z3.And(a >= 0, b >= 0, a + b == c)
                facts.append(z3.Implies(sums, power_a * power_b == power_c))
        return result

    def _gcd(self, first: z3.ArithRef, second: z3.ArithRef) -> z3.ArithRef:
        a, b = z3.Abs(first), z3.Abs(second)
        common = self._unknowns.opaque(
            "gcd", [ARITHMETIC[op](a, b) for op in ("min", "max")], self._sort
        )
        for one, other in ((a, b), (b, a)):
            self._unknowns.facts += [
                z3.Implies(one > 0, z3.And(common > 0, common <= one)),
                z3.Implies(z3.Or(other == 0, other == one), common == one),
            ]
        return common

    def _bit_and(self, first: z3.ArithRef, second: z3.ArithRef) -> z3.ArithRef:
        for value, mask in ((first, second), (second, first)):
            if z3.is_int_value(mask) and (size := mask.as_long() + 1) > 0 and size.bit_count() == 1:
                return self.divide(value, like(value, size)).remainder
        ordered = sorted((first, second), key=lambda term: term.get_id())
        both = self._unknowns.opaque("bit_and", ordered, self._sort)
        for a, b in ((first, second), (second, first)):
            self._unknowns.facts += [
                z3.Implies(a >= 0, z3.And(both >= 0, both <= a)),
                z3.Implies(a < 0, z3.And(both > a + b, both <= b)),
                z3.Implies(a == b, both == a),
                z3.Implies(a + b == -1, both == 0),
            ]
        return both
