"""Replaces each read of a buffer by the formula that computed the element."""

from eqsat.arith import Facts
from eqsat.errors import ScheduleError
from eqsat.ir import Expr
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Block, For, Function, Let, Store, block
from eqsat.ir.summaries import used_by
from eqsat.ir.walk import Substitution
from eqsat.loops.indices import is_arithmetic, minus
from eqsat.loops.rewriting import (
    Path,
    find_buffer,
    paths_to,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import facts_at, mentions
from eqsat.loops.slicing import without_unread, written_by
from eqsat.loops.windows import unchecked


def inline(function: Function, buffer: str) -> Function:
    """Compute a buffer's elements where they are read. Their inputs must not have changed."""
    definition = Definition(function, find_buffer(function, buffer))
    later = [
        substitute_in(stmt, {}, definition.formula_for)
        if definition.buffer in used_by(stmt)
        else stmt
        for stmt in definition.readers
    ]
    earlier = statements_before(definition.stage)
    body = block(*earlier, definition.stage[-1], *later)
    return without_unread(with_replaced(function, definition.stage[:-1], body), [definition.buffer])


class Definition:
    """The one store to a buffer, in the statement at the end of `stage`, which `readers` follow."""

    def __init__(self, function: Function, buffer: Expr) -> None:
        self.buffer = buffer
        writers = paths_to(function.body, lambda s: not s.children and buffer in written_by(s))
        if len(writers) != 1 or not isinstance(store := writers[0][-1], Store) or store.combine:
            raise self._refusal("it is not written by just one plain store")
        self.stage = self._stage(writers[0])
        self.readers = self.stage[-2].children[len(statements_before(self.stage)) + 1 :]
        inner = writers[0][len(self.stage) - 1 :]
        if not all(isinstance(stmt, For | Block | Store) for stmt in inner):
            raise self._refusal("its store runs under a condition")
        closed = self._with_values_written_out(writers[0])
        self.value = closed(store.value)
        facts = facts_at(writers[0])
        self._indices = [unchecked(closed(index), facts) for index in store.indices]
        self._counters = [stmt.var for stmt in inner if isinstance(stmt, For)]
        if mentions(self.value, written_by(self.stage[-1])):
            raise self._refusal("its value depends on what the same loops write")

    def _refusal(self, cause: str) -> ScheduleError:
        return ScheduleError(f"cannot inline {self.buffer.name}: {cause}")

    def _stage(self, path: Path) -> Path:
        """Return the outermost statement around the store that a reader follows."""
        for depth in range(2, len(path) + 1):
            if isinstance(parent := path[depth - 2], Block):
                later = parent.stmts[len(statements_before(path[:depth])) + 1 :]
                if any(self.buffer in used_by(stmt) for stmt in later):
                    return path[:depth]
        raise self._refusal("nothing reads it")

    def _with_values_written_out(self, path: Path) -> Substitution:
        values: dict[Expr, Expr] = {}
        for depth in range(len(self.stage) + 1, len(path) + 1):
            for stmt in statements_before(path[:depth]):
                if isinstance(stmt, Let):
                    values[stmt.var] = Substitution(values)(stmt.value)
        return Substitution(values)

    def formula_for(self, load: Expr) -> Expr:
        if load.op != "load" or load.args[0] is not self.buffer:
            return load
        counters: dict[Expr, Expr] = {}
        for ours, theirs in zip(self._indices, load.args[1:], strict=True):
            moving = [each for each in self._counters if mentions(ours, [each])]
            if not moving:
                continue
            line = Facts().line(ours, moving[0]) if is_arithmetic(ours) else None
            if len(moving) > 1 or line is None or not isinstance(line.slope, int) or not line.slope:
                raise self._refusal(f"the subscript {ours} does not tell the iteration")
            steps = minus(theirs, line.rest)
            counters[moving[0]] = steps if line.slope == 1 else steps // line.slope
        if mentions(self.value, set(self._counters) - set(counters)):
            raise self._refusal("several iterations write each of its elements")
        return Substitution(counters)(self.value)
