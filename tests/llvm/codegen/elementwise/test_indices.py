"""`index` arithmetic against Python's own integers."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from support.elementwise import Operator, edge_integers, grid, random_bits

from eqsat.ir import DType

INDEX = DType.INDEX


def power(x, y):
    if y < 0:
        raise ValueError
    return x ** min(y, 64 + y % 2)  # A larger exponent only overflows further.


def wrap_index(index, size):
    return range(size)[index]


UNARY = {"neg": operator.neg, "abs": abs, "invert": operator.invert}
BINARY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "trunc_div": lambda x, y: math.trunc(Fraction(x, y)),
    "trunc_mod": lambda x, y: x - y * math.trunc(Fraction(x, y)),
    "pow": power,
    "lshift": lambda x, y: x << min(y, 64),
    "rshift": operator.rshift,
    "gcd": math.gcd,
    "lcm": math.lcm,
    "wrap_index": wrap_index,
}
FUNCTIONS = {**UNARY, **BINARY}


def python_outcome(op, *operands):
    """The value, or the class of the exception that compiled code must raise."""
    try:
        value = FUNCTIONS[op](*map(int, operands))
    except (ZeroDivisionError, ValueError, IndexError) as error:
        return type(error)
    return value if op == "truediv" or -(2**63) <= value < 2**63 else OverflowError


def values():
    rng = np.random.default_rng(0)
    spread = random_bits(rng, INDEX, 30) >> rng.integers(0, 40, 30)
    return np.concatenate([edge_integers(INDEX), spread, [2**53 + 1, 3037000499, 3037000500]])


def check(op, operand_types, arrays, operands, lanes):
    dtype = DType.FLOAT64 if op == "truediv" else INDEX
    actual, failures = Operator(op, operand_types, dtype, lanes=lanes).with_failures(*arrays)
    unchecked = Operator(op, operand_types, dtype, lanes=lanes, checked=False)
    assert not unchecked.failures
    for case, value, failure, trusted in zip(
        zip(*operands, strict=True), actual, failures, unchecked(*arrays), strict=True
    ):
        expected = python_outcome(op, *case)
        if isinstance(expected, type):
            assert failure is not None, case
            assert issubclass(failure.exception, expected), case
        else:
            assert failure is None, case
            assert repr(value.item()) == repr(trusted.item()) == repr(expected), case


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_values_and_failures_match_python(op, lanes):
    operands = [values()] if op in UNARY else grid(values(), values())
    check(op, [INDEX] * len(operands), operands, operands, lanes)


@pytest.mark.parametrize("op", ["mul", "floordiv", "mod", "trunc_div", "pow", "lshift", "rshift"])
def test_literal_right_operands(op):
    x = values()
    for literal in (0, 1, -1, 3, -3, 8, 63, 64, 2**63 - 1):
        check(op, [INDEX, (INDEX, literal)], [x], [x, [literal] * len(x)], lanes=2)
