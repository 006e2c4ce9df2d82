"""Bounds inference: the box of a buffer that one run of a statement can reach."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from eqsat.analysis.dependence.accesses import Access, Accesses, Level
from eqsat.arith import Facts
from eqsat.ir import Expr, Size, const, make, postorder, var
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, For, Let, Stmt
from eqsat.ir.symbols import as_size
from eqsat.loops.costs import MAX_HALO
from eqsat.loops.indices import ONE, ZERO, is_arithmetic, minus
from eqsat.loops.rewriting import Path, redirected
from eqsat.loops.scopes import chained, facts_at, mentions, steady
from eqsat.loops.simplifying import simplified

# A longer subscript is taken to reach its whole axis.
MAX_NODES = 200
MAX_BOUNDS = 6


class Window(NamedTuple):
    """Along one axis, the places from `first` to `last` are used, or all if those are None.

    Storage for them has `size` places, and starts at `origin`.
    """

    first: Expr | None
    last: Expr | None
    origin: Expr
    size: Size

    @classmethod
    def whole(cls, size: Size) -> "Window":
        return cls(None, None, ZERO, size)


class _Reach(NamedTuple):
    """An index is at least each of `lows`, and at most each of `highs`."""

    lows: tuple[Expr, ...]
    highs: tuple[Expr, ...]


class Region:
    """The statement at the end of a path. Its windows hold only what is defined before it."""

    def __init__(self, path: Path) -> None:
        self.root = path[-1]
        self.facts = facts_at(path)
        loops = [place for place, stmt in enumerate(path[:-1]) if isinstance(stmt, For)]
        around = path[loops[0] : -1] if loops else ()
        named = (s for each in around for s in each.children if isinstance(s, Let))
        self._varying = {each for stmt in (*around, *named) for each in stmt.binds}
        self._inner: set[Expr] = set()
        self._reaches: dict[tuple[Expr, tuple[Level, ...]], _Reach | None] = {}

    def uses(self, buffer: Expr) -> list[Access]:
        accesses = Accesses(self.root, only={buffer})
        found = accesses.all
        self._inner.update(accesses.depths)
        return found

    def windows(self, buffer: Expr, uses: Sequence[Access]) -> list[Window]:
        return [self._window(uses, axis, size) for axis, size in enumerate(buffer.shape)]

    def slices(self, uses: Sequence[Access]) -> list[list[Access]]:
        """Group the uses of a buffer, so that those of a group overlap or lie close together."""
        groups: list[list[Access]] = []
        for use in uses:
            near = [each for each in groups if any(self._are_near(use, old) for old in each)]
            groups = [each for each in groups if not any(each is old for old in near)]
            groups.append([*(old for each in near for old in each), use])
        return groups

    def _are_near(self, one: Access, other: Access) -> bool:
        if one.element is other.element or one.indices is None or other.indices is None:
            return True
        for axis in range(one.buffer.ndim):
            ours, theirs = self._reach(one, axis), self._reach(other, axis)
            if ours and theirs and not (self._meets(ours, theirs) and self._meets(theirs, ours)):
                return False
        return True

    def _meets(self, lower: _Reach, upper: _Reach) -> bool:
        pairs = product((*lower.highs, *lower.lows), upper.lows)
        return any(self.facts.nonnegative(end - low + MAX_HALO) for end, low in pairs)

    def _window(self, uses: Sequence[Access], axis: int, whole: Size) -> Window:
        found = [self._reach(use, axis) for use in uses]
        reaches = list(dict.fromkeys(each for each in found if each))
        if not reaches or None in found:
            return Window.whole(whole)
        lows = self._undominated([each.lows for each in reaches], upward=False)
        highs = self._undominated([each.highs for each in reaches], upward=True)
        first = simplified(chained("min", (chained("max", each) for each in lows)), self.facts)
        last = simplified(chained("max", (chained("min", each) for each in highs)), self.facts)
        counts = [self._count(low, high, whole) for low, high in product(lows, highs)]
        sizes = [each for each in counts if each is not None]
        if len(sizes) == len(counts):
            size = as_size(simplified(chained("max", [*sizes, ONE]), self.facts))
            is_small = isinstance(size, int) and isinstance(whole, int) and 2 * size <= whole
            if is_small or mentions(first, self._varying):
                return Window(first, last, first, size)
        if first is ZERO and last is simplified(size_expr(whole) - 1, self.facts):
            return Window.whole(whole)
        return Window(first, last, ZERO, whole)

    def _undominated(self, ends: list[tuple[Expr, ...]], *, upward: bool) -> list[tuple[Expr, ...]]:
        """Drop each use's bounds if those of another use lie at least as far out."""

        def is_beyond(outer: tuple[Expr, ...], inner: tuple[Expr, ...]) -> bool:
            gaps = ([a - b if upward else b - a for b in inner] for a in outer)
            return all(any(map(self.facts.nonnegative, each)) for each in gaps)

        kept: list[tuple[Expr, ...]] = []
        for each in dict.fromkeys(ends):
            if not any(is_beyond(old, each) for old in kept):
                kept = [*(old for old in kept if not is_beyond(each, old)), each]
        return kept

    def _count(self, lows: tuple[Expr, ...], highs: tuple[Expr, ...], whole: Size) -> Expr | None:
        """Bound how many places lie between two ends, by the same number in every iteration."""
        counts = [simplified(high - low + 1, self.facts) for low, high in product(lows, highs)]
        fixed = [each for each in counts if not mentions(each, self._varying)]
        numbers = [most for each in counts if (most := self.facts.bounds(each)[1]) is not None]
        is_symbolic = any(each.op != "const" for each in fixed)
        if numbers and (min(numbers) < whole if isinstance(whole, int) else not is_symbolic):
            return const(min(numbers))
        if any(map(self.facts.nonnegative, lows)):
            fixed.append(size_expr(whole))
        return chained("min", fixed) if is_symbolic else None

    def _reach(self, use: Access, axis: int) -> _Reach | None:
        if use.indices is None:
            return None
        key = use.indices[axis], use.levels
        if key not in self._reaches:
            index = unchecked(use.indices[axis], self.facts.given(*steady(use.context.conditions)))
            lows, highs = (self.bounds(index, use.levels, upward=up) for up in (False, True))
            self._reaches[key] = _Reach(lows, highs) if lows and highs else None
        return self._reaches[key]

    def bounds(self, index: Expr, levels: Sequence[Level], *, upward: bool) -> tuple[Expr, ...]:
        """Return bounds of an index as some loops run, each of which holds by itself."""
        found = [index]
        for level in reversed(levels):
            ends = (self._without(each, level, upward) for each in found)
            found = list(dict.fromkeys(bound for each in ends for bound in each))[:MAX_BOUNDS]
        return tuple(
            each
            for each in found
            if is_arithmetic(each)
            and not mentions(each, self._inner)
            and not self.facts.can_fail(each)
        )

    def _without(self, index: Expr, level: Level, upward: bool) -> list[Expr]:
        nodes = postorder([index])
        if level.counter not in nodes:
            return [index]
        end = self._extreme(index, level, upward) if len(nodes) <= MAX_NODES else None
        if end is None:
            return []
        end = self.facts.normal_form(end) if is_arithmetic(end) else end
        return [simplified(each, self.facts) for each in _alternatives(end, upward)]

    def _extreme(self, index: Expr, level: Level, upward: bool) -> Expr | None:
        """Put in the end of one loop at which an index is greatest, or else least."""
        if not mentions(index, [level.counter]):
            return index
        if index is level.counter:
            return level.start if not upward else None if level.stop is None else level.stop - 1
        op, args = index.op, index.args
        if op == "mod" and self._sign(args[1], level) > 0:
            return minus(args[1], ONE) if upward else ZERO
        if op == "where":
            op, args = "max" if upward else "min", args[1:]
        elif op == "abs":
            op, args = "max", (args[0], -args[0])
        signs = self._directions(op, args, level)
        if 0 in signs:
            return None
        ends = [
            self._extreme(a, level, upward == (s > 0)) for a, s in zip(args, signs, strict=True)
        ]
        known = [end for end in ends if end is not None]
        if len(known) == len(ends):
            return make(op, known)
        return known[0] if known and op == ("min" if upward else "max") else None

    def _directions(self, op: str, args: tuple[Expr, ...], level: Level) -> tuple[int, ...]:
        """For each operand, 1 if the result grows with it, -1 if it shrinks, and else 0."""
        if op in ("add", "min", "max", "sub"):
            return 1, -1 if op == "sub" else 1
        if op == "neg":
            return (-1,)
        if op == "mul" and mentions(args[1], [level.counter]):
            return 1, self._sign(args[0], level)
        return (self._sign(args[1], level), 1) if op in ("mul", "floordiv") else (0,)

    def _sign(self, factor: Expr, level: Level) -> int:
        if mentions(factor, [level.counter]) or not is_arithmetic(factor):
            return 0
        return 1 if self.facts.nonnegative(factor) else -self.facts.nonnegative(-factor)


