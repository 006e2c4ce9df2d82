"""What an expression costs: the arithmetic of each distinct node, and the bytes that it moves.

Elementwise operators fuse, so they pay for arithmetic alone. Memory is paid for where fusion ends:
by a reduction, which reads its operand, and by a matrix routine, whose operands and result lie in
memory. So `(A + B) @ v`, which stores `A + B`, costs more than `A @ v + B @ v`.

The constants are fixed, so that a result is the same on every machine.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from eqsat.errors import ArgumentError
from eqsat.ir.expr import Expr, Shape, Size, postorder
from eqsat.ir.operators import (
    ELEMENTWISE,
    FACTORISING,
    SYMBOLS,
    TENSOR_OPERATORS,
    FunctionDef,
    Trait,
    having,
)
from eqsat.ir.sizes import LARGEST_SIZE, estimate
from eqsat.ir.types import DType

SYMBOLIC_SIZE = 1024  # the number of elements that an axis of unknown size counts as
VARIABLE_DIVISOR_FACTOR = 4  # a division by a literal compiles to a multiplication
BYTE_PRICE = 0.5  # in additions, between that of the last cache and that of main memory
BLOCKED_SPEEDUP = 4  # of a product of large float matrices, which stays in registers

PRICES = {name: operator.price for name, operator in (ELEMENTWISE | TENSOR_OPERATORS).items()}

_MOST_ELEMENTS = 2**200  # so that every cost is a finite float
_DIVISION_LIKE = having(Trait.CHEAP_BY_LITERAL)
_VIEWS = having(Trait.MOVES_NO_DATA)
_OPERATOR_OF_SYMBOL = {symbol: op for op, symbol in SYMBOLS.items() if op != "neg"}
_REDUCTIONS = frozenset(["reduce", "argmin", "argmax"])
_FUSED_PAIRS = frozenset(["fma", "matmul", "solve", "inv"])  # They multiply and add.
_TRIANGLES = ("tril", "triu")
_STORED = frozenset(["var", "matmul", "external", "scan", *_REDUCTIONS, *FACTORISING])


class Work(NamedTuple):
    """How many scalar operations a computation takes, and how many bytes it reads and writes."""

    operations: float
    bytes: float


class Costs:
    """Prices of operators. `overrides` maps an operator's name or symbol, or a function's name.

    `sizes` has an estimate for each variable that stands for a size.
    """

    def __init__(
        self,
        overrides: Mapping[str, float] | None = None,
        functions: Iterable[str] = (),
        sizes: Mapping[Expr, int] | None = None,
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise ArgumentError('costs must map operators to prices, as in {"mul": 3, "//": 20}')
        self._prices: dict[str, float] = {**PRICES}
        self._functions: dict[str, float] = {}
        self._sizes = dict(sizes or {})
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

    def size(self, size: Size) -> int:
        """Return the length that an axis counts as."""
        if isinstance(size, int):
            return min(size, LARGEST_SIZE)
        length = estimate(size, lambda unknown: self._sizes.get(unknown, SYMBOLIC_SIZE))
        return min(max(0, length), LARGEST_SIZE)

    def elements(self, shape: Shape) -> int:
        return min(max(1, math.prod(map(self.size, shape))), _MOST_ELEMENTS)

    def of_node(self, node: Expr, operands: Sequence[Expr] = ()) -> float:
        """Return the cost of one operator, its operands and any factorisation aside.

        An e-graph passes as `operands` what it is likely to put in the place of the node's own.
        """
        if not node.args:
            return 0
        operands = operands or node.args
        price = self.price(node.op, node.attrs, operands[-1].op == "const")
        if node.op in _VIEWS or not (node.shape or operands[0].shape):
            return price
        arithmetic = price * self._repeats(node, operands) / self._speedup(node)
        return arithmetic + BYTE_PRICE * self._bytes_moved(node, operands)

    def of_product(self, rows: int, inner: int, columns: int, dtype: DType) -> float:
        """Return the cost of multiplying two stored matrices, for a plan that is not yet built."""
        speedup = _blocked_speedup(rows, columns, dtype)
        moved = (rows * inner + inner * columns + 2 * rows * columns) * _item_size(dtype)
        return self._prices["matmul"] * rows * inner * columns / speedup + BYTE_PRICE * moved

    def of_factorisation(self, matrix: Expr) -> float:
        """Return the cost of the factors that all solves with a matrix share."""
        # Pivoting and thin panels keep it at about half the speed of a product.
        arithmetic = self._prices["matmul"] * self._eliminations(matrix) * 2 / BLOCKED_SPEEDUP
        return arithmetic + BYTE_PRICE * self._bytes_factorised(matrix)

    def of(self, roots: Iterable[Expr]) -> float:
        """Return the cost of computing all of `roots`."""
        return self.of_nodes(postorder(roots))

    def of_nodes(self, nodes: Sequence[Expr]) -> float:
        cost = sum([self.of_node(node) for node in nodes if node.args])
        return cost + sum(map(self.of_factorisation, _factorised_among(nodes)))

    def work(self, roots: Iterable[Expr]) -> Work:
        """Count the arithmetic and the memory traffic of `roots`, whatever the prices."""
        nodes = [node for node in postorder(roots) if node.args and node.op not in _VIEWS]
        matrices = _factorised_among(nodes)
        operations = [self._repeats(n, n.args) * (2 if n.op in _FUSED_PAIRS else 1) for n in nodes]
        moved = [self._bytes_moved(node, node.args) for node in nodes]
        return Work(
            sum(operations) + 2 * sum(map(self._eliminations, matrices)),
            sum(moved) + sum(map(self._bytes_factorised, matrices)),
        )

    def _repeats(self, node: Expr, operands: Sequence[Expr]) -> float:
        """Return how often an operator's price is paid."""
        first = operands[0]
        if node.op in ("matmul", "solve", "inv"):
            products = self.elements(node.shape) * self.elements(first.shape[-1:])
            return products / 2 if _takes_half(node.op, operands) else products
        if node.op in FACTORISING:
            return self.elements(first.shape[:-1])
        return self.elements(first.shape if node.op in _REDUCTIONS else node.shape)

    def _speedup(self, node: Expr) -> float:
        if node.op not in ("matmul", "solve", "inv") or min(x.ndim for x in node.args) < 2:
            return 1
        return _blocked_speedup(self.size(node.shape[-2]), self.size(node.shape[-1]), node.dtype)

    def _bytes_moved(self, node: Expr, operands: Sequence[Expr]) -> float:
        """What is stored counts twice, as something will read it again."""
        if node.op not in _STORED:
            return 0
        if node.op == "matmul" or node.op == "solve":
            # A factorisation makes the copy of its matrix, and a solve works in its result.
            read = operands[:1] if node.op == "solve" else operands
            apart = operands[node.op == "solve" :]
            computed = [x for x in apart if x.op not in _TRIANGLES and not is_stored(x)]
            moved = [*dict.fromkeys(map(untransposed, read)), *computed, *computed]
        elif node.op in FACTORISING:
            moved = []
        else:
            moved = [y for x in operands for y in dict.fromkeys(_sources(x))]
        return sum(map(self._bytes, [*moved, node, node]))

    def _bytes(self, tensor: Expr) -> float:
        return self.elements(tensor.shape) * _item_size(tensor.dtype) if tensor.shape else 0

    def _eliminations(self, matrix: Expr) -> float:
        """Return the number of multiplications in a factorisation."""
        if _is_triangular(matrix):
            return 0
        return self.elements(matrix.shape) * self.size(matrix.shape[-1]) / 3

    def _bytes_factorised(self, matrix: Expr) -> float:
        return 0 if _is_triangular(matrix) else 2 * self._bytes(matrix)

    def cheapest(self, *candidates: list[Expr]) -> list[Expr]:
        """Return the candidate that costs least. Ties go to fewer variables, then to the first."""

        distinct = [roots for k, roots in enumerate(candidates) if roots not in candidates[:k]]
        return min(distinct, key=self._rank) if len(distinct) > 1 else distinct[0]

    def _rank(self, roots: list[Expr]) -> tuple[float, int]:
        nodes = postorder(roots)
        return self.of_nodes(nodes), [node.op for node in nodes].count("var")


