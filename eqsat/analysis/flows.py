"""Which arrays a variable of the IR may refer to, through lists, tuples, joins and calls."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir import Expr, postorder
from eqsat.ir.objects import is_object
from eqsat.ir.statements import (
    Call,
    Function,
    IndirectCall,
    Let,
    Primitive,
    Return,
    Stmt,
    Store,
    callees_in,
    walk,
)
from eqsat.ir.views import base_of

_FILL_A_LIST = ("list_append", "list_insert", "list_set")


Slot = tuple[int, ...]
"""The position of a result, and then positions in the tuples inside it."""


class Effects(NamedTuple):
    """The positions of the parameters whose arrays a function may write, and may return."""

    written: frozenset[int] = frozenset()
    returned: frozenset[tuple[Slot, int]] = frozenset()


def callees(stmt: Stmt) -> list[tuple[str, Sequence[Expr], Sequence[Expr]]]:
    """List the functions that a statement may call, with the arguments and the results."""
    if not isinstance(stmt, Call | IndirectCall):
        return []
    return [(name, stmt.args, stmt.results) for name in callees_in(stmt)]


class Flows:
    """A variable reaches itself and all that flows into it anywhere in the function."""

    def __init__(self, function: Function, effects: Mapping[str, Effects]) -> None:
        self._params, self._effects = function.params, effects
        self.stmts = list(walk(function.body))
        self._inflows: dict[Expr, list[Expr]] = {}
        self._tuples: dict[Expr, Sequence[Expr]] = {}
        gets = (s for s in self.stmts if isinstance(s, Primitive) and s.name == "tuple_get")
        self._items = {(s.args[0], int(s.args[1].value)): s.results[0] for s in gets}
        for stmt in self.stmts:
            self._note(stmt)

    def receiver(self, results: Sequence[Expr], slot: Slot) -> Expr:
        """Return the variable that gets this part of the results of a call."""
        variable = results[slot[0]]
        for position in slot[1:]:
            if (variable, position) not in self._items:
                break
            variable = self._items[variable, position]
        return variable

    def _note(self, stmt: Stmt) -> None:
        match stmt:
            case Let(target, value) | Store(target, _, value) if is_object(target):
                self._flow([target], [value])
            case Primitive("tuple_get", (whole, k), results) if whole in self._tuples:
                self._flow(results, [self._tuples[whole][int(k.value)]])
            case Primitive(name, (items, *rest)) if name in _FILL_A_LIST:
                self._flow([items], rest)
            case Primitive(name, args, results) if name != "shape_of":
                self._tuples.update({results[0]: args} if name == "tuple_new" else {})
                self._flow(results, args)
        for name, given, outcomes in callees(stmt):
            for slot, position in self._effects[name].returned:
                self._flow([self.receiver(outcomes, slot)], [given[position]])

    def _flow(self, targets: Iterable[Expr], sources: Iterable[Expr]) -> None:
        holders = _holders(sources)
        for target in _holders(targets):
            self._inflows.setdefault(target, []).extend(holders)

    def reached(self, values: Iterable[Expr]) -> set[Expr]:
        found, pending = set[Expr](), _holders(values)
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                pending += self._inflows.get(each, ())
        return found

    def written(self, stmt: Stmt) -> set[Expr]:
        match stmt:
            case Store(target) | Primitive("assign", (target, _)) if target.shape:
                return self.reached([base_of(target)])
        calls = callees(stmt)
        return self.reached(args[k] for f, args, _ in calls for k in self._effects[f].written)

    def read(self, stmt: Stmt) -> set[Expr]:
        """Passing a reference on does not read an array, unless it leaves the function."""
        leaves = isinstance(stmt, Call | IndirectCall | Return)
        if isinstance(stmt, Primitive) and stmt.name == "array_ref":
            return set()
        return self.reached(each for each in _holders(stmt.reads) if leaves or each.shape)

    def returned(self) -> Iterator[tuple[Slot, set[Expr]]]:
        """Yield what each part of each `return` reaches."""
        pending: list[tuple[Slot, Sequence[Expr]]] = [
            ((), stmt.reads) for stmt in self.stmts if isinstance(stmt, Return)
        ]
        while pending:
            outer, values = pending.pop()
            for position, value in enumerate(values):
                if value in self._tuples:
                    pending.append(((*outer, position), self._tuples[value]))
                else:
                    yield (*outer, position), self.reached([value])

    def effects(self) -> Effects:
        written = set[Expr]().union(*map(self.written, self.stmts))
        returned = ((slot, k) for slot, found in self.returned() for k in self.positions(found))
        return Effects(self.positions(written), frozenset(returned))

    def positions(self, variables: set[Expr]) -> frozenset[int]:
        return frozenset(k for k, param in enumerate(self._params) if param in variables)


def _holders(values: Iterable[Expr]) -> list[Expr]:
    """List the variables in these expressions that are arrays or could hold one."""
    return [e for e in postorder(list(values)) if e.op == "var" and (e.shape or is_object(e))]
