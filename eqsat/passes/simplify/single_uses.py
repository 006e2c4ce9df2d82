"""Puts a value that is used once where it is used, which fuses tensors and reads better."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from eqsat.analysis.aliasing import Aliases, writes_of
from eqsat.ir import Expr, postorder
from eqsat.ir.objects import is_object
from eqsat.ir.operators import LAZY
from eqsat.ir.statements import (
    Allocate,
    Block,
    Function,
    If,
    Let,
    Return,
    Stmt,
    Store,
    is_primitive,
    walk,
)
from eqsat.ir.views import base_of
from eqsat.ir.walk import Substitution
from eqsat.passes.rewriting import (
    buffers_read,
    has_check,
    may_raise,
    variables_in,
    variables_used,
    with_bodies,
)

_LARGEST = 400
# No more values than this move past a store to memory that others can reach.
_MAX_WAITING = 64


class _Waiting(NamedTuple):
    """A value whose one use has not come yet. `position` is that of its `Let` in the new block."""

    position: int
    value: Expr
    buffers: set[str]
    may_fail: bool


def with_single_uses_inlined(function: Function, aliases: Aliases) -> Function:
    users = Counter(v for stmt in walk(function.body) for v in dict.fromkeys(variables_used(stmt)))
    return replace(function, body=_inlined(function.body, users, aliases))


def _inlined(body: Block, users: Counter[Expr], aliases: Aliases) -> Block:
    out: list[Stmt | None] = []
    waiting: dict[Expr, _Waiting] = {}
    readers: dict[str, list[Expr]] = defaultdict(list)
    for old in body.stmts:
        stmt = with_bodies(old, lambda inner: _inlined(inner, users, aliases))
        if waiting and may_raise(stmt):
            waiting = _sure(waiting)  # Inside one expression, errors come in any order.
        if waiting:
            values = {each: waiting.pop(each) for each in _open_places(stmt, waiting)}
            for entry in values.values():
                out[entry.position] = None
            inlined = {each: entry.value for each, entry in values.items()}
            stmt = stmt.with_exprs(Substitution(inlined)) if inlined else stmt
        if isinstance(stmt, Store) and aliases.is_private(written := base_of(stmt.buffer).name):
            for each in readers.pop(written, ()):
                waiting.pop(each, None)
        elif waiting and not isinstance(stmt, Let | Allocate):
            waiting = _past(stmt, waiting, aliases)
        if isinstance(stmt, Let) and users[stmt.var] == 1 and _can_move(stmt.value):
            buffers = buffers_read([stmt.value])
            waiting[stmt.var] = _Waiting(len(out), stmt.value, buffers, may_raise(stmt))
            for name in buffers:
                readers[name].append(stmt.var)
        out.append(stmt)
    return Block(tuple(stmt for stmt in out if stmt is not None))


def _past(stmt: Stmt, waiting: dict[Expr, _Waiting], aliases: Aliases) -> dict[Expr, _Waiting]:
    """Keep the values that may as well be computed after a statement."""
    if not (isinstance(stmt, Store) or is_primitive(stmt, "assign")):
        return {}
    writes, latest = writes_of(stmt), list(waiting.items())[-_MAX_WAITING:]
    kept = {each: entry for each, entry in latest if not aliases.changes(writes, entry.buffers)}
    # The caller would see that an error came after a write to its memory.
    return kept if writes.buffers <= aliases.private else _sure(kept)


def _sure(waiting: dict[Expr, _Waiting]) -> dict[Expr, _Waiting]:
    return {each: entry for each, entry in waiting.items() if not entry.may_fail}


def _can_move(value: Expr) -> bool:
    return not is_object(value) and not has_check([value]) and len(postorder([value])) < _LARGEST


def _open_places(stmt: Stmt, waiting: dict[Expr, _Waiting]) -> list[Expr]:
    """List the waiting variables that a statement uses just where any expression may stand.

    That is not in a subscript or a size, which go unchecked, nor where evaluation is lazy.
    """
    match stmt:
        case Let(_, value) | Store(_, _, value) | If(value):
            roots = [value]
        case Return(values):
            roots = [value for value in values if not value.shape]
        case _:
            roots = stmt.reads[1:] if is_primitive(stmt, "assign") else []
    nodes = postorder(roots)
    found = [node for node in nodes if node in waiting]
    if not found:
        return []
    closed = [*stmt.buffers, *(read for read in stmt.reads if not any(read is r for r in roots))]
    closed += stmt.indices if isinstance(stmt, Store) else ()
    for node in nodes:
        if node.op == "load" and not node.shape:
            closed += node.args
        elif node.op in LAZY and not node.shape:
            closed += node.args[1:]
    blocked = {*variables_in([*closed, *stmt.binds])}
    if any(node.shape and node.args for node in nodes) or any(root.shape for root in roots):
        blocked.update(each for each in found if not each.shape)
    return [each for each in found if each not in blocked]
