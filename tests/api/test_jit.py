import concurrent.futures
import inspect
import json
import runpy
import threading
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import numpy_cases
from support.tracing import assert_matches, assert_same

import eqsat

HERE = Path(__file__).parent
WORKLOADS = runpy.run_path(str(HERE.parents[1] / "benchmarks/kernels/workloads.py"))["WORKLOADS"]
TRAPS = list(map(json.loads, (HERE / "numpy_traps.jsonl").read_text("utf-8").splitlines()))
X = np.linspace(-1, 2, 13)


@eqsat.jit
def scaled(x, factor=2.0):
    """Multiply."""
    return x * factor


class Layer:
    def __init__(self, weight):
        self.weight = weight

    @eqsat.jit
    def forward(self, x):
        return scaled(x) + self.weight


class SmallDraws:
    """A random generator that shortens every long axis, to a size that is no multiple of four."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __getattr__(self, name):
        def draw(*args, **options):
            shape = [37 if size > 48 else size for size in np.atleast_1d(args[-1])]
            return getattr(self.rng, name)(*args[:-1], shape, **options)

        return draw


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_matches_numpy(name, fastmath):
    workload = WORKLOADS[name]
    inputs = workload.make_inputs(SmallDraws())
    results = eqsat.jit(workload.function, fastmath=fastmath)(*inputs), workload.function(*inputs)
    for actual, expected in zip(*(r if type(r) is tuple else (r,) for r in results), strict=True):
        assert type(actual) is type(expected)
        np.testing.assert_allclose(actual, expected, workload.rtol, workload.atol, strict=True)


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap["id"])
def test_what_other_compilers_got_wrong(trap):
    function = eval(trap["function"])
    ours, theirs = ([eval(text) for text in trap["inputs"]] for _ in range(2))
    with np.errstate(all="ignore"):
        actual, expected = eqsat.jit(function)(*ours), function(*theirs)
    assert_same((actual, ours), (expected, theirs), ulps=8 if "sum" in trap["function"] else 0)
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.signbit(actual)[numbers], np.signbit(expected)[numbers])


@pytest.mark.parametrize(
    "case", numpy_cases.LOWERED + numpy_cases.MUTATING + numpy_cases.EXTERNAL, ids=lambda x: x[:40]
)
def test_table_compiles(case):
    function, names = numpy_cases.function_of(case)
    given = numpy_cases.operands()
    assert_matches(eqsat.jit(function), function, *(given[name] for name in names), ulps=64)


def test_two_hundred_lengths_compile_twice():
    def standardise(x):
        return (x - x.mean()) / (len(x) + x.std())

    jitted = eqsat.jit(standardise)
    kernels = set()
    for length in range(1, 201):
        assert_matches(jitted, standardise, np.arange(length) ** 0.5, ulps=64)
        kernels.add(jitted.lower(np.ones(length)))
    assert jitted.info() == (2, 2, None)
    assert len(kernels) == 2


def test_a_changing_float_does_not_compile_again():
    def labelled(x, factor):
        return x * factor, f"{factor}"

    jitted = eqsat.jit(labelled)
    for factor in (0.5, 0.25, 0.125):
        assert_matches(jitted, labelled, X, factor)
    assert jitted.info().kernels == 1


@pytest.mark.parametrize(
    "x",
    [
        X[::-2],
        X[:12].reshape(3, 4).T,
        np.broadcast_to(X, (2, 13)),
        X[:0],
        np.array(2.5),
        np.float32(2.5),
        X.astype(">f8"),
        np.frombuffer(b"\0" + X.tobytes(), offset=1),
        X.astype(np.float16),
        X.astype(ml_dtypes.bfloat16),
        X > 0,
        2.5,
    ],
    ids=repr,
)
def test_one_function_takes_arguments_of_every_kind(x):
    scaled(X)
    result = scaled(x)
    assert_same(result, x * 2.0, ulps=0)
    assert not isinstance(result, np.ndarray) or result.flags.writeable


def test_results_are_one_object_only_where_numpys_are():
    def function(x):
        y = x + 1
        return x, y, y, x + 1, x.copy(), np.add(x, 0, out=x)

    x = X.copy()
    same, first, second, equal, copied, out = eqsat.jit(function)(x)
    assert same is x and out is x and first is second
    assert not np.shares_memory(first, equal) and not np.shares_memory(copied, x)


@pytest.mark.parametrize(
    "views", ["a[:6], a[6:]", "a[:6], a[:6]", "a[1:7], a[:6]", "a[::2], a[1::2]", "a, a[::-1]"]
)
@pytest.mark.filterwarnings("ignore:.*may share memory:eqsat.PerformanceWarning")
def test_arguments_that_share_memory(views):
    def function(x, y):
        x += y
        x[0] = 5
        return y * 2

    jitted = eqsat.jit(function)
    jitted(np.ones(6), np.ones(6))
    ours, theirs = np.arange(12.0), np.arange(12.0)
    assert_same(jitted(*eval(views, {"a": ours})), function(*eval(views, {"a": theirs})))
    assert_same(ours, theirs)


def test_a_read_only_argument_is_not_written():
    @eqsat.jit
    def clear(x):
        x[...] = 0

    x = X.copy()
    clear(x.copy())
    x.flags.writeable = False
    with pytest.warns(eqsat.PerformanceWarning), pytest.raises(ValueError, match="read-only"):
        clear(x)
    assert_same(x, X)


def test_functions_without_arrays_or_results():
    assert eqsat.jit(lambda: 1)() == 1
    assert_same(eqsat.jit(lambda a, b: (a + b, np.sqrt(b)))(1, 4.0), (5.0, np.float64(2)))
    assert eqsat.jit(lambda x: None)(X) is None


def test_any_name_may_be_a_parameters():
    def é(inf, n, é, sum, i0, out, args, entry):
        return inf * n + é - sum * i0 + out / args + entry

    arrays = [X + k for k in range(8)]
    jitted = eqsat.jit(é)
    assert_matches(jitted, é, *arrays)
    assert_matches(jitted, é, *(array[1:] for array in arrays))


def test_a_gather_out_of_range_raises():
    with pytest.raises(IndexError):
        eqsat.jit(lambda x, at: x[at])(X, np.array([0, 13]))


def test_lower_shows_external_calls_and_runs_nothing():
    def function(x):
        x += 1
        return np.sort(x) * 2

    x = X.copy()
    kernel = eqsat.jit(function).lower(x)
    assert "sort" in str(kernel) and "define" in kernel.llvm_ir
    assert_same(x, X)


def test_it_looks_like_the_function():
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Multiply.")
    assert list(inspect.signature(scaled).parameters) == ["x", "factor"]
    assert repr(eqsat.jit(fastmath=True)(scaled)) == "eqsat.jit(scaled, fastmath=True)"


def test_a_method_follows_its_object_and_inlines_jitted_functions():
    for layer in (Layer(X), Layer(X * 2)):
        layer.weight = layer.weight + 1
        assert_same(layer.forward(X), X * 2 + layer.weight)
    assert Layer.forward.info().traces == 1
    assert "for " in str(layer.forward.lower(X))


@pytest.mark.parametrize(
    "case", ["x * 2", "x.T + 1", "(x + 1).T", "x.sum(1)", "x[::-1, :1] - 1", "np.roll(x, 1, 2)"]
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_results_lie_in_memory_as_numpys_do(case, axes):
    function = numpy_cases.function_of(case)[0]
    x = np.arange(60.0).reshape(3, 4, 5).transpose(axes)
    actual, expected = eqsat.jit(function)(x), function(x)
    assert_same(actual, expected)
    assert actual.squeeze().strides == expected.squeeze().strides


def test_a_memory_map_is_read_and_written(tmp_path):
    def function(x):
        x += 1
        return x.sum()

    mapped = np.memmap(tmp_path / "data", float, "w+", shape=4)
    assert eqsat.jit(function)(mapped) == 4
    assert np.fromfile(tmp_path / "data").tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore:.*may share memory:eqsat.PerformanceWarning")
def test_overlap_is_found_among_many_written_arrays():
    def step(weights, change):
        for weight in weights:
            weight += change

    def arguments(memory, start):
        return list(memory[:20].reshape(10, 2)), memory[start : start + 2]

    jitted = eqsat.jit(step)
    for start in (20, 3, 19):
        ours, theirs = np.arange(22.0), np.arange(22.0)
        jitted(*arguments(ours, start)), step(*arguments(theirs, start))
        assert_same(ours, theirs)
    assert jitted.info().traces == 1


def test_eight_threads_make_one_first_call():
    jitted, barrier = eqsat.jit(lambda x: np.exp(x) * 7), threading.Barrier(8)

    def call(offset):
        barrier.wait()
        assert_same(jitted(X + offset), np.exp(X + offset) * 7)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))
    assert jitted.info().traces == 1


def test_arguments_are_not_kept_alive():
    jitted, x = eqsat.jit(lambda x: np.sort(x + 11)), X.copy()
    jitted(x)
    reference = weakref.ref(x)
    del x
    assert reference() is None


def test_shapes_that_depend_on_data_share_their_kernels():
    def group_means(labels, x):
        names, groups = np.unique(labels // 2, return_inverse=True)
        return names, np.bincount(groups, x * x) / np.bincount(groups), x[: x.argmax()]

    compiled, rng = eqsat.jit(group_means), np.random.default_rng(0)
    for size in range(20, 60):
        assert_matches(compiled, group_means, rng.integers(4, size, size), rng.normal(size=size))
    assert compiled.info().kernels <= 4


def test_a_python_int_from_an_array_never_wraps():
    scaled = eqsat.jit(lambda k: int(k.sum()) * 2**61 + len(k))
    assert scaled(np.array([1, 2])) == 3 * 2**61 + 2
    with pytest.warns(eqsat.PerformanceWarning, match="64 bits"):
        assert scaled(np.array([4, 4])) == 8 * 2**61 + 2
