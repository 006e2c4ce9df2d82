"""Copies that stand in for views which the IR cannot name, such as a diagonal.

A copy does as well as the view until one of the two arrays is written. Code that could then tell
them apart is refused.
"""

from typing import NamedTuple

from eqsat.errors import Place
from eqsat.frontend.source.errors import ScriptError
from eqsat.ir import Expr, postorder
from eqsat.ir.statements import Block, For, Primitive, Stmt, Store, While, walk
from eqsat.ir.views import base_of


class StandIn(NamedTuple):
    """`copy` and `source` are buffers."""

    copy: Expr
    source: Expr
    place: Place

    def check(self, body: Block) -> None:
        stmts = list(walk(body))
        made = next((k for k, stmt in enumerate(stmts) if _written(stmt) is self.copy), None)
        if made is not None and self._shows_in(stmts[made + 1 :]):
            raise ScriptError(
                "NumPy may give a view here, but this is a copy, and one of the two arrays is "
                "written later. Add .copy(), or subscript the original",
                self.place,
            )

    def _shows_in(self, later: list[Stmt]) -> bool:
        is_stale = False
        for stmt in later:
            # In a loop, a write comes before the next iteration's reads.
            inside = walk(stmt) if isinstance(stmt, For | While) else ()
            is_stale = is_stale or any(_written(each) is self.source for each in inside)
            if _written(stmt) is self.copy or (is_stale and self.copy in postorder(stmt.reads)):
                return True
            is_stale = is_stale or _written(stmt) is self.source
        return False


def _written(stmt: Stmt) -> Expr | None:
    match stmt:
        case Store(target) | Primitive("assign", (target, _)):
            return base_of(target)
    return None
