"""Finds a Python function's source, and holds what the translator needs to know about it."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import NoReturn

from eqsat.errors import ParseError, Place
from eqsat.frontend.source.errors import ScriptError
from eqsat.frontend.source.syntax.desugar import Desugarer, Steps
from eqsat.frontend.source.syntax.liveness import Liveness, names_assigned, names_read
from eqsat.frontend.source.syntax.origins import code_in_file, file_of, lambda_among
from eqsat.ir.text.source import SourceText
from eqsat.lazy import cached_property

Tree = ast.FunctionDef | ast.Lambda


@dataclass(eq=False)
class Definition:
    """A `def` or a `lambda`. `function` is the outermost one, which has the globals."""

    tree: Tree
    function: FunctionType
    outer: Definition | None = None
    assumed_builtins: Collection[str] = ()  # those whose calls have been desugared

    def __post_init__(self) -> None:
        self._nested: dict[Tree, Definition] = {}

    @property
    def name(self) -> str:
        return getattr(self.tree, "name", "anonymous")

    @cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.tree, ast.FunctionDef):
            return self.tree.body
        return [ast.copy_location(ast.Return(self.tree.body), self.tree.body)]

    @cached_property
    def parameters(self) -> list[str]:
        args = self.tree.args
        listed = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
        return [arg.arg for arg in listed if arg]

    @cached_property
    def locals(self) -> frozenset[str]:
        return frozenset([*self.parameters, *names_assigned(self.body)])

    @cached_property
    def free_variables(self) -> list[str]:
        """The variables of enclosing scripted functions that this one reads."""
        outer, visible = self.outer, set[str]()
        while outer:
            visible, outer = visible | outer.locals, outer.outer
        read = frozenset().union(*map(names_read, self.body))
        return sorted((read & visible) - self.locals)

    @cached_property
    def liveness(self) -> Liveness:
        nodes = [node for stmt in self.body for node in ast.walk(stmt)]
        nested = [self.nested(node) for node in nodes if isinstance(node, Tree)]
        liveness = Liveness(frozenset(name for each in nested for name in each.free_variables))
        liveness.analyse(self.body)
        for steps in (node for node in nodes if isinstance(node, Steps)):
            escaping = [n.target.id for n in ast.walk(steps) if isinstance(n, ast.NamedExpr)]
            liveness.analyse(steps.body, frozenset([steps.result.id, *escaping]))
        return liveness

    @property
    def defaults(self) -> list[ast.expr]:
        return [*self.tree.args.defaults, *filter(None, self.tree.args.kw_defaults)]

    def signature(self, defaults: Sequence[object]) -> inspect.Signature:
        """Return the parameters of a nested function, given the values of its `defaults`."""
        args, kinds, values = self.tree.args, inspect.Parameter, iter(defaults)
        first_default = len(args.posonlyargs) + len(args.args) - len(args.defaults)
        listed = [
            *((arg, kinds.POSITIONAL_ONLY) for arg in args.posonlyargs),
            *((arg, kinds.POSITIONAL_OR_KEYWORD) for arg in args.args),
        ]
        optional = [arg for arg, _ in listed[first_default:]]
        optional += [
            arg for arg, value in zip(args.kwonlyargs, args.kw_defaults, strict=True) if value
        ]
        others = [
            (args.vararg, kinds.VAR_POSITIONAL),
            *((arg, kinds.KEYWORD_ONLY) for arg in args.kwonlyargs),
            (args.kwarg, kinds.VAR_KEYWORD),
        ]
        return inspect.Signature(
            [
                kinds(arg.arg, kind, default=next(values) if arg in optional else kinds.empty)
                for arg, kind in [*listed, *others]
                if arg
            ]
        )

    def is_local(self, name: str) -> bool:
        return name in self.locals or name in self.free_variables

    def owner_of(self, name: str) -> Definition | None:
        """Return the function, this or one around it, that has a variable of this name."""
        return self if name in self.locals else self.outer and self.outer.owner_of(name)

    def nested(self, tree: Tree) -> Definition:
        return self._nested.setdefault(tree, Definition(tree, self.function, self))

    def place(self, node: ast.AST) -> Place:
        filename, line = file_of(self.function), getattr(node, "lineno", 1)
        text = linecache.getline(filename, line)
        column = len(text.encode()[: getattr(node, "col_offset", 0)].decode(errors="ignore"))
        return Place(filename, line, column + 1, text)

    def refuse(self, node: ast.AST, cause: str) -> NoReturn:
        raise ScriptError(cause, self.place(node))


def definition_of(function: FunctionType) -> Definition:
    definition = Definition(_tree_of(code_in_file(function)), function)
    scopes = [Definition(n, function) for n in ast.walk(definition.tree) if isinstance(n, Tree)]
    shadowed = {*function.__code__.co_freevars, *function.__globals__}
    shadowed.update(*(scope.locals for scope in scopes))
    desugarer = Desugarer(
        lambda name: name not in shadowed and hasattr(builtins, name), definition.refuse
    )
    if isinstance(definition.tree, ast.FunctionDef):
        definition.tree.decorator_list = []
    desugarer.check(definition.tree)
    desugarer.rewrite(definition.tree)
    return Definition(definition.tree, function, assumed_builtins=desugarer.assumed_builtins)


def _tree_of(code: CodeType) -> Tree:
    where = Place(code.co_filename, code.co_firstlineno, 1)
    try:
        trees = _parsed(code)
    except (OSError, ParseError):
        trees = []
    candidates = [
        node
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, Tree | ast.AsyncFunctionDef) and _defines(node, code)
    ]
    if not candidates:
        cause = f"the source of {code.co_name} is not available. Define it in a file or a notebook"
        raise ScriptError(cause, where)
    lambdas = [node for node in candidates if isinstance(node, ast.Lambda)]
    found = lambda_among(lambdas, code) if len(lambdas) > 1 else candidates[-1]
    if found is None:
        raise ScriptError("this lambda cannot be told from the others on its line", where)
    if isinstance(found, ast.AsyncFunctionDef):
        raise ScriptError("`async def` is not supported in a scripted function", where)
    return found


def _parsed(code: CodeType) -> list[ast.stmt]:
    """Parse the lines of a definition where they stand, so that every position stays true."""
    if code.co_name == "<lambda>":  # It may start or end in the middle of a statement.
        return SourceText(
            "".join(inspect.findsource(code)[0]), code.co_filename, dedent=False
        ).parse()
    lines, first = inspect.getsourcelines(code)
    opening = "if True:\n" if lines[0][:1].isspace() else "\n"
    (tree,) = SourceText(opening + "".join(lines), code.co_filename, dedent=False).parse()[:1]
    return [ast.increment_lineno(tree, first - 2)]


def _defines(node: Tree | ast.AsyncFunctionDef, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(each.lineno for each in [node, *node.decorator_list])
        return node.name == code.co_name and first == code.co_firstlineno
    return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno
