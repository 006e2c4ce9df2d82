"""The built-in functions that make iterators, and those of `itertools`."""

import itertools
import math
from functools import partial, reduce
from types import GeneratorType

import numpy as np

from eqsat.frontend.source.builder.constants import with_constant, with_items
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import MAX_PARTS, describe
from eqsat.frontend.source.builder.values import NONE_VALUE, Value, literal, record
from eqsat.frontend.source.errors import wrong_type
from eqsat.frontend.source.library.numpy_creation import as_array
from eqsat.frontend.source.operations import sequences
from eqsat.frontend.source.operations.arithmetic import plain, to_index
from eqsat.frontend.source.operations.iterators import (
    PAST_ANY_END,
    Deferred,
    Stepped,
    Walk,
    Walked,
    advance,
    can_walk,
    is_inert,
    is_iterator,
    iterator,
    walk_of,
)
from eqsat.frontend.source.operations.operators import truth
from eqsat.frontend.source.operations.raising import raise_from
from eqsat.frontend.source.operations.ranges import named, range_element
from eqsat.frontend.source.prelude import iterators as steps
from eqsat.frontend.source.table import generator, handles, take

CONSUMERS = (
    list, tuple, sum, any, all, sorted, min, max, math.prod, math.fsum, zip, enumerate, map, filter,
    itertools.product, itertools.accumulate, generator,
)  # fmt: skip
"""These are the only users of an iterator that is made in their call, so it needs no state."""


@handles(iter)
def _iter(frame: Frame, source: Value, /) -> Value:
    return iterator(frame, source)


@handles(next)
def _next(frame: Frame, source: Value, default: Value | None = None, /) -> Value:
    def at_end() -> Value:
        return default or raise_from(frame, StopIteration, StopIteration, [])

    return advance(frame, source, at_end)


@handles(take)
def _take(frame: Frame, source: Value, /) -> Value:
    def wrapped(item: Value) -> Value:
        return record(tuple, [item])

    return advance(frame, source, lambda: NONE_VALUE, wrapped)


@handles(zip)
def _zip(frame: Frame, *sources: Value, strict: Value | None = None) -> Value:
    is_strict = truth(frame, strict or literal(False))
    if all(map(is_inert, sources)) or (len(sources) == 1 and can_walk(sources[0])):
        inert = is_strict.known is False and all(map(is_inert, sources))
        return record(Walked(zip, _zipped, inert), [is_strict, *sources])
    running = [iterator(frame, source) for source in sources]
    return record(Stepped(zip, steps.next_zipped), [is_strict, *running])


def _zipped(frame: Frame, strict: Value, *sources: Value) -> Walk:
    """A strict zip of different lengths has one more element, which raises."""
    walks = [walk_of(frame, source) for source in sources]
    is_checked = strict.known is not False and len(walks) > 1

    def shortest_and_excess() -> tuple[Value, Value]:
        first, *rest = [walk.length() for walk in walks] or [literal(0)]
        differ = reduce(partial(plain, "or"), (plain("ne", first, n) for n in rest), literal(False))
        return reduce(partial(plain, "min"), rest, first), plain("and", strict, differ)

    def length() -> Value:
        shortest, excess = shortest_and_excess()
        return plain("add", shortest, plain("where", excess, 1, 0)) if is_checked else shortest

    def item(position: Value) -> Value:
        if is_checked:
            shortest, excess = shortest_and_excess()
            fails = plain("and", excess, plain("ge", position, shortest))
            frame.raise_if(fails.expr, ValueError, "zip() arguments differ in length")
        return record(tuple, [walk.item(position) for walk in walks])

    return Walk(length, item, tuple(each for walk in walks for each in walk.lists))


@handles(enumerate)
def _enumerate(frame: Frame, iterable: Value, start: Value | None = None) -> Value:
    first = named(frame, to_index(frame, start or literal(0)))
    if can_walk(iterable):
        return record(Walked(enumerate, _numbered, is_inert(iterable)), [iterable, first])
    stop = plain("add", PAST_ANY_END, plain("min", first, 0))
    numbers = iterator(frame, record(range, [first, stop, literal(1)]))
    return record(Stepped(enumerate, steps.next_numbered), [iterator(frame, iterable), numbers])


def _numbered(frame: Frame, source: Value, first: Value) -> Walk:
    inner, number = walk_of(frame, source), partial(range_element, first, literal(1))
    return inner._replace(item=lambda k: record(tuple, [number(k), inner.item(k)]))


@handles(reversed)
def _reversed(frame: Frame, sequence: Value, /) -> Value:
    if is_iterator(sequence):
        raise wrong_type(f"'{describe(sequence.kind)}' object is not reversible")
    total = named(frame, walk_of(frame, sequence).length())
    return record(Walked(reversed, _backwards), [sequence, total])


