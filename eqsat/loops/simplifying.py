"""Simplifies the compiler's subscripts and loop bounds, with the rules that `simplify` uses.

A reshape reads `x[(i * 8 + j) // 8]` in a loop where `j < 8`. The rules `div_split` and `div_small`
make that `x[i]`.

An e-graph takes milliseconds, and loading egglog takes longer than compiling a small function. So
an index goes there only if a rule is likely to change it, and the answer is remembered. Most
indices are polynomials, and need only the normal form.

The steps that follow have to analyse the result. So it is put back in normal form, and is taken
only if it is easier to analyse, not merely cheaper to compute.
"""

from collections.abc import Collection
from functools import lru_cache
from itertools import combinations

from eqsat import polynomial as poly
from eqsat.arith import ContradictionError, Facts
from eqsat.arith.congruence import Contradiction
from eqsat.arith.overflow import adds_overflow
from eqsat.arith.terms import DIVISIONS, Term, subterms
from eqsat.cache import cached
from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import DType, Expr, make, postorder
from eqsat.loops.indices import ZERO, division_count, is_arithmetic

# Each slice of unknown size clamps the bounds of the one before. Searching such a nest of min and
# max takes tens of milliseconds, and leaves it a nest.
MAX_EXTREMES = 4

# How an operator's right operand has to compare with zero.
DEMANDS = dict.fromkeys(DIVISIONS, "ne") | dict.fromkeys(["lshift", "rshift", "pow"], "ge")


def simplified(index: Expr, facts: Facts) -> Expr:
    """Return an index in normal form, after the rules. One that depends on data stays as it is.

    The normal form regroups sums. That is harmless in an address, where only the total has to fit
    64 bits. A value that the program computes is subject to `adds_overflow` and `hides_error`.
    """
    if not index.args or not is_arithmetic(index):
        return index
    plain = facts.normal_form(index)
    is_polynomial = not any(_is_extreme(n) or n.op in DIVISIONS for n in postorder([plain]))
    if is_polynomial or facts.is_unreachable:
        return plain
    # A bound must come out alike in each sum that has it, or `start + (stop - start)` won't cancel.
    bounds = [n for n in postorder([plain], stop=_is_extreme) if _is_extreme(n) and n is not plain]
    if bounds:
        plain = facts.normal_form(plain.substitute({n: _rewritten(n, facts) for n in bounds}))
    return _rewritten(plain, facts)


def hides_error(old: Expr, new: Expr, facts: Facts, nonzero: Collection[Expr] = ()) -> bool:
    """Whether a zero divisor or a negative count may be lost. To the rules, `x * y // y` is `x`."""

    def demands(root: Expr) -> list[Expr]:
        nodes = [n for n in postorder([root]) if n.op in DEMANDS and n.dtype is DType.INDEX]
        return [make(DEMANDS[n.op], [facts.normal_form(n.args[1]), ZERO]) for n in nodes]

    kept = {*demands(new), *(make("ne", [facts.normal_form(each), ZERO]) for each in nonzero)}
    return not all(demand in kept or facts.holds(demand) for demand in demands(old))


def _is_extreme(node: Expr) -> bool:
    return node.op in ("min", "max")


def _rewritten(index: Expr, facts: Facts) -> Expr:
    if sum(map(_is_extreme, postorder([index]))) > MAX_EXTREMES:
        return index
    try:
        if not any(_may_change(term, facts) for term in subterms([facts.term(index)])):
            return index
        return facts.normal_form(_remembered(index, relevant_conditions(index, facts)))
    except (Contradiction, ContradictionError):  # The index is never computed.
        return index


def relevant_conditions(expr: Expr, facts: Facts) -> tuple[Expr, ...]:
    """Return the conditions that a chain of shared variables links to an expression."""
    names, linked = set(expr.vars), set[Expr]()
    while more := [c for c in facts.conditions if c not in linked and names & c.vars.keys()]:
        linked.update(more)
        names.update(*(condition.vars for condition in more))
    return tuple(condition for condition in facts.conditions if condition in linked)


