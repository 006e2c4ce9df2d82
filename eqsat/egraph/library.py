"""The rules in force for a simplification, compiled once and kept.

Which e-graph runs a rule depends on what the rule says, and never on who wrote it. A rule about
indices or conditions runs in `index`, on their normal forms. If those would hide its match, as with
`x * y + z => mad(x, y, z)`, it also runs in `general`, where the rules for other dtypes do.
"""

import os
from collections.abc import Callable, Iterable, Sequence, Set
from functools import lru_cache, partial
from typing import Any

from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.egraph.general.patterns import NodeRule
from eqsat.egraph.general.regroup import ChainPattern, chain_patterns
from eqsat.egraph.general.respell import respellings
from eqsat.egraph.general.tensor_rules import TensorRule
from eqsat.egraph.index.patterns import IndexRules, calls_a_function, index_rule, is_integer_logic
from eqsat.egraph.reals.equations import Equations
from eqsat.egraph.rules import RuleBook
from eqsat.ir import DType, Expr
from eqsat.lazy import cached_property
from eqsat.rulefile import Rewrite, Rule, RuleSet, Variant, builtin_rules


class NodeRules(RuleBook[Any]):
    """The rules for an e-graph of expressions, and the seeds that their patterns ask for."""

    def __init__(
        self,
        rules: list[NodeRule],
        on_tensors: list[Rule],
        compile_rule: Callable[[Rule], list[TensorRule]],
        fastmath: bool,
    ) -> None:
        super().__init__(rules)
        self.names = {rule.name for rule in rules}
        self.is_empty = not (rules or on_tensors)
        self._on_elements, self._on_tensors, self._compile = rules, on_tensors, compile_rule
        self._book_with = lru_cache(maxsize=64)(self._new_book)
        lefts = [rule.rewrite.left for rule in rules]
        self.chains: dict[DType, dict[ChainPattern, Expr]] = {}
        for left in lefts:
            for pattern, chain in chain_patterns(left).items():
                if fastmath or not chain.dtype.is_float:
                    self.chains.setdefault(chain.dtype, {}).setdefault(pattern, chain)
        self.has_index_rules = any(map(is_integer_logic, lefts))
        self.asks_for_seeds = bool(self.chains)
        self._fastmath = fastmath
        self._respelled = {rule.rewrite.dtype for rule in rules if _is_about_spelling(rule.rewrite)}
        self.needs_input = bool(self._respelled) or any(left.dtype.is_integer for left in lefts)
        """Whether a rule could match in the input, and no longer in its normal form."""

    def book_for(self, operators: Set[str]) -> RuleBook[Any]:
        """Return the rules on elements, with those on tensors that these operators may trigger."""
        awake = [r for r in self._on_tensors if not any(map(operators.isdisjoint, r.triggers))]
        return self._book_with(tuple(awake)) if awake else self

    def _new_book(self, awake: tuple[Rule, ...]) -> RuleBook[Any]:
        return RuleBook([*(x for rule in awake for x in self._compile(rule)), *self._on_elements])

    def respell(self, node: Expr) -> Iterable[Expr]:
        return respellings(node, self._fastmath) if node.dtype in self._respelled else ()


class Library:
    """A user's rule sets, with or without the built-in rules. Get one from `library_of`."""

    def __init__(self, user: Sequence[RuleSet], with_builtin: bool, fastmath: bool) -> None:
        self.user, self.with_builtin, self.fastmath = tuple(user), with_builtin, fastmath
        # The order of rules can decide between results, and that of the files must not.
        rules = [rule for rules in user for rule in rules]
        rules.sort(key=lambda rule: os.path.basename(rule.place.source))
        rules += builtin_rules() if with_builtin else ()
        equations = [rule for rule in rules if rule.domain.equation]
        self.has_real_algebra = fastmath and (with_builtin or bool(equations))
        self.equations = Equations(equations)
        rules = [rule for rule in rules if not rule.domain.equation]
        self._on_tensors = [rule for rule in rules if rule.domain.tensor]
        self._rules = [r for r in rules if not r.domain.tensor and self._allows(r, DType.FLOAT64)]
        self._tensor_rule = lru_cache(maxsize=None)(self._new_tensor_rule)
        self._node_rules = lru_cache(maxsize=None)(self._new_node_rules)
        self.select = lru_cache(maxsize=64)(self._select)

    @cached_property
    def index(self) -> IndexRules:
        return IndexRules(
            rewrite
            for dtype in LOGIC_DTYPES
            for rule in self._rules
            if dtype in rule.domain.dtypes
            for rewrite in rule.rewrites(dtype)
        )

    def without_fastmath(self) -> "Library":
        return library_of(self.user, self.with_builtin, False)

    def _select(self, dtypes: frozenset[DType], has_tensors: bool) -> NodeRules:
        """Return the rules for expressions of these dtypes."""
        rules = [rule for dtype in sorted(dtypes) for rule in self._node_rules(dtype)]
        on_tensors = [
            rule
            for rule in (self._on_tensors if has_tensors else ())
            if any(dtype in rule.domain.dtypes and self._allows(rule, dtype) for dtype in dtypes)
        ]
        return NodeRules(rules, on_tensors, partial(self._compiled, dtypes), self.fastmath)

    def _compiled(self, dtypes: frozenset[DType], rule: Rule) -> list[TensorRule]:
        claimed = [d for d in rule.domain.dtypes if d in dtypes and self._allows(rule, d)]
        variants = dict.fromkeys(variant for dtype in claimed for variant in rule.variants(dtype))
        return [self._tensor_rule(rule, variant) for variant in variants]

    def _allows(self, rule: Rule, dtype: DType) -> bool:
        return self.fastmath or not rule.domain.needs_fastmath(dtype)

    def _new_tensor_rule(self, rule: Rule, variant: Variant) -> TensorRule:
        dtypes = [variant.dtype] if variant.dtype else rule.domain.dtypes
        return TensorRule(rule, variant, [each for each in dtypes if self._allows(rule, each)])

    def _new_node_rules(self, dtype: DType) -> list[NodeRule]:
        return [
            NodeRule(rewrite)
            for rule in self._rules
            if dtype in rule.domain.dtypes
            for rewrite in rule.rewrites(dtype)
            if (normal := index_rule(rewrite)) is None or normal.needs_spelling
        ]


def _is_about_spelling(rewrite: Rewrite) -> bool:
    """Whether a rule may care that `a + a` is also `a * 2`, which the others see no point in."""
    return calls_a_function(rewrite) or is_integer_logic(rewrite.left)


@lru_cache(maxsize=16)
def library_of(user: tuple[RuleSet, ...], with_builtin: bool, fastmath: bool) -> Library:
    return Library(user, with_builtin, fastmath)
