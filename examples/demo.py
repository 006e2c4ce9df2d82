"""The main jobs, end to end: rewrite a formula, simplify an index, and compile a NumPy function."""

import inspect
import textwrap
import timeit

import numpy as np

import eqsat


def weighted_least_squares(X, w, y):
    W = np.diag(w)
    return np.linalg.inv(X.T @ W @ X) @ X.T @ W @ y


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def milliseconds(function, *args):
    return min(timeit.repeat(lambda: function(*args), number=1, repeat=5)) * 1e3


def race(plain, others, args, **tolerances):
    """Check that some functions give what the plain one does, and print the time of each."""
    expected, theirs = plain(*args), milliseconds(plain, *args)
    print(f"{'NumPy, as written:':22}{theirs:7.2f} ms")
    for label, function in others.items():
        np.testing.assert_allclose(function(*args), expected, **tolerances)
        ours = milliseconds(function, *args)
        print(f"{label + ':':22}{ours:7.2f} ms    {theirs / ours:.1f} times as fast")


def show_formula():
    rng = np.random.default_rng(0)
    args = rng.standard_normal((2500, 100)), rng.uniform(1, 2, 2500), rng.standard_normal(2500)
    formula = weighted_least_squares
    expr = eqsat.simplify(eqsat.trace(formula, *args), fastmath=True)
    source, scope = eqsat.to_numpy(expr, name="rewritten"), {}
    exec(source, scope)
    print("A formula as the textbook prints it:\n")
    print(textwrap.indent(inspect.getsource(formula), "    "))
    print("What eqsat writes for it:\n")
    print(textwrap.indent(source, "    "))
    others = {
        "NumPy, rewritten": scope["rewritten"],
        "eqsat.jit": eqsat.jit(formula, fastmath=True),
    }
    race(formula, others, args, atol=1e-12)


def show_simplification():
    text = "t // 7 % 9 * 7 + t % 7 + (64 * i + j) // 64 - i"
    report = eqsat.explain(text, vars={"j": (0, 63)})
    print("An index expression:")
    print(f"before:  {text}    with j in 0..63, cost {report.cost_before}")
    print(f"after:   {report.result}    cost {report.cost_after}")
    print(f"rules:   {', '.join(report.rules_fired)}")


def show_kernel():
    x = np.random.default_rng(0).standard_normal((256, 2048), dtype=np.float32)
    print(f"gelu on {x.size:,} float32 values, fused into one loop:")
    race(gelu, {"eqsat.jit": eqsat.jit(gelu)}, [x], rtol=1e-5, atol=1e-6)


if __name__ == "__main__":
    show_formula()
    print()
    show_simplification()
    print()
    show_kernel()
