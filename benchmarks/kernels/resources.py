"""Peak memory and scaling of jitted workloads, beside NumPy's.

    python benchmarks/kernels/resources.py [--fastmath] [--only gelu,softmax]

The peak is how far the first call raises the resident set of a fresh process. It is read from
/proc, so those columns need Linux.

Scaling is the time per element at ten times the size, over that at the smaller size: 1 is linear.
The workloads' own sizes fit in a large cache and ten times them do not, so the table gives both the
step up from a tenth and the step up to ten times, and a plain `x * 2` to show what the memory does.
"""

import argparse
import ctypes
import math
import multiprocessing
import re
import time
from pathlib import Path

import numpy as np
import workloads

import eqsat

DOUBLING = workloads.Workload(lambda x: x * 2, lambda rng: (rng.random(1_500_000),), 0, 0, "copy")
WORKLOADS = {"x * 2": DOUBLING, **workloads.WORKLOADS}
# The other inputs of these are parameters, which keep their size.
ONLY_FIRST_GROWS = {"layernorm", "pairwise_distances", "pixel_shuffle"}
NOT_LINEAR = {"nbody_accelerations", "matrix_chain", "trace_of_product"}


def inputs_of(name):
    return WORKLOADS[name].make_inputs(np.random.default_rng(0))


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


def memory(name, fastmath):
    """Return the bytes of the results, eqsat's peak and NumPy's."""
    plain, inputs = WORKLOADS[name].function, inputs_of(name)
    jitted = eqsat.jit(plain, fastmath=fastmath)
    jitted.lower(*inputs)
    peaks = [peak_bytes(each, inputs) for each in (jitted, plain)]
    results = plain(*inputs)
    parts = results if isinstance(results, tuple) else (results,)
    return sum(part.nbytes for part in parts), *peaks


def best_seconds(function, inputs):
    times, deadline = [], time.perf_counter() + 0.2
    while len(times) < 4 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_per_row(name, fastmath, factor):
    inputs = inputs_of(name)
    grows = 1 if name in ONLY_FIRST_GROWS else len(inputs)
    rows = math.ceil(len(inputs[0]) * factor)
    resized = [np.resize(array, (rows, *array.shape[1:])) for array in inputs[:grows]]
    jitted = eqsat.jit(WORKLOADS[name].function, fastmath=fastmath)
    return best_seconds(jitted, (*resized, *inputs[grows:])) / rows


def scaling(name, fastmath):
    if name in NOT_LINEAR:
        return ["-", "-"]
    small, usual, large = (seconds_per_row(name, fastmath, factor) for factor in (0.1, 1, 10))
    return [f"{usual / small:.2f}", f"{large / usual:.2f}"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fastmath", action="store_true")
    parser.add_argument("--only", help="comma-separated workload names")
    args = parser.parse_args()
    columns = ["results, MB", "peak, MB", "NumPy's peak, MB", "scaling from 0.1", "scaling to 10"]
    print(f"| workload | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    # A process for each, since a kernel keeps its large blocks for later calls.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in args.only.split(",") if args.only else WORKLOADS:
            cells = [f"{count / 1e6:.1f}" for count in pool.apply(memory, (name, args.fastmath))]
            cells += scaling(name, args.fastmath)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
