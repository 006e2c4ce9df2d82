"""Tells arrays apart that a function holds by reference, as it does after `a, b = b, a`.

A loop that swaps `a` and `b` has two states: in one `a` lies in the first argument and `b` in the
second, and in the other it is the reverse. In neither do they lie in the same array.
"""

from collections.abc import Callable

from eqsat.ir import Expr
from eqsat.ir.jumps import jumps_in
from eqsat.ir.objects import ArrayType, type_of
from eqsat.ir.statements import Block, For, If, Let, Primitive, Stmt, Store, While, walk
from eqsat.ir.views import base_of

MAX_STATES = 64

# For each reference, and each buffer that was opened from one, the array that it lies in.
_State = frozenset[tuple[Expr, Expr]]
_FOLLOWED = ("array_ref", "array_step", "array_open")


class _LostTrackError(Exception):
    pass


class References:
    """Follows every way in which the references may be assigned, unless that cannot be done.

    The buffers for whose names `is_origin` holds must be apart from each other.
    """

    def __init__(self, root: Stmt, is_origin: Callable[[str], bool]) -> None:
        self._is_origin = is_origin
        self._opened: set[Expr] = set()
        self._met: set[frozenset[Expr]] = set()
        self._same: set[frozenset[Expr]] = set()
        stmts = [stmt for stmt in walk(root) if isinstance(stmt, Primitive)]
        self._is_known = all(stmt.name != "view" for stmt in stmts)
        try:
            if any(stmt.name == "array_open" for stmt in stmts):
                self._after(root, {frozenset()})
        except _LostTrackError:
            self._is_known = False

    def are_apart(self, one: Expr, other: Expr) -> bool:
        """Whether two buffers share no memory while both are in scope."""
        pair = frozenset([one, other])
        others = pair - self._opened
        have_met = all(self._is_origin(e.name) for e in others) if others else pair in self._met
        return self._is_known and have_met and pair not in self._same

    def _after(self, stmt: Stmt, states: set[_State]) -> set[_State]:
        if len(states) > MAX_STATES:
            raise _LostTrackError
        if isinstance(stmt, Block):
            for each in stmt.stmts:
                states = self._after(each, states)
            local = {name for each in stmt.stmts for name in each.binds}
            return {frozenset(pair for pair in state if pair[0] not in local) for state in states}
        if isinstance(stmt, If):
            return self._after(stmt.then, states) | self._after(stmt.otherwise, states)
        if isinstance(stmt, For | While):
            if jumps_in(stmt) and any(_is_reference(b) for s in walk(stmt) for b in s.buffers):
                raise _LostTrackError
            while not (later := self._after(stmt.body, states)) <= states:
                states = states | later
            return states
        return {self._assigned(stmt, state) for state in states}

    def _assigned(self, stmt: Stmt, state: _State) -> _State:
        if isinstance(stmt, Primitive) and stmt.name in _FOLLOWED:
            target, source = stmt.results[-1], stmt.args[0]
        elif isinstance(stmt, Let | Store) and _is_reference(stmt.value):
            target, source = (stmt.binds or stmt.buffers)[0], stmt.value
        else:
            return state
        homes = dict(state)
        source = base_of(source.args[0] if source.op == "load" else source)
        is_origin = source.op == "var" and self._is_origin(source.name)
        if source not in homes and (_is_reference(source) or not is_origin):
            raise _LostTrackError  # It came from a list or a call.
        homes[target] = home = homes.get(source, source)
        if not _is_reference(target):
            self._opened.add(target)
            self._same.add(frozenset([target, home]))
            for other, theirs in homes.items():
                (self._same if theirs is home else self._met).add(frozenset([target, other]))
        return frozenset(homes.items())


def _is_reference(expr: Expr) -> bool:
    return isinstance(type_of(expr), ArrayType)
