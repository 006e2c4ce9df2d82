"""While passes run, a name is unique in its function, as `x__2`. At the end it is `x` again."""

import keyword
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count

from eqsat.ir import Expr, var, variables
from eqsat.ir.leaves import FLOAT_LITERALS
from eqsat.ir.statements import Allocate, Block, For, Function, Module, Stmt, walk
from eqsat.loops.names import Names
from eqsat.passes.rewriting import rebuilt, with_bodies

_SERIAL = re.compile(r"(?<=.)__\d+$")


def stem_of(name: str) -> str:
    stem = _SERIAL.sub("", name)
    return f"{stem}_" if stem in FLOAT_LITERALS or keyword.iskeyword(stem) else stem


class UniqueNames(Names):
    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__(taken)

    @classmethod
    def of(cls, function: Function) -> "UniqueNames":
        return cls(_names_in(function))

    def fresh(self, stem: str) -> str:
        return super().fresh(stem_of(stem))

    def numbered(self, stem: str, number: int) -> str:
        return f"{stem}__{number}"

    def like(self, variable: Expr) -> Expr:
        return var(self.fresh(variable.name), *variable.attrs[1:])


def _names_in(function: Function) -> list[str]:
    bound = [variable.name for stmt in walk(function.body) for variable in stmt.binds]
    return [*variables(function.params), *bound]


def _renamed(
    body: Block,
    values: dict[Expr, Expr],
    choose: Callable[[Stmt, Expr, set[str]], str],
    scope: set[str],
) -> Block:
    """Rebuild a block with each name that it binds chosen anew, given the names in scope."""
    scope, stmts = set(scope), list[Stmt]()
    for stmt in body.stmts:
        inner = set(scope) if stmt.children else scope

        def bind(old: Expr, stmt: Stmt = stmt, inner: set[str] = inner) -> Expr:
            values.pop(old, None)
            values[old] = var(choose(stmt, old, inner), *rebuilt(old, values).attrs[1:])
            inner.add(values[old].name)
            return values[old]

        new = stmt.with_fields(stmt.READS + stmt.BUFFERS, lambda expr: rebuilt(expr, values))
        new = new.with_fields(stmt.BINDS, bind)
        stmts.append(with_bodies(new, partial(_renamed, values=values, choose=choose, scope=inner)))
    return Block(tuple(stmts))


def copy_of(body: Block, names: UniqueNames, values: Mapping[Expr, Expr] = {}) -> Block:
    """Copy a block, with fresh names for what it binds and `values` for some other variables."""
    return _renamed(body, dict(values), lambda _, old, __: names.fresh(old.name), set())


def same_but_for_names(left: Block, right: Block) -> bool:
    def numbered(body: Block) -> Block:
        numbers = count()
        return _renamed(body, {}, lambda *_: f"_{next(numbers)}__0", set())

    alike = list(map(type, walk(left))) == list(map(type, walk(right)))
    return alike and numbered(left) == numbered(right)


def with_unique_names(function: Function) -> Function:
    listed = _names_in(function)
    if len(set(listed)) == len(listed):
        return function
    return replace(function, body=copy_of(function.body, UniqueNames(variables(function.params))))


def with_plain_names(module: Module) -> Module:
    return Module(tuple(map(_with_plain_names, module.functions)))


def _with_plain_names(function: Function) -> Function:
    """Loops and arrays have the first claim to a name, then mutable scalars, then values."""

    def claim(stmt: Stmt, variable: Expr) -> int:
        return 2 if isinstance(stmt, For) or variable.shape else int(isinstance(stmt, Allocate))

    strongest: dict[str, int] = {}
    for stmt in walk(function.body):
        for variable in stmt.binds:
            stem = stem_of(variable.name)
            strongest[stem] = max(strongest.get(stem, 0), claim(stmt, variable))

    def choose(stmt: Stmt, variable: Expr, scope: set[str]) -> str:
        stem = stem_of(variable.name)
        if stem not in scope and claim(stmt, variable) == strongest[stem]:
            return stem
        numbered = (f"{stem.rstrip('_') or 'v'}_{number}" for number in count(1))
        return next(name for name in numbered if name not in scope and name not in strongest)

    return replace(
        function, body=_renamed(function.body, {}, choose, set(variables(function.params)))
    )
