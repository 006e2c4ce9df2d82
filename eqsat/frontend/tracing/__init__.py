"""Traces plain NumPy code into tensor expressions."""

from eqsat.frontend.tracing import dispatch, lowerings
from eqsat.frontend.tracing.array import Kind
from eqsat.frontend.tracing.errors import TraceError
from eqsat.frontend.tracing.history import History
from eqsat.frontend.tracing.inputs import Terms
from eqsat.frontend.tracing.launcher import MISS, Launch
from eqsat.frontend.tracing.program import Program, trace_call
from eqsat.frontend.tracing.terms import Applied, NeedsFixedSizes, Term, apply_numpy
from eqsat.frontend.tracing.trace import is_tracing
from eqsat.frontend.tracing.watcher import Inlined

__all__ = [
    "MISS",
    "Applied",
    "History",
    "Inlined",
    "Kind",
    "Launch",
    "NeedsFixedSizes",
    "Program",
    "Term",
    "Terms",
    "TraceError",
    "apply_numpy",
    "dispatch",
    "is_tracing",
    "lowerings",
    "trace_call",
]
