"""Recognises what people write to keep floats in range and accurate, which fastmath must keep.

A *scaled* value, such as `x / m` or `x * 0.5`, and a *centred* one, such as `x - mean`, are told by
their shape. Rewrites that regroup a sum or a product take each of them as one operand.

Two more forms are told by how they are used: a value that is tested for NaN, and the rounding error
`t - s` of a sum `t = s + y`. Real algebra would take all their meaning away, so they are *sealed*:
while the rules run, their operators are calls of functions that no rule knows.
"""

from collections import Counter
from collections.abc import Sequence

from eqsat.ir import Expr, FunctionDef, make, postorder
from eqsat.ir.operators import COMPARISONS, CONVERSIONS, ELEMENTWISE, FLOAT_TESTS, tests_for_nan
from eqsat.ir.walk import rewrite

_MAX_LOOKS = 64  # operands of one sum or product, so that time stays linear
LARGEST_COEFFICIENT = 2.0**16  # a larger factor is there to lift a value out of underflow
_PRODUCTS = frozenset(["mul", "neg", "broadcast_to", "reshape", "transpose"])
_ARITHMETIC = frozenset(["add", "sub", "mul", "truediv", "pow", "neg", "fma"])

_SEALS = {
    op: FunctionDef(f"{op} as written", ("x", "y", "z")[: operator.arity], operator.price)
    for op, operator in ELEMENTWISE.items()
    if op not in ("where", "ldexp", "neg", *CONVERSIONS, *COMPARISONS, *FLOAT_TESTS)
}
_UNSEALED = {function: op for op, function in _SEALS.items()}
FENCE = FunctionDef("computed first", ("x",), 0)  # It gives its operand, and no rule knows that.


def is_scaled(term: Expr) -> bool:
    """Whether a float is a quotient, or a product with a quotient or a scaling literal in it."""
    if not term.dtype.is_float or term.op == "const":
        return False
    return any(map(_scales, _operands(term, _PRODUCTS)))


def _scales(factor: Expr) -> bool:
    if factor.op == "const":
        return not 1 <= abs(factor.value) <= LARGEST_COEFFICIENT
    is_reciprocal = factor.op == "pow" and _is_negative_literal(factor.args[1])
    return is_reciprocal or factor.op == "truediv"


def keeps_its_factors(product: Expr) -> bool:
    """Whether a float product is of a scaled value, or of two products, as `(x*s) * (y*s)` is."""
    if not product.dtype.is_float:
        return False
    factors = [_operands(arg, _PRODUCTS) for arg in product.args]
    if len({*factors[0], *factors[1]}) == 1:  # a power of one value
        return False
    return all(len(each) > 1 for each in factors) or any(map(is_scaled, product.args))


def is_centred(term: Expr) -> bool:
    """Whether a float is a difference with a side that is a plain value, absent from the other.

    So `x - mean` and `x - 1e6` are, and the start `x - x**3 / 6` of a polynomial is not.
    """
    is_shifted = term.op == "add" and any(map(_is_negative_literal, term.args))
    if not term.dtype.is_float or not (term.op == "sub" or is_shifted):
        return False
    return any(
        side.op not in _ARITHMETIC and side.op != "const" and side not in _operands(other)
        for side, other in (term.args, term.args[::-1])
    )


def _is_negative_literal(term: Expr) -> bool:
    return term.op == "const" and term.value < 0


def _operands(term: Expr, through: frozenset[str] = _ARITHMETIC) -> list[Expr]:
    """Return what a nest of these operators is made of, nearest first."""
    found = [term]
    for node in found:
        if node.op in through and len(found) < _MAX_LOOKS:
            found += node.args
    return [node for node in found if node.op not in through]


def sealed(roots: Sequence[Expr]) -> list[Expr]:
    nodes = postorder(roots)
    tests = [node for node in nodes if tests_for_nan(node) or node.op in ("eq", "ne")]
    tested = postorder(arg for test in tests for arg in test.args if arg.dtype.is_float)
    kept = {*tested, *_rounding_errors(roots, nodes)}
    new: dict[Expr, Expr] = {}
    for node in nodes if kept else ():
        args = [new[arg] for arg in node.args]
        if node in kept and node.op in _SEALS and args[0].dtype.is_float:
            new[node] = make("call", args, (_SEALS[node.op],))
        else:
            new[node] = node.with_args(args)
    return [new.get(root, root) for root in roots]


def _rounding_errors(roots: Sequence[Expr], nodes: list[Expr]) -> list[Expr]:
    """Find each result that has an operand taken off it again, and those differences.

    Only a result with another use counts, since its rounding is then part of the answer.
    """
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    return [
        each
        for node in nodes
        if node.op == "sub"
        for result, operand in (node.args, node.args[::-1])
        if result.op in ("add", "sub", "mul") and operand in result.args and uses[result] > 1
        for each in (node, result)
    ]


def unsealed(roots: Sequence[Expr]) -> list[Expr]:
    def opened(node: Expr) -> Expr | None:
        if node.op == "call" and node.attrs[0] is FENCE:
            return node.args[0]
        op = _UNSEALED.get(node.attrs[0]) if node.op == "call" else None
        return make(op, node.args) if op else None

    return list(rewrite(roots, opened))
