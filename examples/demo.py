"""The main job, end to end: simplify an expression, then compile a NumPy function."""

import timeit

import numpy as np

import eqsat


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def show_simplification():
    text = "t // 7 % 9 * 7 + t % 7 + (64 * i + j) // 64 - i"
    report = eqsat.explain(text, vars={"j": (0, 63)})
    print(f"before:  {text}    with j in 0..63, cost {report.cost_before}")
    print(f"after:   {report.result}    cost {report.cost_after}")
    print(f"rules:   {', '.join(report.rules_fired)}")


def milliseconds(function, x):
    return min(timeit.repeat(lambda: function(x), number=1, repeat=10)) * 1e3


def show_kernel():
    x = np.random.default_rng(0).standard_normal((256, 2048), dtype=np.float32)
    kernel = eqsat.jit(gelu)
    np.testing.assert_allclose(kernel(x), gelu(x), rtol=1e-5, atol=1e-6)
    theirs, ours = milliseconds(gelu, x), milliseconds(kernel, x)
    print(f"gelu on {x.size:,} float32 values, with the same results:")
    print(f"NumPy:   {theirs:.2f} ms")
    print(f"eqsat:   {ours:.2f} ms    {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    show_simplification()
    print()
    show_kernel()
