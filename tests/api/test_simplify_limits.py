"""Huge terms and constants, each in a process that is killed if it takes much memory or time.

The caps are many times what is needed, and far below what quadratic or exponential work takes.
"""

import itertools
import operator
import os
import pickle
import random
import subprocess
import sys

import pytest

import eqsat
from eqsat import ops
from eqsat.ir import postorder

resource = pytest.importorskip("resource")

MAX_BYTES = 2 << 30
MAX_CPU_SECONDS = 120

x, y, f = eqsat.var("x"), eqsat.var("y"), eqsat.var("f", "float32")


def iterated(step, start, count):
    for _ in range(count):
        start = step(start)
    return start


def check_everything_else(expr, point, value):
    assert eqsat.evaluate(expr, point) == value
    assert len(str(expr)) < 100 * len(postorder([expr])) + 1_000_000
    assert pickle.loads(pickle.dumps(expr)) in {expr}


def chain_ten_thousand_deep():
    integers, floats = iterated(lambda e: e + 1, x, 10_000), iterated(lambda e: e * 1.0, f, 10_000)
    assert eqsat.simplify(integers) is x + 10_000
    assert eqsat.simplify(floats) is f
    check_everything_else(integers, {"x": 1}, 10_001)
    check_everything_else(floats, {"f": 1.5}, 1.5)


def dag(leaves):
    """Return 100,000 nodes, each on the last one and another, and their value at 1, 2, 3."""
    rng, nodes, values = random.Random(0), list(leaves), [1, 2, 3]
    for _ in range(100_000):
        other = rng.randrange(max(len(nodes) - 20, 0), len(nodes))
        build = compute = rng.choice([operator.add, operator.sub, operator.mul])
        if abs(compute(values[-1], values[other])) > 1000:  # so that float32 is exact
            other = 0
            build, compute = (ops.min, min) if values[-1] > 0 else (ops.max, max)
        nodes.append(build(nodes[-1], nodes[other]))
        values.append(compute(values[-1], values[other]))
    return nodes[-1], values[-1]


def dag_of_a_hundred_thousand_nodes(dtype):
    leaves = [eqsat.var(name, dtype) for name in "abc"]
    expr, value = dag(leaves)
    result = eqsat.simplify(expr * 1)
    assert len(postorder([result])) <= len(postorder([expr]))
    return result, {"a": 1, "b": 2, "c": 3}, value


def float_dag():
    check_everything_else(*dag_of_a_hundred_thousand_nodes("float32"))


def index_dag():
    result, point, value = dag_of_a_hundred_thousand_nodes("index")
    assert eqsat.evaluate(result, point) == value


def tree_of_two_to_the_sixty_leaves():
    doubled = iterated(lambda e: e + e, x, 60)
    assert eqsat.simplify(doubled) is x * 2**60
    check_everything_else(doubled, {"x": 1}, 2**60)
    squared = iterated(lambda e: e * e + 0, x + y, 60)
    check_everything_else(eqsat.simplify(squared), {"x": 2, "y": -3}, 1)
    waves = iterated(lambda e: ops.sin(e) * 1.0 + e, f, 60)
    assert eqsat.simplify(waves) is iterated(lambda e: ops.sin(e) + e, f, 60)
    check_everything_else(waves, {"f": 0.0}, 0.0)


def huge_constants():
    for text, left_alone in ("9**9**9", "9 ** 387420489"), ("1 << 10**12", "1 << 1000000000000"):
        assert str(eqsat.simplify(text)) == left_alone
        with pytest.raises(eqsat.LimitError, match="65,536 bits"):
            eqsat.evaluate(eqsat.parse(text), {})


def polynomials_that_would_explode():
    power = (x + y + eqsat.var("z") + 1) ** 1000
    assert eqsat.simplify(power).op == "pow"
    tower = iterated(lambda e: ops.max(e * e * e * e - y, 1), x, 200) < y
    assert eqsat.evaluate(eqsat.simplify(tower), {"x": 1, "y": 2})


def thousands_of_assumptions():
    names = [eqsat.var(f"v{k}") for k in range(1000)]
    linked = [ops.eq(left, right + 4) for left, right in itertools.pairwise(names)]
    assert eqsat.simplify(names[0] % 4 - names[1] % 4, assume=linked) == 0
    even = [ops.eq(name % 4, 2) for name in names]
    assert eqsat.simplify(sum(name % 2 for name in names), assume=even) == 0


CASES = [
    chain_ten_thousand_deep,
    float_dag,
    index_dag,
    tree_of_two_to_the_sixty_leaves,
    huge_constants,
    polynomials_that_would_explode,
    thousands_of_assumptions,
]


@pytest.mark.parametrize("case", CASES)
def test_under_a_cap_on_memory_and_time(case):
    # Each thread of a pool reserves memory, so the cap would depend on the number of cores.
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")
    child = subprocess.run(
        [sys.executable, __file__, case.__name__],
        env=os.environ | one_thread,
        capture_output=True,
        text=True,
        timeout=10 * MAX_CPU_SECONDS,
    )
    assert child.returncode == 0, child.stderr


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    if sys.platform != "darwin":  # macOS refuses this cap
        resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    globals()[sys.argv[1]]()
