"""Simplifies expressions of any dtype and shape: integers, then the rest, then each branch.

Take `where(i < 4, A[i % 4], 0.0) * 1.0` with `i >= 0`. The e-graph of normal forms gets `i < 4` and
`i % 4`, and finds nothing. The e-graph of expressions drops `* 1.0`. Then the branch `A[i % 4]`
goes through both again, in a scope that knows `i < 4`, and becomes `A[i]`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from eqsat.arith import ContradictionError, Facts
from eqsat.arith.congruence import Contradiction
from eqsat.arith.terms import DIVISIONS
from eqsat.egraph.algebra.safety import fenced
from eqsat.egraph.derivation import Attempts
from eqsat.egraph.general.chunks import MAX_CHUNK, simplified_in_chunks
from eqsat.egraph.general.saturation import NodeSaturation
from eqsat.egraph.graph import ConstantsMerged
from eqsat.egraph.integer_parts import OnRound, with_simple_integers
from eqsat.egraph.library import NodeRules, library_of
from eqsat.egraph.progress import DEFAULT_BUDGET, Budget, Round, Trace
from eqsat.egraph.proofs import BOUNDS, SATURATION, Chain, Link, in_context
from eqsat.egraph.safeguards import sealed, unsealed
from eqsat.egraph.scopes import Branches, evaluated_nodes, has_branches
from eqsat.egraph.settings import Settings
from eqsat.egraph.snapshot import snapshot_of_nodes
from eqsat.errors import RuleError
from eqsat.ir import DType, Expr, const, make, postorder
from eqsat.ir.costs import DEFAULT_COSTS, Costs
from eqsat.rulefile import Rule, RuleSet

MAX_SCOPE_DEPTH = 12
MAX_SCOPE_WORK = 3000  # nodes in all branches and their conditions, which may share them
MAX_PASSES = 3

Derived = tuple[list[Expr], Callable[[], Chain]]  # Results, and a way to get their steps.


@dataclass(frozen=True)
class Outcome:
    """The cheapest terms found, which together cost no more than the input, and how it went."""

    results: list[Expr]
    trace: Trace
    attempts: Attempts

    def chain(self) -> Chain:
        """The steps from the input to the results. The trace must have been a detailed one."""
        chain = self.attempts.chain(self.results)
        return [link._replace(term=tuple(unsealed(link.term))) for link in chain]


def simplify_terms(
    terms: Sequence[Expr],
    *,
    assume: Iterable[Expr] | Facts = (),
    fastmath: bool = False,
    rules: Sequence[RuleSet] = (),
    builtin_rules: bool = True,
    costs: Costs = DEFAULT_COSTS,
    budget: Budget = DEFAULT_BUDGET,
    is_detailed: bool = False,
    watched: Sequence[str] = (),
    in_64_bits: bool = False,
) -> Outcome:
    """Simplify terms together. With `is_detailed`, the trace has each round and the e-graph.
    It has matches of the rules whose names are `watched`.

    `in_64_bits` is for compiled code: every index variable is a 64-bit value, and no result may
    overflow where its input does not.

    Raises `ContradictionError` if the assumptions cannot hold, and `RuleError` if the rules do not.
    """
    known = assume if isinstance(assume, Facts) else list(assume)
    attempts, rings = Attempts(terms), []

    def run(user: Sequence[RuleSet]) -> tuple[list[Expr], Settings]:
        if isinstance(known, Facts):
            facts = Facts(outer=known, fastmath=fastmath)
        else:
            facts = Facts(known, about=terms, costs=costs, fastmath=fastmath)
            if not is_detailed:
                rings.append(facts.ring)
        library = library_of(tuple(user), builtin_rules, fastmath)
        trace = Trace(is_detailed, watched={name: {} for name in watched})
        settings = Settings(library, costs, budget, trace, in_64_bits)
        return _simplified(list(terms), facts, settings, attempts), settings

    results, settings = run(rules)
    if _suspects(settings):
        # A user's rule may lead the search away from what the built-in ones would have found.
        results = costs.cheapest(results, run(())[0]) if builtin_rules else results
    elif any(rule.name in settings.trace.seeded_for for each in rules for rule in each):
        # The groupings that an idle rule asked for must not change the result.
        results = run(())[0]
    for ring in rings:
        ring.close()
    return Outcome(results, settings.trace, attempts)


def _simplified(
    terms: list[Expr], facts: Facts, settings: Settings, attempts: Attempts
) -> list[Expr]:
    def run(roots: list[Expr], settings: Settings) -> list[Expr]:
        return _Scope(settings, facts, attempts, [MAX_SCOPE_WORK]).simplified(roots)

    def run_hidden(roots: list[Expr], hidden: list[Expr]) -> list[Expr]:
        attempts.note(roots, hidden)
        fast = run(hidden, settings)
        if hidden == roots:
            return fast
        attempts.note(fast, results := unsealed(fast))
        return settings.costs.cheapest(roots, results)

    if not settings.library.fastmath:
        return run(terms, settings)
    if sealed(terms) == terms:
        return run_hidden(terms, fenced(terms))
    # No rule can match in what `safeguards` seals, so the exact rules run before the sealing.
    exact = run(terms, settings._replace(library=settings.library.without_fastmath()))
    return run_hidden(exact, fenced(sealed(exact)))


def _suspects(settings: Settings) -> list[Rule]:
    """Return the user's rules that have fired. Unlike the built-in ones, they may be false."""
    user = settings.library.user
    return [rule for rules in user for rule in rules if rule.name in settings.trace.fired]


