"""Simplifies the expressions of statements, under what is known where they stand."""

from functools import lru_cache

from eqsat.arith import Facts
from eqsat.arith.terms import DIVISIONS
from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import DType, Expr, const, fold, make, postorder, var
from eqsat.ir.operators import COMPARISONS, NEGATED_COMPARISONS
from eqsat.ir.views import VIEW_OPERATORS, element_of, is_view
from eqsat.ir.walk import Substitution, taken_operand
from eqsat.loops.indices import ZERO, is_arithmetic, minus, plus, times
from eqsat.loops.simplifying import simplified
from eqsat.passes.simplify.knowledge import MAX_OPERATORS, Knowledge

TRUE, FALSE = const(True), const(False)
_WITHOUT_NEUTRAL = {"add": plus, "sub": minus, "mul": times}


def negation(condition: Expr) -> Expr:
    if condition.op == "not":
        return condition.args[0]
    if condition.op in NEGATED_COMPARISONS and not condition.args[0].dtype.is_float:
        return make(NEGATED_COMPARISONS[condition.op], condition.args)
    return const(not condition.value) if condition.op == "const" else make("not", [condition])


def improved(node: Expr, knowledge: Knowledge) -> Expr:
    """Simplify one operator whose operands are simple already."""
    op, args = node.op, node.args
    if op in ("cast", "float") and args[0].dtype is node.dtype:
        return args[0]
    if op == "wrap_index" and not node.shape:
        return _without_check(node, knowledge)
    if op == "load" and args[0].op in VIEW_OPERATORS and is_view(args[0]) and not node.shape:
        buffer, indices = element_of(args[0], args[1:])
        return make("load", [buffer, *(tidied(index, knowledge) for index in indices)])
    if node.shape or op == "load":
        return node
    if all(arg.op == "const" for arg in args):
        constant = fold(node)
        return node if constant is None else constant
    if op in ("and", "or", "not", "where"):
        return _logical(node, knowledge)
    if op in COMPARISONS and not args[0].dtype.is_float:
        decision = knowledge.decide(node)
        return node if decision is None else const(decision)
    if op in ("cast", "narrow"):
        return _conversion(node, knowledge)
    if node.dtype is not DType.INDEX:
        return node
    if op in ("min", "max", "abs"):
        return _chosen(node, knowledge)
    if op in DIVISIONS:
        return tidied(node, knowledge)
    # The normal form drops a 0 or a 1 too, but only from indices that depend on no data.
    return _WITHOUT_NEUTRAL[op](*args) if op in _WITHOUT_NEUTRAL else node


def _chosen(node: Expr, knowledge: Knowledge) -> Expr:
    """These choose by a comparison, as `where` does, and the facts may decide that comparison.

    The rules would find the same, but nearly every function has such a choice, as in the length of
    a range, and would have to load egglog for it.
    """
    first, last = node.args[0], node.args[-1]
    if node.op == "abs":
        return first if knowledge.at_most(ZERO, first) else node
    for low, high in ((first, last), (last, first)):
        chosen = low if node.op == "min" else high
        if knowledge.at_most(low, high) and not knowledge.hides_error(node, chosen):
            return chosen
    return tidied(node, knowledge)


def _without_check(node: Expr, knowledge: Knowledge) -> Expr:
    index, size = node.args
    if knowledge.at_most(ZERO, index):
        return index if knowledge.decide(make("lt", [index, size])) else node
    from_end = improved(make("add", [size, index]), knowledge)
    is_inside = knowledge.at_most(index, const(-1)) and knowledge.at_most(ZERO, from_end)
    return from_end if is_inside else node


def _logical(node: Expr, knowledge: Knowledge) -> Expr:
    test, *rest = node.args
    if node.op == "not":
        return negation(test)
    if test.op == "const":
        return taken_operand(node.op, node.args)
    if node.op == "where":
        return rest[0] if rest[0] is rest[1] else test if rest == [TRUE, FALSE] else node
    neutral = const(node.op == "and")
    if rest[0].op == "const" or rest[0] is test:
        return test if rest[0] is neutral or rest[0] is test else rest[0]
    return node


def _conversion(node: Expr, knowledge: Knowledge) -> Expr:
    """Skip a step through a type that holds the value exactly."""
    (source,) = node.args
    if source.op not in ("cast", "narrow", "float"):
        return node
    (inner,) = source.args
    widens = source.dtype.is_float and inner.dtype.is_float and source.dtype.bits > inner.dtype.bits
    both_64 = {source.dtype, inner.dtype} == {DType.INDEX, DType.INT64}
    is_exact = widens or (both_64 and node.op == "cast" and node.dtype is not DType.INDEX)
    if inner.dtype is node.dtype and (is_exact or (both_64 and source.op == "narrow")):
        return inner
    return make("cast", [inner], node.attrs) if widens else node


def _count(expr: Expr) -> int:
    return sum(8 if node.op in DIVISIONS else 1 for node in postorder([expr]) if node.args)


def tidied(index: Expr, knowledge: Knowledge) -> Expr:
    """Return the cheapest form of an index that can overflow only where the given one does."""
    if not 1 < len(postorder([index])) <= MAX_OPERATORS or not is_arithmetic(index):
        return index
    # The meanings of its variables tell the rules more, but may make the result longer.
    informed = simplified(knowledge.meaning(index), knowledge.facts)
    best = index
    for form in (Facts().normal_form(index), Substitution(knowledge.originals)(informed)):
        if _count(form) < _count(best) and knowledge.may_replace(index, form):
            best = form
    return best


@lru_cache(maxsize=512)
def _saturated(value: Expr) -> Expr:
    return simplify_terms([value], fastmath=True, budget=LIGHT_BUDGET).results[0]


def with_real_algebra(value: Expr) -> Expr:
    """Simplify float arithmetic as that of real numbers. All else in it is left as it is."""
    if not value.dtype.is_float or value.shape or not 0 < _count(value) <= MAX_OPERATORS:
        return value

    def is_leaf(node: Expr) -> bool:
        return node.op == "load" or not all(a.dtype.is_float and not a.shape for a in node.args)

    leaves = [node for node in postorder([value], stop=is_leaf) if node.args and is_leaf(node)]
    unknowns = {leaf: var(f"operand__{k}__", leaf.dtype) for k, leaf in enumerate(leaves)}
    cheapest = _saturated(value.substitute(unknowns))
    if cheapest.op == "const" and value.vars:
        return value  # `v - v` is there for a test or a rounding error, in a later statement
    return Substitution({unknown: leaf for leaf, unknown in unknowns.items()})(cheapest)
