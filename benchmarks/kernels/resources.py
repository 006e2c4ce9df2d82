"""Peak memory and scaling of jitted workloads, beside NumPy's.

    python benchmarks/kernels/resources.py [--fastmath] [--only gelu,softmax]

The peak is how far one call raises the resident set; it is read from /proc, so those columns
need Linux. Scaling is the time of a call with ten times the
rows, over ten times the time at the usual size.
"""

import argparse
import ctypes
import math
import re
import time
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

import eqsat

# Which inputs grow. The others are per-column parameters, or their work is not linear in the size.
ONLY_FIRST_GROWS = {"layernorm", "pairwise_distances", "pixel_shuffle"}
NOT_LINEAR = {"nbody_accelerations", "matrix_chain", "trace_of_product"}


def resident_bytes(field):
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024


def peak_bytes(function, inputs):
    reset = Path("/proc/self/clear_refs")
    if not reset.exists():
        return math.nan
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that are resident already
    reset.write_text("5", encoding="utf-8")
    before = resident_bytes("VmRSS")
    results = function(*inputs)
    peak = resident_bytes("VmHWM") - before
    del results
    return peak


def best_seconds(function, inputs):
    times, deadline = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def enlarged(name, inputs, factor):
    grows = 1 if name in ONLY_FIRST_GROWS else len(inputs)
    return (*(np.concatenate([array] * factor) for array in inputs[:grows]), *inputs[grows:])


def scaling(name, function, inputs):
    large = enlarged(name, inputs, 10)
    return best_seconds(function, large) / best_seconds(function, inputs) / 10


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fastmath", action="store_true")
    parser.add_argument("--only", help="comma-separated workload names")
    args = parser.parse_args()
    print("| workload | results, MB | peak, MB | NumPy's peak, MB | scaling | NumPy's scaling |")
    print("|---" * 6 + "|")
    for name in args.only.split(",") if args.only else WORKLOADS:
        plain = WORKLOADS[name].function
        inputs = WORKLOADS[name].make_inputs(np.random.default_rng(0))
        jitted = eqsat.jit(plain, fastmath=args.fastmath)
        results = jitted(*inputs)
        parts = results if isinstance(results, tuple) else (results,)
        cells = [f"{sum(part.nbytes for part in parts) / 1e6:.1f}"]
        del results, parts
        cells += [f"{peak_bytes(each, inputs) / 1e6:.1f}" for each in (jitted, plain)]
        for each in (jitted, plain):
            cells.append("-" if name in NOT_LINEAR else f"{scaling(name, each, inputs):.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
