"""Hypothesis strategies for expressions, and for the values of their variables."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from eqsat.api.arguments import Assumptions, Declarations, Rules
from eqsat.api.equivalence import Scope
from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr, apply, as_dtype, const, declare, var
from eqsat.prove.strategies import inputs_for
from eqsat.prove.values import edge_values

_BOUNDS = (
    (None, None), (0, None), (1, None), (0, 3), (0, 7), (0, 63), (-8, 8), (1, 12), (None, -1),
)  # fmt: skip
_DIVISORS = (2, 3, 4, 8, 1, 5, 6, 7, 12, 16, 64)
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")

# The forms of a term. One that is listed twice is drawn twice as often.
_COMMON = ("add", "sub", "mul", "add", "scaled", "min", "max", "neg", "abs", "where")
_WHOLE = (*_COMMON, "division", "division", "division", "round_off", "digits", "affine", "bits")
_EXACT_FLOAT = (*_COMMON, "truediv", "truediv", "sqrt", "floor", "round", "fmin", "copysign")
_INEXACT = ("exp", "log", "tanh", "sin", "cos", "log1p", "arctan")
_UNARY = frozenset(["neg", "abs", "sqrt", "floor", "round", *_INEXACT])


def values_for(
    *terms: Expr | str, vars: Declarations = None, assume: Assumptions = (), rules: Rules = ()
) -> st.SearchStrategy[dict[str, Any]]:
    """Values for the variables of some expressions, by name, as `eqsat.evaluate` takes them.

    They keep to bounds, shapes and assumptions, and favour edges: zero, the limits of a type,
    infinities, NaN, subnormals, and the neighbours of the expressions' own literals.
    """
    if any(map(callable, terms)):
        raise ArgumentError("values_for takes expressions, not functions")
    drawn = inputs_for(*Scope(vars, assume, rules).read(terms))
    return drawn.map(lambda inputs: {variable.name: value for variable, value in inputs.items()})


def expressions(
    dtype: Any = "index",
    *,
    vars: Declarations = None,
    max_depth: int = 3,
    inexact: bool = False,
) -> st.SearchStrategy[Expr]:
    """Expressions of one dtype, rich in the patterns that simplifiers act on.

    They use the variables in `vars`, or else x, y and z. Float expressions keep to operators whose
    bits are specified, unless `inexact` lets in `exp`, `log` and the like.
    """
    dtype = as_dtype(dtype)
    declared = list(declare(vars).values())

    @st.composite
    def draw_expression(draw: st.DrawFn) -> Expr:
        leaves = declared or _default_variables(draw, dtype)
        return _Builder(draw, leaves, inexact).term(dtype, max_depth, may_be_leaf=False)

    return draw_expression()


def _default_variables(draw: st.DrawFn, dtype: DType) -> list[Expr]:
    if dtype not in (DType.INDEX, DType.BOOL):
        return [var(name, dtype) for name in "xyz"]
    indices = [var(name, bounds=draw(st.sampled_from(_BOUNDS))) for name in "xyz"]
    return indices + [var(name, dtype) for name in "pq" if dtype is DType.BOOL]


class _Builder:
    def __init__(self, draw: st.DrawFn, leaves: Sequence[Expr], inexact: bool) -> None:
        self._draw, self._leaves = draw, leaves
        self._float_forms = _EXACT_FLOAT + (_INEXACT if inexact else ())
        self._made: list[Expr] = []

    def _pick(self, options: Sequence[Any]) -> Any:
        return self._draw(st.sampled_from(options))

    def term(self, dtype: DType, depth: int, may_be_leaf: bool = True) -> Expr:
        kinds = ["leaf", "operator", "operator", "again"] if may_be_leaf else ["operator"]
        kind = self._pick(kinds) if depth > 0 else "leaf"
        # Most rules need one subterm in two places, which independent draws seldom give.
        if kind == "again" and (earlier := [term for term in self._made if term.dtype is dtype]):
            again: Expr = self._pick(earlier)
            return again
        if kind == "leaf":
            return self._leaf(dtype)
        made = self._condition(depth - 1) if dtype is DType.BOOL else self._number(dtype, depth - 1)
        self._made.append(made)
        return made

    def _leaf(self, dtype: DType) -> Expr:
        named = [leaf for leaf in self._leaves if leaf.dtype is dtype]
        leaf: Expr | None = self._pick([*named, *named, None, None])
        return self._literal(dtype) if leaf is None else leaf

    def _literal(self, dtype: DType) -> Expr:
        edges = edge_values(dtype)
        return const(self._pick(self._pick([edges[:7], edges[:7], edges])), dtype)

    def _condition(self, depth: int) -> Expr:
        numeric = [leaf.dtype for leaf in self._leaves if leaf.dtype is not DType.BOOL]
        op = self._pick([*(_COMPARISONS if numeric else ()), "and", "or", "and", "or", "not"])
        dtype = self._pick(numeric) if op in _COMPARISONS else DType.BOOL
        return apply(op, *(self.term(dtype, depth) for _ in range(1 if op == "not" else 2)))

    def _number(self, dtype: DType, depth: int) -> Expr:
        form = self._pick(self._float_forms if dtype.is_float else _WHOLE)
        first = self.term(dtype, depth)
        if form in _UNARY:
            return apply(form, first)
        if form == "scaled":
            return first * self._literal(dtype)
        if form in ("division", "round_off", "digits"):
            return self._quotients(form, first, depth)
        second = self.term(dtype, depth)
        if form == "where":
            chosen = apply("where", self._condition(max(depth - 1, 0)), first, second)
            return chosen if chosen.dtype is dtype else first  # a tensor's test widens an index
        if form == "affine":
            stride, divisor = self._pick(_DIVISORS), self._pick(_DIVISORS)
            return apply(self._pick(["floordiv", "mod"]), first * stride + second, divisor)
        if form == "bits":
            op = self._pick(["bit_and", "bit_or", "bit_xor", "lshift", "rshift"])
            count = dtype is DType.INDEX and op.endswith("shift")  # any larger could fill memory
            return apply(op, first, self._draw(st.integers(0, 9)) if count else second)
        return apply(form, first, second)

    def _quotients(self, form: str, x: Expr, depth: int) -> Expr:
        floors = self._pick([True, True, True, False])
        div, mod = ("floordiv", "mod") if floors else ("trunc_div", "trunc_mod")
        y = self._divisor(x.dtype, depth)
        if form == "division":
            return apply(self._pick([div, mod]), x, y)
        high = apply(div, x, y)
        if form == "digits":
            high = apply(mod, high, self._divisor(x.dtype, 0))
        # Sometimes a near miss, which a simplifier has to leave alone.
        scale = self._divisor(x.dtype, 0) if self._pick([False, False, False, True]) else y
        return high * scale + apply(mod, x, y)

    def _divisor(self, dtype: DType, depth: int) -> Expr:
        kind = self._pick(["positive", "positive", "positive", "term", "negative"])
        if kind == "term" and (term := self.term(dtype, min(depth, 1))) != const(0):
            return term
        sign = -1 if kind == "negative" and dtype.is_signed else 1
        return const(sign * self._pick(_DIVISORS), dtype)
