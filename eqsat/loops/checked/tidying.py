"""Simplifies subscripts, ranges and conditions under what their loops make known."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import DType, Expr, const, make, postorder, var
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Block, For, Function, If, Stmt, Store, block, walk
from eqsat.loops.checked.overflow import Magnitudes
from eqsat.loops.indices import Ranges
from eqsat.loops.scopes import clean, facts_after, facts_inside, mentions, steady

_DIVISIONS = ("floordiv", "mod")

# Past these, indices stay as they are.
MAX_HEIGHT = 32
MAX_FACTS = 48
MAX_SATURATIONS = 64


def tidied(function: Function, done: Collection[int] = ()) -> Function:
    """Rebuild the outermost statements, but those whose `id` is in `done`. No loop is removed."""
    outermost = _Scope(_Shared(Magnitudes(function)), [], set())
    return replace(function, body=outermost.block(function.body, done))


@dataclass
class _Shared:
    magnitudes: Magnitudes
    saturations: int = 0


class _Scope:
    def __init__(self, shared: _Shared, facts: list[Expr], counters: set[Expr]) -> None:
        self._shared, self._facts, self._counters = shared, facts, counters
        self._ranges: Ranges | None = None
        self._indices: dict[tuple[Expr, bool], Expr] = {}

    @property
    def ranges(self) -> Ranges:
        self._ranges = self._ranges or Ranges({}, self._facts)
        return self._ranges

    def _given(self, facts: list[Expr], *counters: Expr) -> "_Scope":
        if not facts and not counters:
            return self
        known = self._facts + facts
        del known[MAX_FACTS // 2 : -MAX_FACTS // 2]  # The outermost and the nearest say most.
        return _Scope(self._shared, known, self._counters.union(counters))

    def block(self, body: Block, done: Collection[int] = ()) -> Block:
        stmts, scope = list[Stmt](), self
        for old in body.stmts:
            stmts.append(old if id(old) in done else scope._statement(old))
            if self._counters or not old.binds:
                scope = scope._given(facts_after(stmts[-1]))
        return block(*stmts)

    def _statement(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Block():
                return self.block(stmt)
            case For():
                return self._loop(stmt)
            case If():
                return self._if(stmt)
            case Store(buffer, indices, value):
                place = self._expr(make("load", [buffer, *indices]))
                return replace(stmt, indices=place.args[1:], value=self._expr(value))
        return (
            replace(stmt).with_exprs(self._expr).with_children(map(self._statement, stmt.children))
        )

    def _loop(self, old: For) -> For:
        """The counter loses its declared bounds, which later steps could make false."""
        counter = var(old.var.name)
        body = old.body if counter is old.var else substitute_in(old.body, {old.var: counter})
        start, stop = (self._expr(self._expr(end), is_subscript=True) for end in old.reads)
        loop = replace(old, var=counter, start=start, stop=stop)
        self._shared.magnitudes.enter(loop)
        return replace(loop, body=self._given(facts_inside(loop, body), counter).block(body))

    def _if(self, old: If) -> Stmt:
        stmt = replace(old, condition=self._expr(old.condition))
        bodies = [
            self._given(facts_inside(stmt, body)).block(body)
            for body in (stmt.then, stmt.otherwise)
        ]
        if stmt.condition.op == "const":
            dead = bodies[bool(stmt.condition.value)]
            if not any(isinstance(each, For) for each in walk(dead)):
                return bodies[not stmt.condition.value]
        return stmt.with_children(bodies)

    def _expr(self, root: Expr, *, is_subscript: bool = False) -> Expr:
        """Simplify the largest terms of index arithmetic that are subscripts or hold a counter."""
        new: dict[Expr, Expr] = {}
        heights: dict[Expr, int] = {}
        arithmetic: set[Expr] = set()
        for node in postorder([root]):
            heights[node] = 1 + max(map(heights.__getitem__, node.args), default=0)
            is_low = heights[node] <= MAX_HEIGHT
            if is_low and arithmetic.issuperset(node.args) and _is_arithmetic(node):
                arithmetic.add(node)
                continue
            args = [
                self._index(arg, node.op == "load") if arg in arithmetic else new[arg]
                for arg in node.args
            ]
            new[node] = self._decided(node.with_args(args)) if is_low else node.with_args(args)
        return self._index(root, is_subscript) if root in arithmetic else new[root]

    def _index(self, index: Expr, is_subscript: bool) -> Expr:
        if not index.args or not (is_subscript or mentions(index, self._counters)):
            return index
        if (index, is_subscript) not in self._indices:
            best = self._with_counters_outside(self._simplest(index))
            if not self._shared.magnitudes.may_replace(index, best, is_subscript=is_subscript):
                best = index.with_args([self._index(arg, is_subscript) for arg in index.args])
            self._indices[index, is_subscript] = best
        return self._indices[index, is_subscript]

    def _simplest(self, index: Expr) -> Expr:
        plain = clean(index, self.ranges)
        is_allowed = self._shared.saturations < MAX_SATURATIONS and not self.ranges.is_empty
        if is_allowed and _is_worth_saturating(plain):
            self._shared.saturations += 1
            facts = self.ranges.facts
            saturated = simplify_terms([index], assume=facts, budget=LIGHT_BUDGET).results[0]
            if Ranges.knows(saturated) and _cost(saturated)[0] < _cost(plain)[0]:
                plain = saturated
        return min(plain, index, key=_cost)

    def _with_counters_outside(self, index: Expr) -> Expr:
        """Write `max(i, i + k)` as `i + max(k, 0)`, in which neighbours can be seen to be so."""
        if index.op not in ("min", "max"):
            return index
        near, far = sorted(index.args, key=_cost)
        gap = self.ranges.simplify(far - near)
        common = self._counters.intersection(postorder([near]))
        if common.issubset(postorder([gap])):
            return index
        return make("add", [near, make(index.op, [gap, const(0)])])

    def _decided(self, node: Expr) -> Expr:
        op, args = node.op, node.args
        if op == "wrap_index" and all(map(Ranges.knows, args)):
            is_inside = all(map(self.ranges.nonnegative, [args[0], args[1] - args[0] - 1]))
            return args[0] if is_inside else node
        if op != "not" and steady([node]) and not self.ranges.facts.can_fail(node):
            verdict = self.ranges.facts.decide(node)
            return self._collected(node) if verdict is None else const(verdict)
        if op in ("where", "and", "or", "not") and args[0].op == "const" and not node.shape:
            return _with_known_test(node)
        if op in ("and", "or") and args[1] is const(op == "and"):
            return args[0]
        return node

    def _collected(self, test: Expr) -> Expr:
        """Bring the counters of a comparison to one side, if that is no longer."""
        if not all(mentions(side, self._counters) for side in test.args):
            return test
        gap = self.ranges.simplify(test.args[0] - test.args[1])
        if gap.op not in ("add", "sub") or mentions(gap.args[1], self._counters):
            return test
        limit = gap.args[1] if gap.op == "sub" else self.ranges.simplify(-gap.args[1])
        sides = [gap.args[0], limit]
        if not self._shared.magnitudes.fit(sides, beside=test):
            return test
        return min(test.with_args(sides), test, key=_cost)


def _with_known_test(node: Expr) -> Expr:
    test, *rest = node.args
    if node.op == "not":
        return const(not test.value)
    if node.op == "where":
        chosen = rest[not test.value]
        return chosen if chosen.weak == node.weak else node
    return rest[0] if test.value == (node.op == "and") else test


def _is_arithmetic(node: Expr) -> bool:
    operators = ("var", "const", "add", "sub", "neg", "mul", "min", "max", *_DIVISIONS)
    return node.dtype is DType.INDEX and not node.shape and node.op in operators


def _is_worth_saturating(index: Expr) -> bool:
    """Divisions by sizes stay apart: merged, dependence analysis could no longer follow them."""
    divisors = [node.args[1] for node in postorder([index]) if node.op in _DIVISIONS]
    return len(divisors) > 2 and all(each.op == "const" for each in divisors)


def _cost(index: Expr) -> tuple[int, int]:
    operators = [node for node in postorder([index]) if node.args]
    return sum(node.op in _DIVISIONS for node in operators), len(operators)
