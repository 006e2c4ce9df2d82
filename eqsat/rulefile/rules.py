"""Rules as values. A rule is parsed, and typed for a dtype, only when someone asks for that."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from eqsat.errors import Place, RuleError
from eqsat.ir import DType, Expr, FunctionDef, Shape, const, convert, fold, postorder, var
from eqsat.rulefile import guards
from eqsat.rulefile.domains import Domain
from eqsat.rulefile.scanner import Span
from eqsat.rulefile.shapes import ANY_SIZE, check_shapes, shape_objection, trial_shapes
from eqsat.rulefile.syntax import Phrase, Syntax

Shapes = Mapping[str, Shape]

_RESERVED_VARIABLES = ("_", ANY_SIZE.name)


@dataclass(frozen=True)
class Rewrite:
    """One direction of a rule, typed for one dtype. Its pattern variables are `var` nodes.

    It applies where each of `conditions` holds and each pattern in `present` has a match. In
    conditions, a fixed-width integer variable appears as the index variable of the same name.
    """

    rule: Rule
    dtype: DType
    left: Expr
    right: Expr
    conditions: tuple[Expr, ...] = ()
    present: tuple[Expr, ...] = ()

    @property
    def name(self) -> str:
        return self.rule.name


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A named rule, for every dtype of its domain. `parts` are its left, right and guard."""

    name: str
    domain: Domain
    both_ways: bool
    span: Span
    parts: tuple[Span, Span, Span | None]
    functions: Mapping[str, FunctionDef]
    _typed: dict[DType, tuple[Rewrite, ...]] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<rule [{self.domain.name}] {self.text}>"

    @property
    def place(self) -> Place:
        return self.span.place()

    @property
    def text(self) -> str:
        """The rule as it was written, on one line."""
        return " ".join(self.span.text.split())

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax.parse(self.name, *self.parts)

    def rewrites(self, dtype: DType, shapes: Shapes | None = None) -> tuple[Rewrite, ...]:
        """Return the rule's directions for a dtype, or raise RuleError if it is ill-typed.

        There are none if no term of that dtype can match, as with `x * -1` for uint8. A tensor
        rule is typed for the given `shapes` of its variables, or else for squares.
        """
        if shapes is not None:
            return self._directions(dtype, shapes)
        if dtype not in self._typed:
            typed = self._tensor_directions if self.domain.tensor else self._scalar_directions
            self._typed[dtype] = typed(dtype)
        return self._typed[dtype]

    def validate(self) -> None:
        """Raise RuleError unless the rule is well typed, and says what it seems to say."""
        for phrase in (self.syntax.left, self.syntax.right, *self.syntax.guard):
            for name in filter(phrase.variables.__contains__, _RESERVED_VARIABLES):
                cause = f"the name {name} is reserved; a pattern has no wildcard, only variables"
                raise phrase.part(phrase.variables[name]).error(cause)
        typed = [rewrite for dtype in self.domain.dtypes for rewrite in self.rewrites(dtype)]
        for rewrite in typed[:1]:
            for phrase, term in (
                (self.syntax.left, rewrite.left),
                (self.syntax.right, rewrite.right),
            ):
                check_shapes(phrase, term, self.domain.tensor, self.functions)

    def _scalar_directions(self, dtype: DType) -> tuple[Rewrite, ...]:
        try:
            return self._directions(dtype, {})
        except RuleError:
            if dtype.is_integer and not self._left_fits(dtype, {}):
                siblings = [other for other in self.domain.dtypes if other.is_integer]
                if any(self._left_fits(other, {}) for other in siblings):
                    return ()
            raise

    def _tensor_directions(self, dtype: DType) -> tuple[Rewrite, ...]:
        """A tensor rule skips a dtype that it does not suit, as `A + A => A * 2` does bool."""
        try:
            return self._directions_on_squares(dtype)
        except RuleError:
            for other in self.domain.dtypes:
                with suppress(RuleError):
                    self._directions_on_squares(other)
                    return ()
            raise

    def _directions_on_squares(self, dtype: DType) -> tuple[Rewrite, ...]:
        names = [*self.syntax.left.variables | self.syntax.right.variables]
        trials = list(trial_shapes(names))
        mistakes = []
        for shapes in [each for each in trials if self._left_fits(dtype, each)] or trials[:1]:
            try:
                return self._directions(dtype, shapes)
            except RuleError as mistake:
                mistakes.append(mistake)
        raise mistakes[0]

    def _left_fits(self, dtype: DType, shapes: Shapes) -> bool:
        left = self.syntax.left
        try:
            _Typing(self, dtype, shapes).pattern(left)
        except RuleError:
            return False
        return True

    def _directions(self, dtype: DType, shapes: Shapes) -> tuple[Rewrite, ...]:
        left, right = self.syntax.left, self.syntax.right
        pairs = [(left, right), (right, left)] if self.both_ways else [(left, right)]
        return tuple(_Typing(self, dtype, shapes).rewrite(*pair) for pair in pairs)


