"""Writes statements and functions as text that reads like Python."""

import builtins
from collections.abc import Iterable

from eqsat import errors
from eqsat.ir.expr import Expr
from eqsat.ir.leaves import const
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Barrier,
    Block,
    Break,
    Call,
    Continue,
    ExternalCall,
    For,
    Free,
    Function,
    If,
    IndirectCall,
    Layout,
    Let,
    LoopKind,
    Primitive,
    Raise,
    Return,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.ir.text.printer import show_lines, show_type
from eqsat.ir.walk import variables

INDENT = "    "


def show_statement(stmt: Stmt) -> str:
    return "\n".join(_Printer(stmt, ()).lines(stmt))


def show_function(function: Function) -> str:
    header = ["@private"] if function.private else []
    if sizes := [size for size in _implied_sizes(function) if size.bounds != (0, None)]:
        header.append(f"@sizes({', '.join(f'{s.name}={show_type(s)}' for s in sizes)})")
    if function.packing is not None:
        header.append(f"@returns({function.packing})")
    params = ", ".join(_parameter(function, param) for param in function.params)
    header.append(f"def {function.name}({params}):")
    printer = _Printer(function.body, variables(function.params))
    return "\n".join([*header, *printer.indented(function.body)])


def _implied_sizes(function: Function) -> list[Expr]:
    return [each for each in variables(function.params).values() if each not in function.params]


def _parameter(function: Function, param: Expr) -> str:
    text, layout = f"{param.name}: {show_type(param)}", function.layout(param)
    if layout == Layout.c_order(param.ndim):
        return text
    return f"{text} @ layout({layout.order}, dense={layout.dense})"


def standard_exception(name: str) -> type[Exception] | None:
    """Return the exception of Python's or eqsat's that has this name."""
    found = getattr(builtins, name, None) or getattr(errors, name, None)
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _exception_name(exception: type[Exception]) -> str:
    base = next(each for each in exception.__mro__ if standard_exception(each.__name__) is each)
    name = exception.__name__
    return name if base is exception else f"subclass({name!r}, {base.__name__})"


class _Printer:
    def __init__(self, root: Stmt, outer_names: Iterable[str]) -> None:
        self.taken = {*outer_names, *(each.name for stmt in walk(root) for each in stmt.binds)}
        self.shorthand: list[str] = []

    def expr(self, expr: Expr) -> str:
        """Spell an expression; the shorthand of a very long one goes before its statement."""
        *definitions, text = show_lines(expr, self.taken)
        self.shorthand += definitions
        self.taken.update(line.partition(" ")[0] for line in definitions)
        return text

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def indented(self, body: Block) -> list[str]:
        return [INDENT + line for line in self.lines(body) or ["pass"]]

    def lines(self, stmt: Stmt) -> list[str]:
        if isinstance(stmt, Block):
            return [line for each in stmt.stmts for line in self._member(each)]
        head = self._head(stmt)
        lines, self.shorthand = [*self.shorthand, head], []
        if stmt.children:
            lines += self.indented(getattr(stmt, stmt.BODIES[0]))
        if isinstance(stmt, If) and stmt.otherwise.stmts:
            lines += ["else:", *self.indented(stmt.otherwise)]
        return lines

    def _member(self, stmt: Stmt) -> list[str]:
        return (
            ["with block:", *self.indented(stmt)] if isinstance(stmt, Block) else self.lines(stmt)
        )

    def _head(self, stmt: Stmt) -> str:
        match stmt:
            case Let(variable, value):
                return f"{variable.name}: {show_type(variable)} = {self.expr(value)}"
            case Store():
                return self._store(stmt)
            case For():
                return self._for(stmt)
            case If(condition):
                return f"if {self.expr(condition)}:"
            case While():
                return "while True:"
            case Break() | Continue():
                return type(stmt).__name__.lower()
            case Allocate(buffer):
                return f"{buffer.name} = allocate({show_type(buffer)})"
            case Free(buffer):
                return f"free({buffer.name})"
            case Raise(exception, message, values):
                arguments = ", ".join([repr(message), *map(self.expr, values)])
                return f"raise {_exception_name(exception)}({arguments})"
            case Call(callee, args, results) | Primitive(callee, args, results):
                form = "call" if isinstance(stmt, Call) else "op"
                return self._invocation(form, callee, args, results)
            case IndirectCall(selector, callees, args, results):
                table = ", ".join(f"{number}: {name}" for number, name in callees)
                chosen = f"{{{table}}}[{self.expr(selector)}]"
                return self._invocation("call", chosen, args, results)
            case ExternalCall(external, args, outputs):
                operands = f"[{self.exprs(args)}], out=[{self.exprs(outputs)}]"
                return f"external({external.name!r}, {operands})"
            case AllocatingCall(external, args, _, results):
                named = "".join(f", {each.name}={show_type(each)}" for each in results)
                return f"external_allocate({external.name!r}, [{self.exprs(args)}]{named})"
            case Barrier():
                return "barrier()"
            case Return(values):
                return f"return {self.exprs(values)}".rstrip()
        raise TypeError(f"no text form for {type(stmt).__name__}")

    def _invocation(
        self, form: str, callee: str, args: Iterable[Expr], results: Iterable[Expr]
    ) -> str:
        named = "".join(f", {each.name}={show_type(each)}" for each in results)
        return f"{form}({callee}({self.exprs(args)}){named})"

    def _store(self, store: Store) -> str:
        target = f"{store.buffer.name}[{self.exprs(store.indices) or '()'}]"
        value = self.expr(store.value)
        if store.combine is None:
            return f"{target} = {value}"
        return f"{'atomic' if store.atomic else 'reduce'}_{store.combine}({target}, {value})"

    def _for(self, loop: For) -> str:
        ends = self.exprs([loop.stop] if loop.start is const(0) else [loop.start, loop.stop])
        kind = "range" if loop.kind is LoopKind.SERIAL else loop.kind.value
        options = f", lanes={loop.lanes}" if loop.lanes else ""
        options += f", axis={loop.axis!r}" if loop.axis else ""
        if loop.var.bounds != (None, None):
            options += f", bounds={loop.var.bounds}"
        return f"for {loop.var.name} in {kind}({ends}{options}):"
