import random

import numpy as np
import pytest

import eqsat
from eqsat.arith import Facts

TYPES = ("int8", "uint8", "int16", "uint32")
OPERATORS = ("&", "&", "|", "^", "+", "-", "*", "<<", ">>", "//", "%")


def random_term(rng, dtype, depth):
    """Text that both eqsat and NumPy read. The dtype None is an index, which is Python's int."""
    if not depth or rng.random() < 0.1:
        return f"{rng.choice('xy')}_{dtype}"
    first, pick = random_term(rng, dtype, depth - 1), rng.random()
    if pick < 0.1:
        return f"(~{first})"
    if pick < 0.25 and dtype:
        return f"{dtype}({random_term(rng, rng.choice(TYPES), depth - 1)})"
    op, second = rng.choice(OPERATORS), random_term(rng, dtype, depth - 1)
    if op in ("<<", ">>"):
        second = rng.choice([rng.randrange(10), f"({second} & 3)", f"(({second} & 127) | 2)"])
    elif op in ("//", "%"):
        second = rng.choice([2, 3, 4, 16])
    elif rng.random() < 0.6:
        second = rng.randrange(0 if "u" in str(dtype) else -128, 128)
    return f"({first} {op} {second})"


def random_points(rng):
    points = {}
    for name in "xy":
        points[f"{name}_None"] = np.array([rng.randint(-999, 999) for _ in range(64)], object)
        for dtype in TYPES:
            points[f"{name}_{dtype}"] = np.array([rng.getrandbits(32) for _ in range(64)]).astype(
                dtype
            )
    return points


@pytest.mark.parametrize("dtype", [None, *TYPES])
def test_known_bits_agree_with_numpy(dtype):
    rng, known = random.Random(str(dtype)), 0
    points = random_points(rng)
    declared = {name: name[2:].replace("None", "index") for name in points}
    for _ in range(80):
        text = random_term(rng, dtype, 3)
        term, facts = eqsat.parse(text, vars=declared), Facts()
        bits = facts.bits.of(facts.normalizer.exact(term))
        values = [int(value) for value in eval(text, vars(np) | points)]
        assert all(x & bits.zeros == 0 and x & bits.ones == bits.ones for x in values), text
        known += (~bits.unknown & 127).bit_count()
        mask = rng.randrange(128)
        for test in (f"& {mask} == 0", f"| {mask} == {text}", f"!= {mask}", f"<= {mask}"):
            if facts.bits.holds(facts.term(eqsat.parse(f"{text} {test}", vars=declared))):
                assert eval(f"{text} {test}", vars(np) | points).all(), (text, test)
    assert known > 80


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("a << 4", "????0000"),
        ("~(a | 6)", "?????00?"),
        ("(a & 17) + (b & 65)", "0?0?00??"),
        ("(a & 1) * 10", "0000?0?0"),
        ("(a | 3) * (b << 2 | 1)", "??????11"),
        ("(a | 128) >> (b & 1)", "????????"),
        ("(a & 12) << (b & 1)", "000???00"),
        ("uint8(8 * n + 5)", "?????101"),
        ("uint8(small + 32)", "0010????"),
        ("(a | 9) ^ (b | 3)", "???????0"),
    ],
)
def test_the_bits_that_are_found(text, pattern):
    facts = Facts()
    term = eqsat.parse(text, vars={"a": "uint8", "b": "uint8", "small": (0, 15)})
    zeros, ones = facts.bits.of(facts.normalizer.exact(term))
    found = ["0" if zeros >> k & 1 else "1" if ones >> k & 1 else "?" for k in range(8)]
    assert "".join(reversed(found)) == pattern
