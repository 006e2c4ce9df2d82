"""Each row is an input, what is known, and a result that is as good as any."""

import pytest
from support.index_cases import Cases, disagreement, values

import eqsat
from eqsat.ir.costs import DEFAULT_COSTS

POLYNOMIALS = """
(5 << 2) ^ 1                                   => 21
3*x + y - x - y                                => x + x
(x + y) * (x - y) - x * x + y * y              => 0
x ** 2 - x * x                                 => 0
2*x + 4*y                                      => (x + y + y) * 2
-2*x - 4*y                                     => y * -4 - (x + x)
5*x + 4*y                                      => (x + y) * 4 + x
2*x + (2*x + y) // 5                           => x + x + (x + x + y) // 5
x // 4 * 4                                     => x - x % 4
(17 + 13*x) % 18                               => 17 - x * 5         given 0 <= x <= 3
6*x + 9*y + 6*z                                => (x + z) * 6 + y * 9
x*y + x*z                                      => x * (y + z)
i*a*b + j*b + k                                => (i * a + j) * b + k
a*c + a*d + b*c + b*d                          => (a + b) * (c + d)
(x + 1) * (x + 1) * (x + 1) + 0                => (x + 1) * (x + 1) * (x + 1)
(a + 1) * (b + 2) * (c + 3) + k * 1            => (a + 1) * (b + 2) * (c + 3) + k
(x * 2**70 + y) // 2**70                       => x                  given 0 <= y <= 5
x // 10**400 * 10**400 + x % 10**400           => x
(x + 2**64 + 1) - 2**64                        => x + 1
"""

# DIV and MOD stand for both kinds of division.
EITHER_DIVISION = """
DIV(6*x, 3*y)                                  => DIV(x + x, y)
DIV(4*x, 4)                                    => x
DIV(x*y*z, x*y)                                => z
MOD(x, x) + MOD(x, 1) + MOD(0, x)              => 0
MOD(x*y, x) + MOD(3*x, 3)                      => 0
DIV(x, y) * y + MOD(x, y)                      => x
MOD(a + b, c + 1) + z + (c + 1) * DIV(a + b, c + 1)   => a + b + z
DIV(x, 4) * 12 + MOD(x, 4) * 3                 => x * 3
DIV(x, y) * y * k + k * MOD(x, y)              => x * k
DIV(x, 4) * 4 + DIV(y, 3) * 3 + MOD(x, 4) + MOD(y, 3) => x + y
MOD(DIV(t, 7), 9) * 7 + MOD(t, 7)              => MOD(t, 63)
MOD(DIV(t, 7), 9) * 14 + MOD(t, 7) * 2 + MOD(DIV(k, 3), 5) * 3 + MOD(k, 3) => MOD(t, 63) * 2 + MOD(k, 15)
MOD(DIV(t, a), b) * a + MOD(t, a)              => MOD(t, a * b)      given b > 0
MOD(DIV(t, 8), 5) * 4 + MOD(DIV(t, 2), 4)      => MOD(DIV(t, 2), 20)
DIV(t, 12) * 12 + MOD(DIV(t, 4), 3) * 4 + MOD(t, 4)   => t
DIV(t, a*b*c)*a*b*c + MOD(DIV(t, a*b), c)*a*b + MOD(DIV(t, a), b)*a + MOD(t, a) => t given a > 0; b > 0; c > 0
DIV(DIV(x, 4), 3) * 12 + MOD(DIV(x, 4), 3) * 4 + MOD(x, 4) => x
DIV(DIV(x, 2), 3)                              => DIV(x, 6)
MOD(MOD(x, 8), 4)                              => MOD(x, 4)
MOD(i, 4) + DIV(i + 8, 4)                      => i + 2              given 0 <= i < 4
DIV(i + 4*j, 4)                                => j                  given 0 <= i < 4; j >= 0
MOD(i + 4*j, 4)                                => i                  given 0 <= i < 4; j >= 0
DIV(n, m) * m                                  => n                  given MOD(n, m) == 0
"""  # noqa: E501

FLOOR_DIVISION = """
(64*i + j) // 64                               => i                  given 0 <= j < 64
(16*i + j) % 64 // 16                          => i % 4              given 0 <= j < 16
x % 784 // 28 * 28 + x % 28                    => x % 784
(x // 3 + y) // 4                              => (x + y * 3) // 12
(7*i + j) // 8                                 => i                  given 0 <= i < 2; 1 <= j < 8
x // -1 + x % -1                               => -x
(x << 4 | y) >> 4                              => x                  given 0 <= y < 16
(n + m - 1) // m + -n // m                     => 0                  given m > 0
x & 7                                          => x                  given 0 <= x < 8
"""

