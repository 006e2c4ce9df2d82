"""Simplifies subscripts, ranges and conditions under what their loops make known.

A step of a schedule only substitutes. After `split` and `flatten` a subscript may read
`k // 8 * 8 + k % 8`, under a test `k < n` that the loop has made true. Here the subscript becomes
`k` and the test goes, which is also what lets the next step analyse the loop.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eqsat.arith import Facts
from eqsat.arith.overflow import adds_overflow
from eqsat.arith.terms import DIVISIONS
from eqsat.ir import DType, Expr, const, postorder, var
from eqsat.ir.operators import LAZY
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.statements import Block, For, Function, If, Stmt, Store, block, walk
from eqsat.ir.walk import taken_operand
from eqsat.loops.indices import ARITHMETIC, division_count, is_arithmetic, plus
from eqsat.loops.scopes import facts_after, facts_inside, mentions, steady
from eqsat.loops.simplifying import hides_error, simplified

# A higher index stays as it is.
MAX_HEIGHT = 32


def tidied(function: Function, done: Collection[int] = ()) -> Function:
    """Rebuild the outermost statements, but those whose `id` is in `done`. No loop is removed."""
    outermost = _Tidier(Facts(), frozenset(), function.implied_sizes)
    return replace(function, body=outermost.block(function.body, done))


@dataclass
class _Tidier:
    """Tidies the statements of one scope. `_sizes` are those of the arguments."""

    facts: Facts
    _counters: frozenset[Expr]
    _sizes: list[Expr]
    _indices: dict[tuple[Expr, bool], Expr] = field(default_factory=dict)

    def _given(self, conditions: list[Expr], *counters: Expr) -> "_Tidier":
        if not conditions and not counters:
            return self
        # The proofs of one loop must not use up the steps that another is allowed.
        facts = Facts().given(*self.facts.conditions) if counters else self.facts
        return _Tidier(facts.given(*conditions), self._counters.union(counters), self._sizes)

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
            case Store():
                indices = self._expr(stmt.element).args[1:]
                return replace(stmt, indices=indices, value=self._expr(stmt.value))
        return (
            replace(stmt).with_exprs(self._expr).with_children(map(self._statement, stmt.children))
        )

    def _loop(self, old: For) -> For:
        """The counter loses its declared bounds, which later steps could make false."""
        counter = var(old.var.name)
        body = old.body if counter is old.var else substitute_in(old.body, {old.var: counter})
        start, stop = (self._expr(end, is_bound=True) for end in old.reads)
        loop = replace(old, var=counter, start=start, stop=stop)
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

    def _expr(self, root: Expr, *, is_bound: bool = False) -> Expr:
        """Simplify the largest arithmetic terms in bounds, in subscripts, or with a counter."""

        def part(index: Expr, *, is_subscript: bool = False) -> Expr:
            is_wanted = is_bound or is_subscript or mentions(index, self._counters)
            return self._index(index, is_subscript) if is_wanted else index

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
                part(arg, is_subscript=node.op == "load") if arg in arithmetic else new[arg]
                for arg in node.args
            ]
            new[node] = self._decided(node.with_args(args)) if is_low else node.with_args(args)
        return part(root) if root in arithmetic else new[root]

    def _index(self, index: Expr, is_subscript: bool) -> Expr:
        if not index.args:
            return index
        if (index, is_subscript) not in self._indices:
            best = self._with_counters_outside(self._simplest(index))
            # An address may wrap on the way to its value, but what it divides or compares may not.
            steps = _beyond_sums(best) if is_subscript else best.args
            if best is not index and (
                self._hides_error(index, best, is_subscript)
                or self._may_overflow(steps, beside=index)
            ):
                best = index.with_args([self._index(arg, is_subscript) for arg in index.args])
            self._indices[index, is_subscript] = best
        return self._indices[index, is_subscript]

    def _may_overflow(self, steps: Sequence[Expr], *, beside: Expr) -> bool:
        limits = [size <= LARGEST_SIZE for size in self._sizes]
        return adds_overflow([beside], steps, self.facts.given(*limits))

    def _hides_error(self, old: Expr, new: Expr, is_subscript: bool) -> bool:
        """A reshape's subscript divides by sizes, which are not zero where an element exists."""
        divisors = _symbolic_divisors(old) if is_subscript else ()
        nonzero = [d for d in divisors if d.vars and set(d.vars.values()).issubset(self._sizes)]
        return hides_error(old, new, self.facts, nonzero)

    def _simplest(self, index: Expr) -> Expr:
        """Divisions by sizes stay apart: merged, dependence analysis could not follow them."""
        best = simplified(index, self.facts)
        if _symbolic_divisors(best) and (plain := self.facts.normal_form(index)) is not best:
            best = best if _symbolic_divisors(best) <= _symbolic_divisors(plain) else plain
        return min(best, index, key=_cost)

    def _with_counters_outside(self, index: Expr) -> Expr:
        """Write `max(i, i + k)` as `i + max(k, 0)`, in which neighbours can be seen to be so."""
        if index.op not in ("min", "max"):
            return index
        near, far = sorted(index.args, key=_cost)
        gap = self.facts.normal_form(far - near)
        common = self._counters.intersection(postorder([near]))
        if common.issubset(postorder([gap])):
            return index
        return plus(near, simplified(index - near, self.facts))

    def _decided(self, node: Expr) -> Expr:
        op, args = node.op, node.args
        if op == "wrap_index" and all(map(is_arithmetic, args)):
            is_inside = all(map(self.facts.nonnegative, [args[0], args[1] - args[0] - 1]))
            return args[0] if is_inside else node
        if op != "not" and steady([node]) and not self.facts.can_fail(node):
            verdict = self.facts.decide(node)
            return self._collected(node) if verdict is None else const(verdict)
        if op == "not" and args[0].op == "const":
            return const(not args[0].value)
        if op in LAZY and args[0].op == "const" and not node.shape:
            taken = taken_operand(op, args)
            return taken if op != "where" or taken.weak == node.weak else node
        if op in ("and", "or") and args[1] is const(op == "and"):
            return args[0]
        return node

    def _collected(self, test: Expr) -> Expr:
        """Bring the counters of a comparison to one side, if that is no longer."""
        if not all(mentions(side, self._counters) for side in test.args):
            return test
        gap = self.facts.normal_form(test.args[0] - test.args[1])
        if gap.op not in ("add", "sub") or mentions(gap.args[1], self._counters):
            return test
        limit = gap.args[1] if gap.op == "sub" else self.facts.normal_form(-gap.args[1])
        sides = [gap.args[0], limit]
        if self._may_overflow(sides, beside=test):
            return test
        return min(test.with_args(sides), test, key=_cost)


def _is_arithmetic(node: Expr) -> bool:
    return node.dtype is DType.INDEX and not node.shape and node.op in ARITHMETIC


def _beyond_sums(index: Expr) -> list[Expr]:
    """List the literals in an index, and the operands of its divisions, minima and maxima."""
    nodes = [node for node in postorder([index]) if node.op not in ("add", "sub", "neg", "mul")]
    return [part for node in nodes for part in node.args or [node]]


def _symbolic_divisors(index: Expr) -> set[Expr]:
    return {n.args[1] for n in postorder([index]) if n.op in DIVISIONS and n.args[1].op != "const"}


def _cost(index: Expr) -> tuple[int, int]:
    return division_count(index), sum(bool(node.args) for node in postorder([index]))
