"""Reads expressions from Python's syntax tree. Nothing in the text is ever run."""

import ast
import difflib
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

from eqsat.errors import EvaluationError, ParseError, Place, TypeCheckError
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr
from eqsat.ir.functions import FUNCTIONS, call_by_name
from eqsat.ir.promotion import apply, as_expr
from eqsat.ir.symbols import FLOAT_LITERALS, var
from eqsat.ir.text.source import SourceText

Lookup = Callable[[str], Expr]
Functions = Mapping[str, Callable[..., Expr]]

AST_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.And: "and", ast.Or: "or", ast.USub: "neg", ast.Invert: "invert", ast.Not: "not",
}  # fmt: skip

# What people bring from Python, SymPy and other compilers.
_OTHER_SPELLINGS = {
    "int": "index", "select": "where", "floormod": "a % b", "divmod": "a // b and a % b",
    "ceildiv": "-(-a // b)", "ceil_div": "-(-a // b)", "cdiv": "-(-a // b)",
}  # fmt: skip


def lookup_in(declared: Mapping[str, Expr]) -> Lookup:
    """Resolve names as `parse` does."""
    return lambda name: declared[name] if name in declared else var(name)


def read_text(text: str, lookup: Lookup, functions: Functions, name: str = "<expression>") -> Expr:
    """Read an expression, which lines of the form `name = expr` may precede."""
    source = SourceText(text, name)
    statements = source.parse()
    if not statements:
        raise ParseError("expected an expression, and found nothing", Place(name, 1, 1))
    shorthand: dict[str, Expr] = {}
    reader = Reader(source, lambda n: shorthand[n] if n in shorthand else lookup(n), functions)
    for statement in statements:
        match statement:
            case ast.Expr(value) if statement is statements[-1]:
                return reader.read(value)
            case ast.Assign([ast.Name(target)], value) if statement is not statements[-1]:
                shorthand[target] = reader.read(value)
            case ast.Expr():
                cause = "another expression follows this one; to continue a line, add parentheses"
                raise source.error(statement, cause)
            case _:
                break
    hint = "; equality is `==`" if isinstance(statement, ast.Assign) else ""
    raise source.error(statement, f"expected an expression{hint}")


class Reader:
    """Turns syntax trees into expressions, without recursion."""

    def __init__(self, source: SourceText, lookup: Lookup, functions: Functions) -> None:
        self.source, self.lookup = source, lookup
        self.functions = ChainMap(dict(functions), FUNCTIONS) if functions else FUNCTIONS

    def read(self, tree: ast.expr) -> Expr:
        value = self.read_value(tree)
        if isinstance(value, Expr):
            return value
        with self.source.blame(tree):
            return as_expr(value)

    def read_value(self, tree: ast.expr) -> Any:
        """Read an expression, or an attribute: a tuple, a slice, a string or None."""
        values: list[Any] = []
        try:
            for node, count in reversed(self._outermost_first(tree)):
                first = len(values) - count
                values[first:] = [self._build(node, values[first:])]
        except (TypeCheckError, EvaluationError) as error:
            raise self.source.error(node, str(error)) from None
        return values[0]

    def names_in(self, tree: ast.expr) -> list[ast.Name]:
        """Check the syntax of an expression, and list its variables without looking them up."""
        return [node for node, _ in self._outermost_first(tree)[::-1] if isinstance(node, ast.Name)]

    def _outermost_first(self, tree: ast.expr) -> list[tuple[ast.expr, int]]:
        """List the nodes with their numbers of operands, each before its operands."""
        order: list[tuple[ast.expr, int]] = []
        pending = [tree]
        while pending:
            node = pending.pop()
            if type(node) is ast.BinOp:
                pending += node.left, node.right
                order.append((node, 2))
            elif type(node) is ast.Name or type(node) is ast.Constant:
                order.append((node, 0))
            else:
                children = self._children(node)
                pending += children
                order.append((node, len(children)))
        return order

    def _children(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Compare():
                return [node.left, *node.comparators]
            case ast.Call(ast.Name(name), args, keywords):
                self._require_function(node, name)
                return [*args, *(keyword.value for keyword in keywords)]
            case ast.Attribute(value, "T"):
                return [value]
            case ast.Call(ast.Attribute(_, name)):
                self._require_function(node, name)
                raise self.source.error(node, f"call a function by its bare name: {name}(...)")
            case (
                ast.UnaryOp() | ast.BoolOp() | ast.IfExp()
                | ast.Subscript() | ast.Slice() | ast.Tuple() | ast.List()
            ):  # fmt: skip
                return [c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
        raise self.source.error(node, f"unsupported syntax: {type(node).__name__}")

    def _require_function(self, node: ast.expr, name: str) -> None:
        if name not in self.functions:
            close = difflib.get_close_matches(name.lower(), sorted(self.functions), n=1)
            meant = _OTHER_SPELLINGS.get(name.lower()) or next(iter(close), None)
            hint = f"; did you mean {meant}?" if meant else ""
            raise self.source.error(node, f"unknown function {name}{hint}")

    def _build(self, node: ast.expr, operands: list[Any]) -> Any:
        # The commonest nodes come first, and match without subpatterns, which are slow.
        match node:
            case ast.BinOp():
                return apply(AST_OPERATORS[type(node.op)], *operands)
            case ast.Name():
                name = node.id
                return const(FLOAT_LITERALS[name]) if name in FLOAT_LITERALS else self.lookup(name)
            case ast.Constant():
                value = node.value
                is_attribute = value is None or value is Ellipsis or isinstance(value, str)
                return value if is_attribute else const(value)
            case ast.UnaryOp(ast.UAdd()):
                return as_expr(operands[0])
            case ast.UnaryOp(kind):
                return apply(AST_OPERATORS[type(kind)], *operands)
            case ast.BoolOp(kind):
                return reduce(partial(apply, AST_OPERATORS[type(kind)]), operands)
            case ast.Compare(_, kinds):
                return _chain(kinds, operands)
            case ast.IfExp():
                return apply("where", *operands)
            case ast.Call(ast.Name(name), args, keywords):
                names = [str(keyword.arg) for keyword in keywords]
                options = dict(zip(names, operands[len(args) :], strict=True))
                return call_by_name(name, self.functions[name], operands[: len(args)], options)
            case ast.Attribute():
                return as_expr(operands[0]).T
            case ast.Subscript():
                return as_expr(operands[0])[operands[1]]
            case ast.Slice():
                given = iter(operands)
                return slice(
                    *(part and next(given) for part in (node.lower, node.upper, node.step))
                )
        return tuple(operands)


def _chain(kinds: list[ast.cmpop], operands: list[Any]) -> Expr:
    if any(type(kind) not in AST_OPERATORS for kind in kinds):
        raise TypeCheckError("`is` and `in` are not supported")
    tests = [apply(AST_OPERATORS[type(kind)], *operands[k : k + 2]) for k, kind in enumerate(kinds)]
    return reduce(partial(apply, "and"), tests)
