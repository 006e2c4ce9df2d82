"""The state of the function being compiled, which all the parts of the back end share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from eqsat.ir import DType, Expr
from eqsat.ir.statements import ExternalCall, Module, Return
from eqsat.llvm.codegen.arithmetic import Arithmetic, Linear, Term
from eqsat.llvm.codegen.buffers import Buffer, MemoryRegion
from eqsat.llvm.codegen.elementwise import ModuleText, Result, Value, emit
from eqsat.llvm.codegen.elementwise.instructions import any_lane
from eqsat.llvm.codegen.interrupts import Fuel
from eqsat.llvm.codegen.status import REFUSED, Statuses
from eqsat.llvm.codegen.vectors import fold_lanes
from eqsat.llvm.codegen.writer import Writer

# The entry's address and the function that raises a failure come before a kernel's own hooks.
FIRST_HOOK = 2
# What a called function returns: its status, and the fuel that is left.
OUTCOME = "{i32, i64}"


@dataclass
class NativeProgram:
    """The module being compiled."""

    source: Module
    text: ModuleText
    fastmath: bool
    optimize: bool
    # Whether an error must leave memory as a serial run would, and a refused call be undone.
    exact_errors: bool
    statuses: Statuses
    # Only the host knows how to hand results to its caller, and how to call back into it.
    write_return: Callable[[Frame, Return], None]
    write_external_call: Callable[[Frame, ExternalCall], None]
    hooks: list[Callable[..., Any]] = field(default_factory=list)
    # The symbol of each function that is called, in the order of the first calls.
    callees: dict[str, str] = field(default_factory=dict)
    # The symbol of each loop that has a function of its own, by its parameters and its text.
    outlined: dict[tuple[str, str], str] = field(default_factory=dict)
    _symbols: int = 0

    def symbol(self, hint: str) -> str:
        """A fresh global name. Users' names never reach LLVM."""
        self._symbols += 1
        return f"{hint}{self._symbols}"

    def define(self, header: str, body: str) -> None:
        self.text.define(header, f"define {header} nounwind {{\n{body}\n}}")

    def region(self, number: int) -> MemoryRegion:
        """A region that LLVM knows to overlap none with another number in the same function."""
        self.text.define("!0", '!0 = !{!"regions"}')
        kind, access = f"!{number}0", f"!{number}1"
        self.text.define(kind, f'{kind} = !{{!"region {number}", !0, i64 0}}')
        self.text.define(access, f"{access} = !{{{kind}, {kind}, i64 0}}")
        return MemoryRegion(f", !tbaa {access}")


@dataclass
class StridedStore:
    """A store that waits for its neighbours, in case together they cover a run of memory."""

    buffer: Buffer
    offset: Linear
    value: Value


@dataclass
class Accumulator:
    """The lanes' partial results for one element, which are combined after the loop."""

    buffer: Buffer
    offset: Value
    combine: str
    atomic: bool
    lanes: str
    used: str


@dataclass
class Survivors:
    """The slots of two masks: the lanes still in a loop, and those still in this iteration."""

    looping: str
    running: str


@dataclass
class VectorLoop:
    """The vector loop being written. Where `mask` is set, at least one lane is active."""

    lanes: int
    body_depth: int
    loaded: frozenset[MemoryRegion]
    mask: Value | None = None
    accumulators: dict[tuple[Any, ...], Accumulator] = field(default_factory=dict)
    survivors: list[Survivors] = field(default_factory=list)
    # Whether some access would be slow or bulky under a mask.
    resists_masks: bool = False


class Frame:
    """One LLVM function: the kernel's entry, a function that it calls, or a parallel loop."""

    def __init__(self, program: NativeProgram, *, is_callee: bool, is_task: bool = False) -> None:
        self.program = program
        self.is_callee = is_callee
        self.is_task = is_task
        self.writer = Writer(program.text)
        self.arithmetic = Arithmetic(self.writer, program.fastmath)
        self.fuel = Fuel(self.writer, is_callee=is_callee and not is_task)
        self.names: dict[Expr, Term | Buffer] = {}
        self.vector: VectorLoop | None = None
        self.strided_stores: list[StridedStore] = []
        self.returned: set[Expr] = set()
        self.only_returned: set[Expr] = set()
        self.stack_bytes = 0
        # Whether each outermost loop goes into a function of its own.
        self.outlines = False
        self._regions = itertools.count(1)
        # The one region of all the buffers that may overlap: views, and those in `aliased`.
        self.shared = self.new_region()
        self.aliased: set[Expr] = set()
        # For each open loop, where `Break` and `Continue` go.
        self.jumps: list[tuple[str, str]] = []
        # The slot of the call's journal, and of the bytes that each buffer has spent in it.
        self.journal: str | None = None
        self.bytes_saved: dict[Expr, str] = {}

    @property
    def mask(self) -> Value | None:
        return self.vector.mask if self.vector else None

    @contextmanager
    def masked(self, mask: Value) -> Iterator[None]:
        assert self.vector is not None
        outer, self.vector.mask = self.vector.mask, mask
        yield
        self.vector.mask = outer

    def note_unmaskable(self) -> None:
        if self.vector:
            self.vector.resists_masks = True

    def buffer(self, variable: Expr) -> Buffer:
        buffer = self.names[variable]
        assert isinstance(buffer, Buffer)
        return buffer

    def region_of(self, buffer: Expr) -> MemoryRegion:
        return self.shared if buffer in self.aliased else self.new_region()

    def new_region(self) -> MemoryRegion:
        # A callee may be inlined twice, with one copy's buffer as the other's argument.
        return MemoryRegion() if self.is_callee else self.program.region(next(self._regions))

    def scalar(self, index: Linear) -> Value:
        return self.arithmetic.value(index)

    def fail_if(self, lanes: Value, status: int) -> None:
        """Leave the function if the condition holds in an active lane."""
        if self.mask is not None and lanes.lanes == self.mask.lanes:
            lanes = lanes & self.mask
        self.writer.leave_if(any_lane(lanes), status)

    def checked(self, result: Result) -> Value:
        suspect = result.suspect
        with nullcontext() if suspect is None else self.writer.when(any_lane(suspect), rarely=True):
            for failure, lanes in result.failures:
                self.fail_if(lanes, self.program.statuses.of_operator(failure))
        return result.value

    def combined(self, combiner: str, old: Value, new: Value) -> Value:
        return self.checked(emit(combiner, [old, new], old.dtype, fastmath=self.program.fastmath))

    def fold(self, vector: Value, combiner: str) -> Value:
        """Combine all the lanes of a vector, active or not."""
        if combiner in ("or", "and"):
            return any_lane(vector) if combiner == "or" else ~any_lane(~vector)
        loop, self.vector = self.vector, None
        total = fold_lanes(vector, lambda old, new: self.combined(combiner, old, new))
        self.vector = loop
        return total

    def finish(self) -> str:
        """Close the function, and give the text of its body."""
        writer = self.writer
        status = Value(writer, writer.finish(), DType.INT32, 1)
        if self.journal:
            writer.call("void", "eqsat_settle", [f"ptr {self.journal}", str(status >= REFUSED)])
        result = str(status)
        if self.is_callee and not self.is_task:
            pair = writer.assign(f"insertvalue {OUTCOME} poison, {result}, 0")
            pair = writer.assign(f"insertvalue {OUTCOME} {pair}, {self.fuel.left()}, 1")
            result = f"{OUTCOME} {pair}"
        writer.line(f"ret {result}")
        return writer.text()
