"""Rewrites a function's syntax tree into the smaller language that the translator reads."""

import ast
import copy
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from eqsat.frontend.source.prelude import sequences
from eqsat.frontend.source.syntax.liveness import names_assigned
from eqsat.frontend.source.table import generator
from eqsat.ir.names import with_serial

_Node = TypeVar("_Node", bound=ast.AST)
_Comprehension = ast.ListComp | ast.GeneratorExp

_REFUSED: dict[type[ast.AST], str] = {
    ast.Try: "`try`", ast.TryStar: "`try`", ast.With: "`with`", ast.Match: "`match`",
    ast.Import: "`import` inside a function", ast.ImportFrom: "`import` inside a function",
    ast.Global: "`global`", ast.Nonlocal: "`nonlocal`", ast.ClassDef: "`class`",
    ast.Yield: "`yield`", ast.YieldFrom: "`yield from`", ast.Await: "`await`",
    ast.AsyncFunctionDef: "`async def`", ast.AsyncFor: "`async for`", ast.AsyncWith: "`async with`",
    ast.Dict: "a dict", ast.DictComp: "a dict", ast.Set: "a set", ast.SetComp: "a set",
}  # fmt: skip


class Steps(ast.expr):
    """Statements, and then the value of the variable `result`: what a comprehension becomes."""

    _fields = __match_args__ = ("body", "result")
    body: list[ast.stmt]
    result: ast.Name


def _at(origin: ast.AST, node: _Node) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, origin))


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def _call(function: object, *args: ast.expr) -> ast.expr:
    return ast.Call(_constant(function), list(args), [])


