"""False claims of the kinds that slip past a checker, and true ones that resemble them."""

import functools
import math
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import eqsat
from eqsat.prove import inquiry
from eqsat.prove.inputs.plan import Plan
from eqsat.prove.traced import TermPairs
from eqsat.testing import assert_equivalent

INTS, FLOATS, SINGLES = ({"x": f"{dtype}[n]"} for dtype in ("int64", "float64", "float32"))
MATRIX, SQUARE = {"A": "int64[n, m]"}, {"A": "float64[n, n]"}
REALS = {"vars": {"u": "float64", "w": "float64"}, "fastmath": True}
TILE = 777
SETTINGS = types.SimpleNamespace(missing=-123456)


def total(x):
    return x.sum()


def same(x):
    return x.copy()


def blocked_sum(x):
    """Counts the last block twice when the length is a multiple of 32."""
    tail = len(x) % 32 or 32
    return x[: len(x) // 32 * 32].sum() + x[-tail:].sum()


def sorted_in_place(x):
    x.sort()
    return x


def without(x, missing=31337):
    return np.array([0 if each == missing else each for each in x.tolist()], x.dtype)


def looped_product(A):
    n = len(A)
    rows = [[sum(A[i, k] * A[k, j] for k in range(n)) for j in range(n)] for i in range(n)]
    return np.array(rows).reshape(n, n)


def ints(**options):
    return {"vars": INTS, **options}


def reals(variables=FLOATS, **options):
    return {"vars": variables, "fastmath": True, **options}


FALSE = {
    "rounded coefficients": ("x*1e8 + x - x*1e8", "0.0", reals({"x": "float32"})),
    "rounded, in functions": (lambda x: x * 1e8 + x - x * 1e8, lambda x: 0 * x, reals(SINGLES)),
    "rounded, in a sum": ("sum(x*1e20 + x - x*1e20)", "sum(x) * 0.0", reals()),
    "absorbed constant": ("u + 1e20 + 1 - 1e20", "u", REALS),
    "absorbed beside a function": ("exp(u) + (1e20 + 1 - 1e20 * (w / w))", "exp(u)", REALS),
    "root of a power": ("sqrt(u ** w)", "u ** (w / 2)", REALS),
    "at a point": ("sqrt(u ** w)", "u ** (w / 2)", REALS | {"at": {"u": -3.0, "w": 2.0}}),
    "size named in the term": ("sum(x)", "sum(x) * where(n == 16, 2, 1)", ints()),
    "large size in the term": ("sum(x)", "sum(x[:70000])", ints()),
    "multiple of a block": (total, blocked_sum, ints()),
    "size in a global": (total, lambda x: x.sum() + (len(x) == TILE), ints()),
    "range of sizes": (total, lambda x: x[:128].sum(), {"vars": INTS | {"n": (1, 4096)}}),
    "end of the range": (
        total,
        lambda x: x[: np.int16(len(x))].sum(),
        {"vars": INTS | {"n": (1, 40000)}},
    ),
    "long first axis": (lambda A: A.sum(0), lambda A: A[:300].sum(0), {"vars": MATRIX}),
    "two long axes": (lambda A: A.sum(), lambda A: A.sum() - A[40:, 40:].sum(), {"vars": MATRIX}),
    "one lost of many": (total, lambda x: x[:2048].sum(), reals(SINGLES)),
    "sizes under an assumption": (
        total,
        lambda x: x[:4].sum(),
        {"vars": FLOATS, "assume": ["all(x > 0)", "all(x < 1)"], "rtol": 1e-9},
    ),
    "sizes that divide": (total, lambda x: x[:448].sum(), ints(assume="n % 448 == 0")),
    "sorted input": (total, lambda x: x[:40].sum(), ints(assume="all(x[1:] > x[:-1])")),
    "definite input": (
        np.trace,
        lambda A: np.trace(A[:20]),
        reals(SQUARE, assume="positive_definite(A)"),
    ),
    "candidate crashes": (total, lambda x: x.reshape(-1, 2).sum(), ints()),
    "reference crashes": (lambda x: x.reshape(-1, 2).sum(), total, ints()),
    "crash when empty": (total, lambda x: np.cumsum(x)[-1], ints()),
    "any exception": (lambda k: k, lambda k: k if k % 97 else {}[k], {"vars": {"k": (1, None)}}),
    "division by zero": (lambda k: k, lambda k: k * k // k, {"vars": {"k": "index"}}),
    "NaN on one side": (np.abs, lambda x: np.sqrt(x) ** 2, reals()),
    "NaN at a point": (same, lambda x: np.where(x == 7, np.nan, x), reals()),
    "ties in rounding": (np.round, lambda x: np.floor(x + 0.5), reals()),
    "finite start": (np.max, lambda x: x.max(initial=-1e9), {"vars": FLOATS | {"n": (1, None)}}),
    "rare scalar": (
        lambda k: k,
        lambda k: k + (k % 1009 == 777 and k > 500000),
        {"vars": {"k": (0, 10**6)}},
    ),
    "NaN is skipped": (np.sum, np.nansum, {"vars": FLOATS, "rtol": 1e-6}),
    "values past 4": ("clip(x, 0, 6)", lambda x: np.maximum(x, 0), reals()),
    "values past a million": (same, lambda x: np.minimum(x, 3e6), reals(SINGLES)),
    "tiny values": (same, lambda x: np.where(abs(x) < 1e-20, 0, x), reals()),
    "at a threshold": (lambda x: np.sum(x > 0.1), lambda x: np.sum(x >= 0.1), reals(SINGLES)),
    "a guard against zero": (np.std, lambda x: np.sqrt(x.var() + 1e-12), reals()),
    "small scale": ("x * 1e-5", lambda x: x * 0, reals(SINGLES)),
    "smaller, untraced": (lambda x: math.fsum(x) * 1e-30, lambda x: 0.0, reals()),
    "lost precision": (
        total,
        lambda x: np.float64(sum(np.float32(x))),
        {"vars": FLOATS, "rtol": 1e-12},
    ),
    "overflow": (lambda x: (x + x) // 2, same, ints()),
    "through floats": (same, lambda x: x.astype(float).astype(int), ints()),
    "imaginary part": (lambda x: x + 1j, same, {"vars": FLOATS, "rtol": 1e-9}),
    "conjugate": (lambda x: x * 1j, lambda x: x * -1j, reals()),
    "integer for a float": (same, lambda x: x * 1.0, ints(rtol=1e-9)),
    "kept axis": (total, lambda x: x.sum(keepdims=True), reals()),
    "argument is changed": (np.sort, sorted_in_place, ints()),
    "layout": (lambda A: A.ravel(), lambda A: A.ravel("K"), {"vars": MATRIX}),
    "strides": (same, lambda x: x.ravel("K") if x.flags.contiguous else x[::-1], ints()),
    "one value of 256": (
        lambda x: x,
        lambda x: x + np.int8(x == np.int8(7) * np.int8(11)),
        {"vars": {"x": "int8"}},
    ),
    "one value of 65536": (
        lambda x: x,
        lambda x: x + (hex(x) == "0x3039"),
        {"vars": {"x": "int16"}},
    ),
    "one in an array": (
        same,
        lambda x: x + (x.astype(str) == "54321"),
        {"vars": {"x": "uint16[n]"}},
    ),
    "sentinel in the code": (lambda x: np.where(x == -9999, 0, x), same, ints()),
    "float sentinel": (lambda x: np.where(x == -999.9, 0, x), same, reals()),
    "sentinel in a helper": (lambda x: without(x), same, ints()),
    "sentinel in a partial": (functools.partial(without, missing=4242), same, ints()),
    "sentinel in an object": (lambda x: without(x, SETTINGS.missing), same, ints()),
    "solved for": (same, lambda x: x + (x * 2654435761 == 1), ints()),
    "literal in a branch": (
        lambda k: k + 1 if k != 86399 else 0,
        lambda k: k + 1,
        {"vars": {"k": (0, 10**6)}},
    ),
    "two literals": (
        lambda i, j: 0,
        lambda i, j: int(i == 1234 and j == 987),
        {"vars": {"i": "index", "j": "index"}},
    ),
}


@pytest.mark.parametrize(("left", "right", "options"), FALSE.values(), ids=FALSE)
def test_a_false_claim_fails_and_so_does_the_test_in_its_message(left, right, options):
    with pytest.raises(AssertionError, match=r"^refuted") as first:
        assert_equivalent(left, right, **options)
    pasted = str(first.value).split("\n\n", 1)[1]
    sides = {"left": left, "right": right}
    names = sides | {getattr(side, "__name__", ""): side for side in (left, right)}
    exec(pasted, names)
    with pytest.raises(AssertionError) as second:
        names["test_counterexample"]()
    assert str(second.value) == str(first.value)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sizes under an assumption", {"n": 5}),
        ("range of sizes", {"n": 129}),
        ("two long axes", {"n": 41, "m": 41}),
        ("sentinel in the code", {"x": [-9999]}),
        ("candidate crashes", {"x": [0]}),
        ("layout", {"n": 2, "m": 2}),
    ],
)
def test_a_counterexample_is_shrunk(name, expected):
    left, right, options = FALSE[name]
    found = eqsat.equivalent(left, right, **options).counterexample
    assert {name: np.asarray(found[name]).tolist() for name in expected} == expected


@pytest.mark.parametrize(
    "assume",
    [
        ["all(x > 1000)", "all(x < 1000.5)"],
        ["all((x >= y) & (y > 0))"],
        ["all(abs(x) < 1e-3)", "x[0] != 0"],
        ["all(x[1:] > x[:-1])"],
        ["all(x >= 0)", "abs(sum(x) - 1) < 1e-9"],
        ["all(isfinite(x))", "max(x) < 0"],
        ["n % 48 == 5", "0 <= k", "k < n", "all(x != 0)"],
        ["all(0 <= p)", "all(p < n)", "all(p % 2 == 0)"],
        ["symmetric(A)", "all(A > 0)"],
        ["positive_definite(A)"],
        ["upper_triangular(A)", "all(diag(A) >= 1)"],
    ],
)
def test_inputs_are_made_to_meet_assumptions(assume):
    kinds = {"x": "float64[n]", "y": "float64[n]", "k": "index", "p": "int32[n]"} | SQUARE
    facts = [eqsat.parse(text, kinds) for text in assume]
    used = eqsat.parse(" and ".join(assume), kinds).vars
    plan = Plan(list(used.values()), [used["n"]], facts, [], finite=False)
    made = [plan._input({used["n"]: 53}, plan._styled(turn)) for turn in range(17)]
    assert made.count(None) <= 3
    assert all(eqsat.evaluate(fact, inputs) for inputs in filter(None, made) for fact in facts)


def test_too_few_usable_inputs_is_a_failure():
    def of_one_length(x):
        return x.reshape(129).sum()

    with pytest.raises(AssertionError, match=r"only \d+ of \d+ inputs.*ValueError"):
        assert_equivalent(of_one_length, of_one_length, vars=INTS)
    with pytest.raises(eqsat.Error, match="NaN"):
        eqsat.equivalent(lambda x: x * np.nan, lambda x: np.sqrt(-1 - x * x), vars=FLOATS)


def test_a_tested_verdict_says_what_it_covered_and_says_it_again():
    variables = {"x": "int8[n]", "n": (2, 300)}
    first, second = (
        eqsat.equivalent(np.sort, lambda x: ~np.sort(~x)[::-1], vars=variables) for _ in "12"
    )
    assert first.status == "tested"
    assert first.detail.startswith(f"{first.cases} inputs; ")
    assert "sizes n from 2 to 300; x from -128 to 127; 3 layouts" in first.detail
    assert first.detail == second.detail


def test_slow_functions_get_smaller_inputs():
    assert eqsat.equivalent(lambda A: A @ A, looped_product, **reals(SQUARE)).cases > 100


def test_functions_that_trace_are_proved_for_their_shapes_and_dtypes():
    verdict = eqsat.equivalent(lambda x: (x + 1) ** 2, lambda x: x * x + 2 * x + 1, **reals())
    assert verdict.status == "proved"
    assert "for x: float64[n] in C order; also run on" in verdict.detail


@pytest.mark.parametrize(
    "candidate",
    [
        lambda x: x + x if x.shape[0] < 10**9 else x,
        lambda x: x + x if x.shape[0] / 2 < 10**9 else x,
        lambda x: x + x if len(range(len(x))) < 10**9 else x,
        lambda x: x + x if x.shape[0] != 1 else np.where(x * 7 == 3, 0, x + x),
    ],
)
def test_a_trace_of_one_branch_is_no_proof(candidate):
    assert eqsat.equivalent(lambda x: 2 * x, candidate, vars=INTS).status == "tested"


@pytest.mark.parametrize("assume", [[], ["all(x > 0)"]])
def test_a_length_at_which_both_sides_fail_leaves_the_proof(assume):
    verdict = eqsat.equivalent(lambda x: x[1] + x[0], lambda x: x[0] + x[1], **ints(assume=assume))
    assert verdict.status == "proved"


def test_the_branch_that_a_trace_leaves_out_is_run():
    def candidate(a, b):
        return a + 1 if a * 7 + b == 864192 else a

    verdict = eqsat.equivalent(lambda a, b: a, candidate, vars={"a": (0, 10**6), "b": (0, 3)})
    assert verdict.counterexample == {"a": 123456, "b": 0}


def test_underflow_in_a_matrix_product_is_no_difference():
    variables = {"A": "float32[1, 1]", "B": "float32[1, 5]", "v": "float32[5]"}
    at = {"A": [[0.426]], "B": [[-1e-45, 0, 0, -1e-45, -1e-45]], "v": [-9.0, 0, 0, -9, -2]}
    assert eqsat.equivalent("(A @ B) @ v", "A @ (B @ v)", at=at, **reals(variables))


def test_silent_overflow_in_a_solve_is_no_difference():
    options = reals({"A": "float64[2, 2]", "b": "float64[2]"})
    assert eqsat.equivalent(
        lambda A, b: np.linalg.solve(A, b), lambda A, b: np.linalg.inv(A) @ b, **options
    )


def test_an_infinity_that_is_written_out_is_no_overflow():
    assert not eqsat.equivalent(same, lambda x: np.where(x > 1e300, np.inf, x), **reals())


def test_a_fault_of_the_tracer_is_not_believed(monkeypatch):
    term = eqsat.var("x", "int64", ["n"])
    monkeypatch.setattr(inquiry, "terms_of", lambda *_: TermPairs([(term, term)]))
    assert not eqsat.equivalent(same, np.abs, vars=INTS)


class StandInTensor:
    """As much of a torch tensor as the conversions use. NumPy's functions cannot take it."""

    dtype = None

    def __init__(self, array):
        assert min(array.strides, default=0) >= 0
        self.numpy = lambda: array

    def detach(self):
        return self

    cpu = resolve_conj = resolve_neg = detach

    def relu(self):
        return StandInTensor(np.maximum(self.numpy(), 0))

    def relu_(self):
        return StandInTensor(np.maximum(self.numpy(), 0, out=self.numpy()))


def test_a_function_of_tensors_needs_no_wrapper(monkeypatch):
    torch = types.SimpleNamespace(Tensor=StandInTensor, from_numpy=StandInTensor, bfloat16=16)
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert eqsat.equivalent(lambda x: x.relu(), "max(x, 0)", vars=INTS)
    assert not eqsat.equivalent(lambda x: x.relu(), np.abs, vars=INTS)
    assert "argument x" in eqsat.equivalent(lambda x: x.relu_(), "max(x, 0)", vars=INTS).detail


def test_torch_itself():
    torch = pytest.importorskip("torch")
    rows = reals({"x": "float32[n, 8]"})

    def softmax(x):
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)

    layer = torch.nn.Linear(8, 3)
    assert eqsat.equivalent(lambda x: x.softmax(1), softmax, **rows)
    assert not eqsat.equivalent(lambda x: torch.softmax(x, 0), softmax, **rows)
    assert eqsat.equivalent(layer, lambda x: x @ layer.weight.T + layer.bias, **rows)
    assert not eqsat.equivalent(torch.var, np.var, **reals())
    assert not eqsat.equivalent(torch.nn.ReLU6(), torch.relu, **reals({"x": "bfloat16[n]"}))
    assert not eqsat.equivalent(torch.relu, torch.abs, vars=SINGLES, at={"x": -torch.ones(2)})


def test_a_sample_of_equal_functions_and_of_their_mutants():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "mutate_functions.py"))
    pairs = [*tool["true_pairs"]()[1:40:13], *tool["sample_of_mutants"](6)]
    _, is_false, _, complaints = zip(*map(tool["judged"], pairs), strict=True)
    assert not any(complaints)
    assert sum(is_false) >= 4
