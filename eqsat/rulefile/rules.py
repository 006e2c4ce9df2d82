"""Rules as values. A rule is parsed, and typed for a dtype, only when someone asks for that."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from eqsat.errors import LimitError, Place, RuleError
from eqsat.ir import DType, Expr, FunctionDef, Shape, const, postorder
from eqsat.lazy import cached_property
from eqsat.rulefile.attributes import BeyondAxis
from eqsat.rulefile.domains import Domain
from eqsat.rulefile.families import Declared, choices
from eqsat.rulefile.patterns import Abbreviation, Variant, pattern_of, variants_of
from eqsat.rulefile.reading import Reading, Text
from eqsat.rulefile.samples import Sampler, Scale, sizes_near
from eqsat.rulefile.scalar_reader import ABOUT_TYPES, WORDS
from eqsat.rulefile.scanner import Span
from eqsat.rulefile.shapes import ANY_SIZE, check_shapes, trial_shapes
from eqsat.rulefile.syntax import Phrase, Syntax, asks_for_form
from eqsat.rulefile.triggers import Triggers, triggers_of

Shapes = Mapping[str, Shape]

MAX_VARIANTS = 200
_RESERVED_VARIABLES = ("_", ANY_SIZE.name)
_EXAMPLE_TRIALS = 300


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
    variant: Variant = field(default=Variant(0), compare=False)

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def choice(self) -> str:
        """Which members of its families, and which direction, if there is anything to say."""
        reverse = ["from right to left"] * self.variant.direction
        return " ".join([*filter(None, [_with_members(self.variant.members)]), *reverse])


def _with_members(members: Mapping[str, str]) -> str:
    listed = " and ".join(f"{name} = {member}" for name, member in members.items())
    return listed and f"with {listed}"


def _is_an_equation(rewrite: Rewrite) -> bool:
    sides = postorder([rewrite.left, rewrite.right])
    return (
        not rewrite.present
        and all(node.op != "call" for node in [*sides, *postorder(rewrite.conditions)])
        and all(node.dtype is rewrite.dtype and not node.shape for node in sides)
        and all(math.isfinite(node.value) for node in sides if node.op == "const")
    )


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A named rule, for every dtype of its domain. `parts` are its left, right and guard.

    `declared` has those of its names that a `for` has declared.
    """

    name: str
    domain: Domain
    both_ways: bool
    span: Span
    parts: tuple[Span, Span, Span | None]
    functions: Mapping[str, FunctionDef]
    declared: Declared
    _typed: dict[DType, tuple[Rewrite, ...]] = field(default_factory=dict, init=False)
    _typed_variants: dict[DType, tuple[Variant, ...]] = field(default_factory=dict, init=False)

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
    def content(self) -> tuple[object, ...]:
        """Plain values that say all that the rule claims, whatever its name and its file."""
        texts = tuple(part and part.text.strip() for part in self.parts)
        words = dict.fromkeys(re.findall(r"\w+", f"{texts} {self.declared}"))
        functions = tuple(self.functions[word] for word in words if word in self.functions)
        return self.domain.name, self.both_ways, texts, repr(self.declared), functions

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax.parse(self.name, *self.parts)

    def rewrites(self, dtype: DType, shapes: Shapes | None = None) -> tuple[Rewrite, ...]:
        """Return the rule's directions for a dtype, or raise RuleError if it is ill-typed.

        There are none if no term of that dtype can match, as with `x * -1` for uint8. A tensor
        rule is typed for the given `shapes` of its variables, or else for an example.
        """
        if shapes is not None:
            return self._directions(dtype, shapes)
        if dtype not in self._typed:
            typed = self._tensor_directions if self.domain.tensor else self._scalar_directions
            self._typed[dtype] = typed(dtype)
        return self._typed[dtype]

    @cached_property
    def example(self) -> tuple[Rewrite, ...]:
        """The directions for one dtype. Sums widen narrow integers, so those are tried last."""
        dtypes = sorted(self.domain.dtypes, key=lambda dtype: dtype.is_integer and dtype.bits < 64)
        return next(filter(None, map(self.rewrites, dtypes)), ())

    @cached_property
    def triggers(self) -> Triggers:
        """The operators without which a tensor rule has no match."""
        sides = self.parts[: 1 + self.both_ways]
        each = [triggers_of(side.text, self.declared, self.functions) for side in sides if side]
        return each[0] & each[-1]

    def variants(self, dtype: DType) -> tuple[Variant, ...]:
        """Return what a tensor rule matches. Typing is slow, so the syntax says it if it can."""
        written = self._written_variants
        if self.is_open or (written and dtype.is_float and written[0].keeps_dtype):
            return written
        if dtype not in self._typed_variants:
            self._typed_variants[dtype] = tuple(
                Variant(k, tuple(map(pattern_of, (each.left, *each.present))), dtype=dtype)
                for k, each in enumerate(self.rewrites(dtype))
            )
        return self._typed_variants[dtype]

    def reading(self, variant: Variant, bound: dict[str, Any], matched: Expr) -> Reading | None:
        """Return a tensor rule for the values that a match gave its names, if their dtypes suit."""
        dtype = self._text.dtype_of_match(variant, bound, matched)
        return None if dtype is None else Reading(self._text, dtype, variant, bound)

    @cached_property
    def has_bounds(self) -> bool:
        phrases = (self.syntax.left, self.syntax.right, *self.syntax.guard)
        return any(name.id in ("lo", "hi") for phrase in phrases for name in phrase.called())

    @cached_property
    def speaks_of_types(self) -> bool:
        """Whether it may say something else for each dtype of its heading, even over the reals."""
        phrases = (self.syntax.left, self.syntax.right, *self.syntax.guard)
        return any(name.id in ABOUT_TYPES for phrase in phrases for name in phrase.called())

    @cached_property
    def numbers(self) -> tuple[Any, ...]:
        """The numbers in the text, with the values of arithmetic on them, such as `2 ** 12`."""
        phrases = (self.syntax.left, self.syntax.right, *self.syntax.guard)
        return tuple(dict.fromkeys(number for each in phrases for number in each.numbers()))

    @cached_property
    def long_sizes(self) -> tuple[int, ...]:
        """The sizes at which a tensor rule may change its behaviour, to judge by its numbers."""
        return sizes_near(self.numbers)

    def sample(
        self, dtype: DType, variant: Variant, rng: random.Random, scale: Scale
    ) -> Rewrite | None:
        """Type a tensor rule for random ranks, sizes and axes, or raise RuleError.

        There is no instance if they fail the guard. Its parts that ask how a term is written are
        left out, as the values do not depend on that.
        """
        reading = Sampler(self._text, dtype, variant, rng, scale).draw()
        tests = [test for test in self.syntax.tests if not asks_for_form(test)]
        if any(reading.condition(test) is const(False) for test in tests):
            return None
        try:
            return self._rewrite(reading, tests)
        except BeyondAxis as beyond:
            terms = reading.left.vars.values()
            shapes = ", ".join(f"{term} of shape {term.shape}" for term in terms)
            cause = beyond.cause.partition(": ")[2]
            raise BeyondAxis(f"for {reading.left} with {shapes}: in the result, {cause}") from None

    def validate(self) -> None:
        """Raise RuleError unless the rule is well typed, and says what it seems to say."""
        for phrase in (self.syntax.left, self.syntax.right, *self.syntax.guard):
            for name in filter(phrase.variables.__contains__, _RESERVED_VARIABLES):
                cause = f"the name {name} is reserved; a pattern has no wildcard, only variables"
                raise phrase.part(phrase.variables[name]).error(cause)
        for dtype in () if self.domain.tensor else self.domain.dtypes:
            self.rewrites(dtype)
        if self.domain.dtypes and not self.domain.tensor and not self.example:
            raise self.span.error(f"rule {self.name} applies to no types of its heading")
        for rewrite in self.example[:1]:
            for phrase, term in zip(
                self.syntax.sides(0), (rewrite.left, rewrite.right), strict=True
            ):
                check_shapes(phrase, term, self.domain.tensor, self.functions, self.declared)

    @cached_property
    def _text(self) -> Text:
        plain = Text(self.syntax, self.domain, self.functions)
        if self.domain.tensor or not any(word in self.span.text for word in WORDS):
            return plain
        phrases = (self.syntax.left, self.syntax.right, *self.syntax.guard)
        called = {name.id for phrase in phrases for name in phrase.called()}
        words = (WORDS & called).difference(self.functions, self.declared)
        is_real = words == {"log2"} and self._suits_real_logarithm(plain)
        return plain if is_real else plain._replace(words=words)

    def _suits_real_logarithm(self, plain: Text) -> bool:
        """Whether the rule is well typed with NumPy's `log2`, which gives a float of any number."""
        for dtype in self.domain.dtypes:
            with suppress(RuleError):
                self._rewrite(
                    Reading(plain, dtype, Variant(0, (), self._members[0])), plain.syntax.tests
                )
                return True
        return False

    @cached_property
    def _members(self) -> list[dict[str, str]]:
        """Each way to give the declared names of a rule on scalars a member."""
        found = list(islice(choices(self.declared), MAX_VARIANTS + 1))
        if len(found) > MAX_VARIANTS:
            cause = f"its families give rule {self.name} over {MAX_VARIANTS} variants"
            raise LimitError(f"{self.place}: {cause}")
        return found

    @cached_property
    def _written_variants(self) -> tuple[Variant, ...]:
        variants: list[Variant] = []
        for direction in range(1 + self.both_ways):
            phrases = [self.syntax.sides(direction)[0], *self.syntax.searched]
            try:
                found = variants_of(phrases, direction, self.declared, self.functions)
                variants += islice(found, MAX_VARIANTS + 1)
            except Abbreviation as abbreviation:
                if not (self.declared or self.domain.broadcast):
                    return ()
                raise abbreviation.error(phrases) from None
        if len(variants) > MAX_VARIANTS:
            cause = f"its families and lists give rule {self.name} over {MAX_VARIANTS} variants"
            raise LimitError(f"{self.place}: {cause}")
        return tuple(variants)

    @cached_property
    def is_open(self) -> bool:
        """Whether it says more than squares can show: it has names for axes or functions, say."""
        has_attributes = any(variant.attributes for variant in self._written_variants)
        return bool(has_attributes or self.declared or self.domain.broadcast)

    def _scalar_directions(self, dtype: DType) -> tuple[Rewrite, ...]:
        found = [each for members in self._members for each in self._instances(dtype, members)]
        rewrites = tuple(dict.fromkeys(found))
        if self.domain.equation and not all(map(_is_an_equation, rewrites)):
            cause = "an equation may have only finite numbers, and the operators of one float type"
            raise self.span.error(f"rule {self.name}: {cause}; put this under [fastmath]")
        return rewrites

    def _instances(self, dtype: DType, members: dict[str, str]) -> list[Rewrite]:
        """Return the directions for one choice of types and functions, unless it is ruled out."""
        variants = [Variant(k, (), members) for k in range(1 + self.both_ways)]
        readings = [Reading(self._text, dtype, variant) for variant in variants]
        try:
            if (self._text.words or members) and readings[0].is_excluded():
                return []
            rewrites = [self._rewrite(reading, self.syntax.tests) for reading in readings]
        except RuleError as mistake:
            if not self._left_fits(dtype, {}, members) and self._left_fits_others(dtype):
                return []
            where = f" (for {dtype} {_with_members(members)})" if members else ""
            raise RuleError(mistake.cause + where, mistake.place) from None
        # A cast to the type that its operand has is no node, and may leave nothing to rewrite.
        return [x for x in rewrites if not members or (x.left.args and x.left is not x.right)]

    def _left_fits_others(self, dtype: DType) -> bool:
        integers = [other for other in self.domain.dtypes if other.is_integer and dtype.is_integer]
        others = product([dtype, *integers], self._members)
        return any(self._left_fits(other, {}, members) for other, members in others)

    def _tensor_directions(self, dtype: DType) -> tuple[Rewrite, ...]:
        """A tensor rule skips a dtype that it does not suit, as `A + A => A * 2` does bool."""
        typed = self._directions_on_samples if self.is_open else self._directions_on_squares
        try:
            return typed(dtype)
        except RuleError:
            for other in self.domain.dtypes:
                with suppress(RuleError):
                    typed(other)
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

    def _directions_on_samples(self, dtype: DType) -> tuple[Rewrite, ...]:
        return tuple(self._first_sample(dtype, k) for k in range(1 + self.both_ways))

    def _first_sample(self, dtype: DType, direction: int) -> Rewrite:
        variants = [each for each in self._written_variants if each.direction == direction]
        rng, of_left, of_rest = random.Random(0), [], []
        for trial in range(_EXAMPLE_TRIALS):
            variant, limit = variants[trial % len(variants)], 2 + trial // 100
            long = self.long_sizes[trial % len(self.long_sizes) :] if self.long_sizes else ()
            scale = Scale(limit, limit, long if trial % 3 == 2 else ())
            try:
                reading = Sampler(self._text, dtype, variant, rng, scale).draw()
            except RuleError as mistake:
                of_left.append(mistake)
                continue
            try:
                return self._rewrite(reading, self.syntax.tests)
            except RuleError as mistake:
                of_rest.append(mistake)
        # A mistake in the rule shows at one place in most samples, and bad luck anywhere.
        places = [mistake.place for mistake in of_rest or of_left]
        raise max(of_rest or of_left, key=lambda mistake: places.count(mistake.place))

    def _left_fits(self, dtype: DType, shapes: Shapes, members: Mapping[str, str] = {}) -> bool:
        try:
            Reading(self._text, dtype, Variant(0, (), members), shapes=shapes).pattern(
                self.syntax.left
            )
        except RuleError:
            return False
        return True

    def _directions(self, dtype: DType, shapes: Shapes) -> tuple[Rewrite, ...]:
        return tuple(
            self._rewrite(Reading(self._text, dtype, Variant(k), shapes=shapes), self.syntax.tests)
            for k in range(1 + self.both_ways)
        )

    def _rewrite(self, reading: Reading, tests: Iterable[Phrase]) -> Rewrite:
        left, present, right = reading.left, reading.present, reading.right
        reading.require_plain_shapes()
        conditions = tuple(map(reading.condition, tests))
        return Rewrite(self, reading.dtype, left, right, conditions, present, reading.variant)


class RuleSet:
    """The rules of a file, in order, and the functions that it declares."""

    is_trusted = False
    """Whether they are used without a check."""

    def __init__(
        self, rules: Iterable[Rule], functions: Mapping[str, FunctionDef], is_trusted: bool = False
    ) -> None:
        self.rules, self.functions, self.is_trusted = tuple(rules), dict(functions), is_trusted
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
