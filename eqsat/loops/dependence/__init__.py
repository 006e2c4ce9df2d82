"""Dependence analysis: which accesses of a loop nest may touch one element, and in what order."""
