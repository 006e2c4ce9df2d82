"""What a rule is about, which decides how it can be checked."""

from collections.abc import Sequence

from eqsat.ir import DType, postorder
from eqsat.prove.claims import inline_calls
from eqsat.rulefile import Rewrite, Rule, is_declared_call


def typed_rewrites(rule: Rule) -> dict[DType, Sequence[Rewrite]]:
    """The rewrites for each dtype, narrowest first. The reals need looking at only once."""
    dtypes = sorted(rule.domain.dtypes, key=lambda dtype: dtype.bits)
    typed = [(dtype, rule.rewrites(dtype)) for dtype in dtypes if rule.rewrites(dtype)]
    return dict(typed[-1:] if rule.domain.fastmath and not rule.speaks_of_types else typed)


def makes_tensors(rewrite: Rewrite) -> bool:
    """Whether a rule on scalars builds vectors from them, as one about `ramp` does."""
    return any(node.shape for node in postorder([rewrite.left, rewrite.right, *rewrite.conditions]))


def uninterpreted(rewrites: Sequence[Rewrite]) -> str | None:
    terms = [term for r in rewrites for term in (r.left, r.right, *r.conditions)]
    for node in postorder(map(inline_calls, terms)):
        if is_declared_call(node):
            return str(node.attrs[0].name)
    return None
