"""Proves tensors equal for every size, by comparing one element of each at an unknown index.

`elements` writes that element as a scalar term (`terms`, `scalars`, `folds`). `comparing` shows two
such terms equal, with `sums` for reductions and z3 for the rest (`solving`, `facts`). `matrices`
and `contraction` add linear algebra, and `prover` joins them. `rules` proves a rule by proving
each of its `instances`. Nothing here uses a rule or the simplifier.
"""

from collections.abc import Sequence

from eqsat.ir import Expr
from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs.prover import Proof
from eqsat.prove.verdicts import Status, Verdict


def prove_tensors(
    left: Expr, right: Expr, assumptions: Sequence[Expr] = (), fastmath: bool = False
) -> Verdict | None:
    """Prove that `right` has the value of `left` wherever that has one. None refutes nothing."""
    if not Proof(fastmath, Session()).shows(left, right, assumptions):
        return None
    return Verdict(Status.PROVED, "element by element" + (", over the reals" if fastmath else ""))
