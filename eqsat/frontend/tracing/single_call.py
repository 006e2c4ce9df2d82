"""NumPy's functions on expressions, for a front end that has its own way to run Python."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import Error
from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    Options,
    Tracer,
    call,
    map_leaves,
)
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.array import PyType, Traced
from eqsat.frontend.tracing.standins.numbers import Number, as_dim
from eqsat.frontend.tracing.standins.views import Storage
from eqsat.frontend.tracing.trace import Input, Role, Trace, refuse
from eqsat.ir import DType, Expr, variables
from eqsat.ir.sizes import size_expr

# Where the outcome depends on it, a symbolic size is taken to be large and equal to the others.
_ASSUMED_SIZE = 64


class NeedsFixedSizes(Error):
    """A call that has no one expression for all values of its symbolic sizes."""


@dataclass(frozen=True)
class CallOperand:
    """An operand, which is a variable, or a result. A scalar of dtype index is a size."""

    expr: Expr
    kind: PyType = PyType.ARRAY
    view_of: Expr | None = None
    """The operand whose memory a result shares."""
    depends_on_strides: bool = False
    """Whether it shares that memory only for some strides of the operand, and is else a copy."""
    writable: bool = True
    aliases: tuple[Expr, ...] = ()
    """Operands whose memory a result shares in NumPy, in a way that its term does not show."""


class Applied(NamedTuple):
    value: Any
    """What the function returns, with a Term for each array, NumPy scalar and symbolic size."""
    written: dict[Expr, Expr]
    """What it leaves in each operand that it changes. All terms read the values from before."""
    constants: dict[Expr, np.ndarray[Any, Any]]
    """The variables that stand for arrays made from literals, with their contents."""
    conditions: list[Expr]
    """The terms hold only for sizes that meet these, such as that two of them are equal."""
    checks: list[tuple[Expr, str]]
    """Conditions on data that the terms need too, each with what is wrong if it fails."""


def apply_numpy(function: Function, args: Arguments, options: Options) -> Applied:
    """Call a NumPy function on arguments among which there are Terms."""
    trace = Trace(avoids_checks=True, has_launcher=False)
    storages: dict[Expr, Storage] = {}

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, CallOperand):
            return leaf
        for name, variable in variables([leaf.expr]).items():
            role = Role.SIZE if variable.dtype is DType.INDEX else Role.ARGUMENT
            trace.declare(variable, Input(role, Source(name, name), _ASSUMED_SIZE))
        if leaf.expr.dtype is DType.INDEX:
            return as_dim(leaf.expr)
        return Traced(storages.setdefault(leaf.expr, Storage(leaf.expr)), leaf.kind)

    with trace.activate():
        try:
            result = call(function, *map_leaves(stand_in, args), **map_leaves(stand_in, options))
        except (ValueError, IndexError):
            if not any(entry.role is Role.SIZE for entry in trace.inputs.values()):
                raise
            raise NeedsFixedSizes("whether this call fails depends on a size") from None
        value = map_leaves(lambda leaf: _as_term(leaf, storages), result)
    if trace.needs_launcher:
        raise NeedsFixedSizes("this call needs sizes that are known when compiling")
    causes = [reason.cause for reason in trace.reasons]
    return Applied(
        value,
        {variable: x.value for variable, x in storages.items() if x.value is not variable},
        {x: entry.value for x, entry in trace.inputs.items() if entry.role is Role.CONSTANT},
        list(trace.facts),
        [(x.condition, causes[x.number]) for x in trace.checks if x.condition is not None],
    )


def _as_term(leaf: Any, operands: dict[Expr, Storage]) -> Any:
    if type(leaf) is Traced:
        fragile = [x for x, storage in operands.items() if storage.has_fragile_sharing]
        writable = leaf.is_writeable
        if fragile and leaf.storage.has_fragile_sharing:
            return CallOperand(leaf.expr, leaf.kind, fragile[0], True, writable)
        is_view = operands.get(leaf.storage.initial) is leaf.storage
        untracked = (x for x, storage in operands.items() if storage.has_untracked_alias)
        aliases = tuple(untracked) if leaf.storage.has_untracked_alias else ()
        source = leaf.storage.initial if is_view else None
        return CallOperand(leaf.expr, leaf.kind, source, False, writable, aliases)
    if type(leaf) is Number:
        return CallOperand(size_expr(leaf.as_size()), PyType.PYTHON_SCALAR)
    if isinstance(leaf, Tracer):
        raise refuse("this result is complex, or its shape depends on data", "Use eqsat.jit")
    return leaf
