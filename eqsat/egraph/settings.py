"""What stays the same throughout one simplification."""

from typing import NamedTuple

from eqsat.egraph.library import Library
from eqsat.egraph.progress import Budget, Trace
from eqsat.ir.costs import Costs


class Settings(NamedTuple):
    library: Library
    costs: Costs
    budget: Budget
    trace: Trace
    in_64_bits: bool
