"""Turns expressions into normal forms.

A fixed-width integer becomes the polynomial that it equals modulo its width. An operator outside
the ring sees into its operands only where their bounds show that they did not wrap.
"""

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.intervals import EVERYTHING, INF, End, Interval, is_finite
from eqsat.arith.terms import DIVISIONS, SHORT_SUM, Polynomial, Term
from eqsat.ir import INTEGER_DTYPES, DType, Expr, can_fail, const, make, postorder
from eqsat.ir.interpreter.elementwise import ON_INDEX
from eqsat.ir.operators import LAZY, MATRIX_TESTS
from eqsat.ir.properties import Properties

# Deeper terms are cut into leaves, so that everything which works on terms may recurse.
MAX_HEIGHT = 24
# A longer sum is not copied, or a chain of them would take quadratic time.
MAX_COPIED_TERMS = 200

LOGIC_DTYPES = (DType.INDEX, DType.BOOL)
WHOLE_DTYPES = frozenset([*LOGIC_DTYPES, *INTEGER_DTYPES])
_RING_OPERATORS = frozenset(["add", "sub", "mul", "neg"])
_SHIFTS = frozenset(["lshift", "rshift"])
_ALWAYS_EXACT = frozenset(
    ["min", "max", "fmin", "fmax", "abs", "sign", "invert", "bit_and", "bit_or", "bit_xor", "not"]
) | frozenset(["lt", "le", "gt", "ge", "eq", "ne", *LAZY])
_ON_INDEX_ONLY = frozenset([*ON_INDEX, "call"]) - _ALWAYS_EXACT - DIVISIONS - _SHIFTS


