"""The collected form of a float expression, which is always safe.

`2*x*x + x*x + 4*x` is collected into `3*x*x + 4*x`. Products of sums are not multiplied out, and
what is scaled or centred stays whole, since people write those for safety.
"""

import math
from fractions import Fraction

from eqsat import polynomial as poly
from eqsat.egraph.reals.factoring import multiply
from eqsat.egraph.reals.reading import whole_exponent
from eqsat.egraph.reals.writing import Fractional, OutOfRangeError, Writer
from eqsat.egraph.safeguards import is_centred, is_scaled, keeps_its_factors
from eqsat.ir import Expr
from eqsat.ir.tensors import broadcast_to

MAX_STEPS = 96
_MAX_DEGREE = 64
_MAX_BITS = 4000


class _Collector:
    """Reads a term as a polynomial over its other subterms."""

    def __init__(self) -> None:
        self.atoms: dict[Expr, int] = {}
        self._steps = 0

    def read(self, term: Expr) -> Fractional:
        self._steps += 1
        if term.op == "const" and math.isfinite(term.value):
            return {(): Fraction(term.value)} if term.value else {}
        if self._steps > MAX_STEPS or _is_safeguard(term):
            return self._atom(term)
        match term.op, term.args:
            case "add" | "sub", (left, right):
                return poly.add(self.read(left), self.read(right), 1 if term.op == "add" else -1)
            case "neg", (operand,):
                return poly.scaled(self.read(operand), Fraction(-1))
            case "mul", (left, right) if left is right:
                return self._power(term, left, 2)
            case "mul", (left, right):
                return self._multiply(left, right)
            case "fma", (left, right, addend):
                return self.read(left * right + addend)
            case "truediv", (left, right) if (
                left.dtype.is_float and 0 < abs(right.value) < math.inf
            ):
                return self._scale(left, self.read(left), {(): 1 / Fraction(right.value)})
            case "pow", (base, _) if (exponent := whole_exponent(term) or 0) > 0:
                return self._power(term, base, exponent)
        return self._atom(term)

    def _atom(self, term: Expr) -> Fractional:
        return {(self.atoms.setdefault(term, len(self.atoms)),): Fraction(1)}

    def _multiply(self, left: Expr, right: Expr) -> Fractional:
        first, second = self.read(left), self.read(right)
        if len(first) > 1 and len(second) > 1:
            return self._scale(left, first, self._atom(right))
        if len(second) > 1:
            return self._scale(right, second, first)
        return self._scale(left, first, second)

    def _scale(self, term: Expr, polynomial: Fractional, factor: Fractional) -> Fractional:
        """Multiply; a sum stays whole unless the factor shrinks it."""
        shrinks = factor.keys() <= {()} and -1 <= factor.get((), Fraction()) <= 1
        return multiply(polynomial if len(polynomial) <= 1 or shrinks else self._atom(term), factor)

    def _power(self, term: Expr, base: Expr, exponent: int) -> Fractional:
        polynomial = self.read(base)
        ((monomial, scale),) = (polynomial if len(polynomial) == 1 else self._atom(base)).items()
        bits = max(part.bit_length() for part in scale.as_integer_ratio())
        if len(monomial) * exponent > _MAX_DEGREE or bits * exponent > _MAX_BITS:
            return self._atom(term)
        return {tuple(sorted(monomial * exponent)): scale**exponent}


def _is_safeguard(term: Expr) -> bool:
    """Whether a term stays whole. A literal factor or divisor only changes a coefficient."""
    match term.op, term.args:
        case "mul", (left, right):
            return "const" not in (left.op, right.op) and keeps_its_factors(term)
        case "truediv", (_, divisor):
            return divisor.op != "const"
        case "pow", (base, exponent):
            return is_scaled(term) or (base.op in ("mul", "truediv") and exponent.op == "const")
    return is_centred(term)


def collect_terms(expr: Expr) -> Expr | None:
    collector = _Collector()
    polynomial = collector.read(expr)
    writer = Writer(expr.dtype, list(collector.atoms).__getitem__)
    try:
        return broadcast_to(writer.horner(polynomial), expr.shape)
    except OutOfRangeError:
        return None
