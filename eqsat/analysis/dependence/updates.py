"""Recognises stores that combine a term into an element, however they are spelt."""

from eqsat.ir import Expr, identity, make, postorder
from eqsat.ir.objects import is_object
from eqsat.ir.operators import COMBINERS
from eqsat.ir.statements import Block, If, Store

_CHOICES = {"lt": "min", "le": "min", "gt": "max", "ge": "max"}
_OPPOSITE = {"min": "max", "max": "min"}


def as_update(store: Store) -> Store | None:
    """Return `b[i] = b[i] + term` as a combining store, and None for a store of another form."""
    if store.combine:
        return store
    value = _with_extreme(store.value, store.element)
    combiner = "add" if value.op in ("sub", "fma") else value.op
    if combiner not in COMBINERS:
        return None
    term = _without(store.element, value, combiner)
    if term is None or store.buffer in postorder([term, *store.indices]):
        return None
    return Store(store.buffer, store.indices, term, combiner)


def as_choice(stmt: If) -> Store | None:
    """Spell `if x > m: m = x` as one store, in which the maximum can be seen."""
    match stmt:
        case If(test, Block((Store(_, _, value, None) as old,)), Block(())) if not is_object(value):
            store = Store.to(old.element, make("where", [test, value, old.element]))
            return store if as_update(store) else None
    return None


def _with_extreme(value: Expr, element: Expr) -> Expr:
    """Read `where(a < b, a, b)` as a minimum, if it treats NaN the same way in any order."""
    if value.op != "where" or value.args[0].op not in _CHOICES:
        return value
    test, chosen, otherwise = value.args
    if test.args not in ((chosen, otherwise), (otherwise, chosen)):
        return value
    op = _CHOICES[test.op] if test.args[0] is chosen else _OPPOSITE[_CHOICES[test.op]]
    if not value.dtype.is_float:
        return make(op, [chosen, otherwise])
    if otherwise is not element:
        return value
    # A term that is NaN fails the test, and so is passed over.
    return make(op, [element, make(f"f{op}", [chosen, identity(op, value.dtype)])])


def _without(element: Expr, value: Expr, combiner: str) -> Expr | None:
    """Take one operand out of a chain such as `element + a - b`, and return the rest."""
    links: list[Expr] = []
    while value is not element:
        if value.op == "fma":
            value = make("add", [value.args[2], make("mul", value.args[:2])])
        if value.op != combiner and (value.op, combiner) != ("sub", "add"):
            return None
        left, right = value.args
        # `and` and `or` are lazy, so their first operand may guard the second.
        if combiner in ("and", "or") and any(n.op == "wrap_index" for n in postorder([right])):
            return None
        if value.op == combiner and element in postorder([right]):
            left, right = right, left
        links.append(make("neg", [right]) if value.op == "sub" else right)
        value = left
    term = links.pop()
    while links:
        term = make(combiner, [term, links.pop()])
    return term
