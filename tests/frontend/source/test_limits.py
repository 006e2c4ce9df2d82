"""Huge code and huge values give a result or an error, and soon."""

import pytest
from support.programs import function_from

import eqsat

VARYING = "".join(f"v{k} = 1 if n > {k} else 0.5\n" for k in range(16))
TOO_LARGE = {
    "elifs": "if n < 0: pass\n" + "".join(f"elif n == {k}: n += 1\n" for k in range(400)),
    "signs": "n = " + "-" * 900 + "n",
    "tuple that doubles": "t = n, n\n" + "t = t + t\n" * 40,
    "tuple that nests": "t = n, n\n" + "t = t, t\n" * 40,
    "combinations of types": VARYING + "f'" + "".join(f"{{v{k}}}" for k in range(16)) + "'",
}


def scripted(body, before=""):
    lines = body.replace("\n", "\n    ")
    return eqsat.script(function_from(f"{before}\ndef program(n):\n    {lines}\n"))


@pytest.mark.parametrize("body", TOO_LARGE.values(), ids=TOO_LARGE)
def test_code_past_a_limit_is_refused_at_its_line(body):
    with pytest.raises(eqsat.LimitError, match=r">:\d+:\d+: "):
        scripted(body)(2)


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ("[0] * 10**13", MemoryError),
        ("(0,) * 10**13", MemoryError),
        ("list(range(n * 10**13))", MemoryError),
        ("np.zeros((2**25, 2**25))", MemoryError),
        ("9**9**9", OverflowError),
        ("n << 10**12", OverflowError),
    ],
)
def test_a_huge_value_raises(result, error):
    with pytest.raises(error):
        scripted(f"return {result}")(2)


def test_a_huge_range_is_never_spelled_out():
    function = scripted("return len(range(10**18)), 10**17 in range(10**18), range(10**18)[-n]")
    assert function(2) == (10**18, True, 10**18 - 2)


def test_long_tables_do_not_grow_the_code():
    before = "LISTED, HALVES = list(range(50_000)), tuple(k / 2 for k in range(50_000))"
    function = scripted(f"return LISTED[-n], HALVES[n], {list(range(5000))}[n]", before)
    assert function(3) == function(3) == (49_997, 1.5, 3)
    assert function.ir(3).stats()["statements"] < 50
