"""Long functions, which are cut up so that LLVM compiles them in linear time."""

import numpy as np
from support.native import assert_agrees, kernel_of, whole_numbers

STEP = """
    t{k} = allocate(int64[n])
    for i in vector(n):
        t{k}[i] = x[i] + x[n - 1 - i]
        reduce_add(total[()], x[i])
    for j in range(n):
        x[j] = t{k}[j] % int64(99 // divisor) + total[()]
    free(t{k})
"""


def test_repeated_loops_share_their_code():
    head = "def f(x: int64[n], divisor: index):\n    total = allocate(int64)\n    total[()] = 0"
    text = head + "".join(STEP.format(k=k) for k in range(15)) + "    return total[()]"
    kernel = assert_agrees(
        text, *[(whole_numbers(n, "i8"), d) for n, d in [(0, 0), (19, 1), (2, 0)]]
    )
    assert kernel.llvm_ir.count("define internal") == 2


def test_many_maths_functions_share_their_code():
    steps = "".join(f"        v{k + 1} = arctan2(sin(v{k}), 0.5) + x[i]\n" for k in range(40))
    kernel = kernel_of(
        f"def f(x: float64[n]):\n    for i in vector(n):\n        v0 = x[i]\n{steps}"
        "        x[i] = v40"
    )
    x = np.linspace(0.5, 1, 23)
    expected = x
    for _ in range(40):
        expected = np.arctan2(np.sin(expected), 0.5) + x
    kernel(x)
    np.testing.assert_allclose(x, expected, rtol=1e-12)
    assert "@maths.sin" in kernel.llvm_ir


def test_a_long_body_is_cut_into_blocks():
    steps = "".join(f"  v{k + 1} = (v{k} * 3 + y[0]) ^ {k}\n" for k in range(150))
    text = f"def f(x: int32[n], y: int32[1]):\n for i in vector(n):\n  v0 = x[i]\n{steps}"
    arguments = whole_numbers(19, "i4"), np.ones(1, "i4")
    assert "callbr" in assert_agrees(text + "  x[i] = v150", arguments).llvm_ir
