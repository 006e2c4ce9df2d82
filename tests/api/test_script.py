import importlib
import inspect
import itertools
import operator
import os
import pickle
import runpy
import subprocess
import sys
import tracemalloc
from colorsys import rgb_to_hsv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.programs import function_from
from support.scripting import assert_agrees

import eqsat
from eqsat.errors import Refusal, RunTimeRefusal
from eqsat.ir.statements import walk
from eqsat.passes.lowering.undo import Save, with_writes_saved

BENCHMARKS = Path(__file__).parents[2] / "benchmarks" / "script"
SHAPES = runpy.run_path(str(BENCHMARKS / "shape_helpers.py"))
KERNELS = runpy.run_path(str(BENCHMARKS / "kernels.py"))
SCALE, TABLE, WEIGHTS = 2, np.arange(3.0), [1, 2]


@eqsat.script
def add_into(a, out):
    for i in range(len(a)):
        out[i] += a[i]
    return out


def blur(image, out):
    height, width = image.shape
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            total = 0
            for k in range(-1, 2):
                total += image[y + k, x]
            out[y, x] = total / 3


@pytest.mark.parametrize("helper", SHAPES["HELPERS"], ids=lambda helper: helper.__name__)
def test_shape_helpers_fold_away(helper):
    scripted, x = eqsat.script(helper), SHAPES["INPUT"]
    before, after = scripted.ir(x, passes="").stats(), scripted.ir(x).stats()
    assert all(before[name] > 0 == after[name] for name in SHAPES["COUNTED"])
    got, expected = scripted(x), helper(x)
    assert getattr(got, "shape", got) == getattr(expected, "shape", expected)


def test_the_docs_show_what_the_shape_helpers_leave():
    page = Path(__file__).parents[2] / "docs" / "script.md"
    assert SHAPES["table"]() in page.read_text(encoding="utf-8")


def test_kernels_in_lanes_and_on_threads_agree_with_python():
    rng = np.random.default_rng(0)
    small = {
        "mandelbrot": (np.zeros((9, 21), np.int32), 30),
        "jacobi": (rng.random((6, 13)), 3),
        "convolution": (rng.random((9, 27), np.float32), rng.random((3, 5), np.float32)),
    }
    for name, args in small.items():
        assert_agrees(eqsat.script(KERNELS[name]), KERNELS[name], args)


def test_a_nest_keeps_its_names_and_loses_its_checks():
    image = np.ones((9, 8), np.float32)
    module, _, _ = eqsat.script(blur).plain(image, image.copy())
    assert str(module) == inspect.cleandoc("""
        def blur(image: float32[9, 8], out: float32[9, 8]):
            for y in range(1, 8):
                for x in range(1, 7):
                    total = allocate(float32)
                    total[()] = float32(0.0)
                    for k in range(-1, 2):
                        total[()] = total[()] + image[y + k, x]
                    out[y, x] = total[()] / 3.0
            return
    """)
    assert eqsat.script(blur).ir(image, image, passes="").stats()["bounds_checks"] == 4
    assert eqsat.script(blur).ir(image, image[:5]).stats()["bounds_checks"] == 1


def test_many_lengths_compile_at_most_three_times():
    scripted = eqsat.script(add_into)
    for length in range(100):
        out = np.ones(length + (length > 50))
        assert scripted(np.ones(length), out) is out
        assert out.sum() == len(out) + length
    assert scripted.info().traces == 3
    with pytest.raises(IndexError):
        scripted(np.ones(5), np.ones(4))


def test_arrays_that_are_read_only_or_byte_swapped():
    swapped, frozen = np.ones(3, ">f8"), np.broadcast_to(2.0, (3,))
    assert add_into(frozen, swapped).tolist() == swapped.tolist() == [3, 3, 3]
    with pytest.raises(ValueError, match="read-only"):
        add_into(np.ones(3), frozen)


def test_arrays_of_other_libraries_come_in_through_dlpack():
    class Foreign:
        array = np.ones(3)

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    assert add_into(Foreign(), np.ones(3)).tolist() == [2, 2, 2]
    if np.from_dlpack(Foreign()).flags.writeable:
        assert add_into(np.ones(3), Foreign()).tolist() == Foreign.array.tolist() == [2, 2, 2]
    else:  # as in NumPy 2.0
        with pytest.raises(ValueError, match="read-only"):
            add_into(np.ones(3), Foreign())


