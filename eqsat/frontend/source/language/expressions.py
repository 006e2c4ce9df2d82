"""Translates expressions."""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from eqsat.frontend.source.boundary.outside import LONGEST_SPELLED_OUT
from eqsat.frontend.source.builder.branching import choose, for_each_option
from eqsat.frontend.source.builder.constants import is_constant, python_value, with_items
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    UNBOUND,
    List,
    Number,
    Static,
    Union,
    family,
    options_of,
)
from eqsat.frontend.source.builder.storage import copy_elements, counted
from eqsat.frontend.source.builder.values import NONE_VALUE, Value, literal, record, static
from eqsat.frontend.source.errors import PathEnds, ScriptUnboundError, Unsupported
from eqsat.frontend.source.language import calls, closures
from eqsat.frontend.source.language.library_calls import is_numpy
from eqsat.frontend.source.library.attributes import attribute
from eqsat.frontend.source.library.iteration import CONSUMERS
from eqsat.frontend.source.operations import iterators, operators, sequences, strings
from eqsat.frontend.source.operations.arithmetic import in_order
from eqsat.frontend.source.syntax.desugar import Steps
from eqsat.frontend.source.syntax.liveness import names_assigned
from eqsat.ir import DType
from eqsat.ir.text.reader import AST_OPERATORS

_OPERATORS = AST_OPERATORS | {ast.UAdd: "pos"}
_CONSUMERS = tuple(map(Static, CONSUMERS))


