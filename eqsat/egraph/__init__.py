"""Equality saturation in egglog, and extraction of the cheapest terms. Start with `simplifier`.

Every rule is matched, applied and recorded in `saturation`, on a `graph` that `engine` holds in
egglog. There are two kinds of term to seed and extract: `index/` has the normal forms of the
`integer_parts`, and `general/` expressions as they are written. `tensor/` has the rules whose right
sides are Python. `scopes` picks the branches that get an e-graph of their own. `proofs` and
`derivation` read back why a result equals its input.
"""

from eqsat.egraph.progress import DEFAULT_BUDGET, LIGHT_BUDGET, Budget
from eqsat.egraph.simplifier import Outcome, simplify_terms

__all__ = ["DEFAULT_BUDGET", "LIGHT_BUDGET", "Budget", "Outcome", "simplify_terms"]
