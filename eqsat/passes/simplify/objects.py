"""Sees through tuples, lists and references whose contents are known."""

from collections.abc import Sequence

from eqsat.analysis.aliasing import Aliases, writes_of
from eqsat.ir import DType, Expr, const, make
from eqsat.ir.objects import type_of
from eqsat.ir.primitives import PRIMITIVES, Effect
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Primitive
from eqsat.ir.tensors import strided_slice
from eqsat.ir.walk import Substitution
from eqsat.passes.list_mutation import after_mutation
from eqsat.passes.rewriting import buffers_read
from eqsat.passes.simplify.state import State

# Beyond this, reading a list of numbers at a varying position beats selecting among them.
_MAX_SELECTED = 8
_SHAREABLE = ("tuple_new", "tuple_get", "array_ref", "shape_of", "rank_of")


class Objects:
    """`values` is the substitution that `simplify` has made so far."""

    def __init__(self, values: dict[Expr, Expr], aliases: Aliases) -> None:
        self._values, self._aliases = values, aliases
        self._makers: dict[Expr, Primitive] = {}

    def known_result(self, stmt: Primitive, state: State) -> Expr | None:
        """Return the one result of a primitive as an expression, if it is at hand."""
        first = stmt.args[0] if stmt.args else None
        maker = None if first is None else self._makers.get(first)
        if stmt.name == "tuple_get" and maker and maker.name == "tuple_new":
            item: Expr = maker.args[stmt.args[1].value]
            return None if buffers_read([item]) else item
        opened = maker.args[0] if maker and maker.name == "array_open" else None
        if (
            stmt.name == "array_ref"
            and opened is not None
            and opened.dtype == stmt.results[0].dtype
        ):
            return opened
        if stmt.name == "undefined" and isinstance(stmt.results[0].dtype, DType):
            return const(0, stmt.results[0].dtype)
        if PRIMITIVES[stmt.name].effect is Effect.READS_LIST:
            items = state.lists.get(stmt.args[0])
            return state.list_reads.get(stmt.args) if items is None else _read(items, stmt)
        return state.pure.get(_key(stmt)) if stmt.name in _SHAREABLE else None

    def open(self, stmt: Primitive) -> bool:
        """Let the results of `array_open` stand for the view that the reference was made from."""
        view = self._view_behind(stmt.args[0])
        if view is None:
            return False
        *sizes, buffer = stmt.results
        self._values.update(zip(sizes, map(size_expr, view.shape), strict=True))
        declared = Substitution(self._values)(buffer).shape
        self._values[buffer] = strided_slice(view, [0] * view.ndim, [1] * view.ndim, declared)
        return True

    def _view_behind(self, reference: Expr) -> Expr | None:
        maker = self._makers.get(reference)
        if maker is None or maker.name not in ("array_ref", "array_step"):
            return None
        view, *window = maker.args
        if not window:
            return view
        start, step, count = window
        if step.op != "const" or start.args or count.args:
            return None
        rest = view.ndim - 1
        return strided_slice(
            view, [start, *[0] * rest], [step, *[1] * rest], [count, *view.shape[1:]]
        )

    def note(self, stmt: Primitive, state: State) -> None:
        """Learn from a primitive that stays."""
        effect, are_values = PRIMITIVES[stmt.name].effect, not buffers_read(_scalars(stmt.args))
        self._makers.update(dict.fromkeys(stmt.results[-1:], stmt) if are_values else {})
        if effect is Effect.WRITES_LIST:
            items = state.lists.get(stmt.args[0])
            length = state.list_reads.get(stmt.args[:1]) if items is None else const(len(items))
            state.forget(writes_of(stmt), self._aliases)
            if (
                are_values
                and items is not None
                and (new := after_mutation(items, stmt)) is not None
            ):
                state.lists[stmt.args[0]] = new
            elif stmt.name == "list_set" and length is not None:
                state.list_reads[stmt.args[:1]] = length
        elif effect is not Effect.NONE and effect is not Effect.READS_LIST:
            state.forget(writes_of(stmt), self._aliases)
        elif not are_values:
            return
        elif effect is Effect.READS_LIST:
            state.list_reads[stmt.args] = stmt.results[0]
        elif stmt.name == "list_new":
            state.lists[stmt.results[0]] = list(stmt.args)
        elif stmt.name in _SHAREABLE:
            state.pure[_key(stmt)] = stmt.results[0]


def _scalars(exprs: Sequence[Expr]) -> list[Expr]:
    return [expr for expr in exprs if not expr.shape]


def _key(stmt: Primitive) -> tuple[object, ...]:
    return stmt.name, stmt.args, type_of(stmt.results[0])


def _read(items: list[Expr], stmt: Primitive) -> Expr | None:
    if stmt.name == "list_len":
        return const(len(items))
    position = stmt.args[1]
    if position.op == "const":
        return items[position.value] if 0 <= position.value < len(items) else None
    if not 0 < len(items) <= _MAX_SELECTED or not isinstance(items[0].dtype, DType):
        return None
    chosen = items[-1]
    for k in reversed(range(len(items) - 1)):
        chosen = make("where", [make("eq", [position, const(k)]), items[k], chosen])
    return chosen
