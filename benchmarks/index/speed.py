"""Times eqsat beside Inductor's and tinygrad's simplifiers, on the same cases in one process.

    python benchmarks/index/speed.py [--every N]

Each case runs once, since the peers keep caches. Every simplifier is timed from its own expressions
to its own expressions; a further row adds eqsat's parsing and printing. The simplifiers take turns
on blocks of cases, so that a busy spell of the machine falls on all of them.
"""

import argparse
import gc
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import peers
from syntax import CORPORA, Case, corpus

import eqsat
from eqsat.ir.text.declarations import declare
from eqsat.ir.text.reader import read_text

BLOCK = 25
WARM_UP = 40

PEERS: dict[str, Callable[[Case], Callable[[], Any]]] = {
    "Inductor": peers.inductor,
    "tinygrad": peers.tinygrad,
}
WITH_TEXT = "eqsat, text to text"


def time_block(cases: list[Case], times: dict[str, list[float]]) -> None:
    """Add the processor time of each case to each simplifier that can express it."""
    for case in cases:
        start = time.process_time()
        declared = declare(case["vars"])
        expr, *facts = (
            read_text(text, declared.__getitem__, {})
            for text in [case["expr"], *case.get("assume", [])]
        )
        parsed = time.process_time()
        result = eqsat.simplify(expr, assume=facts)
        times["eqsat"].append(time.process_time() - parsed)
        str(result)
        times[WITH_TEXT].append(time.process_time() - start)
    for name, prepare in PEERS.items():
        for case in cases:
            try:
                run = prepare(case)
            except peers.Unsupported:
                continue
            start = time.process_time()
            run()
            times[name].append(time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    every = parser.parse_args().every
    cases = [case for name in CORPORA for case in corpus(name)]
    warm_up = cases[1 :: len(cases) // WARM_UP]
    time_block(warm_up, defaultdict(list))
    cases = [case for case in cases[::every] if case not in warm_up]
    times: dict[str, list[float]] = defaultdict(list)
    for start in range(0, len(cases), BLOCK):
        gc.freeze()  # or whoever meets a full collection pays for scanning torch and SymPy's caches
        time_block(cases[start : start + BLOCK], times)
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
