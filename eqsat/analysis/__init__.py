"""Analyses of memory, for `loops` and `passes` alike. None of them changes a function.

`aliasing` says whether two buffers may share memory. Where arrays are swapped through references it
asks `references`, which follows the order of assignments. `dependence/` builds on both, and says
whether two accesses may touch the same element.

`flows` answers another question, for the front end: not whether two names overlap in one function,
but which parameters a value may come from, through lists, tuples and calls.
"""
