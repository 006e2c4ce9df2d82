import itertools
import math
import random

import pytest
import sympy
from hypothesis import given, settings
from support import oracle
from sympy import Abs, Eq, Max, Min, Mod, Piecewise, Rational, ceiling, floor

import eqsat

x, y = sympy.symbols("x y", integer=True)
n = sympy.Symbol("n", integer=True, positive=True)


@pytest.mark.parametrize(
    "expr",
    [
        8 * floor(x / 8) + Mod(x, 8),
        floor(x / 2 + y / 3),
        ceiling(x / n) - ceiling((x + 1) / y),
        floor(x / y + 1 / n),
        floor(3 * Mod(x / 2, Rational(5, 3))),
        floor(Max(x / y, Rational(1, 2), n) * Abs(x / y)),
        Min(x, y, n) ** 2,
        Piecewise((x, x / y < Rational(1, 2)), (y, Eq(x, 2) | ~(y > 0)), (floor(n / 2), True)),
        floor(Piecewise((x / 2, x > 0), (y / n, True))),
        floor((x / y) ** -2 + 2**n),
        floor(7 * sympy.frac(x / y)),
        Piecewise((x, sympy.Implies(x > 0, y > 0)), (y, True)),
    ],
    ids=str,
)
def test_from_sympy_is_exact(expr):
    converted = eqsat.from_sympy(expr)
    assert converted.dtype == "index"
    for values in itertools.product([-7, 2, 10**20 + 1], [-3, 5], [1, 4]):
        point = dict(zip((x, y, n), map(sympy.Integer, values), strict=True))
        assert eqsat.evaluate(converted, dict(zip("xyn", values, strict=True))) == expr.xreplace(
            point
        )


def test_sign_assumptions_become_bounds_and_come_back():
    k = sympy.Symbol("k", integer=True, nonpositive=True)
    converted = eqsat.from_sympy(Mod(x, n) + k + sympy.Symbol("r", real=True))
    assert converted.vars["n"].bounds == (1, None)
    assert converted.vars["k"].bounds == (None, 0)
    assert converted.vars["r"].dtype == "float64"
    assert eqsat.to_sympy(eqsat.from_sympy(Mod(x, n) + k)) == Mod(x, n) + k


def test_a_callers_own_symbols_come_back():
    plain = sympy.Symbol("i")
    converted = eqsat.from_sympy(Mod(plain, 8), vars={"i": (0, 7)})
    assert eqsat.to_sympy(eqsat.simplify(converted), symbols=[plain]) is plain


def test_inductors_functions_are_known_by_name():
    floor_div, modular = sympy.Function("FloorDiv"), sympy.Function("ModularIndexing")
    expr = 7 * modular(x, 7, 9) + x - 7 * floor_div(x, 7)
    assert str(eqsat.simplify(eqsat.from_sympy(expr))) == "x % 63"


@settings(max_examples=40)
@given(oracle.texts("index").filter(lambda text: not {"&", "|", "^"} & set(text)))
def test_to_sympy_and_back_agree_with_python(text):
    cases = [(p, oracle.expected(text, "index", p)) for p in oracle.points("index", 4, 0)]
    expr = eqsat.parse(text)
    for point, wanted in cases:
        if wanted is not None:
            converted = eqsat.to_sympy(expr)
            numbers = {s: sympy.Integer(point[s.name]) for s in converted.free_symbols}
            # SymPy also evaluates the branch that is not taken, which may divide by zero.
            assert converted.has(Piecewise) or converted.xreplace(numbers) == wanted
            assert eqsat.evaluate(eqsat.from_sympy(converted), point) == wanted


def random_term(rng, depth):
    """Even factors over divisors with an odd part are where SymPy misjudges an integer."""
    if not depth:
        return rng.choice(["x", "y", "(2 * y + 2)", "(4 * x - 2)", "(2 * x + 1)", "(2 * x)", "3"])
    forms = [
        *["({a} * {b})", "({a} * {b} // {c})"] * 3,
        *["({a} + {b})", "({a} % {c})", "({a} * {b} % {c})", "({a} // {b})", "({a} % {b})"],
        *["-(-{a} * {b} // {c})", "index(ceil({a} * {b} / {c}))", "index({a} * {b} / {c})"],
        *["({a} * {b} >> 2)", "({a} ** 2 // {c})", "max({a}, {b})", "abs({a})"],
        *["({a} if {a} > {b} else {c})", "({a} if {a} * {b} // {c} == 1 else {b})"],
    ]
    a, b = random_term(rng, depth - 1), random_term(rng, rng.randrange(depth))
    return rng.choice(forms).format(a=a, b=b, c=rng.choice([2, 4, 6, 10, 12, -6, 3]))


@pytest.mark.parametrize("seed", range(4))
def test_roundings_survive_both_ways(seed):
    rng = random.Random(seed)
    for _ in range(25):
        text = random_term(rng, rng.choice([1, 2, 2, 3]))
        converted = eqsat.to_sympy(text, symbols=[x, y])
        returned = eqsat.from_sympy(converted)
        for point in ({"x": a, "y": b} for a in (-5, 1, 2) for b in (-2, 1, 4)):
            try:
                wanted = eval(text, {"index": int, "ceil": math.ceil}, point)
                value = converted.xreplace({x: Rational(point["x"]), y: Rational(point["y"])})
            except ZeroDivisionError:
                continue
            assert value == wanted == eqsat.evaluate(returned, point), (text, point)


