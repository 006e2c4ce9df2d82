"""Replaces expressions on whole arrays by loop nests."""

from dataclasses import replace

from eqsat.analysis.aliasing import Aliases
from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import Expr, make, postorder, substitute, var
from eqsat.ir.names import Names
from eqsat.ir.objects import ArrayType, type_of
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import (
    Block,
    Function,
    Layout,
    Let,
    Primitive,
    Stmt,
    block,
    is_primitive,
    transform,
    walk,
)
from eqsat.ir.views import base_of, element_of, only_moves_unit_axes
from eqsat.loops.auto import auto_schedule
from eqsat.loops.lowering import lower
from eqsat.loops.rewriting import redirected
from eqsat.loops.scopes import may_fail
from eqsat.passes.naming import copy_of
from eqsat.passes.rewriting import buffers_read, variables_in

_WORTH_REWRITING = ("matmul", "diagonal")
_NEED_WHOLE_BUFFERS = ("matmul", "external")


def with_tensors_as_loops(
    function: Function, *, disjoint: bool, fastmath: bool, vector_bytes: int | None
) -> Function:
    """With `vector_bytes`, the new nests get the automatic schedule."""
    lowering = _Lowering(function, disjoint, fastmath, vector_bytes)
    return replace(function, body=transform(function.body, lowering.statement))


def _consumes_tensor(node: Expr) -> bool:
    is_element = node.op == "load" and node.args[0].op == "var"
    return not node.shape and not is_element and any(arg.shape for arg in node.args)


class _Lowering:
    def __init__(
        self, function: Function, disjoint: bool, fastmath: bool, vector_bytes: int | None
    ) -> None:
        self._names, self._aliases = Names.of(function), Aliases(function, disjoint=disjoint)
        self._fastmath, self._vector_bytes = fastmath, vector_bytes
        self._layouts = dict(function.layouts)
        for stmt in walk(function.body):
            kind = type_of(stmt.reads[0]) if is_primitive(stmt, "array_open") else None
            if isinstance(kind, ArrayType) and not kind.dense:
                self._layouts[stmt.binds[-1]] = Layout(tuple(range(kind.ndim)), 0)

    def statement(self, stmt: Stmt) -> Stmt | None:
        match stmt:
            case Let(variable, value) if variable.shape:
                return self._computed(variable, value)
            case Primitive("assign", (target, value)):
                return self._assigned(target, make("broadcast_to", [value], (target.shape,)))
        scalars = [read for read in stmt.reads if not read.shape]
        found = [n for n in postorder(scalars, stop=_consumes_tensor) if _consumes_tensor(n)]
        if not found:
            return None
        names = {node: var(self._names.namesake("t"), node.dtype) for node in found}
        nests = [self._computed(name, node) for node, name in names.items()]
        return block(
            *nests, stmt.with_exprs(lambda expr: expr if expr.shape else expr.substitute(names))
        )

    def _computed(self, variable: Expr, value: Expr) -> Block:
        *body, returned = self._nest([self._rewritten(value)], {}).stmts
        (result,) = returned.reads
        if not variable.shape:
            return block(*body, Let(variable, result))
        return substitute_in(Block(tuple(body)), {result: variable})

    def _assigned(self, target: Expr, value: Expr) -> Block:
        """The target stands in as a buffer of its own, which nothing else that is read overlaps."""
        stand_in = var(self._names.namesake("target"), target.dtype, target.shape)
        self._layouts[stand_in] = self._layout_of(target)
        (term,) = substitute([value], {target: stand_in})
        others = buffers_read([term]) - {stand_in.name}
        overlaps = any(self._aliases.may_overlap(base_of(target).name, name) for name in others)
        needs_buffer = target.args and any(n.op in _NEED_WHOLE_BUFFERS for n in postorder([value]))
        # NumPy has the whole value, or has raised, before it writes any of it.
        fails_midway = may_fail(value) and not self._aliases.is_private(base_of(target).name)
        if overlaps or needs_buffer or fails_midway:
            spare = var(self._names.namesake("spare"), target.dtype, target.shape)
            self._aliases.note_private(spare.name)
            return block(self._computed(spare, value), self._assigned(target, spare))
        body = Block(self._nest([], {stand_in: self._rewritten(term)}).stmts[:-1])
        return (
            _through_view(body, stand_in, target)
            if target.args
            else substitute_in(body, {stand_in: target})
        )

    def _layout_of(self, view: Expr) -> Layout:
        """Return a layout that is true of a view, if not the best."""
        if not view.args:
            return self._layouts.get(view) or Layout.c_order(view.ndim)
        order, dense = self._layout_of(view.args[0])
        if view.op == "transpose":
            return Layout(tuple(view.attrs[0].index(axis) for axis in order), dense)
        if view.op == "slice":
            return Layout(order, int(dense > 0 and view.attrs[1][order[-1]] == 1))
        keeps_last = order[-1] == len(order) - 1 and view.shape[-1] == view.args[0].shape[-1]
        runs = not only_moves_unit_axes(view) or (dense > 0 and keeps_last)
        return Layout(tuple(range(view.ndim)), int(runs))

    def _rewritten(self, value: Expr) -> Expr:
        """The tensor rules cost milliseconds, so they run only where they can gain much."""
        if not (self._fastmath or any(node.op in _WORTH_REWRITING for node in postorder([value]))):
            return value
        outcome = simplify_terms(
            [value], fastmath=self._fastmath, budget=LIGHT_BUDGET, in_64_bits=True
        )
        # `v - v` is there for a test or a rounding error, in a later statement.
        is_erased = self._fastmath and value.dtype.is_float and not outcome.results[0].vars
        return value if is_erased else outcome.results[0]

    def _nest(self, results: list[Expr], updates: dict[Expr, Expr]) -> Block:
        params = list(dict.fromkeys(variables_in([*results, *updates, *updates.values()])))
        layouts = {param: self._layouts[param] for param in params if param in self._layouts}
        nest = lower(params, results, updates=updates, layouts=layouts, fastmath=self._fastmath)
        if self._vector_bytes is not None:
            nest = auto_schedule(nest, self._vector_bytes)[0]
        return copy_of(nest.body, self._names)


def _through_view(body: Block, stand_in: Expr, view: Expr) -> Block:
    def element(indices: tuple[Expr, ...]) -> Expr:
        buffer, inner = element_of(view, indices)
        return make("load", [buffer, *inner])

    return redirected(body, stand_in, element)
