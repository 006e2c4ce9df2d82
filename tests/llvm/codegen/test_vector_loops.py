import re

import numpy as np
import pytest
from support.native import assert_agrees, kernel_of, whole_numbers

from eqsat.ir import DType

LENGTHS = (0, 1, 7, 8, 33, 71)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "bfloat16", "float32", "int64"])
def test_every_tail(dtype):
    kernel = kernel_of(f"""
        def f(x: {dtype}[n], out: {dtype}[m]):
            for i in vector(n):
                out[i] = x[i]
    """)
    for length in range(140):
        x = whole_numbers(length, DType(dtype).numpy, 1)
        out = np.zeros(length + 70, x.dtype)
        kernel(x, out)
        assert (out[:length] == x).all()
        assert not out[length:].any()


@pytest.mark.parametrize("length", [1, 2, 3, 9, 24, 32, 37, 40])
@pytest.mark.parametrize("lanes", [0, 3])
def test_static_lengths(length, lanes):
    text = f"""
        def f(x: float32[{length}]):
            total = allocate(float32)
            total[()] = 0.0
            for i in vector({length}, lanes={lanes}):
                x[i] = x[i] * 2.0 + float32(i)
                reduce_add(total[()], x[i])
            return total[()]
    """
    assert_agrees(text, (whole_numbers(length, "f4"),))


@pytest.mark.parametrize(
    "subscript",
    [
        "n - 1 - i",
        "2 * i + 1",
        "3 * i",
        "4 * n - 2 * i",
        "7 * i",
        "i * k",
        "i // 3",
        "i * i % 5",
        "k",
    ],
)
def test_access_patterns(subscript):
    text = f"""
        def f(x: float32[m], y: float32[n], out: float32[m], k: index):
            for i in vector(n):
                out[{subscript}] = y[i] + float32(i)
                y[i] = x[{subscript}]
    """
    calls = [
        (whole_numbers(7 * n + 5, "f4"), whole_numbers(n, "f4"), np.zeros(7 * n + 5, "f4"), 3)
        for n in (0, 5, 45)
    ]
    assert_agrees(text, *calls)


@pytest.mark.parametrize(
    ("dtype", "width"), [("uint8", 3), ("float32", 2), ("float64", 4), ("int32", 5)]
)
def test_rows_are_interleaved(dtype, width):
    text = f"""
        def f(x: {dtype}[n, {width}]):
            out = allocate({dtype}[n, {width}])
            for i in vector(n):
                for c in unrolled({width}):
                    out[i, {width - 1} - c] = x[i, c] + x[i, 0]
            return out
    """
    assert_agrees(text, *[(whole_numbers((n, width), dtype),) for n in (2, 70)])


def test_a_load_sees_a_strided_store_that_is_waiting():
    text = """
        def f(x: int32[n, 3]):
            for i in vector(n):
                x[i, 0] = x[i, 2]
                x[i, 1] = x[i, 0] + 1
                x[i, 1] = x[i, 1] * 2
    """
    assert_agrees(text, (whole_numbers((40, 3), "i4"),))


@pytest.mark.parametrize(
    ("combiner", "dtype", "start"),
    [
        ("add", "float32", "0.0"),
        ("add", "uint8", "3"),
        ("add", "index", "3"),
        ("mul", "int32", "1"),
        ("min", "float64", "5.0"),
        ("max", "int16", "-9"),
        ("and", "bool", "True"),
        ("or", "bool", "False"),
    ],
)
def test_reductions(combiner, dtype, start):
    text = f"""
        def f(x: {dtype}[n]):
            total = allocate({dtype})
            total[()] = {start}
            for i in vector(n):
                reduce_{combiner}(total[()], x[i])
            return total[()]
    """
    assert_agrees(text, *[(whole_numbers(n, DType(dtype).numpy, 1),) for n in LENGTHS])


def test_reductions_keep_nan_and_negative_zero():
    kernel = kernel_of("""
        def f(x: float32[n], out: float32[2]):
            for i in vector(n):
                reduce_add(out[0], x[i])
                reduce_max(out[1], x[i])
    """)
    out = np.full(2, -0.0, "f4")
    kernel(np.full(37, -0.0, "f4"), out)
    assert np.signbit(out).all()
    kernel(np.where(np.arange(37) == 35, np.nan, 1).astype("f4"), out)
    assert np.isnan(out).all()