def _read(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _set(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _when(test: ast.expr, *body: ast.stmt, holds: bool = True) -> ast.stmt:
    return ast.If(test if holds else ast.UnaryOp(ast.Not(), test), list(body), [])


class Desugarer:
    """`is_builtin` says whether a name means Python's own function. `refuse` does not return."""

    def __init__(
        self, is_builtin: Callable[[str], bool], refuse: Callable[[ast.AST, str], None]
    ) -> None:
        self._may_be_builtin, self._refuse = is_builtin, refuse
        self.assumed_builtins: set[str] = set()
        self._numbers = itertools.count(1)

    def rewrite(self, root: ast.AST) -> None:
        """Rewrite in place, children first, without recursion."""
        for parent in reversed(list(ast.walk(root))):
            for name, child in ast.iter_fields(parent):
                if isinstance(child, list):
                    setattr(parent, name, [n for c in child for n in self._rewritten(c, parent)])
                elif isinstance(child, ast.AST):
                    setattr(parent, name, self._rewritten(child, parent)[0])

    def check(self, root: ast.AST) -> None:
        comparisons = (node for node in ast.walk(root) if isinstance(node, ast.Compare))
        tested = [
            c.comparators[-1] for c in comparisons if isinstance(c.ops[-1], ast.In | ast.NotIn)
        ]
        refused = [n for n in ast.walk(root) if type(n) in _REFUSED]
        refused = [n for n in refused if not (isinstance(n, ast.Set) and n in tested)]
        if refused:
            first = min(refused, key=lambda node: getattr(node, "lineno", 0))
            what = _REFUSED[type(first)]
            advice = ". Use tuples, lists or arrays" * (what in ("a dict", "a set"))
            self._refuse(first, f"{what} is not supported in a scripted function{advice}")

    def _is_builtin(self, name: str) -> bool:
        if self._may_be_builtin(name):
            self.assumed_builtins.add(name)
        return name in self.assumed_builtins

    def _hidden(self, stem: str) -> str:
        return with_serial(stem, next(self._numbers))

    def _rewritten(self, node: Any, parent: ast.AST) -> list[Any]:
        match node:
            case ast.Set(items):
                return [_at(node, ast.Tuple(items, ast.Load()))]
            case ast.AnnAssign(target, _, value):
                return [_at(node, ast.Assign([target], value) if value else ast.Pass())]
            case ast.Assert() if not __debug__:
                return [_at(node, ast.Pass())]
            case ast.Assert(test, message):
                error = _call(AssertionError, *[message] if message else [])
                return [_at(node, _when(test, ast.Raise(error), holds=False))]
            case ast.For(target, ast.GeneratorExp() as source, body) if self._fuses(node):
                self._hide_targets(source)
                inner = [ast.Assign([target], source.elt), *body]
                loop = _nested(source.generators, inner, [])
                loop.orelse = node.orelse
                return [_at(node, stmt) for stmt in self._loop(loop)]
            case ast.For() | ast.While():
                return [_at(node, stmt) for stmt in self._loop(node)]
            case ast.Call(ast.Name("next"), [ast.GeneratorExp() as source, *default]) if (
                self._fuses(node)
            ):
                return [self._first(source, default)]
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as source], []) if self._fuses(node):
                return [self._comprehension(source, name)]
            case ast.GeneratorExp() if self._fuses(parent):
                return [node]
            case ast.GeneratorExp() if not self._takes_all(parent):
                return [self._generator(node)]
            case ast.ListComp() | ast.GeneratorExp():
                return [self._comprehension(node, "list")]
        return [node]

    def _fuses(self, node: ast.AST) -> bool:
        """These take a generator's elements one by one, with no list, and may stop early."""
        match node:
            case ast.Call(ast.Name("sum" | "any" | "all" as name), [ast.GeneratorExp()], []):
                return self._is_builtin(name)
            case ast.Call(ast.Name("next"), [ast.GeneratorExp(), *default], []):
                return self._is_builtin("next") and len(default) < 2
            case ast.For(_, ast.GeneratorExp(_, [_])):
                return True
        return False

    def _takes_all(self, node: ast.AST) -> bool:
        """These do nothing until they have all of a generator's elements, so a list will do."""
        match node:
            case ast.Call(ast.Name("list" | "tuple" | "sorted" as name), [ast.GeneratorExp()]):
                return self._is_builtin(name) and (name == "sorted" or not node.keywords)
            case ast.Call(ast.Name("min" | "max" as name), [ast.GeneratorExp()], []):
                return self._is_builtin(name)
        return isinstance(node, ast.Starred)

    def _generator(self, node: ast.GeneratorExp) -> ast.expr:
        """Map a function over each iterable. Inside a further `for`, it gives a generator.

        With an `if`, it gives its result in a tuple, or None.
        """
        for each in ast.walk(node):
            if isinstance(each, ast.NamedExpr):
                self._refuse(each, "`:=` is not supported in a generator that is kept for later")
        value = node.elt
        for clause in reversed(node.generators):
            item, result = self._hidden("item"), self._hidden("element")
            body = [_set(result, ast.Tuple([value], ast.Load()) if clause.ifs else value)]
            for test in reversed(clause.ifs):
                body = [_when(test, *body)]
            body = [ast.Assign([clause.target], _read(item)), _set(result, _constant(None)), *body]
            parameters = ast.arguments([], [ast.arg(item)], None, [], [], None, [])
            function = ast.Lambda(parameters, _steps(node, body, result))
            flags = map(_constant, (bool(clause.ifs), value is not node.elt))
            value = _call(generator, function, clause.iter, *flags)
        return _at(node, value)

    def _loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        after: list[ast.stmt] = []
        if loop.orelse:
            flag = self._hidden("finished")
            _before_breaks(loop.body, _set(flag, ast.Constant(False)))
            before, after = [_set(flag, ast.Constant(True))], [_when(_read(flag), *loop.orelse)]
            loop.orelse = []
        if isinstance(loop, ast.While):
            if not (isinstance(loop.test, ast.Constant) and loop.test.value):
                loop.body.insert(0, _at(loop.test, _when(loop.test, ast.Break(), holds=False)))
            loop.test = ast.Constant(True)
        return [*before, loop, *after]

    def _comprehension(self, node: _Comprehension, consumer: str) -> Steps:
        self._hide_targets(node)
        if consumer == "sum" and sequences.SUM_IS_COMPENSATED:
            return self._compensated_sum(node)
        result = self._hidden("items" if consumer == "list" else consumer)
        start, body = _accumulation(consumer, result, node.elt)
        stop = _when(_read(result), ast.Break(), holds=consumer == "any")
        loop = _nested(node.generators, body, [stop] if consumer in ("any", "all") else [])
        return _steps(node, [_set(result, start), loop], result)

    def _compensated_sum(self, node: _Comprehension) -> Steps:
        names = total, error = self._hidden("sum"), self._hidden("error")
        both = ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
        add = ast.Assign([both], _call(sequences.add_compensated, *map(_read, names), node.elt))
        finish = _set(total, _call(sequences.with_error, *map(_read, names)))
        start = [_set(total, _constant(0)), _set(error, _constant(0.0))]
        return _steps(node, [*start, _nested(node.generators, [add], []), finish], total)

    def _first(self, node: ast.GeneratorExp, default: list[ast.expr]) -> Steps:
        self._hide_targets(node)
        result, found = self._hidden("next"), self._hidden("found")
        take = [_set(result, node.elt), _set(found, ast.Constant(True)), ast.Break()]
        body = [_set(result, each) for each in default] + [_set(found, ast.Constant(False))]
        body.append(_nested(node.generators, take, [_when(_read(found), ast.Break())]))
        if not default:
            exhausted = ast.Raise(_constant(StopIteration))
            body += [_when(_read(found), exhausted, holds=False), _set(result, _read(result))]
        return _steps(node, body, result)

    def _hide_targets(self, node: _Comprehension) -> None:
        """A comprehension's variables are its own, except in its first iterable."""
        targets = names_assigned(clause.target for clause in node.generators)
        renamed = {name: self._hidden(name) for name in targets}
        outside = set(ast.walk(node.generators[0].iter))
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and each not in outside:
                each.id = renamed.get(each.id, each.id)
            elif isinstance(each, ast.arg) and each not in outside:
                each.arg = renamed.get(each.arg, each.arg)


