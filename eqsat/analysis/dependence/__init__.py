"""Dependence analysis: which accesses of a loop nest may touch one element, and in what order.

Start with `queries`. It takes its material from `accesses`, and puts each question first to the
tests in `quick`. What they leave open goes to isl, in `solver`, which is imported only then.
"""