MIN_AND_MAX = """
max(2, max(x, 6))                              => max(x, 6)
min(x, min(y, min(x, 3)))                      => min(min(x, y), 3)
max(min(x, y), min(x, z))                      => min(x, max(y, z))
min(x + 1, x + 4)                              => x + 1
min(x, max(x, y))                              => x
max(a, b) + c + min(a, b)                      => a + b + c
max(x // 4, y // 4)                            => max(x, y) // 4
min(x + z, y + z)                              => min(x, y) + z
min(x, 5) < 3                                  => x < 3
"""

CONDITIONS = """
x + 1 > x                                      => True
where(i < 1, x, y)                             => y                  given 1 <= i < 8
where(c < 3, x, x)                             => x
where(x < y, x, y)                             => min(x, y)
where(x >= 0, x, -x)                           => abs(x)
where(x == y, x, y)                            => y
x > 1 and x > 3                                => x > 3
x > 3 and x < 2                                => False
x > 3 or x < 5                                 => True
x >= 3 and x <= 3                              => x == 3
not a < b                                      => a >= b
x // 4 < 3                                     => x < 12
(x + 3) // 4 * 4 >= x                          => True
x * 4 + y < 12                                 => x < 3              given 0 <= y < 4
"""

FACTS = """
y > 1                                          => True               given min(x, y) >= 2
n % 2 < n * m                                  => True               given n > 0; m > 0; 2 <= i < n * m
x // n % 2 * n + x % n + x // n // 2 % 4 * n * 2 => x % (n * 8) given n > 0
x % 2                                          => 0                  given x % 4 == 2
min(x, y) % 2                                  => 0                  given x % 4 == 2; y % 6 == 0
where(c > 0, x, y + 2) % 2                     => 0                  given x % 4 == 2; y % 2 == 0
x // 4 * 4                                     => x - 2              given x % 4 == 2
(x + y) // 4                                   => x // 4             given x % 4 == 0; 0 <= y < 4
(n * i + j) % m                                => j % m              given n % m == 0
n // 4                                         => m                  given n == 4 * m
i - j + k                                      => k                  given i == j
x                                              => 3                  given x == 3
i % n + i // n                                 => i                  given 0 <= i < n
(i * n + j) // n                               => i                  given 0 <= j < n
i // n % m                                     => i // n             given 0 <= i < n * m; n > 0
min(i + 1, n)                                  => i + 1              given i < n
i < m                                          => True               given i < n; n <= m
i * m + j < n * m                              => True               given 0 <= i < n; 0 <= j < m
(4*i + j) // 10                                => 0                  given 0 <= 4*i + j < 10
(i // 8 * 3 + i % 8) // 14                     => 0                  given 0 <= i < 40; i % 40 // 8 * 3 + i % 8 < 14
abs(x)                                         => x                  given not x < 0
x % 2                                          => 0                  given x == 2 or x == 4
x == 5                                         => False              given x < 0 or x > 9
min(x, y) < 3                                  => True               given not (x >= 3 and y >= 3)
i % n                                          => i                  given i < 0 or i < n; i >= 0
"""  # noqa: E501

BRANCHES = """
where(x < 4, x % 4, 7)                         => where(x < 4, x, 7) given x >= 0
where(x < 4, where(x < 8, a, b), c)            => where(x < 4, a, c)
where(x == 1 or x == 3, x % 2, 1)              => 1
where(x < 4, a, min(x, 3))                     => where(x < 4, a, 3)
where(x % 4 == 0, x // 4 * 4, x)               => x
where(y != 0, x // y * y + x % y, 0)           => where(y != 0, x, 0)
where(y != 0, x // y + 0, 0)                   => where(y != 0, x // y, 0)
y != 0 and x // y * y + x % y == x             => y != 0
x < 0 or x >= 4 or x % 4 == y                  => x < 0 or x >= 4 or x == y
where(x < 4, x % 4, 0) + x % 4                 => where(x < 4, x, 0) + x % 4   given x >= 0
"""


def rows(table):
    return [" ".join(line.split()) for line in table.strip().splitlines()]


def spelled(row, quotient, remainder):
    return row.replace("DIV", quotient).replace("MOD", remainder)


ROWS = [
    *rows(POLYNOMIALS),
    *[spelled(row, "floor_divide", "remainder") for row in rows(EITHER_DIVISION)],
    *[spelled(row, "trunc_div", "trunc_mod") for row in rows(EITHER_DIVISION)],
    *[row for table in (FLOOR_DIVISION, MIN_AND_MAX, CONDITIONS) for row in rows(table)],
    *rows(FACTS),
    *rows(BRANCHES),
]