@pytest.mark.parametrize("divisor", [2, 4, 6, 10])
def test_a_quotient_is_an_index_only_if_it_is_whole(divisor):
    converted = eqsat.from_sympy(x * (2 * y + 2) / divisor)
    assert eqsat.evaluate(converted, {"x": 1, "y": 2}) == 6 / divisor
    assert (converted.dtype == "index") == (divisor == 2)


@pytest.mark.parametrize(
    "text", ["x * (2*y + 2) / 6 == 3 / 2 - 1 / 6", "(2*x + 2) * (2*y + 2) / 3 == 12"]
)
def test_sympy_does_not_decide_an_equation_by_a_misjudged_quotient(text):
    assert eqsat.to_sympy(text).free_symbols == {x, y}


def test_inductors_float_functions_are_pythons():
    names = "IntTrueDiv RoundToInt TruncToFloat FloatPow OpaqueUnaryFn_sqrt OpaqueUnaryFn_log2"
    divide, rounded, trunc, power, sqrt, log2 = map(sympy.Function, names.split())
    cases = {
        rounded(divide(x, 2)): round(-5 / 2),
        trunc(divide(x, 2)): -2.0,
        power(n, -1): 0.25,
        sqrt(n) + log2(n): 4.0,
    }
    for expr, wanted in cases.items():
        assert eqsat.evaluate(eqsat.from_sympy(expr), {"x": -5, "n": 4}) == wanted


@pytest.mark.parametrize("text", ["where(p, x, y)", "p and not q", "p != q"])
def test_a_symbol_that_stands_as_a_condition_is_a_bool(text):
    expr = eqsat.parse(text, vars={"p": "bool", "q": "bool"})
    assert eqsat.from_sympy(eqsat.to_sympy(expr)) == expr


def test_a_float_that_is_rounded_comes_back_as_it_was():
    expr = floor(sympy.Symbol("r", real=True))
    assert eqsat.to_sympy(eqsat.from_sympy(expr)) == expr


def test_a_caller_chooses_what_operators_become():
    floor_div = sympy.Function("FloorDiv")
    assert eqsat.to_sympy("x // 8 + 1", functions={"floordiv": floor_div}) == floor_div(x, 8) + 1


def test_a_loop_index_keeps_its_range():
    assert eqsat.from_sympy(sympy.Idx("k", 10) + 1).vars["k"].bounds == (0, 9)
    assert eqsat.from_sympy(x, vars={x: (0, 7)}).bounds == (0, 7)


@pytest.mark.parametrize("text", ["(x < 1) == (y < 1)", "(x < 1) != (y < 1)"])
def test_conditions_compare(text):
    returned = eqsat.from_sympy(eqsat.to_sympy(text))
    for point in ({"x": a, "y": b} for a in (0, 1) for b in (0, 1)):
        assert eqsat.evaluate(returned, point) == eval(text, dict(point))


def nested(step, depth):
    expr = eqsat.var("x")
    for _ in range(depth):
        expr = step(expr)
    return expr


def test_deep_divisions_convert_without_sympys_exponential_search():
    expr = nested(lambda e: (5 * e + eqsat.var("y")) // 3, 40)
    point = {"x": 10**6, "y": -7}
    returned = eqsat.from_sympy(eqsat.to_sympy(expr))
    assert eqsat.evaluate(returned, point) == eqsat.evaluate(expr, point)


@pytest.mark.parametrize(
    "build",
    [
        lambda: "9 ** 9 ** 9",
        lambda: "x << 10 ** 12",
        lambda: "(2 * x) ** 10 ** 12",
        lambda: nested(lambda e: e * e + e, 60),
        lambda: nested(lambda e: eqsat.ops.min(e + 1, eqsat.var("y")), 3000),
    ],
)
def test_what_sympy_would_choke_on_is_refused(build):
    with pytest.raises(eqsat.LimitError):
        eqsat.to_sympy(build())


def test_where_is_piecewise():
    assert eqsat.to_sympy(eqsat.parse("where(x < y, x, 0)")) == Piecewise((x, x < y), (0, True))


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda: eqsat.from_sympy(sympy.gamma(x)), "gamma"),
        (lambda: eqsat.from_sympy("x + 1"), "not str"),
        (lambda: eqsat.from_sympy(Piecewise((x, x > 0))), "condition True"),
        (lambda: eqsat.from_sympy(sympy.I * x), "I"),
        (lambda: eqsat.from_sympy(sympy.Dummy("d") - sympy.Dummy("d")), "2 different"),
        (lambda: eqsat.from_sympy(x - sympy.Symbol("x")), "named x"),
        (lambda: eqsat.simplify(x + 1), "from_sympy"),
        (lambda: eqsat.to_sympy("x & 3"), "bit_and"),
        (lambda: eqsat.to_sympy("x", {"x": x}), "collection of SymPy's symbols"),
        (lambda: eqsat.to_sympy("x", functions={"//": floor}), "not an operator"),
        (lambda: eqsat.to_sympy(eqsat.var("x", "int8")), "wrapping"),
    ],
)
def test_what_has_no_counterpart_is_refused(convert, cause):
    with pytest.raises(eqsat.Error, match=cause):
        convert()
