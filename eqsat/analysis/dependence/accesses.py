"""Lists the loads and stores under a statement, each with the loops and conditions around it.

Subscripts and conditions come out in closed form: named indices are written out, and whatever is
read from memory that changes is a variable of its own, about which nothing is known. So in

    for i in range(n):
        k = 2*i
        if k < m:
            a[k + count[()]] = 0

the store is to `a[2*i + unknown]` if `count` is ever written, under `0 <= i < n` and `2*i < m`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from eqsat.analysis.aliasing import Aliases
from eqsat.analysis.dependence.updates import as_update
from eqsat.ir import DType, Expr, const, make, postorder, var
from eqsat.ir.jumps import jumps_in
from eqsat.ir.names import Names, with_serial
from eqsat.ir.objects import is_object
from eqsat.ir.operators import LAZY
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Barrier,
    Block,
    Break,
    Call,
    Continue,
    For,
    If,
    IndirectCall,
    Let,
    Primitive,
    Raise,
    Return,
    Stmt,
    Store,
    While,
    is_primitive,
    walk,
)
from eqsat.ir.summaries import names_bound_in, remembered, used_by
from eqsat.ir.views import base_of
from eqsat.ir.walk import Substitution

# Stands for everything that is reached by address, any part of which may overlap any other.
# The serial number keeps it apart from an argument with the same label and type.
ADDRESSED = var(with_serial("memory", 0), DType.UINT8, (1,))
# Of the checks before an access, and of the `where`s around a load, only the nearest count.
MAX_TESTS = 16
# Each outermost statement numbers its accesses from a multiple of this.
_POSITIONS = 1 << 32


@dataclass(frozen=True, eq=False)
class Level:
    """A loop around an access. A `while` loop has a counter too, but no `stop`."""

    loop: Stmt
    counter: Expr
    start: Expr
    stop: Expr | None
    is_cut_short: bool


class Context(NamedTuple):
    """Where a statement stands. `assumed` is what it takes for the function to get that far."""

    levels: tuple[Level, ...] = ()
    conditions: tuple[Expr, ...] = ()
    assumed: tuple[Expr, ...] = ()
    phases: tuple[int, ...] = ()  # for each level, the barriers that have been passed


@dataclass(frozen=True, eq=False)
class Access:
    """A read or a write of one element, or of any if `indices` is None.

    `element` is how the program spells it, and `position` its place in the order of the text. A
    write with a `combiner` also reads the element.
    """

    buffer: Expr
    element: Expr
    indices: tuple[Expr, ...] | None
    stmt: Stmt
    context: Context
    position: int
    is_write: bool = False
    combiner: str | None = None

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.context.levels

    @property
    def is_read(self) -> bool:
        return not self.is_write or self.combiner is not None


class _Memory(NamedTuple):
    """The variables that a statement makes as buffers, gives to primitives, and may write."""

    local: set[Expr]
    addressed: set[Expr]
    written: set[Expr]
    names: set[str]


@remembered
def _memory_of(root: Stmt) -> _Memory:
    memory = _Memory(set(), set(), set(), {*names_bound_in(root), *(e.name for e in used_by(root))})
    for stmt in walk(root):
        memory.written.update(_written(stmt))
        if isinstance(stmt, Allocate) or is_primitive(stmt, "view"):
            memory.local.update(stmt.binds)
        if _has_effect(stmt):
            memory.addressed.update([ADDRESSED, *map(base_of, stmt.reads + stmt.binds)])
    return memory


@remembered
def _ids_in(root: Stmt) -> frozenset[int]:
    return frozenset(map(id, walk(root)))


class Accesses:
    """The accesses under a statement with unique names, of all buffers or of `only` some.

    An outermost loop is read only once it is asked about, so that a question about one nest of a
    long function is cheap. `depths` counts, for each variable read so far, the loops around the
    place where it gets its value. Without `aliases`, different buffers are taken not to overlap.
    """

    def __init__(
        self, root: Stmt, only: Collection[Expr] | None = None, aliases: Aliases | None = None
    ) -> None:
        self._root, self._only, self._aliases = root, only, aliases
        stmts = root.stmts if isinstance(root, Block) else (root,)
        memories = list(map(_memory_of, stmts))
        self._local = set[Expr]().union(*(each.local for each in memories))
        given = set[Expr]().union(*(each.addressed for each in memories))
        self._uses_addresses = bool(given)
        self.addressed = set(filter(self._is_buffer, given - {ADDRESSED}))
        self._changing = self.addressed.union(*(each.written for each in memories))
        self.names = Names(set[str]().union(*(each.names for each in memories)))
        self.depths: dict[Expr, int] = {}
        self._values: dict[Expr, Expr] = {}
        self._found: list[Access] = []
        self._either_way: list[Access] = []
        self._unread: dict[int, tuple[For, Context]] = {}
        context = Context()
        for place, stmt in enumerate(stmts):
            self._position = place * _POSITIONS
            if isinstance(stmt, For):
                self._unread[self._position] = stmt, context
            else:
                context = self._statement(stmt, context)

    @property
    def all(self) -> list[Access]:
        return self.inside(self._root)

    def inside(self, stmt: Stmt, *, with_either_way: bool = False) -> list[Access]:
        """List accesses in the order of the text.

        `with_either_way` adds a write for each element that both branches of an `if` store to.
        """
        members = set(map(id, walk(stmt)))
        for start in [k for k, (loop, _) in self._unread.items() if members & _ids_in(loop)]:
            self._position = start
            self._statement(*self._unread.pop(start))
        self._found.sort(key=attrgetter("position"))
        accesses = self._found + self._either_way * with_either_way
        return [access for access in accesses if id(access.stmt) in members]

    def _may_change(self, buffer: Expr) -> bool:
        aliases, base = self._aliases, base_of(buffer)
        may_have_alias = aliases and base.op == "var" and not aliases.is_alone(base.name)
        return base in self._changing or bool(may_have_alias)

    def _unknown(self, dtype: DType, depth: int) -> Expr:
        unknown = var(self.names.fresh("unknown"), dtype)
        self.depths[unknown] = depth
        return unknown

    def _statement(self, stmt: Stmt, context: Context) -> Context:
        """Return the context of the statements that follow."""
        if isinstance(stmt, Block):
            inner = context
            for each in stmt.stmts:
                inner = self._statement(each, inner)
            return context
        depth = len(context.levels)

        def reload(node: Expr) -> Expr:
            may_change = node.op == "load" and self._may_change(node.args[0])
            is_steady = not may_change or node.shape or is_object(node)
            return node if is_steady else self._unknown(node.dtype, depth)

        closed = Substitution(self._values, reload, in_sizes=False)
        self._record(stmt, context, closed)
        self.depths.update(dict.fromkeys(stmt.binds, depth + isinstance(stmt, For)))
        match stmt:
            case Let(name, value) if name.dtype in (DType.INDEX, DType.BOOL) and not name.shape:
                self._values[name] = closed(value)
            case For(counter, start, stop):
                self._loop(stmt, counter, closed(start), closed(stop), context)
            case While():
                self._loop(stmt, self._unknown(DType.INDEX, depth + 1), const(0), None, context)
            case If(condition):
                return self._branches(stmt, closed(condition), context, closed)
            case Barrier():
                return context._replace(phases=(*context.phases[:-1], context.phases[-1] + 1))
        return context

    def _loop(
        self, loop: Stmt, counter: Expr, start: Expr, stop: Expr | None, context: Context
    ) -> None:
        jumps = any(isinstance(each, Break | Continue) for each in jumps_in(loop))
        level = Level(loop, counter, start, stop, jumps or stop is None)
        ends = [make("le", [start, counter])]
        ends += [] if stop is None else [make("lt", [counter, stop])]
        inner = _given(context, *ends)._replace(
            levels=(*context.levels, level), phases=(*context.phases, 0)
        )
        self._statement(loop.children[0], inner)

    def _branches(self, stmt: If, test: Expr, context: Context, closed: Substitution) -> Context:
        following = context
        opposite = make("not", [test])
        for body, taken, other in ((stmt.then, test, opposite), (stmt.otherwise, opposite, test)):
            self._statement(body, _given(context, taken))
            last = body.stmts[-1] if body.stmts else None
            if isinstance(last, Raise | Return):
                following = following._replace(assumed=(*following.assumed, other)[-MAX_TESTS:])
            elif isinstance(last, Break | Continue):
                following = _given(following, other)
        self._position += 1
        for element in _stored_by(stmt):
            indices = tuple(map(closed, element.args[1:]))
            access = Access(element.args[0], element, indices, stmt, context, self._position, True)
            self._either_way.append(access)
        return following

    def _record(self, stmt: Stmt, context: Context, closed: Substitution) -> None:
        update = as_update(stmt) if isinstance(stmt, Store) else None

        def add(element: Expr, guards: tuple[Expr, ...] = (), *, is_write: bool = False) -> None:
            buffer, *indices = element.args or [element]
            if self._only is None or buffer in self._only:
                is_one = element.op == "load" and not element.shape
                place = tuple(map(closed, indices)) if is_one else None
                where = _given(context, *(closed(each) for each in guards if not each.shape))
                access = Access(buffer, element, place, stmt, where, self._position, is_write)
                combiner = update.combine if update and is_write else None
                self._found.append(replace(access, combiner=combiner) if combiner else access)

        self._position += 1
        for element, guards in self._reads((update or stmt).reads):
            add(element, guards)
        self._position += 1
        if isinstance(stmt, Store):
            add(stmt.element, is_write=True)
            return
        for buffer in _written(stmt):
            if not isinstance(stmt, Call | IndirectCall) or self._is_buffer(buffer):
                add(buffer, is_write=True)
        if _has_effect(stmt) or (isinstance(stmt, Call | IndirectCall) and self._uses_addresses):
            add(ADDRESSED, is_write=True)

    def _is_buffer(self, node: Expr) -> bool:
        return node.op == "var" and (bool(node.shape) or node in self._local)

    def _reads(self, roots: list[Expr]) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
        """Yield each load or whole buffer, with the tests that hold on every way to it."""
        guards: dict[Expr, tuple[Expr, ...]] = dict.fromkeys(roots, ())
        for node in reversed(postorder(roots)):
            if node not in guards:
                continue
            if node.op == "load" or self._is_buffer(node):
                yield node, guards[node]
            for place, arg in enumerate(node.args):
                if place or node.op != "load":
                    tests = (guards[node] + _lazy_test(node, place))[-MAX_TESTS:]
                    guards[arg] = tuple(t for t in guards.get(arg, tests) if t in tests)


def _written(stmt: Stmt) -> list[Expr]:
    """List what a statement may write. For a call that is all its arguments, scalars too."""
    if isinstance(stmt, AllocatingCall):
        return list(stmt.results)
    return list(map(base_of, stmt.reads)) if isinstance(stmt, Call | IndirectCall) else stmt.buffers


def _has_effect(stmt: Stmt) -> bool:
    return isinstance(stmt, Primitive) and stmt.name != "undefined"


def _lazy_test(node: Expr, place: int) -> tuple[Expr, ...]:
    """Return what has to hold for an operand to be evaluated."""
    if not place or node.op not in LAZY:
        return ()
    return (make("not", node.args[:1]) if node.op == "or" or place == 2 else node.args[0],)


def _given(context: Context, *tests: Expr) -> Context:
    return context._replace(conditions=context.conditions + tests) if tests else context


def _stored_by(stmt: Stmt) -> list[Expr]:
    """Return the elements that a statement overwrites whichever way its branches go."""
    if isinstance(stmt, Store):
        is_plain = all(node.op != "load" and not node.shape for node in postorder(stmt.indices))
        return [stmt.element] * (is_plain and not stmt.combine)
    if isinstance(stmt, If):
        others = _stored_by(stmt.otherwise)
        return [each for each in _stored_by(stmt.then) if each in others] if others else []
    if not isinstance(stmt, Block) or any(isinstance(s, Break | Continue) for s in walk(stmt)):
        return []
    return [element for each in stmt.stmts for element in _stored_by(each)]
