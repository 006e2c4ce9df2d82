"""What an expression costs: each distinct node once, at its operator's price for each element."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from eqsat.errors import ArgumentError
from eqsat.ir.build import SYMBOLS
from eqsat.ir.expr import Expr, Shape, Size
from eqsat.ir.operators import ELEMENTWISE, TENSOR_OPERATORS, FunctionDef
from eqsat.ir.walk import postorder

SYMBOLIC_SIZE = 1024  # the number of elements that an axis of unknown size counts as
VARIABLE_DIVISOR_FACTOR = 4  # a division by a literal compiles to a multiplication


def _each(names: str, price: int) -> dict[str, int]:
    return dict.fromkeys(names.split(), price)


_DIVISION_LIKE = _each("floordiv mod trunc_div trunc_mod rshift bit_and bit_or bit_xor", 4)
_VIEWS = _each("reshape transpose broadcast_to slice diagonal", 1)  # these move no data

PRICES: dict[str, int] = {
    **_each("add sub neg abs sign min max fmin fmax invert", 1),
    **_each("lt le gt ge eq ne and or not where isnan isinf isfinite signbit copysign", 1),
    **_each("cast bitcast float narrow floor ceil round trunc", 1),
    **_each("mul lshift fma frac", 2),
    **_DIVISION_LIKE,
    **_each("wrap_index", 4),
    **_each("truediv sqrt nextafter ldexp", 8),
    **_each("rsqrt", 12),
    **_each("exp exp2 expm1 log log2 log10 log1p sin cos hypot", 20),
    **_each("tan arcsin arccos arctan sinh cosh tanh sigmoid erf erfc cbrt", 28),
    **_each("arcsinh arccosh arctanh arctan2 logaddexp logaddexp2", 40),
    **_each("pow lgamma gcd lcm", 60),
    **_VIEWS,
    **_each("reduce scan ramp concatenate update_slice", 1),
    **_each("argmin argmax matmul load", 2),
    **_each("external", 20),
}

_OPERATOR_OF_SYMBOL = {symbol: op for op, symbol in SYMBOLS.items() if op != "neg"}


class Costs:
    """Prices of operators. `overrides` maps an operator's name or symbol, or a function's name."""

    def __init__(
        self, overrides: Mapping[str, float] | None = None, functions: Iterable[str] = ()
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise ArgumentError('costs must map operators to prices, as in {"mul": 3, "//": 20}')
        self._prices: dict[str, float] = {**PRICES}
        self._functions: dict[str, float] = {}
        declared = set(functions)
        for name, price in (overrides or {}).items():
            if not isinstance(price, Real) or not 0 <= price < math.inf:
                raise ArgumentError(f"the cost of {name} must be a number from 0 up, not {price!r}")
            op = _OPERATOR_OF_SYMBOL.get(name, name)
            if name not in declared and op not in PRICES:
                known = ", ".join([*ELEMENTWISE, *TENSOR_OPERATORS])
                raise ArgumentError(
                    f"costs names an unknown operator, {name!r}; use one of {known}"
                )
            (self._functions if name in declared else self._prices)[op] = price

    def price(self, op: str, attrs: tuple[Any, ...] = (), by_literal: bool = True) -> float:
        """Return the price of one element. `by_literal` says that the last operand is a literal."""
        if op == "call":
            function: FunctionDef = attrs[0]
            return self._functions.get(function.name, function.cost)
        factor = 1 if by_literal or op not in _DIVISION_LIKE else VARIABLE_DIVISOR_FACTOR
        return self._prices[op] * factor

    def of_node(self, node: Expr, by_literal: bool | None = None) -> float:
        """Return the cost of one operator, its operands aside."""
        if not node.args:
            return 0
        if by_literal is None:
            by_literal = node.args[-1].op == "const"
        price = self.price(node.op, node.attrs, by_literal)
        if node.op in _VIEWS:
            return price
        if node.op == "matmul":
            return price * _elements(node.shape) * _elements(node.args[0].shape[-1:])
        reads_all = node.op in ("reduce", "argmin", "argmax")
        shape = node.args[0].shape if reads_all else node.shape
        return price * _elements(shape) if shape else price

    def of(self, roots: Iterable[Expr]) -> float:
        """Return the cost of computing all of `roots`."""
        return sum(map(self.of_node, postorder(roots)))

    def cheapest(self, *candidates: list[Expr]) -> list[Expr]:
        """Return the candidate that costs least. Ties go to fewer variables, then to the first."""

        distinct = [roots for k, roots in enumerate(candidates) if roots not in candidates[:k]]
        return min(distinct, key=self._rank) if len(distinct) > 1 else distinct[0]

    def _rank(self, roots: list[Expr]) -> tuple[float, int]:
        cost: float = 0
        variables = 0
        for node in postorder(roots):
            if node.args:
                cost += self.of_node(node)
            else:
                variables += node.op == "var"
        return cost, variables


def nominal_size(size: Size) -> int:
    return size if isinstance(size, int) else SYMBOLIC_SIZE


def _elements(shape: Shape) -> int:
    return max(1, math.prod(map(nominal_size, shape)))


DEFAULT_COSTS = Costs()