def test_inner_loops_masks_and_buffers_of_each_lane():
    text = """
        def f(x: float64[m, n], out: float64[n], rows: float64[m], counts: int64[9]):
            for i in vector(n):
                best = allocate(float64)
                seen = allocate(float64[9])
                best[()] = -1.0
                for k in range(9):
                    seen[k] = 0.0
                for j in range(m):
                    v: float64 = x[j, i]
                    reduce_add(rows[j], v)
                    reduce_add(seen[index(v)], 1.0)
                    if v > best[()]:
                        best[()] = v
                        if v > 6.0:
                            reduce_add(counts[index(v)], 1)
                    else:
                        reduce_add(counts[0], 1)
                        reduce_add(out[i], v)
                if best[()] > 4.0:
                    out[i] = best[()] + seen[index(best[()])]
    """
    calls = [
        (whole_numbers((4, n), "f8"), np.ones(n), np.ones(4), np.zeros(9, "i8")) for n in (3, 37)
    ]
    assert_agrees(text, *calls)


def test_a_branch_that_is_not_taken_neither_loads_nor_fails():
    text = """
        def f(a: float32[n], b: uint8[m], d: index[n + m]):
            out = allocate(float32[n + m])
            for i in vector(n + m):
                joined: float32 = where(i < n, a[i], float32(b[i - n]))
                far: float32 = where(d[i] < 0, a[i * 1000000007], 0.0)
                out[i] = joined + far + float32(where(d[i] != 0, 12 // d[i], 1 // (d[i] + n)))
            return out
    """
    calls = [
        (whole_numbers(n, "f4"), whole_numbers(m, "u1"), whole_numbers(n + m, "i8"))
        for n, m in [(0, 40), (40, 0), (3, 2), (45, 37)]
    ]
    assert_agrees(text, *calls)


def test_only_active_lanes_fail():
    text = """
        def f(table: float32[k], where_from: int32[n], out: float32[n]):
            for i in vector(n):
                if where_from[i] != 99:
                    out[i] = table[wrap_index(index(where_from[i]), k)]
                if where_from[i] == -5:
                    raise ValueError('the first')
    """
    subscripts = whole_numbers(21, "i4", -4, 5)
    calls = [
        (np.arange(5, dtype="f4"), np.append(subscripts, np.int32(last)), np.zeros(22, "f4"))
        for last in (0, 99, 5, -6, -5)
    ]
    assert_agrees(text, *calls)


def test_flattened_subscripts_are_contiguous():
    text = """
        def f(x: float32[a, b, c]):
            out = allocate(float32[a * b * c])
            for i in vector(a * b * c):
                out[i] = x[i // (b * c), i // c % b, i % c]
            return out
    """
    kernel = assert_agrees(text, (whole_numbers((3, 5, 7), "f4"),), (np.zeros((2, 0, 3), "f4"),))
    assert re.search(r"load <\d+ x float>", kernel.llvm_ir)


def test_lanes_that_part_ways():
    text = """
        def f(x: int64[n], total: int64[1]):
            for i in vector(n):
                if x[i] == 3:
                    continue
                for j in range(index(x[i]), i):
                    if j % 3 == 0:
                        continue
                    reduce_add(total[0], int64(j))
                    if j == 17:
                        break
                while True:
                    if x[i] < 2:
                        break
                    x[i] = where(x[i] % 2 == 0, x[i] // 2, 3 * x[i] + 1)
                    reduce_add(total[0], 1)
                x[i] = x[i] + int64(i)
    """
    kernel = assert_agrees(text, *[(whole_numbers(n, "i8"), np.zeros(1, "i8")) for n in (3, 39)])
    assert re.search(r"load <\d+ x i64>", kernel.llvm_ir)


