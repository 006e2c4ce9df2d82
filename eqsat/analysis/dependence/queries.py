"""The two questions that legality comes down to.

Can two accesses touch one element in iterations that stand in some relation? And does each read
find an element that one of some writes has filled?

Each variable that changes in a loop has a twin, which is its value at the second access. To see
whether `for i in range(n): a[i] = a[i - 1]` may run in parallel, the write is paired with the read:

    i == i' - 1,   i < i',   0 <= i < n,   0 <= i' < n

These are the same element, the relation, and the conditions under which each access is reached.
They have a solution, such as `i = 0, i' = 1`, which is the conflict that the user is shown.
"""

import importlib.util
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from eqsat.analysis.aliasing import Aliases
from eqsat.analysis.dependence.accesses import ADDRESSED, Access, Accesses
from eqsat.analysis.dependence.quick import Iterations, slices
from eqsat.errors import MissingExtraError, ScheduleError
from eqsat.ir import Expr, const, make, postorder, var, variables
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, For, Function, Stmt
from eqsat.ir.walk import Substitution
from eqsat.lazy import cached_property
from eqsat.locks import COMPILER_LOCK

if TYPE_CHECKING:
    from eqsat.analysis.dependence.solver import Solver

Example = dict[Expr, int]

# Gives the conditions on the counters of a pair, or None to pass the pair over. The function that
# it gets turns an expression into its value at the second access.
Relation = Callable[[Access, Access, Substitution], Sequence[Expr] | None]

# The work that one analysis may do, in terms looked at. It comes to a few seconds.
MAX_WORK = 1_000_000
_WORK_OF_SOLVING = 8
# The work for a loop that the user has not asked about, and that can as well stay serial.
MAX_UNASKED_WORK = 10_000


@dataclass(frozen=True)
class Conflict:
    """Two accesses of one element, of which at least one writes, and `first` comes first."""

    first: Access
    second: Access
    iterations: tuple[Example, Example]


class _Question(NamedTuple):
    """Two accesses conflict if all the `tests` can hold."""

    first: Access
    second: Access
    tests: tuple[Expr, ...]


def across(loop: For) -> Relation:
    """Relate an access to those in later iterations of a loop."""
    return lambda first, second, other: [make("lt", [loop.var, other(loop.var)])]


