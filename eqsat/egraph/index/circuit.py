"""An arithmetic circuit: each gate is one untyped operator on earlier gates, and is made once.

Extraction tries many ways to write a term, and gates are much lighter to make than expressions.
"""

from collections.abc import Container, Iterable
from itertools import combinations
from typing import Any, TypeAlias

from eqsat.ir import DType, Expr, const, make
from eqsat.ir.costs import Costs

Gate: TypeAlias = int

_MAX_REORDERED = 8


class Circuit:
    """Gates are numbered as they are made, so each comes after its operands."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._numbers: dict[tuple[Any, ...], Gate] = {}
        self._gates: list[tuple[str, tuple[Gate, ...], Any]] = []
        self._prices: list[float] = []
        self._exprs: dict[DType, dict[Gate, Any]] = {}
        self._wrapping: set[Gate] = set()

    def gate(self, op: str, *operands: Gate, attrs: Any = ()) -> Gate:
        number = self._numbers.get(key := (op, operands, attrs))
        if number is None:
            number = self._numbers[key] = len(self._gates)
            self._gates.append(key)
            by_literal = not operands or self._gates[operands[-1]][0] == "literal"
            self._prices.append(self._costs.price(op, attrs, by_literal) if operands else 0)
        return number

    def leaf(self, expr: Expr) -> Gate:
        return self.gate("leaf", attrs=expr)

    def literal(self, value: int | None) -> Gate:
        return self.gate("truth" if type(value) is bool else "literal", attrs=value)

    def product(self, left: Gate, right: Gate) -> Gate:
        swapped = self._numbers.get(("mul", (right, left), ()))
        return self.gate("mul", left, right) if swapped is None else swapped

    def chain(self, op: str, gates: list[Gate], built: Container[Gate], may_reorder: bool) -> Gate:
        """Combine gates from the left, starting with the pairs that are computed anyway."""
        while may_reorder and 1 < len(gates) <= _MAX_REORDERED:
            for i, j in combinations(range(len(gates)), 2):
                found = self._numbers.get((op, (gates[i], gates[j]), ()))
                if found not in built:
                    found = self._numbers.get((op, (gates[j], gates[i]), ()))
                if found is not None and found in built:
                    gates = [*gates[:i], found, *gates[i + 1 : j], *gates[j + 1 :]]
                    break
            else:
                break
        total = gates[0]
        for gate in gates[1:]:
            total = self.gate(op, total, gate)
        return total

    def sides_of_difference(self, gate: Gate) -> tuple[Gate, ...]:
        op, operands, _ = self._gates[gate]
        return operands if op == "sub" else ()

    def mark(self, root: Gate, marked: set[Gate], known: Container[Gate] = ()) -> None:
        """Add a gate and all that it needs to `marked`, except for what is `known`."""
        pending = [root]
        while pending:
            gate = pending.pop()
            if gate not in marked and gate not in known:
                marked.add(gate)
                pending += self._gates[gate][1]

    def cost(self, roots: Iterable[Gate], known: Container[Gate] = ()) -> float:
        needed: set[Gate] = set()
        for root in roots:
            self.mark(root, needed, known)
        return sum([self._prices[gate] for gate in needed])

    def expression(self, root: Gate, dtype: DType) -> tuple[Expr, bool]:
        """Type a gate, and say if a fixed-width integer takes part.

        A literal takes the dtype of its neighbour, and failing that, `dtype`.
        """
        exprs, needed = self._exprs.setdefault(dtype, {}), set[Gate]()
        self.mark(root, needed, exprs)
        for gate in sorted(needed):
            op, operands, attrs = self._gates[gate]
            if operands:
                args = [exprs[operand] for operand in operands]
                typed = [arg.dtype for arg in args[op == "where" :] if type(arg) is not int]
                exprs[gate] = make(
                    op, [_typed(a, typed[0] if typed else dtype) for a in args], attrs
                )
            else:
                exprs[gate] = const(attrs) if op == "truth" else attrs
            if (op == "leaf" and attrs.dtype.is_integer) or not self._wrapping.isdisjoint(operands):
                self._wrapping.add(gate)
        return _typed(exprs[root], dtype), dtype.is_integer or root in self._wrapping


def _typed(value: Expr | int, dtype: DType) -> Expr:
    if isinstance(value, Expr):
        return value
    return const(dtype.wrap(value) if dtype.is_integer else value, dtype)
