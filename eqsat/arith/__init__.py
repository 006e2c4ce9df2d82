"""Reasoning about integers without rewriting: the normal form, bounds, congruences and facts."""

from eqsat.arith.facts import ContradictionError, Facts

__all__ = ["ContradictionError", "Facts"]