def test_a_repeated_call_is_checked_however_it_is_written():
    def pick(a, at=(0, 0), *, mode=None, axis=0):
        return a[at] * (2 if mode == "twice" else 1), a.sum(axis=axis)[0]

    scripted, a = eqsat.script(pick), np.arange(6.0).reshape(2, 3)
    for args, kwargs in [
        ((a, (0, 1)), {"mode": "twice", "axis": 0}),
        ((a, (1, 2)), {"axis": 0, "mode": "twice"}),
        ((a, (1, 2)), {"mode": "once", "axis": 0}),
        ((a, (1, 2)), {"mode": "once", "axis": 1}),
        ((), {"at": (1, 1), "a": a}),
    ]:
        assert scripted(*args, **kwargs) == scripted(*args, **kwargs) == pick(*args, **kwargs)
    with pytest.raises(TypeError, match="unexpected keyword"):
        scripted(a=a, near=(1, 1))


def test_a_traced_function_may_call_a_scripted_one():
    twice = eqsat.script(lambda a: a * 2)
    assert eqsat.jit(lambda a: twice(a) + 1)(np.ones(2)).tolist() == [3, 3]


def test_globals_are_never_stale(monkeypatch):
    scripted = eqsat.script(lambda k: TABLE[k] * SCALE + WEIGHTS[k])
    assert scripted(1) == 4
    monkeypatch.setitem(globals(), "SCALE", 10)
    monkeypatch.setitem(globals(), "TABLE", np.arange(3.0))
    monkeypatch.setitem(globals(), "WEIGHTS", [1, 2])
    assert scripted(1) == 12
    TABLE[1], WEIGHTS[1] = 5, 7
    assert scripted(1) == 57


def test_what_changes_in_place_is_never_stale():
    boxed, listed = np.array(1.0), [10]

    def add(x, more=listed, *, scale=1):
        return (x + boxed + more[0]) * scale

    scripted = eqsat.script(add)
    for change in [
        lambda: None,
        lambda: boxed.fill(2),
        lambda: listed.insert(0, 20),
        lambda: add.__kwdefaults__.update(scale=3),
        lambda: setattr(add, "__defaults__", ([30],)),
    ]:
        change()
        assert scripted(1) == scripted(1) == add(1)


def test_a_global_list_cannot_be_changed_as_an_argument():
    scripted = eqsat.script(lambda items: items.append(3) or len(WEIGHTS))
    assert scripted([1, 2]) == 2
    with pytest.raises(eqsat.Error, match="also reads as a global"):
        scripted(WEIGHTS)


def test_a_file_that_was_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "edited_after_import.py"
    path.write_text("def kept(x):\n    return x + 1\ndef edited(x):\n    return x + 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(path.stem)
    path.write_text(path.read_text().replace("+ 2", "- 20"))
    assert eqsat.script(module.kept)(1) == 2
    with pytest.raises(eqsat.Error, match="has changed since edited was defined"):
        eqsat.script(module.edited)(1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("try: x = 1\n    finally: pass", "`try` is not supported"),
        ("y = {1: 2}", "a dict is not supported"),
        ("print(x)", "print cannot be called"),
        ("return missing", "'missing' is not defined"),
        ("return 1j * x", "complex numbers"),
        ("return np.random.rand()", "rand cannot be called"),
        ("return np.zeros([2] * DATA[x])", "the length of this list must be a constant"),
        ("SHARED.append(x)", "a global or a default list"),
    ],
)
def test_what_cannot_be_compiled_is_refused_at_its_line(body, cause):
    function = function_from(f"SHARED, DATA = [1], np.arange(3)\ndef program(x):\n    {body}\n")
    with pytest.raises(eqsat.Error, match=cause) as refusal:
        eqsat.script(function)(1)
    assert ":3:" in str(refusal.value)
    assert body.partition("\n")[0] in str(refusal.value)


def test_a_type_error_is_raised_only_on_its_path():
    scripted = eqsat.script(lambda x: x if x > 0 else x + None)
    assert scripted(1) == 1
    with pytest.raises(TypeError, match=r"test_script.py:\d+:\d+: unsupported operand"):
        scripted(0)


