"""Matches the patterns about one division or a nest of two, as `x // y * y` and `x // y // z` are.

Nearly every index has such a match, and a search in egglog takes a sixth of a typical run, so these
are read off the terms. The other patterns wait for a search, which starts only once the term at the
top of one is there.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eqsat.arith.terms import DIVISIONS, Term
from eqsat.egraph.engine import Pattern
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.shapes import Shape, View
from eqsat.egraph.templates import Template

MAX_NEIGHBOURS = 16  # of one dividend, or a long list of its divisions would take quadratic time

# The division at the root of a pattern, if there is one, and the sum at or below the root, if any.
Key = tuple[str | None, Shape | None]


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


class Nest(NamedTuple):
    """A division, perhaps of an `inner` one, and perhaps `beside` another of the same dividend."""

    inner: str | None
    beside: str | None
    has_same_divisor: bool = False


class DivisionRules:
    """The rules that need no search, and when those on a division that do could match."""

    def __init__(self) -> None:
        self.alone: dict[Key, list[IndexRule]] = {}
        self.nested: dict[str, dict[Nest, list[IndexRule]]] = {op: {} for op in DIVISIONS}
        # Of the others: an operand's operator, and those that it needs just below it.
        self._searched: dict[str, list[tuple[str, set[str]]]] = {op: [] for op in DIVISIONS}
        self._always_search = False

    def take(self, rule: IndexRule, patterns: Sequence[Pattern]) -> bool:
        """Keep a rule if it needs no search. Holes are numbered in their order of appearance."""
        match patterns:
            case [(op, int(first), int(second))] if op in DIVISIONS:
                return self._take_alone((op, None), rule, [first, second])
            case [(Shape() as shape, *parts)]:
                return self._take_alone((None, shape), rule, _spread(parts))
            case [(op, (Shape() as shape, *parts), int(divisor))] if op in DIVISIONS:
                return self._take_alone((op, shape), rule, [*_spread(parts), divisor])
            case [(op, *_), *_] if op not in DIVISIONS:
                return False
            case [(op, (inner, 0, 1), 2)] if inner in DIVISIONS:
                rules = self.nested[op].setdefault(Nest(inner, None), [])
            case [(op, 0, 1), (other, 0, 1 | 2 as divisor)] if other in DIVISIONS:
                rules = self.nested[op].setdefault(Nest(None, other, divisor == 1), [])
            case [(op, (inner, 0, 1), 2), (other, 0, 3)] if {inner, other} <= DIVISIONS:
                rules = self.nested[op].setdefault(Nest(inner, other), [])
            case _:
                return False
        rules.append(rule)
        return True

    def _take_alone(self, key: Key, rule: IndexRule, parts: list[Pattern]) -> bool:
        holes = [part for part in parts if isinstance(part, int)]
        count = len(set(holes))
        if holes != parts or holes[:count] != [*range(count)]:
            return False
        repeats = [_are_equal(holes[place], place) for place in range(count, len(holes))]
        rule = rule._replace(conditions=(*repeats, *rule.conditions))
        self.alone.setdefault(key, []).append(rule)
        return True

    def note_search(self, left: Term, present: Sequence[Term]) -> None:
        """Note what must be there before a search for some other pattern can succeed."""
        atoms = [arg for arg in left.args if arg.args and arg.op != "sum"]
        self._searched[left.op] += [(atom.op, _operators_below(atom)) for atom in atoms]
        # A sum calls for a search once it is found in the pattern's shape.
        self._always_search |= bool(present) or not any(arg.args for arg in left.args)

    def calls_for_search(self, division: Term, operands: Iterable[Term]) -> bool:
        """Whether a search could match at a division that has these forms of its operands."""
        return self._always_search or any(
            operand.op == op and below <= _operators_below(operand)
            for operand in operands
            if operand.height
            for op, below in self._searched[division.op]
        )


def _spread(parts: list[Pattern]) -> list[Pattern]:
    """Put its operands in the place of a sum's division, if it has just one."""
    match [part for part in parts if isinstance(part, tuple)]:
        case [(op, *operands) as division] if op in DIVISIONS:
            return [hole for part in parts for hole in (operands if part is division else [part])]
    return parts


def _are_equal(first: int, second: int) -> Template:
    return lambda holes, analysis: holes[first] == holes[second]


def spread(view: View, shape: Shape) -> list[Term]:
    """Return what a view puts in the holes of a pattern that `DivisionRules.alone` has."""
    parts = zip(view.operands(), shape.kinds, strict=True)
    return [hole for term, kind in parts for hole in (term.args if kind in DIVISIONS else [term])]


def _operators_below(atom: Term) -> set[str]:
    parts = [part for arg in atom.args for part in (arg.args if arg.op == "sum" else [arg])]
    return {part.op for part in parts if part.op in DIVISIONS}


class Divisions:
    """The divisions that are shown in one e-graph."""

    def __init__(self, rules: DivisionRules, graph: EGraph[Term]) -> None:
        self._rules, self._classes = rules, graph.classes
        self._shown: set[Term] = set()
        self._by_dividend: dict[Term, list[Term]] = {}
        self._reported: set[tuple[object, ...]] = set()

    def add(self, division: Term) -> None:
        self._shown.add(division)
        neighbours = self._by_dividend.setdefault(division.args[0], [])
        if len(neighbours) < MAX_NEIGHBOURS:
            neighbours.append(division)

    def matches(self, root: Term) -> Iterator[Match]:
        """Yield the matches of the nested patterns that are new, or have new leaders in holes."""
        if root not in self._shown:
            return
        for nest, rules in self._rules.nested[root.op].items():
            for holes in self._holes(root, nest):
                leaders = [self._classes[hole].leader for hole in holes]
                if (key := (nest, root, *leaders)) not in self._reported:
                    self._reported.add(key)
                    yield Match(rules, root, leaders)

    def _holes(self, root: Term, nest: Nest) -> list[tuple[Term, ...]]:
        classes, (dividend, divisor) = self._classes, root.args
        found = [root.args]
        if nest.inner:
            forms = classes[dividend].members
            found = [(*f.args, divisor) for f in forms if f.op == nest.inner and f in self._shown]
        if not (nest.beside and found):
            return found
        return [
            (*holes, other.args[1])
            for holes in found
            for form in classes[holes[0]].members
            for other in self._by_dividend.get(form, ())
            if other.op == nest.beside and (other is not root or nest.has_same_divisor)
            if not nest.has_same_divisor or classes[other.args[1]] is classes[divisor]
        ]
