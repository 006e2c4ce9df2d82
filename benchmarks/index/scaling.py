"""Shows how the time of `simplify` grows when its input is ten times as large.

python benchmarks/index/scaling.py
"""

import functools
import operator
import time
from collections.abc import Callable

import eqsat
from eqsat import Expr, ops

GROWTH = 10


def total(terms: list[Expr]) -> Expr:
    return functools.reduce(operator.add, terms)


def long_sum(size: int) -> Expr:
    return total([eqsat.var(f"x{k % (size * 3 // 4)}") * (k % 7 + 1) for k in range(size)])


def round_off_pairs(size: int) -> Expr:
    """All quotients come first and then all remainders, so that no pair is adjacent."""
    pairs = [(eqsat.var(f"x{k}"), k % 13 + 2) for k in range(size)]
    return total([x // c * c for x, c in pairs] + [x % c for x, c in pairs])


def deep_chain(size: int) -> Expr:
    term = x = eqsat.var("x")
    for k in range(size // 3):
        term = ops.max(term // (k % 5 + 2), x) + k
    return term


def shared_floats(size: int) -> Expr:
    """Each step uses the last one twice, so that the tree is exponentially larger."""
    term = eqsat.var("x", "float32")
    for _ in range(size // 3):
        term = ops.sin(term) * 1.0 + term
    return term


def float_chain(size: int) -> Expr:
    term, factor = eqsat.var("x", "float32"), eqsat.var("y", "float32")
    for _ in range(size // 2):
        term = -term * factor
    return term


def horner(size: int) -> Expr:
    term, point = eqsat.var("x"), eqsat.var("y")
    for k in range(size // 2):
        term = term * point + k
    return term


FAMILIES: list[tuple[str, Callable[[int], Expr], int]] = [
    ("terms in a sum", long_sum, 100),
    ("quotient and remainder pairs in a sum", round_off_pairs, 10),
    ("operators in a chain of divisions", deep_chain, 1000),
    ("operators in a chain of products of sums", horner, 1000),
    ("float operators in a chain", float_chain, 1000),
    ("float operators, each result used twice", shared_floats, 1000),
    ("the same, larger", shared_floats, 10_000),
]


def mean_time(build: Callable[[int], Expr], size: int) -> float:
    """The least of several short runs would leave out Python's collector, so take the mean.

    No result is kept, or the next run would find its nodes built.
    """
    expr, repeats = build(size), min(max(10_000 // size, 1), 30)
    start = time.process_time()
    for _ in range(repeats):
        eqsat.simplify(expr)
    return (time.process_time() - start) / repeats


def main() -> None:
    if {"%", "/"} & set(str(eqsat.simplify(round_off_pairs(100)))):
        raise SystemExit("the pairs did not all collapse")
    print("| input | sizes | times, ms | growth |\n|---|---|---|---|")
    for name, build, size in FAMILIES:
        eqsat.simplify(build(10))  # loads the rules
        small, large = mean_time(build, size), mean_time(build, GROWTH * size)
        times = f"{small * 1e3:.1f}, {large * 1e3:.1f}"
        print(f"| {name} | {size:,}, {GROWTH * size:,} | {times} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
