"""What one element of each tensor operator reads of its operands, and how it combines that."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import not_
from typing import NamedTuple
from weakref import WeakKeyDictionary

from eqsat.arith import Facts
from eqsat.ir import ELEMENTWISE, DType, Expr, Shape, Size, cast, const, identity, make, postorder
from eqsat.ir.sizes import product, size_expr
from eqsat.loops.indices import ZERO, flat_index, is_arithmetic, unravelled
from eqsat.loops.simplifying import simplified

Indices = tuple[Expr, ...]

# A reduction this short is written out, so that the loop around it can be the vector loop.
MAX_UNROLLED_REDUCTION = 4


class Element(NamedTuple):
    node: Expr
    indices: Indices


class Region(NamedTuple):
    """Where every one of `tests` is at least zero, a node's element is `source`."""

    tests: tuple[Expr, ...]
    source: Element


class _Chain(NamedTuple):
    """Updates of `base`: the places that the last one writes, and a box around those of all."""

    base: Expr
    last: list[range | None]
    hull: list[range | None]


_chains: WeakKeyDictionary[Expr, _Chain] = WeakKeyDictionary()


def needs_loop(node: Expr) -> bool:
    """Whether a node's elements take a loop of their own, rather than a formula."""
    if node.op != "reduce":
        return node.op in ("scan", "external")
    counts = [node.args[0].shape[axis] for axis in node.attrs[1]]
    known = [count for count in counts if isinstance(count, int)]
    return len(known) < len(counts) or math.prod(known) > MAX_UNROLLED_REDUCTION


def has_regions(node: Expr) -> bool:
    return node.op in ("concatenate", "update_slice")


def regions(element: Element, facts: Facts) -> list[Region]:
    """List the operands that a concatenate or an update_slice may take: the first that applies.

    Only the tests that the facts leave open are kept, so the last region has none.
    """
    found: list[Region] = []
    for tests, source in _all_regions(element, facts):
        answers = [facts.decide(test >= 0) for test in tests]
        if False not in answers:
            found.append(Region(tuple(itertools.compress(tests, map(not_, answers))), source))
            if None not in answers:
                break
    return found


def _places(update: Expr) -> list[range | None]:
    """For each axis, the places in an update's window, if they are constants."""
    return [
        range(start, start + count * step, step)
        if isinstance(start, int) and isinstance(count, int)
        else None
        for start, step, count in zip(*update.attrs, update.args[1].shape, strict=True)
    ]


def _hull(one: range | None, other: range | None) -> range | None:
    if not one or not other:
        return None
    ends = one[0], one[-1], other[0], other[-1]
    return range(min(ends), max(ends) + 1)


def _chain_under(update: Expr) -> _Chain:
    """Return the run of updates that ends in this one."""
    new: list[Expr] = []
    node = update
    while node.op == "update_slice" and node not in _chains:
        new.append(node)
        node = node.args[0]
    for node in reversed(new):
        own = _places(node)
        under = _chains.get(node.args[0]) or _Chain(node.args[0], own, own)
        _chains[node] = _Chain(under.base, own, list(map(_hull, own, under.hull)))
    return _chains[update]


def _misses(places: list[range | None], indices: Indices) -> bool:
    pairs = zip(places, indices, strict=True)
    return any(each is not None and i.op == "const" and i.value not in each for each, i in pairs)


def _all_regions(element: Element, facts: Facts) -> list[Region]:
    node, indices = element
    if node.op == "update_slice":
        # A loop that fills an array row by row leaves a long chain, which this passes at once.
        while node.op == "update_slice" and _misses((chain := _chain_under(node)).last, indices):
            node = chain.base if _misses(chain.hull, indices) else node.args[0]
        if node is not element.node:
            return [Region((), Element(node, indices))]
        return [_window(element, facts), Region((), Element(node.args[0], indices))]
    (axis,) = node.attrs
    found: list[Region] = []
    place = indices[axis]
    for part in node.args:
        inside = (*indices[:axis], place, *indices[axis + 1 :])
        place = simplified(place - part.shape[axis], facts)
        found.append(Region((simplified(-1 - place, facts),), _element(part, inside)))
    return [*found[:-1], Region((), found[-1].source)]


def _window(element: Element, facts: Facts) -> Region:
    node, indices = element
    values = node.args[1]
    tests: list[Expr] = []
    inside: list[Expr] = []
    for index, start, step, count in zip(indices, *node.attrs, values.shape, strict=True):
        offset = index - start if step > 0 else start - index
        tests += [offset, (count - 1) * abs(step) - offset]
        if abs(step) > 1 and count != 1:
            tests.append(-(offset % abs(step)))
            offset = offset // abs(step)
        inside.append(simplified(offset, facts))
    return Region(tuple(simplified(test, facts) for test in tests), _element(values, inside))


def _element(node: Expr, indices: Sequence[Expr]) -> Element:
    """Pair a node with the indices of a shape that it broadcasts to."""
    if 1 not in node.shape:
        return Element(node, tuple(indices[len(indices) - len(node.shape) :]))
    pairs = zip(node.shape, indices[len(indices) - len(node.shape) :], strict=True)
    return Element(node, tuple([ZERO if size == 1 else index for size, index in pairs]))


