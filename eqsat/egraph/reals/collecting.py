"""The collected and Horner forms of a float expression, for fastmath.

`2*x*x + x*x + 4*x` is collected into `3*x*x + 4*x`, and written as `(x*3 + 4) * x`.
Powers of sums are never multiplied out, and what is scaled or centred stays whole, since people
write those for safety. The exception is a term of which nearly everything cancels.
"""

import math
import operator
from collections import Counter
from functools import reduce

from eqsat import polynomial as poly
from eqsat.egraph.safeguards import is_centred, is_scaled, keeps_its_factors
from eqsat.ir import DType, Expr, const
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.tensors import broadcast_to

MAX_STEPS = 96
MAX_EXPONENT = 32
MAX_EXPANDED_TERMS = 16

# Exponents may be large or negative, so a monomial pairs each atom's number with its exponent.
Monomial = poly.Monomial[tuple[int, int]]
Polynomial = poly.Polynomial[tuple[int, int], float]


def _times(left: Monomial, right: Monomial, power: int = 1) -> Monomial:
    exponents = dict(left)
    for atom, exponent in right:
        exponents[atom] = exponents.get(atom, 0) + exponent * power
    return tuple(sorted(pair for pair in exponents.items() if pair[1]))


class _OutOfRangeError(Exception):
    """A coefficient would overflow or lose its digits in the term's dtype."""


class _Form:
    """Reads a term as a polynomial over its other subterms, and writes polynomials back."""

    def __init__(self, dtype: DType, expand: bool) -> None:
        self.dtype, self.expand = dtype, expand
        self.atoms: dict[Expr, int] = {}
        self.steps = 0
        self.kept_something_whole = self.met_scaling = False

    def read(self, term: Expr) -> Polynomial:
        self.steps += 1
        if term.op == "const" and math.isfinite(term.value):
            return {(): term.value} if term.value else {}
        if self.steps > MAX_STEPS:
            return self._atom(term)
        if not self.expand and _is_safeguard(term):
            self.kept_something_whole = True
            self.met_scaling |= not is_centred(term)
            return self._atom(term)
        match term.op, term.args:
            case "add" | "sub", (left, right):
                return poly.add(self.read(left), self.read(right), 1 if term.op == "add" else -1)
            case "neg", (operand,):
                return poly.scaled(self.read(operand), -1)
            case "mul", (left, right) if left is right:
                return self._power(left, 2)
            case "mul", (left, right):
                return self._multiply(left, right)
            case "fma", (left, right, addend):
                return self.read(left * right + addend)
            case "truediv", (left, right) if left.dtype.is_float:
                return self._scale(left, self.read(left), self._power(right, -1))
            case "pow", (base, exponent) if _is_small_integer(exponent):
                return self._power(base, int(exponent.value))
        return self._atom(term)

    def _atom(self, term: Expr) -> Polynomial:
        return {((self.atoms.setdefault(term, len(self.atoms)), 1),): 1.0}

    def _multiply(self, left: Expr, right: Expr) -> Polynomial:
        first, second = self.read(left), self.read(right)
        if len(first) > 1 and len(second) > 1:
            return self._scale(left, first, second if self.expand else self._atom(right))
        if len(second) > 1:
            return self._scale(right, second, first)
        return self._scale(left, first, second)

    def _scale(self, term: Expr, polynomial: Polynomial, factor: Polynomial) -> Polynomial:
        """Multiply; a sum stays whole unless the factor shrinks it, or we are expanding."""
        may_expand = self.expand and len(polynomial) * len(factor) <= MAX_EXPANDED_TERMS
        shrinks = factor.keys() <= {()} and abs(factor.get((), 0)) <= 1
        if len(polynomial) > 1 and not (shrinks or may_expand):
            self.kept_something_whole = True
            polynomial = self._atom(term)
        return _checked(poly.multiply(polynomial, factor, _times), polynomial, factor)

    def _power(self, base: Expr, exponent: int) -> Polynomial:
        polynomial = self.read(base)
        ((monomial, scale),) = (polynomial if len(polynomial) == 1 else self._atom(base)).items()
        if abs(math.log2(abs(scale)) * exponent) > 1000:
            raise _OutOfRangeError
        return {_times((), monomial, exponent): scale**exponent}

    def horner(self, polynomial: Polynomial) -> Expr:
        """Write a polynomial, taking out the power that the most terms share, again and again."""
        shared = Counter((atom, e > 0) for monomial in polynomial for atom, e in monomial)
        if not shared or max(shared.values()) < 2:
            return self._joined([(scale, monomial, None) for monomial, scale in polynomial.items()])
        ((atom, is_positive), _) = shared.most_common(1)[0]
        powers = {m: e for m in polynomial for a, e in m if a == atom and (e > 0) == is_positive}
        factor: Monomial = ((atom, min(powers.values(), key=abs)),)
        inner = self.horner({_times(m, factor, -1): polynomial[m] for m in powers})
        rest = {monomial: scale for monomial, scale in polynomial.items() if monomial not in powers}
        taken = self._monomial(1.0, factor, inner)
        if len(rest) > 1:
            return taken + self.horner(rest)
        return self._joined([(1.0, (), taken), *((c, m, None) for m, c in rest.items())])

    def _joined(self, terms: list[tuple[float, Monomial, Expr | None]]) -> Expr:
        """Add terms, a positive one first and the constant last."""
        if not terms:
            return const(0, self.dtype)
        first, *others = sorted(terms, key=lambda t: (t[0] < 0, not t[1] and t[2] is None))
        total = self._monomial(*first)
        for scale, monomial, extra in others:
            term = self._monomial(abs(scale), monomial, extra)
            total = total + term if scale > 0 else total - term
        return total

    def _monomial(self, scale: float, monomial: Monomial, extra: Expr | None) -> Expr:
        atoms = list(self.atoms)
        above = [_raised(atoms[atom], e) for atom, e in monomial if e > 0]
        below = [_raised(atoms[atom], -e) for atom, e in monomial if e < 0]
        above = above if extra is None else [extra, *above]
        if abs(scale) != 1 or not above:
            above, scale = [*above, self._number(scale)], 1
        result = _multiplied(above) / _multiplied(below) if below else _multiplied(above)
        return result if scale > 0 else -result

    def _number(self, value: float) -> Expr:
        number = const(value, self.dtype)
        if not abs(number.value - value) <= abs(value) * _ROUNDING[self.dtype]:
            raise _OutOfRangeError
        return number


