import pickle

import numpy as np
import pytest

import eqsat
from eqsat import RuleError
from eqsat.rulefile import parse_rules

DECLARED = "def hit(x) cost 0 = x\nfor T in int\nfor F in float\n"
VARS = {"a": "uint8", "b": "uint8", "s": "int8", "t": "int8", "i": "int32", "j": "int32"}
VARS |= {"q": "int64", "f": "float32", "g": "float32", "V": "int32[4]", "X": "float32[4]"}
VARS |= {"small": (0, 15)}


def rules_of(heading, rule):
    """The check before use is left out, as it is slow for so many dtypes."""
    return parse_rules(f"{DECLARED}[{heading}]\nrule: {rule}", "f", trust=True)


def fires(rules, text, **options):
    report = eqsat.explain(text, vars=VARS, rules=rules, builtin_rules=False, **options)
    return "rule" in report.rules_fired


DISJOINT = "x + y => x | y if x & y == 0"


@pytest.mark.parametrize(
    ("heading", "rule", "matched", "passed_over"),
    [
        ("signed", "x >> (width(x) - 1) => where(x < 0, cast(-1, dtype(x)), 0)",
         "q >> 63", "q >> 31"),
        ("signed", "-abs(x) => min(x, -x) if width(x) == 32", "-abs(V)", "-abs(s)"),
        ("float", "-(-x) => x if width(x) > 16", "-(-f)", "-(-float16(f))"),
        ("tensor", "-(-A) => A if width(A) == 32", "-(-X)", "-(-float16(X))"),
        ("int", "x // c0 => x >> log2(c0) if popcount(c0) == 1", "s // 64", "s // -128"),
        ("index", "x // c0 => hit(x >> log2(c0)) if popcount(c0) == 1", "n // 1024", "n // 1025"),
        ("index", "x % c0 => hit(x % c0) if trailing_zeros(c0) > 2", "n % 24", "n % 20"),
        ("index", "x % c0 => x if x >= 0 and log2(hi(x)) < log2(c0)", "small % 16", "small % 15"),
        ("uint8", "x & c0 => hit(x & c0) if log2(c0 + 1) == 8 and popcount(c0) > 0",
         "a & 255", "a & 127"),
        ("unsigned", "x << c0 | x >> (width(x) - c0) => hit(x << c0 ^ x >> (width(x) - c0))",
         "a << 3 | a >> 5", "a << 3 | a >> 4"),
        ("int", DISJOINT, "(a << 4) + (b >> 4)", "(a << 3) + (b >> 4)"),
        ("int", DISJOINT, "i * 256 + int32(a)", "i * 256 + int32(s)"),
        ("int", DISJOINT, "~(a | 15) + (b & 9)", "~(a & 15) + (b & 9)"),
        ("index", DISJOINT, "(n & 160) + (m & 80)", "(n & 160) + (m & 96)"),
        ("index", "x | c0 => x if x | c0 == x", "(8 * n + 5) | 4", "(8 * n + 5) | 2"),
        ("int", "x >> 2 << 2 => x if x % 4 == 0", "s * 12 >> 2 << 2", "s * 6 >> 2 << 2"),
        ("int", "x >> y => 0 if x >> y == 0", "(a & 3) >> (b | 2)", "(s & 3) >> (t | 2)"),
        ("int", "T(x) & T(y) => T(x & y)", "uint64(s) & uint64(t)", "uint64(s) & uint64(a)"),
        ("int", "T(x) * y => hit(y * T(x)) if dtype(y) == T and width(T) == 2 * width(x)",
         "int64(i) * q", "int64(s) * q"),
        ("int32", "x << int32(y) => hit(x << int32(y)) if dtype(y) == uint8", "i << a", "i << s"),
        ("int32", "-x => hit(-x) if lo(int8(x)) >= 0", "-(i & 63)", "-(i & 255)"),
        ("float", "cast(F(x), dtype(x)) => x if width(F) > width(x)",
         "float32(float64(f))", "float32(float16(f))"),
        ("index", "x // 3 => hit(x // 3) if variable(x)", "n // 3", "n % 7 // 3"),
        ("int", "x * 2 => hit(x + x) if variable(x)", "i * 2", "(i ^ j) * 2"),
        ("float", "-(-x) => x if not variable(x) or x > 0", "-(-exp(f))", "-(-f)"),
        ("index", "x // y => hit(x // y) if different(x, y)", "n // m", "(n + m) // (m + n)"),
        ("float", "x / y => hit(x / y) if different(x, y)", "f / g", "(f + g) / (g + f)"),
        ("tensor", "-A * -B => A * B if different(A, B)", "-X * -abs(X)", "-X * -X"),
    ],
)  # fmt: skip
def test_a_rule_fires_where_its_pattern_and_its_guard_say(heading, rule, matched, passed_over):
    rules = rules_of(heading, rule)
    assert fires(rules, matched)
    assert not fires(rules, passed_over)


