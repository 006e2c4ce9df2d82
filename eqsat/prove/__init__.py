"""Decides whether two terms agree: by z3, by exhaustion, or failing those by testing.

Start at `rules.check_rule`. A scalar question becomes a `Claim`, which `decide` settles with
`search` and `smt`. Tensors and functions are only tested: by `tensors` for rules, else by `trials`.
"""
