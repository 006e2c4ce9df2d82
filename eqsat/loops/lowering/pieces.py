"""Turns an assignment into formulas for its elements, cutting up its loops where that pays.

A loop is cut in two where a concatenate or an update_slice changes operand, so no element tests
which one it is in. A loop whose counter is divided by a constant becomes two nested loops, so that
a reshape costs no division.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from eqsat.arith import Facts
from eqsat.ir import Expr, Size, const, make, postorder, substitute
from eqsat.ir.sizes import canonical, exact_quotient, size_expr
from eqsat.ir.symbols import as_size
from eqsat.loops.indices import ONE, ZERO, is_arithmetic
from eqsat.loops.lowering.elements import (
    Element,
    Indices,
    Region,
    checked_subscript,
    combine,
    has_regions,
    needs_loop,
    operands,
    regions,
    window_indices,
)
from eqsat.loops.lowering.spaces import Space, Spaces
from eqsat.loops.lowering.storage import Assignment
from eqsat.loops.simplifying import simplified

MAX_PIECES = 32
# A cut at a place that only the call knows is clamped between the earlier cuts, so each such cut
# repeats them all in its bounds. Past this many uses of min and max, a buffer ends that.
MAX_CLAMPS = 6


@dataclass(frozen=True)
class Write:
    """One store in the innermost loop of a space.

    `reduced` marks the loops that it combines over, and `starts` says that no earlier write has
    begun the combination.
    """

    space: Space
    reduced: tuple[bool, ...]
    job: Assignment
    indices: Indices
    value: Expr
    starts: bool


class TangledError(Exception):
    """The regions of `nodes` do not fall on the loops that read them, so they need buffers."""

    def __init__(self, *nodes: Expr) -> None:
        self.nodes = nodes


@dataclass(frozen=True)
class _Piece:
    """A part of an assignment: its loops, and the element of the source that they reach."""

    space: Space
    reduced: tuple[bool, ...]
    position: Indices
    in_order: bool
    starts: bool = True
    # Tests whose answer follows from the cuts, though symbolic extents may hide that.
    decided: Mapping[Expr, bool] = field(default_factory=dict)

    @property
    def does_nothing(self) -> bool:
        """Empty reduced loops are not enough: the reduction must still be started."""
        if (0, False) in zip(self.space.extents, self.reduced, strict=True):
            return True
        return self.space.is_empty and not (self.starts and any(self.reduced))


class _Cut(Exception):
    def __init__(self, pieces: list[_Piece], cause: Expr) -> None:
        self.pieces, self.cause = pieces, cause


class Formulas:
    """Builds the scalar formulas of elements, reading stored nodes from their buffers."""

    def __init__(self, buffers: Mapping[Expr, Expr], spaces: Spaces) -> None:
        self._buffers, self._spaces = buffers, spaces
        self._known: dict[Space, dict[Element, Expr]] = {}

    def writes(self, job: Assignment) -> list[Write]:
        """Return the stores that together do an assignment."""
        shape = job.source.shape
        space, position = self._spaces.covering(shape)
        reduced = tuple(axis in job.axes for axis, size in enumerate(shape) if size != 1)
        pending, done = [_Piece(space, reduced, position, job.running)], list[Write]()
        while pending:
            piece = pending.pop()
            if piece.does_nothing:
                continue
            try:
                value = self._formula(piece, job)
            except _Cut as cut:
                pending += reversed(cut.pieces)
                if len(pending) + len(done) > MAX_PIECES and len(cut.pieces) > 1:
                    raise TangledError(cut.cause) from None
                continue
            indices = piece.position
            if job.window:
                indices = window_indices(indices, *job.window, piece.space.facts)
            done.append(Write(piece.space, piece.reduced, job, indices, value, piece.starts))
        return done

    def _formula(self, piece: _Piece, job: Assignment) -> Expr:
        known = {} if piece.decided else self._known.setdefault(piece.space, {})
        root = Element(job.source, piece.position)
        is_computed = self._buffers.get(job.source) is job.target
        pending = [root]
        while pending:
            element = pending[-1]
            node = element.node
            if element is root and is_computed:
                value = self._compute(element, piece, known, pending)
                if value is not None:
                    return value
                continue
            if element in known:
                value = known[element]
            elif node in self._buffers or not node.args:
                value = _read(self._buffers.get(node, node), element.indices, node in self._buffers)
            else:
                value = self._compute(element, piece, known, pending)
            if value is not None:
                known[pending.pop()] = value
        return known[root]

    def _compute(
        self, element: Element, piece: _Piece, known: dict[Element, Expr], pending: list[Element]
    ) -> Expr | None:
        """Return an element's formula, or add what it lacks to `pending` and return None."""
        node, facts = element.node, piece.space.facts
        if needs_loop(node):  # in a region that was seen to be out of reach before the cuts
            raise TangledError(node)
        choices = self._regions(element, piece) if has_regions(node) else []
        needs = [source for _, source in choices] or operands(element, facts)
        if node.op == "reshape":
            self._cut_divisions(needs[0].indices, piece, node)
        checks: list[Expr] = []
        if node.op == "load" and all(need in known for need in needs):
            pairs = zip(needs, node.args[0].shape, strict=True)
            subscripts = tuple(checked_subscript(known[x], x.node, n, facts) for x, n in pairs)
            checks = [subscript for subscript in subscripts if subscript.op == "wrap_index"]
            if 0 in node.args[0].shape:
                return _with_checks(const(0, node.dtype), checks)
            needs = [Element(node.args[0], subscripts)]
        if missing := [need for need in needs if need not in known]:
            pending += missing
            return None
        values = [known[need] for need in needs]
        return (
            _chosen(choices, values) if choices else _with_checks(combine(element, values), checks)
        )

    def _regions(self, element: Element, piece: _Piece) -> list[Region]:
        """Return the regions that a piece lies in. Only tests of sizes alone choose among them."""
        found: list[Region] = []
        for tests, source in regions(element, piece.space.facts):
            if any(piece.decided.get(test) is False for test in tests):
                continue
            undecided = tuple(test for test in tests if test not in piece.decided)
            for test in undecided:
                if not is_arithmetic(test) or set(piece.space.counters) & set(postorder([test])):
                    self._cut_divisions((test,), piece, element.node)
                    raise _Cut(self._halves(piece, test, element.node), element.node)
            found.append(Region(undecided, source))
            if not undecided:
                break
        return found

    def _halves(self, piece: _Piece, test: Expr, cause: Expr) -> list[_Piece]:
        """Cut the one loop that a test depends on, where the test changes its answer."""
        space = piece.space
        used = [each for each in postorder([test]) if each in space.counters]
        if not is_arithmetic(test):
            raise TangledError(cause)
        if len(used) > 1:
            return self._around_turning_row(piece, test, used, cause)
        line = space.facts.line(test, used[0])
        if line is None or not isinstance(line.slope, int):
            raise TangledError(cause)
        loop, slope, rest = space.counters.index(used[0]), line.slope, line.rest
        extent, rest = space.extents[loop], _defined_outside(rest, space.facts)
        turn = (slope - 1 - rest) // slope if slope > 0 else rest // -slope + 1
        low = replace(piece, decided={**piece.decided, test: slope < 0})
        high = replace(piece, decided={**piece.decided, test: slope > 0})
        inside = make("min", [make("max", [turn, ZERO]), size_expr(extent)])
        at = simplified(inside, self._spaces.outside)
        if sum(node.op in ("min", "max") for node in postorder([at])) > MAX_CLAMPS:
            raise TangledError(cause)
        return self._cut(low, high, loop, as_size(at), cause)

    def _around_turning_row(
        self, piece: _Piece, test: Expr, used: list[Expr], cause: Expr
    ) -> list[_Piece]:
        """A test of a flattened position changes its answer within one row: set that row apart."""
        facts = piece.space.facts
        for each in used:
            loop, line = piece.space.counters.index(each), facts.line(test, each)
            extent = piece.space.extents[loop]
            if line is None or not isinstance(line.slope, int) or not isinstance(extent, int):
                continue
            low, high = facts.bounds(line.rest)
            if low is not None and high is not None and high - low < abs(line.slope):
                row = -(high // line.slope) if line.slope > 0 else low // -line.slope + 1
                return self._cut(piece, piece, loop, min(max(row, 1), extent - 1), cause)
        raise TangledError(cause)

    def _cut(self, low: _Piece, high: _Piece, loop: int, at: Size, cause: Expr) -> list[_Piece]:
        """Keep the iterations of a loop before `at` in one piece, and the rest in the other."""
        if low.in_order and low.reduced[loop] and any(low.reduced[:loop]):
            raise TangledError(cause)  # a scan cannot take the halves of an inner loop in turn
        remainder = as_size(
            simplified(size_expr(low.space.extents[loop]) - at, self._spaces.outside)
        )
        high = replace(high, starts=high.starts and (at == 0 or not high.reduced[loop]))
        return [
            self._moved(low, loop, [at], lambda new: new[0]),
            self._moved(high, loop, [remainder], lambda new: new[0] + at),
        ]

    def _cut_divisions(self, indices: Indices, piece: _Piece, cause: Expr) -> None:
        nodes = postorder(indices, stop=lambda node: node.op == "wrap_index")
        for division in (node for node in nodes if node.op in ("floordiv", "mod")):
            for loop, extent in enumerate(piece.space.extents):
                inner = _period(division, piece.space.counters[loop], piece.space.facts)
                outer = None if inner is None or inner == 1 else exact_quotient(extent, inner)
                if inner is not None and outer is not None and outer != 1:
                    raise _Cut([self._nested(piece, loop, outer, inner)], cause)

    def _nested(self, piece: _Piece, loop: int, outer: Size, inner: Size) -> _Piece:
        return self._moved(piece, loop, [outer, inner], lambda new: new[0] * inner + new[1])

    def _moved(
        self, piece: _Piece, loop: int, extents: list[Size], old_counter: Callable[[Indices], Expr]
    ) -> _Piece:
        """Replace one loop by others, from whose counters `old_counter` gives the old one."""
        old, count = piece.space, len(extents)
        shape = (*old.extents[:loop], *extents, *old.extents[loop + 1 :])
        flags = (*piece.reduced[:loop], *[piece.reduced[loop]] * count, *piece.reduced[loop + 1 :])
        space, new = self._spaces.covering(shape)
        values = (*new[:loop], old_counter(new[loop : loop + count]), *new[loop + count :])
        renamed = dict(zip(old.counters, values, strict=True))

        position = tuple(
            simplified(i, self._spaces.outside) for i in substitute(piece.position, renamed)
        )
        moved = (simplified(test, space.facts) for test in substitute(list(piece.decided), renamed))
        tests = zip(moved, piece.decided.values(), strict=True)
        decided = {test: answer for test, answer in tests if space.facts.decide(test >= 0) is None}
        reduced = tuple(flag for flag, size in zip(flags, shape, strict=True) if size != 1)
        return _Piece(space, reduced, position, piece.in_order, piece.starts, decided)


def _defined_outside(index: Expr, facts: Facts) -> Expr:
    """Keep an index from dividing by zero where it moves out of a loop that may be empty."""

    def guarded(node: Expr) -> Expr | None:
        if node.op not in ("floordiv", "mod") or node.args[1].op == "const":
            return None
        dividend, divisor = node.args
        is_positive = facts.nonnegative(divisor - 1)
        return node.with_args([dividend, make("max", [divisor, ONE])]) if is_positive else None

    return index.rewrite(guarded)


def _period(division: Expr, counter: Expr, facts: Facts) -> Size | None:
    """Return in how many steps of a counter a dividend moves by exactly its divisor."""
    line = facts.line(division.args[0], counter)
    steps = None if line is None else exact_quotient(as_size(division.args[1]), line.slope)
    if steps is None or steps == 0:
        return None
    return next((each for each in (steps, canonical(-steps)) if facts.nonnegative(each)), None)


def _read(leaf: Expr, indices: Indices, is_buffer: bool) -> Expr:
    return make("load", [leaf, *indices]) if is_buffer or leaf.shape else leaf


def _chosen(choices: list[Region], values: list[Expr]) -> Expr:
    value = values[-1]
    for (tests, _), inside in zip(choices[-2::-1], values[-2::-1], strict=True):
        for test in tests[1:]:
            inside = make("where", [make("ge", [test, ZERO]), inside, value])
        value = make("where", [make("ge", [tests[0], ZERO]), inside, value])
    return value


def _with_checks(value: Expr, checks: list[Expr]) -> Expr:
    """Keep a subscript's check even where the value does not depend on that subscript."""
    used = set(postorder([value], stop=checks.__contains__)) if checks else ()
    for check in checks:
        if check not in used:
            value = make("where", [make("ge", [check, ZERO]), value, const(0, value.dtype)])
    return value