def factorised(node: Expr) -> Expr | None:
    """Return the matrix whose factors a node needs. Those of its transpose are the same."""
    return untransposed(node.args[0]) if node.op in FACTORISING else None


def _factorised_among(nodes: Sequence[Expr]) -> list[Expr]:
    return [*{untransposed(node.args[0]): None for node in nodes if node.op in FACTORISING}]


def untransposed(matrix: Expr) -> Expr:
    return matrix.args[0] if matrix.op == "transpose" and matrix.ndim == 2 else matrix


def is_stored(tensor: Expr) -> bool:
    """Whether a tensor lies in memory anyway, so that a matrix routine can read it there."""
    while tensor.op in _VIEWS and tensor.op != "broadcast_to":
        tensor = tensor.args[0]
    return tensor.op in _STORED


def _sources(tensor: Expr) -> Sequence[Expr]:
    """Return roughly what a loop reads to get a tensor's elements."""
    while tensor.op in ("transpose", "reshape"):
        tensor = tensor.args[0]
    return tensor.args if tensor.op in ELEMENTWISE else [tensor]


def _is_triangular(matrix: Expr) -> bool:
    return untransposed(matrix).op in (*_TRIANGLES, "cholesky")


def _takes_half(op: str, operands: Sequence[Expr]) -> bool:
    """Whether half of a product is zeros, or the mirror image of the other half."""
    if op != "matmul":
        return _is_triangular(operands[0])
    left, right = operands
    is_gram = left is not right and untransposed(left) is untransposed(right)
    return is_gram or _is_triangular(left) or _is_triangular(right)


def _blocked_speedup(rows: int, columns: int, dtype: DType) -> int:
    return max(1, min(rows, columns, BLOCKED_SPEEDUP)) if dtype.is_float else 1


def _item_size(dtype: DType) -> int:
    return 8 if dtype is DType.INDEX else dtype.numpy.itemsize


DEFAULT_COSTS = Costs()
