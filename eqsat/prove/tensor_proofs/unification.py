"""Lists the ways in which two symbolic sizes can be equal.

`m * k == m * n` has two: `m` is 0, or `k` is `n`. Together the ways cover every solution.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from eqsat import polynomial as poly
from eqsat.ir import Expr, Shape, Size, postorder, var
from eqsat.ir.sizes import as_polynomial, canonical, from_polynomial, larger, size_expr, smaller
from eqsat.rulefile.attributes import Range

Substitution: TypeAlias = Mapping[Expr, Size]
_MOST_CASES = 8


def solutions(left: Size, right: Size, fresh: Callable[[], Expr]) -> list[Substitution] | None:
    """Return None if the equation cannot be solved for a variable."""
    gap = canonical(left - right)
    if isinstance(gap, int):
        return [] if gap else [{}]
    if (solved := solution(left, right)) is not None:
        return [solved]
    terms = as_polynomial(gap)
    _, common, rest = poly.factored(terms)
    if common and all(factor.op == "var" for factor in common):
        others = solutions(from_polynomial(rest), 0, fresh)
        return None if others is None else [*({factor: 0} for factor in common), *others]
    factors = max(terms, key=len)
    if terms in ({factors: 1, (): -1}, {factors: -1, (): 1}) and all(map(_is_size, factors)):
        return [dict.fromkeys(factors, 1)]
    for node in postorder([gap]):
        # A slice such as `A[2:]` has `max(n - 2, 0)` elements: `n` is 0, 1, or 2 more than a size.
        turns = solution(*node.args) if node.op in ("min", "max") else None
        for size, turn in (turns or {}).items():
            if _is_size(size) and isinstance(turn, int) and 0 < turn <= _MOST_CASES:
                return [{size: each} for each in (canonical(fresh() + turn), *range(turn))]
    return None


def solution(left: Size, right: Size) -> Substitution | None:
    """Solve for a variable. One without bounds is best, and then one that stands alone."""
    gap = size_expr(canonical(left - right))
    options = [
        (factors[0], canonical(factors[0] - gap * scale))
        for factors, scale in as_polynomial(gap).items()
        if abs(scale) == 1 and len(factors) == 1 and is_symbol(factors[0])
    ]
    options = [(x, value) for x, value in options if x.name not in size_expr(value).vars]
    options.sort(key=lambda pair: (_is_size(pair[0]), pair[0] is not left and pair[0] is not right))
    return dict(options[:1]) or None


def symbol(serial: int, is_size: bool) -> Expr:
    return var(f"_n{serial}" if is_size else f"_k{serial}", bounds=(0, None) if is_size else None)


def is_symbol(term: Expr) -> bool:
    return term.op == "var" and term.name.startswith(("_n", "_k"))


def _is_size(term: Expr) -> bool:
    return is_symbol(term) and term.bounds[0] == 0


def ways_to_agree(
    left: Shape, right: Shape, stretches: bool, fresh: Callable[[], Expr]
) -> list[Substitution] | None:
    """Return the ways to settle one difference between two shapes."""
    if left == right or (len(left) != len(right) and not stretches):  # The ranks are at fault.
        return []
    for one, other in zip(reversed(left), reversed(right), strict=False):
        if one != other and not (stretches and 1 in (one, other)):
            equations = [(one, other), (one, 1), (other, 1)] if stretches else [(one, other)]
            ways = [solutions(*equation, fresh) for equation in equations]
            if None not in ways:
                return [way for each in ways for way in each or ()]
    return None


def substituted(value: Any, values: Substitution) -> Any:
    """Substitute in what a name of a rule stands for: a variable, a size, a shape or a window."""
    if isinstance(value, tuple):
        return tuple(substituted(each, values) for each in value)
    if isinstance(value, Range):
        return Range(*substituted((value.start, value.step, value.count), values))
    if not isinstance(value, Expr):
        return value
    if value.op == "var" and not is_symbol(value):
        return var(value.name, value.dtype, substituted(value.shape, values))
    if value.op == "var":
        return values.get(value, value)
    return canonical(value.substitute(values).rewrite(_chosen))


def _chosen(node: Expr) -> Size | None:
    choose = {"min": smaller, "max": larger}.get(node.op)
    return None if choose is None else choose(*map(canonical, node.args))
