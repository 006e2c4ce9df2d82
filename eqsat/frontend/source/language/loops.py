"""Translates loops. A body is translated again until the kinds of its variables stop widening."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from eqsat.frontend.source.builder.branching import NO_VALUE
from eqsat.frontend.source.builder.frame import Code, Exit, Frame, LoopExits
from eqsat.frontend.source.builder.kinds import NOTHING, Kind, Union, family, join, join_all
from eqsat.frontend.source.builder.layouts import layout
from eqsat.frontend.source.builder.storage import (
    counted,
    load_parts,
    new_cells,
    option_of,
    pack,
    store_parts,
    unpack,
)
from eqsat.frontend.source.builder.values import Value, literal, number
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.operations.iterators import Walk, advance, can_walk, iterator, walk_of
from eqsat.frontend.source.operations.ranges import named
from eqsat.frontend.source.syntax.liveness import names_assigned
from eqsat.ir import DType, Expr, const
from eqsat.ir.statements import Block, Break, For, If, Stmt, While

MAX_WIDENINGS = 32


@dataclass
class LoopMemory:
    """What earlier translations of a loop have found out."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    resizes_its_list: bool = False


_Opening = tuple[Stmt, Callable[[], None]]  # the loop, and what starts each iteration


def while_loop(frame: Frame, loop: ast.While) -> None:
    _Loop(frame, loop).translate(lambda: (While(Block()), lambda: None), may_skip=False)


def for_loop(frame: Frame, loop: ast.For) -> None:
    source = frame.iterable(loop.iter)
    # As a variable, it is seen by the check that what its closures hold does not change.
    name = f"iterable {len(frame.loops)}"
    frame.variables[name] = source
    if can_walk(source):
        _counted_loop(frame, loop, source)
    else:
        opening = partial(_stepping, frame, loop, iterator(frame, source))
        _Loop(frame, loop).translate(opening, may_skip=True)
    frame.variables.pop(name)


def _stepping(frame: Frame, loop: ast.For, running: Value) -> _Opening:
    def leave() -> Value:
        frame.emit(Break())
        raise PathEnds

    return While(Block()), lambda: frame.assign(loop.target, advance(frame, running, leave))


def _counted_loop(frame: Frame, loop: ast.For, source: Value) -> None:
    walk = walk_of(frame, source)
    is_counting = source.form is range and source.items[2].known == 1
    count = walk.length() if is_counting else named(frame, walk.length(), "count")
    if count.known == 0 and not is_counting:
        return
    translation = _Loop(frame, loop, walk)
    stem = loop.target.id if isinstance(loop.target, ast.Name) else _counter_stem(loop.target)

    def opening() -> _Opening:
        if translation.memory.resizes_its_list:
            return _following_length(frame, loop, walk)
        counter = frame.fresh(stem, DType.INDEX)
        start, stop = source.items[:2] if is_counting else (literal(0), count)
        element = (lambda k: k) if is_counting else walk.item
        header = For(counter, frame.let(start.expr), frame.let(stop.expr), Block())
        return header, lambda: frame.assign(loop.target, counted(frame, element(number(counter))))

    translation.translate(opening, may_skip=not count.known)


def _counter_stem(target: ast.expr) -> str:
    return next(iter(names_assigned([target])), "k")


def _following_length(frame: Frame, loop: ast.For, walk: Walk) -> _Opening:
    """Python reads a list's length again before each iteration."""
    cells = new_cells(frame, "position", [DType.INDEX], shared=False)
    store_parts(frame, cells, [const(0)])

    def start() -> None:
        position = number(load_parts(frame, cells)[0])
        frame.emit(If(plain("ge", position, walk.length()).expr, Block((Break(),))))
        store_parts(frame, cells, [plain("add", position, 1).expr])
        frame.assign(loop.target, walk.item(position))

    return While(Block()), start


