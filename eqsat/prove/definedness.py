"""Where a scalar term has a value, stated as a condition that the solver and the samplers share."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from eqsat.ir import DType, Expr, apply, cast, const, make, postorder

TRUE = const(True)

DIVISIONS = frozenset(["floordiv", "mod", "trunc_div", "trunc_mod", "truediv"])
_SHIFTS = frozenset(["lshift", "rshift"])


def all_of(conditions: Iterable[Expr]) -> Expr:
    """A lazy conjunction, so each condition may rely on those before it."""
    needed = [condition for condition in dict.fromkeys(conditions) if condition is not TRUE]
    return reduce(lambda a, b: make("and", [a, b]), needed) if needed else TRUE


def any_of(*conditions: Expr) -> Expr:
    return reduce(lambda a, b: make("or", [a, b]), conditions)


def implies(premise: Expr, conclusion: Expr) -> Expr:
    if premise is TRUE or conclusion is TRUE:
        return conclusion
    return any_of(make("not", [premise]), conclusion)


def has_value(term: Expr, flags: Mapping[Expr, Expr], real: bool = False) -> Expr:
    """The condition under which `term` is defined. The condition itself never fails.

    A variable in `flags` stands for a term that may fail, and its flag says that it does not.
    With `real`, floats are real numbers, so `1 / 0.0` and `log(-1.0)` have no value either.
    """
    return has_value_for_each([term], flags, real)[term]


def has_value_for_each(
    terms: Iterable[Expr], flags: Mapping[Expr, Expr], real: bool
) -> dict[Expr, Expr]:
    """`has_value` of every subterm."""
    known: dict[Expr, Expr] = {}
    for node in postorder(terms):
        parts = [known[arg] for arg in node.args]
        if node.op == "var":
            parts = [flags.get(node, TRUE)]
        elif node.op in ("where", "and"):
            parts[1] = implies(node.args[0], parts[1])
        if node.op in ("where", "or"):
            parts[-1] = implies(make("not", [node.args[0]]), parts[-1])
        known[node] = all_of([*parts, _precondition(node, real)])
    return known


def made_total(node: Expr) -> Expr | None:
    """For `Expr.rewrite`: the same operation, with an arbitrary value where it would fail."""
    allowed = _precondition(node, real=False)
    if allowed is TRUE:
        return None
    *others, last = node.args
    if node.op == "wrap_index":
        return others[0] % apply("max", last, 1)
    return node.with_args([*others, make("where", [allowed, last, const(1, last.dtype)])])


def _precondition(node: Expr, real: bool) -> Expr:
    if not node.args:
        return TRUE
    op, first, last = node.op, node.args[0], node.args[-1]
    if real and first.dtype.is_float and op in REAL_DOMAINS:
        return REAL_DOMAINS[op](*node.args)
    if op in DIVISIONS and first.dtype is DType.INDEX:
        return TRUE if last.op == "const" and last.value else apply("ne", last, 0)
    if (op in _SHIFTS and first.dtype is DType.INDEX) or (op == "pow" and first.dtype.is_signed):
        return TRUE if last.op == "const" and last.value >= 0 else last >= 0
    if op == "wrap_index":
        return all_of([first >= -last, first < last])
    if op == "narrow":
        return all_of([first >= node.dtype.limits[0], first <= node.dtype.limits[1]])
    if op == "cast" and first.dtype.is_float:
        return _float_fits(first, node.dtype)
    return TRUE


def _float_fits(operand: Expr, target: DType) -> Expr:
    """Outside an integer type's range a cast is unspecified, which is as good as undefined."""
    if not target.is_integer:
        return apply("isfinite", operand) if target is DType.INDEX else TRUE
    whole, (low, high) = apply("trunc", cast(operand, DType.FLOAT64)), target.limits
    return all_of([whole >= low, whole < high + 1])


def _real_power(base: Expr, exponent: Expr) -> Expr:
    is_whole = apply("eq", apply("floor", exponent), exponent)
    at_zero = all_of([apply("eq", base, 0), exponent >= 0])
    return any_of(base > 0, at_zero, all_of([base < 0, is_whole]))


REAL_DOMAINS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(DIVISIONS, lambda _, divisor: apply("ne", divisor, 0)),
    **dict.fromkeys(["log", "log2", "log10", "rsqrt"], lambda x: x > 0),
    **dict.fromkeys(["arcsin", "arccos"], lambda x: abs(x) <= 1),
    "sqrt": lambda x: x >= 0,
    "tan": lambda x: apply("ne", apply("cos", x), 0),
    "log1p": lambda x: x > -1,
    "arccosh": lambda x: x >= 1,
    "arctanh": lambda x: abs(x) < 1,
    "lgamma": lambda x: any_of(x > 0, apply("ne", apply("floor", x), x)),
    "pow": _real_power,
}
