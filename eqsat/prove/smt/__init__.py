"""Encodes scalar terms for z3. Start at `solver`. Nothing outside this package imports z3."""
