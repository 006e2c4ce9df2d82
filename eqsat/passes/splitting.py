"""Replaces each variable of some object types by several simpler ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from eqsat.ir import Expr, make, var
from eqsat.ir.names import Names
from eqsat.ir.objects import TupleType, Type, type_of
from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    Free,
    Function,
    IndirectCall,
    Let,
    Primitive,
    Return,
    Stmt,
    Store,
    block,
)
from eqsat.passes.rewriting import with_bodies


class Splitter(ABC):
    """Handles names, mutable scalars and calls. A subclass says what primitives become."""

    def __init__(self, function: Function) -> None:
        self.function, self.names = function, Names.of(function)
        self.parts: dict[Expr, Sequence[Expr]] = {}
        self.out: list[Stmt] = []

    @abstractmethod
    def part_types(self, type: Type) -> list[Type]: ...

    @abstractmethod
    def primitive(self, stmt: Primitive) -> None: ...

    def is_split(self, expr: Expr) -> bool:
        return self.part_types(type_of(expr)) != [type_of(expr)]

    def declare(self, variables: Iterable[Expr]) -> tuple[Expr, ...]:
        """Return new variables for the parts of some."""
        for each in (variables := list(variables)):
            if self.is_split(each):
                types = self.part_types(type_of(each))
                self.parts[each] = [var(self.names.namesake(each.name), type) for type in types]
        return self.split(variables)

    def split(self, exprs: Iterable[Expr]) -> tuple[Expr, ...]:
        parts: list[Expr] = []
        for expr in exprs:
            if expr.op == "load" and expr.args[0] in self.parts:
                parts += [make("load", [cell]) for cell in self.parts[expr.args[0]]]
            else:
                parts += self.parts.get(expr, [expr])
        return tuple(parts)

    def item_parts(self, whole: Expr, position: int) -> Sequence[Expr]:
        """Return the parts of one item of a tuple."""
        kind = type_of(whole)
        assert isinstance(kind, TupleType)
        first, last = (
            len(self.part_types(TupleType(kind.items[:k]))) for k in (position, position + 1)
        )
        return self.split([whole])[first:last]

    def name(self, variable: Expr, values: Sequence[Expr]) -> None:
        """Give a variable the parts that these expressions have now."""
        if self.is_split(variable) and not any(value.args for value in values):
            self.parts[variable] = values
        else:
            self.out += map(Let, self.declare([variable]), values)

    def block(self, body: Block) -> Block:
        outer, self.out = self.out, []
        for stmt in body.stmts:
            self.statement(stmt)
        result, self.out = block(*self.out), outer
        return result

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Let(variable, value):
                self.name(variable, self.split([value]))
            case Allocate(cell):
                self.out += map(Allocate, self.declare([cell]))
            case Free(cell):
                self.out += map(Free, self.split([cell]))
            case Store(cell, _, value) if cell in self.parts:
                pairs = zip(self.parts[cell], self.split([value]), strict=True)
                self.out += [Store(part, (), item) for part, item in pairs]
            case Primitive():
                self.primitive(stmt)
            case Call() | IndirectCall():
                self.call(stmt)
            case Return(values):
                self.leave(values)
            case _:
                self.out.append(with_bodies(stmt, self.block))

    def call(self, stmt: Call | IndirectCall) -> None:
        self.out.append(
            replace(stmt, args=self.split(stmt.args), results=self.declare(stmt.results))
        )

    def leave(self, values: Sequence[Expr]) -> None:
        self.out.append(Return(self.split(values)))
