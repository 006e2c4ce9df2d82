"""What a function reads from outside may change between calls, and the answer has to follow."""

import collections
import dataclasses
import functools
import math
import random
import types

import numpy as np
import pytest
from support.tracing import Interpreted, assert_matches, assert_same

import eqsat

X = np.array([1.0, -2.0, 3.0])

# Each case is a module with a function f, and statements that change what f gives.
CHANGES = {
    "number": ("K = 2\ndef f(x): return x * K", ["K = 3", "K = 4", "K = 0.5", "K = np.int8(2)"]),
    "zero": ("K = 0.0\ndef f(x): return 1 / (x * K)", ["K = -0.0", "K = 0.0"]),
    "array": (
        "W = np.ones(3)\ndef f(x): return x * np.exp(W)",
        ["W[0] = 5", "W = np.zeros(3)", "W = np.ones((2, 1), np.float32)"],
    ),
    "branch": ("W = np.ones(3)\ndef f(x): return x if W[0] > 0 else -x", ["W[0] = -1"]),
    "shape": ("W = np.array([1, 2])\ndef f(x): return x[: W[0]]", ["W[0] = 2"]),
    "table": ("T = np.arange(4.0)\ndef f(x): return T[(x > 0) * 2]", ["T[2] = 9"]),
    "helper": (
        "K = 1\ndef g(x): return x + K\ndef f(x): return g(x)",
        ["K = 2", "def g(x): return x - K", "g = np.sin", "g = abs"],
    ),
    "default": ("W = [1]\ndef f(x, w=W, *, k=W): return x * w[0] + k[-1]", ["W[0] = 2"]),
    "closure": (
        "def make():\n k = 1\n def f(x): return x * k\n def put(v):\n  nonlocal k\n  k = v\n"
        " return f, put\nf, put = make()",
        ["put(2)", "put(np.arange(3))"],
    ),
    "dict": (
        "P = {'a': [1, np.ones(3)]}\ndef f(x): return x * sum(P['a']) + P.get('b', 0)",
        ["P['a'][0] = 2", "P['a'][1] += 1", "P['b'] = 1", "P['a'].append(4)"],
    ),
    "long list": ("L = [1] * 40\ndef f(x): return x * sum(L)", ["L[30] = 2", "L.pop()"]),
    "set": ("S = {1}\ndef f(x): return x * len(S)", ["S.add(2)"]),
    "attribute": (
        "C = types.SimpleNamespace(k=1, on=True)\n"
        "def f(x): return x * C.k + C.on + getattr(C, 'more', 0)",
        ["C.k = 2", "C.on = False", "C.more = 1", "C = types.SimpleNamespace(k=7, on=1)"],
    ),
    "module": ("M = types.ModuleType('m')\nM.k = 1\ndef f(x): return x * M.k", ["M.k = 2"]),
    "class": ("class C: k = 1\ndef f(x): return x * C.k", ["C.k = 2", "C.k = np.ones(3)"]),
    "private": ("class C: _w = [1]\ndef f(x): return x * C._w[0]", ["C._w[0] = 2"]),
    "type": (
        "class C: k = 1\nc = C()\ndef f(x): return x * type(c).k + c.__class__.k",
        ["C.k = 2"],
    ),
    "key": ("class C: k = 1\nc = C()\nS = {c}\ndef f(x): return [x * e.k for e in S]", ["c.k = 2"]),
    "method": (
        "K = 1\nclass C:\n w = np.ones(3)\n @property\n def p(self): return self.w + K\n"
        " def __call__(self, x): return x * self.p\nc = C()\ndef f(x): return c(x)",
        ["K = 2", "C.w[0] = 3", "c.w = 5"],
    ),
    "made inside": (
        "K = 1\nclass C:\n def g(self, x): return x * K\ndef f(x): return C().g(x)",
        ["K = 2"],
    ),
    "super": (
        "K = 1\nclass B:\n def g(self, x): return x * K\n"
        "class C(B):\n def g(self, x): return super().g(x)\nf = C().g",
        ["K = 2"],
    ),
    "partial": (
        "K = 1\nW = np.ones(3)\nf = functools.partial(lambda w, x: x * w * K, W)",
        ["K = 2", "W[1] = 0"],
    ),
    "function attribute": ("def f(x): return x * f.k\nf.k = 1", ["f.k = 2"]),
    "new function attribute": ("def f(x): return x * getattr(f, 'k', 1)", ["f.k = 2"]),
    "new class attribute": ("class C: pass\ndef f(x): return x * getattr(C, 'k', 1)", ["C.k = 2"]),
    "class body": ("K = 1\ndef f(x):\n class C: k = abs(K)\n return x * C.k", ["K = 2"]),
    "enum": (
        "import enum\nK = 1\nclass E(enum.Enum):\n a = 1\n def g(self): return K\n"
        "e = E.a\ndef f(x): return x * e.g()",
        ["K = 2"],
    ),
    "default factory": (
        "from dataclasses import *\nK = 1\n"
        "C = make_dataclass('C', [('k', int, field(default_factory=lambda: K))])\n"
        "C.__module__ = __name__\ndef f(x): return x * C().k",
        ["K = 2"],
    ),
    "replace": (
        "from dataclasses import *\nC = make_dataclass('C', ['a', 'b'])\nC.__module__ = __name__\n"
        "c = C(1, 2)\ndef f(x): return x * replace(c, b=x).a + asdict(c)['b']",
        ["c.a = 3", "c.b = 4"],
    ),
    "equal namespaces": (
        "A, B = (types.SimpleNamespace(k=k) for k in (1, 2))\ndef f(x): return x * (A == B)",
        ["A.k = 2"],
    ),
    "vectorize": ("K = 1\ng = np.vectorize(lambda v: v * K)\ndef f(x): return x * g(2)", ["K = 2"]),
    "frompyfunc": (
        "K = 1\ng = np.frompyfunc(lambda v: v * K, 1, 1)\ndef f(x): return x * g(2)",
        ["K = 2"],
    ),
    "default of a dict": (
        "K = 1\nD = collections.defaultdict(lambda: K)\ndef f(x): return x * D.default_factory()",
        ["K = 2"],
    ),
    "equal keys": ("D = {1: 0}\ndef f(x): return x.astype(int) * [*D][0]", ["D = {1.0: 0}"]),
    "record": ("R = np.zeros(1, [('a', 'f8')])[0]\ndef f(x): return x + R['a']", ["R['a'] = 1"]),
    "subclass of float": (
        "class C(float): k = 1\nc = C()\ndef f(x): return x * c.k",
        ["c.k = 2"],
    ),
    "library object": ("D = collections.deque([1])\ndef f(x): return x * D[0]", ["D[0] = 2"]),
    "shadowed built-in": ("def f(x): return abs(x)", ["abs = np.square"]),
    "comprehension": ("K = 1\ndef f(x): return [x * K for _ in range(2)]", ["K = 2"]),
    "import": ("def f(x):\n from math import pi\n import numpy\n return numpy.ones(3) * pi", []),
}