def test_a_loop_that_cannot_be_vectorised_still_runs():
    text = """
        def f(x: int64[n]):
            for i in vector(n):
                scratch = allocate(int64[i + 1])
                scratch[i] = x[i]
                x[i] = scratch[i] + 1
    """
    assert_agrees(text, (whole_numbers(19, "i8"),))


def test_explicit_vectors():
    text = """
        def f(x: float32[24], out: float32[24]):
            for i in range(3):
                v: float32[8] = x[ramp(8 * i, 1, 8)] * broadcast(x[i], 8)
                out[ramp(i, 3, 8)] = v + ramp(float32(1.0), float32(0.5), 8)
                reduce_add(out[broadcast(0, 8)], v)
                reduce_max(out[1], sum(v))
    """
    assert_agrees(text, (whole_numbers(24, "f4"), np.zeros(24, "f4")))


@pytest.mark.parametrize(("width", "streams"), [(4096, True), (4099, False)])
def test_only_aligned_rows_of_a_huge_result_pass_the_cache(width, streams):
    kernel = kernel_of(f"""
        def f(x: float32[{width}]):
            out = allocate(float32[2048, {width}])
            for i in parallel(2048):
                for j in vector({width}, lanes=32):
                    out[i, j] = x[j]
            return out
    """)
    x = whole_numbers(width, "f4")
    assert (kernel(x) == x).all()
    assert ("nontemporal" in kernel.llvm_ir) == streams


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_every_tail_of_a_row_of_small_elements(dtype):
    kernel = kernel_of(f"""
        def f(x: {dtype}[2, n], out: {dtype}[2, m], most: {dtype}[2]):
            for i in range(2):
                for j in vector(n):
                    out[i, j] = x[i, j]
                    reduce_max(most[i], x[i, j])
    """)
    for length in range(1, 140):
        x = np.arange(1, length + 1, dtype=dtype) + np.array([[0], [9]], dtype)
        out, most = np.zeros((2, length + 70), dtype), np.zeros(2, dtype)
        kernel(x, out, most)
        assert (out[:, :length] == x).all() and not out[:, length:].any()
        assert most.tolist() == [length, length + 9]


@pytest.mark.parametrize("width", [7, 10, 15, 53])
def test_rows_of_a_fixed_width_end_without_a_mask(width):
    text = f"""
        def f(x: float32[n, {width}], sums: float32[n]):
            for i in range(n):
                for j in vector({width}):
                    x[i, j] = x[i, j] + float32(j)
                    reduce_add(sums[i], x[i, j])
    """
    kernel = assert_agrees(text, (whole_numbers((3, width), "f4"), np.zeros(3, "f4")))
    assert "masked" not in kernel.llvm_ir


@pytest.mark.parametrize(("combiner", "found"), [("or", True), ("and", False)])
def test_a_search_finds_an_element_anywhere(combiner, found):
    kernel = kernel_of(f"""
        def f(x: bool[n], out: bool[1]):
            for i in vector(n):
                reduce_{combiner}(out[0], x[i])
    """)
    for place in range(-1, 300):
        out = np.array([not found])
        kernel((np.arange(300) == place) == found, out)
        assert out[0] == (found if place >= 0 else not found)


def test_a_search_still_fails_past_its_first_find():
    kernel = kernel_of("""
        def f(x: index[n], out: bool[1]):
            for i in vector(n):
                reduce_or(out[0], 6 // x[i] > 0)
    """)
    with pytest.raises(ZeroDivisionError):
        kernel((np.arange(900) != 500).astype("i8"), np.zeros(1, bool))


def test_any_byte_but_zero_counts_as_one():
    kernel = kernel_of("""
        def f(x: bool[n], out: float32[n]):
            for i in vector(n):
                out[i] = float32(x[i]) + float32(int32(x[i]))
    """)
    out = np.zeros(256, "f4")
    kernel(np.arange(256, dtype="u1").view(bool), out)
    assert out.tolist() == [0] + [2] * 255


def test_a_loop_with_hundreds_of_jumps_still_compiles():
    skips = "".join(f"  if x[i] == {3 * k}: continue\n" for k in range(200))
    assert_agrees(f"def f(x: int64[n]):\n for i in vector(n):\n{skips}  x[i] = 1", (np.arange(9),))