def _steps(origin: ast.AST, body: list[ast.stmt], result: str) -> Steps:
    steps = Steps()
    steps.body, steps.result = body, _read(result)
    return _at(origin, steps)


def _nested(
    generators: list[ast.comprehension], body: list[ast.stmt], after_inner: list[ast.stmt]
) -> ast.For:
    """Put a body in a comprehension's loops and tests. `after_inner` follows each inner loop."""
    for clause in reversed(generators):
        for test in reversed(clause.ifs):
            body = [_when(test, *body)]
        loop = ast.For(clause.target, clause.iter, body, [])
        body = [loop, *copy.deepcopy(after_inner)]
    return loop


def _accumulation(consumer: str, result: str, element: ast.expr) -> tuple[ast.expr, list[ast.stmt]]:
    """Return the first value of the result, and what to do with each element."""
    if consumer == "list":
        append = ast.Attribute(_read(result), "append", ast.Load())
        return ast.List([], ast.Load()), [ast.Expr(ast.Call(append, [element], []))]
    if consumer == "sum":
        return ast.Constant(0), [_set(result, ast.BinOp(_read(result), ast.Add(), element))]
    decides = consumer == "any"
    decided = _when(element, _set(result, ast.Constant(decides)), ast.Break(), holds=decides)
    return ast.Constant(not decides), [decided]


def _before_breaks(body: list[ast.stmt], extra: ast.stmt) -> None:
    """Put a statement in front of each `break` that leaves the loop with this body."""
    for position, stmt in reversed(list(enumerate(body))):
        if isinstance(stmt, ast.Break):
            body.insert(position, extra)
        elif isinstance(stmt, ast.If):
            _before_breaks(stmt.body, extra)
            _before_breaks(stmt.orelse, extra)
