"""What each elementwise operator does to terms.

- An index is an integer. A fixed-width integer is any integer that wraps to it, so that `+` and
  `*` are those of a ring, and every other operator wraps its operands first.
- With fastmath a float is a real number.
- Without, it is a *code*: 0 for NaN, and otherwise the number moved 1 away from zero, which keeps
  -0.0 below 0.0. Only negation and order are known of codes. `+` and `*` merely commute.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

from eqsat.ir import DType, Expr, const
from eqsat.ir.operators import COMMUTATIVE, COMPARISONS, CONVERSIONS, FLOAT_TESTS
from eqsat.prove.smt.arithmetic import small_exponent
from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.terms import BOOL, INT, REAL, NoProof, Term

_INFINITY = 1 << 1100
_RING: dict[str, Callable[..., Term]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg")},
    "fma": lambda a, b, c: a * b + c,
    "invert": lambda a: -a - 1,
}
_ORDER: dict[str, Callable[..., Term]] = {
    "lt": terms.less,
    "gt": lambda a, b: terms.less(b, a),
    "le": lambda a, b: terms.nonnegative(b - a),
    "ge": lambda a, b: terms.nonnegative(a - b),
    "eq": terms.equal,
    "ne": lambda a, b: terms.negation(terms.equal(a, b)),
}
_LOGIC: dict[str, Callable[..., Term]] = {
    "and": lambda *xs: terms.all_of(xs),
    "or": lambda *xs: terms.any_of(xs),
    "not": terms.negation,
}
_ON_NUMBERS: dict[str, Callable[..., Term]] = {
    **_ORDER,
    **dict.fromkeys(["min", "fmin"], lambda a, b: terms.extreme("min", a, b)),
    **dict.fromkeys(["max", "fmax"], lambda a, b: terms.extreme("max", a, b)),
    "abs": lambda a: terms.extreme("max", a, -a),
    "sign": lambda a: terms.choice(terms.equal(a, 0), a, _unit(terms.nonnegative(a), a.sort)),
    "wrap_index": lambda i, n: terms.choice(terms.nonnegative(i), i, i + n),
}
_ON_INDICES: dict[str, Callable[..., Term]] = {
    "floordiv": terms.quotient,
    "mod": lambda a, b: a - b * terms.quotient(a, b),
}


def _unit(is_positive: Term, sort: str) -> Term:
    return terms.choice(is_positive, terms.number(1, sort), terms.number(-1, sort))


def sort_of(dtype: DType) -> str:
    return BOOL if dtype is DType.BOOL else REAL if dtype.is_float else INT


def is_nan(code: Term) -> Term:
    return terms.equal(code, 0)


def decoded(code: Term) -> Term:
    negative = terms.choice(terms.nonnegative(-code - 1), code + 1, terms.number(0, REAL))
    return terms.choice(terms.nonnegative(code - 1), code - 1, negative)


def _exponential(exponent: Term) -> Term:
    """That of a sum is a product, so that a common shift cancels in a quotient."""
    powers = []
    for atoms, scale in terms.polynomial(exponent).items():
        times = abs(scale) if isinstance(scale, int) and abs(scale) <= 4 else 1
        unit = terms.from_polynomial({atoms: Fraction(abs(scale)) / times}, REAL)
        power = terms.call("exp", [unit], REAL)
        powers += [power if scale > 0 else terms.reciprocal(power)] * times
    return terms.product(powers, REAL)


def _logarithm(operand: Term) -> Term | None:
    """Take out the factors that are exponentials."""
    if len(terms.polynomial(operand)) != 1:
        return None
    ((atoms, scale),) = terms.polynomial(operand).items()
    exponents, rest = [], [terms.number(scale, REAL)]
    for atom in atoms:
        base = atom.args[0] if atom.op == "reciprocal" else atom
        if base.op == "call" and base.data[0] == "exp":
            exponents.append(base.args[0] if base is atom else -base.args[0])
        else:
            rest.append(atom)
    if (others := terms.product(rest)) is not terms.like(operand, 1):
        exponents.append(terms.call("log", [others], REAL))
    return terms.total(exponents, REAL)


class Scalars:
    """`widths` has the integer types on whose range some term has relied."""

    def __init__(self, real: bool) -> None:
        self.real = real
        self.widths: set[DType] = set()

    def is_coded(self, dtype: DType) -> bool:
        return dtype.is_float and not self.real

    def constant(self, value: float, dtype: DType) -> Term:
        if not dtype.is_float:
            return terms.truth(bool(value)) if dtype is DType.BOOL else terms.number(int(value))
        if self.real:
            if not math.isfinite(value):
                raise NoProof
            return terms.number(Fraction(str(dtype.numpy.type(value))), REAL)  # 0.1 is a tenth.
        size = abs(Fraction(value)) if math.isfinite(value) else _INFINITY
        sign = 0 if math.isnan(value) else int(math.copysign(1, value))
        return terms.number(sign * (size + 1), REAL)

    def exact(self, term: Term, dtype: DType) -> Term:
        """Return the value itself, where `term` may be one that only wraps to it."""
        if not dtype.is_integer or _fits(term, dtype):
            return term
        if term.op == "if":
            return terms.choice(term.args[0], *(self.exact(x, dtype) for x in term.args[1:]))
        self.widths.add(dtype)
        if term.op == "number":
            return terms.number(dtype.wrap(term.data))
        is_position = term.op == "variable" and dtype.bits == 64
        return term if is_position else terms.node("wrap", [term], dtype, INT)

    def apply(self, node: Expr, args: Sequence[Term]) -> Term:
        op, source = node.op, node.args[0].dtype
        if op == "where":
            return terms.choice(*args)
        if op in CONVERSIONS and op != "bitcast":
            return self._converted(node, args[0])
        if op in _LOGIC:
            return _LOGIC[op](*args)
        if self.is_coded(source):
            result = _on_codes(op, args)
        elif op in _RING:
            return _RING[op](*args)
        elif op == "pow" and (whole := small_exponent(node)) is not None and whole >= 0:
            return terms.product([args[0]] * whole, args[0].sort)
        else:
            args = [self.exact(x, arg.dtype) for x, arg in zip(args, node.args, strict=True)]
            result = self._on_numbers(node, args)
        return self._opaque(node, args) if result is None else result

    def _opaque(self, node: Expr, args: Sequence[Term]) -> Term:
        source = node.args[0].dtype
        if node.op == "call":
            name = f"{node.attrs[0].name} of {source}"
        else:
            is_real = self.real and source.is_float and node.dtype is source
            is_real = is_real and node.op != "nextafter"
            name = node.op if is_real else f"{node.op} from {source} to {node.dtype}"
        commutes = node.op in COMMUTATIVE and len(args) == 2
        return terms.call(name, args, sort_of(node.dtype), commutes)

    def _on_numbers(self, node: Expr, args: Sequence[Term]) -> Term | None:
        op, source = node.op, node.args[0].dtype
        if op in FLOAT_TESTS or (op in ("eq", "ne") and source.is_float and len({*node.args}) == 1):
            raise NoProof  # A test for NaN is about floats, even with fastmath.
        if op in _ON_NUMBERS:
            return _ON_NUMBERS[op](*args)
        if source is DType.INDEX and op in _ON_INDICES:
            return _ON_INDICES[op](*args)
        if op == "truediv" and self.real:
            return terms.as_real(args[0]) * terms.reciprocal(terms.as_real(args[1]))
        if op == "pow" and source.is_float and (whole := small_exponent(node)):
            return terms.reciprocal(terms.product([args[0]] * -whole))
        if op == "rsqrt":
            return terms.reciprocal(terms.call("sqrt", args, REAL))
        return (
            _exponential(args[0]) if op == "exp" else _logarithm(args[0]) if op == "log" else None
        )

    def _converted(self, node: Expr, term: Term) -> Term:
        source, target = node.args[0].dtype, node.dtype
        if source is target or (self.real and source.is_float and target.is_float):
            return term
        if source is DType.BOOL:
            return terms.choice(term, self.constant(1, target), self.constant(0, target))
        wraps = source is DType.INDEX or (source.is_integer and target.bits <= source.bits)
        if wraps and target.is_integer:
            return term
        term = self.exact(term, source)
        if target is DType.BOOL:
            if self.is_coded(source):
                return terms.any_of([is_nan(term), _ORDER["ne"](decoded(term), 0)])
            return _ORDER["ne"](term, 0)
        if not source.is_float and not self.is_coded(target):
            return terms.as_real(term) if target.is_float else term
        if term.op == "number" and not source.is_float and abs(term.data) <= 256:
            return self.constant(const(term.data, target).value, target)
        return self._opaque(node, [term])


def _fits(term: Term, dtype: DType) -> bool:
    if term.op == "number":
        return bool(0 <= term.data <= 127)
    if term.op in ("extreme", "if"):
        return all(_fits(arg, dtype) for arg in term.args[-2:])
    if term.op == "fold":
        if term.data.kind.startswith("arg"):
            return dtype.bits == 64
        return term.data.kind in ("min", "max") and _fits(term.data.body, dtype)
    if term.op == "read":
        return term.data.dtype is dtype
    return term.op == "wrap" and term.data is dtype


def _on_codes(op: str, args: Sequence[Term]) -> Term | None:
    if op in COMPARISONS:
        holds = _ORDER["eq" if op == "ne" else op](*map(decoded, args))
        holds = terms.all_of([holds, *(terms.negation(is_nan(arg)) for arg in args)])
        return terms.negation(holds) if op == "ne" else holds
    if op in ("min", "max"):
        return terms.extreme(f"{op} float", *args)
    return -args[0] if op == "neg" else is_nan(args[0]) if op == "isnan" else None
