"""Counts the verdicts on the built-in rules, and fails if one is weaker than the docs promise.

eqsat check --json | python tools/count_proofs.py
"""

import json
import sys
from collections import Counter

MAY_BE_TESTED = ("float32", "float64")
# Each states a law of determinants that the prover assumes, so a proof would be circular.
AXIOMS = tuple(f"determinant_{law}" for law in ("transposed", "lower", "upper", "low_rank"))
KINDS = ("index and bool", "fixed-width integer", "float", "fastmath", "tensor")


def kind_of(record):
    for modifier in ("tensor", "fastmath"):
        if modifier in record["domain"]:
            return modifier
    dtypes = " ".join(record["dtypes"])
    return "float" if "float" in dtypes else "fixed-width integer" if "int" in dtypes else KINDS[0]


def shortfalls(record):
    if record["status"] not in ("proved", "tested"):
        yield f"{record['status']}: {record['detail']}"
    elif (
        kind_of(record) == "tensor"
        and record["status"] == "tested"
        and record["name"] not in AXIOMS
    ):
        yield "not proved"
    yield from record["warnings"]
    for dtype, status in record["dtypes"].items():
        if status == "tested" and (dtype not in MAY_BE_TESTED or kind_of(record) == "fastmath"):
            yield f"not proved for {dtype}"


def main():
    records = json.load(sys.stdin)
    counts = Counter((kind_of(record), record["status"]) for record in records)
    print("| rules | proved | tested | refuted |\n|---|---|---|---|")
    for kind in KINDS:
        row = [counts[kind, status] for status in ("proved", "tested", "refuted")]
        print(f"| {kind} | {' | '.join(map(str, row))} |")
    problems = [
        f"{record['name']}: {problem}" for record in records for problem in shortfalls(record)
    ]
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main())