def test_an_assumption_about_a_mask_gives_known_bits():
    rules = rules_of("int32", DISJOINT)
    assert fires(rules, "i + (j & 4)", assume=["i & 12 == 8"])
    assert not fires(rules, "i + (j & 8)", assume=["i & 12 == 8"])


def test_the_rules_reach_compiled_subscripts():
    rules = parse_rules(
        "def shr(x, k) cost 0 = x >> k\n[index]\n"
        "rule: x // c0 => shr(x, log2(c0)) if popcount(c0) == 1 and variable(x)"
    )

    @eqsat.script(rules=rules)
    def stretch(a, out):
        for i in range(64):
            out[i] = a[i // 8]

    a, out = np.arange(8.0), np.zeros(64)
    stretch(a, out)
    assert "a[shr(i, 3)]" in str(stretch.ir(a, out))
    np.testing.assert_array_equal(out, a.repeat(8))


@pytest.mark.parametrize(
    ("heading", "rule", "verdict"),
    [
        ("signed", "(x ^ (x >> (width(x) - 1))) - (x >> (width(x) - 1)) => abs(x)", "proved"),
        ("index", "x * c0 => x << log2(c0) if popcount(c0) == 1", "proved"),
        ("index", "x // c0 => x >> log2(c0) if c0 > 0 and c0 & (c0 - 1) == 0", "proved"),
        ("int8", "x * c0 => (x << log2(c0)) + (x << trailing_zeros(c0)) if popcount(c0) == 2",
         "proved"),
        ("index", "x * c0 => x << log2(c0)", "refuted: x = 1, c0 = 3"),
        ("int8", "x % c0 => x & (c0 - 1) if popcount(c0) <= 2", "refuted"),
        ("int", "cast(T(x), dtype(x)) => x", "refuted: for int16 with T = int8: x = 128"),
        ("index", "x == y => False if different(x, y)", "refuted: x = 0, y = 0"),
        ("int8", "x - y => 0 if not different(x, y)", "refuted"),
        ("float", "x * y => x if not variable(y)", "refuted"),
        ("fastmath", "x * width(x) => x * 64", "refuted: for float16"),
    ],
)  # fmt: skip
def test_the_checker_knows_what_the_words_mean(heading, rule, verdict):
    (found,) = eqsat.check(rules_of(heading, rule))
    assert str(found).startswith(f"rule {verdict}")


@pytest.mark.parametrize(
    ("heading", "rule", "cause"),
    [
        ("index", "x >> width(x) => 0", "the type index has no width"),
        ("int", "x >> width(y) => 0", "y is neither a type nor a variable that has been matched"),
        ("int", "x >> width(x + 1) => 0", "width takes a variable or a type, not `x + 1`"),
        ("int", "x * y => x << log2(y)", "literals such as c0, and y matches any term"),
        ("int", "x << log2(c0) => x * c0", "a pattern cannot match log2(...)"),
        ("int", "x + 0 => x if popcount(-1) > 0", "popcount has no value for -1"),
        ("float", "x * c0 => x if popcount(c0) == 1", "the bits of an integer, not of a float"),
        ("int", "x + y => y + x if different(x)", "different takes two operands"),
        ("int", "x + y => y + x if variable(x + y)", "it takes no expression"),
        ("bool", "x and y => variable(x)", "variable(...) can only stand in a guard"),
        ("int", "x << y => x if dtype(y) == K", "K is not a type; declare it"),
        ("int", "T(x) + 0 => T(x) if T > dtype(x)", "for an order, use width"),
        ("int", "T(x) + 0 => x", "changes the type from int16 to int8 (for int8 with T = int16)"),
        ("int", "x + 0 => x if width(x) > 64", "applies to no types of its heading"),
        ("tensor", "A * c0 => A if popcount(c0) == 1", "unknown function popcount"),
    ],
)
def test_a_mistake_is_named(heading, rule, cause):
    with pytest.raises(RuleError) as mistake:
        rules_of(heading, rule)
    assert cause in mistake.value.cause
    assert mistake.value.place.line == 5


def test_a_file_may_use_the_words_for_its_own_functions_and_variables():
    rules = parse_rules(
        "def width(x) cost 0 = x * 2\ndef popcount(x) cost 0 = x + 1\n"
        "def variable(x) = x > 0\ndef different(x, y) = x != y\n[index]\n"
        "twice: dtype * 2 => width(dtype)\n"
        "next: log2 + 1 => popcount(log2)\n"
        "own: abs(x) => x if variable(x)\n"
        "unequal: x == y => False if different(x, y)"
    )
    assert [verdict.status for verdict in eqsat.check(rules)] == ["proved"] * 4
    assert str(eqsat.simplify("n * 2", rules=rules)) == "width(n)"
    assert str(eqsat.simplify("abs(n)", rules=rules)) == "abs(n)"
    assert str(eqsat.simplify("abs(n)", assume=["n > 0"], rules=rules, builtin_rules=False)) == "n"


def test_log2_is_a_float_in_a_rule_that_needs_no_integer():
    rules = rules_of("index", "x % c0 => hit(x % c0) if c0 > 0 and log2(c0) % 1 == 0")
    assert fires(rules, "n % 8")
    assert not fires(rules, "n % 9")


def test_rules_that_name_types_can_be_pickled():
    rules = rules_of("int", "T(x) & T(y) => T(x & y) if width(T) > width(x)")
    assert fires(pickle.loads(pickle.dumps(rules)), "int32(s) & int32(t)")


def test_a_definition_may_use_the_width():
    rules = parse_rules(
        "def rotate(x, k) = x << k | x >> (width(x) - k)\n"
        "[uint8, uint16]\nrule: x << c0 | x >> c1 => rotate(x, c0) if c0 + c1 == width(x)"
    )
    result = eqsat.simplify("a << 3 | a >> 5", vars=VARS, rules=rules)
    assert str(result) == "rotate(a, 3)"
    assert eqsat.evaluate(result, {"a": np.uint8(0b10110001)}) == 0b10001101


def test_a_declared_condition_is_not_taken_to_hold():
    rules = parse_rules("def positive(x) cost 0 = x > 0\n[index]\nrule: x > 0 => positive(x)")
    assert str(eqsat.simplify("where(n > 0, 3, m)", rules=rules)) == "where(positive(n), 3, m)"


def test_a_false_rule_is_refused_with_the_type_that_shows_it():
    rules = parse_rules("for T in signed\n[int16]\nrule: cast(T(x), dtype(x)) => x")
    with pytest.raises(RuleError, match="with T = int8"):
        eqsat.simplify("x", rules=rules)


def test_a_cast_to_another_type_is_no_near_miss():
    rules = rules_of("int8", "T(x) & T(y) => T(x & y) if width(T) > 32")
    report = eqsat.explain("int32(s) & int32(t)", vars=VARS, rules=rules)
    assert "does not match `int64(x)`" in report.rules_idle["rule"]
