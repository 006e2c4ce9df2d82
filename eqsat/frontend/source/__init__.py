"""Compiles the source of a Python function into a module, for given kinds of arguments."""
