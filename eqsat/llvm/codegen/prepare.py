"""Rewrites that bring a module's expressions into the form that code generation wants."""

from dataclasses import replace
from itertools import combinations

from eqsat.arith import Facts
from eqsat.ir import Expr, Size, make, postorder, rewrite
from eqsat.ir.statements import Function, Layout, Module, Stmt, Store, transform, walk
from eqsat.llvm.codegen.allocating_calls import without_allocating_calls
from eqsat.loops.indices import ZERO, division_count, flat_index, is_arithmetic, unravelled
from eqsat.loops.simplifying import simplified
from eqsat.loops.transforms.fission import without_barriers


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
    if len(dense) < 2 or not division_count(*packed) or not all(map(is_arithmetic, packed)):
        return indices
    shape = [buffer.shape[axis] for axis in dense]
    flat = simplified(flat_index(_as_flattened(packed, shape), shape), Facts())
    if division_count(flat) >= division_count(*packed):
        return indices
    moved = dict.fromkeys(dense, ZERO) | {dense[-1]: flat}
    return [moved.get(axis, index) for axis, index in enumerate(indices)]


def _as_flattened(indices: list[Expr], shape: list[Size]) -> list[Expr]:
    """Undo `unravelled`, which is how most flattened loops read, without loading egglog for it."""
    for first, last in combinations(range(len(indices)), 2):
        axes, index = slice(first, last + 1), indices[last]
        if index.op == "mod" and indices[axes] == unravelled(index.args[0], shape[axes]):
            return [*indices[:first], *[ZERO] * (last - first), index.args[0], *indices[last + 1 :]]
    return indices
