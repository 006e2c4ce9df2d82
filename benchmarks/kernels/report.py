"""Turns the measurements of timing.py into Markdown tables and a plot."""

import statistics

from adapters import PEERS
from timing import load


def best_variant(variants):
    """The fastest correct variant, else the fastest wrong one, else None."""
    ran = [variant for variant in variants.values() if "ms" in variant]
    return min(ran, key=lambda variant: (variant["wrong"] is not None, variant["ms"]), default=None)


def speedups(row):
    """For each correct peer, how many times as fast it is as the fastest one that is not eqsat."""
    best = {name: best_variant(variants) for name, variants in row.items()}
    correct = {name: run["ms"] for name, run in best.items() if run and not run["wrong"]}
    rivals = [ms for name, ms in correct.items() if PEERS[name][0] != "eqsat"]
    return {name: min(rivals) / ms for name, ms in correct.items()} if rivals else {}


def print_row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |")


def print_times(suite, rows, names):
    print_row(f"{suite}, ms", names)
    print("|---" * (len(names) + 1) + "|")
    for workload, row in rows.items():
        runs = [best_variant(row[name]) for name in names]
        cells = [f"{run['ms']:.3f}{'!' * bool(run['wrong'])}" if run else "-" for run in runs]
        print_row(workload, cells)


def print_summary(suite, rows, names):
    workloads = load(suite)
    ratios = {workload: speedups(row) for workload, row in rows.items()}
    compared = [ratios[name] for name in rows if workloads[name].kind != "algebra"]

    def summarise(label, statistic, samples):
        print_row(label, [statistic(values) if values else "-" for values in samples])

    speeds = [[ratio[name] for ratio in compared if name in ratio] for name in names]
    summarise(
        "speed against the fastest peer, without algebra: geometric mean",
        lambda values: f"{statistics.geometric_mean(values):.2f}",
        speeds,
    )
    summarise("the same: worst", lambda values: f"{min(values):.2f}", speeds)
    runs = [[run for row in rows.values() if (run := best_variant(row[name]))] for name in names]
    summarise(
        "correct", lambda values: f"{sum(not run['wrong'] for run in values)}/{len(rows)}", runs
    )
    summarise(
        "median first call",
        lambda values: f"{statistics.median(run['first_call_s'] for run in values) * 1e3:.0f}",
        runs,
    )


def print_problems(results):
    for rows in results["workloads"].values():
        for workload, row in rows.items():
            for name, variants in row.items():
                for variant, run in variants.items():
                    if problem := run.get("error") or run["wrong"]:
                        print(f"{workload}, {name} {variant}: {problem}")


def print_report(results):
    names = list(results["peers"])
    for suite, rows in results["workloads"].items():
        print_times(suite, rows, names)
        print_summary(suite, rows, names)
        print("\n`-` refused, `!` differs from NumPy. eqsat never counts as the fastest peer.\n")
    print_row("per process", names)
    print("|---" * (len(names) + 1) + "|")
    facts = results["peers"].values()
    calls = [min(us for key, us in fact.items() if key.endswith("_call_us")) for fact in facts]
    print_row("a call on 8 elements, µs", [f"{us:.2f}" for us in calls])
    print_row("import and first compilation, s", [f"{fact['startup_s']:.2f}" for fact in facts])


def save_plot(results, path):
    """A bar a workload and mode: eqsat's speed over the fastest peer's, on a log scale."""
    from matplotlib.figure import Figure

    rows = {name: row for suite in results["workloads"].values() for name, row in suite.items()}
    ratios = [speedups(row) for row in rows.values()]
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    modes = [("eqsat", "default", "#9ecae1", -0.2), ("eqsat-fast", "fastmath", "#2171b5", 0.2)]
    for name, label, colour, shift in modes:
        speeds = {place: ratio[name] for place, ratio in enumerate(ratios) if name in ratio}
        places = [place + shift for place in speeds]
        lengths = [speed - 1 for speed in speeds.values()]
        bars = axes.barh(places, lengths, height=0.4, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{speed:.1f}" for speed in speeds.values()], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.margins(x=0.08, y=0.01)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    rivals = [name for name in results["peers"] if PEERS[name][0] != "eqsat"]
    axes.set_xlabel(f"times as fast as the fastest of {', '.join(rivals)}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
