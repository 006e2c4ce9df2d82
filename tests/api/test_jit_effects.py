"""A jitted function does what its plain function does, and says so when that makes it slow.

Each case takes a decorator, and must end as it does with none.
"""

import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import io
import logging
import math
import operator
import os
import sys
import tempfile
import types
import warnings
from pathlib import Path

import numpy as np
import pytest

import eqsat

CASES = []
X = np.array([1.0, -2.0, 3.0])


def compiled(case):
    CASES.append(pytest.param(case, None, id=case.__name__))


def slow(cause):
    return lambda case: CASES.append(pytest.param(case, cause, id=case.__name__))


def attempt(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return next(kind for kind in type(error).__mro__ if "eqsat" not in kind.__module__)


# Effects


@compiled
def prints_show_the_values_of_their_moment(wrap):
    @wrap
    def halve(x, k):
        print("before", x, [x.sum(), k], sep=" | ")
        x /= 2
        print({"after": x[1:]}, float(x[0]), x[x > 0])

    x = X.copy()
    for k in range(4):
        halve(x, k)


@compiled
def counter(wrap):
    count = 0

    @wrap
    def total(x):
        nonlocal count
        count += len(x)
        return x.sum()

    return sum(total(np.ones(6)) for _ in range(40)) / count


@compiled
def log_of_arguments_and_results(wrap):
    log = []

    @wrap
    def scaled(x, k):
        log.append(k)
        log.extend([x.max(), x * k])
        return x * k

    for k in (1, 1, 1, *range(40)):
        scaled(X, k)
    return log


@compiled
def log_that_is_also_read(wrap):
    log = [1.0]

    @wrap
    def step(x):
        log.append(float(x.sum()) + log[-1])
        return len(log)

    return [step(X) for _ in range(4)], log


@slow("out, a StringIO")
def values_handed_to_other_objects(wrap):
    out, recent = io.StringIO(), collections.deque(maxlen=3)

    @wrap
    def report(x):
        out.write(f"{x.sum()}")
        recent.append(x.sum())
        return len(str(x.max()))

    return report(np.array([5, 123])), report(X), out.getvalue(), list(recent)


@slow("logger, a Logger")
def logging_on_the_calls_that_ask_for_it(wrap):
    logger, records = logging.Logger("example"), []
    logger.addFilter(lambda record: records.append(record.getMessage()))

    @wrap
    def total(x, verbose):
        if verbose:
            logger.warning("total %s", x.sum())
        return x.sum()

    return [total(X * k, k % 2 == 0) for k in range(5)], records


@slow("uses warnings")
def warning_on_every_call(wrap):
    @wrap
    def old(x):
        warnings.warn("old", FutureWarning, stacklevel=1)
        return x

    for _ in range(3):
        with pytest.raises(FutureWarning):
            old(X)


@slow("set_printoptions")
def numpy_settings(wrap):
    @wrap
    def configure(x):
        np.set_printoptions(precision=2)
        return x

    for _ in range(2):
        with np.printoptions():
            configure(X)
            print(X / 3)


@slow("a PosixPath" if os.name == "posix" else "a WindowsPath")
def file_that_changes(wrap):
    scaled = wrap(lambda x, path: x * len(path.read_text()))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scale")
        return [path.write_text("1" * k) and scaled(X, path) for k in (1, 2)]


@compiled
def only_the_changed_items_are_written(wrap):
    @wrap
    def double(table, key):
        table[key] = table[key] * 2

    table = collections.OrderedDict(a=X, b=X + 1)
    for key in table:  # It would notice if it were emptied and filled again.
        double(table, key)
    return table


@compiled
def containers_and_attributes_keep_their_order(wrap):
    @wrap
    def shuffle(table, items, heap, holder):
        table["a"] = table.pop("a")
        del table["b"], items[0], holder.a
        holder.a = items.pop()
        heapq.heappush(heap, -len(heap))

    state = {"a": 1, "b": 2, "c": 3}, [1, 2, 3, 4], [], types.SimpleNamespace(a=0, b=1)
    shuffle(*state)
    return state


@compiled
def bare_except_around_what_needs_a_new_trace(wrap):
    def doubled(x, flag=True):
        return x * 2 if flag is True else x

    @wrap
    def step(x, history):
        try:
            y = doubled(x) + history[-1]
        except:  # noqa: E722
            y = x * 0
        history.append(len(history))
        return y

    history = []
    return [step(X, history) for _ in range(4)]


@slow("deletes a global")
def deleted_global(wrap):
    scope = {"__name__": "example", "kept": 1}
    exec("def f(x):\n global kept\n kept = x\n del kept", scope)
    wrap(scope["f"])(X)
    return "kept" in scope


@compiled
def classes_with_code(wrap):
    class Base:
        made = 0

        def __init__(self, w):
            Base.made += 1
            self.w = w

        def __call__(self, x):
            return x * self.w

        @classmethod
        def unit(cls, n):
            return cls(np.ones(n))

    class Shifted(Base):
        def __call__(self, x):
            return super().__call__(x) + isinstance(self, Base)

        def __setattr__(self, name, value):
            super().__setattr__(name, value * 2)

        def __getattr__(self, name):
            return len(name)

    @wrap
    def apply(x):
        layer = Shifted.unit(len(x))
        return layer, layer(x) + layer.bias, type(layer) is Shifted

    results = [apply(X * k) for k in range(4)]
    return [(type(a).__name__, vars(a), b, c) for a, b, c in results], Base.made


@compiled
def frozen_dataclass(wrap):
    @dataclasses.dataclass(frozen=True)
    class State:
        x: np.ndarray
        steps: list = dataclasses.field(default_factory=list)

        @property
        def energy(self):
            return (self.x**2).sum()

    @wrap
    def advance(state):
        return dataclasses.replace(state, x=state.x / state.energy), State(state.x)

    @wrap
    def spoil(state):
        state.x += 1

    state = State(X.copy())
    return [vars(each) for each in advance(advance(state)[0])], attempt(spoil, state), state.x


@slow("cached_property")
def cached_property(wrap):
    class Data:
        @functools.cached_property
        def scale(self):
            print("computed")
            return X * 2

    data, scaled = Data(), wrap(lambda data, x: print(data.scale * x))
    return scaled(data, X), scaled(data, X), scaled(Data(), X)


# Exceptions


@compiled
def write_before_a_raise(wrap):
    @wrap
    def step(u):
        u *= 0.5
        if u.max() < 1:
            raise StopIteration

    u = np.array([5.0])
    with contextlib.suppress(StopIteration):
        while True:
            step(u)
    return u


@compiled
def writes_before_and_after_a_bad_index(wrap):
    @wrap
    def update(x, y, at):
        x += 1
        y += x[at]
        x[0] = 9

    results = []
    for last in (0, 5000, -1):
        x, y, at = np.ones(5000), np.ones(5000), np.arange(5000)
        at[-1] = last
        results.append((attempt(update, x, y, at), x.sum(), y.sum()))
    return results


@compiled
def writes_around_a_failed_factorisation(wrap):
    @wrap
    def update(a, x, y):
        x *= 2
        np.linalg.cholesky(a)
        y *= 3

    x, y = X.copy(), X.copy()
    return [attempt(update, np.eye(2) * k, x, y) for k in (1, -1, 1)], x, y


@compiled
def bad_index_of_an_unused_element(wrap):
    uses = [
        lambda x, at: x[at][0],
        lambda x, at: (x[at], x)[1],
        lambda x, at: x[at].astype(int) * 0,
        lambda x, at: np.where(at < 3, x[at], 0),
        lambda x, at: (x[at[1]], 1)[1],
    ]
    return [attempt(wrap(use), X, np.array([0, k])) for use in uses for k in (2, 3, -4)]


@compiled
def mistake_after_a_write(wrap):
    @wrap
    def update(x, y):
        x += 1
        return x + y

    x = X.copy()
    return attempt(update, x, np.ones(2)), x


@slow("errstate")
def errstate_that_raises(wrap):
    @wrap
    def guarded(x):
        try:
            with np.errstate(over="raise"):
                return float(np.exp(x).sum())
        except FloatingPointError:
            return -1.0

    return guarded(np.array([0.0, 1000.0]))


@slow("errstate")
def errstate_of_the_caller(wrap):
    inverse = wrap(lambda x: 1 / x)
    with np.errstate(divide="ignore"):
        quiet = inverse(X * 0), inverse(X * 0)
    with np.errstate(divide="raise"):
        return quiet, attempt(inverse, X * 0), inverse(X)


@compiled
def python_numbers_raise(wrap):
    functions = [
        lambda x: float(x[1]) / float(x[0]),
        lambda x: 7 % int(x[0]),
        lambda x: divmod(1.5, x.item(0)),
        lambda x: math.log(x[0]),
        lambda x: math.exp(800 - 1000 * x[0]),
        lambda x: float(x[0]) ** -1,
        lambda x: int(x[1] + np.log(x[0])),
        lambda x: math.floor(x[0] / x[0]),
        lambda x: round(x[0] / x[0]),
        lambda x: np.average(x, weights=x[[0, 0]]),
    ]
    with np.errstate(all="ignore"):
        return [attempt(wrap(f), np.array([k, 3.0])) for f in functions for k in (1, 0)]


@slow("not finite")
def python_power_that_turns_complex(wrap):
    root = wrap(lambda x: float(x[0]) ** 0.5)
    return root(X), root(-X), root(-X)


@compiled
def scalar_that_does_not_fit(wrap):
    @wrap
    def store(a, b):
        a[1] = 7
        a[0] = b[0]

    targets = [np.zeros(2, np.int32) for _ in range(4)]
    values = [np.array([v]) for v in (np.nan, 2.5, 2**40, 5)]
    return [attempt(store, *pair) for pair in zip(targets, values, strict=True)], targets


@compiled
def bound_or_fill_that_does_not_fit(wrap):
    small = np.ones(2, np.int8)
    clip = wrap(lambda a, low, high: np.clip(a, low, high))
    pad = wrap(lambda a, fill: np.pad(a, 1, constant_values=fill))
    bounds = [(0, 3), (-300, 300), (300, 400), (-400, -300)]
    clipped = [attempt(clip, small, *pair) for pair in bounds]
    return clipped, [attempt(pad, small, np.float64(fill)) for fill in (2.5, 1e10)]


# Identity


@compiled
def same_array_twice(wrap):
    @wrap
    def nearest(x, y):
        d = abs(x[:, None] - y)
        if x is y:
            np.fill_diagonal(d, np.inf)
        return d.min(1)

    return nearest(X, X + 0.5), nearest(X, X), nearest(X, X.copy())


@compiled
def same_object_twice(wrap):
    @wrap
    def bump(a, b, first, second):
        a.k += 1
        first[0] += 1
        return b.k, second[0]

    a, b, first, second = types.SimpleNamespace(k=0), types.SimpleNamespace(k=0), [0], [0]
    bump(a, b, first, second), bump(a, b, first, second)
    return bump(a, a, first, second), bump(a, b, first, first)


@compiled
def identity_of_functions_and_bools(wrap):
    @wrap
    def facts(x, activation):
        same = np.squeeze(x) is x, np.asarray(x) is x, x[:] is x
        return activation is np.tanh, np.allclose(x, 1) is True, same

    return [facts(x, f) for x in (X, np.ones(3)) for f in (np.tanh, np.sin)]


@compiled
def identity_of_numbers_and_copies(wrap):
    @wrap
    def facts(x, p):
        twins = copy.deepcopy([x, x])
        twins[0] += 1
        return p is np.inf, p in (None, np.nan), twins[1]

    return [facts(X, p) for p in (2.0, np.inf, np.nan, float("nan"), 3.0)]


@compiled
def names_of_functions(wrap):
    def named(name):
        def helper(x):
            return x

        helper.__name__ = name
        return helper

    results = wrap(lambda x, g: {f.__name__: f(x) for f in (sum, len, g)})
    return results(X, named("first")), results(X, named("second"))


@compiled
def returned_views(wrap):
    @wrap
    def parts(a, k):
        b = a * 2
        return a[1:-1], a.T[k], a[a[:, 0].argmax()], a.diagonal(), b, b[::-1, :k], (a + 1)[:, 0]

    results = []
    for n, k in ((3, 1), (4, 2), (5, 0), (6, 3)):
        a = np.arange(8.0 * n).reshape(n, 8)[:, ::2]
        views = parts(a, k)
        a += 1
        views[4][...] = k
        results.append([(v, v.flags.writeable, v.flags.c_contiguous) for v in views])
    return results


@compiled
def stored_view(wrap):
    class Model:
        @wrap
        def setup(self):
            self.params = np.zeros(4)
            self.w = self.params[:2]

    model = Model()
    model.setup()
    model.params += 1
    return model.w, model.w.base is model.params


@compiled
def write_through_ravel_once_a_bound_is_a_parameter(wrap):
    @wrap
    def fill(x, k):
        x[:, :k].ravel()[:] = 1

    arrays = [np.zeros((3, 6)) for _ in range(5)]
    for x, k in zip(arrays, (3, 4, 6, 1, 5), strict=True):
        fill(x, k)
    return arrays


@compiled
def ravel_of_a_gather(wrap):
    @wrap
    def centred(a):
        b = a[:, [1, 0]]
        flat = b.ravel()
        flat -= flat.mean()
        return b

    return [centred(np.arange(2.0 * n).reshape(n, 2)).sum() for n in (3, 1, 400, 2)]


# Types


@compiled
def max_of_mixed_scalars(wrap):
    scaled = wrap(lambda image: max(image.min(), 10) * 3)
    return [scaled(np.array([k, 40], np.uint8)) for k in (3, 30, 10)]


@compiled
def size_compared_with_a_numpy_integer(wrap):
    limit = np.int64(4)
    is_short = wrap(lambda x: ~(len(x) > limit))
    return [is_short(np.ones(n)) for n in (5, 6, 3)]


@compiled
def equal_constants_that_differ(wrap):
    text = wrap(lambda value: str(value))
    return [text(v) for v in (np.timedelta64(1, "m"), np.timedelta64(60, "s"))]


@compiled
def repeat_of_a_scalar(wrap):
    return wrap(lambda x: np.repeat(x.sum(), 2, axis=0))(X)


@compiled
def what_a_python_number_is(wrap):
    @wrap
    def facts(x):
        v = float(x[0])
        return hasattr(v, "shape"), getattr(v, "ndim", -1), isinstance(x[0], collections.abc.Sized)

    return facts(X)


@compiled
def sizes_from_an_argument(wrap):
    @wrap
    def sizes(x, n):
        return np.resize(x, n).sum(), np.vander(x, n).shape, np.histogram(x, n)[0].sum()

    return [sizes(X, n) for n in (2, 3, 5)]


# The choice between tracing, the source and the plain function


@compiled
def branch_on_data(wrap):
    @wrap
    def oriented(x, log):
        log.append(x.sum())
        return -x if x.sum() < 0 else x

    log = []
    return [oriented(X * k, log) for k in (1, -1, 2, -2)], log


@compiled
def checks_are_not_branches(wrap):
    def checked(x):
        if x.min() < 0:
            raise ValueError(f"the least is {x.min()}")
        return x

    @wrap
    def layers(x):
        print("no detour through the source can take this")
        for _ in range(6):
            x = checked(x) + 1
        return x

    return [attempt(layers, np.ones(n) * sign) for n in range(1, 8) for sign in (1, -1)]


@compiled
def ordinary_python(wrap):
    @dataclasses.dataclass
    class Pair:
        a: float
        b: float

    first = operator.itemgetter(0)

    @wrap
    @np.errstate(divide="ignore")
    def facts(x, pair):
        twin = copy.copy(pair)
        twin.a = first(x) / 0 + sys.float_info.epsilon
        return vars(twin), pair.a, isinstance(pair, Pair | float), isinstance(Pair, type)

    return facts(X, Pair(1.0, 2.0))


@compiled
def loop_on_data(wrap):
    @wrap
    def shrink(x):
        steps = 0
        while abs(x).max() > 1:
            x /= 2
            steps += 1
        return steps, x

    return [shrink(X * k) for k in (100, 1, 1000, 0)]


@slow("complex")
def complex_argument(wrap):
    double = wrap(lambda x: copy.copy(x) * 2)
    return double(X * 1j), double(X)


@slow("keeps changing")
def value_that_never_repeats(wrap):
    label = wrap(lambda x, k: (x * 2, {f"{k}": k}))
    return [label(X, k / 2) for k in range(50)]


def outcome(case, wrap):
    with (
        warnings.catch_warnings(record=True, action="error") as caught,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        warnings.simplefilter("always", eqsat.PerformanceWarning)
        return (repr(case(wrap)), output.getvalue()), caught


@pytest.mark.parametrize(("case", "cause"), CASES)
def test_ends_as_the_plain_function_does(case, cause):
    got, caught = outcome(case, eqsat.jit)
    assert got == outcome(case, lambda function: function)[0]
    assert [cause in str(each.message) for each in caught if cause] == [True] * bool(cause)
    assert cause or not caught


def test_a_warning_names_the_line_and_the_way_out():
    rng = np.random.default_rng(0)

    @eqsat.jit
    def noisy(x):
        y = x * 2
        return y + rng.normal()

    with pytest.warns(eqsat.PerformanceWarning, match="pass in the values") as caught:
        noisy(X), noisy(X), noisy(X[1:])
    line = noisy.__wrapped__.__code__.co_firstlineno + 3
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
    assert "rng" in noisy.info().retraced_because


def test_a_warning_that_is_an_error_comes_before_any_change():
    log = collections.deque()
    record = eqsat.jit(lambda x: log.append(x))
    with warnings.catch_warnings(action="error"), pytest.raises(eqsat.PerformanceWarning):
        record(X)
    assert not log


def test_a_mistake_with_no_effects_before_it_is_numpys_error_and_ours():
    for mistake in (lambda x: x + x[1:], lambda x: x[(x * 2).astype(int)]):
        with pytest.raises((ValueError, IndexError)) as plain:
            mistake(X)
        with pytest.raises(plain.type, match=r"test_jit_effects\.py:\d+") as caught:
            eqsat.jit(mistake)(X)
        assert isinstance(caught.value, eqsat.Error) and str(plain.value) in str(caught.value)
