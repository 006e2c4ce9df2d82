"""Shows how the time of `simplify`, or of the compiler, grows with an input ten times as large.

python benchmarks/index/scaling.py [--compiler]
"""

import argparse
import functools
import operator
import os
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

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


def scripted(lines: list[str], folder: str) -> Callable[..., object]:
    """`script` reads a function's source, so that has to be in a file."""
    path = Path(tempfile.mkdtemp(dir=folder), "program.py")
    path.write_text("\n    ".join(["def program(a):", *lines]))
    return eqsat.script(runpy.run_path(str(path))["program"])


def schedule_steps(size: int, folder: str) -> Callable[[], object]:
    """Four steps on each of many nests, of which three need a check of dependences."""
    nests, lines = range(size // 4), []
    for k in nests:
        lines += [f"for i{k} in range(64):", f" for j{k} in range(64):", f"  a[i{k}, j{k}] += {k}"]
    plain = eqsat.schedule(scripted(lines, folder), np.ones((64, 64)))

    def scheduled(schedule, k):
        outer, inner = f"outer{k}", f"inner{k}"
        halved = schedule.split(f"j{k}", 8, names=(outer, inner))
        return halved.reorder(outer, f"i{k}").vectorize(inner).parallel(outer)

    return lambda: functools.reduce(scheduled, nests, plain)


def carried_variables(size: int, folder: str) -> Callable[[], object]:
    names = [f"v{k}" for k in range(size)]
    lines = [*(f"{name} = 1.0" for name in names), "for x in a:"]
    lines += [f" {name} = {name} * 0.5 + v{(k + 1) % size} + x" for k, name in enumerate(names)]
    function = scripted([*lines, f"return {' + '.join(names)}"], folder)
    return lambda: function(np.ones(10))


COMPILER_FAMILIES = [
    ("steps in a schedule", schedule_steps, 40),
    ("variables carried by a loop, first call", carried_variables, 50),
]


def least_time(build: Callable[[int, str], Callable[[], object]], size: int) -> float:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            run, start = build(size, folder), time.process_time()
            run()
            times.append(time.process_time() - start)
    return min(times)


def show_row(name: str, size: int, small: float, large: float) -> None:
    times = f"{small * 1e3:.1f}, {large * 1e3:.1f}"
    print(f"| {name} | {size:,}, {GROWTH * size:,} | {times} | {large / small:.1f} |", flush=True)


def show_compiler() -> None:
    os.environ["EQSAT_CACHE_MB"] = "0"
    for name, build, size in COMPILER_FAMILIES:
        show_row(name, size, least_time(build, size), least_time(build, GROWTH * size))


def show_simplifier() -> None:
    if {"%", "/"} & set(str(eqsat.simplify(round_off_pairs(100)))):
        raise SystemExit("the pairs did not all collapse")
    for name, build, size in FAMILIES:
        eqsat.simplify(build(10))  # loads the rules
        show_row(name, size, mean_time(build, size), mean_time(build, GROWTH * size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--compiler", action="store_true", help="time schedules and scripts")
    show = show_compiler if parser.parse_args().compiler else show_simplifier
    print("| input | sizes | times, ms | growth |\n|---|---|---|---|")
    show()


if __name__ == "__main__":
    main()