def _alternatives(bound: Expr, upward: bool, depth: int = 6) -> list[Expr]:
    """Open the minima of an upper bound: `a + min(b, c)` gives `a + b` and `a + c`."""
    op, args = bound.op, bound.args
    if not depth or not args:
        return [bound]
    if op == ("min" if upward else "max"):
        return [each for arg in args for each in _alternatives(arg, upward, depth - 1)]
    if op in ("add", "sub"):
        sides = zip(args, (upward, upward == (op == "add")), strict=True)
        pairs = product(*(_alternatives(arg, up, depth - 1) for arg, up in sides))
        return [make(op, pair) for pair in pairs][:MAX_BOUNDS]
    if op == "mul" and args[0].op == "const":
        args = args[::-1]
    if op in ("mul", "floordiv") and args[1].op == "const" and args[1].value:
        parts = _alternatives(args[0], upward == (args[1].value > 0), depth - 1)
        return [make(op, [each, args[1]]) for each in parts]
    return [bound]


def unchecked(index: Expr, facts: Facts) -> Expr:
    """Take the bounds check off a subscript that is not negative, which it would leave as it is."""
    is_plain = index.op == "wrap_index" and is_arithmetic(index.args[0])
    return index.args[0] if is_plain and facts.nonnegative(index.args[0]) else index