class Normalizer:
    """The normal forms of expressions in one scope."""

    def __init__(self, analysis: Analysis, matrices: Properties | None = None) -> None:
        self._matrices = matrices
        self._analysis, self._ring = analysis, analysis.ring
        self._terms: dict[Expr, Term | None] = {}
        self._failing: set[Expr] = set()

    def term(self, expr: Expr) -> Term:
        term = self._terms.get(expr) or self._read(expr)
        assert term is not None, f"{expr.dtype} has no normal form"
        return term

    def add_variable(self, variable: Expr) -> None:
        self._terms[variable] = self._atom(variable)

    def exact(self, expr: Expr) -> Term:
        """Return a term with the very value of `expr`, which is a leaf if that may have wrapped."""
        term = self.term(expr)
        if not expr.dtype.is_integer:
            return term
        (low, high), (least, most) = self._analysis.bounds(term), expr.dtype.limits
        return term if least <= low and high <= most else self._ring.leaf(expr, (least, most))

    def can_fail(self, expr: Expr) -> bool:
        if expr not in self._terms:
            self._read(expr)
        return expr in self._failing

    def _read(self, root: Expr) -> Term | None:
        terms, failing = self._terms, self._failing
        nodes = [node for node in postorder([root], terms.__contains__) if node not in terms]
        # A sum that only another sum uses stays a bare polynomial, which that one adds to in place.
        is_inner: dict[Expr, bool] = {}
        for node in nodes:
            in_ring = node.op in _RING_OPERATORS
            for arg in node.args:
                is_inner[arg] = in_ring and arg not in is_inner
        partial: dict[Expr, Polynomial] = {}
        for node in nodes:
            if node.dtype not in WHOLE_DTYPES:
                terms[node] = None
            elif node.op not in _RING_OPERATORS:
                terms[node] = self._atom(node)
            else:
                polynomial = self._polynomial(node, partial)
                if is_inner.get(node) and not (node.op == "mul" and _is_too_high(polynomial)):
                    partial[node] = polynomial
                else:
                    terms[node] = self._shallow(node, self._ring.sum(polynomial))
            if (failing and not failing.isdisjoint(node.args)) or (
                node.args and node.op not in _RING_OPERATORS and self._fails_itself(node)
            ):
                failing.add(node)
        return terms[root]

    def _polynomial(self, node: Expr, partial: dict[Expr, Polynomial]) -> Polynomial:
        op, args = node.op, node.args
        left = self._operand(args[0], partial, is_copied=op in ("mul", "neg"))
        if op == "neg":
            return poly.scaled(left, -1)
        right = self._operand(args[1], partial, is_copied=op != "add")
        if op == "mul":
            return self._ring.product(left, right)
        if op == "add" and len(right) > MAX_COPIED_TERMS > len(left):
            left, right = right, left
        return poly.add_into(left, right, 1 if op == "add" else -1)

    def _operand(self, arg: Expr, partial: dict[Expr, Polynomial], is_copied: bool) -> Polynomial:
        found = partial.pop(arg, None)
        if found is None:
            found = self.term(arg).polynomial
            if self._may_copy(found):
                return found.copy()
        elif not is_copied or self._may_copy(found):
            return found
        else:
            self._terms[arg] = self._ring.sum(found)
        return {(self._ring.leaf(arg, _limits(arg.dtype)),): 1}

    def _may_copy(self, polynomial: Polynomial) -> bool:
        size = len(polynomial)
        return size <= SHORT_SUM or (size <= MAX_COPIED_TERMS and not self._ring.is_crowded())

    def _atom(self, node: Expr) -> Term:
        ring = self._ring
        if node.op == "const":
            return ring.truth(node.value) if node.dtype is DType.BOOL else ring.constant(node.value)
        if node.op in MATRIX_TESTS and self._matrices and self._matrices.proves(node):
            return ring.truth(True)
        if (seen_through := self._seen_through(node)) is not None:
            return seen_through
        if not self._is_transparent(node):
            low, high = self._leaf_bounds(node)
            is_known = low == high and node.op == "var"
            return ring.constant(low) if is_known else ring.leaf(node, (low, high))
        args = [self.exact(arg) for arg in node.args]
        if node.op == "mod" and node.dtype.is_integer and _divides_the_width(node.args[1]):
            args[0] = self.term(node.args[0])  # wrapping keeps the low bits
        if node.op in LAZY:
            for position, arg in enumerate(node.args):
                if position and arg in self._failing:
                    args[position] = ring.leaf(arg, _limits(arg.dtype), is_guarded=True)
        return self._shallow(node, ring.apply(node.op, args, node.attrs))

    def _seen_through(self, node: Expr) -> Term | None:
        """Return the term of a broadcast, a ramp or a cast of a cast, and else None."""
        op, dtype = node.op, node.dtype
        if op == "broadcast_to":
            return self.term(node.args[0])
        if op == "ramp" and (dtype is DType.INDEX or isinstance(node.shape[0], int)):
            last = max(node.shape[0] - 1, 0) if isinstance(node.shape[0], int) else INF
            if last <= _limits(dtype)[1]:
                lanes = make("ramp", [const(0, dtype), const(1, dtype)], node.attrs)
                base, stride = map(self.term, node.args)
                steps = self._ring.apply("mul", [stride, self._ring.leaf(lanes, (0, last))])
                return self._shallow(node, self._ring.add(base, steps))
        if op == "cast" and dtype is not DType.BOOL and _keeps_integer(inner := node.args[0]):
            (low, high), (least, most) = self._bounds(inner.args[0]), _limits(inner.dtype)
            cuts_anyway = dtype.is_integer and dtype.bits <= inner.dtype.bits
            if cuts_anyway or (least <= low and high <= most):
                return self.term(make("cast", inner.args, (dtype,)))
        return None

    def _shallow(self, node: Expr, term: Term) -> Term:
        return term if term.height <= MAX_HEIGHT else self._ring.leaf(node, _limits(node.dtype))

    def _is_transparent(self, node: Expr) -> bool:
        """Whether the operator means on these operands what it means on unbounded integers."""
        op = node.op
        if not node.args or (dtype := node.args[-1].dtype) not in WHOLE_DTYPES:
            return False
        if op in _ALWAYS_EXACT:
            return True
        if op in _ON_INDEX_ONLY:
            return dtype is node.dtype is DType.INDEX
        if op not in DIVISIONS and op not in _SHIFTS:
            return False
        if dtype is DType.INDEX:
            return True
        low, high = self._bounds(node.args[1])
        return bool(low > 0 or high < 0 if op in DIVISIONS else low >= 0 and high < dtype.bits)

    def _bounds(self, expr: Expr) -> Interval:
        return self._analysis.bounds(self.exact(expr))

    def _leaf_bounds(self, node: Expr) -> Interval:
        least, most = _limits(node.dtype)
        if node.op == "var":
            low, high = node.bounds
            return least if low is None else low, most if high is None else high
        if node.op in ("cast", "narrow") and node.args[0].dtype in WHOLE_DTYPES:
            # A leaf outlives this scope, so its bounds are part of its identity.
            low, high = self._bounds(node.args[0])
            if least <= low and high <= most:
                return _as_int(low), _as_int(high)
        if node.op == "load" and node.args[0].op == "var":
            return self._leaf_bounds(node.args[0])
        return least, most

    def _fails_itself(self, node: Expr) -> bool:
        if not can_fail(node):
            return False
        if node.op in DIVISIONS or node.op in _SHIFTS:
            low, high = self._bounds(node.args[1])
            return bool(low <= 0 <= high if node.op in DIVISIONS else low < 0)
        return True


def _is_too_high(product: Polynomial) -> bool:
    """A product that was not multiplied out is one atom, which is higher than its factors."""
    return len(product) == 1 and any(atom.height > MAX_HEIGHT for atom in next(iter(product)))


def _divides_the_width(divisor: Expr) -> bool:
    return divisor.op == "const" and divisor.value > 0 and divisor.value.bit_count() == 1


def _keeps_integer(node: Expr) -> bool:
    """Whether this converts an integer to another integer type, and not from yet another cast."""
    types = {node.dtype, *[arg.dtype for arg in node.args]}
    is_cast = node.op == "cast" and node.args[0].op != "cast"
    return is_cast and types <= WHOLE_DTYPES - {DType.BOOL}


def _as_int(end: End) -> End:
    """The bounds of a condition may be Python's bools."""
    return int(end) if is_finite(end) else end


def _limits(dtype: DType) -> Interval:
    return EVERYTHING if dtype is DType.INDEX else dtype.limits
