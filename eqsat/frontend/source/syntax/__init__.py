"""Syntax trees. Start with `definitions.py`, which finds one and has it desugared and analysed."""
