"""Turns "these scalar terms agree" into premises and a goal, all of them ordinary conditions."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr, apply, cast, make, postorder, var, variables
from eqsat.ir.walk import always_evaluated
from eqsat.lazy import cached_property
from eqsat.prove.bit_counts import BitCounts
from eqsat.prove.definedness import TRUE, all_of, any_of, has_value, has_value_for_each, implies
from eqsat.prove.values import EXTREMES
from eqsat.rulefile import (
    Rewrite,
    bound_kind,
    count_kind,
    form_kind,
    is_defined_test,
    is_literal_variable,
)


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if `abs(a - b) <= absolute + relative * max(abs(a), abs(b))`."""

    relative: float = 0.0
    absolute: float = 0.0

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.relative), ("atol", self.absolute)):
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise ArgumentError(f"{name} must be a number that is at least 0, not {value!r}")

    def __bool__(self) -> bool:
        return bool(self.relative or self.absolute)


EXACT = Tolerance()


@dataclass(frozen=True)
class Claim:
    """Wherever the premises hold, `right` has a value and it is that of `left`.

    Each premise can be evaluated once those before it hold. `flags` maps a variable that may be
    undefined to the bool variable that says it is not; `labels` gives variables their written form.
    If the claim is `approximate`, a difference that rounding explains does not count.
    """

    left: Expr
    right: Expr
    premises: tuple[Expr, ...]
    real: bool = False
    tolerance: Tolerance = EXACT
    flags: Mapping[Expr, Expr] = field(default_factory=dict)
    labels: Mapping[Expr, str] = field(default_factory=dict)
    approximate: bool = False

    def on_floats(self) -> "Claim":
        """What floats can show of a claim about the reals. They must not overflow on the way."""
        finite = all_of(
            implies(defined, apply("isfinite", node))
            for node, defined in has_value_for_each(
                [self.left, self.right], self.flags, True
            ).items()
            if node.dtype.is_float and node.op != "const"
        )
        return replace(self, premises=_needed([*self.premises, finite]), approximate=True)

    @cached_property
    def goal(self) -> Expr:
        return all_of([has_value(self.right, self.flags, self.real), self._agreement()])

    @cached_property
    def variables(self) -> list[Expr]:
        return list(variables([self.left, self.right, *self.premises, self.goal]).values())

    def _agreement(self) -> Expr:
        left, right = self.left, self.right
        equal = apply("eq", left, right)
        if not left.dtype.is_float:
            return equal
        if self.tolerance:
            equal = any_of(equal, _close(left, right, self.tolerance))
        elif not self.real:
            equal = any_of(_same_bits(left, right), *_same_but_for_ties(left, right))
        return any_of(all_of([apply("isnan", left), apply("isnan", right)]), equal)


def _close(left: Expr, right: Expr, tolerance: Tolerance) -> Expr:
    left, right = cast(left, DType.FLOAT64), cast(right, DType.FLOAT64)
    larger = apply("max", abs(left), abs(right))
    allowed = float(tolerance.absolute) + float(tolerance.relative) * larger
    return all_of([apply("isfinite", left - right), abs(left - right) <= allowed])


def _same_bits(left: Expr, right: Expr) -> Expr:
    signs = [apply("signbit", side) for side in (left, right)]
    return all_of([apply("eq", left, right), apply("eq", *signs)])


def _same_but_for_ties(left: Expr, right: Expr) -> list[Expr]:
    """A min or max of 0.0 and -0.0 may give either. These say that the other choice agrees."""

    def other_choice(node: Expr) -> Expr | None:
        tie = _zero_tie(node)
        return None if tie is None else make("where", [tie, -node, node])

    ties = [tie for tie in map(_zero_tie, postorder([left])) if tie is not None]
    if not ties:
        return []
    both_zero = all_of([any_of(*ties), apply("eq", left, 0), apply("eq", right, 0)])
    return [both_zero, _same_bits(left.rewrite(other_choice), right)]


def _zero_tie(node: Expr) -> Expr | None:
    if node.op not in EXTREMES or not node.dtype.is_float:
        return None
    signs = [apply("signbit", arg) for arg in node.args]
    return all_of([*(apply("eq", arg, 0) for arg in node.args), apply("ne", *signs)])


def inline_calls(term: Expr) -> Expr:
    """Replace each declared function that has a definition by that definition."""

    def inline(node: Expr) -> Expr | None:
        definition = node.attrs[0].expand(node.args) if node.op == "call" else None
        return (
            None if definition is None else _after_evaluating(node.args, inline_calls(definition))
        )

    return term.rewrite(inline)


