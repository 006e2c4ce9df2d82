"""Runs z3 on assertions in SMT-LIB text, which is far quicker to build than its Python terms."""

from functools import lru_cache

import z3

from eqsat.prove.smt.solver import check

_STEPS = 150_000  # for each unit of effort
_WATCHDOG_MS = 20_000


@lru_cache(maxsize=4096)
def is_impossible(assertions: str, effort: float) -> bool:
    """Whether z3 shows that the assertions contradict each other."""
    # A fresh context makes each answer independent of earlier ones.
    solver = z3.SimpleSolver(ctx=z3.Context())
    solver.set(rlimit=max(1, int(effort * _STEPS)), timeout=int(max(effort, 1) * _WATCHDOG_MS))
    solver.set(ctrl_c=False)
    solver.from_string(assertions)
    return bool(check(solver) == z3.unsat)