def operands(element: Element, facts: Facts) -> list[Element]:
    """List the elements that an element is computed from. For a load, those are its subscripts."""
    node, indices = element
    if node.op in ELEMENTWISE or node.op in ("broadcast_to", "ramp"):
        return [_element(arg, indices) for arg in node.args]
    if node.op == "load":
        return [_element(arg, indices) for arg in node.args[1:]]
    (source,) = node.args
    if node.op == "reduce":
        return [Element(source, each) for each in _reduced_indices(node, indices)]
    return [_element(source, _viewed_indices(node, indices, facts))]


def _reduced_indices(node: Expr, indices: Indices) -> list[Indices]:
    kept = iter(indices)
    choices = [
        [const(place) for place in range(size)]
        if axis in node.attrs[1] and isinstance(size, int)
        else [next(kept)]
        for axis, size in enumerate(node.args[0].shape)
    ]
    return list(itertools.product(*choices))


def window_indices(indices: Indices, starts: Shape, steps: Shape, facts: Facts) -> Indices:
    return tuple(
        index if (start, step) == (0, 1) else simplified(index * step + start, facts)
        for index, start, step in zip(indices, starts, steps, strict=True)
    )


def _viewed_indices(node: Expr, indices: Indices, facts: Facts) -> Sequence[Expr]:
    match node.op:
        case "transpose":
            return [indices[node.attrs[0].index(axis)] for axis in range(node.ndim)]
        case "diagonal":
            return [*indices, indices[-1]]
        case "slice":
            return window_indices(indices, node.attrs[0], node.attrs[1], facts)
    return _reshaped_indices(indices, node.shape, node.args[0].shape, facts)


def _reshaped_indices(indices: Indices, shape: Shape, source: Shape, facts: Facts) -> list[Expr]:
    """Map each run of axes on its own, so that axes which a reshape keeps keep their indices."""
    result = [ZERO] * len(source)
    if 0 in shape:
        return result
    ours = [axis for axis, size in enumerate(shape) if size != 1]
    theirs = [axis for axis, size in enumerate(source) if size != 1]
    while theirs:
        our_count, their_count = _equal_runs([shape[a] for a in ours], [source[a] for a in theirs])
        our_run, their_run = ours[:our_count], theirs[:their_count]
        flat = flat_index([indices[a] for a in our_run], [shape[a] for a in our_run])
        places = unravelled(flat, [source[a] for a in their_run])
        for axis, index in zip(their_run, places, strict=True):
            result[axis] = simplified(index, facts)
        ours, theirs = ours[our_count:], theirs[their_count:]
    return result


def _equal_runs(ours: list[Size], theirs: list[Size]) -> tuple[int, int]:
    """Return the lengths of the shortest two leading runs that hold equally many elements."""
    if ours[:1] == theirs[:1]:
        return 1, 1
    their_totals = [product(theirs[: count + 1]) for count in range(len(theirs))]
    for count in range(1, len(ours)):
        if (total := product(ours[:count])) in their_totals:
            return count, their_totals.index(total) + 1
    return len(ours), len(theirs)


def combine(element: Element, values: list[Expr]) -> Expr:
    """Return an element's formula, given those of its `operands`."""
    node, indices = element
    if node.op == "cast" and node.dtype is DType.INDEX and _is_widened_index(values[0]):
        return values[0].args[0]
    if node.op in ELEMENTWISE:
        return make(node.op, values, node.attrs)
    if node.op == "ramp":
        base, stride = values
        place = cast(indices[0], node.dtype)
        if (
            not node.dtype.is_float
            and base is const(0, node.dtype)
            and stride is const(1, node.dtype)
        ):
            return place
        return make("add", [base, make("mul", [stride, place])])
    if node.op == "reduce":
        combiner = node.attrs[0]
        # NumPy's sums start from 0.0, so even a sum of negative zeros is positive.
        needs_start = not values or (combiner == "add" and node.dtype.is_float)
        start = [identity(combiner, node.dtype)] if needs_start else []
        return reduce(lambda total, value: make(combiner, [total, value]), start + values)
    return values[0]


def _is_widened_index(value: Expr) -> bool:
    return value.op == "cast" and value.dtype is DType.INT64 and value.args[0].dtype is DType.INDEX


def _is_clamped(subscript: Expr) -> bool:
    return subscript.op == "add" and any(arg.op in ("min", "max") for arg in subscript.args)


def checked_subscript(subscript: Expr, source: Expr, size: Size, facts: Facts) -> Expr:
    """Wrap a negative subscript and check its range, unless the facts show that to be needless.

    It is an element of `source`, which still shows the range of a scalar that has a buffer.
    """
    if is_arithmetic(subscript):
        plain = simplified(subscript, facts)
        if facts.nonnegative(plain) and facts.nonnegative(size - 1 - plain):
            return plain
    elif not source.shape and not any(node.shape for node in postorder([source])):
        if facts.nonnegative(source) and facts.nonnegative(size - 1 - source):
            return subscript
    elif isinstance(size, int) and _is_clamped(subscript):
        low, high = facts.bounds(subscript)
        if low is not None and high is not None and low >= 0 and high < size:
            return subscript
    return make("wrap_index", [subscript, size_expr(size)])
