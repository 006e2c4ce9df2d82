"""Removes what nothing needs: values, buffers, stores, and control flow around nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import replace

from eqsat.analysis.aliasing import Aliases
from eqsat.ir import Expr, postorder
from eqsat.ir.primitives import PRIMITIVES, Effect
from eqsat.ir.statements import (
    Allocate,
    Block,
    For,
    Free,
    Function,
    If,
    Let,
    Primitive,
    Stmt,
    Store,
    block,
    is_primitive,
    transform,
    walk,
)
from eqsat.ir.views import base_of
from eqsat.loops.scopes import may_fail
from eqsat.passes.rewriting import buffers_read, has_check, variables_used, with_bodies

# A dead store is found among this many later ones.
_MAX_REMEMBERED = 64


def without_dead_code(function: Function, aliases: Aliases) -> Function:
    """All is taken for dead until something needs it, so values that only feed each other go."""
    body = _without_overwritten(function.body, aliases)
    liveness = _Liveness(aliases)
    liveness.scan(body, None)
    return replace(function, body=liveness.swept(body, liveness.needed()))


def without_unused(function: Function, primitives: Collection[str]) -> Function:
    """Remove just these primitives, where their results have no use."""
    stmts = list(walk(function.body))
    candidates = [stmt for stmt in stmts if is_primitive(stmt, *primitives)]
    uses = Counter(v for stmt in stmts for v in variables_used(stmt)) if candidates else Counter()
    unused = set()
    for stmt in reversed(candidates):
        if not any(uses[result] for result in stmt.binds):
            unused.add(id(stmt))
            uses.subtract(variables_used(stmt))
    body = transform(function.body, lambda stmt: Block() if id(stmt) in unused else None)
    return replace(function, body=body)


class _Liveness:
    """Numbers the statements in the order of the text, since one object may stand in two places."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._stmts: list[tuple[Stmt, int | None]] = []  # each with the number of its parent
        self._serving: dict[str, list[int]] = defaultdict(list)
        self._roots: list[int] = []
        self._swept = -1

    def scan(self, body: Stmt, parent: int | None) -> None:
        for stmt in body.children:
            number = len(self._stmts)
            self._stmts.append((stmt, parent))
            served = self._served_by(stmt)
            for name in served or ():
                self._serving[name].append(number)
            may_not_fit = isinstance(stmt, Store) and stmt.indices and stmt.value.op == "narrow"
            if served is None or has_check(stmt.reads) or may_not_fit:
                self._roots.append(number)
            for child in [stmt] if isinstance(stmt, Block) else stmt.children:
                self.scan(child, number)

    def _served_by(self, stmt: Stmt) -> list[str] | None:
        """Return the variables for whose sake a statement runs, or None if it has to run anyway."""
        if isinstance(stmt, Store | Free) or is_primitive(stmt, "assign"):
            name = base_of([*stmt.buffers, *stmt.reads][0]).name
            return [name] if self._aliases.is_private(name) or isinstance(stmt, Free) else None
        if isinstance(stmt, Primitive):
            is_pure = PRIMITIVES[stmt.name].effect in (Effect.NONE, Effect.READS_LIST)
            return [result.name for result in stmt.results] if is_pure else None
        if isinstance(stmt, Let | Allocate):
            return [stmt.binds[0].name]
        return [] if isinstance(stmt, Block | If | For) else None

    def needed(self) -> set[int]:
        """A call of NumPy may raise, so it stays, though once is enough for all its results."""
        needed: set[int] = set()
        self._add(needed, list(self._roots))
        calls = {k: _calls_in(stmt) for k, (stmt, _) in enumerate(self._stmts)}
        made = {(self._stmts[k][1], call) for k in needed for call in calls[k]}
        for number, (_, parent) in enumerate(self._stmts):
            if missing := {(parent, call) for call in calls[number]} - made:
                self._add(needed, [number])
                made |= missing
        return needed

    def _add(self, needed: set[int], pending: list[int]) -> None:
        while pending:
            number = pending.pop()
            if number not in needed:
                needed.add(number)
                stmt, parent = self._stmts[number]
                pending += [] if parent is None else [parent]
                for variable in variables_used(stmt):
                    pending += self._serving.pop(variable.name, ())

    def swept(self, body: Stmt, needed: set[int]) -> Block:
        kept: list[Stmt] = []
        for stmt in body.children:
            number = self._swept = self._swept + 1
            bodies = [
                self.swept(b, needed)
                for b in ([stmt] if isinstance(stmt, Block) else stmt.children)
            ]
            if number in needed:
                kept.append(stmt.with_children(bodies))
        return block(*kept)


def _calls_in(stmt: Stmt) -> list[Hashable]:
    return [(node.attrs[0], node.args) for node in postorder(stmt.reads) if node.op == "external"]


def _without_overwritten(body: Block, aliases: Aliases) -> Block:
    """Drop a store if the same block stores there again before anything could see it."""
    kept: list[Stmt] = []
    overwritten: list[Expr] = []
    for old in reversed(body.stmts):
        stmt = with_bodies(old, lambda inner: _without_overwritten(inner, aliases))
        if isinstance(stmt, Store) and stmt.combine is None and not buffers_read(stmt.indices):
            if stmt.element in overwritten and not has_check(stmt.reads):
                continue
            overwritten = [*overwritten[-_MAX_REMEMBERED:], stmt.element]
        elif not isinstance(stmt, Let | Allocate):
            overwritten = []
        kept.append(stmt)
        overwritten = overwritten and _unseen(stmt, overwritten, aliases)
    return Block(tuple(reversed(kept)))


def _unseen(stmt: Stmt, elements: list[Expr], aliases: Aliases) -> list[Expr]:
    """Keep the elements that a statement does not read. One that raises shows all that is lent."""
    may_raise, read = any(map(may_fail, stmt.reads)), buffers_read(stmt.reads)
    if not (may_raise or read):
        return elements

    def is_seen(name: str) -> bool:
        return aliases.overlaps_any(name, read) or (may_raise and not aliases.is_private(name))

    return [each for each in elements if not is_seen(each.args[0].name)]
