"""Print the worst error found in each maths function, in ULP of the exact value.

    python benchmarks/ulp.py [--points N] [--no-fma] [FUNCTION ...]

The arguments are floats of every magnitude, dense samples of the intervals that matter, known hard
cases, and every combination of zeros, infinities, NaN, subnormals and the largest floats. A float32
result is compared with float64. For float64, NumPy picks out the worst points and mpmath judges
them, along with an even sample of the rest. A wrong special value shows as an error of `inf`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from eqsat.ir import DType

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.accuracy import REFERENCES, sample, worst_error
from support.elementwise import BASELINE, HOST, Operator

DTYPES = (DType.FLOAT32, DType.FLOAT64)
NOTES = """
Under fastmath only finite arguments count, and results of at least three times the smallest normal
number; smaller ones may be zero. There `logaddexp` and `logaddexp2` use NumPy's formula, which is
accurate relative to the operands but not to a result near zero."""


def measure(name, dtype, points, target):
    """The worst error by default and under fastmath."""
    reference = REFERENCES[name]
    operands = sample(name, dtype, points, np.random.default_rng(0))
    errors = []
    for fastmath in (False, True):
        compiled = Operator(
            name, [dtype] * reference.arity, dtype, target=target, fastmath=fastmath
        )
        error = worst_error(
            reference, operands, compiled(*operands), judged=1500, fastmath=fastmath
        )
        errors.append(error.ulps)
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help="default: all")
    parser.add_argument("--points", type=int, default=300_000, help="of each kind of argument")
    parser.add_argument("--no-fma", action="store_true", help="the code for CPUs without FMA")
    options = parser.parse_args()
    if unknown := sorted(set(options.functions) - REFERENCES.keys()):
        parser.error(f"unknown function {unknown[0]}; choose from {', '.join(REFERENCES)}")
    target = BASELINE if options.no_fma else HOST

    print(
        "| function | float32 | float32, fastmath | float64 | float64, fastmath | special values |"
    )
    print("|---|--:|--:|--:|--:|---|")
    for name in options.functions or REFERENCES:
        errors = [measure(name, dtype, options.points, target) for dtype in DTYPES]
        cells = [f"{e:.2f}" if e < 100 else f"{e:.0e}" for pair in errors for e in pair]
        specials = "as NumPy" if all(np.isfinite(default) for default, _ in errors) else "wrong"
        print(f"| `{name}` | {' | '.join(cells)} | {specials} |", flush=True)
    print(NOTES)


if __name__ == "__main__":
    main()
