import pytest

import eqsat

VARS = {
    "x": "float32",
    "h": "float16",
    "u": "uint8",
    "k": "int32(0, 9)[n]",
    "A": "float64[4, 4]",
    "S": "int8[n, 2, 2]",
}


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c) - d",
        "a * (b // c) % d",
        "-a ** b",
        "(-a) ** -b",
        "(-2) ** a ** b",
        "(a ** b) ** c",
        "-(a * b) * ~c",
        "(a | b) & c ^ d << 1 + e",
        "not a < b and (b < c or c < d)",
        "a < b and (b < c and c < d)",
        "(a < b) == (not c < d)",
        "where(a < b, min(a, 1), trunc_div(a, b))",
        "x * 0.1 - -0.0 + inf",
        "h * 0.3 + nan",
        "float32(1.5) + float32(2.0)",
        "float(a) * 1.5",
        "u + a",
        'narrow(a, "uint8")',
        'bitcast(x, "int32")',
        "fmod(x, 2.0)",
        "sum(A @ A.T, axis=0)",
        'sum(S, axis=(0, 2), dtype="int8")',
        "trace(A) + max(A)",
        "A[1:, ::-2]",
        "A[a, b]",
        "transpose(S, (1, 0, 2))",
        "diagonal(S, axis1=-2, axis2=-1)",
        "reshape(S, (n * 4,))",
        "concatenate([k, k], axis=0)",
        "argmax(A, axis=1)",
        "cumsum(A, axis=1)",
        "ramp(0, 2, 4) - broadcast(1, 4)",
    ],
)
def test_text_prints_as_it_was_read(text):
    expr = eqsat.parse(text, VARS)
    assert str(expr) == text
    assert eqsat.parse(text, vars=expr.vars) == expr


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("((a) + (b * c))", "a + b * c"),
        ("a if b < c <= d else 0", "where(b < c and c <= d, a, 0)"),
        ("remainder(a, 3)", "a % 3"),
        ("max(a, b, c)", "max(max(a, b), c)"),
        ("uint8(300)", "uint8(44)"),
        ("float32(x)", "x"),
        ("\ufeff\r\n  a +\xa01 \t\r\n\r\n", "a + 1"),
        ("(a +\n     b)  # a comment", "a + b"),
        ("t = a + 1\nt * t", "(a + 1) * (a + 1)"),
    ],
)
def test_other_spellings(text, printed):
    assert str(eqsat.parse(text, VARS)) == printed


def test_huge_integers_round_trip():
    expr = eqsat.var("a") + 7**9000
    assert eqsat.parse(str(expr)) == expr


def test_shorthand_avoids_the_names_of_variables():
    expr = eqsat.var("t0")
    for _ in range(300):
        expr = 1 - expr
    assert str(expr).startswith("t1 = ")
    assert eqsat.parse(str(expr)) == expr


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("a + (x & 1.5)", 6, "`&` is not defined for operands of type float32"),
        ("é + sni(x)", 5, "did you mean sin"),
        ("  a +", 6, "invalid syntax"),
        ("Min(a, b)", 1, "did you mean min"),
        ("cdiv(a, b)", 1, r"did you mean -\(-a // b\)"),
        ("where(a, 1, 2)", 1, "must have type bool"),
        ("1 + (u + 300)", 6, "does not fit uint8"),
        ("A + k", 1, "do not broadcast"),
        ("A[4, 0]", 1, "out of range"),
        ("sum(A, axis=2)", 1, "axis 2 is out of range"),
        ("sum(A, axes=1)", 1, "wrong arguments for sum"),
        ("sin(x, x)", 1, "takes 1 operand"),
        ("np.sin(x)", 1, "bare name"),
        ("a.bit_length()", 1, "unknown function bit_length"),
        ("__import__('os')", 1, "unknown function"),
        ("lambda: 1", 1, "unsupported syntax"),
        ("a in b", 1, "not supported"),
        ("'text'", 1, "not str"),
        ("1j", 1, "not complex"),
        ("a = 1", 1, "equality is `==`"),
        ("a\n+ b", 1, "add parentheses"),
        ("", 1, "found nothing"),
    ],
)
def test_errors_name_the_place_and_the_cause(text, column, cause):
    with pytest.raises(eqsat.ParseError, match=cause) as raised:
        eqsat.parse(text, VARS)
    assert (raised.value.place.line, raised.value.place.column) == (1, column)


@pytest.mark.parametrize(
    "text", ["(" * 999 + "a" + ")" * 999, "-" * 99_999 + "a", " " * 10**7 + "a"], ids=range(3)
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(eqsat.LimitError):
        eqsat.parse(text)


def test_a_size_is_the_same_variable_everywhere():
    expr = eqsat.parse("sum(v) / n", {"v": "float32[n]"})
    assert expr.vars["n"] is expr.vars["v"].shape[0]
    assert eqsat.parse("v", {"v": "int8[n]", "n": (1, 9)}).shape[0].bounds == (1, 9)
