"""Branches. What `where`, `and` and `or` may skip is simplified apart, knowing its condition.

In `where(i < 4, i % 4, j // 2)`, the first branch gets a *scope*: an e-graph of its own, with
`i < 4` among its facts. The second gets none, since the condition says nothing about `j`.
"""

from collections.abc import Callable, Container, Iterable, Sequence

from eqsat.arith import Facts
from eqsat.arith.analysis import Analysis
from eqsat.arith.congruence import Contradiction
from eqsat.arith.normalize import LOGIC_DTYPES, WHOLE_DTYPES
from eqsat.arith.ranges import compares_floats
from eqsat.arith.terms import DIVISIONS, Term, subterms
from eqsat.ir import DType, Expr, const, make
from eqsat.ir.operators import LAZY
from eqsat.ir.walk import postorder_through, taken_operand

MAX_LOOKS = 100
MAX_TERMS_LOOKED_AT = 100
_OPAQUE = frozenset(["load", "cast", "narrow", "call"])
_BY_SIGN = frozenset(["abs", "sign", "min", "max", "lt", "le", "gt", "ge"])
_BLIND_TO_FACTS = frozenset(["add", "sub", "mul", "neg", "var", "const"])


def evaluated_operands(node: Expr, facts: Facts) -> Sequence[Expr]:
    """Return the operands that have a value wherever the node has one."""
    if node.op not in LAZY:
        return node.args
    return [node.args[0], *[arg for arg in node.args[1:] if not facts.can_fail(arg)]]


def evaluated_nodes(roots: Iterable[Expr], facts: Facts, known: Container[Expr] = ()) -> list[Expr]:
    return postorder_through(roots, lambda node: evaluated_operands(node, facts), known)


class Branches:
    """The branches of some expressions that need a scope of their own.

    One that may have no value must not meet the rest in an e-graph. One that shares a variable with
    its condition may gain from knowing it.
    """

    def __init__(self, nodes: list[Expr], facts: Facts) -> None:
        self._facts = facts
        self._support: dict[Expr, int] = {}  # A bit for each integer leaf that a node depends on.
        self._may_gain: set[Expr] = set()
        self._verdicts: dict[tuple[Expr, int], bool] = {}
        for node in nodes:
            self._note(node)

    def _note(self, node: Expr) -> None:
        support = 0
        for arg in node.args:
            support |= self._support[arg]
        is_whole = node.dtype in WHOLE_DTYPES
        is_test = node.dtype is DType.BOOL
        if is_whole and (not node.args or node.op in _OPAQUE or is_test):
            support |= self._facts.term(node).support
        self._support[node] = support
        is_reasoned = is_whole and (node.op not in _BLIND_TO_FACTS or is_test)
        if is_reasoned or not self._may_gain.isdisjoint(node.args):
            self._may_gain.add(node)

    def _needs_scope(self, node: Expr, position: int) -> bool:
        condition, branch = node.args[0], node.args[position]
        if self._facts.can_fail(branch):
            return True
        if node.shape:
            return False
        if compares_floats(condition) and self._decides_a_sign(
            branch, _condition_of(node, position)
        ):
            return True
        ours, theirs = self._support[branch], self._facts.term(condition).support
        related = self._facts.analysis.related_support
        is_relevant = bool(ours & theirs or (ours & related and theirs & related))
        if not is_relevant or not (branch in self._may_gain or condition.op in ("eq", "ne")):
            return False
        if (node, position) not in self._verdicts:
            self._verdicts[node, position] = self._is_affected(
                branch, _condition_of(node, position)
            )
        return self._verdicts[node, position]

    def _decides_a_sign(self, branch: Expr, condition: Expr) -> bool:
        """Whether a condition settles an `abs`, a `max` or the like near the top of a branch."""
        nodes, tests = [branch], []
        for node in nodes:
            nodes += node.args if len(nodes) < MAX_TERMS_LOOKED_AT else ()
            if node.op in _BY_SIGN and node.args[0].dtype.is_float:
                other = node.args[1] if node.args[1:] else const(0, node.dtype)
                tests += [node.args[0] <= other, other <= node.args[0]]
        inner, outer = self._facts.given(condition).reals, self._facts.reals
        return any(inner.decide(test) and not outer.decide(test) for test in dict.fromkeys(tests))

    def _is_affected(self, branch: Expr, condition: Expr) -> bool:
        """Look quickly for anything in a branch that its condition could let a rule change."""
        if branch.dtype not in LOGIC_DTYPES or len(self._verdicts) > MAX_LOOKS:
            return True
        outer, test = self._facts.analysis, self._facts.term(condition)
        if test.op == "and" and len(subterms([test])) > MAX_TERMS_LOOKED_AT:
            return True
        try:
            inner = outer.assuming(test)
            if (
                inner.congruences.facts.count > outer.congruences.facts.count
            ):  # as equalities are too
                return True
            return any(
                _may_change(term, outer, inner)
                for term in subterms([self._facts.term(branch)])
                if term.op not in ("sum", "const")
            )
        except Contradiction:
            return True

    def _inline_operands(self, node: Expr) -> Sequence[Expr]:
        if node.op not in LAZY:
            return node.args
        return [arg for k, arg in enumerate(node.args) if not k or not self._needs_scope(node, k)]

    def simplified(
        self, roots: Sequence[Expr], simplify: Callable[[Expr, Expr], Expr | None]
    ) -> list[Expr]:
        """Rebuild the roots with `simplify(branch, condition)` in the place of each such branch.

        That gives None for a branch that is never taken.
        """
        new: dict[Expr, Expr] = {}
        for node in postorder_through(roots, self._inline_operands):
            if node.op in LAZY:
                new[node] = self._lazy_node(node, new, simplify)
            else:
                new[node] = node.with_args([new[arg] for arg in node.args])
        return [new[root] for root in roots]

    def _lazy_node(
        self, node: Expr, new: dict[Expr, Expr], simplify: Callable[[Expr, Expr], Expr | None]
    ) -> Expr:
        args = [new[node.args[0]]]
        for position, branch in enumerate(node.args[1:], 1):
            if not self._needs_scope(node, position):
                args.append(new[branch])
                continue
            simpler = simplify(branch, _condition_of(node, position))
            args.append(branch if simpler is None else simpler)
            if simpler is None:
                args[0] = const(position == 2 or node.op == "or")
        if args[0].op == "const":
            taken = taken_operand(node.op, args)
            return (
                taken if taken.shape == node.shape else make("broadcast_to", [taken], (node.shape,))
            )
        return node.with_args(args)


def _condition_of(node: Expr, position: int) -> Expr:
    """Return what is known where an operand is evaluated. A tensor's branches always both are."""
    if node.shape:
        return const(True)
    return node.args[0] if position == 1 and node.op != "or" else make("not", node.args[:1])


def _may_change(atom: Term, outer: Analysis, inner: Analysis) -> bool:
    low, high = inner.bounds(atom)
    if low == high or (atom.op == "leaf" and atom.attrs[0].args):
        return True
    if atom.op in DIVISIONS:
        dividend, divisor = atom.args
        parts = (divisor, dividend, *(dividend.args if dividend.op == "sum" else ()))
        is_related = divisor.value is None and any(
            inner.inequalities.get(part) != outer.inequalities.get(part) for part in parts[1:]
        )
        return is_related or any(inner.bounds(part) != outer.bounds(part) for part in parts)
    return bool(atom.args) and atom.op not in ("le", "and", "or")


def has_branches(nodes: list[Expr]) -> bool:
    return any(node.op in LAZY for node in nodes)
