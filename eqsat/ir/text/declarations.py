"""Reads the declarations of variables: a `vars` argument, and types such as `float32[n, 3]`."""

import ast
from collections.abc import Mapping
from typing import Any

from eqsat.errors import ParseError, TypeCheckError
from eqsat.ir.expr import Expr
from eqsat.ir.symbols import normal_name, var
from eqsat.ir.text.reader import Lookup, Reader, lookup_in, read_text
from eqsat.ir.text.source import SourceText
from eqsat.ir.walk import variables


def parse(text: str, vars: Mapping[Any, Any] | None = None) -> Expr:
    """Read an expression, in which a name that `vars` does not declare is an unbounded index."""
    return read_text(text, lookup_in(declare(vars)), {})


def declare(declarations: Mapping[Any, Any] | None) -> dict[str, Expr]:
    """Turn a `vars` argument into variables by name, adding the symbolic sizes that it uses."""
    if declarations is None:
        return {}
    if not isinstance(declarations, Mapping):
        raise TypeCheckError("vars must map each name to a pair of bounds or a type as text")
    declarations = {_name_of(key): spec for key, spec in declarations.items()}
    declared: dict[str, Expr] = {}

    def size(name: str) -> Expr:
        return declared[name] if name in declared else var(name, bounds=(0, None))

    def is_tensor_type(item: tuple[str, Any]) -> bool:
        return isinstance(item[1], str) and "[" in item[1]

    for name, spec in sorted(declarations.items(), key=is_tensor_type):
        variable = _declare_one(name, spec, size)
        declared[variable.name] = variable
    ordered = [declared[normal_name(name)] for name in declarations]
    return variables(ordered)


def _name_of(key: Any) -> Any:
    """A variable stands for its name, and so does a SymPy symbol."""
    return str(key) if isinstance(key, Expr) or getattr(key, "is_symbol", False) else key


def _declare_one(name: str, spec: Any, size: Lookup) -> Expr:
    if isinstance(spec, Expr):
        if spec.op != "var":
            raise TypeCheckError(f"{name} is declared as {spec}, which is not a variable")
        return var(name, *spec.attrs[1:])
    if isinstance(spec, str):
        source = SourceText(spec, f"<type of {name}>")
        match source.parse():
            case [ast.Expr(tree)]:
                return read_declaration(name, tree, Reader(source, size, {}))
        raise ParseError(f"{spec!r} is not a type; {name} needs one like float32 or int8[n, 3]")
    if spec is None or isinstance(spec, tuple | list):
        return var(name, bounds=spec)  # type: ignore[arg-type]
    return var(name, spec)


def read_declaration(name: str, tree: ast.expr, reader: Reader) -> Expr:
    """Read a variable's type: `float32`, `float32[n, 3]`, or with bounds `int32(0, 9)[n]`."""
    shape: Any = ()
    bounds: Any = None
    with reader.source.blame(tree):
        if isinstance(tree, ast.Subscript):
            shape, tree = reader.read_value(tree.slice), tree.value
        if isinstance(tree, ast.Call) and not tree.keywords:
            ends = [reader.read_value(arg) for arg in tree.args]
            bounds, tree = [getattr(end, "value", end) for end in ends], tree.func
        if not isinstance(tree, ast.Name):
            raise TypeCheckError("expected a type such as float32 or int8[n, 3]")
        return var(name, tree.id, shape, bounds)
