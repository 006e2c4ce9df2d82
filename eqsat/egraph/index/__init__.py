"""Saturation of integer expressions and conditions, in normal form.

`saturation` runs the rounds: `exposure` shows terms to egglog in the `shapes` that `patterns` ask
for, and `rebuilding` puts the results together. `extraction` then picks terms for `spelling`.
"""
