"""Times the loop kernels as `eqsat.script` and as `numba.njit` compile them.

Ours check every subscript that they cannot prove to be in range, and Numba's check none. Run it
with EQSAT_NUM_THREADS=1 to compare on one thread, which is all that Numba uses here.
"""

import os
import statistics
import time

import numba
import numpy as np
from kernels import cases

import eqsat

REPEATS = 15


def seconds(function, args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def warm_up(a):
    b = np.zeros(len(a))
    for i in range(len(a)):
        b[i] = a[i] + 1
    return b


def measure(function, args):
    """Return the run times and the compile times in seconds, ours first."""
    contenders = eqsat.script(function), numba.njit(function)
    first = [seconds(each, args) for each in contenders]
    ours, theirs = (np.array(each(*args)) for each in contenders)
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    rounds = [[seconds(each, args) for each in contenders] for _ in range(REPEATS)]
    running = np.min(rounds, axis=0)
    return running, first - running


def main():
    os.environ["EQSAT_CACHE_MB"] = "0"
    for compiler in (eqsat.script, numba.njit):
        compiler(warm_up)(np.ones(100))
    print("| kernel | run ms | Numba | speed-up | compile ms | Numba | speed-up |")
    print("|---" * 7 + "|")
    ratios = []
    for function, args in cases(np.random.default_rng(0)).items():
        pairs = measure(function, args)
        ratios.append([theirs / ours for ours, theirs in pairs])
        cells = (
            f"{ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f}" for ours, theirs in pairs
        )
        print(f"| {function.__name__} | {' | '.join(cells)} |")
    running, compiling = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| geometric mean | | | {running:.2f} | | | {compiling:.2f} |")


if __name__ == "__main__":
    main()
