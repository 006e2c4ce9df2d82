"""Sets a case up for Inductor's and tinygrad's simplifiers, and returns the call that is timed.

Building a peer's expression is not timed, although SymPy's constructors simplify too.
"""

import operator as op
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import sympy
from judge import counterexample
from syntax import Case, leaves, parse
from tinygrad.uop.ops import Ops, UOp, graph_rewrite
from tinygrad.uop.symbolic import sym, uop_given_valid
from torch._inductor.sizevars import SizeVarAllocator
from torch.utils._sympy import functions
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

Operators = Mapping[str, Callable[..., Any]]

TINYGRAD_REACH = 2**40  # it needs finite bounds

_RING = {"Add": op.add, "Sub": op.sub, "Mult": op.mul, "USub": op.neg}
_SYMPY = _RING | {
    "FloorDiv": functions.FloorDiv, "min": functions.Min, "max": functions.Max, "abs": sympy.Abs,
    "where": functions.Where, "Lt": sympy.Lt, "LtE": sympy.Le, "Gt": sympy.Gt, "GtE": sympy.Ge,
    "Eq": sympy.Eq, "NotEq": sympy.Ne, "And": sympy.And, "Or": sympy.Or, "Not": sympy.Not,
}  # fmt: skip
_UOPS = _RING | {
    "FloorDiv": op.floordiv, "Mod": op.mod, "max": UOp.maximum, "where": UOp.where,
    "trunc_div": lambda a, b: a.alu(Ops.CDIV, b), "trunc_mod": lambda a, b: a.alu(Ops.CMOD, b),
    "min": lambda a, b: -(-a).maximum(-b), "abs": lambda a: a.maximum(-a),
    "Lt": op.lt, "LtE": op.le, "Gt": op.gt, "GtE": op.ge, "Eq": UOp.eq, "NotEq": UOp.ne,
    "And": op.and_, "Or": op.or_, "Not": UOp.logical_not,
}  # fmt: skip
_AS_FLOOR = {"trunc_div": "FloorDiv", "trunc_mod": "Mod"}


class Unsupported(Exception):
    """The peer has no way to express this case."""


def _floor_suits(case: Case) -> bool:
    """Whether floor division gives the value of the case's truncating division."""
    if "trunc_" not in case["expr"]:
        return True
    infix = {"trunc_div": "//", "trunc_mod": "%", "FloorDiv": "//", "Mod": "%", "Add": "+"}
    infix |= {"Sub": "-", "Mult": "*", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "=="}
    infix |= {"NotEq": "!=", "And": "and", "Or": "or", "USub": "-", "Not": "not"}
    texts: list[str] = []
    for name, args in parse(case["expr"])[0]:
        operands = [] if name in ("var", "int", "bool") else [texts[arg] for arg in args]
        if name in infix:
            texts.append(f"({' '.join([*operands[:-1], infix[name], operands[-1]])})")
        else:
            texts.append(f"{name}({', '.join(operands)})" if operands else str(args[0]))
    return counterexample(case, texts[-1], samples=50) is None


def _builder(case: Case, variables: Mapping[str, Any], literal: Any) -> Callable[..., Any]:
    """Return a function that folds text into a peer's expression, given its operators."""
    renamed = _AS_FLOOR if _floor_suits(case) else {}

    def build(text: str, operators: Operators) -> Any:
        built: list[Any] = []
        for name, args in parse(text)[0]:
            if name in ("var", "int", "bool"):
                built.append(variables[args[0]] if name == "var" else literal(args[0]))
            elif operator := operators.get(renamed.get(name, name)):
                built.append(operator(*[built[arg] for arg in args]))
            else:
                raise Unsupported(name)
        return built[-1]

    return build


def _loop_bounds(case: Case) -> tuple[dict[str, str], list[str]]:
    """Split the assumptions into loops' exclusive ends, outermost first, and other facts."""
    ends, others = {}, []
    for fact in case.get("assume", []):
        name, _, end = fact.partition(" < ")
        is_loop = case["vars"].get(name) == [0, None] and parse(fact)[0][-1][0] == "Lt"
        if is_loop and name not in ends:
            ends[name] = end
        else:
            others.append(fact)
    ordered: dict[str, str] = {}
    for _ in ends:
        waiting = ends.keys() - ordered.keys()
        ordered |= {name: end for name, end in ends.items() if not waiting & {*leaves(end, "var")}}
    return ordered, others + [
        f"{name} < {end}" for name, end in ends.items() if name not in ordered
    ]


def inductor(case: Case) -> Callable[[], Any]:
    sizes, symbols, ranges = SizeVarAllocator(), {}, {}
    env, (ends, others) = sizes.shape_env, _loop_bounds(case)
    for name, (low, high) in case["vars"].items():
        sign = {} if low is None or low < 0 else {"positive" if low else "nonnegative": True}
        symbol = symbols[name] = sympy.Symbol(name, integer=True, **sign)
        limits = (-int_oo if low is None else low, int_oo if high is None else high)
        env.var_to_range[symbol] = ValueRanges(*limits)
        if low == 0 and high is not None:
            ranges[symbol] = sympy.Integer(high + 1)
    is_signed = any(low is None or low < 0 for low, _ in case["vars"].values())
    modulo = functions.PythonMod if is_signed else lambda a, b: functions.ModularIndexing(a, 1, b)
    build, operators = _builder(case, symbols, sympy.sympify), _SYMPY | {"Mod": modulo}
    ranges |= {symbols[name]: build(end, operators) for name, end in ends.items()}
    facts = [build(fact, _SYMPY | {"Mod": functions.Mod}) for fact in others]
    for fact in facts:
        env.axioms.update(dict(env.get_implications(fact)))
    axioms = (*facts, *(symbol < end for symbol, end in ranges.items()))

    def simplify(expr: Any) -> Any:
        if isinstance(expr, sympy.Expr):
            return sizes.combine_modular_indexing_pairs(sizes.simplify_with_ranges(expr, ranges))
        expr = expr.func(*map(simplify, expr.args)) if expr.args else expr
        known = env._maybe_evaluate_static(expr, axioms=axioms) if expr.args else expr
        return expr if known is None else known

    expr = build(case["expr"], operators)
    return lambda: simplify(expr)


def tinygrad(case: Case) -> Callable[[], Any]:
    variables: dict[str, Any] = {}
    names, (ends, facts) = list(case["vars"]), _loop_bounds(case)
    build = _builder(case, variables, UOp.const)
    for name, (low, high) in case["vars"].items():
        if low == 0 and high is not None:
            variables[name] = UOp.range(high + 1, names.index(name))
        elif name not in ends:
            low = -TINYGRAD_REACH if low is None else low
            high = TINYGRAD_REACH if high is None else high
            variables[name] = UOp.variable(name, low, high, param=True)
    for name, end in ends.items():
        variables[name] = UOp.range(build(end, _UOPS).simplify(), names.index(name))
    expr, valid = build(case["expr"], _UOPS), [build(fact, _UOPS).simplify() for fact in facts]

    def simplify() -> Any:
        result = graph_rewrite(expr, sym)
        return (
            graph_rewrite(uop_given_valid(reduce(op.and_, valid), result), sym) if valid else result
        )

    return simplify
