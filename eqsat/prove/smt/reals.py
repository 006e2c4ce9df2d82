"""Float types as real numbers, which is what `fastmath` takes them for."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, product

import z3

from eqsat.ir import DType, Expr
from eqsat.prove.smt.arithmetic import ARITHMETIC, Table, like, power, small_exponent
from eqsat.prove.smt.unknowns import NotEncodable, Unknowns

_MAX_RELATED = 6  # applications of one function; facts about them grow with the cube of this
_ODD = ("sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "erf", "cbrt")
_EVEN = ("cos", "cosh")


def _floor(x: z3.ArithRef) -> z3.ArithRef:
    return z3.ToReal(z3.ToInt(x))


def _trunc(x: z3.ArithRef) -> z3.ArithRef:
    return z3.If(x < 0, -_floor(-x), _floor(x))


_OPERATORS: Table = {
    **ARITHMETIC,
    "truediv": lambda a, b: a / b,
    "fma": lambda a, b, c: a * b + c,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "trunc": _trunc,
    "frac": lambda x: x - _trunc(x),
    "floordiv": lambda a, b: _floor(a / b),
    "mod": lambda a, b: a - b * _floor(a / b),
    "trunc_mod": lambda a, b: a - b * _trunc(a / b),
    "signbit": lambda x: x < 0,
    "copysign": lambda a, b: z3.If((a < 0) == (b < 0), a, -a),
    "isnan": lambda x: z3.BoolVal(False, x.ctx),
    "isinf": lambda x: z3.BoolVal(False, x.ctx),
    "isfinite": lambda x: z3.BoolVal(True, x.ctx),
}


class Reals:
    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns = unknowns
        self._sort = z3.RealSort(unknowns.context)

    def variable(self, variable: Expr) -> z3.ArithRef:
        return z3.FreshConst(self._sort)

    def constant(self, value: float, dtype: DType) -> z3.ArithRef:
        """A literal is the decimal that was written, so 0.1 is a tenth."""
        if not math.isfinite(value):
            raise NotEncodable
        return z3.RealVal(Fraction(str(dtype.numpy.type(value))), self._unknowns.context)

    def read(self, numeral: z3.ArithRef, dtype: DType) -> float:
        rational = numeral.approx(20) if z3.is_algebraic_value(numeral) else numeral
        return float(rational.as_fraction())

    def opaque(self, name: str, args: Sequence[z3.ExprRef], dtype: DType) -> z3.ArithRef:
        return self._unknowns.opaque(name, args, self._sort)

    def convert(self, term: z3.ArithRef, source: DType, target: DType) -> z3.ArithRef:
        return term

    def from_integer(self, term: z3.ArithRef, source: DType, target: DType) -> z3.ArithRef:
        return z3.ToReal(term)

    def to_integer(self, term: z3.ArithRef, sort: z3.SortRef, signed: bool) -> z3.ArithRef:
        return z3.ToInt(_trunc(term))

    def apply(self, node: Expr, args: Sequence[z3.ArithRef]) -> z3.ExprRef | None:
        op, x = node.op, args[0]
        if op in _OPERATORS:
            return _OPERATORS[op](*args)
        if op == "pow":
            return self._power(node, *args)
        if op in ("sqrt", "rsqrt", "hypot"):
            root = self._root(x * x + args[1] * args[1] if op == "hypot" else x)
            return 1 / root if op == "rsqrt" else root
        if op in ("expm1", "sigmoid"):
            grown = self.opaque("exp", [x if op == "expm1" else -x], node.dtype)
            return grown - 1 if op == "expm1" else 1 / (1 + grown)
        return self.opaque("log", [1 + x], node.dtype) if op == "log1p" else None

    def _power(self, node: Expr, base: z3.ArithRef, exponent: z3.ArithRef) -> z3.ArithRef:
        if (whole := small_exponent(node)) is None and (whole := small_exponent(node, 2)):
            base = self._root(base)
        if whole is not None:
            return power(base, whole) if whole >= 0 else 1 / power(base, -whole)
        logarithm = self.opaque("log", [base], node.dtype)
        positive = self.opaque("exp", [exponent * logarithm], node.dtype)
        return z3.If(base > 0, positive, self.opaque("pow", [base, exponent], node.dtype))

    def _root(self, square: z3.ArithRef) -> z3.ArithRef:
        root = z3.FreshConst(self._sort)
        self._unknowns.facts += [root >= 0, z3.Implies(square >= 0, root * root == square)]
        return root

    def identities(self) -> Iterator[z3.BoolRef]:
        """Textbook facts about the opaque functions, for the operands that they have met."""
        exps, logs = self._applied("exp"), self._applied("log")
        for x, y in exps:
            yield z3.And(y > 0, (x == 0) == (y == 1), (x > 0) == (y > 1))
        # log(x) == y says that exp(y) == x, so one list holds both.
        pairs = [(z3.BoolVal(True, x.ctx), x, y) for x, y in exps]
        pairs += [(x > 0, y, x) for x, y in logs]
        pairs.append((z3.BoolVal(True, self._sort.ctx), self._sort.cast(0), self._sort.cast(1)))
        for (p, a, exp_a), (q, b, exp_b) in combinations_with_replacement(pairs, 2):
            for r, c, exp_c in pairs:
                yield z3.Implies(z3.And(p, q, r), (a + b == c) == (exp_a * exp_b == exp_c))
        for name in (*_ODD, *_EVEN):
            for (a, of_a), (b, of_b) in combinations_with_replacement(self._applied(name), 2):
                yield z3.Implies(a == -b, of_a == of_b * like(a, -1 if name in _ODD else 1))
        for (a, sine), (b, cosine) in product(self._applied("sin"), self._applied("cos")):
            yield z3.Implies(a == b, sine * sine + cosine * cosine == 1)

    def _applied(self, name: str) -> list[tuple[z3.ArithRef, z3.ArithRef]]:
        return [
            (args[0], value) for args, value in self._unknowns.applications[name][:_MAX_RELATED]
        ]