@pytest.mark.filterwarnings("error")
def test_the_plain_function_raises_an_error_that_is_only_predicted():
    scripted = eqsat.script(lambda x: x if x > 0 else x + (1,))  # noqa: RUF005
    assert scripted(1) == 1
    with pytest.raises(TypeError, match=r"^unsupported operand type\(s\) for \+: 'int' and"):
        scripted(0)


def test_ints_past_64_bits_raise():
    scripted = eqsat.script(lambda a, b: a * b - a)
    assert scripted(2**31, 2**31) == 2**62 - 2**31
    for args in [(2**32, 2**32), (2**64, 1)]:
        with pytest.raises(OverflowError):
            scripted(*args)


def depth(n):
    return 0 if n == 0 else depth(n - 1) * 3 % 7 + 1


def test_endless_recursion_raises():
    scripted = eqsat.script(depth)
    assert scripted(500) == depth(500)
    with pytest.raises(RecursionError):
        scripted(-1)


def churn(u, steps):
    kept = [u]
    for step in range(steps):
        u = u + 1
        rows = [[step] * 50 for _ in range(20)]
        if step % 1000 == 0:
            kept.append(u[: len(rows)])
    return u[0], [each[0] for each in kept]


def test_garbage_is_collected_as_a_loop_runs():
    scripted, start = eqsat.script(churn), np.zeros(5000)
    scripted(start, 1)
    tracemalloc.start()
    result = scripted(start, 3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == (3000, [0, 1, 1001, 2001])
    assert 40_000 < peak < 3_000_000  # 150 MB are allocated in all


def test_first_calls_from_many_threads():
    scripted = eqsat.script(lambda n: [k * k for k in range(n)])
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(scripted, range(16))) == [[k * k for k in range(n)] for n in range(16)]
    assert scripted.info().traces == 1


def test_a_scripted_function_pickles():
    assert pickle.loads(pickle.dumps(add_into)) is add_into
    color = (0.1, 0.5, 0.2)
    assert pickle.loads(pickle.dumps(eqsat.script(rgb_to_hsv)))(*color) == rgb_to_hsv(*color)


SPAWNS = """
import multiprocessing, sys
import eqsat

@eqsat.script
def triangle(n):
    return sum(k // 2 for k in range(n))

def in_worker(function):
    return function(10), "eqsat.egraph.extension" in sys.modules

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(triangle(10), *pool.apply(in_worker, [triangle]))
"""


def test_a_spawned_worker_starts_from_the_disk_cache(tmp_path):
    (tmp_path / "main.py").write_text(SPAWNS)
    cache = {"EQSAT_CACHE_DIR": str(tmp_path), "EQSAT_CACHE_MB": "8"}
    command = [sys.executable, tmp_path / "main.py"]
    printed = subprocess.check_output(command, env=os.environ | cache, text=True)
    assert printed.split() == ["20", "20", "False"]


class Scaler:
    factor = 3

    @eqsat.script
    def scale(self, x):
        return x * self.factor

    @eqsat.script
    def scale_twice(self, x):
        return self.scale(self.scale(x))


def test_a_scripted_method_calls_another():
    scaler = Scaler()
    assert [scaler.scale_twice(2), scaler.scale_twice(1)] == [18, 9]
    assert Scaler.scale_twice.info() == (1, 1, None)


def test_a_mapped_file_is_an_array(tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(3))
    frozen, mapped = (np.load(tmp_path / "ones.npy", mmap_mode=mode) for mode in ("r", "c"))
    assert add_into(frozen, mapped).tolist() == mapped.tolist() == [2, 2, 2]


def padded_shape(x):
    shape = x.shape
    while len(shape) < 6:
        shape = (1, *shape)
    return shape


def broadcast_shape(x):
    left, right, shape = list(x.shape), [1, 8, 1], []
    while left:
        shape = [max(left.pop(), right.pop()), *shape]
    return shape


def features(x):
    return int(np.prod(x.shape[1:])) + int(np.sum(list(x.shape)))


def strides(x):
    sizes = list(itertools.chain(list(filter(None, x.shape)), [4]))
    return sum(tuple(itertools.accumulate(sizes, operator.mul)))


