"""Copies that stand in for views which the IR cannot name, such as a diagonal.

A copy does as well as the view until one of the two arrays is written. Code that could then tell
them apart is refused.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from eqsat.analysis.flows import Effects, Flows, Slot, callees
from eqsat.errors import Place
from eqsat.frontend.source.errors import ScriptError
from eqsat.ir import Expr
from eqsat.ir.objects import is_object
from eqsat.ir.statements import For, Function, Let, While, walk

Apart = dict[tuple[int, int], Place]
"""Positions of parameters that must share no memory, and the copy that would show it."""


class ViewCopy(NamedTuple):
    """`source` is a buffer. So is `copy`, or else it is a number, for a view with no dimensions."""

    copy: Expr
    source: Expr
    place: Place


def stale_copy(place: Place) -> ScriptError:
    return ScriptError(
        "NumPy may give a view here, but this is a copy, and one of the two arrays "
        "is written later. Add .copy(), or subscript the original",
        place,
    )


def check_view_copies(functions: Sequence[Function], made: Mapping[str, list[ViewCopy]]) -> Apart:
    """`made` has the copies of each function itself. Return what the last needs of a call."""
    effects = {function.name: Effects() for function in functions}
    apart: dict[str, Apart] = {function.name: {} for function in functions}
    returned: dict[tuple[str, Slot], Place] = {}  # where functions may return a copy
    before = None
    while any(made.values()) and before != (effects, returned, apart):
        before = dict(effects), dict(returned), dict(apart)
        for function in functions:
            flows = Flows(function, effects)
            effects[function.name] = flows.effects()
            conflicts = list(_in_calls(flows, apart))
            for start, copy, sources, place in _met(flows, made[function.name], returned):
                conflicts.append((sources, _written_in_life(flows, start, copy, place), place))
                for slot, reached in flows.returned():
                    if (copy in reached or _is_number(copy)) and flows.positions(sources):
                        returned.setdefault((function.name, slot), place)
            apart[function.name] = _kept_apart(flows, conflicts)
    if any(made.values()):
        _check_results(flows, made[functions[-1].name], returned)
    return apart[functions[-1].name]


def _check_results(
    flows: Flows, own: list[ViewCopy], returned: Mapping[tuple[str, Slot], Place]
) -> None:
    """The caller could tell a copy that it gets from a view, if it has the source too."""
    results = set[Expr]().union(*(reached for _, reached in flows.returned()))
    for _, copy, sources, place in _met(flows, own, returned):
        if copy in results and (flows.positions(sources) or sources & results):
            cause = (
                "NumPy may give a view here, but this is a copy, and it is returned. Add .copy()"
            )
            raise ScriptError(cause, place)


_Conflict = tuple[set[Expr], set[Expr], Place]


def _is_number(copy: Expr) -> bool:
    return not (copy.shape or is_object(copy))


def _kept_apart(flows: Flows, conflicts: Sequence[_Conflict]) -> Apart:
    """Only a caller knows whether two parameters are the same array."""
    pairs: Apart = {}
    for sources, written, place in conflicts:
        if sources & written:
            raise stale_copy(place)
        pairs |= dict.fromkeys(product(flows.positions(sources), flows.positions(written)), place)
    return pairs


def _in_calls(flows: Flows, apart: Mapping[str, Apart]) -> Iterator[_Conflict]:
    for name, args, _ in (call for stmt in flows.stmts for call in callees(stmt)):
        for (source, written), place in apart[name].items():
            yield flows.reached([args[source]]), flows.reached([args[written]]), place


def _met(
    flows: Flows, own: list[ViewCopy], returned: Mapping[tuple[str, Slot], Place]
) -> Iterator[tuple[int, Expr, set[Expr], Place]]:
    """Yield where each copy is made or comes back from a call, itself, and its sources."""
    for copy, source, place in own:
        for start, stmt in enumerate(flows.stmts):
            if copy in flows.written(stmt) or (isinstance(stmt, Let) and stmt.var is copy):
                yield start, copy, flows.reached([source]), place
                break
    for start, stmt in enumerate(flows.stmts):
        for name, args, results in callees(stmt):
            for (giver, slot), place in list(returned.items()):
                if giver == name:
                    yield start, flows.receiver(results, slot), flows.reached(args), place


def _written_in_life(flows: Flows, start: int, copy: Expr, place: Place) -> set[Expr]:
    """Return what may be written between the making of a copy and a read of it."""
    stmts = flows.stmts
    orders = [stmts[start + 1 :]]
    for first, loop in enumerate(stmts[:start]):
        end = first + sum(1 for _ in walk(loop)) if isinstance(loop, For | While) else 0
        if start < end and not _is_number(copy):  # a variable may carry it into the next iteration
            orders.append(stmts[start + 1 : end] + stmts[first + 1 : start])
    found = set[Expr]()
    for order in orders:
        written = set[Expr]()
        for stmt in order:
            # In a loop, a write comes before the next iteration's reads. In a call, it may too.
            inside = walk(stmt) if isinstance(stmt, For | While) or callees(stmt) else ()
            written.update(*map(flows.written, inside))
            if copy in flows.read(stmt):
                found |= written
            written |= flows.written(stmt)
        if copy in written:
            raise stale_copy(place)
        if _is_number(copy):  # the reads of a number are not followed
            found |= written
    return found
