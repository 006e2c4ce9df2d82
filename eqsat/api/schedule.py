"""`schedule`, which opens a function's loops to transformations that cannot change its result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqsat.api.schedulable import Schedulable, ScheduledKernel, schedulable
from eqsat.errors import ScheduleError, TypeCheckError
from eqsat.ir import Size
from eqsat.ir.names import label
from eqsat.ir.statements import For, Function, LoopKind, Module, Store, walk
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.auto import auto_schedule
from eqsat.loops.checked import buffers, fission, fusion, kinds, nests, ranges, reductions
from eqsat.loops.checked.forms import finished, prepared
from eqsat.loops.checked.naming import Loops, labelled
from eqsat.loops.checked.summation import with_blocked_sums
from eqsat.loops.transforms import Step

# `auto` tries as many steps as this over the number of statements, since each reads them all.
AUTOMATIC_WORK = 50_000

_ONLY_REORDER = (
    *(ranges.split, ranges.slice_head, ranges.slice_tail, ranges.pad, ranges.normalize),
    *(nests.tile, nests.reorder, nests.flatten, nests.scalarize),
    *(fission.distribute, kinds.unroll, kinds.vectorize),
)


def schedule(function: Any, /, *args: Any, **kwargs: Any) -> Schedule:
    """Return the plain loops of a `script` or `jit` function, for arguments of these shapes.

    A kernel from `compile`, or the text of a module, needs no arguments. The function's own
    `fastmath` setting holds, unless one is given here.
    """
    with COMPILER_LOCK:
        source = schedulable(function, args, kwargs)
        return Schedule(source, prepared(source.module.functions[0]))


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """A loop nest, and the steps that led to it. `str()` shows the nest.

    Each method returns a new schedule with the same result, or raises `ScheduleError`. A loop is
    given by its name, or as `"buffer.name"` by a buffer that it writes too.
    """

    _source: Schedulable
    _function: Function
    _steps: tuple[Step, ...] = ()

    @property
    def module(self) -> Module:
        return self._source.around(labelled(self._function))

    @property
    def loops(self) -> tuple[str, ...]:
        """A name for each loop, in the order of the text."""
        loops = Loops(self._function)
        return tuple(map(loops.name_of, loops.all))

    @property
    def calls(self) -> str:
        """The steps as Python: put this after a new schedule to rebuild this one."""
        return "".join(f".{step}" for step in self._steps)

    def __str__(self) -> str:
        return str(self.module)

    def __repr__(self) -> str:
        return f"<schedule of {self._function.name}{self.calls}>"

    def compile(self) -> ScheduledKernel:
        """Return native code, which is called like the function, with arrays of these shapes."""
        function = self._function if self._source.fastmath else with_blocked_sums(self._function)
        with COMPILER_LOCK:
            return self._source.compile(labelled(function))

    def auto(self) -> Schedule:
        """Add the steps that eqsat would choose. `calls` then shows them."""
        with COMPILER_LOCK:
            from eqsat.llvm import host_vector_bytes

        most = AUTOMATIC_WORK // sum(1 for _ in walk(self._function.body))
        if self._steps or not self._source.is_lowered:
            return self._with_threads_and_lanes(most)
        _, steps = auto_schedule(self._source.module.functions[0], host_vector_bytes())
        for step in steps[:most]:
            self = getattr(self, step.transform.__name__)(*step.args, **step.options)
        return self

    def _with_threads_and_lanes(self, most: int) -> Schedule:
        serial = [each for each in Loops(self._function).all if each.kind is LoopKind.SERIAL]
        outermost = set(map(id, self._function.body.stmts))
        tries = [("vectorize", each) for each in serial if not _holds_loops(each)]
        tries += [("parallel", e) for e in serial if id(e) in outermost and _holds_loops(e)]
        for step, loop in tries[:most]:
            with suppress(ScheduleError):
                attempt = getattr(self, step)(Loops(self._function).name_of(loop))
                self = self if _has_atomics(attempt._function) else attempt
        return self

    def split(
        self,
        loop: str,
        factor: Size | str,
        *,
        names: Sequence[str] | None = None,
        tail: str = "short",
    ) -> Schedule:
        """Make a loop two, of which the inner runs `factor` times. `names` is (outer, inner).

        What is left over runs as a `"short"` last round, under a `"mask"`, or in a tail `"loop"`.
        """
        return self._then(ranges.split, loop, factor, names=names, tail=tail)

    def slice_head(self, loop: str, count: int) -> Schedule:
        """Run the first `count` iterations in a loop of their own, `<loop>_head`."""
        return self._then(ranges.slice_head, loop, count)

    def slice_tail(self, loop: str, count: int) -> Schedule:
        """Run the last `count` iterations in a loop of their own, `<loop>_tail`."""
        return self._then(ranges.slice_tail, loop, count)

    def pad(self, loop: str, multiple: int) -> Schedule:
        """Round a loop's count up to a multiple, and mask the iterations that this adds."""
        return self._then(ranges.pad, loop, multiple)

    def normalize(self, loop: str) -> Schedule:
        """Shift a loop so that it starts at 0."""
        return self._then(ranges.normalize, loop)

    def tile(
        self,
        loops: Sequence[str],
        factors: Sequence[Size | str],
        *,
        names: Sequence[Sequence[str]] | None = None,
        tail: str = "short",
    ) -> Schedule:
        """Split each loop by its factor, and put all the outer halves first."""
        return self._then(nests.tile, loops, factors, names=names, tail=tail)

    def reorder(self, *loops: str) -> Schedule:
        """Put nested loops in this order, outermost first. Others keep their places.

        Statements between the loops move to loops of their own, `<loop>_before` and `<loop>_after`.
        """
        return self._then(nests.reorder, *_listed(loops))

    def flatten(self, *loops: str, name: str | None = None, keep_names: bool = False) -> Schedule:
        """Make one loop of nested ones. With `keep_names` their counters stay, as values."""
        return self._then(nests.flatten, *_listed(loops), name=name, keep_names=keep_names)

    def scalarize(self, loop: str) -> Schedule:
        """Tile the loops of a nest whose counts vary by one, so that what is inside is static."""
        return self._then(nests.scalarize, loop)

    def fuse(self, *loops: str, barrier: bool = False) -> Schedule:
        """Join neighbouring loops of one count. With a `barrier`, parallel loops become phases."""
        return self._then(fission.fuse, *_listed(loops), barrier=barrier)

    def distribute(self, loop: str, at: int = -1, *, name: str | None = None) -> Schedule:
        """Move the statements before number `at` of a loop's body to a loop `name` of their own."""
        return self._then(fission.distribute, loop, at, name=name)

    def move(self, loop: str, before: str) -> Schedule:
        """Run a loop just before an earlier one of the same block."""
        return self._then(fission.move, loop, before)

    def unroll(self, loop: str, factor: int | None = None) -> Schedule:
        """Write out all iterations of a short loop, or `factor` at a time of any."""
        return self._then(kinds.unroll, loop, *([] if factor is None else [factor]))

    def vectorize(self, loop: str, lanes: int | None = None) -> Schedule:
        """Run `lanes` iterations at once, or as many as suit the processor."""
        return self._then(kinds.vectorize, loop, *([] if lanes is None else [lanes]))

    def parallel(self, loop: str) -> Schedule:
        """Share the iterations among threads. Totals get partial sums, or atomic updates."""
        return self._then(kinds.parallel, loop)

    def bind(self, loop: str, axis: str) -> Schedule:
        """Bind a loop to a GPU axis such as "block.x" or "thread.y". It runs as `parallel` does."""
        return self._then(kinds.bind, loop, axis)

    def fuse_into(self, producers: str | Sequence[str], loop: str) -> Schedule:
        """Compute, in each iteration of a loop, just the slices of some buffers that it uses."""
        return self._then(fusion.fuse_into, producers, loop)

    def compute_at(self, buffer: str, loop: str) -> Schedule:
        """Like `fuse_into`, with one box that holds all that an iteration uses."""
        return self._then(fusion.compute_at, buffer, loop)

    def inline(self, buffer: str) -> Schedule:
        """Compute each element of a buffer where it is read."""
        return self._then(buffers.inline, buffer)

    def cache_read(
        self, buffer: str, loop: str, *, axes: Sequence[int] | None = None, name: str | None = None
    ) -> Schedule:
        """Copy what a loop reads of a buffer just before it, with the axes in the order `axes`."""
        return self._then(buffers.cache_read, buffer, loop, axes=axes, name=name)

    def cache_write(
        self, buffer: str, loop: str, *, axes: Sequence[int] | None = None, name: str | None = None
    ) -> Schedule:
        """Let a loop work on a copy of its part of a buffer, which is stored back after it."""
        return self._then(buffers.cache_write, buffer, loop, axes=axes, name=name)

    def accumulate(self, loop: str) -> Schedule:
        """Combine a reduction loop's terms in a register, and that into the total afterwards."""
        return self._then(reductions.accumulate, loop)

    def rfactor(self, loop: str, *, names: Sequence[str] | None = None) -> Schedule:
        """Give each iteration of a reduction loop its own total, and combine those afterwards."""
        return self._then(reductions.rfactor, loop, names=names)

    def compress(self, buffer: str) -> Schedule:
        """Shrink a buffer to what one iteration of the loop around its uses needs."""
        return self._then(buffers.compress, buffer)

    def reuse(self, buffer: str, dead: str) -> Schedule:
        """Keep a buffer in the memory of an earlier one of its type, which is no longer used."""
        return self._then(buffers.reuse, buffer, dead)

    def trim_lifetimes(self) -> Schedule:
        """Allocate each outermost buffer just before its first use, and free it after its last."""
        return self._then(buffers.trim_lifetimes)

    def _then(self, transform: Callable[..., Function], *args: Any, **options: Any) -> Schedule:
        parameters = inspect.signature(transform).parameters
        args, options = tuple(map(_plain, args)), {k: _plain(v) for k, v in options.items()}
        given = {k: v for k, v in options.items() if v != parameters[k].default}
        setting = {"fastmath": self._source.fastmath} if "fastmath" in parameters else {}
        try:
            function = transform(self._function, *args, **given, **setting)
            others, only_reorders = self._source.module.functions[1:], transform in _ONLY_REORDER
            function = finished(self._function, function, others, only_reorders=only_reorders)
        except (ScheduleError, TypeCheckError) as error:
            raise ScheduleError(label(str(error))) from None
        steps = (*self._steps, Step(transform, args, given))
        return replace(self, _function=function, _steps=steps)


def _plain(argument: Any) -> Any:
    """Turn NumPy's numbers into Python's, so that `calls` can be pasted."""
    if type(argument) in (list, tuple):
        return type(argument)(map(_plain, argument))
    return argument.tolist() if isinstance(argument, np.ndarray | np.generic) else argument


def _listed(loops: tuple[Any, ...]) -> Sequence[Any]:
    """Take the loops from one list too."""
    return loops[0] if len(loops) == 1 and isinstance(loops[0], list | tuple) else loops


def _holds_loops(loop: For) -> bool:
    return any(isinstance(stmt, For) for stmt in walk(loop.body))


def _has_atomics(function: Function) -> bool:
    return any(isinstance(stmt, Store) and stmt.atomic for stmt in walk(function.body))
