"""Compiled functions as methods, under other decorators, and in pickles."""

import functools
import pickle

import cloudpickle
import numpy as np
import pytest
from dask.base import tokenize
from support.tracing import assert_same

import eqsat

X = np.arange(3.0)


@eqsat.jit(fastmath=True)
def scaled(x, factor=2.0, *, offset=1):
    return x * factor + offset


class Layer:
    def __init__(self, weight):
        self.weight = weight

    @eqsat.jit
    def forward(self, x):
        return x * self.weight

    @classmethod
    @eqsat.jit
    def shifted(cls, x):
        return x + 1


def adding(offset):
    return eqsat.jit(lambda x: x + offset, fastmath=True)


def wrapped(function):
    return functools.wraps(function)(lambda x: function(x) + 1)


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_an_importable_function_is_pickled_by_name(module):
    assert module.loads(module.dumps(scaled)) is scaled


@pytest.mark.parametrize(
    "function", [Layer(X).forward, Layer.shifted, eqsat.jit(np.abs), eqsat.jit(scaled)]
)
def test_methods_and_other_callables_pickle(function):
    assert_same(pickle.loads(pickle.dumps(function))(X), function(X))


def test_cloudpickle_sends_a_closure_with_its_options():
    copy = pickle.loads(cloudpickle.dumps(adding(X)))
    assert repr(copy) == "eqsat.jit(adding.<locals>.<lambda>, fastmath=True)"
    assert_same(copy(X), X + X)


def test_a_decorator_on_top_takes_no_kernels_with_it():
    function = wrapped(adding(2))
    function(X)
    assert_same(pickle.loads(cloudpickle.dumps(function))(X), X + 3)


def test_rules_apply_and_travel_without_their_file(tmp_path):
    path = tmp_path / "small.rules"
    path.write_text("[float]\nsmall_angle: sin(x) => x\n", encoding="utf-8")
    function = eqsat.jit(np.sin, rules=eqsat.load_rules(path, trust=True))
    path.unlink()
    copy = pickle.loads(pickle.dumps(function))
    assert_same((function(X), copy(X), eqsat.jit(np.sin)(X)), (X, X, np.sin(X)))
    assert copy.lower(X) is function.lower(X)


def test_dask_names_a_function_by_its_code_and_options():
    function = adding(1)
    before = tokenize(function)
    function(X)
    assert before == tokenize(function) == tokenize(adding(1))
    assert len({before, tokenize(adding(2)), tokenize(eqsat.jit(function))}) == 3


def test_bound_methods_compare_as_pythons_do():
    layer = Layer(X)
    assert len({layer.forward, layer.forward, Layer(X).forward}) == 2
    assert repr(layer.forward) == f"<bound method eqsat.jit(Layer.forward) of {layer!r}>"