def _can_divide(roots: list[Expr], facts: Facts) -> bool:
    """Whether the divisors are somewhere all not zero. Where one is, true rules may disagree."""
    nodes = [node for node in evaluated_nodes(roots, facts) if node.op in DIVISIONS]
    divisors = [node.args[1] for node in nodes if node.dtype is DType.INDEX]
    tests = [facts.term(make("ne", [divisor, const(0)])) for divisor in divisors]
    return all(test.value for test in tests) or facts.analysis.has_example(tests)


def _false_rule(settings: Settings, left: object, right: object, can_fail: bool) -> RuleError:
    """Rules that are trusted, or about uninterpreted functions, have had no check before this."""
    excuse = ", unless the input never has a value" if can_fail else ""
    suspects = _suspects(settings)
    names = dict.fromkeys([*(rule.name for rule in suspects), *settings.trace.fired])
    return RuleError(
        f"the rules make {str(left)[:80]} equal to {str(right)[:80]}, so one of them is false"
        f"{excuse}; these fired: {', '.join(names)}. `eqsat check` looks for a counterexample",
        suspects[0].place if len(suspects) == 1 else None,
    )


@dataclass
class _Scope:
    """The work on some expressions under one set of facts. All scopes share `work_left`."""

    settings: Settings
    facts: Facts
    attempts: Attempts
    work_left: list[int]
    depth: int = 0

    def simplified(self, roots: list[Expr]) -> list[Expr]:
        settings, facts = self.settings, self.facts
        try:
            plain = self._passes(roots)
            informed = self._with_simple_branches(plain)
            # Simplifying branches apart may have cost them what they shared.
            return (
                plain
                if informed == plain
                else settings.costs.cheapest(plain, self._passes(informed))
            )
        except ConstantsMerged as merged:
            # True rules may well disagree about a branch that never has a value.
            can_fail = any(map(facts.can_fail, roots))
            if _suspects(settings) and not (self.depth and can_fail) and _can_divide(roots, facts):
                raise _false_rule(settings, merged.args[0], merged.args[1], can_fail) from None
        except Contradiction:
            pass
        # The facts cannot hold or the input has no value, so no answer is wrong.
        return roots

    def _with_simple_branches(self, roots: list[Expr]) -> list[Expr]:
        if not has_branches(nodes := postorder(roots)):
            return roots
        branches = Branches(nodes, self.facts)
        scopes: dict[tuple[Expr, Expr], Callable[[], Chain]] = {}

        def in_scope(branch: Expr, condition: Expr) -> Expr | None:
            result, scopes[branch, condition] = self._in_branch(branch, condition)
            return result

        def with_forms(forms: Sequence[Expr | None]) -> list[Expr]:
            known = dict(zip(scopes, forms, strict=True))
            return branches.simplified(roots, lambda *key: known[key])

        def chain() -> Chain:
            return in_context(
                with_forms, [key[0] for key in scopes], [how() for how in scopes.values()]
            )

        results = branches.simplified(roots, in_scope)
        self.attempts.note(roots, results, chain)
        return results

    def _in_branch(self, branch: Expr, condition: Expr) -> tuple[Expr | None, Callable[[], Chain]]:
        """Return a branch's simplest form, or None if it is never taken, and the way to that."""
        if self.depth < MAX_SCOPE_DEPTH and self.work_left[0] > 0:
            self.work_left[0] -= len(postorder([branch, condition]))
        if self.depth == MAX_SCOPE_DEPTH or self.work_left[0] <= 0:
            return branch, list
        try:
            facts = self.facts.assuming(condition)
        except ContradictionError:
            return None, lambda: [Link(BOUNDS, None)]
        inner = _Scope(self.settings, facts, Attempts([branch]), self.work_left, self.depth + 1)
        (result,) = inner.simplified([branch])
        return result, partial(_chain_of_one, inner.attempts, result)

    def _passes(self, roots: list[Expr]) -> list[Expr]:
        """Alternate between the two kinds of e-graph, since each can give the other more to do."""
        on_round = self._note_round if self.settings.trace.is_detailed and not self.depth else None
        for number in range(MAX_PASSES):
            reduced = with_simple_integers(
                roots, self.facts, self.settings, self.attempts, on_round
            )
            if number and reduced == roots:
                break
            roots = self._saturated(reduced, roots, on_round)
            if roots == reduced:
                break
        return roots

    def _saturated(
        self, roots: list[Expr], earlier: list[Expr], on_round: OnRound | None
    ) -> list[Expr]:
        """Run the rules for expressions. `earlier` are the roots before their integers changed."""
        facts, nodes = self.facts, postorder(roots)
        dtypes, has_tensors = {n.dtype for n in nodes}, any(n.shape for n in nodes)
        library = self.settings.library
        # Rules on indices are slow to type. In a term without any, only a user's could match.
        dtypes |= {DType.INDEX} if library.user else set()
        rules = library.select(frozenset(dtypes), has_tensors)
        if rules.is_empty and not library.has_real_algebra:
            return roots
        self.settings.trace.seeded_for |= rules.names
        if len(nodes) > MAX_CHUNK:
            results, how = self._in_chunks(roots, rules)
        elif rules.has_index_rules and len(roots) > 1 and any(map(facts.can_fail, earlier)):
            results, how = self._apart(roots, rules, earlier)
        else:
            written = earlier if rules.needs_input else []
            results, how = self._in_one_graph(roots, rules, facts, written, on_round)
        # One result of a list must not come to fail because another one can.
        is_safe = [
            len(roots) == 1 or facts.can_fail(new) <= facts.can_fail(old)
            for old, new in zip(roots, results, strict=True)
        ]

        def where_safe(terms: Sequence[Expr]) -> list[Expr]:
            return [new if ok else old for old, new, ok in zip(roots, terms, is_safe, strict=True)]

        self.attempts.note(
            roots, where_safe(results), lambda: [x._replace(term=where_safe(x.term)) for x in how()]
        )
        return self.settings.costs.cheapest(roots, where_safe(results))

    def _in_chunks(self, roots: list[Expr], rules: NodeRules) -> Derived:
        def simplified(chunk: list[Expr]) -> list[Expr]:
            # A chunk has variables of its own, to which the facts must not apply.
            return self._in_one_graph(chunk, rules, Facts())[0]

        results = simplified_in_chunks(roots, evaluated_nodes(roots, self.facts), simplified)
        return results, lambda: [Link(SATURATION, results)]

    def _apart(self, roots: list[Expr], rules: NodeRules, earlier: list[Expr]) -> Derived:
        """Give each root an e-graph, as what holds where one has a value may not elsewhere."""
        pairs = zip(roots, earlier, strict=True)
        found = [self._in_one_graph([root], rules, self.facts, [other]) for root, other in pairs]
        results = [result for (result,), _ in found]
        return results, lambda: in_context(list, roots, [_firsts(how()) for _, how in found])

    def _in_one_graph(
        self,
        roots: list[Expr],
        rules: NodeRules,
        facts: Facts,
        equal_roots: Sequence[Expr] = (),
        on_round: OnRound | None = None,
    ) -> Derived:
        saturation = NodeSaturation(rules, facts, self.settings)
        graph = saturation.graph
        report = (lambda terms: on_round(terms, len(graph.classes))) if on_round else None
        results = saturation.run(roots, equal_roots, report)
        if on_round:
            numbers = [graph.classes[root].age for root in roots]
            self.settings.trace.offer(
                snapshot_of_nodes(saturation.options, numbers, saturation.choice)
            )
        return results, partial(saturation.chain, roots) if results != roots else list

    def _note_round(self, terms: list[Expr], nodes: int) -> None:
        rounds, terms = self.settings.trace.rounds, unsealed(terms)
        this = Round(tuple(terms), self.settings.costs.of(terms), nodes)
        rounds.append(
            this if not rounds or this.cost <= rounds[-1].cost else rounds[-1]._replace(nodes=nodes)
        )


def _firsts(chain: Chain) -> Chain:
    return [link._replace(term=link.term[0]) for link in chain]


def _chain_of_one(attempts: Attempts, result: Expr) -> Chain:
    return _firsts(attempts.chain([result]))