def facts_about(index: Expr, conditions: tuple[Expr, ...]) -> Facts:
    """Return facts for one e-graph, whose result then depends on nothing that was asked before."""
    return Facts(map(_without_definition, conditions), about=[index])


@lru_cache(maxsize=1024)
def _remembered(index: Expr, conditions: tuple[Expr, ...]) -> Expr:
    """A schedule takes its steps before its kernel is looked up, so these are on the disk too."""
    return cached(("index", index, conditions), lambda: _saturated(index, conditions))


def _saturated(index: Expr, conditions: tuple[Expr, ...]) -> Expr:
    facts = facts_about(index, conditions)
    result = simplify_terms([index], assume=facts, budget=LIGHT_BUDGET).results[0]
    result = facts.normal_form(facts.normal_form(result).rewrite(_offset_inside))
    if not is_arithmetic(result) or _difficulty(result) >= _difficulty(index):
        return index
    # Unlike an address, a dividend must not wrap, and merging divisions can make it far larger.
    dividends = [node.args[0] for node in postorder([result]) if node.op in DIVISIONS]
    return index if adds_overflow([index], dividends, facts) else result


def _offset_inside(node: Expr) -> Expr | None:
    """Spell `min(-i, -8) + 12` as `min(12 - i, 4)`, which is as cheap and shows a tile's size."""
    if node.op not in ("add", "sub") or not _is_extreme(bound := node.args[0]):
        return None
    if node.args[1].op != "const" or bound.args[1].op != "const":
        return None
    return bound.with_args([node.with_args([arg, node.args[1]]) for arg in bound.args])


def _difficulty(index: Expr) -> tuple[int, ...]:
    """Rank equal indices for the analyses of loops, which gain nothing from a saved addition.

    Divisions count first, then min and max, then the uses of variables, in dividends above all.
    """
    uses: dict[Expr, int] = {}
    for node in postorder([index]):
        inside = sum(uses[arg] for arg in node.args)
        uses[node] = (node.op == "var") + inside * (2 if node.op in DIVISIONS else 1)
    return division_count(index), sum(map(_is_extreme, uses)), uses[index]


def _without_definition(condition: Expr) -> Expr:
    """Given `k == i + 1`, the e-graph would write `k`, and hide the counter from later analyses."""
    if condition.op != "eq" or condition.args[0].op != "var":
        return condition
    return make("and", [make("le", condition.args), make("ge", condition.args)])


def _may_change(term: Term, facts: Facts) -> bool:
    """Whether rules are worth trying at the top of a term. A wrong guess is never a wrong index."""
    pairs = list(combinations(term.args, 2))
    if any(x.support & y.support for x, y in pairs):
        return True
    if term.op == "sum" or not pairs:
        return False
    kin = DIVISIONS if term.op in DIVISIONS else [term.op]
    if any(part.op in kin for part in subterms(term.args)):
        return True
    if term.op in DIVISIONS:
        return _may_divide_out(term, facts)
    gaps = [poly.add(x.polynomial, y.polynomial, -1) for x, y in pairs]
    return any(facts.analysis.is_at_least(poly.scaled(gap, s), 0) for gap in gaps for s in (1, -1))


def _may_divide_out(division: Term, facts: Facts) -> bool:
    """Whether this is more than a variable plus a number, divided with an unknown quotient."""
    (dividend, divisor), analysis = division.args, facts.analysis
    scales = list(poly.without_constant(dividend.polynomial).values())
    if scales not in ([1], [-1]) or divisor.value == 1 or analysis.congruences.facts:
        return True
    low, high = analysis.bounds(facts.ring.apply("floordiv", division.args))
    room = poly.add(divisor.polynomial, dividend.polynomial, -1)
    return low == high or analysis.is_at_least(room, 1)
