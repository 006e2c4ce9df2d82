"""Times the simplification of a sum of 20 products, and of one of 200."""

import functools
import operator
import timeit

import eqsat

COUNTS = (20, 200)


def matrix(name, number):
    return eqsat.var(f"{name}{number}", "float64", (300, 300))


def vector(number):
    return eqsat.var(f"v{number}", "float64", (300,))


TERMS = {
    "nothing shared: A[k] @ B[k]": lambda k: matrix("A", k) @ matrix("B", k),
    "one factor shared: A @ B[k]": lambda k: matrix("A", 0) @ matrix("B", k),
    "five factors shared: A[k % 5] @ B[k]": lambda k: matrix("A", k % 5) @ matrix("B", k),
    "chains: A[k] @ B[k] @ v[k]": lambda k: matrix("A", k) @ matrix("B", k) @ vector(k),
    "traces: trace(A[k] @ B[k])": lambda k: eqsat.ops.trace(matrix("A", k) @ matrix("B", k)),
}


def measure(term, count):
    """Return the seconds that simplifying takes, and the share of the cost that is left."""
    total = functools.reduce(operator.add, map(term, range(count)))
    times = timeit.repeat(lambda: eqsat.simplify(total, fastmath=True), number=1, repeat=3)
    report = eqsat.explain(total, fastmath=True)
    return min(times), report.cost_after / report.cost_before


def main():
    print("| term of the sum | 20 terms, ms | 200 terms, ms | ratio | cost left of 20 | of 200 |")
    print("|---" * 6 + "|")
    for name, term in TERMS.items():
        (short, short_left), (long, long_left) = (measure(term, count) for count in COUNTS)
        times = f"{short * 1e3:.0f} | {long * 1e3:.0f} | {long / short:.1f}"
        print(f"| {name} | {times} | {short_left:.3f} | {long_left:.3f} |", flush=True)


if __name__ == "__main__":
    main()
