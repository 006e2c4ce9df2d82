"""Lowers tensor expressions to plain loop nests: serial, in the order of their axes, untiled.

Lowering decides only what has a buffer and what shares a nest. The schedule does the rest. Read
`lower` first: `storage` plans the buffers, `pieces` gives the formula of each store, `nests`
gathers the stores, and `writing` turns them into statements.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from eqsat.ir import Expr, const, make, var, variables
from eqsat.ir.names import Names
from eqsat.ir.statements import (
    Allocate,
    Block,
    ExternalCall,
    Function,
    If,
    Layout,
    Raise,
    Return,
    Stmt,
    block,
)
from eqsat.ir.walk import links
from eqsat.loops.lowering.checks import require_countable, size_checks
from eqsat.loops.lowering.nests import Gatherer, Nest, in_fusion_order, without_dead_writes
from eqsat.loops.lowering.pieces import Formulas, TangledError
from eqsat.loops.lowering.primitives import to_primitives
from eqsat.loops.lowering.spaces import Spaces
from eqsat.loops.lowering.storage import StoragePlan, viewed, with_viewed
from eqsat.loops.lowering.updates import split_at_commit, with_safe_updates
from eqsat.loops.lowering.writing import statements

__all__ = ["lower"]


def lower(
    params: Sequence[Expr],
    results: Sequence[Expr],
    *,
    updates: Mapping[Expr, Expr] | None = None,
    layouts: Mapping[Expr, Layout] | None = None,
    assume: Sequence[Expr] = (),
    required: Mapping[Expr, Raise] | None = None,
    evaluated: Sequence[Expr] = (),
    name: str = "kernel",
    fastmath: bool = False,
) -> Function:
    """Return a function of `params` that returns `results`, each tensor in a buffer of its own.

    A parameter in `updates` holds that term when the function returns, and must overlap no other
    argument. All terms read the arguments as they were at the call. The caller vouches for
    `assume`, which are conditions on sizes and matrices. With `fastmath`, what is known of a
    matrix chooses its routines.

    The function raises unless each scalar in `required` is true, and it computes `evaluated` for
    their errors alone. Apart from running out of memory, it fails before it changes an argument.
    """
    updates, required = updates or {}, required or {}
    roots = [*results, *required, *evaluated]
    require_countable([*params, *roots, *updates.values()])
    checks = links("and", *required)
    terms, forced, defined = to_primitives([*roots, *updates.values()], assume, checks, fastmath)
    roots, updates = terms[: len(roots)], dict(zip(updates, terms[len(roots) :], strict=True))
    given = slice(len(results), len(results) + len(required))
    tests = list(zip(roots[given], required.values(), strict=True))
    tests += [pair for pair in defined.items() if pair[0] not in roots[given]]
    roots[given] = [condition for condition, _ in tests]
    while True:
        names = Names(variables(params))
        spaces = Spaces(assume, names)
        plan = StoragePlan(roots, updates, forced, spaces, names)
        try:
            nests = _nests(plan, spaces, updates)
            break
        except TangledError as error:
            forced += error.nodes
    values = [buffer if buffer.shape else make("load", [buffer]) for buffer in plan.returned]
    verdicts = slice(len(results), len(results) + len(tests))
    errors = dict(zip(values[verdicts], [error for _, error in tests], strict=True))
    nests = without_dead_writes(nests, [*plan.returned, *updates])
    nests = with_safe_updates(nests, updates, names)
    early, late = split_at_commit(nests, updates, plan.returned[verdicts], names)
    body = [
        *size_checks([*terms, *defined], spaces.outside),
        *_body(in_fusion_order(early), errors, in_fusion_order(late), plan, params, names),
        Return(tuple(values[: len(results)])),
    ]
    return Function(name, tuple(params), Block(tuple(body)), dict(layouts or {}))


def _nests(plan: StoragePlan, spaces: Spaces, updates: Mapping[Expr, Expr]) -> list[Nest]:
    formulas = Formulas(plan.buffers, spaces)
    gatherer = Gatherer(updates)
    called: set[tuple[Expr, ...]] = set()
    tangled: list[Expr] = []
    for job in plan.jobs:
        if not isinstance(job, ExternalCall):
            try:
                for write in formulas.writes(job):
                    gatherer.add_write(write)
            except TangledError as error:
                tangled += error.nodes
        elif job.outputs not in called:
            called.add(job.outputs)
            args = tuple(_argument(arg, plan.buffers) for arg in job.args)
            gatherer.add_call(replace(job, args=args))
    if tangled:
        raise TangledError(*tangled)
    return gatherer.nests


def _argument(arg: Expr, buffers: Mapping[Expr, Expr]) -> Expr:
    buffer = buffers.get(viewed(arg))
    if buffer is None:
        return arg
    return with_viewed(arg, buffer if buffer.shape else make("load", [buffer]))


def _body(
    early: list[Nest],
    checks: Mapping[Expr, Raise],
    late: list[Nest],
    plan: StoragePlan,
    params: Sequence[Expr],
    names: Names,
) -> list[Stmt]:
    """Allocate every buffer, and then run the nests, with the checks between the two lists."""
    nests = early + late
    buffers = dict.fromkeys(plan.returned)
    carries: dict[Expr, Expr] = {}
    read = {buffer for nest in nests for buffer in nest.read}
    # An empty buffer has no nest to write it, yet a call or a failing gather may name it.
    buffers.update(dict.fromkeys(buffer for buffer in plan.buffers.values() if buffer in read))
    for nest in nests:
        buffers.update(dict.fromkeys(nest.call.outputs if nest.call else ()))
        for job in (write.job for write in nest.writes):
            buffers[job.target] = None
            if job.running and job.target not in carries:
                shape = [n for axis, n in enumerate(job.target.shape) if axis not in job.axes]
                carries[job.target] = var(names.fresh("carry"), job.target.dtype, shape)
    for param in params:
        buffers.pop(param, None)
    body: list[Stmt] = [Allocate(each) for each in [*buffers, *carries.values()]]
    looped = [nest for nest in nests if nest.writes and nest.space.extents]
    suffixes = {nest: str(number) for number, nest in enumerate(looped) if len(looped) > 1}

    def written(some: list[Nest]) -> list[Stmt]:
        return [
            s for nest in some for s in statements(nest, suffixes.get(nest, ""), carries, names)
        ]

    tests: list[Stmt] = [If(make("not", [ok]), block(error)) for ok, error in checks.items()]
    # The schedule fuses only nests that are neighbours, so any other statement keeps them apart.
    fence: list[Stmt] = [If(const(False), block())] if late and not tests else []
    return [*body, *written(early), *tests, *fence, *written(late)]