class Dependences:
    """The accesses of a function in which every variable has a name of its own.

    Its arguments may overlap unless they are `disjoint`.
    """

    def __init__(self, function: Function, *, disjoint: bool = True) -> None:
        self._aliases = Aliases(function, disjoint=disjoint)
        self.accesses = Accesses(function.body, aliases=self._aliases)
        self.accesses.names.taken.update(variables(function.params))
        self._axes = cache(lambda axis: var(self.accesses.names.fresh("axis")))
        self._work_left = MAX_WORK
        self._twins: dict[Expr, Expr] = {}
        self._others: set[Expr] = set()
        self._varying: set[Expr] = set()
        self._substitutions: dict[int, Substitution] = {}
        self._others_made_for = -1  # how many variables had been read when twins were last made

    @cached_property
    def _solver(self) -> "Solver":
        if importlib.util.find_spec("islpy") is None:
            raise MissingExtraError("checking this step needs islpy, which is not installed")
        with COMPILER_LOCK:
            from eqsat.analysis.dependence.solver import Solver

        return Solver(self._varying)

    def inside(self, stmt: Stmt, buffer: Expr | None = None) -> list[Access]:
        return [a for a in self.accesses.inside(stmt) if buffer is None or a.buffer is buffer]

    def conflict(
        self, firsts: Iterable[Access], seconds: Sequence[Access], shared: int, relation: Relation
    ) -> Conflict | None:
        """Find a conflict within one iteration of the outermost `shared` loops."""
        for first, second, tests in self._questions(firsts, seconds, shared, relation):
            if (example := self._example(tests)) is not None:
                later = _counters(second, example, self._other(shared))
                return Conflict(first, second, (_counters(first, example), later))
        return None

    def is_independent(self, loop: For, shared: int) -> bool:
        """Whether the iterations of a loop, inside `shared` others, are seen never to conflict.

        This is asked of every loop of a script, so it spares the time that isl takes to load and to
        confirm a conflict that is plain to see.
        """
        self._work_left, questions = MAX_UNASKED_WORK, []
        accesses = self._without_own_slices(loop, shared)
        inner = {each for each, depth in self.accesses.depths.items() if depth > shared}
        try:
            for question in self._questions(accesses, accesses, shared, across(loop)):
                if _is_likely(question, loop.var, inner):
                    return False
                questions.append(question)
            return all(self._example(each.tests) is None for each in questions)
        except (ScheduleError, MissingExtraError):
            return False

    def _without_own_slices(self, loop: For, shared: int) -> list[Access]:
        """List a loop's accesses, but not to buffers of which each iteration has its own slice."""
        by_buffer = _by_buffer(self.inside(loop.body))
        inner = {each for each, depth in self.accesses.depths.items() if depth > shared}
        kept: list[Access] = []
        for buffer, ours in by_buffer.items():
            is_alone = self._aliases.is_alone(buffer.name) and not self._is_addressed(buffer)
            if is_alone and (buffer in inner or not any(each.is_write for each in ours)):
                continue
            places = dict.fromkeys(each.indices or () for each in ours)
            if not (is_alone and set.intersection(*(slices(p, loop.var, inner) for p in places))):
                kept += ours
        return kept

    def _questions(
        self, firsts: Iterable[Access], seconds: Sequence[Access], shared: int, relation: Relation
    ) -> Iterator[_Question]:
        """Yield the pairs of accesses that the quick tier cannot tell apart."""
        other, asked = self._other(shared), set[tuple[Expr, ...]]()
        known: dict[tuple[Expr, ...], Iterations] = {}
        for first, second in self._pairs(firsts, seconds, shared):
            if (related := relation(first, second, other)) is None:
                continue
            same = self._same_element(first, second, other, shared)
            given = (*related, *_reached(first), *map(other, _reached(second)))
            tests = (*(make("eq", pair) for pair in same), *given)
            self._spend(len(tests))
            if tests in asked:
                continue
            asked.add(tests)
            if given not in known:
                less = (test.args for test in related if test.op == "lt")
                ordered = [(a, b) for a, b in less if self._twins.get(a) is b]
                known[given] = Iterations(given, ordered)
            if not any(known[given].differ(*pair) for pair in same):
                yield _Question(first, second, tests)

    def _pairs(
        self, firsts: Iterable[Access], seconds: Sequence[Access], shared: int
    ) -> Iterator[tuple[Access, Access]]:
        """Yield the pairs with a write in them that may be in the same memory."""
        buffers = list(_by_buffer(seconds))

        @cache
        def partners(buffer: Expr, is_write: bool) -> list[Access]:
            near = {each for each in buffers if self._may_overlap(buffer, each, shared)}
            return [e for e in seconds if e.buffer in near and (is_write or e.is_write)]

        for first in firsts:
            ours = partners(first.buffer, first.is_write)
            self._spend(len(ours))
            is_fixed = not self._is_addressed(first.buffer)
            yield from ((first, e) for e in ours if not (is_fixed and _are_apart(first, e)))

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise ScheduleError("the step has too many pairs of accesses to check")

    def _example(
        self, tests: Sequence[Expr], excluded: Sequence[Sequence[Expr]] = ()
    ) -> Example | None:
        self._spend(_WORK_OF_SOLVING * len(postorder(chain(tests, *excluded))))
        return self._solver.example(tests, excluded, self._others)

    def exposed(
        self, reads: Iterable[Access], around: Sequence[Stmt], shared: int, *, ordered: bool = True
    ) -> Access | None:
        """Find an access whose element may not have been stored to by a statement in `around`.

        The store must be in the same iteration of the outermost `shared` loops, and if `ordered`
        it must come first, and be no update.
        """
        accesses = self.accesses.inside(Block(tuple(around)), with_either_way=True)
        self._other(shared)  # The solver has to know which variables vary.
        writes = [each for each in accesses if each.is_write and not (ordered and each.is_read)]
        for read in reads:
            self._spend(len(writes))
            ours = [e for e in writes if e.buffer is read.buffer and not _are_apart(e, read)]
            ways = [way for each in ours for way in self._ways(each, read, shared, ordered)]
            indices = self._indices_of(read)
            inside = [
                test
                for index, size in zip(indices, read.buffer.shape, strict=True)
                for test in (make("le", [const(0), index]), make("lt", [index, size_expr(size)]))
            ]
            if self._example([*_reached(read), *inside], ways) is not None:
                return read
        return None

    def _indices_of(self, access: Access) -> tuple[Expr, ...]:
        if access.indices is not None:
            return access.indices
        return tuple(map(self._axes, range(access.buffer.ndim)))

    def _ways(self, write: Access, read: Access, shared: int, ordered: bool) -> list[list[Expr]]:
        """List the conditions under which a write surely runs, and fills the element in time."""
        if write.indices is None:
            return []
        common = common_depth(write, read) if ordered else shared
        ways = []
        for depth in range(shared, common + 1):
            other, own = self._other(depth), write.levels[depth:]
            is_late = ordered and depth == common and write.position > read.position
            if is_late or any(level.is_cut_short for level in own):
                continue
            pairs = zip(write.indices, self._indices_of(read), strict=True)
            tests = [*map(other, write.context.conditions)]
            tests += [make("eq", [other(ours), theirs]) for ours, theirs in pairs]
            tests += [make("lt", [other(own[0].counter), own[0].counter])] if depth < common else []
            counters = {other(level.counter) for level in own}
            nodes = postorder(tests)
            self._spend(len(nodes))
            if self._others.intersection(nodes) <= counters and self._solver.is_affine_in(
                tests, counters
            ):
                ways.append(tests)
        return ways

    def _other(self, shared: int) -> Substitution:
        """Return what rewrites an expression for another iteration of all but `shared` loops."""
        depths = self.accesses.depths
        if self._others_made_for != len(depths):
            self._others_made_for, self._substitutions = len(depths), {}
            for each in [e for e in depths if depths[e] and not e.shape and e not in self._twins]:
                self._twins[each] = self.accesses.names.like(each)
            self._others.update(self._twins.values())
            self._varying.update(self._others, filter(depths.get, depths))
        if shared not in self._substitutions:
            twins = {old: new for old, new in self._twins.items() if depths[old] > shared}
            self._substitutions[shared] = Substitution(twins, in_sizes=False)
        return self._substitutions[shared]

    def _is_addressed(self, buffer: Expr) -> bool:
        return buffer is ADDRESSED or buffer in self.accesses.addressed

    def _may_overlap(self, first: Expr, second: Expr, shared: int) -> bool:
        if first is second or ADDRESSED in (first, second):
            return first is second or all(map(self._is_addressed, (first, second)))
        # A name that is bound inside the loops stands for another array in each iteration.
        if any(self.accesses.depths.get(each, 0) > shared for each in (first, second)):
            return self._aliases.may_overlap(first.name, second.name)
        return not self._aliases.are_apart(first, second)

    def _same_element(
        self, first: Access, second: Access, other: Substitution, shared: int
    ) -> list[tuple[Expr, Expr]]:
        """List the pairs of indices that are equal if two accesses are of one element."""
        buffer = first.buffer
        depth = self.accesses.depths.get(buffer, 0)
        if buffer is not second.buffer or (depth > shared and self._is_addressed(buffer)):
            return []
        # A buffer that is allocated inside a loop is a new one in each iteration.
        pairs = [(level.counter, level.counter) for level in first.levels[:depth]]
        if first.indices is not None and second.indices is not None:
            pairs += zip(first.indices, second.indices, strict=True)
        return [(ours, other(theirs)) for ours, theirs in pairs]


