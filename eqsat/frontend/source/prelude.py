"""The parts of Python's and NumPy's libraries that are loops, written as functions to be scripted.

They are never run as Python. Each call gets a copy of its own, which the passes treat like the
user's code: so `sum(sizes)` melts away, and `items.sort()` compiles to a loop.
"""

import math
from typing import Any

import numpy as np


def to_list(source: Any = ()) -> Any:
    return [item for item in source]  # noqa: C416


def pick(source: Any, positions: Any) -> Any:
    return [source[k] for k in positions]


def concatenated(left: Any, right: Any) -> Any:
    items = list(left)
    for k in range(len(right)):
        items.append(right[k])
    return items


def repeated(source: Any, times: Any) -> Any:
    if len(source) * times >= 2**48:
        raise MemoryError
    return [item for _ in range(times if source else 0) for item in source]


def repeat_in_place(items: Any, times: Any) -> None:
    items[:] = items * times


def list_extend(items: Any, source: Any) -> None:
    for item in list(source):
        items.append(item)


def list_clear(items: Any) -> None:
    for _ in range(len(items)):
        items.pop()


def list_reverse(items: Any) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def list_remove(items: Any, sought: Any) -> None:
    if sought not in items:
        raise ValueError("list.remove(x): x not in list")
    del items[items.index(sought)]


def sequence_index(items: Any, sought: Any, start: Any = 0, stop: Any = None) -> Any:
    for k in range(len(items))[start:stop]:
        if items[k] == sought:
            return k
    if isinstance(items, tuple):
        raise ValueError("tuple.index(x): x not in tuple")
    raise ValueError(f"{sought!r} is not in list")


def sequence_count(items: Any, sought: Any) -> Any:
    return sum(1 for item in items if item == sought)


def contains(items: Any, sought: Any) -> Any:
    return any(item == sought for item in items)


def range_contains(start: Any, stop: Any, step: Any, sought: Any) -> Any:
    inside = start <= sought < stop if step > 0 else stop < sought <= start
    return bool(inside and (sought - start) % step == 0)


def first_difference(left: Any, right: Any) -> Any:
    """Return the two values on which the order of two sequences depends."""
    for k in range(min(len(left), len(right))):
        if left[k] != right[k]:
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


def total(source: Any, start: Any = 0) -> Any:
    for item in source:
        start = start + item
    return start


def product(source: Any, *, start: Any = 1) -> Any:
    for item in source:
        start = start * item
    return start


def exact_sum(source: Any) -> Any:
    """Keep the sum as floats that do not overlap, so that nothing is rounded until the end."""
    parts: list[float] = []
    for item in source:
        carried, kept = float(item), 0
        for k in range(len(parts)):
            small, large = min(carried, parts[k], key=abs), max(parts[k], carried, key=abs)
            carried = large + small
            if math.isfinite(carried) and carried - large != small:
                parts[kept] = small - (carried - large)
                kept += 1
        parts[kept:] = [carried]
    return sum(parts, 0.0)


def any_true(source: Any) -> Any:
    return any(item for item in source)


def all_true(source: Any) -> Any:
    return all(item for item in source)


def mapped(function: Any, *sources: Any) -> Any:
    return [function(*items) for items in zip(*sources)]  # noqa: B905


def filtered(function: Any, source: Any) -> Any:
    return [item for item in source if (item if function is None else function(item))]


def copies(object: Any, times: Any) -> Any:
    return [object] * times


def chained(*sources: Any) -> Any:
    return [item for source in sources for item in source]


def accumulated(source: Any, func: Any = None, *, initial: Any = None) -> Any:
    totals = [] if initial is None else [initial]
    for item in source:
        if totals:
            totals.append(totals[-1] + item if func is None else func(totals[-1], item))
        else:
            totals.append(item)
    return totals


def folded(function: Any, source: Any, *start: Any) -> Any:
    items = list(start) + list(source)
    if not items:
        raise TypeError("reduce() of empty iterable with no initial value")
    result = items[0]
    for k in range(1, len(items)):
        result = function(result, items[k])
    return result


def extreme(items: Any, greatest: Any, key: Any, *default: Any) -> Any:
    if len(items) == 0:
        if default:
            return default[0]
        raise ValueError(f"{'max' if greatest else 'min'}() arg is an empty sequence")
    best = items[0]
    best_key = best if key is None else key(best)
    for k in range(1, len(items)):
        item = items[k]
        item_key = item if key is None else key(item)
        if item_key > best_key if greatest else item_key < best_key:
            best, best_key = item, item_key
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
    return [items[k] for k in sorted_order(keys, reverse, False)]


def list_sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    items[:] = sorted_list(items, key=key, reverse=reverse)


