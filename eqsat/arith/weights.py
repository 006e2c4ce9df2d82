"""The weight of a term: its cost as a tree, which is how a search ranks the terms of one class.

The prices are those of the cost model that also picks the result. But what stands inside an
operator counts double, so that moving anything out of a division is progress. `(8*i + j) // 8` and
`i + j // 8` differ little in cost, and it is the second that cancels against the sum around it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from eqsat.ir.costs import Costs

UNIT = 256
"""The weight of a variable, and of one unit of price. Less than that only breaks ties."""
_COEFFICIENT, _SIGN = UNIT // 4, UNIT // 32
_CHAINS = frozenset(["min", "max", "and", "or"])
# Of two operators with one price, the search must come to the one that most rules are about.
_RANKS = {"mod": 1.25, "trunc_div": 3, "trunc_mod": 3.25, "lshift": 4}
_RANKS |= dict.fromkeys(["rshift", "bit_and", "bit_or", "bit_xor"], 2)


class Weighed(Protocol):
    weight: int
    value: Any


class Weights:
    def __init__(self, costs: Costs) -> None:
        self._price = costs.price

    def of_number(self, value: int) -> int:
        return min(value.bit_length(), _COEFFICIENT // 2)

    def of_sum(self, polynomial: Mapping[Any, int]) -> int:
        weight = 0
        for monomial, coefficient in polynomial.items():
            if coefficient != 1 or not monomial:
                weight += _SIGN if coefficient == -1 and monomial else _COEFFICIENT
            for atom in monomial:
                weight += atom.weight
        return weight

    def of_atom(self, op: str, args: Sequence[Weighed], attrs: tuple[Any, ...]) -> int:
        own = int(UNIT * self._price(op, attrs, args[-1].value is not None) * _RANKS.get(op, 1))
        operands = sum([arg.weight for arg in args])
        if op in _CHAINS:  # They are flat, so there is less to gain by leaving one.
            return own * (len(args) - 1) + operands + operands // 4
        return own + 2 * operands
