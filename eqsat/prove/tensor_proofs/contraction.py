"""Rewrites summands by equations between matrices, such as `M @ inv(M) == eye(n)`.

With `M = x * eye(n) + V @ U` and `X` for its inverse, that equation is solved for its longest
product: the sum of `V(i, k) * U(k, l) * X(l, j)` over `k` and `l` is `(i == j) - x * X(i, j)`.
Each use shortens a product, so the rewriting ends.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from eqsat.prove.tensor_proofs import sums, terms
from eqsat.prove.tensor_proofs.sums import Expansion, Summand
from eqsat.prove.tensor_proofs.terms import Term

_MAX_ATOMS = 8


class Relation(NamedTuple):
    """For all values of the free variables that meet `scope`, `lead` is the sum of `rest`."""

    scope: Term
    lead: Summand
    rest: list[Summand]


def relation(scope: Term, zero: Sequence[Summand]) -> Relation | None:
    """Solve `sum(zero) == 0` for its longest summand, if that is a plain product of reads."""
    lead, *others = sorted(zero, key=lambda each: -len(each.atoms))
    if lead.weight.op != "number" or any(len(x.atoms) == len(lead.atoms) for x in others):
        return None
    indices = [index for atom in lead.atoms for index in atom.args]
    is_plain = all(atom.op == "read" for atom in lead.atoms) and all(
        index.op in ("variable", "number") for index in indices
    )
    needed = scope.variables.union(lead.guard.variables)
    if not is_plain or not lead.atoms or not needed <= {index.data for index in indices}:
        return None
    scale = terms.number(-1 / Fraction(lead.weight.data), terms.REAL)
    return Relation(scope, lead, [each._replace(weight=each.weight * scale) for each in others])


def contracted(
    summands: Sequence[Summand],
    relations: Sequence[Relation],
    expansion: Expansion,
    holds: Callable[[Term, Term], bool],
    fresh: Callable[[], Term],
) -> list[Summand]:
    pending, done = list(summands), []
    while pending:
        summand = pending.pop()
        uses = (
            _replaced(summand, places, each, holds, fresh)
            for each in (relations if len(summand.atoms) <= _MAX_ATOMS else ())
            for places in permutations(range(len(summand.atoms)), len(each.lead.atoms))
        )
        parts = next((each for each in uses if each is not None), None)
        if parts is None:
            done.append(summand)
        else:
            pending += expansion.expanded(parts)
    return done


def _matched(patterns: Sequence[Term], atoms: Sequence[Term]) -> dict[Term, Term] | None:
    values: dict[Term, Term] = {}
    for pattern, atom in zip(patterns, atoms, strict=True):
        if (pattern.op, pattern.data) != (atom.op, atom.data):
            return None
        for index, value in zip(pattern.args, atom.args, strict=True):
            if (values.setdefault(index, value) if index.op == "variable" else index) is not value:
                return None
    return values


def _replaced(
    summand: Summand,
    places: Sequence[int],
    relation: Relation,
    holds: Callable[[Term, Term], bool],
    fresh: Callable[[], Term],
) -> list[Summand] | None:
    values = _matched(relation.lead.atoms, [summand.atoms[k] for k in places])
    if values is None:
        return None
    # Each summed index of the relation must be a shift of a variable that nothing else uses.
    summed = []
    for index in relation.lead.variables:
        used = [each for each in summand.variables if values[index].mentions(each)]
        line = sums.linear(values[index], used[0]) if len(used) == 1 else None
        if line is None or abs(line[0]) != 1 or used[0] in summed:
            return None
        summed += used
    atoms = tuple(atom for k, atom in enumerate(summand.atoms) if k not in places)
    outer = {x: value for x, value in values.items() if x not in relation.lead.variables}
    if any(x.mentions(each) for x in (summand.weight, *atoms, *outer.values()) for each in summed):
        return None
    guards = terms.conjuncts(summand.guard)
    others = terms.all_of(x for x in guards if not any(map(x.mentions, summed)))
    own = terms.all_of(x for x in guards if any(map(x.mentions, summed)))
    same_range = terms.equal(own, terms.substitute(relation.lead.guard, values))
    if not holds(terms.all_of([same_range, terms.substitute(relation.scope, outer)]), others):
        return None
    kept = tuple(each for each in summand.variables if each not in summed)
    parts = []
    for each in relation.rest:
        renamed = {variable: fresh() for variable in each.variables}
        _, guard, weight, more = each.substituted(outer | renamed)
        part = Summand((*kept, *renamed.values()), guard, weight * summand.weight, atoms + more)
        parts.append(part.where(others))
    return parts
