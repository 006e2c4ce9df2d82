"""Decides whether two terms agree: by z3, by exhaustion, or failing those by testing.

Start at `rules.check_rule`. A scalar question becomes a `Claim`, which `decide` settles with
`search` and `smt`. `tensor_proofs` proves tensors equal, and `tensors` tests rules about them.
`inquiry` answers `eqsat.equivalent`: it runs `sides` in `trials` on `inputs`, with `judging` to say
what differs, and has `term_proofs` prove their terms, which `traced` gets for functions.
"""
