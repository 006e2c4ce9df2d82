"""The rules in force for a simplification, compiled once and kept."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.egraph import tensor
from eqsat.egraph.engine import Queries, Query
from eqsat.egraph.general import lanes
from eqsat.egraph.general.patterns import NodeRule, grouped_by_query
from eqsat.egraph.general.regroup import ChainPattern, chain_patterns
from eqsat.egraph.index.patterns import IndexRules, is_integer_logic
from eqsat.egraph.tensor.rule import PythonRule
from eqsat.ir import DType, Expr
from eqsat.rulefile import RuleSet, builtin_rules

PYTHON_RULES = (*tensor.RULES, *lanes.RULES)
_PYTHON_RULES_BY_OP = {
    op: [rule for rule in PYTHON_RULES if op in rule.ops]
    for each in PYTHON_RULES
    for op in each.ops
}


@dataclass(frozen=True)
class Selection:
    """The rules for an e-graph of expressions of certain dtypes."""

    by_query: dict[Query, list[NodeRule]]
    python: dict[str, list[PythonRule]]
    chains: dict[DType, dict[ChainPattern, Expr]]
    fastmath: bool
    has_user_rules: bool

    @cached_property
    def queries(self) -> Queries:
        return Queries(self.by_query)


class Library:
    """A user's rule sets, with or without the built-in rules. Get one from `library_of`."""

    def __init__(self, user: Sequence[RuleSet], with_builtin: bool, fastmath: bool) -> None:
        self.user, self.fastmath = tuple(user), fastmath
        self._builtin = (builtin_rules(),) if with_builtin else ()
        self._node_rules: dict[tuple[DType, bool], dict[Query, list[NodeRule]]] = {}
        self._selections: dict[tuple[frozenset[DType], bool], Selection] = {}

    @property
    def index(self) -> IndexRules:
        return _index_rules((*self.user, *self._builtin))

    def without_fastmath(self) -> "Library":
        return library_of(self.user, bool(self._builtin), False)

    def select(self, dtypes: frozenset[DType], has_tensors: bool) -> Selection:
        if (dtypes, has_tensors) not in self._selections:
            self._selections[dtypes, has_tensors] = self._new_selection(dtypes, has_tensors)
        return self._selections[dtypes, has_tensors]

    def _new_selection(self, dtypes: frozenset[DType], has_tensors: bool) -> Selection:
        by_query: dict[Query, list[NodeRule]] = {}
        chains: dict[DType, dict[ChainPattern, Expr]] = {}
        for dtype in sorted(dtypes):
            by_query |= (scalar_rules := self._rules_for(dtype, is_tensor=False))
            if has_tensors:
                by_query |= self._rules_for(dtype, is_tensor=True)
            if self.fastmath or not dtype.is_float:
                for rule in itertools.chain.from_iterable(scalar_rules.values()):
                    for pattern, chain in chain_patterns(rule.rewrite.left).items():
                        chains.setdefault(chain.dtype, {}).setdefault(pattern, chain)
        python = _PYTHON_RULES_BY_OP if self._builtin and (has_tensors or self.fastmath) else {}
        return Selection(by_query, python, chains, self.fastmath, bool(self.user))

    def _rules_for(self, dtype: DType, is_tensor: bool) -> dict[Query, list[NodeRule]]:
        """The built-in rules on indices and conditions alone are left to the normal forms."""
        if (dtype, is_tensor) not in self._node_rules:
            self._node_rules[dtype, is_tensor] = grouped_by_query(
                NodeRule(rewrite, direction)
                for rules in (*self.user, *self._builtin)
                for rule in rules
                if dtype in rule.domain.dtypes and rule.domain.tensor == is_tensor
                if self.fastmath or not rule.domain.fastmath
                for direction, rewrite in enumerate(rule.rewrites(dtype))
                if rules in self.user
                or dtype not in LOGIC_DTYPES
                or not is_integer_logic(rewrite.left)
            )
        return self._node_rules[dtype, is_tensor]


@lru_cache(maxsize=16)
def library_of(user: tuple[RuleSet, ...], with_builtin: bool, fastmath: bool) -> Library:
    return Library(user, with_builtin, fastmath)


@lru_cache(maxsize=16)
def _index_rules(rule_sets: tuple[RuleSet, ...]) -> IndexRules:
    return IndexRules(
        r for rules in rule_sets for dtype in LOGIC_DTYPES for r in rules.rewrites(dtype)
    )
