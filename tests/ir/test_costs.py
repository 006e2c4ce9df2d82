from eqsat.ir.costs import PRICES
from eqsat.ir.operators import ELEMENTWISE, TENSOR_OPERATORS


def test_every_operator_has_a_price():
    assert PRICES.keys() == {*ELEMENTWISE, *TENSOR_OPERATORS}
