"""Equality saturation in egglog, and extraction of the cheapest terms.

Start with `simplifier`. It hands integers to `index/` by way of `islands`, everything else to
`general/`, and branches to `scopes`. Both kinds of e-graph are a `graph`, which `engine` holds in
egglog and `ownership` frees. `tensor/` has the rules that are written in Python.
"""

from eqsat.egraph.progress import DEFAULT_BUDGET, LIGHT_BUDGET, Budget
from eqsat.egraph.simplifier import Outcome, simplify_terms
from eqsat.ir.costs import DEFAULT_COSTS, Costs

__all__ = [
    "DEFAULT_BUDGET",
    "DEFAULT_COSTS",
    "LIGHT_BUDGET",
    "Budget",
    "Costs",
    "Outcome",
    "simplify_terms",
]
