"""What a caller can see of a call besides its values: writes, exceptions, aliasing and layouts."""

import copy
import math

import numpy as np
import pytest
from support.scripting import assert_agrees, assert_same, outcome, snippet, snippet_arguments

import eqsat
from eqsat.errors import Refusal, RunTimeRefusal

MODE = "class Mode(enum.IntEnum): A, B = 1, 2\nclass Bit(enum.IntFlag): R, W = 1, 2\n---\n"

SIZES = [
    "np.resize(a, n + 2).sum(), np.histogram(a, n)[0].sum(), len(np.polyfit(a / 2, a, n - 1))",
    "np.logspace(0, 1, n), np.vander(a, n), np.tile(a, n), np.repeat(a, n), np.diff(a, n)",
    "np.resize(grid, (n, n + 1)), np.pad(a, n), np.resize(a, len(items))",
    "[np.percentile(grid, k) for k in range(0, n * 50, 40)], np.geomspace(n, 8, 3)",
    "np.linalg.inv(grid[:2, :2] * 0)\n1",
    "np.linalg.inv(grid)",
    "np.take(a, a + 5)\n1",
    "np.take(a, n + 5)",
    "np.convolve(a, a[:n])",
]
STORES = [
    "if a.max() > 0: a = a / a.max()\ngrid[0, :3] = a\ngrid[1, :3][a > 0.5] = a[:2]\n0",
    "for k in range(3): a[k] = np.int64(70000) ** (k + 1)\n0",
    "t = 0\nfor k in range(3):\n  t += grid[k, 3] * 2e8\n  a[k] = t\n0",
    "for k in range(3): a[k] = 1e20 if k else x\n0",
    "a[:] = nan\n0",
    "np.zeros(2, np.int32)[1] = n * 2**30\n0",
    "a[1:] = np.int64(2**40 + n)\n0",
    "a[a > 1] = nan\n0",
    "a[[0, 1]] = x * 1e12\n0",
    "a.fill(np.float64(nan))\n0",
    "a[:] = range(3)\n0",
    "np.broadcast_to(a, (3,))[0] = 1\n0",
]
WRITES_BEFORE_AN_ERROR = [
    "t = 1 // (n - 2)\na[0] = 7\nt",
    "def f():\n  a[0] = 7\n  return 1\n1 // (n - 2) + f()",
    "t = int(nan)\nu = 1 // (n - 2)\nu + t",
    "items.append(4)\na[0] = 9\nint(x * math.inf)",
    "a[[0, 1, 5]] = 7\n0",
    "grid[0, :3] = grid[1][a + 1]\n0",
    "a[:] = a ** (a - 2)\n0",
    "t = 0\nfor k in range(n - 2): t += a[k]\nfor k in range(3): grid[k, 0] = k / float(t)\n0",
    "for k in range(4): grid[0, k] = math.sin(1e308 * k)\n0",
    "for k in range(4): grid[0, k] = (x * 1e154 * k) ** 2\n0",
    "np.put(grid, a[::-1] * 5, 7.0)\n0",
    "a[0] = 5\nnp.average(a, weights=a * (n - 2))",
    "np.take_along_axis(a, a[::-1], 0)[:1]",
    "grid[0] = 5\nnp.linalg.cholesky(-grid[:, :3])",
]
EXCEPTIONS = [
    "raise ValueError(n)\n0",
    "raise KeyError('at', n, (x, a[0]), None, f'{x:.2f}')\n0",
    "raise OSError(n, 'missing')\n0",
    "assert n < 0, n > 1\n0",
    "raise ValueError('')\n0",
    "class E(Exception):\n  def __init__(s, u, v): super().__init__(u + v)\n---\nraise E(n, x)\n0",
    "a[0] = 1\nsum(next(iter(items[9:])) for k in items)",
    "math.fsum([1e308, 1e308 * x * 2])",
    "np.uint64(-x * 4)",
    "math.sqrt(-n)",
    "math.log(n - 2)",
    "x // (n - 2)",
    "math.fmod(x * math.inf, 2)",
    "items.index(n + 5)",
    "max(items[3:])",
    "a[0] = 1\nitems.pop()\nraise ValueError(f'bad: {items} {a}')\n0",
]
TYPES = [
    "D = np.timedelta64(1, 'D')\n---\ngrid * (D / np.timedelta64(1, 'h')), D > D, -D",
    "class Bit(enum.IntFlag): R, W = 1, 2\n---\na[0] += 1\nBit.R in Bit.R | Bit.W",
    MODE + "m = Mode.B if x > 0 else Mode.A\nm, m is Mode.B, m.value, m + 1, f'{m!r}', [m, 1]",
    MODE + "m = max(Mode.A, Mode.B)\nm, isinstance(m, Mode), type(m) is int",
    MODE + "a.astype(np.uint8) + Mode.B, Bit.R | n, Mode.B is n",
    "class P(typing.NamedTuple):\n  u: int\n---\nP(n), isinstance(P(n), P)",
    "class O:\n  g = np.zeros(1)\n  @property\n  def p(s): return s.g[0]\no = O()\n---\n"
    "o.g[0] = 0\no.g[0] = o.p + 1\no.p",
    "class T(tuple): pass\nV = T((1, 2))\n---\nV[0] + n, isinstance(V, T), type(V) is tuple",
    "u = a.astype(np.uint8)\nmax(u.min(), 10) * 30, min(x, n), max(True, 1), max(n, u[2])",
    "sum((1e16, n, -1e16)), sum((1e16, x * 2, np.float64(n), -1e16)), sum([x, 1e16, True, -1e16])",
    "import eqsat\ndef f(): return 1\ng = eqsat.script(f)\n---\ng, g is f, g()",
]
LAYOUTS = [
    "t = grid.T\nt * 2, t + t.copy(), np.exp(t), np.zeros_like(t), np.array(t), t.astype(int)",
    "t = grid.T\nnp.where(t > 1, t, 0), t.cumsum(0), np.concatenate([t, t]), np.sort(t), t @ grid",
    "grid[:, [1, 0]], grid.T[[1, 0]], np.roll(grid.T, 1, 0), np.delete(grid, 1, 1)",
    "grid.T[::2] * 2, np.diagonal(grid * 2), np.broadcast_to(a + 1, (1, 3)), grid.conj()",
    "b = grid[:, np.array([1, 0])]\nflat = b.ravel()\nflat -= flat.mean()\nb",
    "t = grid.reshape(2, 3, 2).transpose(2, 0, 1)\nt + 1, t.sum(1), t[0] * 2, t[:, None] * 2",
    "grid[1:], grid.T, grid[0, ::-1], np.flip(grid), grid.reshape(2, 6), grid.swapaxes(0, 1) + 1",
    "grid.T.ravel(), grid[:, 1:].reshape(-1), grid.T.T.ravel(), items, grid",
    "grid[:], a[: n + 1], a.T, [a[...], a], np.asarray(a), a[:] if n else a, (lambda v: v)(a[:])",
    "b = grid.T * 2\nb[0, 1] = 7\nb if n else grid, np.exp(b), b.T",
    "u = grid.T\nfor _ in range(n): u = u * 2 + 1\nu",
]
REFUSED = [
    ("a[0] = 9\nitems.append(1)\nt = n\nfor _ in range(9): t = t * t\nt", 4, "64 bits"),
    ("grid[1:, ::2] = x\ngrid.T[0] += 1\na[0] = int(x * 1e30) % 7\n0", 3, "64 bits"),
    ("a[:] = 0\nitems.clear()\nnan in [nan]", 3, "two NaNs"),
    ("u, v = grid[0], grid[1]\nfor _ in range(9 * n):\n  u, v = v, u\n  u += 1\nn << 70", 5, "64"),
    ("def f(k):\n  a[0] = k\n  return f(k + 1) * 3 % 7\nf(0)", None, "recursion depth"),
    ("a[0] = 0\n(-x) ** x", 2, "complex"),
    ("a[0] = 0\npow(n, -1, 7)", 2, "negative exponent"),
    ("a[0] = 0\nnp.resize(grid, a).sum()", 2, "data"),
    ("np.diagonal(grid)", 1, "it is returned"),
    ("b = grid * 2\nb, np.diagonal(b)", 2, "it is returned"),
    ("np.histogram(grid, a[1:])", 1, "it is returned"),
    ("a[0] = 0\nlen(str(n))", 2, "on a str"),
    ("F = fractions.Fraction(1, 2)\n---\nfloat(F)", 1, "on a Fraction"),
    ("a[0][None]", 1, "no dimensions"),
    ("np.zeros(range(1, 3))", 1, "a range"),
    ("a[..., 0]", 1, "no dimensions"),
    ("G = [1]\n---\n[G]", 1, "global or a default list"),
    ("@functools.cache\ndef f(): return 1\n---\nf()", 1, "f cannot be called"),
    ("class F(float): pass\nV = F(1)\n---\nV", 1, "cannot go back"),
    ("class T(tuple): pass\nV = T((1,))\n---\nV", 1, "cannot go back"),
    ("class L(list): pass\nV = L()\n---\ntype(V) is list", 1, "subclass"),
    ("def f(): pass\nf.k = 1\n---\nf.k", 1, "attributes"),
]


