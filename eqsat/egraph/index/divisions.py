"""Spares egglog the searches whose outcome is plain, since each takes a fifth of a typical run.

Most rules look at one division, perhaps beside another with the same dividend. Those are matched
here as the divisions are made. The other rules on divisions wait for a search, which is worth
starting only once there is a nest of the kind that one of them asks for.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eqsat.arith.terms import DIVISIONS, Term
from eqsat.egraph.engine import Pattern
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.shapes import Shape
from eqsat.egraph.templates import Template

MAX_NEIGHBOURS = 16  # of one dividend, or a long list of its divisions would take quadratic time


class IndexRule(NamedTuple):
    """What is left to check and to build once a pattern has matched."""

    name: str
    literals: tuple[int, ...]  # the holes that must hold a literal
    numbers: tuple[tuple[int, int], ...]  # those that must hold one particular literal
    conditions: tuple[Template, ...]
    right: Template


class Match(NamedTuple):
    rules: Sequence[IndexRule]
    root: Term
    holes: Sequence[Term]


class DivisionRules:
    """The rules whose pattern has a division at its root."""

    def __init__(self) -> None:
        # By the operator, and the shape of the dividend if that is more than a hole.
        self.alone: dict[tuple[str, Shape | None], list[IndexRule]] = {}
        # By the operator, that of the division in `has`, and whether their divisor is the same.
        self.in_pairs: dict[tuple[str, str, bool], list[IndexRule]] = {}
        # For a division and its operand's operator, the least height that a pattern asks of that.
        self.nests: dict[tuple[str, str], int] = {}
        # The operators of a division, of its dividend, and of one in `has` that stands beside that.
        self.nests_in_pairs: set[tuple[str, str, str]] = set()
        self.always_search = False

    def take(self, rule: IndexRule, patterns: Sequence[Pattern]) -> bool:
        """Keep a rule if it needs no search. Holes are numbered in their order of appearance."""
        match patterns:
            case [(op, 0, 1)]:
                self.alone.setdefault((op, None), []).append(rule)
            case [(op, (Shape() as shape, *holes), divisor)] if [*holes, divisor] == [
                *range(len(holes)),
                len(holes) if shape.sibling is None else shape.sibling,
            ]:
                self.alone.setdefault((op, shape), []).append(rule)
            case [(op, 0, 1), (other, 0, 1 | 2 as divisor)] if other in DIVISIONS:
                self.in_pairs.setdefault((op, other, divisor == 1), []).append(rule)
            case _:
                return False
        return True

    def note_search(self, left: Term, present: Sequence[Term]) -> None:
        """Note what must be there before a search for some other pattern can succeed."""
        nested = [arg for arg in left.args if arg.height and arg.op != "sum"]
        match left.args[0], present:
            case inner, [other] if {inner.op, other.op} <= DIVISIONS and (
                inner.args[0] is other.args[0]
            ):
                self.nests_in_pairs.add((left.op, inner.op, other.op))
            case _ if nested and not present:
                for arg in nested:
                    least = self.nests.get((left.op, arg.op), arg.height)
                    self.nests[left.op, arg.op] = min(least, arg.height)
            case _:  # a sum announces itself once it is found in the pattern's shape
                self.always_search |= bool(present) or all(arg.op != "sum" for arg in left.args)

    def may_nest(self, division: Term, operands: Iterable[Term]) -> bool:
        """Whether a division, on these forms of its operands, calls for a search."""
        return self.always_search or any(
            0 < self.nests.get((division.op, arg.op), 0) <= arg.height for arg in operands
        )


class Neighbours:
    """The divisions of each dividend in one e-graph. Each pair of them is reported once."""

    def __init__(self, rules: DivisionRules, graph: EGraph[Term]) -> None:
        self._rules, self._classes = rules, graph.classes
        self._by_dividend: dict[Term, list[Term]] = {}
        self._met: set[tuple[Term, Term]] = set()

    def add(self, division: Term) -> None:
        others = self._by_dividend.setdefault(division.args[0], [])
        if len(others) < MAX_NEIGHBOURS:
            others.append(division)

    def matches(self, division: Term) -> Iterator[Match]:
        dividend, divisor = division.args
        for other in self._new_beside(division, dividend):
            holes = dividend, divisor, other.args[1]
            if rules := self._rules.in_pairs.get((division.op, other.op, False)):
                yield Match(rules, division, holes)
            is_same = self._classes[divisor] is self._classes[other.args[1]]
            if is_same and (rules := self._rules.in_pairs.get((division.op, other.op, True))):
                yield Match(rules, division, holes)

    def calls_for_search(self, division: Term) -> bool:
        inner = division.args[0]
        others = self._new_beside(division, inner.args[0]) if inner.op in DIVISIONS else []
        return any((division.op, inner.op, o.op) in self._rules.nests_in_pairs for o in others)

    def _new_beside(self, division: Term, dividend: Term) -> list[Term]:
        others = [
            other
            for form in (self._classes[dividend].members if dividend in self._classes else ())
            for other in self._by_dividend.get(form, ())
            if (division, other) not in self._met
        ]
        self._met.update([(division, other) for other in others])
        return others
