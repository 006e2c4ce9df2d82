"""Equality saturation in egglog, and extraction of the cheapest terms. Start with `simplifier`.

`saturation` matches, applies and records every rule, on a `graph` that `engine` holds in egglog.
It runs on two kinds of e-graph. That of `index/` holds the normal forms of the integer expressions
that `integer_parts` finds. That of `general/` holds expressions as they are written. `tensor/` has
the rules whose right sides are Python. `scopes` picks the branches that get an e-graph of their
own. `proofs` and `derivation` read back why a result equals its input.
"""

from eqsat.egraph.progress import DEFAULT_BUDGET, LIGHT_BUDGET, Budget
from eqsat.egraph.simplifier import Outcome, simplify_terms

__all__ = ["DEFAULT_BUDGET", "LIGHT_BUDGET", "Budget", "Outcome", "simplify_terms"]
