import numpy as np
import pytest

from eqsat.frontend.tracing.single_call import CallOperand, NeedsFixedSizes, apply_numpy
from eqsat.frontend.tracing.standins.array import PyType
from eqsat.ir import evaluate, var

A, B = var("a", "float32", ["n"]), var("b", "float64", ["m"])
VALUES = {"a": np.arange(3, dtype=np.float32), "b": np.ones(3)}


def test_a_call_on_symbolic_sizes_gives_one_term():
    applied = apply_numpy(np.mean, (CallOperand(A),), {})
    assert (applied.value.kind, applied.conditions) == (PyType.NUMPY_SCALAR, [])
    assert repr(evaluate(applied.value.expr, VALUES)) == repr(np.float32(1))


def test_sizes_that_must_agree_become_conditions():
    applied = apply_numpy(np.dot, (CallOperand(A), CallOperand(B)), {})
    assert list(map(str, applied.conditions)) == ["n == m"]
    assert evaluate(applied.value.expr, VALUES) == 3


def test_views_writes_and_constants_are_reported():
    assert apply_numpy(np.flip, (CallOperand(A),), {}).value.view_of is A
    fixed = var("a", "float32", [3])
    applied = apply_numpy(np.add, (CallOperand(fixed), [1, 2, 3]), {"out": CallOperand(fixed)})
    assert evaluate(applied.written[fixed], VALUES | applied.constants).tolist() == [1, 3, 5]


def test_a_call_that_needs_the_value_of_a_size_says_so():
    with pytest.raises(NeedsFixedSizes):
        apply_numpy(np.delete, (CallOperand(A), [0, 2]), {})
    with pytest.raises(NeedsFixedSizes):
        apply_numpy(np.add, (CallOperand(A), [1, 2, 3]), {})
