"""Traces plain NumPy code into tensor expressions. Start at `program`.

`program` runs a function on `standins`, whose NumPy calls `interception` hands to `lowerings`.
`boundary` watches what the function reads and writes outside itself. The `trace` gathers what has
been assumed, and the `launcher` checks it on each later call. `single_call` lends the lowerings to
the source compiler.
"""

from eqsat.frontend.tracing import lowerings
from eqsat.frontend.tracing.boundary.history import History
from eqsat.frontend.tracing.boundary.objects import Inlined
from eqsat.frontend.tracing.boundary.parameters import KernelTerms
from eqsat.frontend.tracing.errors import TraceError, TraceLimitError
from eqsat.frontend.tracing.launcher import ARGS, KWARGS, MISS, Launch, LauncherBuilder
from eqsat.frontend.tracing.program import TracedProgram, Untraced, rerun, trace_call
from eqsat.frontend.tracing.single_call import Applied, CallOperand, NeedsFixedSizes, apply_numpy
from eqsat.frontend.tracing.standins.array import PyType
from eqsat.frontend.tracing.trace import Check, is_tracing

__all__ = [
    "ARGS",
    "KWARGS",
    "MISS",
    "Applied",
    "CallOperand",
    "Check",
    "History",
    "Inlined",
    "KernelTerms",
    "Launch",
    "LauncherBuilder",
    "NeedsFixedSizes",
    "PyType",
    "TraceError",
    "TraceLimitError",
    "TracedProgram",
    "Untraced",
    "apply_numpy",
    "is_tracing",
    "lowerings",
    "rerun",
    "trace_call",
]
