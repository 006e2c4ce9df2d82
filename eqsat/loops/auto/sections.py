"""Cuts a long function into short ones, since a step takes time in proportion to its function."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile

from eqsat.ir import Expr
from eqsat.ir.statements import Allocate, Block, For, Function, If, Stmt
from eqsat.ir.summaries import used_by

NESTS_PER_SECTION = 24


def sections(function: Function) -> list[Function]:
    """Return functions whose bodies, one after another, do what a lowered function does.

    A buffer that several sections use is a parameter of each, so that no step shrinks or drops it.
    A section that does nothing else allocates it before the first of them.
    """
    if sum(isinstance(stmt, For) for stmt in function.body.stmts) <= NESTS_PER_SECTION:
        return [function]
    runs = _runs(function.body)
    used = [frozenset[Expr]().union(*map(used_by, run)) for run in runs]
    counts = Counter(buffer for each in used for buffer in each)
    allocated = [stmt.buffer for stmt in function.body.stmts if isinstance(stmt, Allocate)]
    order = {buffer: place for place, buffer in enumerate([*function.params, *allocated])}
    waiting = set(allocated)
    found: list[Function] = []
    for run, variables in zip(runs, used, strict=True):
        buffers = sorted(filter(order.__contains__, variables), key=order.__getitem__)
        new = [buffer for buffer in buffers if buffer in waiting]
        waiting.difference_update(new)
        shared = [buffer for buffer in buffers if counts[buffer] > 1]
        params = tuple(dict.fromkeys([*function.params, *shared]))
        before = [Allocate(buffer) for buffer in new if counts[buffer] > 1]
        own = [Allocate(buffer) for buffer in new if counts[buffer] == 1]
        found.append(replace(function, body=Block(tuple(before))))
        found.append(replace(function, params=params, body=Block((*own, *run))))
    return found


def _runs(body: Block) -> list[list[Stmt]]:
    """Return the opening checks, and then runs of nests and calls without their allocations."""
    checks = list(takewhile(lambda stmt: isinstance(stmt, If), body.stmts))
    runs: list[list[Stmt]] = [checks, []]
    nests = 0
    for stmt in body.stmts[len(checks) :]:
        nests += isinstance(stmt, For)
        if nests > NESTS_PER_SECTION:
            runs.append([])
            nests = 1
        if not isinstance(stmt, Allocate):
            runs[-1].append(stmt)
    return runs