# No guard can watch what these read, so they are never traced.
UNWATCHED = [
    "key", "enum", "vectorize", "frompyfunc", "record", "subclass of float", "library object",
]  # fmt: skip


def run(source):
    scope = {"np": np, "types": types, "functools": functools, "collections": collections}
    scope["__name__"] = "example"
    exec(source, scope)
    return scope


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_seen(name):
    source, changes = CHANGES[name]
    scope = run(source)
    traced = (eqsat.jit if name in UNWATCHED else Interpreted)(scope["f"])
    for change in ["", *changes]:
        exec(change, scope)
        assert_same(traced(X), scope["f"](X))


@pytest.mark.parametrize("module", [np, np.linalg, math, functools])
def test_an_attribute_that_is_set_on_a_library_is_seen(module, monkeypatch):
    scale = [2]

    def function(x):
        extra = getattr(module, "extra", 1)
        return extra(x) if callable(extra) else x * extra

    traced = Interpreted(function)
    assert_same(traced(X), X)
    for extra in (2, 3, np.ones(3), np.sin, np.cos, lambda x: x * scale[0]):
        monkeypatch.setattr(module, "extra", extra, raising=False)
        assert_same(traced(X), function(X))
    scale[0] = 5
    assert_same(traced(X), X * 5)


def test_a_name_that_is_read_in_a_loop_is_checked_once(monkeypatch):
    def function(x):
        for _ in range(200):
            x = np.sin(x) * np.pi
        return x

    monkeypatch.setattr("eqsat.frontend.tracing.launcher.MAX_LINES", 100)
    assert_matches(Interpreted(function), function, X)


