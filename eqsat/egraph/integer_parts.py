"""Finds the integer expressions and conditions within larger ones, and simplifies them together.

In `A[i // 4 * 4 + i % 4] * float(n + n - n)` those *parts* are the subscript and the operand of
`float`. Each is put into normal form, they share one e-graph, and what is extracted takes their
places. A part may hold others: a load of an integer is a leaf of its normal form, with subscripts.
"""

from collections.abc import Callable, Iterable
from functools import partial

from eqsat import polynomial as poly
from eqsat.arith import Facts
from eqsat.arith.normalize import WHOLE_DTYPES
from eqsat.arith.overflow import overflowing
from eqsat.arith.terms import Term, subterms
from eqsat.egraph.derivation import Attempts
from eqsat.egraph.index.circuit import Circuit
from eqsat.egraph.index.extraction import Extraction
from eqsat.egraph.index.saturation import IndexSaturation
from eqsat.egraph.index.spelling import Spelling
from eqsat.egraph.proofs import NORMAL_FORM, Chain, Link
from eqsat.egraph.scopes import evaluated_operands
from eqsat.egraph.settings import Settings
from eqsat.egraph.snapshot import snapshot_of_terms
from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, make, postorder

MAX_SATURATED_APART = 200
MAX_JUDGED_APART = 64
MAX_DESCENTS = 6

OnRound = Callable[[list[Expr], int], None]


def with_simple_integers(
    roots: list[Expr],
    facts: Facts,
    settings: Settings,
    attempts: Attempts,
    on_round: OnRound | None,
) -> list[Expr]:
    """Return the roots with their integer parts simplified, or as they are if that saves nothing.

    A part whose simplest form could overflow keeps its operator, and its operands are tried next.
    """
    kept: set[Expr] = set()
    for _ in range(MAX_DESCENTS):
        parts = _Parts(roots, facts, settings, kept)
        results = parts.simplified(on_round)
        if results == roots:
            break
        unsafe = overflowing(roots, results, parts.forms, facts, settings.in_64_bits)
        if not unsafe:
            attempts.note(roots, results, parts.chain)
            return results
        kept.update(parts.ending_up_in(unsafe))
    return roots


