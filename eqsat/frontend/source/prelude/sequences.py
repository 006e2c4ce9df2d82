"""The methods of lists and tuples, and the built-in functions that consume an iterable."""

import functools
import math
import os
from typing import Any

import numpy as np

from eqsat.errors import AllocationError
from eqsat.frontend.source.table import Method, fail_like, is_or_equals, refuse, replaces

SUM_IS_COMPENSATED = sum((1e16, 1.0, -1e16)) == 1
_SUM_COMPENSATES_INTS = sum((1e16, 1, -1e16)) == 1
# Python asks for all the room at once. Here a list grows, and would first use up the memory.
_LONGEST_LIST = (
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**38
) // 8


@replaces(Method(list, "copy"))
def to_list(source: Any = ()) -> Any:
    if isinstance(source, range) and len(source) > _LONGEST_LIST:
        raise AllocationError("there is no room for this list")
    return [item for item in source]  # noqa: C416


def pick(source: Any, positions: Any) -> Any:
    return [source[k] for k in positions]


def concatenated(left: Any, right: Any) -> Any:
    items = list(left)
    for k in range(len(right)):
        items.append(right[k])
    return items


def repeated(source: Any, times: Any) -> Any:
    if source and times > _LONGEST_LIST // len(source):
        raise AllocationError("there is no room for this list")
    return [item for _ in range(times if source else 0) for item in source]


def repeat_in_place(items: Any, times: Any) -> None:
    items[:] = items * times


@replaces(Method(list, "extend"))
def list_extend(items: Any, source: Any) -> None:
    for item in list(source) if isinstance(source, list) else source:
        items.append(item)


@replaces(Method(list, "clear"))
def list_clear(items: Any) -> None:
    for _ in range(len(items)):
        items.pop()


@replaces(Method(list, "reverse"))
def list_reverse(items: Any) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@replaces(Method(list, "remove"))
def list_remove(items: Any, sought: Any) -> None:
    if sought not in items:
        raise ValueError("list.remove(x): x not in list")
    del items[items.index(sought)]


@replaces(Method(list, "index"), Method(tuple, "index"))
def sequence_index(items: Any, sought: Any, start: Any = 0, stop: Any = None) -> Any:
    for k in range(len(items))[start:stop]:
        if is_or_equals(items[k], sought):
            return k
    if isinstance(items, tuple):
        raise ValueError("tuple.index(x): x not in tuple")
    return fail_like(ValueError, _seek_in_nothing, sought)


def _seek_in_nothing(sought: Any) -> None:
    list[Any]().index(sought)


@replaces(Method(list, "count"), Method(tuple, "count"))
def sequence_count(items: Any, sought: Any) -> Any:
    return sum(1 for item in items if is_or_equals(item, sought))


def contains(items: Any, sought: Any) -> Any:
    return any(is_or_equals(item, sought) for item in items)


def range_contains(start: Any, stop: Any, step: Any, sought: Any) -> Any:
    inside = start <= sought < stop if step > 0 else stop < sought <= start
    return bool(inside and (sought - start) % step == 0)


def first_difference(left: Any, right: Any) -> Any:
    """Return the two values on which the order of two sequences depends."""
    for k in range(min(len(left), len(right))):
        if not is_or_equals(left[k], right[k]):
            return left[k], right[k]
    return len(left), len(right)


def delete_slice(items: Any, positions: Any) -> None:
    for k in positions[::-1] if positions.step > 0 else positions:
        del items[k]


def replace_slice(items: Any, positions: Any, source: Any) -> None:
    values = list(source)
    if len(values) == len(positions):
        for k, position in enumerate(positions):
            items[position] = values[k]
        return
    if positions.step != 1:
        raise ValueError(
            f"attempt to assign sequence of size {len(values)} "
            f"to extended slice of size {len(positions)}"
        )
    delete_slice(items, positions)
    for k, value in enumerate(values):
        items.insert(positions.start + k, value)


@replaces(sum)
def total(source: Any, start: Any = 0) -> Any:
    if not SUM_IS_COMPENSATED:
        for item in source:
            start = start + item
        return start
    error = 0.0
    for item in source:
        start, error = add_compensated(start, error, item)
    return with_error(start, error)


def add_compensated(total: Any, error: Any, item: Any) -> Any:
    """Also add up what is rounded off from a Python float, by Neumaier's method."""
    if type(total) is not float:
        return total + item, error
    is_int = type(item) is int or type(item) is bool
    if type(item) is float or (is_int and _SUM_COMPENSATES_INTS):
        result = total + item
        return result, error + _rounded_off(float(total), float(item), float(result))
    return (total + item, error) if is_int else (with_error(total, error) + item, 0.0)


def _rounded_off(a: Any, b: Any, rounded: Any) -> Any:
    return (a - rounded) + b if abs(a) >= abs(b) else (b - rounded) + a


def with_error(total: Any, error: Any) -> Any:
    if type(total) is float and error and math.isfinite(error):
        return total + error
    return total


@replaces(math.prod)
def product(source: Any, *, start: Any = 1) -> Any:
    for item in source:
        start = start * item
    return start


@replaces(any)
def any_true(source: Any) -> Any:
    return any(item for item in source)


@replaces(all)
def all_true(source: Any) -> Any:
    return all(item for item in source)


@replaces(functools.reduce)
def folded(function: Any, source: Any, *start: Any) -> Any:
    has_result = bool(start)
    if start:
        result = start[0]
    for item in source:
        result, has_result = function(result, item) if has_result else item, True
    if not has_result:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


def extreme(source: Any, greatest: Any, key: Any, *default: Any) -> Any:
    if key is None:
        items = keys = source if isinstance(source, list | tuple | np.ndarray) else list(source)
    else:
        items, keys = [], []
        for item in source:
            items.append(item)
            keys.append(key(item))
    if len(items) == 0:
        if default:
            return default[0]
        fail_like(ValueError, max if greatest else min, ())
    best, best_key = items[0], keys[0]
    for k in range(1, len(items)):
        if keys[k] > best_key if greatest else keys[k] < best_key:
            best, best_key = items[k], keys[k]
    return best


def sorted_order(keys: Any, descending: Any, nan_last: Any) -> Any:
    """Return the positions of the keys in order, by a stable merge sort."""
    count = len(keys)
    order, spare, width = np.arange(count), np.empty(count, np.int64), 1
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            left, right = low, middle
            for k in range(low, high):
                takes_right = left == middle
                if left < middle and right < high:
                    a, b = keys[order[left]], keys[order[right]]
                    takes_right = bool(a < b if descending else b < a)
                    takes_right = takes_right or bool(nan_last and a != a and b == b)
                spare[k] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, spare, width = spare, order, 2 * width
    return order


def sorted_list(source: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(source)
    keys = items if key is None else [key(item) for item in items]
    order = sorted_order(keys, reverse, False)
    for k in range(1, len(order)):
        if not (keys[order[k]] <= keys[order[k - 1]] or keys[order[k - 1]] <= keys[order[k]]):
            refuse("where Python sorts a NaN to depends on its algorithm. Use np.sort")
    return [items[k] for k in order]


@replaces(Method(list, "sort"))
def list_sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    items[:] = sorted_list(items, key=key, reverse=reverse)
