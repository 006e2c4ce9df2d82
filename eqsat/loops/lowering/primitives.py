"""Rewrites tensor expressions into the few operators that become loops or calls directly."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, const, make, matrices, postorder, tensors
from eqsat.ir.operators import FACTORISING, LAZY
from eqsat.ir.statements import Raise
from eqsat.loops.lowering.arg_extremes import position_of_extreme
from eqsat.loops.lowering.routines import ERRORS, Routines
from eqsat.loops.lowering.totals import in_dtype, reduced, widened

_ALWAYS = const(True)


class Primitives(NamedTuple):
    terms: list[Expr]
    computed_once: list[Expr]  # the nodes that must be stored
    required: dict[Expr, Raise]  # the conditions under which the terms have values


def to_primitives(
    terms: Sequence[Expr], assume: Sequence[Expr], checks: Collection[Expr], fastmath: bool
) -> Primitives:
    """Rewrite linear algebra, argmin, argmax, calls, and reductions in 16-bit floats."""
    new: dict[Expr, Expr] = {}
    computed_once: list[Expr] = []
    # Conditions come last, so that `invertible` finds the verdict of a solve.
    nodes = postorder(sorted(terms, key=lambda term: term.dtype is DType.BOOL and not term.shape))
    routines = Routines(nodes, new, assume, checks, fastmath)
    for old in nodes:
        args = tuple([new[arg] for arg in old.args])
        node = old if args == old.args else old.with_args(args)
        if node.op in ("argmin", "argmax"):
            node = position_of_extreme(node.op, node.args[0], node.attrs[0], computed_once)
        elif node.op == "matmul":
            left, right = map(widened, node.args)
            call = routines.product(old, left, right)
            node = in_dtype(_in_loops(left, right) if call is None else call, node.dtype)
        elif node.op in matrices.DEFINED:
            node = matrices.definition(node)
        elif node.op in FACTORISING:
            node = routines.value(old)
        elif node.op == "reduce":
            node = reduced(node.args[0], *node.attrs)
        elif node.op == "call":
            node = _inlined(node)
        new[old] = node
    required: dict[Expr, Raise] = {}
    if failing := [node for node in nodes if node.op in ERRORS]:
        reached = _when_reached(terms, nodes, new)
        for node in failing:
            verdict = routines.verdict(node)
            is_fine = verdict if reached[node] is _ALWAYS else ~reached[node] | verdict
            required[is_fine] = ERRORS[node.op]
    return Primitives([new[term] for term in terms], computed_once, required)


def _when_reached(
    roots: Sequence[Expr], nodes: Sequence[Expr], new: Mapping[Expr, Expr]
) -> dict[Expr, Expr]:
    """Return the condition under which each node is evaluated, where scalar choices skip some."""
    reached = dict.fromkeys(roots, _ALWAYS)
    for node in reversed(nodes):
        for place, arg in enumerate(node.args):
            condition = reached[node]
            if place and node.op in LAZY and not node.shape:
                test = new[node.args[0]]
                test = test if place == 1 and node.op != "or" else ~test
                condition = test if condition is _ALWAYS else condition & test
            if (other := reached.setdefault(arg, condition)) is not condition:
                is_certain = other is _ALWAYS or condition is _ALWAYS
                reached[arg] = _ALWAYS if is_certain else other | condition
    return reached


def _inlined(call: Expr) -> Expr:
    definition = call.attrs[0].expand(call.args)
    if definition is None:
        raise TypeCheckError(f"{call.attrs[0].name} is uninterpreted, so it cannot be compiled")
    body = definition.rewrite(lambda node: _inlined(node) if node.op == "call" else None)
    return tensors.broadcast_to(body, call.shape)


def _in_loops(left: Expr, right: Expr) -> Expr:
    if right.ndim > 1:
        if left.ndim > 1:
            right = tensors.expand_dims(right, -3)
        left = tensors.expand_dims(left, -1)
    products = make("mul", [left, right])
    return reduced(products, "add", (products.ndim - min(right.ndim, 2),))
