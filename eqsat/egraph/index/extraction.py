"""Picks the cheapest terms in a saturated e-graph, counting each shared subterm once.

The leaders are the lightest terms, which is nearly the same. From them, a hill climb tries the
equations of the e-graph one at a time, throughout the whole result, and keeps those that save.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith.terms import Polynomial, Ring, Term, subterms
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.circuit import Circuit
from eqsat.egraph.index.spelling import Spelling
from eqsat.ir.costs import Costs

_SLACK = 2  # the estimate of a move's effect leaves out how sums merge
MAX_TRIALS = 24
_MAX_FORMS = 4
_TRIAL_WORK = 160  # in subterms and factorings: the larger the result, the fewer the trials


class Move(NamedTuple):
    """`multiple * atom` equals `replacement`."""

    atom: Term
    multiple: int
    replacement: Term


class Extraction:
    def __init__(self, graph: EGraph[Term], circuit: Circuit, ring: Ring, costs: Costs) -> None:
        self._graph, self._circuit, self._ring, self._costs = graph, circuit, ring, costs
        self._inside: dict[Term, frozenset[Term]] = {}
        self._known_moves: dict[Term, list[Move]] = {}
        self._holders: dict[Term, list[Term]] = {}  # of each atom, the terms with other forms
        for term, eclass in graph.classes.items():
            if len(eclass.members) > 1 and eclass.leader.value is None:
                for atom in term.args if term.op == "sum" else [term]:
                    self._holders.setdefault(atom, []).append(term)

    def cheapest(self, roots: list[Term]) -> tuple[list[Term], Spelling]:
        spelling = self._spelled(roots)
        tried: set[Move] = set()
        present = subterms(roots)
        trials = min(MAX_TRIALS, _TRIAL_WORK // (len(present) + spelling.factorings))
        while trials:
            for move in self._promising(present):
                if move in tried:
                    continue
                tried.add(move)
                moved = self._applied(move, roots)
                if moved == roots:
                    continue
                trials -= 1
                other = self._spelled(moved)
                if other.cost < spelling.cost:
                    roots, spelling, present = moved, other, subterms(moved)
                    break
                if not trials:
                    break
            else:
                break
        return roots, spelling

    def _spelled(self, roots: Sequence[Term]) -> Spelling:
        return Spelling(roots, self._circuit, self._ring, self._costs)

    def _promising(self, present: dict[Term, None]) -> list[Move]:
        """Return the moves that add little more than they may take away, the best first."""
        rated: list[tuple[float, int, int, Move]] = []
        for atom in filter(self._holders.__contains__, present):
            for move in self._moves(atom):
                before, after = self._atoms_in(atom), self._atoms_in(move.replacement)
                if atom not in after:
                    added = sum([self._price(new) for new in after if new not in present])
                    saved = sum([self._price(old) for old in before - after])
                    if added <= saved + _SLACK:
                        rated.append((added - saved, move.replacement.weight, len(rated), move))
        return [move for *_, move in sorted(rated)]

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
                yield Move(atom, 1, other)
            elif atom.args or holder.height == other.height == 0:
                zero = poly.add(holder.polynomial, other.polynomial, -1)
                if multiple := zero.pop((atom,), 0):
                    sign = 1 if multiple > 0 else -1
                    yield Move(atom, abs(multiple), self._ring.sum(poly.scaled(zero, -sign)))

    def _atoms_in(self, term: Term) -> frozenset[Term]:
        found = self._inside.get(term)
        if found is None:
            below = [self._atoms_in(arg) for arg in term.args if arg.args]
            found = self._inside[term] = frozenset([term]).union(*below)
        return found

    def _price(self, atom: Term) -> float:
        if not atom.args:
            return 0
        if atom.op == "sum":
            return len(atom.polynomial)
        return self._costs.price(atom.op, atom.attrs, atom.args[-1].value is not None)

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


def _exchanged(polynomial: Polynomial, move: Move) -> Polynomial:
    quotient, rest = poly.divide(polynomial, {(move.atom,): move.multiple})
    return poly.add_into(rest, poly.multiply(quotient, move.replacement.polynomial))
