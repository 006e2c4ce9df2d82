"""Reasoning about integers without rewriting: the normal form, bounds, congruences and facts.

Start with `facts`, which is what other packages use. `normalize` turns expressions into the normal
forms of `terms`, and `analysis` answers questions about those, with the help of the other modules.
"""

from eqsat.arith.facts import ContradictionError, Facts

__all__ = ["ContradictionError", "Facts"]
