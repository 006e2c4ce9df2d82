"""What z3 is told about the terms that it cannot interpret.

A fold is described by a *witness*: the greatest of some numbers is one of them, and none is more.
A fact holds for all values of its variables of the family `EVERY`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import is_

from eqsat.prove.tensor_proofs import folds, terms
from eqsat.prove.tensor_proofs.elements import Source
from eqsat.prove.tensor_proofs.scalars import decoded, is_nan
from eqsat.prove.tensor_proofs.terms import INT, ZERO, Term, all_of, equal, implies, less

EVERY = "every"
# These real functions rise strictly, above the given number if there is one.
RISING = {
    **dict.fromkeys(["exp", "exp2", "expm1", "tanh", "sigmoid", "sinh", "arctan", "erf", "cbrt"]),
    **dict.fromkeys(["log", "log2", "log10", "sqrt"], 0),
    "log1p": -1,
}
# These never fall, on real numbers and on floats. IEEE 754 has them rounded correctly.
NOT_FALLING = ("floor", "ceil", "trunc", "round", "sqrt")


def local_facts(term: Term) -> Iterator[Term]:
    if term.op in ("read", "symbol"):
        low, high = term.data.bounds
        yield from [terms.nonnegative(term - low)] if low is not None else []
        yield from [terms.nonnegative(-term + high)] if high is not None else []
    elif term.op == "wrap":
        low, high = term.data.limits
        span, (whole,) = terms.number(high - low + 1), term.args
        yield equal(term, whole - span * terms.quotient(whole - low, span))
        for part in terms.subterms(term.args):
            if part.op == "read" and part.data.dtype is term.data:
                yield terms.within(part - low, span)
    elif term.op == "digit":
        position, *sizes = term.args
        places = terms.digits(position, sizes)
        pairs = zip(places, range(len(sizes)), strict=True)
        again = terms.total(place * terms.product(sizes[k + 1 :]) for place, k in pairs)
        are_digits = all_of([equal(again, position), *map(terms.within, places, sizes)])
        exists = [terms.within(position, terms.product(sizes)), *map(terms.nonnegative, sizes)]
        yield implies(all_of(exists), are_digits)
    elif term.op == "call":
        yield from _of_function(term)


def _of_function(term: Term) -> Iterator[Term]:
    (name, commutes), x = term.data, term.args[0]
    if commutes:
        yield equal(term, terms.node("call", term.args[::-1], term.data, term.sort))
    if name == "exp":
        yield less(terms.like(term, 0), term)
    elif name == "sqrt":
        yield implies(
            terms.nonnegative(x), all_of([terms.nonnegative(term), equal(term * term, x)])
        )
    elif name == "power":  # Its exponent is a size.
        is_empty = equal(term.args[1], 0)
        yield implies(is_empty, equal(term, 1))
        yield equal(equal(term, 0), all_of([equal(x, 0), terms.negation(is_empty)]))
    elif is_on_codes(name):
        is_negative = [less(decoded(x), terms.like(x, 0))] if name.startswith("sqrt") else []
        yield equal(is_nan(term), terms.any_of([is_nan(x), *is_negative]))


def is_on_codes(name: str) -> bool:
    return " from " in name and name.partition(" ")[0] in NOT_FALLING


def fold_facts(folded: Term, fresh: Callable[[], Term]) -> Iterator[Term]:
    kind, (size, *indices) = folded.data.kind, folded.args
    while size.op == "alias":
        size = size.args[0]
    # Terms simplify on the promise that indices are in range, which nothing here makes.
    hidden = [terms.node("alias", [index], k, INT) for k, index in enumerate(indices)]
    unsimplified = terms.rebuilt(folded, [size, *hidden])
    if kind in folds.PLACES:
        yield from _of_place(folded, partial(folds.body_at, unsimplified), fresh())
        return
    ranges, body = folds.opened(unsimplified, fresh, is_)
    inside = folds.in_range(ranges)

    def somewhere(condition: Term, role: str = "") -> Term:
        sources = [Source((folded.data, role, k, *ranges.values())) for k in range(len(ranges))]
        witness = [terms.node("read", folded.args, source, INT) for source in sources]
        return terms.substitute(
            all_of([inside, condition]), dict(zip(ranges, witness, strict=True))
        )

    def everywhere(condition: Term) -> Term:
        unused = {index: ZERO for index in ranges if not body.mentions(index)}
        return terms.substitute(implies(inside, condition), unused)

    has_any = all_of(less(ZERO, size) for size in ranges.values())
    if kind == "and":
        yield everywhere(implies(folded, body))
        yield terms.any_of([folded, somewhere(terms.negation(body))])
    elif kind.startswith(("min", "max")):
        yield everywhere(equal(terms.extreme(kind, folded, body), folded))
        yield implies(has_any, somewhere(equal(folded, body)))
    elif kind == "mul":
        yield everywhere(implies(equal(body, 0), equal(folded, 0)))
        yield implies(equal(folded, 0), somewhere(equal(body, 0)))
    elif kind == "add":
        zero = terms.like(folded, 0)
        yield terms.any_of([has_any, equal(folded, 0)])
        yield implies(less(folded, zero), somewhere(less(body, zero), "negative"))
        is_low = all_of([has_any, terms.nonnegative(-folded)])
        yield implies(is_low, somewhere(terms.nonnegative(-body)))


def _of_place(place: Term, body_at: Callable[[Term], Term], other: Term) -> Iterator[Term]:
    """No element beats the one at this place, which beats all before it. A NaN beats a number."""
    kind, size = place.data.kind, place.args[0]

    def beats(one: Term, rival: Term) -> Term:
        if not kind.endswith("float"):
            return less(one, rival) if kind == "argmin" else less(rival, one)
        pair = decoded(one), decoded(rival)
        is_better = less(*(pair if kind.startswith("argmin") else pair[::-1]))
        return all_of([terms.negation(is_nan(rival)), terms.any_of([is_nan(one), is_better])])

    best, each = body_at(place), body_at(other)
    yield implies(less(ZERO, size), terms.within(place, size))
    wins = terms.choice(less(other, place), beats(best, each), terms.negation(beats(each, best)))
    yield implies(terms.within(other, size), wins)