@pytest.mark.parametrize("helper", [padded_shape, broadcast_shape, features, strides])
def test_while_loops_and_products_over_shapes_fold_away(helper):
    scripted, x = eqsat.script(helper), np.zeros((2, 1, 12))
    assert scripted(x) == helper(x)
    assert scripted.ir(x).stats()["statements"] == 1


def test_a_called_function_may_be_reloaded_and_a_builtin_hidden(monkeypatch):
    def shifted(x, by=1):
        return x + by

    def lowered(x, by):
        return x - by

    scripted = eqsat.script(lambda x: abs(shifted(x)))
    assert scripted(4) == 5
    shifted.__defaults__ = (10,)
    assert scripted(4) == 14
    shifted.__code__ = lowered.__code__
    assert scripted(4) == 6
    monkeypatch.setitem(globals(), "abs", float)
    assert scripted(4) == -6.0


def test_only_the_argument_that_is_an_axis_is_compiled_in():
    scripted, x = eqsat.script(lambda a, add, axis: a.sum(axis=axis) + add), np.ones((2, 3))
    sums = [scripted(x, add, axis).tolist() for add, axis in [(0, 0), (1, 0), (1, 1), (2, 0)]]
    assert sums == [[2, 2, 2], [3, 3, 3], [4, 4], [4, 4, 4]]
    assert scripted.info().traces == 2


def changes_what_a_closure_holds(n):
    read = (lambda function: function)(lambda: n)
    n += 1
    return read()


def compares_made_strings(n):
    return str(n) == "3"


@pytest.mark.parametrize(
    ("function", "cause"),
    [(changes_what_a_closure_holds, "n cannot change"), (compares_made_strings, "be compared")],
)
def test_what_would_differ_from_python_is_refused(function, cause):
    with pytest.raises(eqsat.Error, match=cause):
        eqsat.script(function)(3)


def lookup(a, k):
    total = 0.0
    for _ in range(k):
        total += np.median(a)
    return total * SCALE


def test_each_slow_way_warns_once_at_its_line(monkeypatch):
    scripted, first = eqsat.script(lookup), lookup.__code__.co_firstlineno
    with pytest.warns(eqsat.PerformanceWarning) as caught:
        for scale in range(8):
            monkeypatch.setitem(globals(), "SCALE", scale)
            assert scripted(np.ones(3), 2) == 2 * scale
    assert [each.lineno - first for each in caught] == [3, 4]
    assert "median is left to NumPy" in str(caught[0].message)
    assert "Pass it as an argument" in str(caught[1].message)


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (lambda n: np.resize(TABLE, n).sum(), lambda k: k + 1, "argument n as a constant"),
        (lambda a: np.resize(a, 4).sum(), lambda k: np.ones(k + 1), "constant sizes"),
        (lambda model: model.factor, lambda k: Scaler(), "argument model is compiled in"),
    ],
)
def test_an_argument_that_keeps_compiling_warns_once(function, argument, cause):
    scripted = eqsat.script(function)
    with pytest.warns(eqsat.PerformanceWarning, match=cause) as caught:
        for k in range(7):
            assert scripted(argument(k)) == function(argument(k))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("argument", "documented", "is_at_run_time"),
    [({}, TypeError, False), (2**64, OverflowError, True), ([2**64] * 9, OverflowError, True)],
)
def test_an_argument_that_cannot_be_taken_is_a_refusal(argument, documented, is_at_run_time):
    with pytest.raises(Refusal) as refusal:
        eqsat.script(lambda value: value)(argument)
    assert isinstance(refusal.value, documented)
    assert isinstance(refusal.value, RunTimeRefusal) == is_at_run_time
    assert refusal.value.place.source == __file__


def compacts(a, out, shift):
    count = 0
    for i in range(len(a) - shift):
        if a[i + shift] > 0:
            out[count] = a[i]
            count += 1


def test_only_a_call_that_may_be_refused_saves_what_it_writes():
    def saves(function, *args):
        module = with_writes_saved(eqsat.script(function).ir(*args))[0]
        return any(isinstance(stmt, Save) for stmt in walk(module.functions[0].body))

    assert not saves(KERNELS["mandelbrot"], np.zeros((9, 21), np.int32), 30)
    assert not saves(add_into, np.ones(9), np.ones(9))
    assert saves(compacts, np.ones(9), np.ones(9), 1)
