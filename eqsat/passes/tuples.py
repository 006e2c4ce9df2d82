"""The pass `lower-tuples`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from eqsat.ir import Expr, const, var
from eqsat.ir.objects import TupleType, Type, type_of
from eqsat.ir.statements import (
    Call,
    Function,
    IndirectCall,
    Module,
    Primitive,
    Return,
    Stmt,
    block,
    is_primitive,
    walk,
)
from eqsat.passes.manager import Context
from eqsat.passes.registry import register_pass
from eqsat.passes.results import with_plain_results
from eqsat.passes.simplify.dead_code import without_unused
from eqsat.passes.splitting import Splitter


@register_pass("lower-tuples")
def lower_tuples(function: Function, context: Context) -> Function:
    """Replace tuples by their items. On a module, that includes private functions' signatures."""
    return _lowered(function, context, ())


@register_pass("lower-tuples", level="module")
def lower_all_tuples(module: Module, context: Context) -> Module:
    stmts = (stmt for function in module.functions for stmt in walk(function.body))
    tables = [dict(stmt.callees).values() for stmt in stmts if isinstance(stmt, IndirectCall)]
    flat = {function.name for function in module.functions[1:] if function.private}
    if any(not flat.issuperset(table) for table in tables):  # they have to keep one signature
        flat -= {name for table in tables for name in table}
    return Module(tuple(_lowered(function, context, flat) for function in module.functions))


def _lowered(function: Function, context: Context, flat: Collection[str]) -> Function:
    if _has_tuples_to_split(function, flat):
        function = _TupleSplitter(function, flat).run()
    if not function.private and not context.is_called(function):
        function = with_plain_results(function)
    return without_unused(function, ("tuple_new", "tuple_get"))


def _has_tuples_to_split(function: Function, flat: Collection[str]) -> bool:
    """Tuples that only go into or come out of what has to hold them whole do not count."""

    def any_tuple(exprs: Sequence[Expr]) -> bool:
        return any(isinstance(type_of(expr), TupleType) for expr in exprs)

    built = set()
    for stmt in walk(function.body):
        if is_primitive(stmt, "tuple_new"):
            built.add(stmt.binds[0])
        elif is_primitive(stmt, "tuple_get"):
            if stmt.reads[0] in built:
                return True
        elif any_tuple([*stmt.reads, *stmt.binds]) and not _keeps_whole(stmt, function, flat):
            return True
    return function.name in flat and any_tuple(function.params)


def _keeps_whole(stmt: Stmt, function: Function, flat: Collection[str]) -> bool:
    match stmt:
        case Call(callee) | IndirectCall(_, ((_, callee), *_)):
            return callee not in flat
        case Primitive(name):
            return name != "undefined"
    return isinstance(stmt, Return) and function.name not in flat


class _TupleSplitter(Splitter):
    """A tuple that has to stay whole, as in a list, is built just before and read just after."""

    def __init__(self, function: Function, flat: Collection[str]) -> None:
        super().__init__(function)
        self._flat = flat

    def run(self) -> Function:
        params = self.function.params
        if self.function.name in self._flat:
            params = self.declare(params)
        else:
            self._keep_whole(params)
        return replace(
            self.function, params=params, body=block(*self.out, self.block(self.function.body))
        )

    def part_types(self, type: Type) -> list[Type]:
        if not isinstance(type, TupleType):
            return [type]
        return [part for item in type.items for part in self.part_types(item)]

    def primitive(self, stmt: Primitive) -> None:
        if stmt.name == "tuple_new":
            self.name(stmt.results[0], self.split(stmt.args))
        elif stmt.name == "tuple_get":
            self.name(stmt.results[0], self.item_parts(stmt.args[0], stmt.args[1].value))
        elif stmt.name == "undefined":
            self.out += [Primitive(stmt.name, (), (part,)) for part in self.declare(stmt.results)]
        else:
            self._with_wholes(stmt)

    def call(self, stmt: Call | IndirectCall) -> None:
        if _keeps_whole(stmt, self.function, self._flat):
            self._with_wholes(stmt)
        else:
            super().call(stmt)

    def leave(self, values: Sequence[Expr]) -> None:
        if self.function.name in self._flat:
            super().leave(values)
        else:
            self._with_wholes(Return(tuple(values)))

    def _with_wholes(self, stmt: Stmt) -> None:
        def whole(expr: Expr) -> Expr:
            return (
                self._built(type_of(expr), iter(self.split([expr])))
                if self.is_split(expr)
                else expr
            )

        self.out.append(stmt.with_exprs(whole))
        self._keep_whole(stmt.binds)

    def _built(self, type: Type, parts: Iterator[Expr]) -> Expr:
        if not isinstance(type, TupleType):
            return next(parts)
        items = tuple(self._built(item, parts) for item in type.items)
        whole = var(self.names.namesake("t"), type)
        self.out.append(Primitive("tuple_new", items, (whole,)))
        return whole

    def _keep_whole(self, variables: Sequence[Expr]) -> None:
        for whole in filter(self.is_split, variables):
            items = [var(self.names.namesake(whole.name), type) for type in _items(type_of(whole))]
            self.out += [
                Primitive("tuple_get", (whole, const(k)), (v,)) for k, v in enumerate(items)
            ]
            self._keep_whole(items)
            self.parts[whole] = self.split(items)


def _items(type: Type) -> tuple[Type, ...]:
    assert isinstance(type, TupleType)
    return type.items