@pytest.mark.parametrize("row", ROWS)
def test_reaches_the_simplest_form(row):
    rule, _, given = row.partition(" given ")
    (source, goal), facts = rule.split(" => "), given.split("; ") if given else []
    result = eqsat.simplify(source, assume=facts)
    assert DEFAULT_COSTS.of([result]) <= DEFAULT_COSTS.of([eqsat.parse(goal)]), result
    assert result.vars.keys() <= eqsat.parse(goal).vars.keys()

    cases, names = (
        Cases(row),
        eqsat.parse(" + ".join(f"where({f}, 0, 1)" for f in facts) or "0").vars,
    )
    names |= eqsat.parse(source).vars
    points = [
        {name: cases.value(-4, None) for name in names} for _ in range(300 + 900 * len(facts))
    ]
    for fact in facts:
        points = [point for point, holds in zip(points, values(fact, points), strict=True) if holds]
    assert points
    assert disagreement(source, result, points) is None


@pytest.mark.parametrize(
    "text",
    [
        "1 // 0",
        "0 // 0",
        "x // y // z",
        "trunc_div(i + 4 * j, 4)",
        "where(y != 0, x // y, 0)",
        "y != 0 and x // y > 0",
        "wrap_index(i, 1)",
        "9 ** 387420489",
        "1 << 1000000000000",
    ],
)
def test_leaves_alone(text):
    assert eqsat.simplify(text) is eqsat.parse(text)


@pytest.mark.parametrize(
    ("text", "declared", "expected"),
    [
        ("x + 1 > x", "uint8", "x + 1 > x"),
        ("x - 1 < x", "uint8(1, 200)", "True"),
        ("x * 4 // 4", "int8", "x * 4 // 4"),
        ("x * 4 // 4", "int8(0, 31)", "x"),
        ("x * 3 % 3", "uint8", "x * 3 % 3"),
        ("x * 4 % 4", "uint8", "uint8(0)"),
        ("x * 16 * 16", "int8", "int8(0)"),
        ("x + y - y", "uint8", "x"),
        ("x // 8 * 8 + x % 8", "int32", "x"),
        ("x // y * y + x % y", "int32", "x // y * y + x % y"),
        ("x // y * y + x % y", "int32(1, 99)", "x"),
        ("x ^ y ^ y", "int16", "x"),
        ("~~x", "int16", "x"),
        ("int32(x)", "int32", "x"),
        ("int32(int64(x))", "int32", "x"),
        ("int32(int8(x))", "int32", "int32(int8(x))"),
        ("int32(int8(x))", "int32(0, 99)", "x"),
        ("uint8(300) + x * 0", "uint8", "uint8(44)"),
        ("x * 1.0", "index", "float(x)"),
        ("x - x", "int32[4]", "broadcast(int32(0), 4)"),
        ("ramp(0, 2, 4) - broadcast(1, 4)", "index", "ramp(-1, 2, 4)"),
        ("broadcast(x, 4) + broadcast(y, 4)", "index", "broadcast(x + y, 4)"),
        ("ramp(x, 1, 4) * 3 + ramp(y, 3, 4)", "index", "ramp(y + x * 3, 6, 4)"),
        ("ramp(x * 4, 1, 4) // 4", "index", "broadcast(x, 4)"),
        ("ramp(0, 1, 4) < 4", "index", "broadcast(True, 4)"),
    ],
)
def test_types_and_lanes(text, declared, expected):
    assert str(eqsat.simplify(text, vars={"x": declared, "y": declared})) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (["0 <= i < n"], "i"),
        (["-n <= i < 0"], "i + n"),
        (["i < n"], "wrap_index(i, n)"),
        (["0 <= i <= n"], "wrap_index(i, n)"),
    ],
)
def test_a_subscript_loses_its_check_only_where_it_is_in_range(facts, expected):
    assert str(eqsat.simplify("wrap_index(i, n)", assume=facts)) == expected


def test_conditions_reach_the_indices_inside_other_types():
    declared = {"A": "float32[n]", "i": (0, None)}
    result = eqsat.simplify("where(i < n, A[i % n], 0.0)", vars=declared)
    assert str(result) == "where(i < n, A[i], 0.0)"


@pytest.mark.parametrize("count", [100, 400])
def test_many_pairs_in_one_sum_all_collapse(count):
    quotients = [f"x{k} // {k + 2} * {k + 2}" for k in range(count)]
    remainders = [f"x{k} % {k + 2}" for k in reversed(range(count))]
    result = eqsat.simplify(" + ".join(quotients + remainders))
    assert result is eqsat.parse(" + ".join(f"x{k}" for k in range(count)))
