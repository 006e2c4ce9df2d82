"""Generators and `itertools`. Each function is compared with itself as CPython runs it."""

import itertools

import numpy as np
from support.scripting import agrees_on

ROW = np.array([3.0, -1.0, 4.0, 1.0, -5.0])


@agrees_on((ROW,), (abs(ROW),))
def test_a_loop_takes_from_a_generator_as_it_goes(a):
    total = 0.0
    for value in (a[i] for i in range(50) if i != 1):
        a[3] = 100
        total += value
        if value < 0:
            break
    else:
        return None
    return total


@agrees_on((3,), (20,))
def test_next(n):
    product = next((i * j for i in range(5) for j in range(i) if i * j > n), None)
    return product, next(i for i in range(10) if i > n)


@agrees_on((3,), (0,))
def test_itertools(n):
    totals = itertools.accumulate(itertools.chain([1.5], range(n)))
    return list(totals), tuple(itertools.repeat(2, n)), hasattr(n, "__len__")


@agrees_on((3,))
def test_a_parameter_of_a_nested_function_hides_a_builtin(n):
    def gather(any):
        return any(i for i in range(n))

    return gather(list)


@agrees_on((0, 10**18), (1, 2**61), (2, 3))
def test_huge_repetitions_end_at_once(length, times):
    return list(range(length)) * times


@agrees_on(([1, 2, 3],))
def test_all_holders_of_an_iterator_share_its_position(items):
    first = second = zip(items, reversed(items), strict=False)
    kept = [first]
    return next(first), next(kept[0]), list(second), next(first, None)


@agrees_on(([1, 2, 3], 2))
def test_a_generator_sees_what_changes_before_it_is_walked(items, factor):
    products = (item * factor for item in items if item != 2)
    factor += 10
    items.append(4)
    return list(products)