def visible(value, args):
    """Describe what equal values may still differ in."""
    if isinstance(value, tuple | list):
        return [value is each for each in args], [visible(item, args) for item in value]
    if not isinstance(value, np.ndarray):
        return None
    steps = [(-abs(step), axis) for axis, step in enumerate(value.strides) if value.shape[axis] > 1]
    shared = [(value is each, np.shares_memory(value, each)) for each in args[:2]]
    return [axis for _, axis in sorted(steps)], value.flags.writeable, shared


def assert_ends_alike(function, args, *, exception_args=False):
    (wanted_args, wanted), (got_args, got) = (
        outcome(each, args) for each in (function, eqsat.script(function))
    )
    if isinstance(wanted, Exception):
        assert isinstance(got, type(wanted)) and not isinstance(got, Refusal), repr(got)
        assert not exception_args or repr(got) == repr(wanted)
    elif isinstance(got, Exception):
        raise got
    else:
        assert_same(got, wanted)
        assert visible(got, got_args) == visible(wanted, wanted_args)
    assert_same(got_args, wanted_args, "the arguments")


@pytest.mark.parametrize("text", [*SIZES, *STORES, *WRITES_BEFORE_AN_ERROR, *TYPES, *LAYOUTS])
def test_a_call_ends_as_it_does_in_python(text):
    assert_ends_alike(snippet(text), snippet_arguments)