class _Typing:
    """Reads one direction of a rule, with its variables given one dtype."""

    def __init__(self, rule: Rule, dtype: DType, shapes: Shapes) -> None:
        self.rule, self.dtype, self.shapes = rule, dtype, shapes
        self._matched: dict[str, Expr] = {}

    def rewrite(self, source: Phrase, target: Phrase) -> Rewrite:
        guard = self.rule.syntax.guard
        searched = {part: inner for part in guard if (inner := _operand_of("has", part))}
        tests = [part for part in guard if part not in searched]
        left, present = self.pattern(source), tuple(map(self.pattern, searched.values()))
        right = self._result(target, left)
        if self.rule.domain.tensor and (objection := shape_objection(left, right)):
            raise source.error(objection)
        conditions = tuple(map(self._condition, tests))
        return Rewrite(self.rule, self.dtype, left, right, conditions, present)

    def pattern(self, phrase: Phrase) -> Expr:
        return phrase.read(self._bind, {**guards.IN_PATTERNS, **self.rule.functions})

    def _bind(self, name: str) -> Expr:
        if name not in self._matched:
            shape = () if guards.is_literal_name(name) else self.shapes.get(name, ())
            self._matched[name] = var(name, self._dtype_of(name), shape)
        return self._matched[name]

    def _dtype_of(self, name: str) -> DType:
        syntax = self.rule.syntax
        if self.dtype is DType.BOOL and not self.rule.domain.tensor:
            return syntax.kinds.get(name, DType.BOOL)
        is_condition = syntax.has_conditions and syntax.kinds.get(name) is DType.BOOL
        return DType.BOOL if is_condition else self.dtype

    def _read(self, phrase: Phrase, unbounded: bool = False) -> Expr:
        """Read a result or a guard, in which every name must have been matched."""

        def lookup(name: str) -> Expr:
            if name not in self._matched:
                is_reversed = phrase is self.rule.syntax.left
                side = "right side (`<=>` needs it)" if is_reversed else "left side"
                use = phrase.part(phrase.variables[name])
                raise use.error(f"{name} is unbound: it is not on the {side}")
            matched = self._matched[name]
            widens = unbounded and matched.dtype.is_integer
            return var(name, shape=matched.shape) if widens else matched

        return phrase.read(lookup, {**guards.IN_RESULTS, **self.rule.functions})

    def _result(self, phrase: Phrase, left: Expr) -> Expr:
        right = self._read(phrase)
        if right.dtype is not left.dtype and (left.dtype is self.dtype or not phrase.variables):
            right = _adapted(right, left.dtype)
        if right.dtype is not left.dtype:
            cause = f"the result changes the type from {left.dtype} to {right.dtype}"
            raise phrase.error(cause + _promotion_hint([left, right], self.dtype))
        if right.shape != left.shape:
            cause = f"the result changes the shape from {left.shape} to {right.shape}"
            raise phrase.error(cause.replace(ANY_SIZE.name, "n"))
        return right

    def _condition(self, phrase: Phrase) -> Expr:
        if operand := _operand_of("defined", phrase):
            if not isinstance(operand.tree, ast.Name):
                raise operand.error("defined takes one variable; for a divisor, write `y != 0`")
            return guards.defined_test(self._read(operand, unbounded=True))
        condition = self._read(phrase, unbounded=True)
        if condition.dtype is not DType.BOOL or condition.shape:
            found = "a tensor" if condition.shape else f"of type {condition.dtype}"
            raise phrase.error(f"a guard must be a condition, and this is {found}")
        return condition


def _operand_of(function: str, phrase: Phrase) -> Phrase | None:
    match phrase.tree:
        case ast.Call(ast.Name(name), [operand], []) if name == function:
            return phrase.part(operand)
    return None


def _promotion_hint(sides: list[Expr], dtype: DType) -> str:
    """As in NumPy, `log(2)` is a float64 and widens what it meets, whereas its value does not."""
    for node in reversed(postorder(sides)):
        is_wider = node.dtype is DType.FLOAT64 and dtype is not node.dtype and not node.weak
        if is_wider and not node.vars and (number := node.rewrite(fold)).op == "const":
            return f", since {node} is a float64; write {number.value!r}"
    return ""


def _adapted(result: Expr, dtype: DType) -> Expr:
    """Give a Python number the dtype of the term that it replaces."""
    if result.dtype is DType.INDEX and dtype.is_integer and result.op == "const":
        fits = -(1 << dtype.bits - 1) <= result.value <= dtype.limits[1]  # so -1 is all ones
        return const(dtype.wrap(result.value), dtype) if fits else result
    suits = dtype.is_float or (dtype.is_integer and result.dtype is DType.INDEX)
    is_number = result.weak and result.dtype is not DType.BOOL
    return convert(result, dtype) if is_number and suits else result


class RuleSet:
    """The rules of a file, in order, and the functions that it declares."""

    def __init__(self, rules: Iterable[Rule], functions: Mapping[str, FunctionDef]) -> None:
        self.rules, self.functions = tuple(rules), dict(functions)
        self._rewrites: dict[tuple[DType, bool], tuple[Rewrite, ...]] = {}

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        return f"<RuleSet of {len(self.rules)} rules and {len(self.functions)} functions>"

    def rewrites(self, dtype: DType, fastmath: bool = False) -> tuple[Rewrite, ...]:
        """Return every rewrite for a dtype, those of tensor rules aside."""
        if (dtype, fastmath) not in self._rewrites:
            self._rewrites[dtype, fastmath] = tuple(
                rewrite
                for rule in self.rules
                if dtype in rule.domain.dtypes and not rule.domain.tensor
                if fastmath or not rule.domain.fastmath
                for rewrite in rule.rewrites(dtype)
            )
        return self._rewrites[dtype, fastmath]
