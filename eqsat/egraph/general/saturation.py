"""Saturates expressions node by node, with rules from files and rules written in Python."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from eqsat.arith import Facts
from eqsat.arith.normalize import WHOLE_DTYPES
from eqsat.arith.terms import Term
from eqsat.egraph.general.extraction import Choice, Option, extract
from eqsat.egraph.general.patterns import (
    NodeRule,
    any_operator,
    literal_operator,
    loose_operator,
    signature,
)
from eqsat.egraph.general.regroup import chains_in, regroupings
from eqsat.egraph.general.respell import respellings
from eqsat.egraph.graph import EClass, EGraph
from eqsat.egraph.library import Selection
from eqsat.egraph.progress import Budget, StopReason, Trace
from eqsat.egraph.scopes import evaluated_nodes, evaluated_operands
from eqsat.errors import ShapeError
from eqsat.ir import Expr, const, fold, make
from eqsat.ir.costs import Costs
from eqsat.ir.operators import COMMUTATIVE, LAZY

_HEAVIEST = 10**30
_PYTHON_LEVELS = 4
_INNER_NODES_READ, _READING_STRIDE = 100, 16
_TIE = 2**-10  # of two results that cost the same, the one with fewer nodes wins


def _may_merge(fastmath: bool, left: Expr, right: Expr) -> bool:
    """Under fastmath, rounding may differ; and min and max may give either zero."""
    return left.dtype.is_float and (fastmath or left.value == right.value)


class Saturation:
    """One e-graph of expressions. A branch that may have no value is a leaf in it."""

    def __init__(self, rules: Selection, facts: Facts, costs: Costs, trace: Trace) -> None:
        self._rules, self._facts, self._costs, self._trace = rules, facts, costs, trace
        self._weights: dict[Expr, int] = {}
        may_merge = partial(_may_merge, rules.fastmath)
        self.graph = EGraph[Expr](rules.queries, self._weights.__getitem__, may_merge)
        self._nodes: dict[Expr, None] = {}  # those whose operands are in the graph too
        self._originals: set[Expr] = set()
        self._settled: set[tuple[Expr, ...]] = set()
        self._by_normal_form: dict[tuple[Term, object, object], Expr] = {}
        self._applied: set[tuple[NodeRule, tuple[EClass[Expr], ...]]] = set()
        self._regrouped: set[Expr] = set()
        self._seeds: list[Expr] = []
        self._offered: set[Expr] = set()
        self._growth: Counter[str] = Counter()
        self._limit = self._inner_nodes = 0
        self.options: dict[int, list[Option]] = {}
        self.choice: Choice = {}

    def run(
        self,
        roots: Sequence[Expr],
        equal_roots: Sequence[Expr],
        budget: Budget,
        on_round: Callable[[list[Expr]], None] | None,
    ) -> list[Expr]:
        """Return the cheapest expressions found. `equal_roots` are other forms of the roots."""
        with self.graph:
            self._add(roots)
            self._originals = set(self.graph.classes)
            for root, other in zip(roots, equal_roots, strict=False):
                self._union(root, other)
            self._limit = 2 * len(self.graph.classes) + budget.nodes
            reason = self._saturate(roots, equal_roots, budget, on_round)
            self._trace.stopped(reason, self._growth)
            return self._extracted(roots) if self.graph.merges or on_round else list(roots)

    def _saturate(
        self,
        roots: Sequence[Expr],
        equal_roots: Sequence[Expr],
        budget: Budget,
        on_round: Callable[[list[Expr]], None] | None,
    ) -> StopReason:
        self._seed([*roots, *equal_roots])
        for _ in range(budget.iterations):
            merges = self.graph.merges
            self._iterate()
            if self._is_full():
                return StopReason.NODE_LIMIT
            if on_round and self.graph.merges > merges:
                on_round(self._extracted(roots))
            if self.graph.merges == merges:
                if merges and (self._rules.chains or self._rules.python):
                    self._seed(self._extracted(roots))
                    self._apply_python_rules()
                if self.graph.merges == merges:
                    return StopReason.SATURATED
        return StopReason.ITERATION_LIMIT

    def _is_full(self) -> bool:
        return len(self.graph.classes) > self._limit

    def _iterate(self) -> None:
        self._growth = Counter({name: nodes // 2 for name, nodes in self._growth.items()})
        self._apply_python_rules()
        self._fold_constants()
        for query, root, match in self.graph.search():
            where = tuple([self.graph.classes[term] for term in (root, *match)])
            for rule in self._rules.by_query[query]:
                if (rule, where) in self._applied:
                    continue  # on other leaders it would only give a congruent term
                if (pair := rule.apply(root, match, self._facts)) is None:
                    self._trace.held_back.add(rule.name)
                else:
                    self._trace.applied.add(rule.name)
                    self._applied.add((rule, where))
                    self._fire(rule.name, *pair)
            if self._is_full():
                return

    def _apply_python_rules(self) -> None:
        """Show these rules the seeds, and then what they themselves return, a few times over."""
        for _ in range(_PYTHON_LEVELS):
            nodes = evaluated_nodes(self._seeds, self._facts, self._offered)
            tops, self._seeds = set(self._seeds), []
            self._offered.update(nodes)
            users = {arg: node.op for node in nodes for arg in node.args if arg not in tops}
            for node in nodes:
                is_real = self._rules.fastmath and node.dtype.is_float
                if not (is_real or node.shape or (node.args and node.args[0].shape)):
                    continue
                is_ring = is_real or node.dtype.is_integer
                for rule in self._rules.python.get(node.op, ()):
                    if rule.reads_deeply and users.get(node) in rule.ops and self._passes_over():
                        continue
                    if (is_ring or not rule.fastmath) and not self._is_full():
                        for result in rule.apply(node):
                            self._fire(rule.name, node, result)
                            self._seeds.append(result)

    def _passes_over(self) -> bool:
        """Whether to leave a node to the rule that reads it from above. Only long terms do."""
        self._inner_nodes += 1
        return self._inner_nodes > _INNER_NODES_READ and self._inner_nodes % _READING_STRIDE > 0

    def _fire(self, name: str, left: Expr, right: Expr) -> None:
        size = len(self.graph.classes)
        if right.shape != left.shape:
            try:
                right = make("broadcast_to", [right], (left.shape,))
            except ShapeError:
                return
        if left is right or self.graph.classes.get(left) is self.graph.classes.get(right, left):
            return
        self._trace.fired[name] += 1  # before the union, whose failure lists the rules
        self._union(left, right)
        self._growth[name] += len(self.graph.classes) - size

    def _union(self, left: Expr, right: Expr) -> None:
        self._add([left, right])
        self.graph.union(left, right)

    def _add(self, roots: Iterable[Expr]) -> None:
        for node in evaluated_nodes(roots, self._facts, self._nodes):
            self._nodes[node] = None
            for arg in node.args:
                self._weights.setdefault(arg, _HEAVIEST)  # a guarded branch
            below = sum([self._weights[arg] for arg in node.args])
            self._weights[node] = min(int(self._costs.of_node(node)) + 1 + below, _HEAVIEST)
            self.graph.class_of(node)
            self._add_rows(node)

    def _add_rows(self, node: Expr) -> None:
        graph, wanted = self.graph, self._rules.queries.operators
        marks = [any_operator(node.dtype)]
        if node.op == "const":
            marks += literal_operator(), literal_operator(node)
        for mark in filter(wanted.__contains__, marks):
            graph.add_node(node, mark, [node])
        if not node.args:
            return
        operator, args = signature(node)
        graph.add_node(node, operator, args)
        is_ordered = node.op in LAZY and len(evaluated_operands(node, self._facts)) < len(args)
        if node.op in COMMUTATIVE and not is_ordered:
            graph.add_node(node, operator, [args[1], args[0], *args[2:]])
        if node.attrs and loose_operator(node) in wanted:
            graph.add_node(node, loose_operator(node), [*args, node])

    def _fold_constants(self) -> None:
        """Evaluate the nodes whose operands have become constants; their users follow at once."""
        leader = self.graph.leader
        for node in list(self._nodes):
            if not node.args or leader(node).op == "const":
                continue
            leaders = [leader(arg) for arg in node.args]
            is_constant = not node.shape and all(arg.op == "const" for arg in leaders)
            is_integer = (
                self._rules.has_user_rules and node.dtype in WHOLE_DTYPES and not node.shape
            )
            if (is_constant or is_integer) and (key := (node, *leaders)) not in self._settled:
                self._settled.add(key)
                rebuilt = node.with_args(leaders)
                value = fold(rebuilt) if is_constant else self._ring_equal(rebuilt)
                if value is not None:
                    self._union(node, value)

    def _ring_equal(self, node: Expr) -> Expr | None:
        """Return an earlier expression with the same normal form."""
        term = self._facts.term(node)
        if term.value is not None:
            value = node.dtype.wrap(term.value) if node.dtype.is_integer else term.value
            return const(value, node.dtype)
        return self._by_normal_form.setdefault((term, node.dtype, node.shape), node)

    def _seed(self, roots: Sequence[Expr]) -> None:
        """Regroup the chains of concrete terms, and queue them for the rules in Python."""
        self._add(roots)
        self._seeds += roots if self._rules.python else ()
        nodes = evaluated_nodes(roots, self._facts)
        if self._rules.has_user_rules:
            roots = [*roots, *self._respelled(nodes)]
        for chain in chains_in(roots, nodes):
            patterns = self._rules.chains.get(chain.dtype)
            if patterns and chain not in self._regrouped and self._has_room_for_seeds():
                self._regrouped.add(chain)
                for regrouped in regroupings(chain, patterns):
                    self._union(chain, regrouped)

    def _has_room_for_seeds(self) -> bool:
        """The other half of the room is for the rules."""
        return 2 * len(self.graph.classes) < self._limit + len(self._originals)

    def _respelled(self, nodes: list[Expr]) -> list[Expr]:
        added = []
        for node in nodes:
            if self._has_room_for_seeds():
                for other in respellings(node, self._rules.fastmath):
                    self._union(node, other)
                    added.append(other)
        return added

    def _extracted(self, roots: Sequence[Expr]) -> list[Expr]:
        classes = self.graph.classes
        self.options = {}
        seen = set()
        for node, eclass in classes.items():
            args = node.args if node in self._nodes else ()
            children = tuple([classes[arg].age for arg in args])
            key = (eclass.age, node.op, node.attrs, children) if args else node
            if key not in seen:
                seen.add(key)
                by_literal = bool(args) and classes[args[-1]].leader.op == "const"
                price = (
                    self._costs.of_node(node, by_literal) + _TIE if args else self._costs.of([node])
                )
                self.options.setdefault(eclass.age, []).append(Option(node, price, children))
        numbers = [classes[root].age for root in roots]
        self.choice = extract(self.options, numbers, self._originals.__contains__)
        built: dict[int, Expr] = {}
        for number, (node, _, children) in self.choice.items():
            built[number] = node.with_args([built[c] for c in children]) if children else node
        return [built[number] for number in numbers]
