"""NumPy's functions and methods that are loops."""

import math
from typing import Any

import numpy as np

from eqsat.frontend.source.prelude.sequences import sorted_order
from eqsat.frontend.source.table import Method, refuse, replaces


def array_truth(values: Any) -> Any:
    if values.size != 1:
        raise ValueError("The truth value of an array with more than one element is ambiguous")
    return bool(values.ravel()[0])


@replaces(Method(np.ndarray, "item"))
def array_item(values: Any) -> Any:
    if values.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return values.ravel()[0].item()


@replaces(Method(np.ndarray, "tolist"))
def array_tolist(values: Any) -> Any:
    if values.ndim == 1:
        return [value.item() for value in values]
    return [row.tolist() for row in values]


@replaces(Method(np.ndarray, "fill"))
def array_fill(values: Any, value: Any) -> None:
    values[...] = value


@replaces(Method(np.ndarray, "flatten"))
def array_flatten(values: Any) -> Any:
    return values.copy().ravel()


@replaces(Method(np.ndarray, "partition"))
def array_partition(values: Any, kth: Any, axis: Any = -1) -> None:
    values[...] = np.partition(values, kth, axis)


@replaces(Method(np.ndarray, "sort"))
def array_sort(values: Any) -> None:
    values[...] = np.sort(values)


def argsort(values: Any) -> Any:
    return sorted_order(values, False, True)


def sort(values: Any) -> Any:
    return values[sorted_order(values, False, True)]


def insertion_point(values: Any, sought: Any, on_right: Any) -> Any:
    """Search as NumPy does, for which NaN is the greatest."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        a, b = (sought, values[middle]) if on_right else (values[middle], sought)
        if bool(a < b or (b != b and a == a)) != on_right:
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def copy_rows(target: Any, source: Any) -> None:
    for k, item in enumerate(source):
        if target.ndim > 1 and len(item) != target.shape[1]:
            raise ValueError("setting an array element with a sequence")
        target[k] = item


@replaces(np.flatnonzero)
def flat_nonzero(values: Any) -> Any:
    flat = np.ravel(values)
    found, count = np.empty(np.count_nonzero(flat), np.int64), 0
    for k in range(len(flat)):
        if flat[k]:
            found[count] = k
            count += 1
    return found


@replaces(np.unravel_index)
def unravel(position: Any, shape: Any) -> Any:
    if np.any((position < 0) | (position >= math.prod(shape))):
        raise ValueError("an index is out of bounds for this shape")
    return coordinates(np.int64(position), shape)


def coordinates(position: Any, shape: Any) -> Any:
    if len(shape) == 1:
        return (position,)
    return (*coordinates(position // shape[-1], shape[:-1]), position % shape[-1])


@replaces(np.nonzero)
def nonzero(values: Any) -> Any:
    return coordinates(flat_nonzero(values), np.shape(values))


@replaces(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(np.asarray(a) != 0, axis=axis)


def flat_positions(values: Any) -> Any:
    return np.arange(values.size).reshape(values.shape)


def scatter(target: Any, places: Any, source: Any) -> None:
    values = np.empty(places.shape, target.dtype)
    values[...] = source
    flat = places.flatten()
    for place in flat:  # NumPy checks every subscript before it writes.
        target[place]
    for place, value in zip(flat, values.ravel()):  # noqa: B905
        target[place] = value


def scatter_flat(target: Any, places: Any, source: Any) -> None:
    values = np.empty(places.shape, target.dtype)
    values[...] = source
    for place, value in zip(places.flatten(), values.ravel()):  # noqa: B905
        target[coordinates(place, target.shape)] = value


@replaces(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    columns = np.arange(N if M is None else M)
    return (np.arange(N)[:, None] + k == columns).astype(dtype)


@replaces(np.identity)
def identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@replaces(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if np.ndim(start) or np.ndim(stop):
        refuse("the ends of linspace must be numbers")
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    step = (float(stop) - float(start)) / max(num - 1 if endpoint else num, 1)
    points = np.arange(num) * step + float(start)
    if endpoint and num > 1:
        points[-1] = stop
    return np.asarray(points, np.result_type(start, stop, 0.5))


def float_range(start: Any, stop: Any, step: Any) -> Any:
    count = max(math.ceil((stop - start) / step), 0)
    return float(start) + np.arange(count) * (float(start + step) - float(start))


def norm(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    values = np.asarray(x) * 1.0
    return np.sqrt(np.sum(values * values, axis=axis, keepdims=keepdims))
