"""Infers, from the leaves up, which matrices are symmetric, definite or triangular.

A matrix is symmetric if it is spelled as its transpose is. So each matrix gets two spellings, as
lists of factors: its own, and that of its transpose. For `(X.T * w) @ X` both are X.T, diag(w), X.
Such a list is as definite as its middle factor, but for the rank of the outer ones.

A scalar or a vector is as definite as the diagonal matrix of its elements.
"""

from collections.abc import Hashable, Sequence
from enum import Flag, IntEnum, auto
from typing import NamedTuple

from eqsat.ir.expr import Expr, postorder
from eqsat.ir.matrices import swapped
from eqsat.ir.operators import COMMUTATIVE, ELEMENTWISE
from eqsat.ir.walk import links
from eqsat.lazy import cached_property

MAX_FACTORS = 16  # A longer product counts as one factor.


class Property(Flag):
    """Each kind of definiteness comes with the weaker ones, and with symmetry."""

    NONE = 0
    SYMMETRIC = auto()
    LIKELY_DEFINITE = auto()  # Not proved, but Cholesky's factorisation is worth a try.
    POSITIVE_SEMIDEFINITE = auto()
    POSITIVE_DEFINITE = auto()
    LOWER = auto()
    UPPER = auto()
    DIAGONAL = LOWER | UPPER


class _Sign(IntEnum):
    UNKNOWN = 0
    LIKELY = 1
    NONNEGATIVE = 2
    POSITIVE = 3


_DEFINITE = (Property.LIKELY_DEFINITE, Property.POSITIVE_SEMIDEFINITE, Property.POSITIVE_DEFINITE)
_TESTED = {
    "symmetric": Property.SYMMETRIC,
    "positive_definite": Property.POSITIVE_DEFINITE,
    "lower_triangular": Property.LOWER,
    "upper_triangular": Property.UPPER,
}
_KEEPING_SIGN = ("reshape", "broadcast_to", "sqrt", "rsqrt", "float", "transpose")


class _Spelling(NamedTuple):
    """Scalars, in order of their numbers, times a product of matrices."""

    scalars: tuple[int, ...]
    factors: tuple[int, ...]


class _Known(NamedTuple):
    own: _Spelling
    mirror: _Spelling
    zeros: Property = Property.NONE
    sign: _Sign = _Sign.UNKNOWN


def properties(term: Expr, assumed: Sequence[Expr] = (), *, fastmath: bool = False) -> Property:
    """Return what is seen to hold of a matrix. For many questions, keep one `Properties`."""
    return Properties(assumed, fastmath=fastmath).of(term)


