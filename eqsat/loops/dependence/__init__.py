"""Dependence analysis: which accesses of a loop nest may touch one element, and in what order.

Start with `queries`. It takes its material from `accesses`, and puts its questions to `solver`.
"""
