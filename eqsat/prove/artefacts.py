"""Recognises the inputs on which floats cannot stand for real numbers.

`det(A @ B)` and `det(A) * det(B)` differ where a determinant overflows, and `argmax(tanh(v))` and
`argmax(v)` where `tanh` has rounded to 1. Neither difference says anything against a rule.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import Error
from eqsat.ir import ELEMENTWISE, Expr, postorder
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.operators import COMPARISONS
from eqsat.prove.rounding import accumulates, rounding_allowance
from eqsat.prove.values import EXTREMES, Column, Inputs, float_info

_LAST_DIGITS = 1e-12
_EXACT = frozenset(["neg", "abs", "where", *EXTREMES])
_RING = frozenset(["add", "sub", "mul", "matmul", "reduce", "scan"])
_NEVER_ZERO = frozenset(["exp", "exp2", "sigmoid", "erfc"])
_HAVE_POLES = frozenset(["log", "log2", "log10", "log1p", "rsqrt", "arctanh"])
_KEEP_FROM_ZERO = frozenset(["mul", "truediv", "pow"])


def is_artefact(terms: Sequence[Expr], inputs: Inputs) -> bool:
    """Whether some step leaves the range of its floats, or turns on digits that they have lost.

    `terms` are the two sides, and then the parts of the guard.
    """
    known: dict[Expr, Column] = {}
    rounded: set[Expr] = set()
    with np.errstate(all="ignore"):
        are_short = all(map(_has_few_digits, inputs.values()))
    for node in postorder(terms):
        try:
            known[node] = np.asarray(evaluate_bound([node], inputs)[0])
        except Error:
            known[node] = np.zeros(0)
        rounds = accumulates(node) or (node.op in ELEMENTWISE and node.op not in _EXACT)
        is_inexact = not rounded.isdisjoint(node.args)
        if node.dtype.is_float and (
            is_inexact or (rounds and not (are_short and node.op in _RING))
        ):
            rounded.add(node)
        if not node.args or not all(known[arg].size for arg in node.args):
            continue
        operands = [known[arg] for arg in node.args]
        with np.errstate(all="ignore"):
            if rounds and node.dtype.is_float and _is_out_of_range(node, known[node], operands):
                return True
            if _inverts_a_singular_matrix(node, known[node], operands[0]):
                return True
            if is_inexact and _is_nearly_a_tie(node, operands):
                return True
    return not are_short and _differ_in_last_digits(terms[0], known[terms[0]], known[terms[1]])


def _differ_in_last_digits(term: Expr, left: Column, right: Column) -> bool:
    """At extreme scales a function may lose more than a few, as `det` does through a logarithm."""
    if term.dtype.bits < 64 or not term.dtype.is_float or left.shape != right.shape:
        return False
    return bool(np.allclose(left, right, rtol=_LAST_DIGITS, atol=0))


def _has_few_digits(value: Any) -> bool:
    """Sums and short products of such numbers are exact, so a tie between them is a real one."""
    eighths = np.asarray(value).astype(np.float64) * 8
    return bool(((eighths == np.rint(eighths)) & (abs(eighths) < 1000)).all())


def _is_out_of_range(node: Expr, result: Column, operands: list[Column]) -> bool:
    """Half the exponents are left unused, so that the other side has room for another order."""
    if not all(np.isfinite(x.astype(np.float64)).all() for x in operands):
        return False
    size, info = abs(result.astype(np.float64)), float_info(node.dtype)
    is_extreme = (size > math.sqrt(info.max)) | ((size > 0) & (size < math.sqrt(info.tiny)))
    if node.op not in ELEMENTWISE:
        multiplies = node.op == "det" or node.attrs[:1] == ("mul",)
        has_vanished = multiplies and not size.all() and operands[0].all()
        return bool(has_vanished or (is_extreme | np.isnan(size)).any())
    if node.op in _KEEP_FROM_ZERO or node.op in _NEVER_ZERO:
        is_extreme |= size == 0
    # The real numbers have zeros and poles too.
    is_exact = np.isinf(size) & (node.op in _HAVE_POLES)
    for operand in operands if node.op in _KEEP_FROM_ZERO else ():
        is_exact = is_exact | (operand == 0)
    return bool((is_extreme & ~is_exact).any())


def _inverts_a_singular_matrix(node: Expr, result: Column, matrix: Column) -> bool:
    """Rounding may give such a term a value, which then means nothing."""
    if node.op not in ("inv", "solve", "invertible", "cholesky") or not np.isfinite(matrix).all():
        return False
    if node.op == "invertible" and not result.any():
        return False
    return bool(result.size and (np.linalg.matrix_rank(matrix) < matrix.shape[-1]).any())


def _is_nearly_a_tie(node: Expr, operands: list[Column]) -> bool:
    if node.op in ("argmin", "argmax"):
        axis = node.attrs[0]
        ordered = np.moveaxis(np.sort(operands[0].astype(np.float64), axis), axis, 0)
        operands = list(ordered[:2] if node.op == "argmin" else ordered[-2:])
    elif node.op not in COMPARISONS:
        return False
    if len(operands) < 2:
        return False
    a, b = (x.astype(np.float64) for x in operands)
    allowed = rounding_allowance([node.args[0].dtype]) * np.maximum(abs(a), abs(b))
    return bool((abs(a - b) <= allowed).any())
