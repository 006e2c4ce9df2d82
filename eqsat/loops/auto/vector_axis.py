"""Chooses the loop that runs in lanes, and the operands worth transposing for it."""

from typing import NamedTuple

from eqsat.loops.auto.nests import Access, Loop, Nest, count_of
from eqsat.loops.costs import WIDEST_SHUFFLED_STRIDE

# Costs are in additions of one register.
LOOP_COST = 4
FOLD_COST = 10  # combining the lanes of one total
# A copy of an operand pays only if each of its elements is then read this often.
LEAST_REUSE = 4


class VectorAxis(NamedTuple):
    """The run of loops to vectorise, which is empty if scalars are as fast."""

    loops: list[Loop]
    transposed: list[Access]


def choose_vector_axis(nest: Nest, vector_bytes: int, *, may_copy: bool) -> VectorAxis:
    lanes = max(vector_bytes // nest.item_bytes, 1)
    best, least = VectorAxis([], []), float(nest.operator_cost + len(nest.accesses) + 1)
    for run in reversed(nest.runs):
        if run[-1].ordered:
            continue
        copies = [each for each in nest.accesses if may_copy and _is_worth_copying(nest, each, run)]
        cost = _cost_per_element(nest, run, lanes, copies)
        if cost < least * 0.95:
            best, least = VectorAxis(run, copies), cost
    return best


def _is_worth_copying(nest: Nest, access: Access, run: list[Loop]) -> bool:
    counter = run[-1].counter
    reuse = nest.iterations * access.item_bytes / max(access.buffer_bytes, 1)
    is_written = any(each.is_store and each.buffer is access.buffer for each in nest.accesses)
    return (
        access.distance(run[-1]) > 1
        and access.indices.count(counter) == 1
        and reuse >= LEAST_REUSE
        and nest.iterations >= 1 << 12
        and not is_written
    )


def _cost_per_element(nest: Nest, run: list[Loop], lanes: int, copies: list[Access]) -> float:
    loop, count = run[-1], count_of(run)
    # Reduced loops go inside a kept vector loop, and so spread the cost of its stores.
    repeats = 1 if loop.reduced else count_of(nest.reduced)
    per_vector, per_run = float(nest.operator_cost), LOOP_COST / repeats
    for access in nest.accesses:
        cost = _access_cost(access, loop, lanes)
        if access in copies:
            cost = 1 + cost * access.buffer_bytes / access.item_bytes / nest.iterations
        if access.combines:
            per_run += FOLD_COST * loop.reduced
            cost = 1 if loop.reduced else 1 + cost / repeats
        per_vector += cost
    vectors = -(-count // lanes) + (count % lanes > 0) / 2
    return (vectors * per_vector + per_run) / count


def _access_cost(access: Access, loop: Loop, lanes: int) -> float:
    distance = access.distance(loop)
    if distance <= 1:
        return 0.5 + distance / 2
    if distance <= WIDEST_SHUFFLED_STRIDE:
        return min(1 + distance / 2, lanes)
    return lanes * (1.5 if access.is_store else 1.2)
