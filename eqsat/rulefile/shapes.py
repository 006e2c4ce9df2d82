"""The shapes for which a tensor rule speaks.

Matrix identities are written with vectors and matrices in mind. Most are false once NumPy stretches
an axis or stacks matrices, so neither the engine nor the checker takes a rule that far.
"""

import ast
from collections.abc import Container, Iterator, Sequence
from itertools import islice, product

from eqsat.ir import ELEMENTWISE, Expr, Shape, postorder, var
from eqsat.rulefile.families import Declared, Family
from eqsat.rulefile.syntax import Phrase

ANY_SIZE = var("_n", bounds=(1, None))  # of each axis, until a tensor rule has a match
_OTHER_RANKS = (1, 3, 4)
_MAX_MIXTURES = 32

# These leave no trace on a scalar, so that `sum(x * y) => sum(x) * sum(y)` would be proved.
_IDLE_ON_SCALARS = frozenset(["T", "transpose", "sum", "prod", "mean", "var", "std", "all", "any"])


def trial_shapes(names: Sequence[str]) -> Iterator[dict[str, Shape]]:
    """The shapes on which to type a tensor rule: squares, then vectors for small letters."""
    choices = [(2,) if name[0].isupper() else (2, 1) for name in names]
    uniform = [[rank] * len(names) for rank in _OTHER_RANKS]
    for ranks in (*islice(product(*choices), _MAX_MIXTURES), *uniform):
        yield {name: (ANY_SIZE,) * rank for name, rank in zip(names, ranks, strict=True)}


def check_shapes(
    phrase: Phrase, side: Expr, is_tensor: bool, functions: Container[str], declared: Declared
) -> None:
    """Refuse a side of a rule that would not mean, for shapes, what it seems to."""
    sizes = [size for node in postorder([side]) for size in node.shape]
    for size in sizes:
        if isinstance(size, Expr) and size.vars.keys() - {ANY_SIZE.name}:
            raise phrase.error(f"a size in a rule must be a number, not {size}")
    if is_tensor or sizes:
        return
    for node in ast.walk(phrase.tree):
        match node:
            case ast.Call(ast.Name(name)) if isinstance(family := declared.get(name), Family):
                meant = family.members(name)
            case ast.Call(ast.Name(name)) | ast.Attribute(_, name):
                meant = [name]
            case _:
                continue
        if any(each in _IDLE_ON_SCALARS and each not in functions for each in meant):
            cause = f"{name} needs a tensor; put the rule under [tensor] or [tensor fastmath]"
            raise phrase.part(node).error(cause)


def shape_objection(left: Expr, right: Expr) -> str | None:
    """Say why a rule does not apply to the shapes for which these sides were typed."""
    nodes = postorder([left, right])
    stretchable = _meant_to_stretch(nodes)
    for node in nodes:
        if node.op == "var" and node.name[0].isupper() and not node.shape:
            return f"{node} has a capital, so it does not match a scalar"
        if node.op in ELEMENTWISE or node.op == "call":
            if any(arg.shape != node.shape and arg not in stretchable for arg in node.args):
                return f"the operands of {node} differ in shape"
        elif node.op in ("matmul", "diagonal") and any(arg.ndim > 2 for arg in node.args):
            return f"an operand of {node} has more than two axes"
    products = [node.args for node in nodes if node.op == "matmul"]
    for first, _ in products:
        if first.ndim == 1 and any(first is second for _, second in products):
            return f"the vector {first} would be both a row and a column"
    return None


def _meant_to_stretch(nodes: list[Expr]) -> set[Expr]:
    """Scalars, and what the rule itself gives axes of length one, as `keepdims` and `outer` do."""
    found: set[Expr] = set()
    for node in nodes:
        inherits = node.op in ELEMENTWISE and found.issuperset(node.args)
        if not node.shape or node.op == "reshape" or inherits:
            found.add(node)
    return found
