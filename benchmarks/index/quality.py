"""Scores eqsat on real index expressions, against the best of five peers on each case.

    python benchmarks/index/quality.py [--solver] [MORE.jsonl ...]

The cases were recorded from Inductor, tinygrad, TVM and NNC just before their simplifiers ran, on
small models and seeded random schedules. Each holds the cost that those four and Halide reach.
Further files of cases, such as a sample of Halide's own queries, get rows of their own.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from judge import counterexample, solver_counterexample
from syntax import CORPORA, Case, corpus, cost, parse, read_cases

import eqsat

SAMPLES = 100
HEADER = """\
| corpus | cases | input cost | best of five | eqsat | ratio | rules off | ratio | worse | decided | wrong |
|---|---|---|---|---|---|---|---|---|---|---|"""  # noqa: E501


def simplified(case: Case, **options: bool) -> str:
    facts = case.get("assume", [])
    return str(eqsat.simplify(case["expr"], vars=case["vars"], assume=facts, **options))


def is_wrong(case: Case, result: str, use_solver: bool) -> bool:
    point = counterexample(case, result, 10 * SAMPLES if use_solver else SAMPLES)
    if point is None and use_solver:
        point = solver_counterexample(case, result)
    if point is not None:
        print(f"{case['id']}: {result} is wrong at {point}", file=sys.stderr)
    return point is not None


def has_false_steps(case: Case) -> bool:
    """Whether the derivation has a gap, or a step to a term with another value."""
    report = eqsat.explain(case["expr"], vars=case["vars"], assume=case.get("assume", []))
    terms = [report.input, *(step.after for step in report.steps)]
    has_gap = terms != [*(step.before for step in report.steps), report.result]
    return has_gap or any(is_wrong(case, str(term), use_solver=False) for term in terms[1:])


def score(cases: list[Case], use_solver: bool) -> Counter[str]:
    totals: Counter[str] = Counter()
    for case in cases:
        result, best = simplified(case), min(case["peers"].values())
        totals.update(
            cases=1,
            input=cost(case["expr"]),
            best=best,
            eqsat=cost(result),
            without_rules=cost(simplified(case, builtin_rules=False)),
            worse=int(cost(result) > best),
            conditions=int(parse(result)[1] == "b"),
            decided=int(result in ("True", "False")),
            wrong=int(is_wrong(case, result, use_solver) or has_false_steps(case)),
        )
    return totals


def row(name: str, totals: Counter[str]) -> str:
    cells = [name, *(f"{totals[key]:,}" for key in ("cases", "input", "best"))]
    for key in ("eqsat", "without_rules"):
        cells += f"{totals[key]:,}", f"{totals[key] / totals['best']:.3f}"
    cells.append(f"{totals['worse']} ({totals['worse'] / totals['cases']:.1%})")
    cells += f"{totals['decided']} of {totals['conditions']}", str(totals["wrong"])
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("more", nargs="*", type=Path, help="further files of cases")
    parser.add_argument("--solver", action="store_true", help="check with z3 too, which is slow")
    args = parser.parse_args()
    print(HEADER)
    together: Counter[str] = Counter()
    for name in CORPORA:
        totals = score(corpus(name), args.solver)
        print(row(name, totals), flush=True)
        together.update(totals)
    print(row("**all four**", together))
    for path in args.more:
        totals = score(read_cases(path), args.solver)
        print(row(path.stem, totals))
        together.update(totals)
    return int(together["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
