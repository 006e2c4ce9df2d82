"""Finds the integer expressions and conditions within larger ones, and simplifies them together."""

from collections.abc import Callable, Sequence

from eqsat.arith import Facts
from eqsat.arith import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.normalize import WHOLE_DTYPES
from eqsat.arith.terms import Term, subterms
from eqsat.egraph.index.circuit import Circuit
from eqsat.egraph.index.extraction import Extraction
from eqsat.egraph.index.saturation import Saturation
from eqsat.egraph.index.spelling import Spelling
from eqsat.egraph.scopes import evaluated_operands
from eqsat.egraph.settings import Settings
from eqsat.egraph.snapshot import snapshot_of_terms
from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, make, postorder, substitute

MAX_SATURATED_APART = 200
MAX_JUDGED_APART = 64


class Islands:
    """The largest parts of `roots` that have a normal form. Their leaves may hold further ones."""

    def __init__(self, roots: Sequence[Expr], facts: Facts, settings: Settings) -> None:
        self._roots, self._facts, self._settings = roots, facts, settings
        self._circuit = Circuit(settings.costs)
        self._terms: dict[Expr, Term] = {}
        self._leaves: dict[Expr, list[Expr]] = {}
        self._find()

    def _find(self) -> None:
        pending, seen = list(reversed(self._roots)), set()
        while pending:
            node = pending.pop()
            if node in seen or not (node.args or self._is_pinned(node)):
                continue
            seen.add(node)
            term = self._facts.term(node) if node.dtype in WHOLE_DTYPES else None
            if term is None or (node.args and term.op == "leaf" and term.attrs[0] is node):
                pending += reversed(evaluated_operands(node, self._facts))
                continue
            leaves = [t for t in subterms([term]) if t.op == "leaf" and not t.is_guarded]
            self._terms[node] = term
            self._leaves[node] = [leaf.attrs[0] for leaf in leaves if leaf.attrs[0].args]
            pending += self._leaves[node]

    def _is_pinned(self, leaf: Expr) -> bool:
        """Whether this is a variable to which the facts leave one value."""
        if leaf.op != "var" or leaf.dtype not in WHOLE_DTYPES or leaf.shape:
            return False
        low, high = self._facts.analysis.bounds(self._facts.term(leaf))
        return bool(low == high)

    def simplified(self, on_round: Callable[[list[Expr], int], None] | None) -> list[Expr]:
        """Return the roots with their islands simplified, or as they are if that saves nothing."""
        if not self._terms:
            return list(self._roots)
        best: dict[Expr, Term] = dict(self._terms)
        groups = self._groups()
        for group in groups[:MAX_SATURATED_APART]:
            spelling = self._saturate(group, best, is_alone=len(groups) == 1, on_round=on_round)
        if len(groups) > 1:
            spelling = self._spelled(best)
        results = self._expressions(best, spelling)
        costs = self._settings.costs
        candidates = [list(self._roots), self._placed(results)]
        if 1 < len(results) <= MAX_JUDGED_APART:
            gains = {old: new for old, new in results.items() if costs.of([new]) < costs.of([old])}
            candidates.append(self._placed(gains))
        return costs.cheapest(*candidates)

    def _groups(self) -> list[list[Expr]]:
        """One result of a list must not come to fail because another one can."""
        if len(self._roots) == 1:
            return [list(self._terms)]
        failing = {island: None for island in self._terms if self._facts.can_fail(island)}
        total = [island for island in self._terms if island not in failing]
        return [total] * bool(total) + [[island] for island in failing]

    def _saturate(
        self,
        group: list[Expr],
        best: dict[Expr, Term],
        is_alone: bool,
        on_round: Callable[[list[Expr], int], None] | None,
    ) -> Spelling:
        facts, settings = self._facts, self._settings
        analysis = facts.analysis if is_alone else Analysis(facts.ring, facts.analysis)
        saturation = Saturation(settings.library.index, analysis, settings.budget, settings.trace)

        def report(terms: list[Term]) -> None:
            if on_round:
                current = best | dict(zip(group, terms, strict=True))
                placed = self._placed(self._expressions(current, self._spelled(current)))
                on_round(placed, len(saturation.graph.classes))

        leaders = saturation.run([best[island] for island in group], report)
        extraction = Extraction(saturation.graph, self._circuit, facts.ring, settings.costs)
        cheapest, spelling = extraction.cheapest(leaders)
        if on_round:
            settings.trace.offer(snapshot_of_terms(saturation.graph, leaders, cheapest))
        best.update(zip(group, cheapest, strict=True))
        return spelling

    def _spelled(self, terms: dict[Expr, Term]) -> Spelling:
        return Spelling(list(terms.values()), self._circuit, self._facts.ring, self._settings.costs)

    def _expressions(self, terms: dict[Expr, Term], spelling: Spelling) -> dict[Expr, Expr]:
        """Return the new form of each island for which it can be written in the island's dtype."""
        results = {}
        for (island, term), gate in zip(terms.items(), spelling.gates, strict=True):
            dtype = DType.INDEX if island.dtype is DType.BOOL else island.dtype
            try:
                result, is_wrapping = self._circuit.expression(gate, dtype)
                if result.dtype is island.dtype and (not is_wrapping or self._means(result, term)):
                    results[island] = (
                        make("broadcast_to", [result], (island.shape,)) if island.shape else result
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
        if all(root in results and not self._leaves[root] for root in self._roots):
            return [results[root] for root in self._roots]
        new: dict[Expr, Expr] = {}
        for node in postorder(self._roots):
            if node in results:
                changed = {
                    leaf: new[leaf]
                    for leaf in self._leaves[node]
                    if new.get(leaf, leaf) is not leaf
                }
                new[node] = substitute([results[node]], changed)[0] if changed else results[node]
            else:
                args = [new[arg] for arg in node.args]
                new[node] = node.with_args(args)
        return [new[root] for root in self._roots]
