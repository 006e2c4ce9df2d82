"""Works out from their use which pattern variables are conditions, and which are numbers."""

import ast
from collections.abc import Hashable, Iterator, Sequence

from eqsat.ir import DType

_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)
_LOGICAL_FUNCTIONS = frozenset(["logical_and", "logical_or", "logical_not", "and_", "or_", "not_"])
_NUMERIC_FUNCTIONS = frozenset(["min", "max", "abs", "trunc_div", "trunc_mod", "lo", "hi"])

Link = tuple[ast.AST | DType, ...]  # trees of one kind; BOOL and INDEX stand for the two kinds


def infer_kinds(left: ast.expr, right: ast.expr, guard: Sequence[ast.expr]) -> dict[str, DType]:
    """Map names to BOOL or INDEX (any number). A name that could be either is left out."""
    links: list[Link] = [(left, right)]
    for tree in (left, right, *guard):
        links += (link for node in ast.walk(tree) for link in _links(node))
    groups = [{_key(item) for item in link} for link in links]
    conditions = _reach(DType.BOOL, [group for group in groups if DType.INDEX not in group])
    numbers = _reach(DType.INDEX, [group for group in groups if not group & conditions])
    return {
        key[0]: kind
        for kind, keys in ((DType.INDEX, numbers), (DType.BOOL, conditions))
        for key in keys
        if isinstance(key, tuple)
    }


def _key(item: ast.AST | DType) -> Hashable:
    """All uses of a name are one item. A tuple keeps a name such as `index` apart from the kind."""
    return (item.id,) if isinstance(item, ast.Name) else item


def _reach(start: Hashable, groups: list[set[Hashable]]) -> set[Hashable]:
    reached = {start}
    while joined := [group for group in groups if group & reached and not group <= reached]:
        reached.update(*joined)
    return reached


def _links(node: ast.AST) -> Iterator[Link]:
    match node:
        case ast.BoolOp(_, operands):
            yield (DType.BOOL, node, *operands)
        case ast.UnaryOp(ast.Not(), operand):
            yield (DType.BOOL, node, operand)
        case ast.UnaryOp(kind, operand):
            yield (node, operand) if isinstance(kind, _BITWISE) else (DType.INDEX, node, operand)
        case ast.BinOp(first, kind, second):
            linked = (node, first, second)
            yield linked if isinstance(kind, _BITWISE) else (DType.INDEX, *linked)
        case ast.Compare(first, kinds, others):
            yield (DType.BOOL, node)
            is_equality = all(isinstance(kind, ast.Eq | ast.NotEq) for kind in kinds)
            yield (first, *others) if is_equality else (DType.INDEX, first, *others)
        case ast.IfExp(test, first, second) | ast.Call(ast.Name("where"), [test, first, second]):
            yield (DType.BOOL, test)
            yield (node, first, second)
        case ast.Call(ast.Name(name), operands) if name in _LOGICAL_FUNCTIONS:
            yield (DType.BOOL, node, *operands)
        case ast.Call(ast.Name(name), operands) if name in _NUMERIC_FUNCTIONS:
            yield (DType.INDEX, node, *operands)
        case ast.Constant(value):
            yield (DType.BOOL if isinstance(value, bool) else DType.INDEX, node)
