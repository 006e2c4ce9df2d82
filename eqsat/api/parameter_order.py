"""Remembers in which order traced functions took their variables, for `to_numpy`.

The order is no part of an expression, whose variables are the same objects wherever they were made.
So it is kept beside each variable, for as long as that lives.
"""

import weakref
from collections.abc import Sequence

from eqsat.ir import Expr

_orders: weakref.WeakKeyDictionary[Expr, frozenset[tuple[str, ...]]] = weakref.WeakKeyDictionary()


def remember(inputs: Sequence[Expr]) -> None:
    order = tuple(variable.name for variable in inputs)
    for variable in inputs:
        _orders[variable] = _orders.get(variable, frozenset()) | {order}


def recall(found: Sequence[Expr]) -> list[str] | None:
    """Return the names of some variables in their traced order, or else as they are.

    None means that two traced functions took them in different orders.
    """
    names = dict.fromkeys(variable.name for variable in found)
    known = [_orders.get(variable, frozenset()) for variable in found]
    shared = frozenset.intersection(*known) if known else frozenset()
    orders = {tuple(name for name in order if name in names) for order in shared}
    return None if len(orders) > 1 else list(orders.pop() if orders else names)
