"""Lists and tuples. Each function is compared with itself as CPython runs it."""

import itertools
import math
from collections import namedtuple

import numpy as np
from support.scripting import agrees_on

VALUES = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0])
OFFSETS = [(0, 1), (1, 0), (0, -1), (-1, 0)]
Point = namedtuple("Point", "x y")


@agrees_on((VALUES,), (-abs(VALUES),), (VALUES - 6,))
def test_a_list_whose_length_depends_on_data(a):
    kept = [x * 2 for x in a if x > 0]
    return kept, len(kept), sum(kept), kept[::-1], kept[1:], tuple(kept), kept[-1]


@agrees_on((list(range(9)), 1), (list(range(10, 0, -1)), -7), (list(range(9)), 40))
def test_list_methods_change_the_callers_list(items, k):
    items.append(k)
    items.insert(k, 42)
    items.extend(range(3))
    items += [7, 7]
    items[0], items[-1] = items[-1], items[0]
    del items[1]
    items.remove(7)
    items.reverse()
    return items.pop(), items.pop(0), items.index(2), items.count(7), 42 in items, items.pop(k)


@agrees_on(([5, 3, 8, 3] * 3, 2), (list(range(9)), 0))
def test_list_operators(items, k):
    other = items * k + [1]
    other[1:2] = [9, 9]
    return other, other == items, items < other, max(items), sorted(items, reverse=True)


@agrees_on((6,))
def test_sorting_tuples_by_a_key(n):
    pairs = [(i * 7 % 5, i) for i in range(n)]
    pairs.sort()
    return pairs, min(pairs, key=lambda pair: -pair[1])


@agrees_on((3, 4), (0, 0))
def test_nested_lists(rows, columns):
    table = [[0] * columns for _ in range(rows)]
    shared = [[0] * columns] * rows
    for i in range(rows):
        for j in range(columns):
            table[i][j] += i * j + 0.5
            shared[i][j] += 1
    return table, shared


def _same_list_twice():
    items = [1, 2]
    return items, items


@agrees_on(_same_list_twice, ([1, 2], [1, 2]))
def test_lists_that_alias(a, b):
    a.append(3)
    c = a if len(b) > 2 else b
    c[0] = 10
    return len(b), a[0], b[0]


@agrees_on((20,))
def test_a_list_that_grows_while_it_is_walked(n):
    queue = [1]
    for item in queue:
        if item * 2 < n:
            queue.append(item * 2)
            queue.append(item * 2 + 1)
    return queue


@agrees_on(((1, 2.5, (3, 4)), 1), ((1, 2.5, (3, 4)), 2))
def test_tuples(t, k):
    a, b, (c, d) = t
    first, *rest = (a, c, d)
    a, b = b, a
    return t[:2] + (c,), rest, (c, d)[k], t[-1] == (3, 4), (a, b) < (b, a), first, len(t)  # noqa: RUF005


@agrees_on((4,), (0,))
def test_a_tuple_that_grows(n):
    t = ()
    for i in range(n):
        t += (i * i,)
    return t, math.prod(t[1:]), (*t, 1)


@agrees_on(([1, 2],), ([1, 2, 3],), ([1],))
def test_unpacking_checks_the_length(items):
    a, b = items
    return a - b


@agrees_on((VALUES, [1, 2, 3]))
def test_iterators(a, items):
    pairs = [i * x * y for i, (x, y) in enumerate(zip(a, reversed(items), strict=False), 1)]
    steps = sum(dx * 2 + dy * 3 > 0 for dx, dy in OFFSETS)
    return pairs, steps, any(x < 0 for x in a), all(a > 0), list(map(abs, items))


@agrees_on((np.array([[1e16, 1.0], [-1e16, 0.25]]), [2, 3]))
def test_products_of_iterables(a, items):
    pairs = [i - 2 * j for i, j in itertools.product(items, range(2))]
    return pairs, math.fsum(a[place] for place in np.ndindex(a.shape))


@agrees_on((Point(1, 2.0),))
def test_named_tuples(p):
    return Point(y=p.x, x=p.y + 1)


@agrees_on(([VALUES, VALUES[:2].copy()], 3))
def test_lists_of_arrays(arrays, n):
    for k in range(n):
        arrays.append(np.full(k, arrays[0][k]))
    for each in arrays:
        each += 1
    return [each.sum() for each in arrays], arrays[-1]


@agrees_on(([1, 2, 3], 3), ([1, 2, 3], -3), ([1, 2, 3], -4))
def test_positions_in_lists_are_checked(items, k):
    return items[k]
