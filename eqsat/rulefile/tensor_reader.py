"""Reads the phrases of a tensor rule, whose names may stand for tuples, windows and lists.

`*exp(X)` is repeated for each term of the list `X`, which are bound to the names `X1`, `X2` and
so on. A star before anything else spreads a tuple, as in Python.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir import Expr, const, fold
from eqsat.ir.functions import call_by_name
from eqsat.ir.promotion import apply
from eqsat.ir.symbols import as_size
from eqsat.ir.text.reader import Functions, Reader
from eqsat.ir.text.source import SourceText
from eqsat.rulefile.attributes import Range, plain, sole, subscript


def names_under(star: ast.Starred) -> Iterator[str]:
    """Yield the names that a star repeats. Those under another star are that one's."""
    pending: list[ast.AST] = [star.value]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            yield node.id
        elif not isinstance(node, ast.Starred):
            pending += reversed([*ast.iter_child_nodes(node)])


def element_name(name: str, position: int) -> str:
    return f"{name}{position + 1}"


class _Spread(list[Any]):
    """What a star gives: several operands in the place of one."""


class TensorReader(Reader):
    """`lengths` has the length of each list, and `position` says which term of it is meant."""

    def __init__(
        self,
        source: SourceText,
        lookup: Callable[[str], Any],
        functions: Functions,
        lengths: Mapping[str, int],
        position: int | None,
        is_guard: bool,
    ) -> None:
        super().__init__(source, self._value_of, functions)
        self._lookup, self._lengths, self._position = lookup, lengths, position
        self._is_guard = is_guard

    def _value_of(self, name: str) -> Any:
        if name not in self._lengths:
            return self._lookup(name)
        if self._position is None:
            raise TypeCheckError(f"{name} is a list of terms, so it must stand under a `*`")
        return self._lookup(element_name(name, self._position))

    def _children(self, node: ast.expr) -> list[ast.expr]:
        return [] if isinstance(node, ast.Starred) else super()._children(node)

    def _build(self, node: ast.expr, operands: list[Any]) -> Any:
        value = self._built(node, operands)
        if not isinstance(value, Expr):
            return const(value) if isinstance(value, int) else value
        # As `sqrt(2.0)` widens what it meets and its value does not, only a guard may fold it.
        number = fold(value) if value.args and (value.weak or self._is_guard) else None
        return value if number is None else number

    def _built(self, node: ast.expr, operands: list[Any]) -> Any:
        if isinstance(node, ast.BinOp | ast.Compare) and _mixes_axes_and_numbers(node, operands):
            operands = [const(x) if type(x := sole(each)) is int else x for each in operands]
        match node:
            case ast.Starred():
                return self._spread(node)
            case ast.Tuple() | ast.List():
                return _flat(operands)
            case ast.Call(ast.Name(name), args, keywords):
                names = [str(keyword.arg) for keyword in keywords]
                options = dict(zip(names, operands[len(args) :], strict=True))
                given = _flat(operands[: len(args)])
                return call_by_name(name, self.functions[name], given, options)
            case ast.Subscript():
                return subscript(*operands)
            case ast.BinOp(_, ast.Add() | ast.Sub()) if isinstance(operands[0], Range):
                offset = as_size(operands[1])
                return operands[0].shifted(offset if isinstance(node.op, ast.Add) else -offset)
            case ast.BinOp(_, ast.BitAnd()) if all(isinstance(x, tuple) for x in operands):
                return tuple(item for item in plain(operands[0]) if item in plain(operands[1]))
            case ast.Compare(_, [kind]) if not all(isinstance(x, Expr) for x in operands):
                return _compared(kind, *operands)
        return super()._build(node, operands)

    def _spread(self, star: ast.Starred) -> _Spread:
        lengths = {self._lengths[name] for name in names_under(star) if name in self._lengths}
        if len(lengths) > 1:
            raise TypeCheckError("the lists under one `*` must have the same length")
        if not lengths:
            items = self.read_value(star.value)
            if not isinstance(items, tuple):
                raise TypeCheckError("a `*` needs a list of terms or a tuple")
            return _Spread(items)
        outer, spread = self._position, _Spread()
        for self._position in range(lengths.pop()):
            spread.append(self.read_value(star.value))
        self._position = outer
        return spread


def _mixes_axes_and_numbers(node: ast.expr, operands: list[Any]) -> bool:
    """Whether it is like `1 - k` or `k == 0`, where `k` has the axes of a reduction."""
    is_search = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn)
    return not is_search and any(isinstance(operand, Expr) for operand in operands)


def _flat(operands: list[Any]) -> tuple[Any, ...]:
    return tuple(x for each in operands for x in (each if type(each) is _Spread else [each]))


def _compared(kind: ast.cmpop, left: Any, right: Any) -> Expr:
    if isinstance(kind, ast.In | ast.NotIn) and isinstance(right, tuple):
        holds = reduce(partial(apply, "or"), [_equal(left, x) for x in right], const(False))
    elif isinstance(kind, ast.Eq | ast.NotEq):
        holds = _equal(left, right)
    else:
        raise TypeCheckError("tuples, ranges and dtypes are compared by `==`, `!=` and `in`")
    return (apply("not", holds) if isinstance(kind, ast.NotIn | ast.NotEq) else holds).rewrite(fold)


def _equal(left: Any, right: Any) -> Expr:
    """Symbolic sizes that are not written alike may yet be equal, which the facts must say."""
    left, right = plain(left), plain(right)
    if left == right:
        return const(True)
    if isinstance(left, Range) and isinstance(right, Range):
        return _equal(tuple(vars(left).values()), tuple(vars(right).values()))
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
        return reduce(partial(apply, "and"), map(_equal, left, right))
    sides = (left, right)
    are_sizes = all(isinstance(side, int | Expr) for side in sides)
    return apply("eq", *sides) if are_sizes and Expr in map(type, sides) else const(False)
