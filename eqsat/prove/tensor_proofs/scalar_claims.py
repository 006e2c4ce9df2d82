"""Hands an elementwise claim to the prover of scalars, which knows bits and rounding.

`(A @ B) & (A @ B) == A @ B` holds because `x & x == x` does.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from eqsat.ir import ELEMENTWISE, Expr, make, postorder, var
from eqsat.ir.operators import can_fail
from eqsat.prove.claims import Claim
from eqsat.prove.decide import decide
from eqsat.prove.definedness import has_value
from eqsat.prove.verdicts import Status


def _is_leaf(node: Expr) -> bool:
    return node.op not in ELEMENTWISE and node.op != "broadcast_to"


def holds_of_scalars(
    left: Expr,
    right: Expr,
    assumptions: Sequence[Expr],
    is_defined: Callable[[Expr], bool],
    real: bool,
    effort: float,
) -> bool:
    nodes = postorder([left, right], stop=_is_leaf)
    leaves = [node for node in nodes if _is_leaf(node) and node.op != "const"]
    if left.shape != right.shape or not all(x.op == "var" or is_defined(x) for x in leaves):
        return False
    if any(node.op == "call" for node in leaves):
        return False
    if real and any(x.op != "var" for x in leaves):
        return False  # It may not be a real number.
    # A node that can fail does so for any element, even one that `where` drops.
    if any(can_fail(node) and not is_defined(node) for node in nodes):
        return False
    scalars: dict[Expr, Expr] = {}
    for node in nodes:
        if node.op == "const":
            scalars[node] = node
        elif _is_leaf(node):
            bounds = node.bounds if node.op == "var" and node.bounds != (None, None) else None
            scalars[node] = var(f"x{len(scalars)}", node.dtype, bounds=bounds)
        else:
            args = [scalars[arg] for arg in node.args]
            scalars[node] = (
                args[0] if node.op == "broadcast_to" else make(node.op, args, node.attrs)
            )
    named = {node: scalars[node] for node in leaves if node.op == "var" and not node.shape}
    facts = [
        fact.substitute(named)
        for fact in assumptions
        if all(x in named or x.op == "const" or x.op in ELEMENTWISE for x in postorder([fact]))
    ]
    return _holds(scalars[left], scalars[right], tuple(facts), real, effort)


@lru_cache(maxsize=256)
def _holds(left: Expr, right: Expr, facts: tuple[Expr, ...], real: bool, effort: float) -> bool:
    premises = [each for fact in facts for each in (has_value(fact, {}, real), fact)]
    claim = Claim(left, right, (*premises, has_value(left, {}, real)), real)
    return decide(claim, effort).status is Status.PROVED
