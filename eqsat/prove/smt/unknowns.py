"""The unknowns that an encoding introduces, and the facts that pin them down."""

from collections import defaultdict
from collections.abc import Sequence

import z3

_MAX_COMPARED = 24  # facts that relate applications grow with the square of this


class NotEncodable(Exception):
    """A term that this encoding cannot express. Another may."""


class Unknowns:
    """`exact` stays true while every model of `facts` is a real assignment of the variables."""

    def __init__(self) -> None:
        self.context = z3.Context()  # a fresh one makes each query independent of earlier ones
        self.facts: list[z3.BoolRef] = []
        self.exact = True
        self.applications: dict[str, list[tuple[Sequence[z3.ExprRef], z3.ExprRef]]]
        self.applications = defaultdict(list)

    def unspecified(self, sort: z3.SortRef) -> z3.ExprRef:
        """A value about which nothing is promised."""
        self.exact = False
        return z3.FreshConst(sort)

    def opaque(self, name: str, args: Sequence[z3.ExprRef], sort: z3.SortRef) -> z3.ExprRef:
        """A function of which only this is known: equal operands give equal results.

        It is a constant, not an application, so that z3 can keep to its solvers for pure theories.
        """
        earlier = [
            (others, result)
            for others, result in self.applications[name][-_MAX_COMPARED:]
            if result.sort() == sort
            and all(a.sort() == b.sort() for a, b in zip(args, others, strict=True))
        ]
        value = self.unspecified(sort)
        for others, result in earlier:
            if all(a.eq(b) for a, b in zip(args, others, strict=True)):
                return result
            same = z3.And([a == b for a, b in zip(args, others, strict=True)])
            self.facts.append(z3.Implies(same, value == result))
        self.applications[name].append((args, value))
        return value
