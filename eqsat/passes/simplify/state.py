"""What `simplify` knows at a point in a function, as it goes forward."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from eqsat.analysis.aliasing import Aliases, Writes
from eqsat.ir import Expr
from eqsat.passes.rewriting import buffers_read
from eqsat.passes.simplify.expressions import FALSE, TRUE, negation
from eqsat.passes.simplify.knowledge import Knowledge

# A write to shared memory looks at all that is known, so beyond this the oldest entry goes.
MAX_REMEMBERED = 1024


@dataclass
class State:
    """`pure` and `memory` say what an expression or a primitive that was computed before gave.

    An entry of `memory` also has the buffers that it reads, and lasts until one may be written.
    `lists` has the elements of lists, and `list_reads` what has been read from the others.
    `readers` lists by buffer all that has ever been in `memory`, here or in a copy of this state.
    """

    knowledge: Knowledge
    pure: dict[Hashable, Expr] = field(default_factory=dict)
    memory: dict[Expr, tuple[Expr, set[str]]] = field(default_factory=dict)
    lists: dict[Expr, list[Expr]] = field(default_factory=dict)
    list_reads: dict[tuple[Expr, ...], Expr] = field(default_factory=dict)
    readers: dict[str, dict[Expr, None]] = field(default_factory=dict)

    def copy(self) -> State:
        parts = dict(self.pure), dict(self.memory), dict(self.lists), dict(self.list_reads)
        return State(self.knowledge, *parts, self.readers)

    def recall(self, expr: Expr) -> Expr:
        return self.memory[expr][0] if expr in self.memory else self.pure.get(expr, expr)

    def remember(self, expr: Expr, value: Expr) -> None:
        if buffers := buffers_read([expr]):
            self.memory[expr] = value, buffers
            for name in buffers:
                self.readers.setdefault(name, {})[expr] = None
            if len(self.memory) > MAX_REMEMBERED:
                del self.memory[next(iter(self.memory))]
        else:
            self.pure[expr] = value

    def assume(self, condition: Expr) -> None:
        pending = [condition]
        while pending:
            each = pending.pop()
            self.remember(each, TRUE)
            self.remember(negation(each), FALSE)
            if each.op == "and":
                pending += each.args
            elif each.op == "not" and each.args[0].op == "or":
                pending += map(negation, each.args[0].args)
            else:
                self.knowledge = self.knowledge.assuming(each)

    def forget(self, writes: Writes, aliases: Aliases) -> None:
        def survives(expr: Expr, value: Expr, buffers: set[str]) -> bool:
            if not aliases.changes(writes, buffers):
                return True
            is_cell = expr.op == "load" and len(expr.args) == 1 and not writes.anything
            stored = writes.stored.get(expr.args[0].name, [expr]) if is_cell else [expr]
            return value.op == "const" and all(each is value for each in stored)

        for expr in self._exposed_to(writes, aliases):
            if not survives(expr, *self.memory[expr]):
                del self.memory[expr]
        if writes.lists or writes.anything:
            self.lists = {
                k: v for k, v in self.lists.items() if not aliases.changes_list(writes, k)
            }
            self.list_reads = {
                k: v for k, v in self.list_reads.items() if not aliases.changes_list(writes, k[0])
            }

    def _exposed_to(self, writes: Writes, aliases: Aliases) -> Collection[Expr]:
        """Return the entries of `memory` that read a buffer which may be among those written."""
        private, written = aliases.private, writes.buffers
        if writes.anything or not written <= private:
            entries = self.memory.items()
            return [e for e, (_, read) in entries if not read <= private or read & written]
        return {
            e for name in written for e in self.memory.keys() & self.readers.get(name, {}).keys()
        }

    def keep_shared(self, first: State, second: State) -> None:
        """Go on after two branches from this state. What both know names nothing of their own."""
        self.memory = {k: v for k, v in first.memory.items() if second.memory.get(k) == v}
        self.lists = {k: v for k, v in first.lists.items() if second.lists.get(k) == v}
        self.list_reads = {
            k: v for k, v in first.list_reads.items() if second.list_reads.get(k) is v
        }
