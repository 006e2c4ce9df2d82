"""What the quick check of users' rules costs: a file of 50 rules, checked and trusted.

    python benchmarks/rules.py

Each figure is the time to load the file and simplify one term with it, after the imports. The exit
status is 1 if a second load takes over 50 ms longer than a trusted one.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS, ALLOWED_MS = 5, 50
KINDS = (
    ("index", "(x * {k} + y) // {k} => x + y // {k}"),
    ("int", "x * {k} - x => x * ({k} - 1)"),
    ("float", "min(min(x, {k}.0), 99.0) => min(x, {k}.0)"),
    ("fastmath", "exp(x + {k}) * exp(-x) => exp({k} + x - x)"),
    ("tensor fastmath", "sum(A * {k}) => sum(A) * {k}"),
)
PROGRAM = """
import sys, time, eqsat
eqsat.simplify("i + 0")
for _ in range(2):
    start = time.perf_counter()
    eqsat.simplify("i + 0", rules=eqsat.load_rules(sys.argv[1], trust=sys.argv[2] == "True"))
    print(1000 * (time.perf_counter() - start))
"""


def rule_file():
    return "\n".join(
        f"[{heading}]\nrule_{number}_{k}: {rule.format(k=k)}"
        for number, (heading, rule) in enumerate(KINDS)
        for k in range(2, 12)
    )


def milliseconds(path, trust):
    """The first and the second load in a new process."""
    env = os.environ | {"EQSAT_CACHE_DIR": str(path.parent / "cache"), "EQSAT_CACHE_MB": "16"}
    command = [sys.executable, "-c", PROGRAM, str(path), str(trust)]
    return [float(line) for line in subprocess.check_output(command, env=env, text=True).split()]


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fifty.rules")
        path.write_text(rule_file())
        first, _ = milliseconds(path, trust=False)
        runs = [(milliseconds(path, False), milliseconds(path, True)) for _ in range(REPEATS)]
    print("| load | checked | trusted | difference |\n|---|---|---|---|")
    print(f"| first, with an empty cache | {first:.0f} ms | | |")
    differences = []
    for k, label in enumerate(["second, in a new process", "second, in the same process"]):
        checked, trusted = (min(run[side][k] for run in runs) for side in (0, 1))
        differences.append(checked - trusted)
        print(f"| {label} | {checked:.0f} ms | {trusted:.0f} ms | {checked - trusted:.0f} ms |")
    return int(max(differences) > ALLOWED_MS)


if __name__ == "__main__":
    sys.exit(main())
