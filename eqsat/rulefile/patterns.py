"""The left side of a tensor rule, as a tree of operators whose attributes are left open.

In `transpose(f(*X), p)` the root asks for any transpose, and gives its order of axes to `p`. Under
it is any elementwise function, of one, two or three tensors. Each such choice, and each member of a
family, is a `Variant` of the rule.

A pattern only proposes values for the names. The left side is then read with those values, as the
right one is, so nothing here can make a rule mean more than its text does.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, TypeAlias

from eqsat.errors import RuleError
from eqsat.ir import ELEMENTWISE, DType, Expr, FunctionDef
from eqsat.ir.functions import ALIASES, FUNCTIONS, REDUCTION_NAMES, SCAN_NAMES
from eqsat.ir.operators import COMPARISONS, CONVERSIONS, FLOAT_TESTS
from eqsat.ir.symbols import FLOAT_LITERALS
from eqsat.ir.text.reader import AST_OPERATORS
from eqsat.lazy import cached_property
from eqsat.rulefile import families
from eqsat.rulefile.attributes import IN_TENSOR_RULES, MEASURES, window_of
from eqsat.rulefile.families import Declared, Family
from eqsat.rulefile.shapes import ANY_SIZE
from eqsat.rulefile.syntax import Phrase
from eqsat.rulefile.tensor_reader import element_name, names_under
from eqsat.rulefile.views import ANY_FUNCTION, MIRRORED, Head, views

_MOST_OPERANDS = {ANY_FUNCTION: 3, "load": 4}
_OF_LAST_AXES = ("diagonal", "0", "-2", "-1")
_CHANGE_DTYPE = COMPARISONS | CONVERSIONS | FLOAT_TESTS | {"argmin", "argmax", "ldexp"}


class Leaf(NamedTuple):
    """A variable or a literal. With neither it is a size, which is not known before the match."""

    name: str | None = None
    number: float | None = None


class Operator(NamedTuple):
    """`targets` pairs the place of an attribute with its name, or with a name for each item."""

    head: Head
    operands: tuple[Pattern, ...]
    targets: tuple[tuple[int, ast.expr], ...] = ()
    tree: ast.expr | None = None
    position: int | None = None  # in the lists, if it stands under a star

    @property
    def kind(self) -> Hashable:
        return self.head.kind(len(self.operands))

    @property
    def names(self) -> list[str]:
        items = [x for _, tree in self.targets for x in getattr(tree, "elts", [tree])]
        return [x.id for x in items if isinstance(x, ast.Name)]

    @property
    def has_window(self) -> bool:
        """Whether it is `A[w]`, as opposed to a slice whose ends are written out."""
        return self.head.op == "slice" and len(self.targets) == 1

    def named(self, attrs: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        """Yield the names that the attributes of a node give a value."""
        values = attrs
        if self.head.op == "slice":  # A name may also stand for the window, or for a stop.
            window = window_of(*attrs)
            values = (*attrs, window, tuple(each.at(each.count) for each in window))
        for place, target in self.targets:
            pairs = [(target, values[place])]
            if isinstance(target, ast.Tuple | ast.List) and isinstance(values[place], tuple):
                pairs = list(zip(target.elts, values[place], strict=False))
            yield from ((name.id, value) for name, value in pairs if isinstance(name, ast.Name))


Pattern: TypeAlias = Leaf | Operator


@dataclass(frozen=True, eq=False)
class Variant:
    """One direction of a rule, with a member of each family and a length for each list.

    `patterns` are the left side and those of `has`. The dtype of a `free` name is its own.
    """

    direction: int
    patterns: tuple[Pattern, ...] = ()
    members: Mapping[str, str] = field(default_factory=dict)
    lengths: Mapping[str, int] = field(default_factory=dict)
    free: frozenset[str] = frozenset()
    subscripts: frozenset[str] = frozenset()
    dtype: DType | None = None  # if the patterns suit only one

    @cached_property
    def operators(self) -> list[Operator]:
        parts = [part for pattern in self.patterns for part in parts_of(pattern)]
        return [part for part in parts if isinstance(part, Operator)]

    @cached_property
    def attributes(self) -> frozenset[str]:
        """The names that stand for something other than a term."""
        return frozenset(name for operator in self.operators for name in operator.names)

    @cached_property
    def keeps_dtype(self) -> bool:
        """Whether floats stay as they are throughout, so that promotion adds no casts."""
        heads = [operator.head for operator in self.operators]
        changes = [h.op in _CHANGE_DTYPE or h.attrs in (("and",), ("or",)) for h in heads]
        return isinstance(self.patterns[0], Operator) and not any(changes)


def parts_of(pattern: Pattern) -> Iterator[Pattern]:
    yield pattern
    for operand in pattern.operands if isinstance(pattern, Operator) else ():
        yield from parts_of(operand)


def heads_in(pattern: Pattern, term: Expr, bound: Mapping[str, Any]) -> list[Head] | None:
    """Return the head at each operator of a pattern, in preorder, if a term is written so."""
    if isinstance(pattern, Leaf):
        is_subscript = term.op == "cast" and term.dtype is DType.INDEX
        meant = bound[pattern.name] if pattern.name else term
        return [] if meant is term or (is_subscript and meant is term.args[0]) else None
    for head, operands in views(term) if term.args else ():
        if head.kind(len(operands)) == pattern.kind:
            below = [
                heads_in(*pair, bound) for pair in zip(pattern.operands, operands, strict=True)
            ]
            if None not in below:
                return [head, *(inner for heads in below for inner in heads or ())]
    return None


def pattern_of(example: Expr) -> Pattern:
    """Return the pattern of a left side that has been typed, with all that it abbreviates."""
    if example.op == "const":
        return Leaf(number=example.value)
    if example.vars.keys() <= {ANY_SIZE.name} and not example.shape:
        return Leaf()
    if example.op == "var":
        return Leaf(example.name)
    for head, operands in views(example):
        return Operator(head, tuple(map(pattern_of, operands)))
    return Leaf()


class Abbreviation(Exception):
    """A part of a left side, the argument, stands for nodes that only typing can tell."""

    def error(self, phrases: Sequence[Phrase]) -> RuleError:
        (tree,) = self.args
        phrase = next(each for each in phrases if tree in ast.walk(each.tree))
        match tree:
            case ast.Call(ast.Name(name)) if name not in {
                *FUNCTIONS,
                *IN_TENSOR_RULES,
                *_CONSTANTS,
            }:
                return phrase.part(tree).error(f"unknown function {name}")
        return phrase.part(tree).error(
            f"a pattern with declared names or under [tensor broadcast] cannot match "
            f"`{ast.unparse(tree)}`; write it with one operator for each node"
        )


class _Form(NamedTuple):
    """A function that makes one node. `options` are the names of its attributes, in order."""

    head: Head
    arity: int = 1
    options: tuple[str | None, ...] = ()


def _forms(names: str, arity: int = 1, *options: str) -> dict[str, _Form]:
    return {name: _Form(Head(name, ()), arity, options) for name in names.split()}


_FORMS = {
    **{op: _Form(Head(op, ()), operator.arity) for op, operator in ELEMENTWISE.items()},
    **{dtype.value: _Form(Head("cast", ())) for dtype in DType},
    **_forms("diagonal diag inv cholesky det invertible"),
    **_forms("matmul kron solve", 2),
    **_forms("cast", 1, "dtype"),
    **_forms("transpose", 1, "axes"),
    **_forms("reshape broadcast_to", 1, "shape"),
    **_forms("tril triu", 1, "k"),
    **_forms("argmin argmax", 1, "axis"),
    **_forms("concatenate take", 2, "axis"),
    **_forms("update_slice", 2, "starts", "steps"),
    **_forms("ramp", 2, "lanes"),
    "broadcast": _Form(Head("broadcast_to", ()), 1, ("shape",)),
}
_FOLDS = {
    name: _Form(Head(op, (combiner,)), 1, (None, "axis"))
    for op, names in (("reduce", REDUCTION_NAMES), ("scan", SCAN_NAMES))
    for combiner, name in names.items()
}


def _node(op: str, *operands: Pattern, target: ast.expr | None = None) -> Operator:
    return Operator(Head(op, ()), operands, ((0, target),) if target else ())


_CONSTANTS: dict[str, Callable[[ast.expr], Operator]] = {
    "zeros": lambda shape: _node("broadcast_to", Leaf(number=0), target=shape),
    "ones": lambda shape: _node("broadcast_to", Leaf(number=1), target=shape),
    "eye": lambda size: _node("diag", _CONSTANTS["ones"](ast.Tuple([size]))),
    "arange": lambda size: _node(
        "cast", _node("ramp", Leaf(number=0), Leaf(number=1), target=size)
    ),
}


def variants_of(
    phrases: Sequence[Phrase],
    direction: int,
    declared: Declared,
    functions: Mapping[str, FunctionDef],
) -> Iterator[Variant]:
    """Yield the variants of a left side and its `has` patterns, or raise `Abbreviation`."""
    lists = [each for phrase in phrases if "*" in phrase.span.text for each in _lists(phrase)]
    for members in families.choices(declared):
        for counts in product(*(_lengths(operands) for operands in lists)):
            lengths = {name: n for each in counts for name, n in each.items()}
            reader = _PatternReader(declared, functions, members, lengths)
            patterns = tuple(reader.read(phrase.tree) for phrase in phrases)
            if not isinstance(patterns[0], Operator):
                raise Abbreviation(phrases[0].tree)
            free, subscripts = frozenset(reader.free | reader.subscripts), reader.subscripts
            yield Variant(direction, patterns, members, lengths, free, frozenset(subscripts))


def _lists(phrase: Phrase) -> Iterator[ast.Call | ast.Tuple]:
    """Yield the calls and subscripts that have a star among their operands."""
    for outer in ast.walk(phrase.tree):
        node = outer.slice if isinstance(outer, ast.Subscript) else outer
        if isinstance(outer, ast.Call | ast.Subscript) and isinstance(node, ast.Call | ast.Tuple):
            operands = node.args if isinstance(node, ast.Call) else node.elts
            if any(isinstance(operand, ast.Starred) for operand in operands):
                yield node


def _lengths(node: ast.Call | ast.Tuple) -> Iterator[dict[str, int]]:
    """Yield each way to give the lists among some operands a length."""
    is_call = isinstance(node, ast.Call)
    operands = node.args if isinstance(node, ast.Call) else node.elts
    stars = [operand for operand in operands if isinstance(operand, ast.Starred)]
    names = [_first_variable(star) for star in stars]
    most = _MOST_OPERANDS[ANY_FUNCTION if is_call else "load"]
    room = most - (len(operands) - len(stars))
    for total in range(len(operands) == len(stars), room + 1):
        for longer in combinations_with_replacement(names, total):
            yield {name: longer.count(name) for name in names}


def _first_variable(star: ast.Starred) -> str:
    called = {node.func for node in ast.walk(star) if isinstance(node, ast.Call)}
    functions = {node.id for node in called if isinstance(node, ast.Name)}
    for name in names_under(star):
        if name not in functions:
            return name
    raise Abbreviation(star)


class _PatternReader:
    def __init__(
        self,
        declared: Declared,
        functions: Mapping[str, FunctionDef],
        members: Mapping[str, str],
        lengths: Mapping[str, int],
    ) -> None:
        self._declared, self._functions = declared, functions
        self._members, self._lengths = members, lengths
        self._position: int | None = None
        self.free: set[str] = set()
        self.subscripts: set[str] = set()

    def read(self, tree: ast.expr) -> Pattern:
        pattern = self._read(tree)
        if isinstance(pattern, Leaf):
            return pattern
        head, operands = pattern.head, pattern.operands
        if head.op in MIRRORED:
            head, operands = Head(MIRRORED[head.op], ()), operands[::-1]
        return Operator(head, operands, pattern.targets, tree, self._position)

    def _read(self, tree: ast.expr) -> Pattern:
        match tree:
            case ast.Name(name) if name in FLOAT_LITERALS:
                return Leaf(number=FLOAT_LITERALS[name])
            case ast.Name(name):
                return self._variable(name)
            case ast.Call(ast.Name(name)):
                return self._call(self._members.get(name, name), tree)
            case ast.Constant(int() | float() as number):
                return Leaf(number=number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return Leaf(number=-number)
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                return self._operator(kind, [left, right], tree)
            case ast.UnaryOp(kind, operand):
                return self._operator(kind, [operand], tree)
            case ast.Attribute(operand, "T"):
                return _node("transpose", self.read(operand))
            case ast.Subscript(source, key):
                items = key.elts if isinstance(key, ast.Tuple) else [key]
                return self._subscript(self.read(source), items, tree)
        raise Abbreviation(tree)

    def _variable(self, name: str) -> Leaf:
        is_subscript = self._declared.get(name) == families.SUBSCRIPTS
        if name in self._lengths and self._position is not None:
            name = element_name(name, self._position)
        self.subscripts.update([name] * is_subscript)
        return Leaf(name)

    def _operator(self, kind: ast.AST, operands: list[ast.expr], tree: ast.expr) -> Pattern:
        if type(kind) not in AST_OPERATORS:
            raise Abbreviation(tree)
        patterns = list(map(self.read, operands))
        if all(isinstance(each, Leaf) and not each.name for each in patterns):
            return Leaf()
        return _node(AST_OPERATORS[type(kind)], *patterns)

    def _all(self, trees: Sequence[ast.expr]) -> tuple[Pattern, ...]:
        patterns = []
        for tree in trees:
            if not isinstance(tree, ast.Starred):
                patterns.append(self.read(tree))
                continue
            outer = self._position
            for self._position in range(self._lengths[_first_variable(tree)]):  # noqa: B020
                patterns.append(self.read(tree.value))
            self._position = outer
        return tuple(patterns)

    def _call(self, name: str, call: ast.Call) -> Pattern:
        args = call.args
        if self._declared.get(name) == families.ELEMENTWISE:
            operands = self._all(args)
            inside = [part for operand in operands for part in parts_of(operand)]
            self.free.update(part.name for part in inside if isinstance(part, Leaf) and part.name)
            return Operator(Head(ANY_FUNCTION, ()), operands, ((0, call.func),))
        if any(isinstance(arg, ast.Starred) for arg in args):
            raise Abbreviation(call)
        if name in self._functions:
            return Operator(Head("call", (self._functions[name],)), self._all(args))
        if name in MEASURES:
            return Leaf()
        if len(args) == 1 and not call.keywords:
            if name in _CONSTANTS:
                return _CONSTANTS[name](args[0])
            if name == "trace":
                return Operator(Head("reduce", ("add",)), (_node("diagonal", self.read(args[0])),))
        if name == "concatenate" and args and isinstance(args[0], ast.List | ast.Tuple):
            args = [*args[0].elts, *args[1:]] if len(args[0].elts) == 2 else []
        is_fold = name in _FOLDS and not (name in ELEMENTWISE and len(args) > 1)
        form = _FOLDS[name] if is_fold else _FORMS.get(ALIASES.get(name, name))
        if form is None or len(args) < form.arity:
            raise Abbreviation(call)
        return self._of_form(form, args, call)

    def _of_form(self, form: _Form, args: list[ast.expr], call: ast.Call) -> Operator:
        given = dict(zip(filter(None, form.options), args[form.arity :], strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        more = args[form.arity + len(form.options) :]
        has_more = more and (form.head.op, *map(ast.unparse, more)) != _OF_LAST_AXES
        needs_axis = form.head.op in ("scan", "argmin", "argmax")
        if has_more or given.keys() - {*form.options} or (needs_axis and not given):
            raise Abbreviation(call)
        targets = tuple((form.options.index(option), tree) for option, tree in given.items())
        return Operator(form.head, self._all(args[: form.arity]), targets)

    def _subscript(self, source: Pattern, items: list[ast.expr], tree: ast.expr) -> Operator:
        sorts = [self._sort_of(item) for item in items]
        if sorts == [families.WINDOWS]:
            return Operator(Head("slice", ()), (source,), ((3, items[0]),))
        if set(sorts) == {families.SUBSCRIPTS}:
            is_take = len(items) == 1 and not isinstance(items[0], ast.Starred)
            return _node("take" if is_take else "load", source, *self._all(items))
        if sorts.count(families.SUBSCRIPTS) == 1 and sorts.count(":") == len(sorts) - 1:
            return _node("take", source, self.read(items[sorts.index(families.SUBSCRIPTS)]))
        slices = [item for item in items if isinstance(item, ast.Slice)]
        if len(slices) == len(items) and set(sorts) != {":"}:
            ends = [(x.lower, x.step, x.upper) for x in slices]
            names = [
                ast.Tuple([x or ast.Constant(None) for x in each])
                for each in zip(*ends, strict=True)
            ]
            return Operator(Head("slice", ()), (source,), tuple(zip((0, 1, 4), names, strict=True)))
        if "None" in sorts and set(sorts) <= {":", "None"}:
            return _node("reshape", source)
        raise Abbreviation(tree)

    def _sort_of(self, item: ast.expr) -> Family | str | None:
        match item:
            case ast.Name(name) | ast.Starred(ast.Name(name)):
                return self._declared.get(name)
            case ast.Slice(None, None, None):
                return ":"
            case ast.Constant(value):
                return ":" if value is Ellipsis else "None" if value is None else None
        return None
