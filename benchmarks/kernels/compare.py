"""Time NumPy functions under eqsat, NumPy and the compilers that compete with them.

    python benchmarks/kernels/compare.py
    python benchmarks/kernels/compare.py --peers all --json results.json --plot speed.svg
    python benchmarks/kernels/compare.py variations --only sobel,max_pool
    python benchmarks/kernels/compare.py single_calls --peers numpy,eqsat
    python benchmarks/kernels/compare.py --show results.json

Numba and torch take minutes to compile the workloads, so they run only when asked for.
"""

import argparse
import importlib.util
import json
import os
from pathlib import Path

from adapters import PEERS
from report import print_problems, print_report, save_plot
from timing import benchmark, load

SLOW_TO_COMPILE = ("numba", "torch")


def make_parser():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "suites", nargs="*", default=["workloads"], help="modules that define WORKLOADS"
    )
    parser.add_argument("--peers", help=f"all, or comma-separated from {','.join(PEERS)}")
    parser.add_argument("--only", help="comma-separated workload names")
    parser.add_argument("--rounds", type=int, default=5, help="interleaved turns per peer")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of one turn")
    parser.add_argument(
        "--one-core",
        action="store_true",
        help="pin to one core and time calls in CPU time, for a busy machine (Linux only)",
    )
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--show", type=Path, help="report saved results instead of measuring")
    parser.add_argument("--plot", type=Path, help="write a plot here (.svg or .png)")
    parser.add_argument("--problems", action="store_true", help="say why a peer failed")
    return parser


def choose_peers(parser, request):
    installed = [name for name, (module, _) in PEERS.items() if importlib.util.find_spec(module)]
    if request is None:
        return [name for name in installed if name not in SLOW_TO_COMPILE]
    names = installed if request == "all" else request.split(",")
    if missing := set(names) - set(installed):
        parser.error(f"unknown or not installed: {', '.join(sorted(missing))}")
    return names


def choose_jobs(parser, suites, only):
    jobs = [(suite, name) for suite in suites for name in load(suite)]
    if only is None:
        return jobs
    if missing := set(only.split(",")) - {name for _, name in jobs}:
        parser.error(f"no such workload: {', '.join(sorted(missing))}")
    return [job for job in jobs if job[1] in only.split(",")]


def main():
    parser = make_parser()
    args = parser.parse_args()
    if args.show:
        results = json.loads(args.show.read_text(encoding="utf-8"))
    else:
        for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(variable, None)  # let NumPy's BLAS detect the CPU in the peer processes
        jobs, names = choose_jobs(parser, args.suites, args.only), choose_peers(parser, args.peers)
        results = benchmark(jobs, names, args.rounds, args.seconds, args.one_core)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1), encoding="utf-8")
    if args.plot:
        save_plot(results, args.plot)
    print_report(results)
    if args.problems:
        print_problems(results)


if __name__ == "__main__":
    main()
