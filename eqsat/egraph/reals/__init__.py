"""The algebra of real numbers, element by element, for fastmath.

Each term is offered in its `collecting` form, which keeps whatever may be a safeguard. `reading`
also multiplies it out into a `rational` function. If something then cancels, or `factoring` or
`searching` with the `equations` finds a cheaper form, `writing` spells that. It is offered if
`probing` finds it safe.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from eqsat.arith import Facts
from eqsat.egraph.general.regroup import joined, operands_of
from eqsat.egraph.progress import Trace
from eqsat.egraph.proofs import REORDERED, Link, Reason
from eqsat.egraph.reals.collecting import collect_terms
from eqsat.egraph.reals.equations import Equations
from eqsat.egraph.reals.factoring import is_product_of_sums, square_root
from eqsat.egraph.reals.probing import is_as_safe
from eqsat.egraph.reals.rational import Rational
from eqsat.egraph.reals.reading import Reader, is_arithmetic, is_function
from eqsat.egraph.reals.searching import Move, Search
from eqsat.egraph.reals.writing import OutOfRangeError, Writer
from eqsat.egraph.scopes import evaluated_nodes
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.costs import PRICES
from eqsat.ir.tensors import broadcast_to

# In a long term, only some of the inner nodes are read.
_INNER_NODES_READ, _STRIDE = 100, 16
_HEAVIEST_PROBED = 2000
_MAX_MOVES = 2000  # of all searches in one e-graph
_MAX_TRIED = 3  # of the forms of one rational function, and of the results of one search
_CHAINS = {"add": "add", "sub": "add", "mul": "mul"}


class Offer(NamedTuple):
    term: Expr
    form: Expr
    reason: Reason = REORDERED


class RealForms:
    """Offers other forms of the float arithmetic in one e-graph."""

    def __init__(self, facts: Facts, trace: Trace, equations: Equations) -> None:
        self._facts, self._trace, self._equations = facts, trace, equations
        self._fields: dict[DType, _Field] = {}
        self._seen: set[Expr] = set()
        self._inner_nodes = 0

    def offers(self, roots: Sequence[Expr]) -> Iterator[Offer]:
        """Yield terms within `roots`, each with another that equals it."""
        nodes = evaluated_nodes(roots, self._facts, self._seen)
        self._seen.update(nodes)
        users = {arg: node for node in nodes for arg in node.args if arg not in roots}
        for node in nodes:
            if not (is_arithmetic(node) or is_function(node)):
                continue
            user = users.get(node)
            is_inner = user is not None and is_arithmetic(user)
            self._inner_nodes += is_inner
            count = self._inner_nodes
            if is_inner and count > _INNER_NODES_READ and count % _STRIDE:
                continue
            if is_arithmetic(node) and (form := collect_terms(node)) is not None:
                yield Offer(node, form)
            if node.dtype not in self._fields:
                self._fields[node.dtype] = _Field(
                    node.dtype, self._facts, self._trace, self._equations
                )
            is_link = user is not None and _CHAINS.get(user.op, "") == _CHAINS.get(node.op)
            yield from self._fields[node.dtype].offers(node, is_link)
        for field in self._fields.values():
            self._trace.too_large |= field.reader.too_large


class _Field:
    """The forms that come from multiplying out the terms of one dtype."""

    def __init__(self, dtype: DType, facts: Facts, trace: Trace, equations: Equations) -> None:
        self.reader = reader = Reader(dtype)
        self._facts, self._trace = facts, trace
        self._writer = Writer(dtype, lambda atom: reader.atoms[atom].term, fuses=True)
        self._search = Search(partial(equations.about, dtype), reader, facts)
        self._forms: dict[Rational, list[tuple[int, Expr]]] = {}
        self._searched: set[Rational] = set()

    def offers(self, term: Expr, is_link: bool) -> Iterator[Offer]:
        """A link is a part of a longer sum or product, which is searched as a whole."""
        yield from self._improved(term, is_searched=not is_link)
        if is_link or term.op not in _CHAINS:
            return
        groups = self._groups(term)
        parts = [joined(_CHAINS[term.op], group) for _, group in groups]
        for part, (_, group) in zip(parts, groups, strict=True):
            if len(groups) > 1 and len(group) > 1 and (found := list(self._improved(part, True))):
                signed = [(sign, each) for (sign, _), each in zip(groups, parts, strict=True)]
                yield from [Offer(term, joined(_CHAINS[term.op], signed)), *found]

    def _groups(self, chain: Expr) -> list[tuple[int, list[tuple[int, Expr]]]]:
        """Split a sum or a product into signed parts that have no leaf in common."""
        groups: dict[int, list[tuple[int, Expr]]] = {}
        for signed in operands_of(chain):
            support, members = self.reader.read(signed[1]).support, [signed]
            for other in [other for other in groups if other & support or other == support]:
                support, members = support | other, groups.pop(other) + members
            groups[support] = members
        if 0 in groups and len(groups) > 1:  # Literals are likeliest to cancel in the longest.
            literals = groups.pop(0)
            max(groups.values(), key=len).extend(literals)
        signs = [max(sign for sign, _ in group) for group in groups.values()]
        return [
            (sign, [(sign * own, operand) for own, operand in group])
            for sign, group in zip(signs, groups.values(), strict=True)
        ]

    def _improved(self, term: Expr, is_searched: bool) -> Iterator[Offer]:
        reading = self.reader.read(term)
        atom = self.reader.atom_of(term)
        if reading.weight > _HEAVIEST_PROBED or (
            atom is not None and not self._search.is_nested(atom)
        ):
            return
        weight = self._weight(term)
        if reading.has_cancelled or (weight and _has_factors(term, reading.value)):
            forms = [form for own, form in self._written(reading.value) if own < weight]
            if (form := self._first_safe(term, forms, ())) is not None:
                yield Offer(term, form)
        if is_searched and self._search.moves < _MAX_MOVES:
            yield from self._by_equations(term, reading.value, weight)

    def _weight(self, term: Expr) -> int:
        """Return the price of a term's arithmetic down to its atoms, each node counting once."""
        nodes = postorder([term], lambda node: not self.reader.read(node).weight)
        prices = (PRICES[node.op] for node in nodes if self.reader.read(node).weight)
        return sum(prices)

    def _by_equations(self, term: Expr, value: Rational, weight: int) -> Iterator[Offer]:
        if value in self._searched:
            return
        self._searched.add(value)
        for moves in self._search.cheaper(value, weight)[:_MAX_TRIED]:
            opened = tuple(atom for move in moves for atom in move.functions)
            forms = [form for _, form in self._written(moves[-1].result)]
            if (form := self._first_safe(term, forms, opened)) is not None:
                self._trace.fired.update(move.equation.name for move in moves)
                yield Offer(term, form, self._reason(term, moves))
                return

    def _reason(self, term: Expr, moves: list[Move]) -> Reason:
        steps = []
        for move in moves[:-1] if self._trace.is_detailed else ():
            with suppress(OutOfRangeError):
                form = broadcast_to(self._writer.plain(move.result), term.shape)
                steps.append(Link(move.equation, form))
        return Reason(moves[-1].equation, steps=steps)

    def _written(self, value: Rational) -> list[tuple[int, Expr]]:
        """Return the forms of a rational function with their weights, the lightest first."""
        if value not in self._forms:
            weights: dict[Expr, int] = {}
            atoms = {self.reader.atoms[atom].term for atom in value.atoms}
            with suppress(OutOfRangeError):
                for form in self._writer.forms(value):
                    nodes = postorder([form], atoms.__contains__)
                    weights[form] = sum([PRICES[n.op] for n in nodes if n.args and n not in atoms])
            self._forms[value] = sorted(((w, f) for f, w in weights.items()), key=lambda x: x[0])
        return self._forms[value]

    def _first_safe(self, term: Expr, forms: list[Expr], opened: tuple[int, ...]) -> Expr | None:
        """Atoms are inputs of their own to the probes, but for the functions that are `opened`."""
        reader = self.reader

        def leaf_of(node: Expr) -> Expr | None:
            atom = reader.atom_of(node)
            is_leaf = atom is not None and not (atom in opened and reader.atoms[atom].op)
            return reader.atoms[atom].term if atom is not None and is_leaf else None

        for form in forms[:_MAX_TRIED]:
            if not form.args or is_as_safe(
                term, form, leaf_of, self._writer.rounded, self._facts.reals
            ):
                return broadcast_to(form, term.shape)
        return None


def _has_factors(term: Expr, value: Rational) -> bool:
    """Whether this is a sum with other sums as factors, or a product that is a square."""
    if term.op in ("add", "sub", "fma"):
        atoms = [atom for monomial in value.above for atom in monomial]
        has_repeats = value.is_polynomial and len(set(atoms)) < len(atoms)
        return has_repeats and is_product_of_sums(value.above)
    is_product = len(value.above) == len(value.below) == 1 < len(value.atoms)
    return is_product and all(map(square_root, (value.above, value.below)))
