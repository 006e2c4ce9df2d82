"""Which names may stand for the same memory, and what a statement may write."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from eqsat.ir import Expr
from eqsat.ir.objects import type_of
from eqsat.ir.primitives import PRIMITIVES, Effect
from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    Free,
    Function,
    If,
    IndirectCall,
    Let,
    Primitive,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.ir.views import base_of
from eqsat.passes.rewriting import Jump, is_primitive

_WRITE_NOTHING = Allocate | Block | For | If | Jump | Let | While


@dataclass
class Writes:
    """`anything` is all memory that other code can reach. `stored` has each buffer's new values."""

    buffers: set[str] = field(default_factory=set)
    lists: list[Expr] = field(default_factory=list)
    anything: bool = False
    stored: dict[str, list[Expr]] = field(default_factory=dict)


def writes_of(root: Stmt) -> Writes:
    writes = Writes()
    for stmt in walk(root):
        writes.buffers.update(base_of(buffer).name for buffer in stmt.buffers)
        if isinstance(stmt, Store):
            value = stmt.value if stmt.combine is None else stmt.buffer
            writes.stored.setdefault(base_of(stmt.buffer).name, []).append(value)
        elif isinstance(stmt, Primitive):
            effect = PRIMITIVES[stmt.name].effect
            writes.anything |= effect is Effect.MACHINE
            if effect is Effect.WRITES_ARRAY:
                writes.buffers.add(base_of(stmt.args[0]).name)
            elif effect is Effect.WRITES_LIST:
                writes.lists.append(stmt.args[0])
        elif not isinstance(stmt, _WRITE_NOTHING | Free):
            writes.anything = True
    return writes


class Aliases:
    """An analysis of a function with unique names. Arguments may overlap unless `disjoint`.

    A buffer is private if the function makes it and never lets a reference to it out.
    """

    def __init__(self, function: Function, *, disjoint: bool = False) -> None:
        self._disjoint = disjoint
        self._params = {param.name for param in function.params}
        self._made: set[str] = set()
        escaped: set[str] = set()
        for stmt in walk(function.body):
            if isinstance(stmt, Allocate | Let) or is_primitive(stmt, "list_new"):
                self._made.update(each.name for each in stmt.binds if _is_made_by(stmt, each))
            if isinstance(stmt, Call | IndirectCall) or is_primitive(stmt, *_TAKE_REFERENCES):
                bases = (base_of(arg) for arg in stmt.reads if arg.shape)
                escaped.update(base.name for base in bases if base.op == "var")
        self.private = self._made - escaped

    def note_private(self, name: str) -> None:
        self._made.add(name)
        self.private.add(name)

    def is_private(self, name: str) -> bool:
        return name in self.private

    def may_overlap(self, first: str, second: str) -> bool:
        if first == second:
            return True
        if self.is_private(first) or self.is_private(second):
            return False
        if first in self._params and second in self._params:
            return not self._disjoint
        return not all(name in self._made or name in self._params for name in (first, second))

    def may_be_same_list(self, first: Expr, second: Expr) -> bool:
        if first.op != "var" or second.op != "var":
            return type_of(first) == type_of(second)
        made = [each.name in self._made for each in (first, second)]
        given = [each.name in self._params for each in (first, second)]
        distinct = all(made) or (any(made) and any(given))
        return first is second or (type_of(first) == type_of(second) and not distinct)

    def changes(self, writes: Writes, buffers: Iterable[str]) -> bool:
        """Whether the writes may change any of these buffers."""
        return any(
            (writes.anything and not self.is_private(name))
            or any(self.may_overlap(name, written) for written in writes.buffers)
            for name in buffers
        )

    def changes_list(self, writes: Writes, sought: Expr) -> bool:
        return writes.anything or any(self.may_be_same_list(sought, each) for each in writes.lists)


_TAKE_REFERENCES = ("array_ref", "array_step", "locate")


def _is_made_by(stmt: Stmt, variable: Expr) -> bool:
    """A `Let` of a tensor copies it, but one of a list only names it."""
    return not isinstance(stmt, Let) or bool(variable.shape)
