"""Calls. Each function is compared with itself as CPython runs it."""

import math

import numpy as np
from support.scripting import agrees_on

import eqsat

VALUES = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])


def scaled(x, factor=2, *more, offset=0.5):
    return x * factor + offset + sum(more)


@eqsat.script
def double(x):
    return 2 * x


def square(x):
    return x * x


def twice(function, x):
    return function(function(x))


@agrees_on((3,), (np.float32(1.5),))
def test_defaults_and_keywords(x, k=4):
    return scaled(x), scaled(x, k, 1, 2), scaled(offset=k, x=x), scaled(*(x, 3)), double(x)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def total_from(a, k):
    if k == len(a):
        return 0
    return a[k] / 2 + total_from(a, k + 1)


@agrees_on((10, VALUES))
def test_recursion(n, a):
    return fibonacci(n), is_even(n), total_from(a, 0)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return merged + left + right


def quicksort(a):
    if len(a) > 1:
        k = 0
        for i in range(len(a) - 1):
            if a[i] < a[-1]:
                a[i], a[k] = a[k], a[i]
                k += 1
        a[k], a[-1] = a[-1], a[k]
        quicksort(a[:k])
        quicksort(a[k + 1 :])


def pyramid(a):
    return a if len(a) == 1 else pyramid(a[1:] + a[:-1])


@agrees_on((VALUES,))
def test_recursion_on_lists_and_views(a):
    ordered, top = merge_sort(list(a)), pyramid(a)
    quicksort(a[::-1])
    return ordered, top


@agrees_on((3, True, square), (3, False, math.sqrt))
def test_function_values(x, flag, given):
    chosen = square if flag else double
    total = 0
    for function in (square, abs, lambda v: v + 1):
        total += function(-x)
    return twice(chosen, x), twice(square, 1.5), total, given(x)


def adder(k):
    return lambda x: x + k


@agrees_on((VALUES, 2))
def test_closures(a, k):
    def at(i, extra=k):
        return a[i] * k + extra

    def count_down(n):
        return 0 if n == 0 else at(n) + count_down(n - 1)

    first = at(0)
    k += 10
    return first, at(1), twice(lambda x: x * k, 3), adder(k)(1), count_down(3)


def first_negative(rows):
    for i in range(len(rows)):
        for j in range(len(rows[i])):
            if rows[i, j] < 0:
                return i, j
    return None


@agrees_on((np.array([[1, 2], [3, -4]]),), (np.ones((2, 2), int),))
def test_returning_from_inside_loops(rows):
    place = first_negative(rows)
    return -1 if place is None else place[0] * 10 + place[1]
