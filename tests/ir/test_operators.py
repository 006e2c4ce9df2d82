"""What each operator's record claims, held against the interpreter."""

import itertools
import math

import numpy as np
import pytest

from eqsat import evaluate
from eqsat.arith import Facts
from eqsat.ir import ELEMENTWISE, DType, can_fail, const, fold, make
from eqsat.ir.operators import COMMUTATIVE, CONVERSIONS
from eqsat.llvm.codegen.ranges import Range, result_range
from eqsat.prove.definedness import has_value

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


def on_indices(op):
    nodes = (make(op, operands) for operands in operand_lists(op))
    return [node for node in nodes if node.op == op and node.dtype is DType.INDEX]


@pytest.mark.parametrize("op", WITHOUT_ATTRIBUTES)
def test_the_normal_form_folds_every_operator_on_indices(op):
    for node in on_indices(op):
        if (folded := fold(node)) is not None:
            assert Facts().term(node).value == folded.value, node


@pytest.mark.parametrize("op", WITHOUT_ATTRIBUTES)
def test_the_prover_knows_where_an_operator_fails(op):
    for node in on_indices(op):
        assert evaluate(has_value(node, {})) == (fold(node) is not None), node


@pytest.mark.parametrize("op", WITHOUT_ATTRIBUTES)
def test_a_kernel_keeps_the_check_of_an_operator_that_fails(op):
    for node in on_indices(op):
        _, is_total = result_range(op, [Range(arg.value, arg.value + 1) for arg in node.args])
        assert not is_total or fold(node) is not None, node