class Properties:
    """What follows for matrices from some conditions, such as `symmetric(A)` or `all(w > 0.0)`.

    With `fastmath`, floats count as real numbers. Without, an answer holds exactly and for every
    input: then `X.T @ W @ X` is not symmetric, nor `s * tril(A)` triangular, as `s` may be NaN.
    """

    def __init__(self, assumed: Sequence[Expr] = (), *, fastmath: bool = False) -> None:
        self._fastmath = fastmath
        self._conditions = assumed
        self._known: dict[Expr, _Known] = {}
        self._numbers: dict[Hashable, int] = {}
        self._signs: dict[int, _Sign] = {}  # of scalars and factors, by number

    @cached_property
    def _assumed(self) -> dict[Expr, Property]:
        found: dict[Expr, Property] = {}
        for term, stated in map(_stated_by, links("and", *self._conditions)):
            found[term] = found.get(term, Property.NONE) | stated
        return found

    def of(self, term: Expr) -> Property:
        """Return the properties of a matrix, or those of every matrix in a stack."""
        if not _is_matrix(term):
            return Property.NONE
        for node in postorder([term], stop=self._known.__contains__):
            if node not in self._known:
                self._known[node] = self._settled(node, self._inferred(node))
        own, mirror, found, sign = self._known[term]
        if own != mirror or term.shape[-1] != term.shape[-2]:
            return found
        for each in _DEFINITE[:sign]:
            found |= each
        return found | Property.SYMMETRIC

    def proves(self, test: Expr) -> bool:
        """Whether a condition such as `symmetric(A.T @ A)` is seen to hold."""
        if test.op == "invertible":  # Rounding may make any computed matrix singular.
            return Property.POSITIVE_DEFINITE in self._assumed.get(test.args[0], Property.NONE)
        (matrix,), wanted = test.args, _TESTED[test.op]
        return wanted in self._assumed.get(matrix, Property.NONE) | self.of(matrix)

    def _factor(self, *key: Hashable) -> _Spelling:
        return _Spelling((), (self._numbers.setdefault(key, len(self._numbers)),))

    def _settled(self, node: Expr, known: _Known) -> _Known:
        """Add what is assumed of a node, and note the sign of a factor."""
        own, mirror, zeros, sign = known
        stated = self._assumed.get(node, Property.NONE)
        sign = max(sign, _stated_sign(stated))
        if _is_matrix(node):
            zeros |= stated & Property.DIAGONAL
            is_diagonal = zeros == Property.DIAGONAL and node.shape[-1] == node.shape[-2]
            if own != mirror and (Property.SYMMETRIC in stated or is_diagonal):
                own = mirror = self._factor(node)
            if own != mirror:
                sign = _Sign.UNKNOWN
        if not own.scalars and len(own.factors) == 1:
            self._signs[own.factors[0]] = sign
        return _Known(own, mirror, zeros, sign)

    def _inferred(self, node: Expr) -> _Known:
        args = [self._known[arg] for arg in node.args]
        is_real = self._fastmath or not node.dtype.is_float
        sign = _sign_of(node, [arg.sign for arg in args]) if self._fastmath else _Sign.UNKNOWN
        if not _is_matrix(node):
            return self._line(node, args, sign)
        if is_real and (product := self._as_product(node, args)) is not None:
            return product
        zeros = _zeros_of(node, [arg.zeros for arg in args], is_real)
        if node.op == "transpose" and node is swapped(node.args[0]):
            return _Known(args[0].mirror, args[0].own, _flipped(args[0].zeros), args[0].sign)
        if node.op == "diag":
            return self._diagonal(node.args[0], args[0].sign)
        if node.op == "inv" and is_real:
            return self._inverse(args[0])
        if node.op in ELEMENTWISE or node.op == "kron" or _is_square_broadcast(node):
            own = self._applied(node, [arg.own for arg in args])
            return _Known(own, self._applied(node, [arg.mirror for arg in args]), zeros, sign)
        return _Known(self._factor(node), self._factor(node, "T"), zeros)

    def _line(self, node: Expr, args: list[_Known], sign: _Sign) -> _Known:
        """A scalar is its own transpose. A vector broadcasts as a row, whose mirror is a column."""
        if node.op == "transpose" and node.ndim == 2:
            return _Known(args[0].mirror, args[0].own, sign=sign)
        if all(size == 1 for size in node.shape[-2:]):
            return _Known(self._factor(node), self._factor(node), sign=sign)
        row, column = (self._factor(_elements(node), way) for way in ("row", "column"))
        return _Known(*((column, row) if _is_column(node) else (row, column)), sign=sign)

    def _applied(self, node: Expr, operands: list[_Spelling]) -> _Spelling:
        # Which of 0.0 and -0.0 is the greater depends on the order.
        commutes = node.op in COMMUTATIVE and (self._fastmath or node.op[-3:] not in ("min", "max"))
        if commutes:
            operands[:2] = sorted(operands[:2])
        return self._factor(node.op, node.attrs, *operands)

    def _diagonal(self, line: Expr, sign: _Sign) -> _Known:
        spelling = self._factor("diag", _elements(line))
        self._signs[spelling.factors[0]] = sign
        return _Known(spelling, spelling, Property.DIAGONAL, sign)

    def _inverse(self, matrix: _Known) -> _Known:
        own, mirror = self._factor("inv", matrix.own), self._factor("inv", matrix.mirror)
        self._signs[own.factors[0]] = matrix.sign
        return _Known(own, mirror, matrix.zeros, matrix.sign)

    def _as_product(self, node: Expr, args: list[_Known]) -> _Known | None:
        """Read a matrix product, a solve, or a matrix whose rows or columns are scaled."""
        if node.op in ("matmul", "solve") and all(map(_is_matrix, node.args)):
            return self._product(self._inverse(args[0]) if node.op == "solve" else args[0], args[1])
        if node.op not in ("mul", "truediv") or node.ndim != 2:
            return None
        for place in (1,) if node.op == "truediv" else (1, 0):
            scale, matrix = node.args[place], args[1 - place]
            if node.args[1 - place].shape != node.shape or _is_matrix(scale):
                continue
            if not scale.shape:
                return self._scaled(matrix, (node.op, scale), args[place].sign)
            factor = self._diagonal(scale, args[place].sign)
            factor = factor if node.op == "mul" else self._inverse(factor)
            return self._product(*((factor, matrix) if _is_column(scale) else (matrix, factor)))
        return None

    def _scaled(self, matrix: _Known, key: Hashable, sign: _Sign) -> _Known:
        (number,) = self._factor(key).factors
        self._signs[number] = sign
        own, mirror = (self._joined(x, _Spelling((number,), ())) for x in matrix[:2])
        return _Known(own, mirror, matrix.zeros, min(sign, matrix.sign))

    def _product(self, left: _Known, right: _Known) -> _Known:
        own, mirror = self._joined(left.own, right.own), self._joined(right.mirror, left.mirror)
        sign = _Sign.UNKNOWN
        if own == mirror and self._fastmath:
            half, is_odd = divmod(len(own.factors), 2)
            signed = [*own.scalars, *own.factors[half : half + is_odd]]
            signs = [self._signs.get(number, _Sign.UNKNOWN) for number in signed]
            sign = min([_Sign.NONNEGATIVE, *signs])
        return _Known(own, mirror, left.zeros & right.zeros, sign)

    def _joined(self, left: _Spelling, right: _Spelling) -> _Spelling:
        both = _Spelling(tuple(sorted(left.scalars + right.scalars)), left.factors + right.factors)
        return both if sum(map(len, both)) <= MAX_FACTORS else self._factor(both)


