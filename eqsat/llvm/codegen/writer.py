"""One LLVM function as it is written: its control flow, and where each value is placed.

Values are numbered, so nothing is computed twice, and a loop's invariants go in front of it.
Doing that here is far quicker than running LLVM's own passes. Mutable state, loop counters
included, lives in stack slots that LLVM turns into registers.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import Builder, ModuleText, Result, Value
from eqsat.llvm.codegen.ranges import ANY, Range
from eqsat.llvm.codegen.status import FIRST_FAILURE, REFUSED

RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'
_MAX_VALUES_IN_A_BLOCK = 256
_FREE_ALL = "eqsat_free_all"


class Placed(NamedTuple):
    """A value, the depth of the scope that computes it, and its range if it is an index."""

    value: Value
    depth: int = 0
    range: Range = ANY
    fallible: Result | None = None
    multiple_of: int = 1


@dataclass
class Preheader:
    """The code in front of a loop, which stays open while the loop is written."""

    lines: list[str]
    block: str


@dataclass
class CodeScope:
    """A region whose start dominates all of it."""

    preheader: Preheader | None = None
    keys: list[Hashable] = field(default_factory=list)
    # Whether whoever enters the scope is sure to reach the point being written.
    unbroken: bool = True


class Writer(Builder):
    """The body of a function that returns a status: zero, or the number of a failure."""

    def __init__(self, module: ModuleText) -> None:
        super().__init__(module)
        self.scopes = [CodeScope()]
        self._segments = [self._lines]
        self._numbered: dict[Hashable, Placed] = {}
        self._exits: list[str] = []
        self._values_in = Counter[str]()
        self._owners = self._scratch_bytes = 0
        # While this is set, failures go to this label and not out of the function.
        self.on_failure: str | None = None

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @property
    def in_loop(self) -> bool:
        return any(scope.preheader for scope in self.scopes)

    @property
    def size(self) -> int:
        """About how many instructions have been written."""
        return self._names

    @property
    def exits(self) -> int:
        """How many ways out of the function have been written."""
        return len(self._exits)

    def text(self) -> str:
        lines = [line for segment in self._segments for line in segment]
        return "\n".join(["entry:", *self._entry_lines, *lines])

    def slot(self, type: str, initial: str | None = None, align: int = 8) -> str:
        """A stack slot, set to `initial` when the function starts."""
        name = f"%{self.label('slot')}"
        self.entry_line(f"{name} = alloca {type}, align {align}")
        if initial is not None:
            self.entry_line(f"store {type} {initial}, ptr {name}")
        return name

    def index(self, ref: str) -> Value:
        return Value(self, ref, DType.INDEX, 1)

    def load_index(self, slot: str) -> Value:
        return self.index(self.assign(f"load i64, ptr {slot}"))

    def owner(self) -> str:
        """A slot for a heap block, which is freed however the function ends.

        All are in one array. In registers, each would need a phi with an entry for every way out.
        """
        name = f"%{self.label('owner')}"
        self.entry_line(f"{name} = getelementptr ptr, ptr %owners, i64 {self._owners}")
        self._owners += 1
        return name

    def scratch(self, size: int) -> str:
        """Stack memory that all its users share, each for the length of one call."""
        self._scratch_bytes = max(self._scratch_bytes, size, 1)
        return "%scratch"

    def test(self, name: str, arguments: Sequence[str]) -> Value:
        """Call a function that answers yes or no."""
        return Value(self, self.call("i1", name, arguments), DType.BOOL, 1)

    def once(
        self, key: Hashable, depth: int, build: Callable[[], Result | Value], range: Range = ANY
    ) -> Placed:
        """The value with this key, built as early as `depth` allows unless it is at hand."""
        placed = self._numbered.get(key)
        if placed is None:
            while depth < self.depth and self.scopes[depth].preheader is None:
                depth += 1
            with self.at(depth):
                self._keep_block_short()
                built = build()
            result = built if isinstance(built, Result) else Result(built)
            fallible = result if result.failures else None
            placed = self._numbered[key] = Placed(result.value, depth, range, fallible)
            self.scopes[depth].keys.append(key)
        return placed

    @contextmanager
    def at(self, depth: int) -> Iterator[None]:
        """Write in front of the loop at this depth, or right here if it is the innermost."""
        preheader = self.scopes[depth].preheader
        if preheader is None or depth == self.depth:
            yield
            return
        lines, block = self._lines, self.block
        self._lines, self.block = preheader.lines, preheader.block
        yield
        preheader.block = self.block
        self._lines, self.block = lines, block

    @property
    def earliest_load(self) -> int:
        """The least depth at which a load written here could run without new risk."""
        in_loop_body = self.depth > 0 and self.scopes[-2].preheader is not None
        return self.depth - 1 if in_loop_body and self.scopes[-1].unbroken else self.depth

    @contextmanager
    def scope(self, preheader: Preheader | None = None) -> Iterator[None]:
        self.scopes.append(CodeScope(preheader))
        yield
        for key in self.scopes.pop().keys:
            del self._numbered[key]

    def goto(self, label: str) -> None:
        """End this block by starting the next."""
        self.line(f"br label %{label}")
        self.start(label)

    def jump(self, label: str) -> None:
        """Leave for good. What is written next is unreachable."""
        self.line(f"br label %{label}")
        self.start(self.label("unreachable"))
        self._break_scopes()

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        then, after = self.label("then"), self.label("after")
        weights = f", {RARELY}" if rarely else ""
        self.line(f"br {condition}, label %{then}, label %{after}{weights}")
        self.start(then)
        with self.scope():
            yield
        self.goto(after)

    def either(
        self, condition: Value, then: Callable[[], None], orelse: Callable[[], None]
    ) -> None:
        labels, after = (self.label("then"), self.label("else")), self.label("after")
        self.line(f"br {condition}, label %{labels[0]}, label %{labels[1]}")
        for label, write in zip(labels, (then, orelse), strict=True):
            self.start(label)
            with self.scope():
                write()
            self.line(f"br label %{after}")
        self.start(after)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Open a loop and give the label of its top. The caller writes the branch back."""
        preheader, top = Preheader(self._lines, self.block), self.label("loop")
        self._lines = []
        self._segments.append(self._lines)
        self.start(top)
        with self.scope(preheader), self.scope():
            yield top
        preheader.lines.append(f"  br label %{top}")

    @contextmanager
    def counting(self, counter: str, stop: Value, step: int = 1) -> Iterator[Value]:
        """Repeat, at least once, while the slot `counter` advances and stays below `stop`."""
        done = self.label("done")
        with self.loop() as top:
            position = self.load_index(counter)
            yield position
            following = position.binary("add nsw", step)
            self.line(f"store {following}, ptr {counter}")
            self.line(f"br {following < stop}, label %{top}, label %{done}")
            self.start(done)

    def leave(self, status: int | str) -> None:
        self.jump(self._way_out(status))

    def leave_if(self, condition: Value, status: int | str) -> None:
        fine = self.label("fine")
        self.line(f"br {condition}, label %{self._way_out(status)}, label %{fine}, {RARELY}")
        self.start(fine)
        self._break_scopes()

    def _way_out(self, status: int | str) -> str:
        if self.on_failure and (isinstance(status, str) or FIRST_FAILURE <= status < REFUSED):
            return self.on_failure
        self._exits.append(f"[{status}, %{self.block}]")
        return "exit"

    def leave_on_failure(self, status: str) -> None:
        self.leave_if(Value(self, status, DType.INT32, 1).ne(0), status)

    def finish(self) -> str:
        """Join all the ways out, free what is still owned, and give the status."""
        self._exits.append(f"[0, %{self.block}]")
        self.goto("exit")
        status = self.assign(f"phi i32 {', '.join(self._exits)}")
        if self._scratch_bytes:
            self.entry_line(f"%scratch = alloca [{self._scratch_bytes} x i8], align 8")
        if count := self._owners:
            self._entry_lines[:0] = [
                f"  %owners = alloca [{count} x ptr]",
                f"  call void @llvm.memset(ptr %owners, i8 0, i64 {8 * count}, i1 false)",
            ]
            self.module.define(_FREE_ALL, f"declare void @{_FREE_ALL}(ptr captures(none), i64)")
            self.call("void", _FREE_ALL, ["ptr %owners", f"i64 {count}"])
        return status

    def _keep_block_short(self) -> None:
        """LLVM takes quadratic time over a block. It merges a plain branch away, but not this."""
        self._values_in[self.block] += 1
        if self._values_in[self.block] > _MAX_VALUES_IN_A_BLOCK:
            rest = self.label("rest")
            self.line(f'callbr void asm "", ""() memory(none) to label %{rest} []')
            self.start(rest)

    def _break_scopes(self) -> None:
        for scope in self.scopes:
            scope.unbroken = False
