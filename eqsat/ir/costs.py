"""What an expression costs: each distinct node once, at its operator's price for each element."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from eqsat.errors import ArgumentError
from eqsat.ir.expr import Expr, Shape, Size, postorder
from eqsat.ir.operators import ELEMENTWISE, SYMBOLS, TENSOR_OPERATORS, FunctionDef, Trait, having

SYMBOLIC_SIZE = 1024  # the number of elements that an axis of unknown size counts as
VARIABLE_DIVISOR_FACTOR = 4  # a division by a literal compiles to a multiplication

PRICES = {name: operator.price for name, operator in (ELEMENTWISE | TENSOR_OPERATORS).items()}

_DIVISION_LIKE = having(Trait.CHEAP_BY_LITERAL)
_VIEWS = having(Trait.MOVES_NO_DATA)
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
                known = ", ".join(PRICES)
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
