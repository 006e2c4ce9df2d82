"""Types the phrases of a rule, for one dtype and one value of each name."""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from eqsat.errors import ShapeError, TypeCheckError
from eqsat.ir import DType, Expr, FunctionDef, Shape, cast, const, convert, fold, postorder, var
from eqsat.ir.functions import FUNCTIONS
from eqsat.ir.tensors import broadcast_to
from eqsat.ir.text.reader import Functions, Lookup, Reader
from eqsat.lazy import cached_property
from eqsat.rulefile import attributes, guards
from eqsat.rulefile.domains import Domain
from eqsat.rulefile.patterns import Variant
from eqsat.rulefile.scalar_reader import ABOUT_TYPES, ScalarReader
from eqsat.rulefile.shapes import ANY_SIZE, shape_objection
from eqsat.rulefile.syntax import Phrase, Syntax, operand_of
from eqsat.rulefile.tensor_reader import TensorReader

_DTYPES = {dtype.value: dtype for dtype in DType}
_IN_TENSOR_RESULTS = {**guards.IN_RESULTS, "concatenate": attributes.joined}


class Text(NamedTuple):
    """What is needed to read a rule."""

    syntax: Syntax
    domain: Domain
    functions: Mapping[str, FunctionDef]
    words: frozenset[str] = frozenset()  # Those of `ScalarReader` that the rule uses.

    def typings(self) -> Iterator[tuple[str, Phrase]]:
        """Yield the variables to which the guard gives a type, as `dtype(y) == T` does."""
        for test in self.syntax.tests if "dtype" in self.words else ():
            match test.tree:
                case ast.Compare(left, [ast.Eq()], [right]):
                    for asked, given in ((left, right), (right, left)):
                        match asked, given:
                            case ast.Call(ast.Name("dtype"), [ast.Name(name)]), ast.Name():
                                yield name, test.part(given)

    def is_condition(self, name: str) -> bool:
        return self.syntax.has_conditions and self.syntax.kinds.get(name) is DType.BOOL

    def dtype_of_match(
        self, variant: Variant, bound: Mapping[str, Any], left: Expr
    ) -> DType | None:
        """Return the dtype that the variables share, or else the left side's, if it is claimed."""
        names = bound.keys() - variant.free - variant.attributes
        dtypes = {bound[name].dtype for name in names if not self.is_condition(name)}
        dtype = dtypes.pop() if dtypes else left.dtype
        return dtype if dtype in self.domain.dtypes and not dtypes else None


