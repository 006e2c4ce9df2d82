"""What each operator's record claims, held against the interpreter."""

import itertools
import math

import numpy as np
import pytest

from eqsat.ir import ELEMENTWISE, DType, can_fail, const, fold, make
from eqsat.ir.operators import COMMUTATIVE, CONVERSIONS

SAMPLES = {
    DType.INDEX: [-3, 0, 1, 2],
    DType.INT8: [-128, -1, 0, 5],
    DType.BOOL: [False, True],
    DType.FLOAT64: [-2.5, 0.0, 1.0, 3.0, math.inf],
}
WITHOUT_ATTRIBUTES = sorted(ELEMENTWISE.keys() - CONVERSIONS - {"where", "ldexp"})


def operand_lists(op):
    for dtype, values in SAMPLES.items():
        if dtype in ELEMENTWISE[op].dtypes:
            constants = [const(value, dtype) for value in values]
            yield from itertools.product(constants, repeat=ELEMENTWISE[op].arity)


def value(op, operands):
    folded = fold(make(op, operands))
    return "fails" if folded is None else folded.value


@pytest.mark.parametrize("op", sorted(COMMUTATIVE))
def test_a_commutative_operator_takes_its_operands_in_either_order(op):
    for a, b, *rest in operand_lists(op):
        np.testing.assert_equal(value(op, [a, b, *rest]), value(op, [b, a, *rest]))


@pytest.mark.parametrize("op", WITHOUT_ATTRIBUTES)
def test_an_operator_fails_only_where_its_record_says_that_it_can(op):
    for operands in operand_lists(op):
        assert can_fail(make(op, operands)) or value(op, operands) != "fails"
