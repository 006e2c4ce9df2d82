"""Simplifies expressions of any dtype and shape: integers, then the rest, then each branch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from eqsat.arith import Facts
from eqsat.arith.congruence import Contradiction
from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.arith.terms import DIVISIONS
from eqsat.egraph.general.portions import MAX_PORTION, simplified_in_portions
from eqsat.egraph.general.saturation import Saturation
from eqsat.egraph.graph import ConstantsMerged
from eqsat.egraph.islands import simplified_islands
from eqsat.egraph.library import Selection, library_of
from eqsat.egraph.progress import DEFAULT_BUDGET, Budget, Round, Trace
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


@dataclass(frozen=True)
class Outcome:
    """The cheapest terms found, which together cost no more than the input, and how it went."""

    results: list[Expr]
    trace: Trace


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
    in_64_bits: bool = False,
) -> Outcome:
    """Simplify terms together. With `is_detailed`, the trace has each round and the e-graph.

    `in_64_bits` is for compiled code: every index variable is a 64-bit value, and no result may
    overflow where its input does not.

    Raises `ContradictionError` if the assumptions cannot hold, and `RuleError` if the rules do not.
    """
    facts = Facts(outer=assume) if isinstance(assume, Facts) else Facts(assume, about=terms)
    library = library_of(tuple(rules), builtin_rules, fastmath)
    settings = Settings(library, costs, budget, Trace(is_detailed), in_64_bits)
    results = _simplified(list(terms), facts, settings)
    if _suspects(settings):
        # A second opinion exposes a false rule that got to a result before the true ones did.
        trusted = settings._replace(library=library_of((), builtin_rules, fastmath), trace=Trace())
        expected = _simplified(list(terms), Facts(outer=facts), trusted)
        for term, ours, theirs in zip(terms, results, expected, strict=True):
            if _always_differ(ours, theirs, facts, fastmath) and _can_divide([term], facts):
                raise _false_rule(settings, ours, theirs)
        results = costs.cheapest(results, expected)
    if not isinstance(assume, Facts):
        facts.ring.close()
    return Outcome(results, settings.trace)


def _simplified(terms: list[Expr], facts: Facts, settings: Settings) -> list[Expr]:
    library = settings.library
    if not library.fastmath or sealed(terms) == terms:
        return _Simplifier(settings).simplified(terms, facts, 0)
    # No rule sees what is sealed, so the exact ones go first.
    exact = settings._replace(library=library.without_fastmath())
    terms = _Simplifier(exact).simplified(terms, facts, 0)
    results = unsealed(_Simplifier(settings).simplified(sealed(terms), facts, 0))
    return settings.costs.cheapest(terms, results)


def _suspects(settings: Settings) -> list[Rule]:
    """Return the user's rules that have fired. Unlike the built-in ones, they may be false."""
    user = settings.library.user
    return [rule for rules in user for rule in rules if rule.name in settings.trace.fired]


def _always_differ(left: Expr, right: Expr, facts: Facts, fastmath: bool) -> bool:
    if left.dtype.is_float:
        are_literals = left.op == right.op == "const" and left is not right
        return are_literals and not fastmath and left.value != right.value
    if left is right or facts.can_fail(left) or 0 in left.shape:
        return False
    return facts.holds(make("ne", [left, right]))


def _can_divide(roots: list[Expr], facts: Facts) -> bool:
    """Whether the divisors are somewhere all not zero. Where one is, true rules may disagree."""
    nodes = [node for node in evaluated_nodes(roots, facts) if node.op in DIVISIONS]
    divisors = [node.args[1] for node in nodes if node.dtype is DType.INDEX]
    tests = [facts.term(make("ne", [divisor, const(0)])) for divisor in divisors]
    return all(test.value for test in tests) or facts.analysis.has_example(tests)


def _false_rule(
    settings: Settings, left: object, right: object, can_fail: bool = False
) -> RuleError:
    excuse = ", unless the input never has a value" if can_fail else ""
    suspects = _suspects(settings)
    names = dict.fromkeys([*(rule.name for rule in suspects), *settings.trace.fired])
    return RuleError(
        f"the rules make {str(left)[:80]} equal to {str(right)[:80]}, so one of them is false"
        f"{excuse}; these fired: {', '.join(names)}. `eqsat check` looks for a counterexample",
        suspects[0].place if len(suspects) == 1 else None,
    )


