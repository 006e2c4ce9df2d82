"""The forms of matrix products, matrices with structure, and linear algebra."""

from eqsat.interop.numpy_source.forms import Context, Form, Kind, form, listed, numpy_type
from eqsat.ir import DType, Expr, const
from eqsat.ir.costs import untransposed
from eqsat.ir.properties import Property

_TEMPLATES = {
    "matmul": "{} @ {}",
    "kron": "np.kron({}, {})",
    **{op: f"np.linalg.{op}({{}})" for op in ("inv", "cholesky", "det")},
    "symmetric": "np.array_equal({0}, {0}.mT)",
    "lower_triangular": "not np.triu({}, 1).any()",
    "upper_triangular": "not np.tril({}, -1).any()",
    "invertible": "succeeds(np.linalg.inv, {})",
    "positive_definite": "np.array_equal({0}, {0}.mT) and succeeds(np.linalg.cholesky, {0})",
}
BY_TEMPLATE = tuple(_TEMPLATES)

# The functions that a module defines for itself if it needs them. One may call a later one.
HELPERS = {
    "cholesky_solver": '''
def cholesky_solver(A):
    """Factorise A, which should be positive definite, and return what solves A @ x = b."""
    try:
        L = np.linalg.cholesky(A)
    except np.linalg.LinAlgError:
        return lu_solver(A)
    if (L.diagonal() ** 2 <= len(A) * np.finfo(A.dtype).eps * A.diagonal()).any():
        return lu_solver(A)  # Rounding may have hidden that A is singular.
    return lambda b, trans=0: scipy.linalg.cho_solve((L.T, False), b, check_finite=False)
''',
    "lu_solver": '''
def lu_solver(A):
    """Factorise A and return what solves A @ x = b, or with trans=1, A.T @ x = b."""
    if not A.size:
        return lambda b, trans=0: b.copy()
    # Unlike lu_factor, which only warns, this reports a singular matrix.
    lu, pivots, info = scipy.linalg.get_lapack_funcs("getrf", [A])(A)
    if info:
        raise np.linalg.LinAlgError("Singular matrix")
    return lambda b, trans=0: scipy.linalg.lu_solve((lu, pivots), b, trans, check_finite=False)
''',
    "succeeds": """
def succeeds(factorise, A):
    try:
        factorise(A)
    except np.linalg.LinAlgError:
        return False
    return True
""",
}


def by_template(context: Context, node: Expr) -> Form:
    return form(_TEMPLATES[node.op], *node.args)


def diag(context: Context, node: Expr) -> Form:
    (line,) = node.args
    if line.op != "broadcast_to" or line.args[0] is not const(1, node.dtype):
        return form("np.diag({})", line)
    dtype = "" if node.dtype is DType.FLOAT64 else f", dtype={numpy_type(node.dtype)}"
    return form("np.eye({}{})", node.shape[0], dtype)


def triangle(context: Context, node: Expr) -> Form:
    return form("np.{}({})", node.op, listed([*node.args, *filter(None, node.attrs)]))


def solve(context: Context, node: Expr) -> Form:
    matrix, sides = node.args
    plain = untransposed(matrix)
    zeros = context.exactly.of(matrix) & Property.DIAGONAL
    if zeros and node.ndim <= 2 and matrix.ndim == 2:
        is_lower = Property.LOWER in zeros
        if matrix.op == ("tril" if is_lower else "triu") and matrix.attrs == (0,):
            (matrix,) = matrix.args  # The other triangle is never read.
        template = "scipy.linalg.solve_triangular({}, {}, {}check_finite=False)"
        return form(template, matrix, sides, "lower=True, " * is_lower)
    if node.ndim > 2 or matrix.ndim > 2 or context.solves[plain] < 2:
        return form("np.linalg.solve({}, {})", matrix, sides)
    is_definite = Property.LIKELY_DEFINITE in context.over_reals.of(plain)
    factorising = form("{}({})", "cholesky_solver" if is_definite else "lu_solver", plain)
    solver = Form(factorising.parts, Kind.FALLIBLE, stem="solve")
    return form("{}({}{})", solver, sides, "" if plain is matrix else ", trans=1")
