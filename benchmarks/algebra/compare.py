"""Times formulas as they are written, against the forms that an expert writes by hand in NumPy.

Each figure is a peer's time for the formula over NumPy's time for the hand form, so 1 is as good as
the expert. A peer that refuses a case, or gets it wrong, is given NumPy's time for the formula.
"""

import argparse
import json
import os
import runpy
import statistics
import time
import warnings
from pathlib import Path

HERE = Path(__file__).parent
FOUND = 1.5
MARKS = {
    "numpy": ("NumPy, as written", "|", "#444444"),
    "jax": ("JAX", "^", "#e6a23c"),
    "pytensor": ("PyTensor", "v", "#8c6bb1"),
    "source": ("eqsat's NumPy source", "s", "#9ecae1"),
    "eqsat": ("eqsat", "o", "#2171b5"),
}


def least_time(call):
    time.sleep(0.15)  # The last caller's threads stop spinning.
    times, deadline = [], time.perf_counter() + 0.2
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def agrees(got, want):
    return got.shape == want.shape and abs(got - want).max() <= 1e-8 * abs(want).max()


def measure(formula, by_hand, make_inputs, peers):
    import numpy as np
    from peers import PEERS

    inputs = make_inputs(np.random.default_rng(0))
    want = np.asarray(formula(*inputs))
    if not agrees(np.asarray(by_hand(*inputs)), want):
        raise SystemExit("the hand form differs from the formula")
    hand, row = least_time(lambda: by_hand(*inputs)), {}
    for peer in dict.fromkeys(["numpy", *peers]):
        start = time.perf_counter()
        try:
            call = PEERS[peer](formula, inputs)
            problem = None if agrees(np.asarray(call()), want) else "wrong"
        except Exception as error:
            problem = type(error).__name__
        first = time.perf_counter() - start
        ratio = row["numpy"]["ratio"] if problem else least_time(call) / hand
        row[peer] = {"ratio": ratio, "first_call_s": first, "problem": problem}
    return row


def print_row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def print_summary(rows):
    peers = next(iter(rows))
    ratios = [[row[peer]["ratio"] for row in rows] for peer in peers]
    plain = [row["numpy"]["ratio"] for row in rows]
    print_row(f"found, of {len(rows)}", [str(sum(x <= FOUND for x in each)) for each in ratios])
    print_row("geometric mean", [f"{statistics.geometric_mean(each):.2f}" for each in ratios])
    print_row("worst", [f"{max(each):.1f}" for each in ratios])
    slower = [sum(x > 1.1 * y for x, y in zip(each, plain, strict=True)) for each in ratios]
    print_row("over a tenth slower than as written", map(str, slower))
    print_row("refused or wrong", [str(sum(bool(x[p]["problem"]) for x in rows)) for p in peers])
    firsts = [statistics.median(row[peer]["first_call_s"] for row in rows) for peer in peers]
    print_row("median first call, s", [f"{seconds:.2f}" for seconds in firsts])


def run_suite(path, peers, only):
    rows = {}
    for name, case in runpy.run_path(str(path))["CASES"].items():
        if only and name not in only:
            continue
        row = measure(*case, peers)
        if not rows:
            print_row(path.stem, row)
            print("|---" * (len(row) + 1) + "|")
        print_row(name, [run["problem"] or f"{run['ratio']:.2f}" for run in row.values()])
        rows[name] = row
    if rows:
        print_summary(list(rows.values()))
        print()
    return rows


def save_plot(rows, path):
    """A line a formula, with a mark for each peer that ran it, on a log scale."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names = sorted(rows, key=lambda name: -rows[name]["numpy"]["ratio"])
    figure = Figure(figsize=(8, 1.4 + 0.17 * len(names)), layout="constrained")
    axes = figure.subplots()
    for peer in rows[names[0]]:
        label, marker, colour = MARKS[peer]
        runs = {k: rows[name][peer] for k, name in enumerate(names)}
        ratios = {k: run["ratio"] for k, run in runs.items() if not run["problem"]}
        axes.scatter(list(ratios.values()), list(ratios), 22, colour, marker, label=label, zorder=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set_ylim(len(names), -1)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_xlabel("time over that of the form written by hand in NumPy")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "algebra"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites = [HERE / "cases.py", HERE / "fields.py"]
    parser.add_argument("suites", nargs="*", type=Path, default=suites, help="files with CASES")
    parser.add_argument("--peers", nargs="+", choices=MARKS, default=list(MARKS))
    parser.add_argument("--only", nargs="+", metavar="CASE")
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--plot", type=Path, help="draw them here")
    options = parser.parse_args()
    # These must be settled before NumPy loads. Its BLAS is to detect the processor by itself.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    os.environ["EQSAT_CACHE_MB"] = "0"
    warnings.simplefilter("ignore")
    rows = {}
    for path in options.suites:
        rows |= run_suite(path, options.peers, options.only)
    if not rows:
        parser.error("no case has such a name")
    if options.json:
        options.json.write_text(json.dumps(rows))
    if options.plot:
        save_plot(rows, options.plot)


if __name__ == "__main__":
    main()
