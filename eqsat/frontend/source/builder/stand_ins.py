"""Copies that stand in for views which the IR cannot name, such as a diagonal.

A copy does as well as the view until one of the two arrays is written. Code that could then tell
them apart is refused.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from eqsat.errors import Place
from eqsat.frontend.source.builder.aliases import Aliases, Effects, Slot, callees
from eqsat.frontend.source.errors import ScriptError
from eqsat.ir import Expr
from eqsat.ir.statements import For, Function, Stmt, While, walk


class StandIn(NamedTuple):
    """`copy` and `source` are buffers."""

    copy: Expr
    source: Expr
    place: Place


def check_stand_ins(functions: Sequence[Function], made: Mapping[str, list[StandIn]]) -> None:
    """`made` has the stand-ins that each function makes itself."""
    effects = {function.name: Effects() for function in functions}
    returned: dict[tuple[str, Slot], Place] = {}  # where functions may return a stand-in
    before = None
    while any(made.values()) and before != (effects, returned):
        before = dict(effects), dict(returned)
        for function in functions:
            aliases = Aliases(function, effects)
            effects[function.name] = aliases.effects()
            for start, copy, sources, place in _met(aliases, made[function.name], returned):
                if _shows_in(aliases, aliases.stmts[start + 1 :], copy, sources):
                    raise ScriptError(
                        "NumPy may give a view here, but this is a copy, and one of the two arrays "
                        "is written later. Add .copy(), or subscript the original",
                        place,
                    )
                for slot, reached in aliases.returned():
                    if copy in reached and not sources.isdisjoint(function.params):
                        returned.setdefault((function.name, slot), place)


def _met(
    aliases: Aliases, own: list[StandIn], returned: Mapping[tuple[str, Slot], Place]
) -> Iterable[tuple[int, Expr, set[Expr], Place]]:
    """Yield where each stand-in is made or comes back from a call, itself, and its sources."""
    for copy, source, place in own:
        writes = (k for k, stmt in enumerate(aliases.stmts) if copy in aliases.written(stmt))
        if (start := next(writes, None)) is not None:
            yield start, copy, aliases.reached([source]), place
    for start, stmt in enumerate(aliases.stmts):
        for name, args, results in callees(stmt):
            for (giver, slot), place in list(returned.items()):
                if giver == name:
                    yield start, aliases.receiver(results, slot), aliases.reached(args), place


def _shows_in(aliases: Aliases, later: list[Stmt], copy: Expr, sources: set[Expr]) -> bool:
    is_stale = False
    for stmt in later:
        # In a loop, a write comes before the next iteration's reads. In a call, it may come first.
        inside = walk(stmt) if isinstance(stmt, For | While) or callees(stmt) else ()
        is_stale = is_stale or any(aliases.written(each) & sources for each in inside)
        if copy in aliases.written(stmt) or (is_stale and copy in aliases.read(stmt)):
            return True
        is_stale = is_stale or bool(aliases.written(stmt) & sources)
    return False
