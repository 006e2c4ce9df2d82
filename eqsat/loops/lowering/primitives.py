"""Rewrites tensor expressions into the few operators that become loops directly."""

from collections.abc import Sequence

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.ir import Expr, External, make, matrices, postorder, tensors
from eqsat.ir.interpreter.tensors import TENSOR_MEANINGS
from eqsat.ir.operators import FACTORISING
from eqsat.loops.costs import nominal
from eqsat.loops.lowering.arg_extremes import position_of_extreme
from eqsat.loops.lowering.totals import in_dtype, reduced, widened

# Below these, the call to BLAS and the temporaries around it cost more than its kernel saves.
BLAS_LEAST_SIDE = 5
BLAS_LEAST_PRODUCTS = 32**3

_ROUTINES = {op: lambda *args, op=op: TENSOR_MEANINGS[op](args) for op in FACTORISING}


def to_primitives(terms: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Return terms without matmul, argmin, argmax, calls, or reductions in 16-bit floats.

    The second list holds the nodes that must be computed once and stored.
    """
    new: dict[Expr, Expr] = {}
    computed_once: list[Expr] = []
    for old in postorder(terms):
        args = tuple([new[arg] for arg in old.args])
        node = old if args == old.args else old.with_args(args)
        if node.op in ("argmin", "argmax"):
            node = position_of_extreme(node.op, node.args[0], node.attrs[0], computed_once)
        elif node.op == "matmul":
            node = _matmul(node)
        elif node.op in matrices.DEFINED:
            node = matrices.definition(node)
        elif node.op in FACTORISING:
            routine = External(node.op, _ROUTINES[node.op], ((node.dtype, node.shape),))
            node = make("external", node.args, (routine, 0))
        elif node.op == "reduce":
            node = reduced(node.args[0], *node.attrs)
        elif node.op == "call":
            node = _inlined(node)
        new[old] = node
    return [new[term] for term in terms], computed_once


def _inlined(call: Expr) -> Expr:
    definition = call.attrs[0].expand(call.args)
    if definition is None:
        raise TypeCheckError(f"{call.attrs[0].name} is uninterpreted, so it cannot be compiled")
    body = definition.rewrite(lambda node: _inlined(node) if node.op == "call" else None)
    return tensors.broadcast_to(body, call.shape)


def _matmul(node: Expr) -> Expr:
    left, right = map(widened, node.args)
    if left.dtype.is_float and left.ndim > 1 and right.ndim > 1:
        rows, inner, columns = map(nominal, (*left.shape[-2:], right.shape[-1]))
        sides = min(rows, inner, columns)
        if sides >= BLAS_LEAST_SIDE and rows * inner * columns >= BLAS_LEAST_PRODUCTS:
            blas = External("matmul", np.matmul, ((left.dtype, node.shape),))
            return in_dtype(make("external", [left, right], (blas, 0)), node.dtype)
    if right.ndim > 1:
        if left.ndim > 1:
            right = tensors.expand_dims(right, -3)
        left = tensors.expand_dims(left, -1)
    products = make("mul", [left, right])
    axis = products.ndim - min(right.ndim, 2)
    return in_dtype(reduced(products, "add", (axis,)), node.dtype)
