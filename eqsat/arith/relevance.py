"""Orders many assumptions by how near they are to the input, since a search reads only so many."""

import math
from collections import defaultdict
from collections.abc import Iterable

from eqsat.ir import Expr


def nearest_first(conditions: list[Expr], about: Iterable[Expr]) -> list[Expr]:
    """Sort by the summed distances of each condition's variables from those of `about`.

    A condition is a step between its variables. One with a variable that nothing else mentions
    leads nowhere, so it goes last.
    """
    names = {condition: list(condition.vars) for condition in conditions}
    mentions: defaultdict[str, list[Expr]] = defaultdict(list)
    for condition in conditions:
        for name in names[condition]:
            mentions[name].append(condition)
    distances: dict[str, float] = {name: 0 for term in about for name in term.vars}
    queue = list(distances)
    for name in queue:
        for other in (each for condition in mentions[name] for each in names[condition]):
            if other not in distances:
                distances[other] = distances[name] + 1
                queue.append(other)

    def remoteness(condition: Expr) -> tuple[bool, float]:
        steps = {name: distances.get(name, math.inf) for name in names[condition]}
        is_dead_end = any(steps[name] and len(mentions[name]) == 1 for name in steps)
        return is_dead_end, sum(steps.values())

    return sorted(conditions, key=remoteness)
