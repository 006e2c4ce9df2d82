"""Which names may stand for the same memory, and what a statement may write.

    def f(a, b):
        t = allocate(...)     # private: no reference to it gets out, so it overlaps nothing
        u = allocate(...)
        call(g(u), r=...)     # r may be any of a, b and u

`u` is still apart from `a` and `b`, since it was made after them. Whether `a` is apart from `b` is
for the caller to promise.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from eqsat.analysis.references import References
from eqsat.ir import Expr
from eqsat.ir.objects import type_of
from eqsat.ir.primitives import PRIMITIVES, Effect
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Block,
    Call,
    For,
    Free,
    Function,
    If,
    IndirectCall,
    Jump,
    Let,
    Primitive,
    Stmt,
    Store,
    While,
    is_primitive,
    walk,
)
from eqsat.ir.summaries import remembered
from eqsat.ir.views import base_of
from eqsat.lazy import cached_property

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
        self._body, self._disjoint = function.body, disjoint
        self._params = {param.name for param in function.params}
        origins = list(map(_made_and_escaped, function.body.stmts))
        self._made = set[str]().union(*(made for made, _ in origins))
        escaped = set[str]().union(*(escaped for _, escaped in origins))
        self.private = self._made - escaped
        self._unshared_params = self._params - escaped if disjoint else set()

    def note_private(self, name: str) -> None:
        self._made.add(name)
        self.private.add(name)

    def is_private(self, name: str) -> bool:
        return name in self.private

    def is_alone(self, name: str) -> bool:
        """Whether no other name reaches the memory of a buffer."""
        return name in self.private or name in self._unshared_params

    def may_overlap(self, first: str, second: str) -> bool:
        """Whether two names may stand for the same memory, at any two times."""
        if first == second:
            return True
        if self.is_alone(first) or self.is_alone(second):
            return False
        if first in self._params and second in self._params:
            return not self._disjoint
        return not (self._is_origin(first) and self._is_origin(second))

    def are_apart(self, first: Expr, second: Expr) -> bool:
        """Whether two buffers share no memory while both are in scope, though they may swap."""
        return not self.may_overlap(first.name, second.name) or (
            self._disjoint and self._references.are_apart(first, second)
        )

    @cached_property
    def _references(self) -> References:
        return References(self._body, self._is_origin)

    def _is_origin(self, name: str) -> bool:
        return name in self._made or name in self._params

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
            (writes.anything and name not in self.private)
            or self.overlaps_any(name, writes.buffers)
            for name in buffers
        )

    def overlaps_any(self, name: str, others: set[str]) -> bool:
        if name in others or self.is_alone(name):
            return name in others
        return any(self.may_overlap(name, other) for other in others - self.private)

    def changes_list(self, writes: Writes, sought: Expr) -> bool:
        return writes.anything or any(self.may_be_same_list(sought, each) for each in writes.lists)


_TAKE_REFERENCES = ("array_ref", "array_step", "locate")


@remembered
def _made_and_escaped(root: Stmt) -> tuple[set[str], set[str]]:
    """Name the memory that a statement makes, and the buffers to which it hands out references."""
    made, escaped = set[str](), set[str]()
    for stmt in walk(root):
        if isinstance(stmt, Allocate | AllocatingCall) or is_primitive(stmt, "list_new"):
            made.update(each.name for each in stmt.binds)
        elif isinstance(stmt, Let) and stmt.var.shape:  # It copies a tensor, but only names a list.
            made.add(stmt.var.name)
        elif isinstance(stmt, Call | IndirectCall) or is_primitive(stmt, *_TAKE_REFERENCES):
            bases = (base_of(arg) for arg in stmt.reads if arg.shape)
            escaped.update(base.name for base in bases if base.op == "var")
    return made, escaped