_ROUNDING = {DType.FLOAT16: 2**-11, DType.BFLOAT16: 2**-8, DType.FLOAT32: 2**-24, DType.FLOAT64: 0}


def _checked(product: Polynomial, left: Polynomial, right: Polynomial) -> Polynomial:
    """Refuse a product whose coefficients left the range of a Python float."""
    if (left and right and not product) or not all(
        1e-300 < abs(c) < 1e300 for c in product.values()
    ):
        raise _OutOfRangeError
    return product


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


def _operations(polynomial: Polynomial) -> int:
    """Count the arithmetic in a polynomial, written term by term."""
    operands = sum(
        sum(abs(e) for _, e in monomial) + (abs(scale) != 1 or all(e < 0 for _, e in monomial))
        for monomial, scale in polynomial.items()
    )
    return operands - 1


def _is_small_integer(term: Expr) -> bool:
    return term.op == "const" and abs(term.value) <= MAX_EXPONENT and term.value % 1 == 0


def _raised(base: Expr, exponent: int) -> Expr:
    if exponent == 1:
        return base
    half = _raised(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _multiplied(factors: list[Expr]) -> Expr:
    """Multiply the smallest tensors first, so that fewer products are full-sized."""
    return reduce(operator.mul, sorted(factors, key=lambda f: DEFAULT_COSTS.elements(f.shape)))


def collect_terms(expr: Expr) -> Expr | None:
    try:
        form = _Form(expr.dtype, expand=False)
        polynomial = form.read(expr)
        if form.kept_something_whole:
            form, polynomial = _cancelled(expr, form, polynomial) or (form, polynomial)
        return broadcast_to(form.horner(polynomial), expr.shape)
    except _OutOfRangeError:
        return None


def _cancelled(expr: Expr, form: _Form, polynomial: Polynomial) -> tuple[_Form, Polynomial] | None:
    """Multiply everything out, which is safe and worth it where nearly all of it then cancels.

    One operation has no intermediate value that could overflow or lose its digits.
    """
    expanded = _Form(expr.dtype, expand=True)
    try:
        remaining = expanded.read(expr)
    except _OutOfRangeError:
        return None
    is_one_term = len(remaining) == 1 < len(polynomial) and not form.met_scaling
    return (expanded, remaining) if is_one_term or _operations(remaining) <= 1 else None