class _Loop:
    def __init__(self, frame: Frame, loop: ast.For | ast.While, walk: Walk | None = None) -> None:
        self.frame, self.loop, self.lists = frame, loop, walk.lists if walk else ()
        liveness = frame.definition.liveness
        self.at_head, self.after = liveness.at_head[loop], liveness.after[loop]
        targets = [loop.target] if isinstance(loop, ast.For) else []
        self.assigned = names_assigned([*targets, *loop.body])
        self.kept = [n for n in self.assigned if n in self.at_head or n in self.after]
        self.memory = frame.program.loop_memory((frame.key, frame.choices, loop), LoopMemory)
        self.entry = frame.variables
        self.cells: dict[str, list[Expr]] = {}

    def translate(self, opening: Callable[[], _Opening], *, may_skip: bool) -> None:
        frame = self.frame
        self._widen([Exit([], self.entry)], self.at_head)
        returns, view_copies = len(frame.returns), len(frame.view_copies)
        for _ in range(MAX_WIDENINGS):
            del frame.returns[returns:], frame.view_copies[view_copies:]
            code: Code = []
            with frame.inside(code):
                exits, is_stale = self._attempt(opening)
            if not is_stale:
                break
        else:
            raise Unsupported("a variable of this loop takes a new type in every iteration")
        self._store(exits.repeats, self.at_head)
        self._store(exits.breaks, self.after)
        frame.code += code
        leaving = exits.breaks + (exits.repeats if isinstance(self.loop, ast.For) else [])
        self._go_on(leaving + [Exit([], self.entry)] * may_skip)

    def _attempt(self, opening: Callable[[], _Opening]) -> tuple[LoopExits, bool]:
        frame, kinds = self.frame, self.memory.kinds
        held = [name for name in self.kept if name in kinds]
        self.cells = {n: new_cells(frame, n, layout(kinds[n]), shared=True) for n in held}
        frame.variables = self.entry
        self._store([Exit(frame.code, self.entry)], self.at_head)
        header, start = opening()
        body: Code = []
        frame.emit(header, body)
        exits, outer_cells, resizes = LoopExits(), frame.cells, len(frame.program.resized)
        frame.loops.append(exits)
        frame.cells = outer_cells | self.cells
        with frame.inside(body):
            try:
                self._load([name for name in held if name in self.at_head])
                start()
                frame.run(self.loop.body)
                exits.repeats.append(frame.exit())
            except PathEnds as ending:
                frame.end_path(ending)
        frame.loops.pop()
        frame.cells, frame.node = outer_cells, self.loop
        is_stale = self._widen(exits.repeats, self.at_head) | self._widen(exits.breaks, self.after)
        if not self.memory.resizes_its_list and frame.program.resized_since(resizes, self.lists):
            is_stale = self.memory.resizes_its_list = True
        return exits, is_stale

    def _widen(self, exits: Sequence[Exit], live: frozenset[str]) -> bool:
        kinds, before = self.memory.kinds, dict(self.memory.kinds)
        for name in (name for name in self.kept if name in live):
            for exit in exits:
                kinds[name] = join(
                    kinds.get(name, NOTHING), exit.variables.get(name, NO_VALUE).kind
                )
        return kinds != before

    def _store(self, exits: Sequence[Exit], live: frozenset[str]) -> None:
        frame = self.frame
        for code, variables in exits:
            with frame.inside(code):
                for name in (name for name in self.cells if name in live):
                    parts = pack(frame, variables.get(name, NO_VALUE), self.memory.kinds[name])
                    store_parts(frame, self.cells[name], parts)

    def _load(self, names: Sequence[str]) -> None:
        frame = self.frame
        frame.variables = {n: value for n, value in self.entry.items() if n not in self.assigned}
        for name in names:
            parts = load_parts(frame, self.cells[name])
            frame.variables[name] = unpack(frame, self.memory.kinds[name], parts, name)

    def _go_on(self, leaving: Sequence[Exit]) -> None:
        """After a loop that is sure to run, a variable no longer has the kind that it came with."""
        if not leaving:
            raise PathEnds
        frame, names = self.frame, [name for name in self.cells if name in self.after]
        self._load(names)
        for name in names:
            kind = join_all(exit.variables.get(name, NO_VALUE).kind for exit in leaving)
            frame.variables[name] = _narrowed(frame, frame.variables[name], kind)


def _narrowed(frame: Frame, value: Value, kind: Kind) -> Value:
    if isinstance(kind, Union) or not isinstance(value.kind, Union):
        return value
    position = [family(option) for option in value.kind.options].index(family(kind))
    option = option_of(frame, value, position)
    return Value(option.kind, option.parts[:1]) if option.is_number else option