def test_a_long_list_of_rows_is_one_parameter():
    traced, rows = Interpreted(lambda x, rows: x * np.array(rows)), [[0.5] * 3 for _ in range(40)]
    for value in (1.5, 2.5):
        rows[7][1] = value
        assert_same(traced(X, rows), X * np.array(rows))
    assert [len(each.terms.params) for each in traced.programs] == [2, 2]


def test_an_argument_that_is_logged_is_logged_on_every_call():
    scope = run("log = []\ndef f(x, rate):\n log.append(rate)\n return x * rate")
    traced = Interpreted(scope["f"])
    for rate in (0.5, 0.25, 0.125):
        traced(X, rate)
    assert scope["log"] == [0.5, 0.25, 0.125]


def test_a_changed_array_or_a_number_that_keeps_changing_needs_no_new_trace():
    scope = run("W = np.ones(3)\nK = 0.5\ndef f(x): return x * W * K")
    traced = Interpreted(scope["f"])
    for step in range(10):
        scope["W"], scope["K"] = np.full(3, float(step)), step / 2
        assert_same(traced(X), scope["f"](X))
    assert len(traced.programs) == 2


@pytest.mark.parametrize(
    "draw",
    ["np.random.rand(3)", "rng.normal(size=3)", "normal(size=3)", "random.random()", "next(it)"],
)
def test_random_numbers_are_drawn_on_every_call(draw):
    def results(wrap):
        np.random.seed(0), random.seed(0)
        scope = run(
            "import random\nrng = np.random.default_rng(0)\nnormal = rng.normal\n"
            f"it = iter(range(9))\ndef f(x): return x + {draw}"
        )
        function = wrap(scope["f"])
        return [function(X) for _ in range(3)]

    with pytest.warns(eqsat.PerformanceWarning, match="line 5"):
        assert_same(results(eqsat.jit), results(lambda function: function))


STATEFUL = {
    "counter": "N = 0\ndef f(x):\n global N\n N += 1\n return x * N",
    "counter in a helper": "N = [0]\ndef g(): N[0] += 1\ndef f(x):\n g()\n return x * N[0]",
    "array": "S = np.zeros(3)\ndef f(x):\n S[:] = 0.5 * S + x\n return S * 2",
    "rebound array": "S = np.zeros(3)\ndef f(x):\n global S\n S = S + x\n return S",
    "history": "S = []\ndef f(x): S.append(x.sum())",
    "dict": "S = {'m': np.zeros(3)}\ndef f(x):\n S['m'] = S['m'] + x\n S['last'] = x * 2",
    "object": "class C:\n def f(self, x):\n  self.t += 1\n  self.m = self.m + x / self.t\n"
    "  return self.m\nc = C()\nc.t, c.m = 0, np.zeros(3)\nf, S = c.f, vars(c)",
    "vars": "c = types.SimpleNamespace(k=1)\nS = vars(c)\n"
    "def f(x):\n c.k += 1\n vars(c)['k'] *= 2\n return x * c.k",
    "deleted attribute": "c = types.SimpleNamespace(k=1)\nS = vars(c)\n"
    "def f(x):\n if not hasattr(c, 'k'): return -x\n del c.k\n return x * hasattr(c, 'k')",
    "function attribute": "def f(x): f.last = x * 2\nS = vars(f)",
    "closure": "def make():\n s = 0.0\n def f(x):\n  nonlocal s\n  s += x.sum()\n  return s\n"
    " return f\nf = make()",
}