def _is_matrix(node: Expr) -> bool:
    """Whether a node is more than a *line*: a scalar, a row or a column, or a stack of them."""
    return node.ndim >= 2 and 1 not in node.shape[-2:]


def _is_square_broadcast(node: Expr) -> bool:
    return node.op == "broadcast_to" and node.shape[-1] == node.shape[-2]


def _is_column(line: Expr) -> bool:
    return line.ndim >= 2 and line.shape[-1] == 1


def _is_flat(node: Expr) -> bool:
    return node.ndim <= 2 and not _is_matrix(node)


def _elements(line: Expr) -> Expr:
    """Return a term with the same elements as a row or a column, whichever way they stand."""
    while line.op in ("reshape", "transpose") and _is_flat(line) and _is_flat(line.args[0]):
        line = line.args[0]
    return line


def _flipped(zeros: Property) -> Property:
    return zeros if zeros in (Property.NONE, Property.DIAGONAL) else zeros ^ Property.DIAGONAL


def _stated_by(condition: Expr) -> tuple[Expr, Property]:
    """Return what a condition is about, and what it says. Only a matrix is called symmetric."""
    if condition.op in _TESTED:
        is_definite = condition.op == "positive_definite"
        implied = Property.SYMMETRIC if is_definite else Property.NONE
        return condition.args[0], _TESTED[condition.op] | implied
    test = condition.args[0] if condition.op == "reduce" and "and" in condition.attrs else condition
    if test.op in ("gt", "ge", "lt", "le"):
        term, bound = test.args if test.op in ("gt", "ge") else test.args[::-1]
        if bound.op == "const" and bound.value >= 0 and not _is_matrix(term):
            is_strict = bound.value > 0 or test.op in ("gt", "lt")
            return term, _DEFINITE[1 + is_strict]
    return condition, Property.NONE


def _stated_sign(stated: Property) -> _Sign:
    return _Sign(max((k + 1 for k, each in enumerate(_DEFINITE) if each in stated), default=0))


def _sign_of(node: Expr, signs: list[_Sign]) -> _Sign:
    """Return the sign of a scalar's or a line's elements, or of a symmetric matrix's spectrum."""
    if node.op == "const":
        is_zero = _Sign.NONNEGATIVE if node.value == 0 else _Sign.UNKNOWN
        return _Sign.POSITIVE if node.value > 0 else is_zero
    is_matrix = _is_matrix(node)
    default = _Sign.UNKNOWN if is_matrix else _Sign.LIKELY  # A weight is seldom negative.
    if not node.dtype.is_float:
        return default
    # The elements of a line say nothing of the spectrum of a matrix that it is broadcast to.
    if any(is_matrix != _is_matrix(arg) for arg in node.args):
        return default
    if node.op == "add":
        return max(signs) if min(signs) >= _Sign.NONNEGATIVE else min(max(signs), _Sign.LIKELY)
    if node.op in ("mul", "kron") or (node.op == "truediv" and not is_matrix):
        is_square = node.args[0] is node.args[1] and not is_matrix
        return max(signs[0], _Sign.NONNEGATIVE) if is_square else min(signs)
    if is_matrix:
        return min(signs[0], _Sign.LIKELY) if node.op == "sub" else default
    if node.op in _KEEPING_SIGN or (node.op == "cast" and node.args[0].dtype.is_float):
        return signs[0]
    if node.op == "abs" or (node.op == "pow" and node.args[1] == 2):
        return _Sign.POSITIVE if signs[0] is _Sign.POSITIVE else _Sign.NONNEGATIVE
    return {"exp": _Sign.POSITIVE, "neg": _Sign.UNKNOWN}.get(node.op, default)


def _zeros_of(node: Expr, zeros: list[Property], is_real: bool) -> Property:
    """Return whether a matrix is triangular. A line, which broadcasts, never counts as that."""
    match node.op:
        case "tril" if node.attrs[0] <= 0:
            return zeros[0] | Property.LOWER
        case "triu" if node.attrs[0] >= 0:
            return zeros[0] | Property.UPPER
        case "cholesky":
            return Property.LOWER
        case "tril" | "triu" | "neg" | "abs" | "sqrt" | "cast":
            return zeros[0]
        case "add" | "sub":
            return zeros[0] & zeros[1]
        case "kron" if is_real and node.args[1].shape[0] == node.args[1].shape[1]:
            return zeros[0] & zeros[1]
        case "mul" if is_real:
            return zeros[0] | zeros[1]
    return Property.NONE
