"""Finds loops and buffers by the labels that users write. `ir/names.py` explains labels."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from eqsat.errors import ScheduleError, TypeCheckError
from eqsat.ir import Expr, var, variables
from eqsat.ir.names import Names, label
from eqsat.ir.rewriting import rebound
from eqsat.ir.statements import Allocate, AllocatingCall, Block, For, Function, Stmt, walk
from eqsat.ir.summaries import bound_in, names_bound_in, remembered
from eqsat.ir.symbols import normal_name
from eqsat.loops.checked.arguments import shown
from eqsat.loops.rewriting import Path, statements_before
from eqsat.loops.slicing import written_by

T = TypeVar("T")


def labelled(function: Function) -> Function:
    return replace(function, body=rebound(function.body, lambda old, _: label(old.name)))


def uniquely_named(function: Function, settled: Collection[int] = ()) -> Function:
    """Give each variable a name of its own, and a label that hides no other.

    That is known to hold of the outermost loops whose `id` is in `settled`.
    """
    params, stmts = variables(function.params), function.body.stmts
    names = Names(set(params).union(*(names_bound_in(s) for s in stmts if id(s) in settled)))
    labels, chosen = _labels_in(function), list[str]()

    def visit(stmt: Stmt, scope: set[str]) -> None:
        inner = set(scope) if stmt.children else scope
        for each in stmt.binds:
            name = each.name
            if label(name) in inner:
                name = labels.fresh(label(name) + "_tile" * isinstance(stmt, For))
            chosen.append(names.namesake(name) if name in names.taken else names.fresh(name))
            inner.add(label(name))
        for child in stmt.children:
            visit(child, inner)

    unsettled = Block(tuple(stmt for stmt in stmts if id(stmt) not in settled))
    visit(unsettled, set(map(label, params)))
    if chosen == _bound_names(unsettled):
        return function
    if settled:  # A new name may reach into the settled loops too.
        return uniquely_named(function)
    new = iter(chosen)
    return replace(function, body=rebound(function.body, lambda *_: next(new)))


def _bound_names(root: Stmt) -> list[str]:
    return [each.name for each in bound_in(root)]


@remembered
def labels_bound_in(stmt: Stmt) -> frozenset[str]:
    return frozenset(map(label, names_bound_in(stmt)))


def namesake(function: Function, name: str) -> str:
    """Return an unused name with the same label as another."""
    return Names.of(function).namesake(name)


def new_names(
    function: Function, path: Path, wanted: Sequence[str], replacing: Sequence[str] = ()
) -> list[str]:
    """Check the labels that a user chose for variables that will surround a statement."""
    around = [each for depth in range(2, len(path) + 1) for each in _in_scope(path[:depth])]
    near = {*variables(function.params), *around, *_bound_names(path[-1])}.difference(replacing)
    taken, names = set(map(label, near)), list[str]()
    for each in wanted:
        try:
            name = var(each).name
        except TypeCheckError as error:
            raise ScheduleError(str(error)) from None
        if name in taken or name != label(name):
            raise ScheduleError(f"the name {name} is taken")
        taken.add(name)
        names.append(namesake(function, name))
    return names


def _in_scope(path: Path) -> list[str]:
    stmts = [stmt for stmt in statements_before(path) if not isinstance(stmt, For)]
    return [each.name for stmt in (path[-2], *stmts) for each in stmt.binds]


def derived_name(function: Function, name: str, suffix: str) -> str:
    """Return an unused name, whose label is that of another with a suffix."""
    return _labels_in(function).fresh(label(name) + suffix)


def _labels_in(function: Function) -> Names:
    params = set(map(label, variables(function.params)))
    return Names(params.union(*map(labels_bound_in, function.body.stmts)))


def loop_named(function: Function, text: str) -> str:
    """Find a loop by its label, by `buffer.label`, or by `label#2` for the second of that name."""
    if not isinstance(text, str):
        raise ScheduleError(f"a loop is given by its name, not by {shown(text)}")
    counter = label(normal_name(text)).strip().partition("#")[0].rpartition(".")[2]
    sought = {counter, f"{counter}_tile"}
    near = [stmt for stmt in function.body.stmts if not sought.isdisjoint(labels_bound_in(stmt))]
    found = Loops(replace(function, body=Block(tuple(near)))).named(text)
    if len(found) == 1:
        return found[0].var.name
    loops = Loops(function)
    known = ", ".join(map(loops.name_of, found or loops.all)) or "none"
    if found:
        raise ScheduleError(f"the loop name {text} is ambiguous; write one of {known}")
    raise ScheduleError(f"there is no loop {text}; the loops are {known}")


class Loops:
    """The loops of a function, and the texts by which users find them."""

    def __init__(self, function: Function) -> None:
        self.all = [stmt for stmt in walk(function.body) if isinstance(stmt, For)]
        self._namesakes: dict[str, list[For]] = defaultdict(list)
        for loop in self.all:
            self._namesakes[label(loop.var.name)].append(loop)
        self._written = cache(lambda: {loop.var: _written_labels(loop) for loop in self.all})
        self._writing = cache(self._find_writing)

    def named(self, text: str) -> list[For]:
        name, _, ordinal = label(normal_name(text)).strip().partition("#")
        buffer, _, counter = name.rpartition(".")
        return _numbered(
            self._writing(buffer, counter) if buffer else self._namesakes[counter], ordinal
        )

    def name_of(self, loop: For) -> str:
        """Return the shortest text that finds just this loop."""
        name = label(loop.var.name)
        if len(self._namesakes[name]) == 1:
            return name
        for buffer in self._written()[loop.var]:
            found = self._writing(buffer, name)
            if len(found) == 1 and found[0].var is loop.var:
                return f"{buffer}.{name}"
        return f"{name}#{[each.var for each in self._namesakes[name]].index(loop.var) + 1}"

    def _find_writing(self, buffer: str, counter: str) -> list[For]:
        """List the loops that write a buffer, or its tile, but none that holds another of them."""
        # A producer's loop that was fused into a namesake has had to take another label.
        loops, written = (
            self._namesakes[f"{counter}_tile"] + self._namesakes[counter],
            self._written(),
        )
        for name in (buffer, f"{buffer}_tile"):
            if found := [loop for loop in loops if name in written[loop.var]]:
                ids = set(map(id, found))
                return [loop for loop in found if ids.isdisjoint(map(id, walk(loop.body)))]
        return []


def _written_labels(loop: For) -> list[str]:
    ordered = sorted(written_by(loop), key=lambda buffer: (not buffer.shape, buffer.name))
    return [label(buffer.name) for buffer in ordered]


def _numbered(found: list[T], ordinal: str) -> list[T]:
    return [each for place, each in enumerate(found, 1) if ordinal in ("", str(place))]


def buffer_named(function: Function, text: str) -> Expr:
    if not isinstance(text, str):
        raise ScheduleError(f"a buffer is given by its name, not by {shown(text)}")
    name, _, ordinal = label(normal_name(text)).strip().partition("#")
    made = [s for s in walk(function.body) if isinstance(s, Allocate | AllocatingCall)]
    buffers = [param for param in function.params if param.shape]
    buffers += [each for s in made for each in s.binds if each.shape or isinstance(s, Allocate)]
    found = _numbered([each for each in buffers if label(each.name) == name], ordinal)
    if len(found) > 1:
        raise ScheduleError(f'the name {name} is ambiguous; write "{name}#1" for the first buffer')
    if not found:
        known = ", ".join(dict.fromkeys(label(each.name) for each in buffers)) or "none"
        raise ScheduleError(f"there is no buffer {text}; the buffers are {known}")
    return found[0]
