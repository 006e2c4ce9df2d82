"""Equality saturation in egglog, and extraction of the cheapest terms."""

from eqsat.egraph.cost import DEFAULT_COSTS, Costs
from eqsat.egraph.progress import DEFAULT_BUDGET, LIGHT_BUDGET, Budget
from eqsat.egraph.simplifier import Outcome, simplify_terms

__all__ = [
    "DEFAULT_BUDGET",
    "DEFAULT_COSTS",
    "LIGHT_BUDGET",
    "Budget",
    "Costs",
    "Outcome",
    "simplify_terms",
]