class Reading:
    """A name of a pattern that is not `bound` yet becomes a variable, with one of `shapes`."""

    def __init__(
        self,
        text: Text,
        dtype: DType,
        variant: Variant,
        bound: dict[str, Any] | None = None,
        shapes: Mapping[str, Shape] = {},
    ) -> None:
        self.text, self.dtype, self.variant = text, dtype, variant
        self.bound, self._shapes = {} if bound is None else bound, shapes
        self.source, self._target = text.syntax.sides(variant.direction)

    @cached_property
    def left(self) -> Expr:
        return self.pattern(self.source)

    @cached_property
    def present(self) -> tuple[Expr, ...]:
        return tuple(map(self.pattern, self.text.syntax.searched))

    @cached_property
    def right(self) -> Expr:
        left, _ = self.left, self.present  # These bind the names.
        phrase = self._target
        right = self._read(phrase)
        may_adapt = left.dtype is self.dtype or self._types or not phrase.variables
        if right.dtype is not left.dtype and may_adapt:
            right = _adapted(right, left.dtype)
        if right.dtype is not left.dtype:
            cause = f"the result changes the type from {left.dtype} to {right.dtype}"
            raise phrase.error(cause + _promotion_hint([left, right], self.dtype))
        if self.text.domain.broadcast:
            with suppress(ShapeError):
                right = broadcast_to(right, left.shape)
        if right.shape != left.shape:
            cause = f"the result changes the shape from {left.shape} to {right.shape}"
            raise phrase.error(cause.replace(ANY_SIZE.name, "n"))
        return right

    def require_plain_shapes(self) -> None:
        """Refuse stretched operands and stacks of matrices, unless the heading claims them."""
        domain = self.text.domain
        if not domain.tensor or domain.broadcast:
            return
        # What is inside a matched term is not the rule's concern.
        terms = {name for name, value in self.bound.items() if isinstance(value, Expr)}
        terms -= self.variant.attributes
        hidden = {name: var(name, self.bound[name].dtype, self.bound[name].shape) for name in terms}
        bare = {**self.bound, **hidden}
        same = self if bare == self.bound else Reading(self.text, self.dtype, self.variant, bare)
        if objection := shape_objection(same.left, same.right):
            raise self.source.error(objection)

    def conditions(self) -> Iterator[Expr]:
        return map(self.condition, self.text.syntax.tests)

    def condition(self, phrase: Phrase) -> Expr:
        if operand := operand_of("defined", phrase):
            if not isinstance(operand.tree, ast.Name):
                raise operand.error("defined takes one variable; for a divisor, write `y != 0`")
            return guards.defined_test(self._read(operand, unbounded=True))
        condition = self._read(phrase, unbounded=True)
        if condition.dtype is not DType.BOOL or condition.shape:
            found = "a tensor" if condition.shape else f"of type {condition.dtype}"
            raise phrase.error(f"a guard must be a condition, and this is {found}")
        return condition

    def pattern(self, phrase: Phrase, position: int | None = None) -> Expr:
        return self._phrase(phrase, self._bind, guards.IN_PATTERNS, position)

    def _bind(self, name: str) -> Any:
        if name not in self.bound:
            shape = () if guards.is_literal_name(name) else self._shapes.get(name, ())
            self.bound[name] = var(name, self._dtype_of(name), shape)
        return self.bound[name]

    @cached_property
    def _types(self) -> dict[str, DType]:
        """The types for which the names of a `for` stand."""
        members = self.variant.members.items()
        return {name: _DTYPES[member] for name, member in members if member in _DTYPES}

    @cached_property
    def _given_dtypes(self) -> dict[str, DType]:
        given = {}
        for name, phrase in self.text.typings():
            word = ast.unparse(phrase.tree)
            if (dtype := self._types.get(word) or _DTYPES.get(word)) is None:
                raise phrase.error(f"{word} is not a type; declare it, as in `for {word} in int`")
            given[name] = dtype
        return given

    def _type_named(self, name: str) -> DType:
        """Return the type of a variable, which a pattern may ask for before it has bound it."""
        if any(name in _operands(each) for each in (self.source, *self.text.syntax.searched)):
            return self._dtype_of(name)
        if name not in _DTYPES:
            raise TypeCheckError(f"{name} is neither a type nor a variable that has been matched")
        return _DTYPES[name]

    def is_excluded(self) -> bool:
        """Whether the guard fails for these types, whatever is matched."""
        _ = self.left, self.present  # These bind the names.
        tests = [test for test in self.text.syntax.tests if self._asks_about_types(test)]
        return any(self.condition(test) is const(False) for test in tests)

    def _asks_about_types(self, test: Phrase) -> bool:
        called = {name.id for name in test.called()} & self.text.words
        return bool(called & ABOUT_TYPES or test.variables.keys() & self._types.keys())

    def _dtype_of(self, name: str) -> DType:
        if name in self._given_dtypes:
            return self._given_dtypes[name]
        if self.dtype is DType.BOOL and not self.text.domain.tensor:
            return self.text.syntax.kinds.get(name, DType.BOOL)
        return DType.BOOL if self.text.is_condition(name) else self.dtype

    def _read(self, phrase: Phrase, unbounded: bool = False) -> Expr:
        """Read a result or a guard, in which every name must have been matched."""
        is_tensor = self.text.domain.tensor

        def lookup(name: str) -> Any:
            if name in self._types:
                return self._types[name]
            if name not in self.bound:
                is_reversed = phrase is self.text.syntax.left
                side = "right side (`<=>` needs it)" if is_reversed else "left side"
                use = phrase.part(phrase.variables[name])
                raise use.error(f"{name} is unbound: it is not on the {side}")
            value = self.bound[name]
            if not (unbounded and isinstance(value, Expr) and value.dtype.is_integer):
                return value
            return value if value.shape else cast(value, DType.INDEX) if is_tensor else var(name)

        extras = _IN_TENSOR_RESULTS if is_tensor else guards.IN_RESULTS
        return self._phrase(phrase, lookup, extras, is_guard=unbounded)

    def _phrase(
        self,
        phrase: Phrase,
        lookup: Lookup,
        extras: Functions,
        position: int | None = None,
        is_guard: bool = False,
    ) -> Expr:
        is_tensor, members = self.text.domain.tensor, self.variant.members.items()
        functions: dict[str, Callable[..., Any]] = {**extras, **self.text.functions}
        if is_tensor:
            functions = attributes.IN_TENSOR_RULES | attributes.constants(self.dtype) | functions
        functions |= {name: functions.get(real) or FUNCTIONS[real] for name, real in members}
        if not is_tensor:
            role = "guard" if is_guard else "pattern" if extras is guards.IN_PATTERNS else "result"
            return phrase.read(lookup, functions, self._scalar_reader(role))
        functions |= {name: f for name, f in self.bound.items() if callable(f)}
        reader = partial(
            TensorReader, lengths=self.variant.lengths, position=position, is_guard=is_guard
        )
        try:
            return phrase.read(lookup, functions, reader)
        except attributes.BeyondAxis as beyond:
            mistake = phrase.error(beyond.cause)
            is_result = phrase is self._target
            raise (attributes.BeyondAxis(*mistake.args) if is_result else mistake) from None

    def _scalar_reader(self, role: str) -> Callable[..., Reader]:
        words, types = self.text.words, self._types
        if not (words or types):
            return Reader
        return partial(ScalarReader, words=words, types=types, type_of=self._type_named, role=role)


def _operands(pattern: Phrase) -> set[str]:
    """Return the names that a pattern binds, which one that it only measures is not."""
    nodes = list(ast.walk(pattern.tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    unbound = {call.func for call in calls}
    unbound.update(x for call in calls if ast.unparse(call.func) in ABOUT_TYPES for x in call.args)
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in unbound}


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
