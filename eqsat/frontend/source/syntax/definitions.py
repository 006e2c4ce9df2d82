"""Finds a Python function's source, and holds what the translator needs to know about it."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import warnings
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import NoReturn

from eqsat.errors import ParseError, Place
from eqsat.frontend.source import prelude
from eqsat.frontend.source.errors import ScriptError
from eqsat.frontend.source.syntax.desugar import Desugarer, Steps
from eqsat.frontend.source.syntax.liveness import Liveness, names_assigned, names_read
from eqsat.ir.text.source import Source
from eqsat.locks import PARSER_LOCK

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
        filename, line = self.function.__code__.co_filename, getattr(node, "lineno", 1)
        text = linecache.getline(filename, line)
        column = len(text.encode()[: getattr(node, "col_offset", 0)].decode(errors="ignore"))
        return Place(filename, line, column + 1, text)

    def refuse(self, node: ast.AST, cause: str) -> NoReturn:
        raise ScriptError(cause, self.place(node))


def definition_of(function: FunctionType) -> Definition:
    _check_unedited(function)
    definition = Definition(_tree_of(function.__code__), function)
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


def _check_unedited(function: FunctionType) -> None:
    """Refuse to compile a later text of the file in place of the code that Python runs."""
    # Other loaders, such as pytest's, may rewrite the code.
    if type(function.__globals__.get("__loader__")) is not SourceFileLoader or prelude.holds(
        function
    ):
        return
    code = function.__code__
    linecache.checkcache(code.co_filename)
    is_its_own_file = code.co_filename == function.__globals__.get("__file__")
    text = "".join(linecache.getlines(code.co_filename)) if is_its_own_file else ""
    if text and _essence(code) not in _essences_in(text):
        cause = f"the file has changed since {code.co_name} was defined. Reload its module"
        raise ScriptError(cause, Place(code.co_filename, code.co_firstlineno, 1))


def _essence(code: CodeType) -> Hashable:
    # A folded NaN would equal no other.
    constants = tuple(
        _essence(c) if isinstance(c, CodeType) else "nan" if "nan" in repr(c) else c
        for c in code.co_consts
    )
    return code.co_firstlineno, code.co_code, code.co_names, constants


@lru_cache(maxsize=8)
def _essences_in(text: str) -> set[Hashable]:
    try:
        with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
            codes = [compile(text, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return set()
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return set(map(_essence, codes))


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
    if isinstance(found := candidates[-1], ast.AsyncFunctionDef):
        raise ScriptError("`async def` is not supported in a scripted function", where)
    return found


def _parsed(code: CodeType) -> list[ast.stmt]:
    """Parse the lines of a definition where they stand, so that every position stays true."""
    if code.co_name == "<lambda>":  # It may start or end in the middle of a statement.
        return Source("".join(inspect.findsource(code)[0]), code.co_filename, dedent=False).parse()
    lines, first = inspect.getsourcelines(code)
    opening = "if True:\n" if lines[0][:1].isspace() else "\n"
    (tree,) = Source(opening + "".join(lines), code.co_filename, dedent=False).parse()[:1]
    return [ast.increment_lineno(tree, first - 2)]


def _defines(node: Tree | ast.AsyncFunctionDef, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(each.lineno for each in [node, *node.decorator_list])
        return node.name == code.co_name and first == code.co_firstlineno
    body = node.body
    spans = [span for span in code.co_positions() if span[2] != span[3] and None not in span]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = all(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans)
    return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno and inside
