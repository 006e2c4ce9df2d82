"""Saturates normal forms.

Each round shows egglog the best term so far and its alternatives, applies the rules that match, and
rebuilds every term on the leaders of its operands. Rebuilding normalises, so what a rule takes out
of a division cancels against the rest of the sum around it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, islice

from eqsat.arith import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.normalize import MAX_HEIGHT
from eqsat.arith.polynomial import Polynomial
from eqsat.arith.terms import (
    CHAINS,
    COMMUTATIVE,
    DIVISIONS,
    LAZY,
    ZERO_TESTS,
    Term,
    weight_of,
)
from eqsat.egraph.graph import EClass, EGraph
from eqsat.egraph.index.patterns import IndexRule, IndexRules, operator_of
from eqsat.egraph.index.shapes import Shape, ShapeSearch, View
from eqsat.egraph.progress import Budget, StopReason, Trace
from eqsat.egraph.templates import Inapplicable, as_term, as_value

MAX_DETOUR = (
    1.5  # how many times its leader's weight an alternative may have, and still be explored
)
MAX_TERMS_FOR_DETOURS = 120
MAX_LINKS_SPLIT = 6
MAX_LINK_PAIRS = 40
_MAX_DEPTH = 3 * MAX_HEIGHT
_HAS_CASES = frozenset(["min", "max", "where", "abs"])


class Saturation:
    """One e-graph of terms that all have a value wherever the input has one."""

    def __init__(self, rules: IndexRules, analysis: Analysis, trace: Trace) -> None:
        self.graph = EGraph[Term](rules.queries, lambda term: term.weight)
        self._rules, self._analysis, self._trace = rules, analysis, trace
        self._ring = analysis.ring
        self._shown: set[Term] = set()
        self._live: set[EClass[Term]] = set()
        # A term that has been rebuilt on better operands leaves its work to the new one.
        self.outdated: set[Term] = set()
        self._refreshed: set[Term] = set()
        self._pieces: dict[Term, list[tuple[Term, Polynomial]]] = {}
        self._link_pairs: dict[Term, list[Term]] = {}
        self._growth: Counter[str] = Counter()
        self._follow_ups: list[Term] = []
        self._detours: list[Term] = []
        self._weighed: set[Term] = set()

    def run(
        self, roots: Sequence[Term], budget: Budget, on_round: Callable[[list[Term]], None]
    ) -> list[Term]:
        """Return the lightest term found for each root."""
        with self.graph:
            best = self._refresh(roots)
            limit = 8 * len(self.graph.classes) + budget.nodes
            reason: StopReason | None = None
            for _ in range(budget.iterations):
                previous, merges = best, self.graph.merges
                self._iterate(best, limit)
                if self.graph.merges > merges:
                    best = self._refresh(best)
                    on_round(best)
                if len(self.graph.classes) > limit:
                    reason = StopReason.NODE_LIMIT
                elif best == previous:
                    reason = self._take_detours()
                else:
                    self._detours = []
                if reason:
                    break
        self._trace.stopped(reason or StopReason.ITERATION_LIMIT, self._growth)
        return best

    def _take_detours(self) -> StopReason | None:
        """With no progress left, give one round to terms a little heavier than their leaders."""
        detours = [
            member
            for eclass in sorted(self._live, key=lambda eclass: eclass.age)
            for member in eclass.members
            if member.weight <= MAX_DETOUR * eclass.leader.weight
            if member not in self.outdated and self._has_unseen_atoms(member)
        ]
        if not detours:
            return StopReason.SATURATED
        if self._detours or len(self.graph.classes) > MAX_TERMS_FOR_DETOURS:
            return StopReason.NO_PROGRESS
        self._detours = detours
        return None

    def _has_unseen_atoms(self, term: Term) -> bool:
        atoms = term.args if term.op == "sum" else [term]
        return any(atom.args and atom not in self._shown for atom in atoms)

    def _iterate(self, best: list[Term], limit: int) -> None:
        self._live.clear()
        for root in best:
            self._explore(root, 0)
        for term in (*self._follow_ups, *self._detours):
            self._live.add(self.graph.class_of(term))
            self._show(term, 0)
        self._follow_ups = []
        self._growth = Counter()
        classes = self.graph.classes
        for query, root, leaders in self.graph.search(self._live):
            values = [as_value(leader) for leader in leaders]
            for rule in self._rules.by_query[query]:
                # Nothing is simpler than a polynomial in the variables, if that is news.
                if classes[root].leader.height or not root.height:
                    self._apply(rule, root, values)
            if len(classes) > limit:
                break

    def _apply(self, rule: IndexRule, root: Term, values: list[object]) -> None:
        for hole in rule.literals:
            if type(values[hole]) is Term:
                return
        for hole, number in rule.numbers:
            if values[hole] != number:
                return
        try:
            for holds in rule.conditions:
                if not holds(values, self._analysis):
                    return
            known = len(self._ring.terms)
            right = as_term(rule.right(values, self._analysis), self._ring)
        except Inapplicable:
            return
        if right.height <= MAX_HEIGHT + 4 and self.graph.class_of(right) is not self.graph.class_of(
            root
        ):
            self._trace.fired[rule.name] += 1
            self._growth[rule.name] += len(self._ring.terms) - known
            self.graph.union(root, right)

    def _explore(self, term: Term, depth: int) -> None:
        """Show egglog a class's leader, and all below it."""
        eclass = self.graph.class_of(term)
        if eclass not in self._live and depth <= _MAX_DEPTH and eclass.leader.value is None:
            self._live.add(eclass)
            self._show(eclass.leader, depth)

    def _show(self, term: Term, depth: int) -> None:
        for arg in _evaluated(term):
            if arg.args or self._analysis.equalities:
                self._explore(arg, depth + 1)
        if term not in self._shown:
            self._shown.add(term)
            if term.op == "sum":
                self._add_sum(term)
            elif term.args:
                self._add_atom(term)
            if self._analysis.equalities:
                self._use_equalities(term)
        for piece, _ in self._pieces.get(term, ()):
            self._live.add(self.graph.class_of(piece))
        for pair in self._link_pairs.get(term, ()):
            self._live.add(self.graph.class_of(pair))

    def _add_sum(self, term: Term) -> None:
        shapes = self._rules.shapes_at(None, term)
        search = ShapeSearch(term, None, self._analysis)
        for shape in shapes:
            for view in search.views(shape):
                piece = term
                if view.rest or view.scale != {(): 1}:
                    piece = self._ring.sum(shape.filled(view.holes))
                    self._pieces.setdefault(term, []).append((piece, view.scale))
                self._add_view(piece, shape, view)

    def _add_view(self, term: Term, shape: Shape, view: View) -> None:
        self.graph.add_node(term, shape, [view.holes[hole] for hole in range(len(shape.kinds))])

    def _add_atom(self, atom: Term) -> None:
        op, args = atom.op, atom.args
        if operator_of(atom) not in self._rules.operators or (
            op in DIVISIONS and args[1].value == 0
        ):
            return
        if op in CHAINS and len(args) > 2:
            self._add_chain(atom)
            return
        self._add_node(atom, args)
        if op in COMMUTATIVE or (op in CHAINS and not atom.is_guarded):
            self._add_node(atom, args[::-1])
        elif op in ("eq", "ne"):
            self._add_node(atom, [self._ring.apply("neg", args)])

    def _add_node(self, atom: Term, args: Sequence[Term]) -> None:
        self.graph.add_node(atom, operator_of(atom), args)
        is_chain = atom.op in CHAINS
        # In a chain, the node with the operands swapped does the second one.
        for position, arg in enumerate(args[:1] if is_chain else args):
            if arg.value is None and not arg.is_bool and not (atom.op in LAZY and arg.is_guarded):
                sibling = args[1 - position] if len(args) == 2 else None
                if shapes := self._rules.shapes_at((atom.op, position), arg):
                    search = ShapeSearch(arg, sibling, self._analysis)
                    for shape in shapes:
                        for view in search.views(shape):
                            self._add_view(arg, shape, view)

    def _add_chain(self, chain: Term) -> None:
        """Show a chain as each link beside the others, and each pair of links as a piece of it."""
        op, links = chain.op, chain.args
        if chain.is_guarded:
            self._add_node(chain, [self._ring.apply(op, links[:-1]), links[-1]])
            return
        is_short = len(links) <= MAX_LINKS_SPLIT
        for link in links if is_short else links[-1:]:
            others = self._ring.apply(op, [other for other in links if other is not link])
            self._add_node(chain, [others, link])
            self._add_node(chain, [link, others])
        pairs = (
            p
            for p in combinations(links, 2)
            if is_short or p[0].support & p[1].support or p[1].value is not None
        )
        self._link_pairs[chain] = [
            self._ring.apply(op, pair) for pair in islice(pairs, MAX_LINK_PAIRS)
        ]
        for pair in self._link_pairs[chain]:
            if pair not in self._shown:
                self._shown.add(pair)
                self._add_atom(pair)

    def _use_equalities(self, term: Term) -> None:
        for other in self._equal_by_facts(term):
            self.graph.union(term, other)
        if term.op in DIVISIONS:
            for other in self._equal_by_facts(term.args[0]):
                self.graph.union(term, self._ring.with_args(term, [other, term.args[1]]))

    def _equal_by_facts(self, term: Term) -> list[Term]:
        ours, found = term.polynomial, []
        for zero in self._analysis.equalities if not term.is_bool else ():
            scales = {
                ours[m] // c: None for m, c in zero.items() if m in ours and m and ours[m] % c == 0
            }
            found += [self._ring.sum(poly.add(ours, zero, -scale)) for scale in scales]
        return found

    def _refresh(self, roots: Iterable[Term]) -> list[Term]:
        """Rebuild the terms under `roots` on the leaders of their operands."""
        self._refreshed.clear()
        best = [self._improved(root, 0) for root in roots]
        if self._restate_facts():
            self._refreshed.clear()
            best = [self._improved(root, 0) for root in best]
        return [self.graph.leader(root) for root in best]

    def _improved(self, term: Term, depth: int) -> Term:
        """Rebuild a class's leader, its new members and those being explored; return the leader."""
        graph, refreshed, weighed = self.graph, self._refreshed, self._weighed
        while True:
            eclass = graph.classes.get(term) or graph.class_of(term)
            member = leader = eclass.leader
            if leader.value is not None or depth > _MAX_DEPTH:
                return leader
            if leader in refreshed:
                for member in eclass.members if leader.args else ():
                    is_active = member not in weighed or (
                        member in self._shown and member not in self.outdated
                    )
                    if is_active and member not in refreshed:
                        break
                else:
                    return leader
            refreshed.add(member)
            weighed.add(member)
            self._rebuild(member, depth)

    def _rebuild(self, term: Term, depth: int) -> None:
        graph, rebuilt = self.graph, term
        evaluated = _evaluated(term)
        args = tuple(
            [
                self._improved(arg, depth + 1)
                if evaluated is term.args or arg in evaluated
                else arg
                for arg in term.args
            ]
        )
        if args != term.args:
            rebuilt = self._ring.with_args(term, args)
            if rebuilt.height > MAX_HEIGHT + 4:
                return
            graph.union(term, rebuilt)
            if rebuilt.weight < term.weight:
                self.outdated.add(term)
            if term in self._detours:
                self._detours.append(rebuilt)
        if term in self._pieces:
            # Its other pieces may fit together too, which simplifying them one by one would hide.
            joined = self._with_better_pieces(term, depth)
            if graph.union(term, joined) and joined.op == "sum" and joined.height:
                self._follow_ups.append(joined)
        elif term in self._link_pairs:
            graph.union(term, self._with_better_links(term, depth))
        if rebuilt is term and (term.op != "sum" or self._may_be_constant(term)):
            low, high = self._analysis.bounds(term)
            if low == high:
                graph.union(term, as_term(bool(low) if term.is_bool else low, self._ring))

    def _may_be_constant(self, term: Term) -> bool:
        """Whether bounding a sum, which is slow, could show more than bounding its atoms did."""
        return bool(self._analysis.equalities) or any(atom.op in _HAS_CASES for atom in term.args)

    def _with_better_pieces(self, term: Term, depth: int) -> Term:
        """Exchange each piece of a sum for the form that leaves the sum lightest, all in one go."""
        total = term.polynomial.copy()
        for piece, scale in self._pieces[term]:
            self._improved(piece, depth + 1)
            taken = poly.multiply(piece.polynomial, scale)
            if all(total.get(monomial) == c for monomial, c in taken.items()):
                changes = [
                    poly.add(self._ring.product(form.polynomial, scale), taken, -1)
                    for form in self.graph.classes[piece].members
                    if form not in self.outdated
                ]
                best = min(changes, key=lambda change: _weight_gained(total, change), default={})
                if _weight_gained(total, best) < 0:
                    poly.add_into(total, best)
        return self._ring.sum(total)

    def _with_better_links(self, chain: Term, depth: int) -> Term:
        links = list(chain.args)
        for pair in self._link_pairs[chain]:
            better = self._improved(pair, depth + 1)
            if better.op != chain.op and all(link in links for link in pair.args):
                links[links.index(pair.args[0])] = better
                links.reverse()
                links.remove(pair.args[1])
                links.reverse()
        return self._ring.apply(chain.op, links)

    def _restate_facts(self) -> bool:
        """Say each fact again of the terms that now lead, or rewriting would lose it."""
        analysis, leader = self._analysis, self.graph.leader
        count = len(analysis.conditions)
        for condition in list(analysis.conditions):
            if condition.op in ZERO_TESTS and count < 200:
                (value,) = condition.args
                atoms = value.args if value.op == "sum" else condition.args
                leaders = tuple([leader(atom) for atom in atoms])
                if leaders != atoms:
                    value = (
                        self._ring.with_args(value, leaders) if value.op == "sum" else leaders[0]
                    )
                    analysis.assume(self._ring.with_args(condition, [value]), is_implied=True)
        return len(analysis.conditions) > count


def _weight_gained(total: Polynomial, change: Polynomial) -> int:
    gained = 0
    for monomial, coefficient in change.items():
        before = total.get(monomial, 0)
        gained += weight_of(monomial, before + coefficient) - weight_of(monomial, before)
    return gained


def _evaluated(term: Term) -> Sequence[Term]:
    """Return the operands that have a value wherever the term has one."""
    if term.op not in LAZY:
        return term.args
    return [arg for position, arg in enumerate(term.args) if not (position and arg.is_guarded)]