class ExpressionFrame(Frame):
    def call(self, function: object, *args: Value, named: Mapping[str, Value] = {}) -> Value:
        callee = function if isinstance(function, Value) else self.outside.constant(function)
        return iterators.started(self, calls.call(self, callee, args, named))

    def evaluate(self, node: ast.expr) -> Value:
        return iterators.started(self, self.iterable(node))

    def list_from(self, items: Value, kind: List) -> Value:
        return Value(kind, (copy_elements(self, items, kind),))

    def iterable(self, node: ast.expr) -> Value:
        """On an error, `self.node` is left at the innermost expression."""
        outer, self.node = self.node, node
        value = counted(self, self._evaluate(node))
        self.node = outer
        return value

    def test(self, node: ast.expr) -> Value:
        """Return the truth of an expression, whatever the operands of `and` and `or` are."""
        match node:
            case ast.BoolOp(op, values):
                return self._short_circuit(op, [partial(self.test, value) for value in values])
            case ast.UnaryOp(ast.Not(), operand):
                return operators.logical_not(self.test(operand))
        return operators.truth(self, self.evaluate(node))

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return self.outside.constant(value)
            case ast.Name(name):
                return self.variable(name)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(ast.Not()):
                return self.test(node)
            case ast.UnaryOp(op, operand):
                return operators.operator_on(self, _OPERATORS[type(op)], self.evaluate(operand))
            case ast.BoolOp(op, values):
                return self._short_circuit(op, [partial(self.evaluate, value) for value in values])
            case ast.Compare(left, ops, comparators):
                return self._comparisons(self.evaluate(left), ops, comparators)
            case ast.IfExp(test, body, orelse):
                arms = partial(self.evaluate, body), partial(self.evaluate, orelse)
                return choose(self, self.test(test), *arms)
            case ast.Call():
                return self._call(node)
            case ast.Attribute(owner, name):
                return for_each_option(self, partial(attribute, self, name), self.evaluate(owner))
            case ast.Subscript(whole, key):
                return self.on_item(sequences.get_item, self.evaluate(whole), self.evaluate(key))
        return self._display(node)

    def _display(self, node: ast.expr) -> Value:
        match node:
            case ast.Slice(lower, upper, step):
                parts = (
                    self.evaluate(part) if part else NONE_VALUE for part in (lower, upper, step)
                )
                return record(slice, parts)
            case ast.Tuple(items):
                return self._tuple(items)
            case ast.List(items):
                return for_each_option(self, partial(sequences.new_list, self), self._tuple(items))
            case ast.NamedExpr(target, source):
                self.assign(target, self.evaluate(source))
                return self.variable(target.id)
            case ast.Lambda():
                return self.closure(node)
            case ast.JoinedStr(parts):
                values = [self.evaluate(part) for part in parts]
                return for_each_option(self, lambda *texts: strings.joined(texts), *values)
            case ast.FormattedValue(source, conversion, spec):
                form = self.evaluate(spec) if spec else static("")
                if is_constant(form):
                    letter = chr(conversion) if conversion > 0 else None
                    show = partial(strings.formatted, spec=python_value(form), conversion=letter)
                    return for_each_option(self, show, self.evaluate(source))
            case Steps(body, result):
                self.run(body)
                return self._from_comprehension(self.variables.pop(result.id), node)
        raise Unsupported(f"`{ast.unparse(node)}` is not supported in a scripted function")

    def _from_comprehension(self, result: Value, node: Steps) -> Value:
        """Python has new variables for each run of a comprehension, and here they are the same."""
        own = set(names_assigned(node.body))
        readers = (f for f in closures.closures_in(result.kind) if f.owner == self.key)
        if self.loops and any(own.intersection(f.definition.free_variables) for f in readers):
            raise Unsupported("a function that reads this comprehension's variable outlives it")
        return result

    def closure(self, tree: ast.FunctionDef | ast.Lambda) -> Value:
        definition = self.definition.nested(tree)
        defaults = [self.evaluate(default) for default in definition.defaults]
        return record(closures.Closure(definition, self.key), defaults)

    def on_item(
        self, action: Callable[..., Value], whole: Value, key: Value, *rest: Value
    ) -> Value:
        """Apply a function to a container and a subscript. A union of numbers stays one."""
        whole = iterators.behind_flat(whole)
        splits_key = any(not isinstance(option, Number | Static) for option in options_of(key.kind))
        if splits_key:
            return for_each_option(self, lambda w, k: action(self, w, k, *rest), whole, key)
        return for_each_option(self, lambda option: action(self, option, key, *rest), whole)

    def variable(self, name: str) -> Value:
        if name not in self.variables and not self.definition.is_local(name):
            return self.outside.variable(self.definition.function, name)

        def bound(option: Value) -> Value:
            if option.kind == UNBOUND:
                raise PathEnds(ScriptUnboundError, f"the local variable {name!r} has no value here")
            return option

        value = self.variables.get(name, Value(UNBOUND))
        if UNBOUND in options_of(value.kind):
            value = self.variables[name] = for_each_option(self, bound, value)
        return value

    def _arithmetic(self, node: ast.BinOp) -> Value:
        chain = [node]  # a long sum nests to the left, and must not recurse
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for link in reversed(chain):
            operand, self.node = self.evaluate(link.right), link
            value = operators.operator_on(self, _OPERATORS[type(link.op)], value, operand)
        return value

    def _short_circuit(self, op: ast.boolop, operands: Sequence[Callable[[], Value]]) -> Value:
        first = operands[0]()
        if len(operands) == 1:
            return first
        is_or = isinstance(op, ast.Or)

        def on_option(value: Value) -> Value:
            is_bool = family(value.kind) == (DType.BOOL, True)
            arms: list[Callable[[], Value]] = [lambda: literal(is_or) if is_bool else value, rest]
            then, otherwise = arms if is_or else arms[::-1]
            return choose(self, operators.truth(self, value), then, otherwise)

        rest = partial(self._short_circuit, op, operands[1:])
        # `size or default` must not keep the None in `size`.
        splits = isinstance(first.kind, Union) and NONE_VALUE.kind in first.kind.options and is_or
        return for_each_option(self, on_option, first) if splits else on_option(first)

    def _comparisons(
        self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr]
    ) -> Value:
        is_membership = isinstance(ops[0], ast.In | ast.NotIn)
        right = self._as_tuples(rest[0]) if is_membership else self.evaluate(rest[0])
        if is_membership:
            outcome = operators.contains(self, right, left)
        elif isinstance(ops[0], ast.Is | ast.IsNot):
            outcome = operators.identical(self, left, right)
        else:
            outcome = operators.operator_on(self, _OPERATORS[type(ops[0])], left, right)
        if isinstance(ops[0], ast.NotIn | ast.IsNot):
            outcome = operators.logical_not(outcome)
        if len(ops) == 1:
            return outcome
        following = partial(self._comparisons, right, ops[1:], rest[1:])
        return self._short_circuit(ast.And(), [lambda: outcome, following])

    def _as_tuples(self, node: ast.expr, *, nested: bool = False) -> Value:
        """Evaluate a list display that nothing can change as a tuple, whose length is known."""
        if not isinstance(node, ast.List | ast.Tuple) or any(map(_is_starred, node.elts)):
            return self.evaluate(node)
        if len(node.elts) > LONGEST_SPELLED_OUT:
            return self._tuple(node.elts)
        read = partial(self._as_tuples, nested=True) if nested else self.evaluate
        return record(tuple, map(read, node.elts))

    def _tuple(self, nodes: Sequence[ast.expr]) -> Value:
        if len(nodes) > LONGEST_SPELLED_OUT:
            with suppress(ValueError):
                numbers = tuple(map(ast.literal_eval, nodes))
                if all(isinstance(each, int | float) for each in numbers):
                    return self.outside.constant(numbers)
        if not any(map(_is_starred, nodes)):
            return record(tuple, map(self.evaluate, nodes))
        whole = record(tuple, [])
        for node in nodes:
            if isinstance(node, ast.Starred):
                part = self.call(tuple, self._as_tuples(node.value))
            else:
                part = record(tuple, [self.evaluate(node)])
            whole = operators.operator_on(self, "add", whole, part)
        return whole

    def _call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        read = partial(self._as_tuples, nested=True) if is_numpy(callee) else self.evaluate
        starred = any(map(_is_starred, node.args))
        args = (
            self._tuple(node.args)
            if starred
            else record(tuple, map(self.iterable if callee.kind in _CONSUMERS else read, node.args))
        )
        if any(keyword.arg is None for keyword in node.keywords):
            raise Unsupported("`**` in a call needs a dict, which is not supported")
        named = {str(keyword.arg): read(keyword.value) for keyword in node.keywords}
        result = with_items(self, args, lambda items: calls.call(self, callee, items, named))
        result = in_order(self, result, args.items)
        self.mark_line()
        return result


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)