@pytest.mark.parametrize("text", EXCEPTIONS)
def test_an_exception_has_its_own_type_and_arguments(text):
    assert_ends_alike(snippet(text), snippet_arguments, exception_args=True)


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED)
def test_a_refusal_names_its_line_and_changes_nothing(text, line, cause):
    function, args = snippet(text), snippet_arguments()
    with pytest.raises(Refusal, match=cause) as refusal:
        eqsat.script(function)(*args)
    assert_same(args, snippet_arguments())
    assert line is None or refusal.value.place.line == function.__code__.co_firstlineno + line


def poles(a, k):
    for i in range(len(a)):
        a[i] += 1 / (i - k)


def roots(a, k):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = np.float64(a[i, j]).item() ** 2 + 1 / (a[i, j].item() - k)


def marks_then_divides(a, k):
    for i in range(len(a)):
        a[i] = 1
        a[i] = 1 / (i - k)


@pytest.mark.parametrize(
    ("function", "shape", "k"),
    [(poles, 90, 37), (poles, 90, 89), (marks_then_divides, 90, 37), (roots, (600, 500), 70_001)],
)
def test_lanes_and_threads_stop_where_python_does(function, shape, k, monkeypatch):
    monkeypatch.setenv("EQSAT_NUM_THREADS", "4")
    assert_ends_alike(function, (np.arange(float(np.prod(shape))).reshape(shape), k))