class _Simplifier:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._costs = settings, settings.costs
        self._work_left = MAX_SCOPE_WORK

    def simplified(self, roots: list[Expr], facts: Facts, depth: int) -> list[Expr]:
        try:
            return self._in_scope(roots, facts, depth)
        except ConstantsMerged as merged:
            # True rules may well disagree about a branch that never has a value.
            can_fail = any(map(facts.can_fail, roots))
            if _suspects(self._settings) and not (depth and can_fail) and _can_divide(roots, facts):
                left, right = merged.args
                raise _false_rule(self._settings, left, right, can_fail) from None
        except Contradiction:
            pass
        # The facts cannot hold or the input has no value, so no answer is wrong.
        return roots

    def _in_scope(self, roots: list[Expr], facts: Facts, depth: int) -> list[Expr]:
        nodes = postorder(roots)
        plain = self._passes(roots, nodes, facts, depth)
        if not has_branches(nodes) or not has_branches(nodes := postorder(plain)):
            return plain

        def in_branch(branch: Expr, condition: Expr) -> Expr:
            if depth == MAX_SCOPE_DEPTH or self._work_left <= 0:
                return branch
            self._work_left -= len(postorder([branch, condition]))
            if self._work_left < 0:
                return branch
            return self.simplified([branch], facts.assuming(condition), depth + 1)[0]

        informed = Branches(nodes, facts).simplified(plain, in_branch)
        if informed == plain:
            return plain
        # Simplifying branches apart may have cost them what they shared.
        return self._costs.cheapest(
            plain, self._passes(informed, postorder(informed), facts, depth)
        )

    def _passes(self, roots: list[Expr], nodes: list[Expr], facts: Facts, depth: int) -> list[Expr]:
        """Alternate between the two kinds of e-graph, since each can give the other more to do."""
        on_round = self._note_round if self._settings.trace.is_detailed and not depth else None
        is_logic = all(node.dtype in LOGIC_DTYPES and not node.shape for node in nodes)
        for number in range(MAX_PASSES):
            reduced = simplified_islands(roots, facts, self._settings, on_round)
            if (is_logic and not self._settings.library.user) or (number and reduced == roots):
                return reduced
            roots = self._saturated(reduced, roots, facts, on_round)
            if roots == reduced:
                break
        return roots

    def _saturated(
        self,
        roots: list[Expr],
        earlier: list[Expr],
        facts: Facts,
        on_round: Callable[[list[Expr], int], None] | None,
    ) -> list[Expr]:
        settings = self._settings
        if settings.library.user and len(roots) > 1 and any(map(facts.can_fail, earlier)):
            # What holds where one of them has a value must not reach the others.
            pairs = zip(roots, earlier, strict=True)
            apart = [self._saturated([root], [old], facts, None)[0] for root, old in pairs]
            return self._costs.cheapest(roots, apart)
        # A user's rule is written for the terms that the user wrote, so those take part too.
        equal_roots = earlier if settings.library.user else []
        nodes = postorder([*roots, *equal_roots])
        dtypes, has_tensors = frozenset(n.dtype for n in nodes), any(n.shape for n in nodes)
        rules = settings.library.select(dtypes, has_tensors)
        if len(nodes) > MAX_PORTION and not settings.library.user:
            # A portion has variables of its own, to which the facts must not apply.
            results = simplified_in_portions(
                roots,
                evaluated_nodes(roots, facts),
                lambda terms: self._in_one_graph(terms, [], rules, Facts(), None),
            )
        else:
            results = self._in_one_graph(roots, equal_roots, rules, facts, on_round)
        if len(roots) > 1:
            pairs = zip(roots, results, strict=True)
            results = [
                old if facts.can_fail(new) > facts.can_fail(old) else new for old, new in pairs
            ]
        return self._costs.cheapest(roots, results)

    def _in_one_graph(
        self,
        roots: list[Expr],
        equal_roots: list[Expr],
        rules: Selection,
        facts: Facts,
        on_round: Callable[[list[Expr], int], None] | None,
    ) -> list[Expr]:
        settings = self._settings
        saturation = Saturation(rules, facts, settings.costs, settings.trace)
        graph = saturation.graph
        report = (lambda terms: on_round(terms, len(graph.classes))) if on_round else None
        results = saturation.run(roots, equal_roots, settings.budget, report)
        if on_round:
            numbers = [graph.classes[root].age for root in roots]
            settings.trace.offer(snapshot_of_nodes(saturation.options, numbers, saturation.choice))
        return results

    def _note_round(self, terms: list[Expr], nodes: int) -> None:
        rounds, terms = self._settings.trace.rounds, unsealed(terms)
        this = Round(tuple(terms), self._costs.of(terms), nodes)
        rounds.append(
            this if not rounds or this.cost <= rounds[-1].cost else rounds[-1]._replace(nodes=nodes)
        )
