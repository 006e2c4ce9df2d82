"""What is known of the integers at a point in a function."""

from __future__ import annotations

from functools import reduce
from itertools import count

from eqsat.arith import ContradictionError, Facts
from eqsat.ir import DType, Expr, const, make, postorder, var
from eqsat.ir.walk import Substitution
from eqsat.passes.rewriting import buffers_read

LEAST, GREATEST = DType.INDEX.limits
# Past this many conditions only the outermost and the nearest are kept.
MAX_CONDITIONS = 48
# Nothing is known of an expression with more operators.
MAX_OPERATORS = 200

_TOTAL = frozenset(
    "add sub neg mul min max abs where lt le gt ge eq ne and or not bit_and bit_or bit_xor".split()  # noqa: SIM905
)
_DIVISIONS = ("floordiv", "mod")


class Knowledge:
    """Conditions that hold, on the `meanings` of variables.

    The analyses take an index to be unbounded, so a variable means a twin with the bounds of its
    64 bits, or else the expression that it names. A scope's facts are built only if it asks.
    """

    def __init__(self, outer: Knowledge | None = None, condition: Expr | None = None) -> None:
        self._outer, self._condition = outer, condition
        self._depth: int = outer._depth + 1 if outer else 0
        self._facts = None if outer else Facts()
        self._meanings: dict[Expr, Expr] = outer._meanings if outer else {}
        self.originals: dict[Expr, Expr] = outer.originals if outer else {}
        self._answers: dict[Expr, bool | None] = {}

    def assuming(self, *conditions: Expr) -> Knowledge:
        inner = self
        for condition in conditions:
            if not (_is_large(condition) or buffers_read([condition])):
                inner = Knowledge(inner._thinned(), self.meaning(condition))
        return inner

    def _thinned(self) -> Knowledge:
        if self._depth < MAX_CONDITIONS:
            return self
        chain, kept = self._chain(all=True), MAX_CONDITIONS // 3
        return reduce(Knowledge, (each._condition for each in chain[-kept:]), chain[kept])

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(
            each._condition for each in self._chain(all=True) if each._condition is not None
        )

    def _chain(self, *, all: bool) -> list[Knowledge]:
        """List the scopes from the outermost, or from the innermost with facts, to this one."""
        chain = [self]
        while chain[-1]._outer and (all or chain[-1]._facts is None):
            chain.append(chain[-1]._outer)
        return chain[::-1]

    @property
    def facts(self) -> Facts:
        if self._facts is None:
            known, *later = self._chain(all=False)
            conditions = [each._condition for each in later if each._condition is not None]
            try:
                self._facts = known.facts.assuming(*conditions)
            except ContradictionError:  # the scope never runs, so anything is safe in it
                self._facts = known.facts
        return self._facts

    def declare(self, variable: Expr, low: int | None = None, high: int | None = None) -> None:
        if variable.dtype is DType.INDEX and not variable.shape:
            own_low, own_high = variable.bounds
            least = max(end for end in (LEAST, low, own_low) if end is not None)
            most = min(end for end in (GREATEST, high, own_high) if end is not None)
            twin = var(variable.name, bounds=(least, max(least, most)))
            self._meanings[variable], self.originals[twin] = twin, variable

    def define(self, variable: Expr, value: Expr) -> None:
        """Note a `Let`. If it has not raised, its value fits 64 bits."""
        if variable.shape or variable.dtype not in (DType.INDEX, DType.BOOL):
            return
        nodes = postorder([value])
        is_plain = len(nodes) <= MAX_OPERATORS and all(_is_integer_node(node) for node in nodes)
        if is_plain and len(postorder([meaning := self.meaning(value)])) < 24:
            self._meanings[variable] = meaning
        elif variable.dtype is DType.INDEX:
            self.declare(
                variable, *((None, None) if any(n.shape for n in nodes) else self.bounds(value))
            )

    def meaning(self, expr: Expr) -> Expr:
        if _is_large(expr):
            return _unknown(expr)
        return (
            self._outside_loads(expr)
            if buffers_read([expr])
            else Substitution(self._meanings)(expr)
        )

    def _outside_loads(self, expr: Expr) -> Expr:
        """A load means a different value each time, so it is all that its type can hold."""
        loads = [n for n in postorder([expr], stop=_is_opaque) if _is_opaque(n)]
        unknowns = {node: _unknown(node) for node in loads}
        return Substitution(self._meanings)(expr.substitute(unknowns))

    def bounds(self, expr: Expr) -> tuple[int | None, int | None]:
        if expr.op == "const":
            return expr.value, expr.value
        return self.facts.bounds(self.meaning(expr))

    def decide(self, condition: Expr) -> bool | None:
        if condition.op == "const":
            return bool(condition.value)
        if condition not in self._answers:
            self._answers[condition] = self.facts.decide(self.meaning(condition))
        return self._answers[condition]

    def at_most(self, left: Expr, right: Expr) -> bool:
        if left.op == right.op == "const":
            return bool(left.value <= right.value)
        return self.facts.holds(self.meaning(make("le", [left, right])))

    def is_safe(self, expr: Expr) -> bool:
        """Whether an expression can be computed with no check at all, as a subscript is."""
        for node in postorder([expr]):
            if not _is_integer_node(node) or (
                node.op == "const" and not _fits(node.value, node.value)
            ):
                return False
            if node.op in _DIVISIONS and not (
                self.at_most(const(0), node.args[0]) and self.at_most(const(1), node.args[1])
            ):
                return False
            if node.op in ("add", "sub", "neg", "mul", "abs") and not _fits(*self.bounds(node)):
                return False
        return True


def _unknown(expr: Expr) -> Expr:
    """Another expression may get this name later, so no fact may mention it."""
    return var(f"unknown__{id(expr)}", expr.dtype)


def _is_large(expr: Expr) -> bool:
    """It stops counting at the limit, since each operator of a deep expression may ask."""
    operators = count()
    postorder([expr], stop=lambda _: next(operators) >= MAX_OPERATORS)
    return next(operators) > MAX_OPERATORS


def _fits(low: int | None, high: int | None) -> bool:
    return low is not None and high is not None and low >= LEAST and high <= GREATEST


def _is_opaque(node: Expr) -> bool:
    return node.op == "load" or any(arg.shape for arg in node.args)


def _is_integer_node(node: Expr) -> bool:
    """Whether a node is arithmetic or logic on indices, or an integer variable made an index."""
    if node.shape:
        return False
    if node.op == "cast":
        source = node.args[0]
        return node.dtype is DType.INDEX and source.op == "var" and source.dtype is not DType.UINT64
    if node.op == "var":
        return node.dtype in (DType.INDEX, DType.BOOL) or node.dtype.is_integer
    on_indices = all(each.dtype in (DType.INDEX, DType.BOOL) for each in (node, *node.args))
    return on_indices and (node.op in _TOTAL or node.op in _DIVISIONS or node.op == "const")