def _by_buffer(accesses: Iterable[Access]) -> dict[Expr, list[Access]]:
    groups: dict[Expr, list[Access]] = defaultdict(list)
    for access in accesses:
        groups[access.buffer].append(access)
    return groups


def _is_likely(question: _Question, counter: Expr, inner: set[Expr]) -> bool:
    """Whether a conflict that the quick tier has not ruled out is nearly sure to be real.

    It is if a subscript ignores the loop's counter or depends on data, or for `a[i] = a[i - 1]`.
    """
    first, second, _ = question
    if first.buffer is not second.buffer or not first.indices or not second.indices:
        return True
    for access in first, second:
        nodes = set(postorder(access.indices or ()))
        data = (nodes & inner) - {level.counter for level in access.levels}
        if data or counter not in nodes or any(node.op == "load" for node in nodes):
            return True
    ours, theirs = (slices(each.indices or (), counter, inner) for each in (first, second))
    return any(a[:2] == b[:2] for a in ours for b in theirs)


def _are_apart(first: Access, second: Access) -> bool:
    """Whether two accesses of one buffer have different numbers as their subscripts on an axis."""
    pairs = zip(first.indices or (), second.indices or (), strict=False)
    differ = any(one is not other and one.op == other.op == "const" for one, other in pairs)
    return differ and first.buffer is second.buffer


def _reached(access: Access) -> tuple[Expr, ...]:
    return access.context.conditions + access.context.assumed


def common_depth(first: Access, second: Access) -> int:
    return sum(a is b for a, b in zip(first.levels, second.levels, strict=False))


def _counters(access: Access, example: Example, other: Substitution | None = None) -> Example:
    counters = [level.counter for level in access.levels if level.stop is not None]
    keys = {each: other(each) if other else each for each in counters}
    return {each: example[key] for each, key in keys.items() if key in example}
