"""The rules in force for a simplification, compiled once and kept.

Which e-graph runs a rule depends on what the rule says, and never on who wrote it. A rule about
indices or conditions runs in `index`, on their normal forms. If those would hide its match, as with
`x * y + z => mad(x, y, z)`, it also runs in `general`, where the rules for other dtypes do.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.egraph import tensor
from eqsat.egraph.general import lanes
from eqsat.egraph.general.patterns import NodeRule
from eqsat.egraph.general.regroup import ChainPattern, chain_patterns
from eqsat.egraph.general.respell import respellings
from eqsat.egraph.index.patterns import IndexRules, calls_a_function, index_rule, is_integer_logic
from eqsat.egraph.rules import RuleBook
from eqsat.egraph.tensor.rule import TagRule
from eqsat.ir import DType, Expr
from eqsat.rulefile import Rewrite, RuleSet, builtin_rules

PYTHON_RULES = (*tensor.RULES, *lanes.RULES)


class NodeRules(RuleBook[Any]):
    """The rules for an e-graph of expressions, and the seeds that their patterns ask for."""

    def __init__(self, rules: list[NodeRule], python: list[TagRule], fastmath: bool) -> None:
        super().__init__([*python, *rules])
        self.names = {rule.name for rule in rules}
        lefts = [rule.rewrite.left for rule in rules if not rule.builds_left]
        self.chains: dict[DType, dict[ChainPattern, Expr]] = {}
        for left in lefts:
            for pattern, chain in chain_patterns(left).items():
                if fastmath or not chain.dtype.is_float:
                    self.chains.setdefault(chain.dtype, {}).setdefault(pattern, chain)
        self.has_index_rules = any(map(is_integer_logic, lefts))
        self.asks_for_seeds = bool(self.chains or python)
        self._fastmath = fastmath
        self._respelled = {rule.rewrite.dtype for rule in rules if _is_about_spelling(rule.rewrite)}
        self.needs_input = bool(self._respelled) or any(left.dtype.is_integer for left in lefts)
        """Whether a rule could match in the input, and no longer in its normal form."""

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
        self._rules = [rule for rule in rules if fastmath or not rule.domain.fastmath]
        self._node_rules = lru_cache(maxsize=None)(self._new_node_rules)
        self.select = lru_cache(maxsize=64)(self._select)

    @cached_property
    def index(self) -> IndexRules:
        return IndexRules(
            rewrite
            for dtype in LOGIC_DTYPES
            for rule in self._rules
            if dtype in rule.domain.dtypes and not rule.domain.tensor
            for rewrite in rule.rewrites(dtype)
        )

    def without_fastmath(self) -> "Library":
        return library_of(self.user, self.with_builtin, False)

    def _select(self, dtypes: frozenset[DType], has_tensors: bool) -> NodeRules:
        """Return the rules for expressions of these dtypes."""
        kinds = (False, True) if has_tensors else (False,)
        rules = [x for dtype in sorted(dtypes) for k in kinds for x in self._node_rules(dtype, k)]
        has_reals = self.fastmath and any(dtype.is_float for dtype in dtypes)
        has_a_ring = has_reals or any(dtype.is_integer for dtype in dtypes)
        python = [
            TagRule(rule, kind, operand, self.fastmath)
            for rule in (PYTHON_RULES if self.with_builtin and (has_tensors or has_reals) else ())
            if has_a_ring or not rule.fastmath
            for kind in rule.kinds
            for operand in rule.operands or [None]
        ]
        return NodeRules(rules, python, self.fastmath)

    def _new_node_rules(self, dtype: DType, is_tensor: bool) -> list[NodeRule]:
        return [
            NodeRule(rewrite, direction)
            for rule in self._rules
            if dtype in rule.domain.dtypes and rule.domain.tensor == is_tensor
            for direction, rewrite in enumerate(rule.rewrites(dtype))
            if is_tensor or (normal := index_rule(rewrite)) is None or normal.needs_spelling
        ]


def _is_about_spelling(rewrite: Rewrite) -> bool:
    """Whether a rule may care that `a + a` is also `a * 2`, which the others see no point in."""
    return calls_a_function(rewrite) or is_integer_logic(rewrite.left)


@lru_cache(maxsize=16)
def library_of(user: tuple[RuleSet, ...], with_builtin: bool, fastmath: bool) -> Library:
    return Library(user, with_builtin, fastmath)