def scatters_then_squares(a, count, n):
    for k in range(count):
        a[k * 7919 % len(a), 1] += 1
    for j in range(a.shape[1]):
        a[3, j] = -1
    return n * n


@pytest.mark.parametrize("count", [0, 3, 5000])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-2, 1::3]])
def test_any_number_of_writes_is_undone(count, view):
    whole = np.arange(40_000.0).reshape(400, 100)
    before = whole.copy()
    with pytest.raises(OverflowError) as refusal:
        eqsat.script(scatters_then_squares)(view(whole), count, 2**40)
    assert isinstance(refusal.value, RunTimeRefusal)
    np.testing.assert_array_equal(whole, before)


def test_arrays_in_a_list_are_undone_and_may_overlap_an_argument():
    def bump(arrays, a, n):
        before = a[0]
        for each in arrays:
            each[0] += 1
        return a[0] - before, n * n

    scripted, a = eqsat.script(bump), np.zeros(3)
    assert scripted([a, a], a, 1) == (2, 1)
    with pytest.raises(RunTimeRefusal):
        scripted([a, b := np.zeros(3)], a, 2**40)
    assert (a[0], b[0]) == (2, 0)


def running(a, b):
    for i in range(1, len(a)):
        a[i] += b[i - 1]
    return b[1:]


def test_a_read_only_view_sees_writes_to_its_base_and_takes_none():
    def arguments():
        frozen = (a := np.ones(4)).view()
        frozen.flags.writeable = False
        return a, frozen

    assert_ends_alike(running, arguments)
    assert_ends_alike(running, lambda: arguments()[::-1], exception_args=True)


def test_the_copy_of_a_byte_swapped_array_never_shows():
    swapped = np.ones(4, ">f8")
    for args in [(swapped, swapped), (np.ones(4), swapped)]:
        before = copy.deepcopy(args)
        with pytest.raises(RunTimeRefusal, match="byte-swapped"):
            eqsat.script(running)(*args)
        assert_same(args, before)


def test_the_copy_of_a_read_only_array_is_not_left_in_a_list():
    @eqsat.script
    def keep(a, items):
        items.append(a[1:])
        items.append(a[0])

    frozen, items = np.arange(4.0), [1, 2]
    frozen.flags.writeable = False
    with pytest.raises(RunTimeRefusal, match="read-only"):
        keep(frozen, items)
    assert items == [1, 2]


def test_views_of_the_same_memory_are_objects_of_their_own():
    first, second, same = eqsat.script(snippet("f = lambda: a[1:]\nu = f()\nu, f(), u"))(
        *snippet_arguments()
    )
    assert first is same is not second


@pytest.mark.parametrize(
    "text",
    [
        "u = [a[1:] for _ in range(n)]\nu[0], u[1], u[0]",
        "u = v = a\nwhile n:\n  u, v, n = v, a[:], n - 1\nu, v, u",
        "u = [row for _ in range(n) for row in grid]\nu[0], u[3], u[0]",
        "f = lambda: grid.T\nu = [f() for _ in range(n)]\nu[0], u[1], u[0]",
    ],
)
def test_each_iteration_makes_a_view_of_its_own(text):
    first, second, same = eqsat.script(snippet(text))(*snippet_arguments())
    assert first is same is not second


@pytest.mark.parametrize("name", ["exp", "expm1", "exp2", "sinh", "cosh"])
def test_math_overflows_from_the_same_operand(name):
    function = snippet(f"math.{name}(x)")
    scripted, others = eqsat.script(function), snippet_arguments()[:4]
    for edge in (709.782712893384, 710.4758600739439, -710.4758600739439, 1024.0, math.inf):
        for x in (math.nextafter(edge, 0), edge, math.nextafter(edge, edge * 2)):
            assert_agrees(scripted, function, (*others, x, 0))
