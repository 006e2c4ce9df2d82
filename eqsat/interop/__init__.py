"""Readers and writers of other notations: SymPy, and C."""
