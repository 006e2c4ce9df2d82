"""Float types as real numbers, which is what `fastmath` takes them for."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, product
from typing import Any

import z3

from eqsat.ir import DType, Expr
from eqsat.prove.smt.arithmetic import ARITHMETIC, Table, power, small_exponent
from eqsat.prove.smt.unknowns import NotEncodable, Unknowns

_MAX_RELATED = 6  # applications of one function; facts about them grow with the cube of this
_ODD = ("arcsin", "arctan", "erf")

_Point = tuple[z3.ArithRef, z3.ArithRef, z3.ArithRef]  # an angle, its cosine and its sine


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

# Functions in terms of exp, log, sin, cos and erf, which `f` applies by name.
_DEFINITIONS: Table = {
    "expm1": lambda f, x: f("exp", x) - 1,
    "exp2": lambda f, x: f("exp", x * f("log", 2)),
    "sigmoid": lambda f, x: 1 / (1 + f("exp", -x)),
    "sinh": lambda f, x: (f("exp", x) - 1 / f("exp", x)) / 2,
    "cosh": lambda f, x: (f("exp", x) + 1 / f("exp", x)) / 2,
    "tanh": lambda f, x: 1 - 2 / (f("exp", 2 * x) + 1),
    "log1p": lambda f, x: f("log", 1 + x),
    "log2": lambda f, x: f("log", x) / f("log", 2),
    "log10": lambda f, x: f("log", x) / f("log", 10),
    "logaddexp": lambda f, x, y: f("log", f("exp", x) + f("exp", y)),
    "arctanh": lambda f, x: f("log", (1 + x) / (1 - x)) / 2,
    "tan": lambda f, x: f("sin", x) / f("cos", x),
    "erfc": lambda f, x: 1 - f("erf", x),
}

# For each inverse: a bound on its operand's square, an interval within its image, what it is for
# the angle y to give x, and which of such angles it picks.
_INVERSES: dict[str, tuple[int | None, float, float, Callable[..., Any], Callable[..., Any]]] = {
    "arcsin": (1, -1.5707, 1.5707, lambda f, y, x: f("sin", y) == x, lambda f, y: f("cos", y) >= 0),
    "arccos": (1, 0, 3.1415, lambda f, y, x: f("cos", y) == x, lambda f, y: f("sin", y) >= 0),
    "arctan": (
        None, -1.5707, 1.5707,
        lambda f, y, x: f("sin", y) == x * f("cos", y), lambda f, y: f("cos", y) > 0,
    ),
}  # fmt: skip


def _turned(one: _Point, other: _Point) -> _Point:
    (a, cos_a, sin_a), (b, cos_b, sin_b) = one, other
    return a + b, cos_a * cos_b - sin_a * sin_b, sin_a * cos_b + cos_a * sin_b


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
        if op in ("arcsinh", "arccosh"):
            return self._function("log", x + self._root(x * x + (1 if op == "arcsinh" else -1)))
        if op == "cbrt":
            root = z3.FreshConst(self._sort)
            self._unknowns.facts.append(root * root * root == x)
            return root
        return _DEFINITIONS[op](self._function, *args) if op in _DEFINITIONS else None

    def _function(self, name: str, operand: z3.ArithRef | int) -> z3.ArithRef:
        return self._unknowns.opaque(name, [z3.simplify(self._sort.cast(operand))], self._sort)

    def _power(self, node: Expr, base: z3.ArithRef, exponent: z3.ArithRef) -> z3.ArithRef:
        for roots in range(3):
            if (whole := small_exponent(node, 2**roots)) is not None:
                for _ in range(roots):
                    base = self._root(base)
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
        for x, y in logs:
            yield z3.Implies(x > 0, (x > 1) == (y > 0))
        # log(x) == y says that exp(y) == x, so one list holds both.
        pairs = [(z3.BoolVal(True, x.ctx), x, y) for x, y in exps]
        pairs += [(x > 0, y, x) for x, y in logs]
        pairs.append((z3.BoolVal(True, self._sort.ctx), self._sort.cast(0), self._sort.cast(1)))
        for (p, a, exp_a), (q, b, exp_b) in combinations_with_replacement(pairs, 2):
            if len(pairs) <= _MAX_RELATED:
                yield z3.Implies(z3.And(p, q), (a < b) == (exp_a < exp_b))
            for r, c, exp_c in pairs:
                yield z3.Implies(z3.And(p, q, r), (a + b == c) == (exp_a * exp_b == exp_c))
        for name in _ODD:
            for (a, of_a), (b, of_b) in combinations_with_replacement(self._applied(name), 2):
                yield z3.Implies(a == -b, of_a == -of_b)
        yield from self._inverses()
        yield from self._angles()

    def _inverses(self) -> Iterator[z3.BoolRef]:
        """An inverse gives an operand at which its function has the value asked for."""
        f = self._function
        for name, (bound, low, high, gives, is_on_branch) in _INVERSES.items():
            for x, y in self._applied(name):
                angles, found = self._angles_met(), z3.And(gives(f, y, x), is_on_branch(f, y))
                yield z3.Implies(x * x <= bound, found) if bound else found
                for angle in angles:
                    is_principal = z3.And(angle >= low, angle <= high)
                    yield z3.Implies(z3.And(is_principal, gives(f, angle, x)), y == angle)

    def _angles_met(self) -> list[z3.ArithRef]:
        angles = [angle for name in ("sin", "cos") for angle, _ in self._applied(name)]
        return list({angle.get_id(): angle for angle in angles}.values())

    def _angles(self) -> Iterator[z3.BoolRef]:
        """Pythagoras, and the sum of angles wherever one is seen to be that of two or three."""
        angles = self._angles_met()
        points = [(a, self._function("cos", a), self._function("sin", a)) for a in angles]
        for _, cosine, sine in points:
            yield sine * sine + cosine * cosine == 1
        for (a, cos_a, sin_a), (b, cos_b, sin_b) in combinations_with_replacement(points, 2):
            yield z3.Implies(a == b, z3.And(cos_a == cos_b, sin_a == sin_b))
            yield z3.Implies(a == -b, z3.And(cos_a == cos_b, sin_a == -sin_b))
        negated = [(-angle, cosine, -sine) for angle, cosine, sine in points]
        sums = [_turned(one, other) for one, other in product(points, points + negated)]
        triples = [_turned(one, _turned(one, one)) for one in points]
        for (a, cos_a, sin_a), (b, cos_b, sin_b) in product(points, sums + triples):
            if z3.is_true(z3.simplify(z3.simplify(a - b, som=True) == 0)):
                yield z3.And(cos_a == cos_b, sin_a == sin_b)

    def _applied(self, name: str) -> list[tuple[z3.ArithRef, z3.ArithRef]]:
        return [
            (args[0], value) for args, value in self._unknowns.applications[name][:_MAX_RELATED]
        ]
