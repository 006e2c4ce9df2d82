"""Translates statements."""

import ast
from collections.abc import Sequence
from functools import partial

from eqsat.frontend.source.boundary.conversion import as_buffers, check_returnable
from eqsat.frontend.source.builder.branching import branch
from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.kinds import Kind, Number, Union, within
from eqsat.frontend.source.builder.storage import pack, unpack
from eqsat.frontend.source.builder.values import NONE_VALUE, Value, number
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.language import closures
from eqsat.frontend.source.language.expressions import ExpressionFrame
from eqsat.frontend.source.language.loops import for_loop, while_loop
from eqsat.frontend.source.operations import iterators, operators, sequences
from eqsat.frontend.source.operations.raising import raise_from
from eqsat.ir.statements import Break, Continue
from eqsat.ir.text.reader import AST_OPERATORS
from eqsat.ir.views import base_of

RETURNED = "returned value"  # no Python variable has this name


class FunctionFrame(ExpressionFrame):
    def run(self, statements: Sequence[ast.stmt]) -> None:
        outer = self.node
        for statement in statements:
            self.node = statement
            self.mark_line()
            self._statement(statement)
        self.node = outer

    def leave(self, value: Value) -> None:
        """Note a return. It is written once the kind of all results is known."""
        if len(self.program.frames) == 1:
            self.check_leaving(value.kind)
            value = as_buffers(value)
        self.variables[RETURNED] = closures.closed(self, value)
        self.returns.append(self.exit())

    def check_leaving(self, kind: Kind) -> None:
        """Refuse what the caller would get a likeness of, in place of the thing itself."""
        check_returnable(kind)
        if self.outside.holds_list(kind):
            raise Unsupported(
                "this may hand out a global or a default list. Copy it with list(...)"
            )
        if self.program.lends_boxes and any(
            isinstance(k, Number) and k.boxed for k in within(kind)
        ):
            raise Unsupported("this may hand out the caller's array with no dimensions. Add [()]")

    def _name_after(self, target: ast.expr, source: ast.expr) -> None:
        match target, source:
            case ast.Name(name), _:
                self.stems[source] = name
            case ast.Tuple(targets), ast.Tuple(sources) if len(targets) == len(sources):
                for pair in zip(targets, sources, strict=True):
                    self._name_after(*pair)

    def _statement(self, stmt: ast.stmt) -> None:
        match stmt:
            case ast.Assign(targets, source):
                self._name_after(targets[0], source)
                unpacks = len(targets) == 1 and isinstance(targets[0], ast.Tuple)
                value = self.iterable(source) if unpacks else self.evaluate(source)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(target, op, source):
                self._augment(target, AST_OPERATORS[type(op)], source)
            case ast.Expr(source):
                self.evaluate(source)
            case ast.If(test, body, orelse):
                arms = partial(self.run, body), partial(self.run, orelse)
                branch(self, self.test(test), *arms, live=self.definition.liveness.after[stmt])
            case ast.For():
                for_loop(self, stmt)
            case ast.While():
                while_loop(self, stmt)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.FunctionDef(name, decorator_list=[]):
                self.variables[name] = self.closure(stmt)
            case ast.Pass():
                pass
            case _:
                self._jump(stmt)
                raise PathEnds

    def _jump(self, stmt: ast.stmt) -> None:
        match stmt:
            case ast.Return(source):
                self.leave(self.evaluate(source) if source else NONE_VALUE)
            case ast.Break():
                self.loops[-1].breaks.append(self.exit())
                self.emit(Break())
            case ast.Continue():
                self.loops[-1].repeats.append(self.exit())
                self.emit(Continue())
            case ast.Raise(ast.Call(exception, args, [])):
                self._raise(self.evaluate(exception), [self.evaluate(arg) for arg in args])
            case ast.Raise(ast.expr() as exception):
                self._raise(self.evaluate(exception), [])
            case _:
                text = ast.unparse(stmt).partition("\n")[0]
                raise Unsupported(f"`{text}` is not supported in a scripted function")

    def _raise(self, exception: Value, args: list[Value]) -> None:
        kind = python_value(exception) if is_constant(exception) else None
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise Unsupported("`raise` needs a class of exceptions, or a call of one")
        raise_from(self, kind, kind, args)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if name in self.definition.liveness.always:
                    closures.check_not_captured(self, name)
                self.variables[name] = self._held(value, name)
            case ast.Subscript(whole, key):
                self.on_item(sequences.set_item, self.evaluate(whole), self.evaluate(key), value)
            case ast.Tuple(targets) | ast.List(targets):
                stars = [k for k, each in enumerate(targets) if isinstance(each, ast.Starred)]
                counts = (stars[0], len(targets) - stars[0] - 1) if stars else (len(targets), None)
                items = iterators.unpacked(self, value, *counts)
                for each, item in zip(targets, items, strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, item)
            case _:
                raise Unsupported(f"a scripted function cannot assign to `{ast.unparse(target)}`")

    def _held(self, value: Value, name: str) -> Value:
        """Give a value IR variables of its own, so that it is computed here and once."""
        if value.is_number or isinstance(value.kind, Union):
            return Value(value.kind, tuple(self.let(part, name) for part in value.parts))
        if value.is_tuple and all(item.is_number for item in value.items):
            return unpack(self, value.kind, pack(self, value, value.kind))
        return value

    def _augment(self, target: ast.expr, op: str, source: ast.expr) -> None:
        match target:
            case ast.Name(name):
                self.stems[self.node] = name
                old = self.evaluate(ast.copy_location(ast.Name(name, ast.Load()), target))
                self.assign(
                    target, operators.operator_in_place(self, op, old, self.evaluate(source))
                )
            case ast.Subscript(container, subscript):
                whole, key = self.evaluate(container), self.evaluate(subscript)
                count, lends_boxes = len(self.view_copies), self.program.lends_boxes
                old = self.on_item(sequences.get_item, whole, key)
                if whole.is_array and old.is_boxed:  # `a[..., 0] += 1` writes the element itself
                    old, self.view_copies[count:] = number(old.expr, weak=False), []
                    self.program.lends_boxes = lends_boxes
                new = operators.operator_in_place(self, op, old, self.evaluate(source))
                is_view = (
                    whole.is_array and old.is_array and base_of(old.expr) is base_of(whole.expr)
                )
                if not (is_view and new is old):
                    self.on_item(sequences.set_item, whole, key, new)
            case _:
                self.assign(target, NONE_VALUE)

    def _delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name(name):
                self.variable(name)
                del self.variables[name]
            case ast.Subscript(whole, key):
                self.on_item(sequences.delete_item, self.evaluate(whole), self.evaluate(key))
            case _:
                raise Unsupported(f"a scripted function cannot delete `{ast.unparse(target)}`")