class _Parts:
    """The largest parts of `roots` that have a normal form, apart from those that are `kept`."""

    def __init__(self, roots: list[Expr], facts: Facts, settings: Settings, kept: set[Expr]):
        self._roots, self._facts, self._settings, self._kept = roots, facts, settings, kept
        self._circuit = Circuit(settings.costs)
        self._terms: dict[Expr, Term] = {}
        self._results: dict[Expr, Expr] = {}
        self._compound_leaves: set[Expr] = set()
        self._searches: list[tuple[list[Expr], Callable[[], Chain]]] = []
        self._find()

    def _find(self) -> None:
        pending, seen, inner = self._roots[::-1], set(), set[Term]()
        while pending:
            node = pending.pop()
            if node in seen or not (node.args or self._is_pinned(node)):
                continue
            seen.add(node)
            is_whole = node.dtype in WHOLE_DTYPES and node not in self._kept
            term = self._facts.term(node) if is_whole else None
            is_opaque = (
                term is not None and node.args and term.op == "leaf" and term.attrs[0] is node
            )
            if term is None or (is_opaque and not self._is_pinned(node)):
                pending += reversed(evaluated_operands(node, self._facts))
                continue
            self._terms[node] = term
            inner.update(below := subterms([term], known=inner))
            leaves = [each.attrs[0] for each in below if each.op == "leaf" and not each.is_guarded]
            pending += (compound := [leaf for leaf in leaves if leaf.args])
            self._compound_leaves.update(compound)

    def forms(self) -> dict[Expr, Expr]:
        """Return what `simplified` has made of each node."""
        return self._rebuilt(self._results)

    def ending_up_in(self, nodes: set[Expr]) -> list[Expr]:
        """Return the parts that have changed into one of these nodes."""
        new = self.forms()
        return [old for old, result in self._results.items() if result != old and new[old] in nodes]

    def _is_pinned(self, leaf: Expr) -> bool:
        """Whether this is a variable or a condition to which the facts leave one value."""
        may_be = leaf.op == "var" or (leaf.args and leaf.dtype is DType.BOOL)
        if not may_be or leaf.dtype not in WHOLE_DTYPES or leaf.shape:
            return False
        low, high = self._facts.analysis.bounds(self._facts.term(leaf))
        return bool(low == high)

    def simplified(self, on_round: OnRound | None) -> list[Expr]:
        if not self._terms:
            return self._placed({}) if self._kept else self._roots
        best: dict[Expr, Term] = dict(self._terms)
        groups = self._groups()
        for group in groups[:MAX_SATURATED_APART]:
            spelling = self._saturate(group, best, is_alone=len(groups) == 1, on_round=on_round)
        if len(groups) > 1:
            spelling = self._spelled(best)
        results, costs = self._expressions(best, spelling), self._settings.costs
        choices = [results]
        if 1 < len(results) <= MAX_JUDGED_APART:
            choices.append(
                {old: new for old, new in results.items() if costs.of([new]) < costs.of([old])}
            )
        placed = [self._placed(choice) for choice in choices]
        cheapest = costs.cheapest(self._roots, *placed)
        if cheapest in placed:
            self._results = choices[placed.index(cheapest)]
        return cheapest

    def _groups(self) -> list[list[Expr]]:
        """One result of a list must not come to fail because another one can."""
        if len(self._roots) == 1:
            return [list(self._terms)]
        failing = {part: None for part in self._terms if self._facts.can_fail(part)}
        total = [part for part in self._terms if part not in failing]
        return [total] * bool(total) + [[part] for part in failing]

    def _saturate(
        self,
        group: list[Expr],
        best: dict[Expr, Term],
        is_alone: bool,
        on_round: OnRound | None,
    ) -> Spelling:
        facts, settings = self._facts if is_alone else Facts(outer=self._facts), self._settings
        saturation = IndexSaturation(facts, settings)
        graph, start = saturation.graph, [best[part] for part in group]

        def report(terms: list[Term]) -> None:
            if on_round:
                current = best | dict(zip(group, terms, strict=True))
                on_round(self._whole(current, current), len(graph.classes))

        leaders = saturation.run(start, report)
        extraction = Extraction(graph, self._circuit, facts.ring, settings.costs)
        cheapest, spelling = extraction.cheapest(leaders)

        def chain() -> Chain:
            proofs = saturation.proofs
            return proofs.chain(list, start, leaders) + extraction.chain(proofs)

        self._searches.append((group, chain))
        if on_round:
            settings.trace.offer(snapshot_of_terms(graph, leaders, cheapest))
        best.update(zip(group, cheapest, strict=True))
        return spelling

    def chain(self) -> Chain:
        """The steps of each search, as whole expressions in which the changed parts are spelled."""
        terms = dict(self._terms)
        whole = partial(self._whole, terms, self._results)
        steps = [Link(NORMAL_FORM, whole())]
        for group, chain in self._searches:
            for link in chain():
                terms.update(zip(group, link.term, strict=True))
                steps.append(link._replace(term=whole()))
        return steps

    def _whole(self, terms: dict[Expr, Term], parts: Iterable[Expr]) -> list[Expr]:
        results = self._expressions(terms, self._spelled(terms))
        return self._placed({part: results[part] for part in parts if part in results})

    def _spelled(self, terms: dict[Expr, Term]) -> Spelling:
        return Spelling(list(terms.values()), self._circuit, self._facts.ring, self._settings.costs)

    def _expressions(self, terms: dict[Expr, Term], spelling: Spelling) -> dict[Expr, Expr]:
        """Return the new form of each part for which it can be written in the part's dtype."""
        results = {}
        for (part, term), gate in zip(terms.items(), spelling.gates, strict=True):
            dtype = DType.INDEX if part.dtype is DType.BOOL else part.dtype
            try:
                result, is_wrapping = self._circuit.expression(gate, dtype)
                if result.dtype is part.dtype and (not is_wrapping or self._means(result, term)):
                    results[part] = (
                        make("broadcast_to", [result], (part.shape,)) if part.shape else result
                    )
            except TypeCheckError:
                continue  # it mixes the dtypes or the shapes of two comparisons
        return results

    def _means(self, result: Expr, term: Term) -> bool:
        """Whether the spelling of a term wraps nowhere that matters."""
        found = self._facts.term(result)
        if not result.dtype.is_integer:
            return found is term
        difference = poly.add(found.polynomial, term.polynomial, -1)
        return all(
            coefficient % (1 << result.dtype.bits) == 0 for coefficient in difference.values()
        )

    def _placed(self, results: dict[Expr, Expr]) -> list[Expr]:
        is_flat = not self._compound_leaves and all(root in results for root in self._roots)
        new = results if is_flat else self._rebuilt(results)
        return [new[root] for root in self._roots]

    def _rebuilt(self, results: dict[Expr, Expr]) -> dict[Expr, Expr]:
        """Return each node's new form. Within a result, only the leaves take theirs."""
        new: dict[Expr, Expr] = {}
        within: dict[Expr, Expr] = {}
        for node in postorder(self._roots):
            if node in results:
                for inner in postorder([results[node]], stop=within.__contains__):
                    if inner not in within:
                        within[inner] = inner.with_args([within[arg] for arg in inner.args])
                new[node] = within[results[node]]
            elif node in self._kept and (operand := self._equal_operand(node)) is not None:
                new[node] = new[operand]
            else:
                new[node] = node.with_args([new[arg] for arg in node.args])
            if node in self._compound_leaves:
                within[node] = new[node]
        return new

    def _equal_operand(self, node: Expr) -> Expr | None:
        """Return the operand that a node is equal to, as `x + 0` is."""
        alike = [arg for arg in node.args if (arg.dtype, arg.shape) == (node.dtype, node.shape)]
        return next((arg for arg in alike if self._facts.term(arg) is self._facts.term(node)), None)