def _backwards(frame: Frame, sequence: Value, total: Value) -> Walk:
    inner = walk_of(frame, sequence)

    def item(position: Value) -> Value:
        back = plain("sub", plain("sub", total, 1), position)
        if inner.lists:
            frame.refuse_if(
                plain("ge", back, inner.length()).expr, "a list shrank under `reversed`"
            )
        return inner.item(back)

    return Walk(lambda: total, item)


def _mapping(type: type, frame: Frame, function: Value, *sources: Value) -> Value:
    zipped = _zip(frame, *sources)
    if can_walk(zipped):
        return record(Walked(type, _mapped, inert=False), [function, zipped])
    return record(Stepped(type, steps.next_mapped), [function, zipped])


def _mapped(frame: Frame, function: Value, zipped: Value) -> Walk:
    inner = walk_of(frame, zipped)
    return inner._replace(item=lambda k: frame.call(function, *inner.item(k).items))


@handles(map)
def _map(frame: Frame, function: Value, first: Value, /, *rest: Value) -> Value:
    return _mapping(map, frame, function, first, *rest)


@handles(filter)
def _filter(frame: Frame, function: Value, source: Value, /) -> Value:
    return record(Deferred(filter, _filtering, steps.all_filtered), [function, source])


def _filtering(frame: Frame, function: Value, source: Value) -> Value:
    return record(Stepped(filter, steps.next_filtered), [function, iterator(frame, source)])


@handles(generator)
def _generator(frame: Frame, function: Value, source: Value, skips: Value, nests: Value) -> Value:
    result = _mapping(GeneratorType, frame, function, source)
    if skips.known:
        result = record(Stepped(GeneratorType, steps.next_present), [iterator(frame, result)])
    return _chaining(GeneratorType, frame, result) if nests.known else result


def _chaining(type: type, frame: Frame, sources: Value) -> Value:
    return record(Stepped(type, steps.next_chained), [iterator(frame, sources), frame.call(list)])


@handles(itertools.chain)
def _chain(frame: Frame, *sources: Value) -> Value:
    return record(Deferred(itertools.chain, _chained, steps.all_chained), sources)


def _chained(frame: Frame, *sources: Value) -> Value:
    return _chaining(itertools.chain, frame, record(tuple, sources))


@handles(itertools.accumulate)
def _accumulate(
    frame: Frame, iterable: Value, func: Value = NONE_VALUE, *, initial: Value = NONE_VALUE
) -> Value:
    form = Deferred(itertools.accumulate, _accumulating, steps.all_accumulated)
    return record(form, [iterable, func, initial])


def _accumulating(frame: Frame, iterable: Value, func: Value, initial: Value) -> Value:
    state = [iterator(frame, iterable), func, initial, frame.call(list)]
    return record(Stepped(itertools.accumulate, steps.next_accumulated), state)


@handles(itertools.repeat)
def _repeat(frame: Frame, object: Value, times: Value = PAST_ANY_END) -> Value:
    count = named(frame, plain("max", to_index(frame, times), 0))
    return record(Walked(itertools.repeat, _repeated), [object, count])


def _repeated(frame: Frame, item: Value, count: Value) -> Walk:
    return Walk(lambda: count, lambda _: item)


@handles(itertools.product)
def _product(frame: Frame, *sources: Value, repeat: Value | None = None) -> Value:
    """Python copies each iterable first."""
    copies = [each if each.form is range else frame.call(tuple, each) for each in sources]
    form = Walked(itertools.product, _crossed)

    def repeated(times: int) -> Value:
        return record(form, copies * min(times, MAX_PARTS + 1))

    return with_constant(frame, repeat or literal(1), "repeat", repeated)


def _crossed(frame: Frame, *sources: Value) -> Walk:
    walks = [walk_of(frame, source) for source in sources]
    counts = [named(frame, walk.length()) for walk in walks]

    def item(position: Value) -> Value:
        items = []
        for walk, count in zip(walks[::-1], counts[::-1], strict=True):
            items.append(walk.item(plain("mod", position, count)))
            position = plain("floordiv", position, count)
        return record(tuple, items[::-1])

    return Walk(lambda: reduce(partial(plain, "mul"), counts, literal(1)), item)


@handles(np.ndindex)
def _ndindex(frame: Frame, *sizes: Value) -> Value:
    shape = sizes[0] if len(sizes) == 1 and not sizes[0].is_number else record(tuple, sizes)
    return with_items(
        frame, shape, lambda ends: _product(frame, *(frame.call(range, n) for n in ends))
    )


@handles(np.ndenumerate)
def _ndenumerate(frame: Frame, arr: Value) -> Value:
    form = Walked(np.ndenumerate, _with_positions)
    return record(form, [as_array(frame, arr)])


def _with_positions(frame: Frame, values: Value) -> Walk:
    places = walk_of(frame, _ndindex(frame, frame.call(np.shape, values)))

    def item(k: Value) -> Value:
        place = places.item(k)
        return record(tuple, [place, sequences.get_item(frame, values, place)])

    return places._replace(item=item)
