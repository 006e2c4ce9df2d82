"""What stays the same throughout one simplification."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from eqsat.egraph.progress import Budget, Trace
from eqsat.ir.costs import Costs

if TYPE_CHECKING:
    from eqsat.egraph.library import Library


class Settings(NamedTuple):
    library: Library
    costs: Costs
    budget: Budget
    trace: Trace
    in_64_bits: bool
