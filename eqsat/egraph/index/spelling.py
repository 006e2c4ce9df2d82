"""Writes normal forms with few operators, by factoring, grouping and sharing partial sums."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

from eqsat import polynomial as poly
from eqsat.arith.terms import CHAINS, COMMUTATIVE, ZERO_TESTS, Monomial, Polynomial, Ring, Term
from eqsat.egraph.index.circuit import Circuit, Gate
from eqsat.ir.costs import Costs

MAX_SHARING_SUMS = 24
MAX_FACTORED_TERMS = 48
_BRANCHING = (4, 2)  # how many factors are tried at each depth; one, below that
_MAX_FACTORINGS = 500  # and one throughout, after so many

Item = tuple[int, Gate]  # a coefficient, and what it multiplies


class Spelling:
    """One way to compute some terms together. `gates` has a gate for each of them."""

    def __init__(self, roots: Sequence[Term], circuit: Circuit, ring: Ring, costs: Costs) -> None:
        self._circuit, self._ring = circuit, ring
        self._prefers_adding = costs.price("add") < costs.price("mul")
        self._gates: dict[Term, Gate] = {}
        self._built: set[Gate] = set()
        self.factorings = 0  # how many were tried
        self._blocks: list[Term] = []  # the sums and products so far, which later ones may use
        for term in self._schedule(roots):
            gate = self._gates[term] = self._spell(term)
            circuit.mark(gate, self._built)
            if term.op == "sum" and len(self._blocks) < 2 * MAX_SHARING_SUMS:
                self._blocks.append(term)
        self.gates = [self._gates[root] for root in roots]
        self.cost = circuit.cost(self.gates)

    def _schedule(self, roots: Sequence[Term]) -> list[Term]:
        """List the terms to compute, each after its operands and after what may be part of it."""
        needed = dict.fromkeys(roots)
        pending = list(needed)
        while pending:
            term = pending.pop()
            for arg in self._operands(term):
                if arg not in needed:
                    needed[arg] = None
                    pending.append(arg)
        sums = [term for term in needed if term.op == "sum"]
        if 1 < len(sums) <= MAX_SHARING_SUMS:
            for left, right in combinations(sums, 2):
                if left.support & right.support:
                    needed |= {self._ring.sum(part): None for part in _common_parts(left, right)}
        return sorted(needed, key=_rank)

    def _operands(self, term: Term) -> Sequence[Term]:
        return [self._compared(term)[0]] if term.op in ZERO_TESTS else term.args

    def _compared(self, test: Term) -> tuple[Term, int, bool]:
        """Split a comparison's operand into a term and a number, and say if both were negated."""
        difference = test.args[0].polynomial
        value = poly.without_constant(difference)
        is_turned = value[min(value, key=poly.monomial_order)] < 0
        limit = -difference.get((), 0)
        if is_turned:
            return self._ring.sum(poly.scaled(value, -1)), -limit, True
        return self._ring.sum(value), limit, False

    def _spell(self, term: Term) -> Gate:
        circuit, op = self._circuit, term.op
        if not term.args:
            return circuit.leaf(term.attrs[0]) if op == "leaf" else circuit.literal(term.value)
        if op == "sum":
            ways = [self._with_blocks(term.polynomial, term.support), *self._refactored(term)]
            gates = [self._sum(polynomial, 0) for polynomial in ways]
            if len(gates) == 1:
                return gates[0]
            return min(gates, key=lambda gate: circuit.cost([gate], self._built))
        if op in ZERO_TESTS:
            return self._comparison(term)
        args = term.args
        if op in COMMUTATIVE:
            args = tuple(sorted(args, key=lambda arg: arg.value is not None))
        gates = [self._gates[arg] for arg in args]
        if op in CHAINS:
            return circuit.chain(op, gates, self._built, may_reorder=not term.is_guarded)
        return circuit.gate(op, *gates, attrs=term.attrs)

    def _comparison(self, test: Term) -> Gate:
        circuit = self._circuit
        value, limit, is_turned = self._compared(test)
        op, gate = "ge" if is_turned and test.op == "le" else test.op, self._gates[value]
        strict = {"le": ("lt", limit + 1), "ge": ("gt", limit - 1)}.get(op)
        if sides := circuit.sides_of_difference(gate):
            if limit == 0:
                return circuit.gate(op, *sides)
            if strict and strict[1] == 0:
                return circuit.gate(strict[0], *sides)
        if op == "le" and strict and limit != 0:
            op, limit = strict
        return circuit.gate(op, gate, circuit.literal(limit))

    def _with_blocks(self, polynomial: Polynomial, support: int) -> Polynomial:
        """Put each sum that is computed anyway in the place of its terms, as if it were an atom."""
        blocks = [b for b in self._blocks if len(b.polynomial) > 1 and not b.support & ~support]
        for block in sorted(blocks, key=lambda block: -len(block.polynomial)):
            if len(block.polynomial) <= len(polynomial) <= 8 * MAX_FACTORED_TERMS:
                multiple, rest = _contained(polynomial, block.polynomial)
                if multiple:
                    polynomial = poly.add_into(rest, poly.multiply(multiple, {(block,): 1}))
        return polynomial

    def _refactored(self, term: Term) -> list[Polynomial]:
        """Divide by the sums that the normal form multiplied out: `(x + 1) ** 3` was short."""
        if not self._ring.factors:
            return []
        factors = [f for f in self._ring.factors if f is not term and set(f.args) <= set(term.args)]
        factors.sort(key=lambda factor: (poly.degree(factor.polynomial), factor.number))
        polynomial = term.polynomial
        for factor in factors:
            for _ in range(poly.degree(polynomial)):
                quotient, rest = poly.divide(polynomial, factor.polynomial)
                shorter = poly.add_into(rest, poly.multiply(quotient, {(factor,): 1}))
                if len(shorter) >= len(polynomial):
                    break
                if factor not in self._gates:
                    self._gates[factor] = self._sum(factor.polynomial, 0)
                polynomial = shorter
        return [] if polynomial is term.polynomial else [polynomial]

    def _sum(self, polynomial: Polynomial, depth: int) -> Gate:
        constant = polynomial.get((), 0)
        return self._linear(self._items(poly.without_constant(polynomial), depth), constant)

    def _items(self, polynomial: Polynomial, depth: int) -> list[Item]:
        """Write a polynomial without a constant as a linear combination of gates."""
        if poly.degree(polynomial) <= 1 or len(polynomial) > MAX_FACTORED_TERMS:
            ordered = sorted(polynomial, key=poly.monomial_order)
            return [(polynomial[monomial], self._product(monomial)) for monomial in ordered]
        may_branch = depth < len(_BRANCHING) and self.factorings < _MAX_FACTORINGS
        width = _BRANCHING[depth] if may_branch else 1
        options = [self._around(polynomial, f, depth) for f in self._factors(polynomial)[:width]]
        if len(options) == 1:
            return options[0]
        return min(options, key=lambda o: self._circuit.cost([self._linear(o, 0)], self._built))

    def _factors(self, polynomial: Polynomial) -> list[tuple[Polynomial, Gate]]:
        """Return what might be taken out of several terms, the most promising first."""
        counts: dict[Term, int] = {}
        for monomial in polynomial:
            for atom in dict.fromkeys(monomial):
                counts[atom] = counts.get(atom, 0) + 1
        in_products = {atom for monomial in polynomial if len(monomial) > 1 for atom in monomial}
        scored: list[tuple[int, int, Polynomial, Term]] = [
            (count, atom.number, {(atom,): 1}, atom)
            for atom, count in counts.items()
            if atom in in_products
        ]
        for block in self._blocks:
            if len(block.polynomial) == 1 and all(atom in counts for atom in block.args):
                ((product, coefficient),) = block.polynomial.items()
                quotient = poly.divide(polynomial, block.polynomial)[0]
                if quotient and (len(product) > 1 or any(quotient)):
                    saved = len(product) + (coefficient != 1) - 1
                    scored.append((len(quotient) + saved, block.number, block.polynomial, block))
        scored.sort(key=lambda entry: entry[:2], reverse=True)
        # To take a variable out of just one term saves nothing, unless there is no other choice.
        useful = [entry for entry in scored if entry[0] > 1 or entry[3].args] or scored[:1]
        return [(factor, self._gates[term]) for _, _, factor, term in useful]

    def _around(
        self, polynomial: Polynomial, factor: tuple[Polynomial, Gate], depth: int
    ) -> list[Item]:
        """Take a factor out: `f*q + s*q + rest` becomes `(f + s) * q + rest`."""
        divisor, gate = factor
        self.factorings += 1
        quotient, rest = poly.divide(polynomial, divisor)
        scale = math.gcd(*quotient.values())
        if len(quotient) > 1 and all(abs(c) != scale for m, c in quotient.items() if m):
            scale = 1
        if max(quotient.values()) < 0:
            scale = -scale
        quotient = {monomial: c // scale for monomial, c in quotient.items()}
        if quotient == {(): 1}:
            return [*self._items(rest, depth + 1), (scale, gate)]
        if len(quotient) > 1:
            also, rest = _contained(rest, quotient)
            if also:
                common = math.gcd(scale, *also.values())
                others = {monomial: c // common for monomial, c in also.items()}
                items = self._items(poly.without_constant(others), depth + 1)
                gate = self._linear([*items, (scale // common, gate)], others.get((), 0))
                scale = common
        product = self._circuit.product(self._sum(quotient, depth + 1), gate)
        return [(scale, product), *self._items(rest, depth + 1)]

    def _product(self, monomial: Monomial) -> Gate:
        if len(monomial) == 1:
            return self._gates[monomial[0]]
        return reduce(self._circuit.product, [self._gates[atom] for atom in monomial])

    def _linear(self, items: list[Item], constant: int) -> Gate:
        """Multiply once for each size of coefficient, and subtract rather than negate."""
        if len(items) == 1 and items[0][0] == 1 and not constant:
            return items[0][1]
        circuit = self._circuit
        groups: dict[int, list[Item]] = {}
        for coefficient, gate in items:
            groups.setdefault(abs(coefficient), []).append((1 if coefficient > 0 else -1, gate))
        signed: list[Item] = []
        needs_a_plus = constant == 0 and max(items)[0] < 0
        if self._prefers_adding and (len(groups) > 1 or 2 in groups):
            # If all terms are negative, one product has to stay, to take the sign.
            _split_coefficients(groups, kept=max(groups) if needs_a_plus else 1)
        for size in sorted(groups, reverse=True):
            group = groups[size]
            if size == 1:
                signed += group
            else:
                sign, total = self._signed_sum(group)
                if needs_a_plus:
                    sign, size, needs_a_plus = 1, -size, False
                signed.append((sign, circuit.gate("mul", total, circuit.literal(size))))
        if constant and (not signed or max(signed)[0] < 0):
            signed, constant = [(1, circuit.literal(constant)), *signed], 0
        sign, total = self._signed_sum(signed)
        if sign < 0:
            return circuit.gate("neg", total)
        if constant:
            return circuit.gate(
                "add" if constant > 0 else "sub", total, circuit.literal(abs(constant))
            )
        return total

    def _signed_sum(self, items: list[Item]) -> Item:
        """Add gates up as one difference, whose two sides a comparison can take over."""
        if len(items) == 1:
            return items[0]
        sides = [
            self._circuit.chain("add", gates, self._built, may_reorder=True)
            for side in (1, -1)
            if (gates := [gate for sign, gate in items if sign == side])
        ]
        if len(sides) == 2:
            return 1, self._circuit.gate("sub", *sides)
        return items[0][0], sides[0]


def _split_coefficients(groups: dict[int, list[Item]], kept: int) -> None:
    """Trade a product for a sum: `5*a + 4*b` is `4*(a + b) + a`, and `2*a` is `a + a`."""
    for size in sorted(groups, reverse=True):
        if size not in (1, kept) and len(groups[size]) == 1:
            others = {1} | groups.keys() - {size, kept}
            first = next((x for x in sorted(others) if abs(size - x) in others), None)
            if first is not None:
                ((sign, gate),) = groups.pop(size)
                # They go first, where another sum may share them.
                groups.setdefault(first, []).insert(0, (sign, gate))
                second = sign if size > first else -sign, gate
                groups.setdefault(abs(size - first), []).insert(0, second)


def _rank(term: Term) -> tuple[Any, ...]:
    if term.op != "sum":
        return term.height, 0, term.number
    parts = term.polynomial
    size = sum(map(len, parts))
    return term.height, size, () in parts, sum(map(abs, parts.values())), term.number


def _contained(polynomial: Polynomial, block: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Return `(multiple, rest)`, where the polynomial has each term of `multiple * block`."""
    lead = max(block, key=len)
    unit = block[lead]
    multiple: Polynomial = {}
    rest = polynomial
    for monomial, coefficient in polynomial.items():
        if coefficient % unit or monomial not in rest:
            continue
        factor = poly.cancel(monomial, lead)
        if factor is not None:
            scale = coefficient // unit
            taken = poly.multiply(block, {factor: scale})
            if all(rest.get(m) == c for m, c in taken.items()):
                multiple[factor] = scale
                rest = poly.add(rest, taken, -1)
    return multiple, rest


def _common_parts(left: Term, right: Term) -> Iterable[Polynomial]:
    """Yield the partial sums of which both sums hold a multiple."""
    by_ratio: dict[tuple[int, int], Polynomial] = {}
    theirs = right.polynomial
    for monomial, ours in left.polynomial.items():
        if monomial and (other := theirs.get(monomial)):
            common = math.gcd(ours, other) * (1 if ours > 0 else -1)
            by_ratio.setdefault((ours // common, other // common), {})[monomial] = common
    for part in by_ratio.values():
        if len(part) > 1:
            scale = math.gcd(*part.values())
            if scale not in map(abs, part.values()):
                scale = 1
            if part[min(part, key=poly.monomial_order)] < 0:
                scale = -scale
            yield {monomial: c // scale for monomial, c in part.items()}
