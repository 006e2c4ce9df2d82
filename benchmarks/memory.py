"""Whether memory stays flat while kernels are compiled, called and dropped.

python benchmarks/memory.py [--kernels 2000]

The resident set is read from /proc, so this needs Linux.
"""

import argparse
import gc
import os
import time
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kernels", type=int, default=2000)
    batch = parser.parse_args().kernels // REPORTS
    os.environ["EQSAT_CACHE_MB"] = "0"
    compile_and_drop(range(-WARM_UP, 0))
    print("| kernels | resident MB | ms a kernel |\n|---|---|---|")
    print(f"| 0 | {resident_megabytes():.1f} | |")
    for first in range(0, batch * REPORTS, batch):
        start = time.perf_counter()
        compile_and_drop(range(first, first + batch))
        milliseconds = (time.perf_counter() - start) / batch * 1e3
        print(f"| {first + batch} | {resident_megabytes():.1f} | {milliseconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
