"""What the integer variables of a function stand for, so that facts can be had about them.

`Facts` take an index to be unbounded, and a name to mean one value for ever. In a function an index
has 64 bits, `let m = n - 1` ties `m` to `n`, and `a[i]` may be another value each time. So `m < n`
is asked as `n - 1 < n`, of a twin of `n` that has the bounds of 64 bits.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import count

from eqsat.arith import Facts
from eqsat.arith.overflow import adds_overflow, fits
from eqsat.ir import DType, Expr, const, make, postorder, var
from eqsat.ir.operators import can_fail
from eqsat.ir.walk import Substitution
from eqsat.loops.simplifying import DEMANDS, hides_error
from eqsat.passes.rewriting import buffers_read

LEAST, GREATEST = DType.INDEX.limits
# Nothing is known of an expression with more operators.
MAX_OPERATORS = 200

_TOTAL = frozenset(
    "add sub neg mul min max abs where lt le gt ge eq ne and or not bit_and bit_or bit_xor".split()  # noqa: SIM905
)
_DIVISIONS = ("floordiv", "mod")


@dataclass
class Knowledge:
    """The `facts` of one scope, which are about meanings. All scopes share the meanings."""

    facts: Facts = field(default_factory=Facts)
    _meanings: dict[Expr, Expr] = field(default_factory=dict)
    originals: dict[Expr, Expr] = field(default_factory=dict)
    _fallible: set[Expr] = field(default_factory=set)
    _answers: dict[Expr, bool | None] = field(default_factory=dict)

    def assuming(self, *conditions: Expr) -> Knowledge:
        steady = [self.meaning(c) for c in conditions if not (_is_large(c) or buffers_read([c]))]
        return replace(self, facts=self.facts.given(*steady), _answers={}) if steady else self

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
            if any(node.op in DEMANDS and can_fail(node) for node in nodes):
                self._fallible.add(self._meanings[variable])

    def meaning(self, expr: Expr) -> Expr:
        if _is_large(expr):
            return _unknown(expr)
        if buffers_read([expr]):
            # A load means a different value each time, so it is all that its type can hold.
            loads = filter(_is_opaque, postorder([expr], stop=_is_opaque))
            expr = expr.substitute({node: _unknown(node) for node in loads})
        return Substitution(self._meanings)(expr)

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
                node.op == "const" and not fits((node.value, node.value))
            ):
                return False
            if node.op in _DIVISIONS and not (
                self.at_most(const(0), node.args[0]) and self.at_most(const(1), node.args[1])
            ):
                return False
            if node.op in ("add", "sub", "neg", "mul", "abs") and not self._fits(node):
                return False
        return True

    def _fits(self, expr: Expr) -> bool:
        bounds = self.bounds(expr)
        return None not in bounds and fits(bounds)

    def may_replace(self, old: Expr, new: Expr) -> bool:
        """Whether an equal index raises where the old one does, and overflows nowhere else."""
        overflows = adds_overflow([self.meaning(old)], [self.meaning(new)], self.facts)
        return not overflows and not self.hides_error(old, new)

    def hides_error(self, old: Expr, new: Expr) -> bool:
        """A variable that loses its last use is dropped, and with it any error in its value."""
        old, new = self.meaning(old), self.meaning(new)
        lost = self._fallible.intersection(postorder([old])).difference(postorder([new]))
        return bool(lost) or hides_error(old, new, self.facts)


def _unknown(expr: Expr) -> Expr:
    """Another expression may get this name later, so no fact may mention it."""
    return var(f"unknown__{id(expr)}", expr.dtype)


def _is_large(expr: Expr) -> bool:
    """It stops counting at the limit, since each operator of a deep expression may ask."""
    operators = count()
    postorder([expr], stop=lambda _: next(operators) >= MAX_OPERATORS)
    return next(operators) > MAX_OPERATORS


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
