"""How long a default `assert_equivalent` takes on two small functions, and `equivalent` too.

python benchmarks/equivalence.py

The first row includes the imports and whatever else is done once in a process.
"""

import time
from contextlib import suppress

import numpy as np

import eqsat
import eqsat.testing

INTS = {"vars": {"x": "int64[n]"}}
REALS = {"vars": {"x": "float32[n]"}, "fastmath": True}
MATRICES = {"vars": {"A": "float64[n, k]", "B": "float64[k, m]"}}


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def blocked_sum(x):
    return sum(x[start : start + 32].sum() for start in range(0, len(x), 32))


CASES = {
    "first call: a shift": (lambda x: x // 8, lambda x: x >> 3, INTS),
    "doubling floats": (lambda x: x + x, lambda x: 2 * x, {"vars": {"x": "float64[n]"}}),
    "blocked sum": (np.sum, blocked_sum, INTS),
    "variance": (np.var, lambda x: (x * x).mean() - x.mean() ** 2, REALS),
    "softmax": (softmax, lambda x: np.exp(x) / np.exp(x).sum(), REALS),
    "matrix product": (lambda A, B: A @ B, lambda A, B: (A[:, :, None] * B).sum(1), MATRICES),
    "every int16": (lambda x: -x - 1, lambda x: ~x, {"vars": {"x": "int16"}}),
    "a dropped tail": (np.sum, lambda x: x[:1000].sum(), INTS),
}


def main():
    print("| pair | `assert_equivalent` | `equivalent` | verdict |\n|---|---|---|---|")
    for name, (left, right, options) in CASES.items():
        start = time.perf_counter()
        with suppress(AssertionError):
            eqsat.testing.assert_equivalent(left, right, **options)
        middle = time.perf_counter()
        status = eqsat.equivalent(left, right, **options).status
        end = time.perf_counter()
        print(f"| {name} | {middle - start:.2f} s | {end - middle:.2f} s | {status} |")


if __name__ == "__main__":
    main()
