"""Picks the cheapest terms in a saturated e-graph, counting each shared subterm once.

The leaders are the cheapest as trees. But beside `x // 7`, the remainder `x % 7` is cheaper as
`x - x // 7 * 7`, which no leader is. So from the leaders, a best-first search tries the
e-graph's equations one at a time, each throughout the whole result.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith.terms import Polynomial, Ring, Term, subterms
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.circuit import Circuit
from eqsat.egraph.index.spelling import Spelling
from eqsat.egraph.proofs import Chain, Proofs
from eqsat.ir.costs import Costs

MAX_TRIALS = 100
# In proportion to a result's cost: how many terms a move may add to its sums, and how much dearer
# than the best a candidate may be if the search is to go on from it.
_LONGER, _DEARER = 0.1, 1.05
_CHEAP = 2  # Shorter sums can make up for new atoms of this price.
_MAX_FORMS = 8
_TRIAL_WORK = 3000  # in subterms and factorings: the larger the result, the fewer the trials


class Move(NamedTuple):
    """`multiple * atom` equals `replacement`."""

    atom: Term
    multiple: int
    replacement: Term


Path = Sequence[tuple[list[Term], Move]]  # Moves, each with the terms to which it was applied.


class _Candidate(NamedTuple):
    roots: list[Term]
    parts: dict[Term, None]
    spelling: Spelling
    made: Path
    untried: Iterator[Move]


class Extraction:
    def __init__(self, graph: EGraph[Term], circuit: Circuit, ring: Ring, costs: Costs) -> None:
        self._graph, self._circuit, self._ring, self._costs = graph, circuit, ring, costs
        self._inside: dict[Term, frozenset[Term]] = {}
        self._known_moves: dict[Term, list[Move]] = {}
        self._equations: dict[Move, tuple[Term, Term, int]] = {}
        self._made: Path = ()
        self._holders: dict[Term, list[Term]] = {}  # of each atom, the terms with other forms
        for term, eclass in graph.classes.items():
            if len(eclass.members) > 1 and eclass.leader.value is None:
                # A variable is free, so only an assumed equality gives a reason to replace one.
                has_equality = not term.height and sum(not x.height for x in eclass.members) > 1
                for atom in term.args if term.op == "sum" else [term]:
                    if atom.args or has_equality:
                        self._holders.setdefault(atom, []).append(term)

    def cheapest(self, roots: list[Term]) -> tuple[list[Term], Spelling]:
        """Go on from each candidate that is near the best, as a move may pay only after another."""
        best = self._candidate(roots, subterms(roots), ())
        queue, seen = [(best.spelling.cost, 0, best)], {tuple(roots)}
        trials = min(MAX_TRIALS, _TRIAL_WORK // (len(best.parts) + best.spelling.factorings))
        while queue and len(seen) <= trials and queue[0][0] <= best.spelling.cost * _DEARER:
            old = queue[0][-1]
            if (move := next(old.untried, None)) is None:
                heapq.heappop(queue)
            elif tuple(moved := self._applied(move, old.roots)) not in seen:
                seen.add(tuple(moved))
                if self._may_save(old, parts := subterms(moved)):
                    new = self._candidate(moved, parts, (*old.made, (old.roots, move)))
                    heapq.heappush(queue, (new.spelling.cost, len(seen), new))
                    best = new if new.spelling.cost < best.spelling.cost else best
        self._made = best.made
        return best.roots, best.spelling

    def _may_save(self, old: _Candidate, parts: dict[Term, None]) -> bool:
        """Spelling is slow, and seldom makes up for another division or for much longer sums."""
        added = self._price(parts) - self._price(old.parts)
        longer = _addends(parts) - _addends(old.parts)
        return added < 0 or (
            added <= _CHEAP and added + longer <= max(1, _LONGER * old.spelling.cost)
        )

    def _candidate(self, roots: list[Term], parts: dict[Term, None], made: Path) -> _Candidate:
        spelling = Spelling(roots, self._circuit, self._ring, self._costs)
        return _Candidate(roots, parts, spelling, made, self._promising(parts))

    def chain(self, proofs: Proofs) -> Chain:
        """The steps of the moves that were made, each by way of the equation behind it."""
        chain: Chain = []
        for roots, move in self._made:
            holder, other, _ = self._equations[move]
            chain += proofs.chain(partial(self._part_way, roots, move), [holder], [other])
        return chain

    def _part_way(self, roots: list[Term], move: Move, forms: Sequence[Term]) -> list[Term]:
        holder, _, sign = self._equations[move]
        if holder is move.atom:
            return self._applied(move._replace(replacement=forms[0]), roots)
        zero = poly.add(holder.polynomial, forms[0].polynomial, -1)
        replacement = self._ring.sum(poly.add({(move.atom,): move.multiple}, zero, -sign))
        return self._applied(move._replace(replacement=replacement), roots)

    def _promising(self, present: dict[Term, None]) -> Iterator[Move]:
        """Yield the moves whose new atoms cost little more than those that go, the best first."""
        rated: list[tuple[float, int, int, Move]] = []
        for atom in filter(self._holders.__contains__, present):
            for move in self._moves(atom):
                before, after = self._atoms_in(atom), self._atoms_in(move.replacement)
                if atom not in after:
                    new, old = after.difference(present), before - after
                    change = self._price(new) - self._price(old)
                    # `trunc_div(x, 4)` for `x // 4` is a tie, and only in a nest does it lead on.
                    is_twin = atom.height == 1 and move.replacement.args == atom.args
                    if change < 0 or (change <= _CHEAP and not is_twin):
                        change += _addends(new) - _addends(old)
                        rated.append((change, move.replacement.weight, len(rated), move))
        yield from (move for *_, move in sorted(rated))

    def _moves(self, atom: Term) -> list[Move]:
        if atom not in self._known_moves:
            holders = sorted(self._holders.get(atom, ()), key=lambda term: term.weight)
            moves = [move for holder in holders[:_MAX_FORMS] for move in self._by(holder, atom)]
            self._known_moves[atom] = list(dict.fromkeys(moves))
        return self._known_moves[atom]

    def _by(self, holder: Term, atom: Term) -> Iterator[Move]:
        """Solve each equation between `holder` and another term of its class for the atom."""
        others = [term for term in self._graph.classes[holder].members if term is not holder]
        for other in sorted(others, key=lambda term: term.weight)[:_MAX_FORMS]:
            if holder is atom:
                yield self._noted(Move(atom, 1, other), holder, other, 1)
            elif atom.args or holder.height == other.height == 0:
                zero = poly.add(holder.polynomial, other.polynomial, -1)
                if multiple := zero.pop((atom,), 0):
                    sign = 1 if multiple > 0 else -1
                    move = Move(atom, abs(multiple), self._ring.sum(poly.scaled(zero, -sign)))
                    yield self._noted(move, holder, other, sign)

    def _noted(self, move: Move, holder: Term, other: Term, sign: int) -> Move:
        self._equations.setdefault(move, (holder, other, sign))
        return move

    def _atoms_in(self, term: Term) -> frozenset[Term]:
        found = self._inside.get(term)
        if found is None:
            below = [self._atoms_in(arg) for arg in term.args if arg.args]
            found = self._inside[term] = frozenset([term]).union(*below)
        return found

    def _price(self, terms: Iterable[Term]) -> float:
        """Return the price of the atoms among some terms, without their operands."""
        price, atoms = self._costs.price, [x for x in terms if x.args and x.op != "sum"]
        return math.fsum([price(x.op, x.attrs, x.args[-1].value is not None) for x in atoms])

    def _applied(self, move: Move, roots: list[Term]) -> list[Term]:
        ring = self._ring
        done: dict[Term, Term] = {move.atom: move.replacement} if move.multiple == 1 else {}

        def moved(term: Term) -> Term:
            if term.height < move.atom.height or not term.support & move.atom.support:
                return term
            if term not in done:
                args = tuple([moved(arg) for arg in term.args])
                new = term if args == term.args else ring.with_args(term, args)
                if move.multiple > 1 and new.op == "sum" and move.atom in new.args:
                    new = ring.sum(_exchanged(new.polynomial, move))
                done[term] = new
            return done[term]

        return [moved(root) for root in roots]


def _addends(terms: Iterable[Term]) -> int:
    return sum([len(term.polynomial) for term in terms if term.op == "sum"])


def _exchanged(polynomial: Polynomial, move: Move) -> Polynomial:
    quotient, rest = poly.divide(polynomial, {(move.atom,): move.multiple})
    return poly.add_into(rest, poly.multiply(quotient, move.replacement.polynomial))
