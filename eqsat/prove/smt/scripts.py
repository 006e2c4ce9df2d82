"""Runs z3 on assertions in SMT-LIB text, which is far quicker to build than its Python terms."""

import z3

from eqsat.lazy import cached_property

_STEPS = 150_000  # for each unit of effort
_WATCHDOG_MS = 20_000


class Session:
    """The questions of one proof. It has a context of its own, so no other affects its answers.

    Each is allowed so few steps that Ctrl-C can wait for it.
    """

    def __init__(self, effort: float = 1) -> None:
        self.effort = effort
        self._answers: dict[str, bool] = {}

    @cached_property
    def _context(self) -> z3.Context:
        return z3.Context()

    def is_impossible(self, assertions: str) -> bool:
        """Whether z3 shows that the assertions contradict each other."""
        if assertions not in self._answers:
            solver = z3.SimpleSolver(ctx=self._context)
            solver.set(rlimit=max(1, int(self.effort * _STEPS)), ctrl_c=False)
            solver.set(timeout=int(max(self.effort, 1) * _WATCHDOG_MS))
            solver.from_string(assertions)
            self._answers[assertions] = solver.check() == z3.unsat
        return self._answers[assertions]
