"""Lets Ctrl-C end a long kernel, without a test in its innermost loops.

A function burns fuel, one unit for each instruction that it runs. When it has none left it asks
the runtime whether to stop, and fills up. Only outer loops, `while` loops and nested calls look at
the fuel. An innermost loop pays once it has ended, and is cut into strips if that could be long.
"""

from typing import NamedTuple

from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.status import PYTHON_ERROR
from eqsat.llvm.codegen.writer import Writer

# A few milliseconds' worth. Asking takes some tens of nanoseconds.
FULL = 1 << 24
# A loop that cannot burn more than this never looks.
BRIEF = 1 << 28
# A loop that cannot burn more than this is paid for, at its worst, by the code around it.
_TRIFLING = 1 << 14

_ASK = "eqsat_is_interrupted"


class Cost(NamedTuple):
    """The most fuel that some code can burn, and the part that it does not pay for itself."""

    worst: int
    unpaid: int


class Fuel:
    """The fuel of one function. A called function takes its caller's, and hands back the rest."""

    def __init__(self, writer: Writer, *, is_callee: bool) -> None:
        self._writer, self._is_callee = writer, is_callee
        self._slot = writer.slot("i64", "%fuel" if is_callee else str(FULL))
        self._worst = self._unpaid = 0

    def cost(self, since: Cost | None = None) -> Cost:
        """The cost of what has been written, from the start or from an earlier total."""
        written, (worst, unpaid) = self._writer.size, since or (0, 0)
        return Cost(written + self._worst - worst, written + self._unpaid - unpaid)

    def left(self) -> Value:
        return self._writer.load_index(self._slot)

    def set(self, amount: Value) -> None:
        self._writer.line(f"store {amount}, ptr {self._slot}")

    def burn(self, amount: Value | int) -> None:
        self.set(self.left() - amount)

    def check(self, amount: Value | int) -> None:
        """Burn some, and leave the function if it has run out and has been interrupted."""
        writer = self._writer
        left = self.left() - amount
        self.set(left)
        with writer.when(left < 0, rarely=True):
            self.set(left.like(FULL))
            # Saying that it leaves the buffers alone lets LLVM keep their elements in registers.
            declaration = f"declare i1 @{_ASK}() cold nounwind memory(inaccessiblemem: readwrite)"
            writer.module.define(_ASK, declaration)
            writer.leave_if(writer.test(_ASK, []), PYTHON_ERROR)

    @property
    def is_read_later(self) -> bool:
        """Whether a loop around this point, or a caller, may look at what is burnt here."""
        return self._is_callee or self._writer.in_loop

    def note_unbounded(self) -> None:
        """Record work of any length, which pays for itself."""
        self._worst += BRIEF

    def note_repeats(self, iteration: Cost, trips: int, *, is_paid: bool = False) -> bool:
        """Record a loop, and return whether it has yet to pay for its iterations."""
        self._worst += iteration.worst * (trips - 1)
        if is_paid or iteration.unpaid * trips > _TRIFLING:
            return not is_paid and self.is_read_later
        self._unpaid += iteration.unpaid * (trips - 1)
        return False
