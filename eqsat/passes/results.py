"""Has Python build the tuples and lists that a function returns to it, from its `packing`."""

from collections import Counter
from dataclasses import replace
from itertools import count
from typing import Any

from eqsat.ir import Expr, postorder
from eqsat.ir.objects import TupleType, type_of
from eqsat.ir.statements import Allocate, Function, Primitive, Return, Stmt, transform, walk

_CONTAINERS: dict[str, type] = {"tuple_new": tuple, "list_new": list}


def with_plain_results(function: Function) -> Function:
    """Return items instead of their container, and a buffer instead of a reference to it."""
    returns = [stmt for stmt in walk(function.body) if isinstance(stmt, Return)]
    if len({len(stmt.values) for stmt in returns}) != 1:
        return function
    opener = _Opener(function)
    opened = [opener.open(column) for column in zip(*(s.values for s in returns), strict=True)]
    rows = {id(stmt): tuple(c[k] for c in opener.columns) for k, stmt in enumerate(returns)}
    if all(rows[id(stmt)] == stmt.values for stmt in returns):
        return function
    body = transform(function.body, lambda s: Return(rows[id(s)]) if id(s) in rows else None)
    plain = replace(function, body=body, packing=None)
    packing = function.packed(opened)
    is_default = packing == plain.packed(range(len(opener.columns)))
    return plain if is_default else replace(plain, packing=packing)


class _Opener:
    """A column holds what each `return` gives in one position."""

    def __init__(self, function: Function) -> None:
        stmts = list(walk(function.body))
        self._made: dict[Expr, Stmt] = {each: stmt for stmt in stmts for each in stmt.binds}
        self._params, self._numbers = function.params, count()
        self._others = Counter(read for s in stmts if not isinstance(s, Return) for read in s.reads)
        self._repeats = [Counter(stmt.values) for stmt in stmts if isinstance(stmt, Return)]
        self.columns: list[tuple[Expr, ...]] = []

    def open(self, column: tuple[Expr, ...]) -> Any:
        makers = [maker for each in column if isinstance(maker := self._made.get(each), Primitive)]
        forms = {(maker.name, len(maker.args)) for maker in makers}
        if len(makers) == len(column) and len(forms) == 1:
            name = makers[0].name
            operands = list(zip(*(maker.args for maker in makers), strict=True))
            if name == "array_ref" and all(map(self._is_whole_buffer, operands[0])):
                column = operands[0]
            elif name in _CONTAINERS and all(map(self._can_open, makers)):
                return _CONTAINERS[name](map(self.open, operands))
        self.columns.append(column)
        return next(self._numbers)

    def _is_whole_buffer(self, view: Expr) -> bool:
        return view in self._params or isinstance(self._made.get(view), Allocate)

    def _can_open(self, maker: Primitive) -> bool:
        """A list must be returned once and have no other use, or its identity would matter."""
        (made,) = maker.results
        is_alone = not self._others[made] and all(each[made] < 2 for each in self._repeats)
        stays_same = not any(arg.op == "load" for each in maker.args for arg in postorder([each]))
        return stays_same and (isinstance(type_of(made), TupleType) or is_alone)