@pytest.mark.parametrize("name", STATEFUL)
def test_state_that_the_function_keeps_advances_on_every_call(name):
    ours, theirs = run(STATEFUL[name]), run(STATEFUL[name])
    traced = Interpreted(ours["f"])
    for step in range(4):
        assert_same(traced(X + step), theirs["f"](X + step))
        assert_same([ours.get(key) for key in "SN"], [theirs.get(key) for key in "SN"])


def test_a_counter_and_a_log_grow_on_every_call_without_a_new_trace():
    shapes, count = [], 0

    def double(x):
        nonlocal count
        count += 1
        shapes.append(x.shape)
        return x * 2

    traced, sizes = Interpreted(double), [3, 3, 4, 5, 3, 6, 7]
    for size in sizes:
        traced(np.ones(size))
    assert (count, shapes) == (7, [(size,) for size in sizes])
    assert len(traced.programs) == 3


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float
    offset: np.ndarray


def test_structures_go_in_and_come_out():
    def function(pair, table, settings, *rest, flag=False, **more):
        total = pair.low + table["a"][1] * settings.scale + settings.offset + rest[0] + more["k"]
        return {"pair": Pair(total, -total), "list": [total.sum(), None, "text"], "flag": flag}

    traced = Interpreted(function)
    for scale in (1.0, 2.0, 3.0):
        args = Pair(X, 1), {"a": [0, X * scale]}, Settings(scale, X), X
        assert_same(traced(*args, flag=True, k=X), function(*args, flag=True, k=X))
    assert len(traced.programs) == 1


def test_an_object_can_be_returned():
    traced = Interpreted(lambda x: Settings(2.0, x + 1))
    for x in (X, X * 2):
        assert_same(dataclasses.astuple(traced(x)), (2.0, x + 1))
    assert len(traced.programs) == 1


def test_a_container_that_is_passed_in_is_updated():
    def step(params, state):
        state["t"] += 1
        state["m"] = 0.9 * state["m"] + params[0] / state["t"]
        params[0] -= state["m"]
        params.append(params.pop() * 2)

    traced = Interpreted(step)
    for t in range(4):
        assert_matches(traced, step, [X.copy(), X * 2], {"t": t, "m": X * t})
    assert len(traced.programs) == 2


def test_types_and_builtins_are_seen_as_with_real_arrays():
    def function(x, k):
        facts = isinstance(x, np.ndarray), type(x) is np.ndarray, isinstance(k, float)
        facts += x.dtype.type is np.float64, x.dtype == float, isinstance(x.sum(), np.floating)
        return facts, x.astype(int) * math.sqrt(k) / len(x), math.exp(x[0]) + math.floor(x[1])

    assert_matches(Interpreted(function), function, X, 2.0)


def test_no_stand_in_is_handed_to_an_object_that_cannot_be_watched():
    recent = collections.deque()
    with pytest.raises(eqsat.Error, match="recent, a deque"):
        Interpreted(lambda x: recent.append(x))(X)
    assert not recent


def test_an_object_that_cannot_be_watched_can_be_passed_on():
    traced = Interpreted(lambda x, rng: (x if rng is None else x * 2, rng))
    for rng in (random.Random(), random.Random()):
        result, passed = traced(X, rng)
        assert_same(result, X * 2)
        assert passed is rng
    assert len(traced.programs) == 1