class Tile(NamedTuple):
    """A buffer that holds the windows of a larger one. Axes of one place are left out."""

    buffer: Expr
    windows: Sequence[Window]
    axes: Sequence[int]
    facts: Facts

    @classmethod
    def of(
        cls,
        name: str,
        whole: Expr,
        windows: Sequence[Window],
        facts: Facts,
        uses: Sequence[Access],
        order: Sequence[int] | None = None,
    ) -> "Tile":
        def is_needed(axis: int) -> bool:
            """An axis of one place stays if a subscript on it has a bounds check to make."""
            is_checked = any(u.indices is None or u.indices[axis].op == "wrap_index" for u in uses)
            return windows[axis].size != 1 or is_checked

        axes = list(filter(is_needed, range(whole.ndim) if order is None else order))
        return cls(var(name, whole.dtype, [windows[k].size for k in axes]), windows, axes, facts)

    def element(self, indices: Sequence[Expr]) -> Expr:
        """Return the element that stands for one of the larger buffer."""
        moved = [(indices[axis], self.windows[axis].origin) for axis in self.axes]
        places = [
            i if start is ZERO else simplified(minus(i, start), self.facts) for i, start in moved
        ]
        return make("load", [self.buffer, *places])

    def instead_of(self, whole: Expr, stmt: Stmt) -> Block:
        is_same = self.buffer.shape == whole.shape and list(self.axes) == sorted(self.axes)
        if is_same and all(window.origin is ZERO for window in self.windows):
            return substitute_in(stmt, {whole: self.buffer})
        return redirected(stmt, whole, self.element)