def _after_evaluating(operands: Sequence[Expr], body: Expr) -> Expr:
    """A call fails if an operand does, even one that its definition would skip."""
    evaluated = set(always_evaluated([body]))
    for operand in operands:
        if operand not in evaluated and operand.op != "const":
            body = make("where", [apply("eq", operand, operand), body, body])
    return body


def equivalence_claim(
    left: Expr, right: Expr, assumptions: Sequence[Expr], real: bool, tolerance: Tolerance
) -> Claim:
    """The claim that two terms agree wherever both are defined and the assumptions hold."""
    premises = [p for fact in assumptions for p in (has_value(fact, {}, real), fact)]
    premises += [has_value(side, {}, real) for side in (left, right)]
    return Claim(left, right, _needed(premises), real, tolerance)


def rule_claim(rewrite: Rewrite) -> Claim:
    """The claim that a rewrite is right, whatever it matches and whichever bounds are known."""
    real = rewrite.rule.domain.fastmath
    scope = _RuleScope(rewrite)
    premises = [premise for test in rewrite.conditions for premise in scope.guard(test, real)]
    right = scope.plain(rewrite.right)
    premises = [*scope.counts.premises, *premises, *scope.counts.theorems]
    premises += [implies(has_value(fact, scope.flags), fact) for fact in scope.bound_facts]
    premises.append(has_value(scope.left, scope.flags, real))
    return Claim(scope.left, right, _needed(premises), real, EXACT, scope.flags, scope.labels)


def _needed(premises: Iterable[Expr]) -> tuple[Expr, ...]:
    return tuple(premise for premise in dict.fromkeys(premises) if premise is not TRUE)


class _RuleScope:
    """A rule's variables, with those added for its bounds and for terms that may be undefined."""

    def __init__(self, rewrite: Rewrite) -> None:
        self.left = inline_calls(rewrite.left)
        self._named = variables([rewrite.left, *rewrite.present])
        self._taken = set(self._named)
        self._asked: dict[Expr, Expr] = {}
        self.bound_facts: list[Expr] = []
        self.labels: dict[Expr, str] = {}
        self.counts = BitCounts()
        certain = always_evaluated([self.left])
        self.flags = {
            variable: self._fresh(DType.BOOL)
            for variable in self._named.values()
            if variable.dtype in (DType.INDEX, DType.BOOL)
            if not is_literal_variable(variable) and variable not in certain
        }

    def _fresh(self, dtype: DType, bounds: tuple[int, int] | None = None) -> Expr:
        name = f"_{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return var(name, dtype, bounds=bounds)

    def guard(self, test: Expr, real: bool) -> list[Expr]:
        """What one part of the guard tells. Of a term that has no value, it tells nothing."""
        if is_defined_test(test):
            return [has_value(self.plain(test.args[0]), self.flags, real)]
        condition = self.plain(test)
        about = all_of(self.flags.get(variable, TRUE) for variable in condition.vars.values())
        return [implies(about, part) for part in (has_value(condition, {}, real), condition)]

    def plain(self, term: Expr) -> Expr:
        """The term without calls: definitions are inlined, and each bound is a variable."""
        return inline_calls(term.rewrite(self._replace))

    def _replace(self, node: Expr) -> Expr | None:
        if node.op == "var":
            matched = self._named[node.name]
            return None if matched is node else cast(matched, DType.INDEX)
        if kind := bound_kind(node):
            if node not in self._asked:
                self._asked[node] = self._bound(kind, inline_calls(node.args[0]))
            return self._asked[node]
        if kind := count_kind(node):
            return self.counts.written_out(kind, inline_calls(node.args[0]))
        if kind := form_kind(node):
            # How a term is written says nothing of its value: two different terms may be equal.
            if node not in self._asked:
                self._asked[node] = self._fresh(DType.BOOL)
                names = ", ".join(next(iter(arg.vars)) for arg in node.args)
                self.labels[self._asked[node]] = f"{kind}({names})"
            return self._asked[node]
        return self.counts.shortened(node)

    def _bound(self, kind: str, operand: Expr) -> Expr:
        is_fixed_width = operand.op == "cast" and operand.args[0].dtype.is_integer
        written = operand.args[0] if is_fixed_width else operand
        bound = self._fresh(DType.INDEX, written.dtype.limits if is_fixed_width else None)
        self.labels[bound] = f"{kind}({written})"
        self.bound_facts.append(bound <= operand if kind == "lo" else bound >= operand)
        return bound
