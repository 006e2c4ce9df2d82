"""Chooses the BLAS and LAPACK routines for products, solves, inverses and determinants.

Under fastmath, `solve(A, b) * det(A.T)` becomes three calls: `factorise` on `A`, and `solve` and
`determinant` on its results. No routine raises. The kernel tests a verdict instead, which is also
the value of `invertible(A)`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from eqsat.blas import factors, library, products
from eqsat.ir import DType, Expr, External, Shape, apply, const, make, tensors
from eqsat.ir.costs import untransposed
from eqsat.ir.matrices import LinAlgError, swapped
from eqsat.ir.operators import FACTORISING
from eqsat.ir.properties import Properties, Property
from eqsat.ir.statements import Raise
from eqsat.loops.costs import nominal
from eqsat.loops.lowering.totals import in_dtype

# Below these, the call to BLAS and the temporaries around it cost more than its kernel saves.
BLAS_LEAST_SIDE = 5
BLAS_LEAST_PRODUCTS = 32**3
# Below this size, NumPy factorises a matrix again sooner than our calls share the factors.
LEAST_SHARED_SIZE = 80
LEAST_INSPECTED_SIZE = 128  # From here, one solve alone may gain by Cholesky's method.
MANY_SIDES, LEAST_SIDES = 8, 256  # for each row of the matrix, and in all
# A pivot that has cancelled to this share of its terms may be zero when it is rounded otherwise.
SINGULAR_TOLERANCES = {DType.FLOAT64: 1e-12, DType.FLOAT32: 2e-6}

_SINGULAR = Raise(LinAlgError, "Singular matrix")
ERRORS = {
    "inv": _SINGULAR,
    "solve": _SINGULAR,
    "cholesky": Raise(LinAlgError, "Matrix is not positive definite"),
}
_VERDICT = (DType.BOOL, ())
_BY_NUMPY = {op: partial(factors.by_numpy, op) for op in ("inv", "solve", "cholesky", "det")}


def _results(
    name: str, routine: Callable[..., None], args: Sequence[Any], *types: tuple[DType, Shape]
) -> list[Expr]:
    external = External(name, routine, types, is_routine=True)
    operands = [arg if isinstance(arg, Expr) else const(arg) for arg in args]
    return [make("external", operands, (external, k)) for k in range(len(types))]


def _in_float64(routine: Callable[..., None], args: Sequence[Any], like: Expr) -> Expr:
    """`numpy.linalg` too computes in float64, and rounds the result."""
    (result,) = _results(routine.__name__, routine, args, (DType.FLOAT64, like.shape))
    return in_dtype(result, like.dtype)


def _untransposed(matrix: Expr) -> tuple[Expr, bool]:
    plain = untransposed(matrix)
    return plain, plain is not matrix


def _has_many_sides(node: Expr) -> bool:
    if node.op != "solve" or node.ndim != 2:
        return False
    rows, columns = map(nominal, node.shape)
    return columns >= max(MANY_SIDES * rows, LEAST_SIDES)


class Routines:
    """The calls of one kernel. Its methods take nodes as written, whose operands are in `lowered`.

    With `fastmath`, an `invertible` among the `checks` is also false of a nearly singular matrix,
    on which the terms as written, which round otherwise, might have raised.
    """

    def __init__(
        self,
        nodes: Sequence[Expr],
        lowered: Mapping[Expr, Expr],
        assume: Sequence[Expr],
        checks: Collection[Expr],
        fastmath: bool,
    ) -> None:
        self._lowered, self._checks, self._fastmath = lowered, checks, fastmath
        self._properties = Properties(assume, fastmath=fastmath)
        users = [node for node in nodes if node.op in FACTORISING]
        self._with_cholesky = {node.args[0] for node in users if node.op == "cholesky"}
        self._uses = Counter(
            self._factorised(node)[0] for node in users if node.op in ("inv", "solve", "det")
        )
        self._checked = {self._factorised(node)[0] for node in users if node in checks}
        solvers = (node for node in users if node.op in ("inv", "solve") and 0 not in node.shape)
        self._solvers = {node.args[0]: node for node in solvers}
        self._with_many_sides = {self._factorised(x)[0] for x in users if _has_many_sides(x)}
        self._verdicts: dict[Expr, Expr] = {}

    def product(self, node: Expr, left: Expr, right: Expr) -> Expr | None:
        """Return a matrix product as a call, unless loops do better."""
        if not left.dtype.is_float or min(left.ndim, right.ndim) < 2:
            return None
        rows, inner, columns = map(nominal, (*left.shape[-2:], right.shape[-1]))
        sides = min(rows, inner, columns)
        if sides < BLAS_LEAST_SIDE or rows * inner * columns < BLAS_LEAST_PRODUCTS:
            return None
        routine: Callable[..., None] = products.matmul
        args: list[Any] = [left, right]
        if self._fastmath and node.ndim == 2 and node.dtype is left.dtype:
            for place in (1, 0):
                if (triangle := self._triangle(node.args[place])) is not None:
                    routine, args = products.triangular_product, [left, right]
                    args[place] = triangle[0]
                    args += [place == 0, triangle[1]]
            is_large = rows >= 2 * products.STRIP <= 2 * inner and left is not swapped(right)
            is_plain = routine is products.matmul and right is not swapped(left)
            if is_large and is_plain and Property.SYMMETRIC in self._properties.of(node):
                routine = products.symmetric_product
        return _results(routine.__name__, routine, args, (left.dtype, node.shape))[0]

    def _triangle(self, matrix: Expr) -> tuple[Expr, bool] | None:
        """Return a term that holds a triangular matrix's triangle, and whether it is the lower."""
        if not self._fastmath or matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            return None
        found = self._properties.of(matrix)
        if not found & Property.DIAGONAL:
            return None
        source, is_transposed = _untransposed(matrix)
        is_lower = Property.LOWER in found
        if source.op in ("tril", "triu") and source.attrs == (0,):
            source, is_lower = source.args[0], (source.op == "tril") != is_transposed
        holder = self._lowered[source]
        return holder.T if is_transposed else holder, is_lower

    def value(self, node: Expr) -> Expr:
        """Return the value of an operator in `FACTORISING`, which may be anything if it fails."""
        matrix = self._lowered[node.args[0]]
        if node.op == "positive_definite":
            is_symmetric = tensors.reduce("and", make("eq", [matrix, swapped(matrix)]))
            return is_symmetric & self._by_numpy("cholesky", [matrix], matrix)[1]
        is_single = node.op != "cholesky" and all(arg.ndim <= 2 for arg in node.args)
        if is_single and (triangle := self._triangle(node.args[0])) is not None:
            value, self._verdicts[node] = self._by_triangle(node, *triangle)
        elif is_single and self._is_worth_sharing(self._factorised(node)[0]):
            value, self._verdicts[node] = self._by_factors(node)
        elif node.op == "invertible":
            return self._invertible_by_numpy(node.args[0])
        else:
            operands = [self._lowered[arg] for arg in node.args]
            value, self._verdicts[node] = self._by_numpy(node.op, operands, node)
        return value

    def verdict(self, node: Expr) -> Expr:
        """Return whether an operator in `ERRORS` has a value."""
        return self._verdicts[node]

    def _factorised(self, node: Expr) -> tuple[Expr, bool]:
        """Return the matrix whose factors serve a node, and whether the node has its transpose."""
        return _untransposed(node.args[0]) if self._fastmath else (node.args[0], False)

    def _is_worth_sharing(self, matrix: Expr) -> bool:
        size = nominal(matrix.shape[0])
        gains = size >= LEAST_SHARED_SIZE and self._uses[matrix] > 1
        if self._fastmath:
            # Of an argument that is solved with as it is, NumPy's verdict is the plain function's.
            is_as_given = not matrix.args and matrix in self._solvers
            gains |= size >= LEAST_INSPECTED_SIZE or (matrix in self._checked and not is_as_given)
            gains |= matrix in self._with_many_sides
        return gains and bool(library.routines())

    def _by_numpy(self, op: str, operands: list[Expr], like: Expr) -> list[Expr]:
        return _results(op, _BY_NUMPY[op], operands, (like.dtype, like.shape), _VERDICT)

    def _invertible_by_numpy(self, matrix: Expr) -> Expr:
        solver = self._solvers.get(matrix)
        if solver in self._verdicts:
            return self._verdicts[solver]
        lowered = self._lowered[matrix]
        sides = tensors.broadcast_to(const(0, matrix.dtype), matrix.shape[-1:])
        return self._by_numpy("solve", [lowered, sides], make("solve", [lowered, sides]))[1]

    def _by_triangle(self, node: Expr, holder: Expr, is_lower: bool) -> tuple[Expr, Expr]:
        diagonal = make("diagonal", [holder])
        verdict = tensors.reduce("and", apply("ne", diagonal, 0))
        wide = [in_dtype(self._lowered[arg], DType.FLOAT64) for arg in node.args]
        if node.op == "solve":
            args = [in_dtype(holder, DType.FLOAT64), is_lower, wide[1]]
            return _in_float64(factors.solve_triangular, args, node), verdict
        if node.op == "inv":
            return _in_float64(factors.invert_triangular, [wide[0], is_lower], node), verdict
        if node.op == "det":
            args = [in_dtype(diagonal, DType.FLOAT64)]
            return _in_float64(factors.product_of, args, node), verdict
        return verdict, verdict

    def _by_factors(self, node: Expr) -> tuple[Expr, Expr]:
        matrix, is_transposed = self._factorised(node)
        *parts, is_sound = self._factors(matrix)
        verdict = apply("ne", parts[-1], int(factors.Method.SINGULAR))
        if node.op == "solve":
            sides = in_dtype(self._lowered[node.args[1]], DType.FLOAT64)
            is_wide = self._fastmath and _has_many_sides(node)
            routine = factors.solve_for_many if is_wide else factors.solve
            return _in_float64(routine, [*parts, is_transposed, sides], node), verdict
        if node.op == "inv":
            inverse = _in_float64(factors.invert, parts, node)
            return inverse.T if is_transposed else inverse, verdict
        if node.op == "det":
            return _in_float64(factors.determinant, parts, node), verdict
        return is_sound if node in self._checks else verdict, verdict

    def _factors(self, matrix: Expr) -> list[Expr]:
        lowered, routine = self._lowered[matrix], factors.factorise
        hint, tolerance = factors.Hint.NONE, 0.0
        if self._fastmath:
            is_symmetric = Property.SYMMETRIC in self._properties.of(matrix)
            hint = factors.Hint.SYMMETRIC if is_symmetric else factors.Hint.INSPECT
            tolerance = SINGULAR_TOLERANCES[matrix.dtype]
        args = [in_dtype(lowered, DType.FLOAT64), int(hint), tolerance]
        if self._fastmath and matrix in self._with_cholesky and matrix.dtype is DType.FLOAT64:
            routine = factors.factorise_beside_cholesky  # type: ignore[assignment]
            args += self._by_numpy("cholesky", [lowered], lowered)
        types = (DType.FLOAT64, matrix.shape), (DType.INT64, matrix.shape[:1]), (DType.INT64, ())
        return _results("factorise", routine, args, *types, _VERDICT)
