"""Rewrites that bring a module's expressions into the form that code generation wants."""

from dataclasses import replace

from eqsat.ir import Expr, make, postorder, rewrite
from eqsat.ir.sizes import is_nonnegative, size_expr
from eqsat.ir.statements import Function, Layout, Module, Stmt, Store, transform, walk
from eqsat.llvm.codegen.allocating_calls import without_allocating_calls
from eqsat.loops.indices import ZERO, Ranges, minus, plus, times
from eqsat.loops.transforms.fission import without_barriers

_DIVISIONS = ("floordiv", "mod")


def prepare(module: Module) -> Module:
    return Module(tuple(_prepared(_spelt_out(each)) for each in module.functions))


def _spelt_out(function: Function) -> Function:
    return without_allocating_calls(without_barriers(function))


def _prepared(function: Function) -> Function:
    nodes = postorder(read for stmt in walk(function.body) for read in stmt.reads)
    if not any(node.op in ("call", "mod") for node in nodes):
        return function

    def node(expr: Expr) -> Expr | None:
        if expr.op == "call":
            definition = expr.attrs[0].expand(expr.args)
            return None if definition is None else rewrite([definition], node)[0]
        if expr.op == "load":
            buffer, *indices = expr.args
            return make("load", [buffer, *_recombined(buffer, function.layout(buffer), indices)])
        return None

    def statement(stmt: Stmt) -> Stmt:
        stmt = stmt.with_exprs(lambda expr: rewrite([expr], node)[0])
        if not isinstance(stmt, Store):
            return stmt
        indices = _recombined(stmt.buffer, function.layout(stmt.buffer), list(stmt.indices))
        return replace(stmt, indices=tuple(indices))

    return replace(function, body=transform(function.body, statement))


def _recombined(buffer: Expr, layout: Layout, indices: list[Expr]) -> list[Expr]:
    """Turn x[f // m, f % m] into x[0, f]: the same address, and visibly contiguous."""
    dense = layout.order[len(indices) - layout.dense :]
    packed = [indices[axis] for axis in dense]
    if len(dense) < 2 or not _divisions(packed) or not all(map(Ranges.knows, packed)):
        return indices
    offset = ZERO
    for axis in dense:
        offset = plus(times(offset, size_expr(buffer.shape[axis])), indices[axis])
    flat = Ranges({}).simplify(rewrite([offset], _as_quotients)[0])
    is_simpler = _divisions([flat]) < _divisions(packed)
    if not is_simpler or any(map(_has_compound_dividend, postorder([flat]))):
        return indices
    moved = dict.fromkeys(dense, ZERO) | {dense[-1]: flat}
    return [moved.get(axis, index) for axis, index in enumerate(indices)]


def _divisions(indices: list[Expr]) -> int:
    return sum(node.op in _DIVISIONS for node in postorder(indices))


def _has_compound_dividend(node: Expr) -> bool:
    """Divisions that were opened inside a dividend multiply coefficients, until they overflow."""
    if node.op not in _DIVISIONS:
        return False
    return node.args[0].op not in _DIVISIONS and _divisions([node.args[0]]) > 0


def _as_quotients(node: Expr) -> Expr | None:
    """Spell remainders with quotients, and nested quotients as one, so that like terms cancel."""
    if node.op not in _DIVISIONS:
        return None
    dividend, divisor = node.args
    quotient = make("floordiv", node.args)
    if dividend.op == "floordiv" and is_nonnegative(divisor):
        quotient = make("floordiv", [dividend.args[0], times(dividend.args[1], divisor)])
    return minus(dividend, times(divisor, quotient)) if node.op == "mod" else quotient
