"""Ranges of floats: an interval that holds every element of a term, and whether one may be NaN.

With `x > 0.0` assumed, `x * x + 1.0` is in [1, inf] and `-sqrt(x)` is below zero. Of `x * x` itself
only `>= 0` is known, as it can underflow, and of `exp(y)` not even that, as `y` can be NaN.

Taken `as_reals`, which is how a fastmath rule reads its guard, nothing is NaN and nothing
underflows. An end that is open at zero is then written as the least subnormal, as for `exp(y)`.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir import Bounds, DType, Expr, Size, const, postorder
from eqsat.ir.interpreter.elementwise import ON_ARRAYS
from eqsat.ir.operators import COMPARISONS, ROUNDINGS, tests_for_nan
from eqsat.ir.walk import postorder_through

INF, LEAST = math.inf, math.ulp(0.0)
_PASSES = 3  # over the assumptions, since `x > y` says more once the range of y is known
_NEAR_ANGLE = 7  # Beyond it, sin and cos are taken to have any of their values.
_ULPS = 16  # well beyond the error of any maths function


class Range(NamedTuple):
    """Both ends are included, and either zero stands for both."""

    low: float = -INF
    high: float = INF
    may_be_nan: bool = True

    @property
    def sign(self) -> int:
        """1 or -1 if no value is zero or of the other sign, and else 0."""
        return (self.low > 0) - (self.high < 0)

    @property
    def is_unbounded(self) -> bool:
        return self.low == -INF or self.high == INF


class _Function(NamedTuple):
    """A function of one operand. Each pair is an interval of reals, with open ends moved in."""

    slope: int  # 1 or -1 if it is monotone, in the magnitude of its operand if it `is_even`
    image: tuple[float, float] = (-INF, INF)
    domain: tuple[float, float] = (-INF, INF)
    is_even: bool = False


_BELOW_ONE = math.nextafter(1, 0)
_FUNCTIONS = {
    op: function
    for ops, function in {
        "sinh arcsinh arctan cbrt sign floor ceil round trunc": _Function(1),
        "exp exp2": _Function(1, (LEAST, INF)),
        "expm1": _Function(1, (-1, INF)),
        "sigmoid": _Function(1, (LEAST, 1)),
        "tanh erf": _Function(1, (-1, 1)),
        "erfc": _Function(-1, (LEAST, 2)),
        "sqrt": _Function(1, (0, INF), (0, INF)),
        "rsqrt": _Function(-1, (LEAST, INF), (LEAST, INF)),
        "log log2 log10": _Function(1, domain=(LEAST, INF)),
        "log1p": _Function(1, domain=(-_BELOW_ONE, INF)),
        "arcsin": _Function(1, domain=(-1, 1)),
        "arccos": _Function(-1, (0, INF), (-1, 1)),
        "arctanh": _Function(1, domain=(-_BELOW_ONE, _BELOW_ONE)),
        "arccosh": _Function(1, (0, INF), (1, INF)),
        "abs cosh": _Function(1, is_even=True),
        "sin cos frac": _Function(0, (-1, 1)),
        "tan": _Function(0),
    }.items()
    for op in ops.split()
}
_SIGN_KEEPING = frozenset(["abs", "sqrt", "cbrt", "sinh", "tanh", "arctan", "expm1", "log1p"])
_SELECTIONS = frozenset(["reshape", "transpose", "broadcast_to", "slice", "diagonal", "load"])
_TOTAL = frozenset(["min", "max", "fmin", "fmax", "hypot", "logaddexp", "copysign"])
_CONNECTIVES = frozenset(["and", "or", "not"])
_RELATIONS: dict[str, set[int | None]] = {
    "lt": {-1}, "le": {-1, 0}, "gt": {1}, "ge": {0, 1}, "eq": {0}, "ne": {-1, 1, None},
}  # fmt: skip
_ANY_RELATION = frozenset([-1, 0, 1, None])  # below, equal, above, or unordered by a NaN


def _is_float_comparison(node: Expr) -> bool:
    return node.op in COMPARISONS and node.args[0].dtype.is_float


def _logical_operands(node: Expr) -> Sequence[Expr]:
    is_logic = node.op in _CONNECTIVES or (node.op == "reduce" and node.dtype is DType.BOOL)
    return node.args if is_logic else ()


def compares_floats(condition: Expr) -> bool:
    return any(map(_is_float_comparison, postorder_through([condition], _logical_operands)))


class Ranges:
    """What some conditions say of floats. `bounds` and `holds` answer for the integers."""

    def __init__(
        self,
        conditions: Iterable[Expr],
        as_reals: bool,
        bounds: Callable[[Expr], Bounds],
        holds: Callable[[Expr], bool],
    ) -> None:
        self._as_reals, self._bounds, self._holds = as_reals, bounds, holds
        self._found: dict[Expr, Range] = {}
        self._assumed: dict[Expr, Range] = {}
        self._relations: dict[tuple[Expr, Expr], set[int | None]] = {}
        for test, is_true in _comparisons_among(conditions):
            wanted = _RELATIONS[test.op] if is_true else _ANY_RELATION - _RELATIONS[test.op]
            left, right = test.args
            mirrored = {relation and -relation for relation in wanted}
            for pair, relations in (((left, right), wanted), ((right, left), mirrored)):
                known = self._relations.setdefault(pair, set(_ANY_RELATION))
                known &= relations - {None} if as_reals else relations
        for _ in range(_PASSES if self._relations else 0):
            for (term, other), known in self._relations.items():
                self._assume(term, other, known)
            self._found.clear()

    def _assume(self, term: Expr, other: Expr, relations: set[int | None]) -> None:
        # Beside a larger tensor, which may be empty, a comparison may say nothing.
        if None in relations or term.op == "const" or other.shape not in ((), term.shape):
            return
        limit, known = self.of(other), self._assumed.get(term, Range())
        low, high = _on_side(limit, relations)
        narrowed = Range(max(low, known.low), min(high, known.high), False)
        self._assumed[term] = narrowed
        self._found.pop(term, None)

    def of(self, term: Expr) -> Range:
        found = self._found
        if term not in found:
            with np.errstate(all="ignore"):
                for node in postorder([term], lambda x: x in found or not x.dtype.is_float):
                    if node not in found and node.dtype.is_float:
                        found[node] = self._narrowed(node, self._computed(node))
        return found[term]

    def _narrowed(self, node: Expr, computed: Range) -> Range:
        assumed = self._assumed.get(node, Range())
        low, high = max(computed.low, assumed.low), min(computed.high, assumed.high)
        may_be_nan = computed.may_be_nan and assumed.may_be_nan and not self._as_reals
        if node.op == "sub" and (relations := self._relations.get((node.args[0], node.args[1]))):
            least, most = _on_side(Range(0, 0), relations)
            low, high = max(low, least), min(high, most)
            may_be_nan &= not relations <= {-1, 1}
        return Range(low, high, may_be_nan) if low <= high else Range(may_be_nan=not self._as_reals)

    def is_real(self, node: Expr) -> bool:
        """Whether a function is seen to have a real value wherever its operands have."""
        if node.op == "pow":
            return self.of(node.args[0]).low > 0
        if node.op not in _FUNCTIONS:
            return node.op in _TOTAL
        (least, most), (low, high, _) = _FUNCTIONS[node.op].domain, self.of(node.args[0])
        return least <= low and high <= most

    def decide(self, condition: Expr) -> bool | None:
        """Return the value that all elements of a condition are seen to have, or None."""
        values: dict[Expr, bool | None] = {}
        for node in postorder_through([condition], _logical_operands):
            parts = [values[arg] for arg in _logical_operands(node)]
            if _is_float_comparison(node):
                values[node] = self._compare(node)
            elif not parts:
                values[node] = self._holds(node) or None
            elif node.op == "not":
                values[node] = None if parts[0] is None else not parts[0]
            elif node.op == "reduce":  # It may have no elements.
                values[node] = parts[0] if parts[0] == (node.attrs[0] == "and") else None
            else:
                winner = node.op == "or"
                values[node] = winner if winner in parts else None if None in parts else not winner
        return values[condition]

    def _compare(self, test: Expr) -> bool | None:
        if self._as_reals and tests_for_nan(test):
            return None
        left, right = map(self.of, test.args)
        possible = {
            -1: left.low < right.high,
            0: left.low <= right.high and right.low <= left.high,
            1: left.high > right.low,
            None: left.may_be_nan or right.may_be_nan,
        }
        known = self._relations.get((test.args[0], test.args[1]), _ANY_RELATION)
        relations = {relation for relation in known if possible[relation]}
        if relations <= _RELATIONS[test.op]:
            return True
        return False if relations.isdisjoint(_RELATIONS[test.op]) else None

    def _computed(self, node: Expr) -> Range:
        op, args = node.op, [self._found[arg] for arg in node.args if arg.dtype.is_float]
        rounded = partial(self._rounded, node.dtype)
        match op:
            case "const":
                return Range() if math.isnan(node.value) else Range(node.value, node.value, False)
            case "neg":
                return _negated(args[0])
            case "add" | "sub":
                return rounded(_sum(args[0], args[1] if op == "add" else _negated(args[1])))
            case "mul":
                return rounded(self._product(node))
            case "fma" if self._as_reals:
                return _sum(self._product(node), args[2])
            case "truediv" if args and args[1].sign:
                return rounded(self._scaled(operator.truediv, *args))
            case "pow":
                return self._power(*args)
            case "min" | "max":
                pick = min if op == "min" else max
                (low, high, nan), other = args
                return Range(pick(low, other.low), pick(high, other.high), nan or other.may_be_nan)
            case "hypot":
                low = max(_magnitude(arg).low for arg in args) if self._as_reals else 0
                return Range(low, INF, any(arg.may_be_nan for arg in args))
            case "where" | "concatenate" | "update_slice" | "fmin" | "fmax":
                return reduce(_hull, args)
            case "cast" | "float":
                return rounded(args[0] if args else self._of_integer(node.args[0]))
            case "reduce" | "scan" | "matmul":
                return self._accumulated(node, args)
        if op in _SELECTIONS:
            return args[0]
        return self._applied(node, args[0]) if op in _FUNCTIONS else Range()

    def _rounded(self, dtype: DType, exact: Range) -> Range:
        """Rounding is monotone, so the rounded ends bound the rounded values."""
        if self._as_reals or dtype is DType.FLOAT64:
            return exact
        return Range(const(exact.low, dtype).value, const(exact.high, dtype).value, exact[2])

    def _of_integer(self, term: Expr) -> Range:
        low, high = (0, 1) if term.dtype is DType.BOOL else self._bounds(term)
        limit = 2**53  # Up to here a conversion rounds at most once.
        return Range(
            -INF if low is None or low < -limit else float(min(low, limit)),
            INF if high is None or high > limit else float(max(high, -limit)),
            False,
        )

    def _product(self, node: Expr) -> Range:
        left, right = self._found[node.args[0]], self._found[node.args[1]]
        if node.args[0] is node.args[1]:
            square = self._scaled(operator.mul, _magnitude(left), _magnitude(left))
            return square._replace(may_be_nan=left.may_be_nan)
        return self._scaled(operator.mul, left, right)

    def _scaled(self, apply: Callable[[float, float], float], left: Range, right: Range) -> Range:
        """Multiply, or divide by what is never zero."""
        corners = [float(apply(a, b)) for a in self._ends(left) for b in self._ends(right)]
        ends = [0.0 if math.isnan(corner) else corner for corner in corners]
        is_undefined = any(map(math.isnan, corners)) or (
            apply is operator.mul
            and any(a.is_unbounded and not b.sign for a, b in ((left, right), (right, left)))
        )
        may_be_nan = left.may_be_nan or right.may_be_nan or is_undefined
        return self._signed(Range(min(ends), max(ends), may_be_nan), left.sign * right.sign)

    def _ends(self, of: Range) -> list[Any]:
        """A real number can be nearer to zero than any float."""
        return [
            np.float64(end * 0 if self._as_reals and abs(end) == LEAST else end) for end in of[:2]
        ]

    def _signed(self, computed: Range, sign: int) -> Range:
        """Undo an underflow to zero, which real numbers do not have."""
        if not self._as_reals or not sign:
            return computed
        low, high = (max(sign * end, LEAST) * sign for end in computed[:2])
        return Range(low, high, False)

    def _power(self, base: Range, exponent: Range) -> Range:
        is_literal = exponent.low == exponent.high
        is_even = is_literal and exponent.low % 2 == 0
        if not is_even and base.low < (0 if self._as_reals else LEAST):
            is_root = self._as_reals and is_literal and exponent.low % 1 != 0
            return Range(0 if is_root else -INF)
        power = Range(0, INF, base.may_be_nan or exponent.may_be_nan)
        if self._as_reals:
            corners = [float(a**b) for a in self._ends(_magnitude(base)) for b in exponent[:2]]
            power = Range(min(corners), max(corners))
        return self._signed(power, abs(base.sign))

    def _applied(self, node: Expr, operand: Range) -> Range:
        slope, image, domain, is_even = _FUNCTIONS[node.op]
        operand = _magnitude(operand) if is_even else operand
        is_inside = domain[0] <= operand.low and operand.high <= domain[1]
        may_be_nan = operand.may_be_nan or not is_inside or (not slope and operand.is_unbounded)
        is_stepped = node.op == "sign" or node.op in ROUNDINGS
        if node.op == "rsqrt" and not is_inside:
            return Range(LEAST if self._as_reals else -INF)  # It is -inf at -0.0.
        low, high = image
        if slope:
            ends = operand[:2] if is_stepped else self._ends(operand)
            low, high = map(float, ON_ARRAYS[node.op](np.array(ends))[::slope])
            low, high = -INF if math.isnan(low) else low, INF if math.isnan(high) else high
        elif node.op in ("sin", "cos") and -_NEAR_ANGLE < operand.low <= operand.high < _NEAR_ANGLE:
            low, high = _over_angles(node.op, *self._ends(operand))
        if not self._as_reals:
            computed = Range(max(low, 0) if image[0] >= 0 else low, high, may_be_nan)
            is_exact = is_stepped or node.op in ("abs", "sqrt")
            return (
                self._rounded(node.dtype, computed) if is_exact else _widened(computed, node.dtype)
            )
        low, high = (min(max(end, image[0]), image[1]) for end in (low, high))
        return self._signed(Range(low, high), operand.sign if node.op in _SIGN_KEEPING else 0)

    def _accumulated(self, node: Expr, args: list[Range]) -> Range:
        """Sums and products may be taken in any order, so only their signs are sure."""
        combiner, shape = "add" if node.op == "matmul" else node.attrs[0], node.args[0].shape
        if combiner in ("min", "max"):
            return args[0]
        if node.op == "matmul":
            is_square = node.args[0] is node.args[1] and len(shape) == 1
            each = self._product(node) if is_square else self._scaled(operator.mul, *args)
            each, sizes = self._rounded(node.dtype, each), shape[-1:]
        else:
            each = args[0]
            sizes = tuple(shape[axis] for axis in node.attrs[1]) if node.op == "reduce" else ()
        if combiner == "mul":
            return self._signed(Range(0), each.sign) if each.low >= 0 else Range()
        if each.low < 0 < each.high:
            return Range()
        nearest = _magnitude(each).low if all(map(self._is_positive, sizes)) else 0
        total = Range(nearest, INF, each.may_be_nan)
        return total if each.low >= 0 else _negated(total)

    def _is_positive(self, size: Size) -> bool:
        return size > 0 if isinstance(size, int) else self._holds(size > 0)


def _comparisons_among(conditions: Iterable[Expr]) -> list[tuple[Expr, bool]]:
    """Return the comparisons of floats that the conditions make true or false in every element."""
    pending = [(condition, True) for condition in conditions]
    seen = set(pending)
    for node, is_true in pending:
        joiner = "and" if is_true else "or"
        is_joined = node.op == joiner and all(arg.shape == node.shape for arg in node.args)
        if node.op == "not" or is_joined or (node.op == "reduce" and node.attrs[0] == joiner):
            parts = dict.fromkeys((arg, is_true != (node.op == "not")) for arg in node.args)
            pending += [part for part in parts if part not in seen]
            seen.update(parts)
    return [(node, is_true) for node, is_true in pending if _is_float_comparison(node)]


def _on_side(limit: Range, relations: set[Any]) -> tuple[float, float]:
    """Bound a value that stands in one of these relations to one within `limit`."""
    low, high = limit[:2]
    if 0 not in relations:
        low = math.nextafter(low, INF) if low > -INF else low
        high = math.nextafter(high, -INF) if high < INF else high
    return -INF if -1 in relations else low, INF if 1 in relations else high


def _over_angles(op: str, low: float, high: float) -> tuple[float, float]:
    turns = [k * math.pi / 2 for k in range(-4, 5) if low < k * math.pi / 2 < high]
    values = ON_ARRAYS[op](np.array([low, high, *turns]))
    return float(values.min()), float(values.max())


def _negated(of: Range) -> Range:
    return Range(-of.high, -of.low, of.may_be_nan)


def _magnitude(of: Range) -> Range:
    return Range(max(of.low, -of.high, 0.0), max(-of.low, of.high), of.may_be_nan)


def _hull(one: Range, other: Range) -> Range:
    return Range(min(one.low, other.low), max(one.high, other.high), one[2] or other[2])


def _sum(left: Range, right: Range) -> Range:
    low, high = left.low + right.low, left.high + right.high
    cancels = math.isnan(left.low + right.high) or math.isnan(left.high + right.low)
    may_be_nan = left.may_be_nan or right.may_be_nan or cancels
    return Range(-INF if math.isnan(low) else low, INF if math.isnan(high) else high, may_be_nan)


def _widened(exact: Range, dtype: DType) -> Range:
    """Allow for the error of a maths function, which keeps the sign, and may underflow."""
    slack = _ULPS * 2.0 ** (-7 if dtype.bits == 16 else -23 if dtype.bits == 32 else -52)
    tiny = 2.0 ** (-14 if dtype.bits == 16 else -126)

    def lowered(end: float) -> float:
        if end < 0:
            return -INF if end < -1 / tiny else end * (1 + slack) - tiny
        return max(0.0, min(end, 1 / tiny) * (1 - slack) - tiny)

    return Range(lowered(exact.low), -lowered(-exact.high), exact.may_be_nan)