def quotient_and_remainder(left: Any, right: Any) -> Any:
    return left // right, left % right


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0:
        raise ValueError("pow() with a modulus does not support a negative exponent")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def round_integer(value: Any, digits: Any) -> Any:
    unit = 10 ** max(-digits, 0)
    quotient, rest = divmod(value, unit)
    return (quotient + (2 * rest + quotient % 2 > unit)) * unit


def bit_length(value: Any) -> Any:
    rest, count = abs(value), 0
    while rest:
        rest, count = rest >> 1, count + 1
    return count


def bit_count(value: Any) -> Any:
    rest, count = abs(value), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


def is_integer(value: Any) -> Any:
    return bool(value % 1 == 0)


def factorial(count: Any) -> Any:
    if count < 0:
        raise ValueError("factorial() not defined for negative values")
    return product(range(2, count + 1))


def combinations(count: Any, chosen: Any) -> Any:
    if count < 0 or chosen < 0:
        raise ValueError(f"{'n' if count < 0 else 'k'} must be a non-negative integer")
    result = int(chosen <= count)
    for k in range(1, min(chosen, count - chosen) + 1):
        shared = math.gcd(result, k)
        result = result // shared * (int(count - k + 1) // (k // shared))
    return result


def integer_root(value: Any) -> Any:
    if value < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(value))
    return root - 1 if root * root > value else root


def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    a, b = float(a), float(b)
    if math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


def split_fraction(value: Any) -> Any:
    fraction, whole = np.modf(np.float64(value))
    return float(fraction), float(whole)


def degrees(angle: Any) -> Any:
    return float(angle) * (180 / math.pi)


def radians(angle: Any) -> Any:
    return float(angle) * (math.pi / 180)


def array_truth(values: Any) -> Any:
    if values.size != 1:
        raise ValueError("The truth value of an array with more than one element is ambiguous")
    return bool(values.ravel()[0])


def array_item(values: Any) -> Any:
    if values.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return values.ravel()[0].item()


def array_tolist(values: Any) -> Any:
    if values.ndim == 1:
        return [value.item() for value in values]
    return [row.tolist() for row in values]


def array_fill(values: Any, value: Any) -> None:
    values[...] = value


def array_flatten(values: Any) -> Any:
    return values.copy().ravel()


def array_sort(values: Any) -> None:
    values[...] = np.sort(values)


def argsort(values: Any) -> Any:
    return sorted_order(values, False, True)


def sort(values: Any) -> Any:
    return values[sorted_order(values, False, True)]


def copy_rows(target: Any, source: Any) -> None:
    for k, item in enumerate(source):
        if target.ndim > 1 and len(item) != target.shape[1]:
            raise ValueError("setting an array element with a sequence")
        target[k] = item


def flat_nonzero(values: Any) -> Any:
    flat = np.ravel(values)
    found, count = np.empty(np.count_nonzero(flat), np.int64), 0
    for k in range(len(flat)):
        if flat[k]:
            found[count] = k
            count += 1
    return found


def unravel(position: Any, shape: Any) -> Any:
    if len(shape) == 1:
        return (position,)
    return (*np.unravel_index(position // shape[-1], shape[:-1]), position % shape[-1])


def with_positions(arr: Any) -> Any:
    return zip(np.ndindex(arr.shape), arr.flat)  # noqa: B905


def nonzero(values: Any) -> Any:
    return np.unravel_index(flat_nonzero(values), np.shape(values))


def count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(np.asarray(a) != 0, axis=axis)


def flat_positions(values: Any) -> Any:
    return np.arange(values.size).reshape(values.shape)


def scatter(target: Any, places: Any, source: Any) -> None:
    values = np.empty(places.shape, target.dtype)
    values[...] = source
    for place, value in zip(places.flatten(), values.ravel()):  # noqa: B905
        target[place] = value


def scatter_flat(target: Any, places: Any, source: Any) -> None:
    values = np.empty(places.shape, target.dtype)
    values[...] = source
    for place, value in zip(places.ravel(), values.ravel()):  # noqa: B905
        target[np.unravel_index(place, target.shape)] = value


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    columns = np.arange(N if M is None else M)
    return (np.arange(N)[:, None] + k == columns).astype(dtype)


def identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    step = (float(stop) - float(start)) / max(num - 1 if endpoint else num, 1)
    points = np.arange(num) * step + float(start)
    if endpoint and num > 1:
        points[-1] = stop
    return points


def float_range(start: Any, stop: Any, step: Any) -> Any:
    count = max(math.ceil((stop - start) / step), 0)
    return float(start) + np.arange(count) * (float(start + step) - float(start))


def norm(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    values = np.asarray(x) * 1.0
    return np.sqrt(np.sum(values * values, axis=axis, keepdims=keepdims))
