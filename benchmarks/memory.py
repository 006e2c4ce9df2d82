"""Whether memory stays flat over many simplifications, and many kernels compiled and dropped.

python benchmarks/memory.py [--simplifications 20000] [--kernels 2000]

The resident set is read from /proc, so this needs Linux.
"""

import argparse
import gc
import os
from pathlib import Path

import numpy as np

import eqsat

WARM_UP = 100
REPORTS = 4


def resident_megabytes():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text(encoding="utf-8").split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def compile_and_drop(numbers):
    """Each number gives a different kernel, and `jit` and `compile` take turns."""
    x = np.ones(64)
    for number in numbers:
        if number % 2:
            result = eqsat.jit(lambda x, number=number: x * number + x)(x)
        else:
            result = eqsat.compile(f"x * {number} + x", vars={"x": "float64[n]"})(x=x)
        assert result[0] == number + 1


def simplify_and_drop(numbers):
    """Each number gives a different expression, and indices and floats take turns."""
    for number in numbers:
        if number % 2:
            assert str(eqsat.simplify(f"x // {number} * {number} + x % {number}")) == "x"
        else:
            eqsat.simplify(f"x * {number} * 1.0 + x", vars={"x": "float64[n]"})


def print_growth(label, work, count):
    work(range(-WARM_UP, 0))
    batch, sizes = count // REPORTS, [resident_megabytes()]
    for first in range(0, batch * REPORTS, batch):
        work(range(first, first + batch))
        sizes.append(resident_megabytes())
    print(f"| {count:,} {label} | {' | '.join(f'{size:.0f}' for size in sizes)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simplifications", type=int, default=20_000)
    parser.add_argument("--kernels", type=int, default=2000)
    args = parser.parse_args()
    os.environ["EQSAT_CACHE_MB"] = "0"
    print("| resident MB | at the start | a quarter | half | three quarters | at the end |")
    print("|---|--:|--:|--:|--:|--:|")
    print_growth("simplifications", simplify_and_drop, args.simplifications)
    print_growth("kernels", compile_and_drop, args.kernels)


if __name__ == "__main__":
    main()
