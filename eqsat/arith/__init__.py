"""Reasoning about integers without rewriting: the normal form, bounds, congruences and facts.

Start with `facts`, which is what other packages use. `normalize` turns expressions into the normal
forms of `terms`, and `analysis` answers questions about those, with the help of the other modules.
`overflow` tells whether one form of an index can leave 64 bits where another does not.
"""

from eqsat.arith.facts import ContradictionError, Facts

__all__ = ["ContradictionError", "Facts"]
