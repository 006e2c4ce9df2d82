"""Times eqsat beside Inductor's and tinygrad's simplifiers, on the same cases in one process.

    python benchmarks/index/speed.py [--every N]

Each case runs once, since the peers keep caches. eqsat's time is from text to text, and includes
reading the assumptions; the peers' times are of the simplifier alone. The simplifiers take turns on
blocks of cases, so that a busy spell of the machine falls on all of them.
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import peers
from quality import simplified
from syntax import CORPORA, Case, corpus

BLOCK = 25
WARM_UP = 40

SIMPLIFIERS: dict[str, Callable[[Case], Callable[[], Any]]] = {
    "eqsat": lambda case: lambda: simplified(case),
    "Inductor": peers.inductor,
    "tinygrad": peers.tinygrad,
}


def seconds_of(name: str, cases: list[Case]) -> list[float]:
    """Return the processor time of each case that the simplifier can express."""
    times = []
    for case in cases:
        try:
            run = SIMPLIFIERS[name](case)
        except peers.Unsupported:
            continue
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=2, help="take every Nth case (default: 2)")
    every = parser.parse_args().every
    cases = [case for name in CORPORA for case in corpus(name)]
    warm_up = cases[1 :: len(cases) // WARM_UP]
    for name in SIMPLIFIERS:
        seconds_of(name, warm_up)
    gc.freeze()  # or whoever meets a full collection pays for scanning all of torch
    cases = [case for case in cases[::every] if case not in warm_up]
    times: dict[str, list[float]] = {name: [] for name in SIMPLIFIERS}
    for start in range(0, len(cases), BLOCK):
        for name in SIMPLIFIERS:
            times[name] += seconds_of(name, cases[start : start + BLOCK])
    print("| simplifier | cases | median, ms | of Inductor's | p99, ms | p99 / median | mean, ms |")
    print("|---|---|---|---|---|---|---|")
    for name, seconds in times.items():
        median, p99 = statistics.median(seconds), sorted(seconds)[len(seconds) * 99 // 100]
        share = median / statistics.median(times["Inductor"])
        print(
            f"| {name} | {len(seconds)} | {median * 1e3:.2f} | {share:.2f} | {p99 * 1e3:.1f} "
            f"| {p99 / median:.1f} | {statistics.mean(seconds) * 1e3:.2f} |"
        )


if __name__ == "__main__":
    main()
