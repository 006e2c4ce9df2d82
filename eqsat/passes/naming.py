"""While passes run, a name is unique in its function, as `x·2`. At the end it is `x` again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from eqsat.ir import Expr, var, variables
from eqsat.ir.names import Names, label, with_serial
from eqsat.ir.rewriting import rebound
from eqsat.ir.statements import Allocate, Block, For, Function, Module, Stmt, walk
from eqsat.ir.summaries import bound_in


def copy_of(body: Block, names: Names, values: Mapping[Expr, Expr] = {}) -> Block:
    """Copy a block, with fresh names for what it binds and `values` for some other variables."""
    return rebound(body, lambda old, _: names.namesake(old.name), values)


def same_but_for_names(left: Block, right: Block) -> bool:
    def numbered(body: Block) -> Block:
        numbers = count()
        return rebound(body, lambda *_: with_serial(f"_{next(numbers)}", 0))

    alike = list(map(type, walk(left))) == list(map(type, walk(right)))
    return alike and numbered(left) == numbered(right)


def with_unique_names(function: Function) -> Function:
    params = variables(function.params)
    listed = [*params, *(each.name for each in bound_in(function.body))]
    if len(set(listed)) == len(listed):
        return function
    return replace(function, body=copy_of(function.body, Names(params)))


def with_plain_names(module: Module) -> Module:
    return Module(tuple(map(_with_plain_names, module.functions)))


def _with_plain_names(function: Function) -> Function:
    """Loops and arrays have the first claim to a name, then mutable scalars, then values."""

    def claim(stmt: Stmt, variable: Expr) -> int:
        return 2 if isinstance(stmt, For) or variable.shape else int(isinstance(stmt, Allocate))

    strongest: dict[str, int] = {}
    for stmt in walk(function.body):
        for variable in stmt.binds:
            stem = label(variable.name)
            strongest[stem] = max(strongest.get(stem, 0), claim(stmt, variable))

    def numbered(stem: str, scope: set[str]) -> str:
        names = (f"{stem.rstrip('_') or 'v'}_{number}" for number in count(1))
        return next(name for name in names if name not in scope and name not in strongest)

    def chosen(stmt: Stmt, scope: set[str]) -> Iterator[str]:
        inner = set(scope) if stmt.children else scope
        for variable in stmt.binds:
            stem = label(variable.name)
            is_free = stem not in inner and claim(stmt, variable) == strongest[stem]
            inner.add(name := stem if is_free else numbered(stem, inner))
            yield name
        for child in stmt.children:
            yield from chosen(child, inner)

    # The parts of a tuple are parameters that share a label.
    scope, params = set(variables(function.params)), dict[Expr, Expr]()
    for param in function.params:
        if label(param.name) != param.name:
            scope.add(name := numbered(label(param.name), scope))
            params[param] = var(name, *param.attrs[1:])
    names = chosen(function.body, scope)
    return replace(
        function,
        params=tuple(params.get(each, each) for each in function.params),
        layouts={params.get(each, each): layout for each, layout in function.layouts.items()},
        body=rebound(function.body, lambda *_: next(names), params),
    )
