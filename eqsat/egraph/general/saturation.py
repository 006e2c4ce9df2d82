"""Saturates expressions of any dtype and shape, node by node.

A term is added as it is written, with its commutative operators in both orders. Under fastmath,
`exp(a) * b * exp(c)` is also added as `exp(a) * exp(c) * b`, because a rule has the pattern
`exp(x) * exp(y)`. Such an extra form is a *seed*; `regroup` and `respell` propose them. When the
rules find nothing new, the cheapest term so far is seeded too, and they get another turn.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from eqsat.arith import Facts
from eqsat.arith.normalize import WHOLE_DTYPES
from eqsat.arith.terms import Term
from eqsat.egraph.algebra import Plan, TensorForms, has_new_atoms, shows_structure
from eqsat.egraph.general.extraction import Choice, Option, extract
from eqsat.egraph.general.regroup import chains_in, regroupings
from eqsat.egraph.general.rows import Rows
from eqsat.egraph.library import NodeRules
from eqsat.egraph.progress import StopReason
from eqsat.egraph.proofs import (
    FOLDING,
    NORMAL_FORM,
    REORDERED,
    Chain,
    Reason,
    in_context,
    shortened,
)
from eqsat.egraph.reals import RealForms
from eqsat.egraph.safeguards import unsealed
from eqsat.egraph.saturation import Saturation
from eqsat.egraph.scopes import evaluated_nodes
from eqsat.egraph.settings import Settings
from eqsat.ir import Expr, const, fold, postorder
from eqsat.ir.costs import factorised

_HEAVIEST = 10**30
_TIE = 2**-10  # Of two results that cost the same, the one with fewer nodes wins.


def _may_merge(fastmath: bool, left: Expr, right: Expr) -> bool:
    """Under fastmath, rounding may differ; and min and max may give either zero."""
    return left.dtype.is_float and (fastmath or left.value == right.value)


class NodeSaturation(Saturation[Any]):
    """A branch that may have no value is a leaf here. The members are expressions and heads."""

    def __init__(self, rules: NodeRules, facts: Facts, settings: Settings) -> None:
        self._weights: dict[Expr, int] = {}
        self._book, self._fastmath = rules, settings.library.fastmath
        may_merge = partial(_may_merge, self._fastmath)
        super().__init__(rules, facts, settings, lambda x: self._weights.get(x, 0), may_merge)
        self._nodes: dict[Expr, None] = {}  # Those whose operands are in the graph too.
        self._originals: set[Expr] = set()
        self._settled: set[tuple[Expr, ...]] = set()  # Folding has tried these nodes and operands.
        self._by_normal_form: dict[tuple[Term, object, object], Expr] = {}
        self._regrouped: set[Expr] = set()
        self._rows = Rows(self.graph, rules, facts)
        reals = RealForms(facts, settings.trace, settings.library.equations)
        self._reals = reals if settings.library.has_real_algebra else None
        self._settings = settings
        self._tensors: TensorForms | None = None
        self._unread: list[Expr] = []  # The form of real arithmetic has yet to see these.
        self._made: list[Expr] = []  # What the rules have made since the tensor form last looked.
        self._opened: list[Expr] = []  # What they have made of matrices that were atoms to it.
        self._plans: list[set[Expr]] = []  # The nodes of each plan for the whole term.
        self._room = 0
        self._has_gained = False  # Whether anything but a rule has made the term cheaper.
        self.options: dict[int, list[Option]] = {}
        self.choice: Choice = {}

    def run(
        self,
        roots: Sequence[Expr],
        equal_roots: Sequence[Expr],
        on_round: Callable[[list[Expr]], None] | None,
    ) -> list[Expr]:
        """Return the cheapest expressions found. `equal_roots` are other forms of the roots."""
        with self.graph:
            self._add(roots)
            self._originals = set(self._nodes)
            self._has_gained = self.graph.merges > 0  # `x * y` and `y * x` are now one.
            for root, other in zip(roots, equal_roots, strict=False):
                self._union(root, other, REORDERED)
            if self._settings.library.with_builtin and any(node.shape for node in self._nodes):
                self._tensors = TensorForms(self._facts, self._settings, len(self._nodes))
            self._room = 2 * len(self._nodes) + self._budget.nodes
            self._seed([*roots, *equal_roots])
            reason = self._saturate(roots, on_round)
            self._trace.stopped(reason, self._growth)
            has_fired = bool(self._growth) or self._has_gained
            best = self._extracted(roots) if has_fired or on_round else roots
            return list(best if has_fired else roots)

    def _saturate(
        self, roots: Sequence[Expr], on_round: Callable[[list[Expr]], None] | None
    ) -> StopReason:
        is_reseeded = True
        for _ in range(self._budget.iterations):
            merges = self.graph.merges
            self._growth = Counter({name: nodes // 2 for name, nodes in self._growth.items()})
            self._offer_forms()
            self._fold_constants()
            self._rows.wake_rules()
            self._apply_rules()
            if self._is_full():
                return StopReason.NODE_LIMIT
            if self.graph.merges > merges:
                is_reseeded = False
                if on_round:
                    on_round(self._extracted(roots))
            elif is_reseeded or not (self._book.asks_for_seeds or self._reals or self._plans):
                return StopReason.SATURATED
            else:
                self._seed(self._extracted(roots))
                is_reseeded = True
        return StopReason.ITERATION_LIMIT

    def _expression(self, term: Expr) -> Expr:
        return unsealed([term])[0]

    def _size(self) -> int:
        return len(self._nodes)

    def _is_full(self) -> bool:
        return len(self._nodes) > self._room

    def _union(self, left: Expr, right: Expr, reason: Reason) -> None:
        self._add([left, right])
        if self.graph.union(left, right, reason):
            if self._tensors and reason is not REORDERED and has_new_atoms(left, right):
                self._made.append(right)
                self._opened += [right] * shows_structure(left, right)
            if self.graph.leader(right) is right:
                self._unread.append(right)

    def _add(self, roots: Iterable[Expr]) -> None:
        for node in evaluated_nodes(roots, self._facts, self._nodes):
            self._nodes[node] = None
            for arg in node.args:
                self._weights.setdefault(arg, _HEAVIEST)  # It is a guarded branch.
            below = sum([self._weights[arg] for arg in node.args])
            self._weights[node] = min(int(self._costs.of_node(node)) + 1 + below, _HEAVIEST)
            self.graph.class_of(node)
            self._rows.add(node)

    def _offer_forms(self) -> None:
        """Add what the normal forms make of the terms that are new."""
        made, self._made = [*self._made, *self._products_with(self._opened)], []
        if self._tensors:
            for plan in self._tensors.plans_for_parts(made):
                self._add_plan(plan)
        terms, self._unread = self._unread, []
        for term, form, reason in self._reals.offers(terms) if self._reals else ():
            if self._is_full():
                return
            self._has_gained |= form is not term
            self._union(term, form, reason)

    def _products_with(self, terms: list[Expr]) -> list[Expr]:
        """Put each term into the products that use its class."""
        classes = self.graph.classes
        opened = {classes[term]: term for term in terms}
        products = [node for node in self._nodes if node.op == "matmul"] if opened else []
        filled = [x.with_args([opened.get(classes[arg], arg) for arg in x.args]) for x in products]
        fresh = [node for node in dict.fromkeys(filled) if node not in self._nodes]
        self._add(fresh)
        return fresh

    def _add_plan(self, plan: Plan) -> None:
        """Plans have limits of their own, and leave the rules their room."""
        size = self._size()
        for term, form in plan:
            self._has_gained |= form is not term
            self._union(term, form, REORDERED)
        self._room += 2 * (self._size() - size)

    def _fold_constants(self) -> None:
        """Evaluate the nodes whose operands have become constants; their users follow at once."""
        leader = self.graph.leader
        for node in list(self._nodes):
            if not node.args or node.shape or leader(node).op == "const":
                continue
            leaders = [leader(arg) for arg in node.args]
            is_constant = all(arg.op == "const" for arg in leaders)
            is_integer = self._book.has_index_rules and node.dtype in WHOLE_DTYPES
            if (is_constant or is_integer) and (key := (node, *leaders)) not in self._settled:
                self._settled.add(key)
                rebuilt = node.with_args(leaders)
                value = fold(rebuilt) if is_constant else self._ring_equal(rebuilt)
                if value is not None:
                    self._has_gained |= is_constant
                    name = FOLDING if is_constant else NORMAL_FORM
                    self._union(node, value, Reason(name, node.with_args, node.args, leaders))

    def _ring_equal(self, node: Expr) -> Expr | None:
        """Return an earlier expression with the same normal form."""
        term = self._facts.term(node)
        if term.value is not None:
            value = node.dtype.wrap(term.value) if node.dtype.is_integer else term.value
            return const(value, node.dtype)
        return self._by_normal_form.setdefault((term, node.dtype, node.shape), node)

    def _seed(self, roots: Sequence[Expr]) -> None:
        """Add the other spellings and groupings of some terms, which patterns may ask for."""
        self._add(roots)
        self._unread += roots
        for plan in self._tensors.plans(roots) if self._tensors else ():
            self._add_plan(plan)
            self._plans.append(set(postorder(form for _, form in plan)))
        nodes = evaluated_nodes(roots, self._facts)
        spellings = [(node, other) for node in nodes for other in self._book.respell(node)]
        self._add_seeds(spellings)
        for chain in chains_in([*roots, *(other for _, other in spellings)], nodes):
            patterns = self._book.chains.get(chain.dtype)
            if patterns and chain not in self._regrouped:
                self._regrouped.add(chain)
                self._add_seeds((chain, other) for other in regroupings(chain, patterns))

    def _add_seeds(self, pairs: Iterable[tuple[Expr, Expr]]) -> None:
        """They may take half the room. The other half is for the rules."""
        for node, other in pairs:
            if 2 * len(self._nodes) >= self._room + len(self._originals):
                return
            self._add([node, other])
            self.graph.union(node, other, REORDERED)

    def _options(self) -> dict[int, list[Option]]:
        classes, seen = self.graph.classes, set()
        options: dict[int, list[Option]] = {}
        for node in self._weights:
            eclass, args = classes[node], node.args if node in self._nodes else ()
            children = tuple([classes[arg].age for arg in args])
            key = (eclass.age, node.op, node.attrs, children) if args else node
            if key not in seen:
                seen.add(key)
                leaders = [classes[arg].leader for arg in args]
                price = (
                    self._costs.of_node(node, leaders) + _TIE if args else self._costs.of([node])
                )
                options.setdefault(eclass.age, []).append(Option(node, price, children))
        return options

    def _factors(self, node: Expr) -> tuple[int, float] | None:
        """Return the class of the matrix that a node factorises, and the price of that."""
        matrix = factorised(node) if node in self._nodes else None
        if matrix is None:
            return None
        eclass = self.graph.classes[matrix]
        return eclass.age, self._costs.of_factorisation(eclass.leader)

    def _extracted(self, roots: Sequence[Expr]) -> list[Expr]:
        classes = self.graph.classes
        self.options = self._options()
        numbers = [classes[root].age for root in roots]
        self.choice = extract(self.options, numbers, self._originals, self._plans, self._factors)
        built: dict[int, Expr] = {}
        for number, (node, _, children) in self.choice.items():
            built[number] = node.with_args([built[c] for c in children]) if children else node
        return [built[number] for number in numbers]

    def chain(self, roots: Sequence[Expr]) -> Chain:
        """The steps from the roots to what was extracted: to each chosen node, then within it."""
        classes, within = self.graph.classes, dict[int, Chain]()

        def to_choice(term: Expr) -> Chain:
            number = classes[term].age
            outer = self.proofs.chain(itemgetter(0), [term], [self.choice[number].node])
            return shortened(outer + within[number])

        for number, (node, _, children) in self.choice.items():
            inner = [to_choice(arg) for arg in node.args if children]
            within[number] = in_context(node.with_args, node.args, inner)
        return in_context(tuple, roots, [to_choice(root) for root in roots])

    def _node(self, operator: Any, operands: Sequence[Expr]) -> Any:
        return self._rows.node(operator, operands)
