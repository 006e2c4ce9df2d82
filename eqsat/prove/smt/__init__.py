"""Encodes scalar terms for z3. Nothing outside this package imports z3."""
