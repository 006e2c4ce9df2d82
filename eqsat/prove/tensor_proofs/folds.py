"""Reductions as terms.

A *fold* combines a body over `0 <= t < size`. Its other indices are lifted out, so that element
`[i, j]` of `A @ B` is `F(n, i, j)`, where `F(size, h0, h1)` is the sum of `A(h0, t) * B(t, h1)`.
No term then binds a variable, and folds that differ only in their indices share a `Definition`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.terms import INT, ONE, REAL, TRUE, ZERO, Term

_BOUND = terms.variable("bound")
PLACES = ("argmin", "argmax", "argmin float", "argmax float")


class Definition(NamedTuple):
    """`add` and `mul` are those of a ring. `total` adds floats in any order, and cancels none."""

    kind: str
    body: Term


def kind_of(term: Term) -> str | None:
    return term.data.kind if term.op == "fold" else None


def hole(place: int) -> Term:
    return terms.variable("hole", place)


def template(term: Term, deep: bool, kept: Term | None = None) -> tuple[Term, list[Term]]:
    """Return a term with a hole for each index, and those indices.

    An index that mentions `kept` is entered instead, as is one that reads data if `deep`.
    """
    indices: list[Term] = []
    known = {kept: _BOUND} if kept else {}

    def lift(index: Term) -> Term:
        if (kept and index.mentions(kept)) or (deep and index.has_read):
            return walk(index)
        indices.append(index)
        return hole(len(indices) - 1)

    def walk(part: Term) -> Term:
        if part not in known:
            if part.op == "variable":
                known[part] = lift(part)
            elif part.variables or part.has_read:
                visit = lift if part.op in ("read", "fold") else walk
                known[part] = terms.rebuilt(part, [visit(arg) for arg in part.args])
        return known.get(part, part)

    return walk(term), indices


def fold(kind: str, variable: Term, size: Term, body: Term) -> Term:
    if size is ONE:
        return ZERO if kind in PLACES else terms.substitute(body, {variable: ZERO})
    if body is TRUE and kind == "and":
        return TRUE
    if kind == "mul" and body is terms.like(body, 1):
        return body
    if kind != "add":
        return _lifted(kind, variable, size, body)
    sums = []
    for atoms, scale in terms.polynomial(body).items():
        inside = [atom for atom in atoms if atom.mentions(variable)]
        outside = [atom for atom in atoms if atom not in inside]
        count = terms.as_real(size) if body.sort == REAL else size
        summed = _lifted(kind, variable, size, terms.product(inside)) if inside else count
        sums.append(terms.product([terms.number(scale, body.sort), summed, *outside]))
    return terms.total(sums, body.sort)


def _lifted(kind: str, variable: Term, size: Term, body: Term) -> Term:
    closed, indices = template(body, deep=True, kept=variable)
    sort = INT if kind in PLACES else body.sort
    return terms.node("fold", [size, *indices], Definition(kind, closed), sort)


def body_at(folded: Term, position: Term) -> Term:
    indices = {hole(place): index for place, index in enumerate(folded.args[1:])}
    return terms.substitute(folded.data.body, {**indices, _BOUND: position})


Ranges = dict[Term, Term]  # from each variable to its size


def opened(
    folded: Term, fresh: Callable[[], Term], same: Callable[[Term, Term], bool]
) -> tuple[Ranges, Term]:
    """Return the body, with a variable for each axis that the fold runs over."""
    position = fresh()
    ranges, body = {position: folded.args[0]}, body_at(folded, position)
    while True:
        splits = (
            part.args
            for part in terms.subterms([body])
            if part.op == "digit" and part.args[0] in ranges and _are_fixed(part.args[1:], ranges)
            if same(terms.product(part.args[1:]), ranges[part.args[0]])
        )
        if (split := next(splits, None)) is None:
            return ranges, body
        whole, *sizes = split
        axes = {fresh(): size for size in sizes}
        ranges = {x: size for x, size in ranges.items() if x is not whole} | axes
        body = terms.substitute(body, {whole: terms.flattened(list(axes), sizes)})


def _are_fixed(sizes: Sequence[Term], ranges: Ranges) -> bool:
    return not any(size.mentions(each) for size in sizes for each in ranges)


def in_range(ranges: Ranges) -> Term:
    return terms.all_of(terms.within(index, size) for index, size in ranges.items())
