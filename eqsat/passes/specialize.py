"""The pass `specialize`."""

from dataclasses import replace

from eqsat.ir import const
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Function, Let, Primitive, Stmt, transform
from eqsat.passes.manager import Context
from eqsat.passes.registry import register_pass


@register_pass("specialize")
def specialize(function: Function, context: Context) -> Function:
    """Answer questions about the shape, rank and dtype of arrays from their types."""
    context.is_settled = True
    return with_shapes_answered(function)


def with_shapes_answered(function: Function) -> Function:
    return replace(function, body=transform(function.body, _answered))


def _answered(stmt: Stmt) -> Stmt | None:
    match stmt:
        case Primitive("shape_of", (array,), results):
            return Primitive("tuple_new", tuple(map(size_expr, array.shape)), results)
        case Primitive("rank_of", (array,), (result,)):
            return Let(result, const(array.ndim))
        case Primitive("same_dtype", (first, second), (result,)):
            return Let(result, const(first.dtype is second.dtype))
    return None
