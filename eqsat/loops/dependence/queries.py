"""The two questions that legality comes down to.

Can two accesses touch one element in iterations that stand in some relation? And does each read
find an element that one of some writes has filled?
"""

import importlib.util
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from eqsat.errors import MissingExtraError, ScheduleError
from eqsat.ir import Expr, make, postorder, var, variables
from eqsat.ir.names import Names
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, Function, Stmt
from eqsat.ir.walk import Substitution
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.dependence.accesses import ADDRESSED, Access, Accesses
from eqsat.loops.dependence.references import References
from eqsat.loops.indices import ZERO

Example = dict[Expr, int]

# Gives the conditions on the counters of a pair, or None to pass the pair over. The function that
# it gets turns an expression into its value at the second access.
Relation = Callable[[Access, Access, Substitution], Sequence[Expr] | None]

# The work that one analysis may do, in terms looked at. It comes to a few seconds.
MAX_WORK = 1_000_000
_WORK_OF_SOLVING = 8


@dataclass(frozen=True)
class Conflict:
    """Two accesses of one element, of which at least one writes, and `first` comes first."""

    first: Access
    second: Access
    iterations: tuple[Example, Example]


class Dependences:
    """The accesses of a function in which every variable has a name of its own."""

    def __init__(self, function: Function) -> None:
        if importlib.util.find_spec("islpy") is None:
            raise MissingExtraError("checking this step needs islpy, which is not installed")
        with COMPILER_LOCK:
            from eqsat.loops.dependence.solver import Solver

        self.accesses = Accesses(function.body)
        self._references = References(function.body)
        known = [*variables(function.params), *(each.name for each in self.accesses.depths)]
        self._fresh, self._work = Names(known).fresh, 0
        self._axes = cache(lambda axis: var(self._fresh("axis")))
        self._twins = {
            each: var(self._fresh(each.name), each.dtype, each.shape, each.bounds)
            for each, depth in self.accesses.depths.items()
            if depth
        }
        self._others = set(self._twins.values())
        self._solver = Solver(self._others.union(self._twins))
        self._rewriters: dict[int, Substitution] = {}

    def inside(self, stmt: Stmt, buffer: Expr | None = None) -> list[Access]:
        return [a for a in self.accesses.inside(stmt) if buffer is None or a.buffer is buffer]

    def conflict(
        self, firsts: Iterable[Access], seconds: Sequence[Access], shared: int, relation: Relation
    ) -> Conflict | None:
        """Find a conflict within one iteration of the outermost `shared` loops."""
        other, asked = self._other(shared), set[tuple[Expr, ...]]()
        for first, second in self._pairs(firsts, seconds, shared):
            if (related := relation(first, second, other)) is None:
                continue
            same = self._same_element(first, second, other, shared)
            tests = (*same, *related, *_reached(first), *map(other, _reached(second)))
            self._spend(len(tests))
            if tests not in asked and (example := self._example(tests)) is not None:
                iterations = _counters(first, example), _counters(second, example, other)
                return Conflict(first, second, iterations)
            asked.add(tests)
        return None

    def _pairs(
        self, firsts: Iterable[Access], seconds: Sequence[Access], shared: int
    ) -> Iterator[tuple[Access, Access]]:
        """Yield the pairs with a write in them that may be of one element, by a quick look."""

        def memory(access: Access) -> Expr:
            return ADDRESSED if self._is_addressed(access) else access.buffer

        partners: dict[tuple[Expr, bool], list[Access]] = defaultdict(list)
        for second in seconds:
            for is_write in (True, False) if second.is_write else (True,):
                partners[memory(second), is_write].append(second)
        for first in firsts:
            ours = partners[memory(first), first.is_write]
            self._spend(len(ours))
            yield from ((first, each) for each in ours if self._may_overlap(first, each, shared))

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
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
        writes = [each for each in accesses if each.is_write and not (ordered and each.is_read)]
        for read in reads:
            self._spend(len(writes))
            ours = [e for e in writes if e.buffer is read.buffer and not _are_apart(e, read)]
            ways = [way for each in ours for way in self._ways(each, read, shared, ordered)]
            indices = self._indices_of(read)
            inside = [
                test
                for index, size in zip(indices, read.buffer.shape, strict=True)
                for test in (make("le", [ZERO, index]), make("lt", [index, size_expr(size)]))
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
        if shared not in self._rewriters:
            depths = self.accesses.depths
            twins = {old: new for old, new in self._twins.items() if depths[old] > shared}
            scalars = {old: new for old, new in twins.items() if not old.shape}
            self._rewriters[shared] = Substitution(scalars, in_sizes=False)
        return self._rewriters[shared]

    def _is_addressed(self, access: Access) -> bool:
        return access.buffer is ADDRESSED or access.buffer in self.accesses.addressed

    def _may_overlap(self, first: Access, second: Access, shared: int) -> bool:
        buffers = first.buffer, second.buffer
        if first.buffer is second.buffer:
            return self._is_addressed(first) or not _are_apart(first, second)
        are_fixed = all(self.accesses.depths.get(each, 0) <= shared for each in buffers)
        return ADDRESSED in buffers or not (are_fixed and self._references.are_apart(*buffers))

    def _same_element(
        self, first: Access, second: Access, other: Substitution, shared: int
    ) -> list[Expr]:
        depth = self.accesses.depths.get(first.buffer, 0)
        if first.buffer is not second.buffer or (depth > shared and self._is_addressed(first)):
            return []
        # A buffer that is allocated inside a loop is a new one in each iteration.
        pairs = [(level.counter, level.counter) for level in first.levels[:depth]]
        if first.indices is not None and second.indices is not None:
            pairs += zip(first.indices, second.indices, strict=True)
        return [make("eq", [ours, other(theirs)]) for ours, theirs in pairs]


def _are_apart(first: Access, second: Access) -> bool:
    """Whether two accesses of one buffer have different numbers as their subscripts on an axis."""
    pairs = zip(first.indices or (), second.indices or (), strict=False)
    return any(one is not other and one.op == other.op == "const" for one, other in pairs)


def _reached(access: Access) -> tuple[Expr, ...]:
    return access.context.conditions + access.context.assumed


def common_depth(first: Access, second: Access) -> int:
    return sum(a is b for a, b in zip(first.levels, second.levels, strict=False))


def _counters(access: Access, example: Example, other: Substitution | None = None) -> Example:
    counters = [level.counter for level in access.levels if level.stop is not None]
    keys = {each: other(each) if other else each for each in counters}
    return {each: example[key] for each, key in keys.items() if key in example}
