"""A user's rules reach the subscripts, loop bounds and conditions of compiled code."""

import pickle

import numpy as np
import pytest

import eqsat

SIXTHS = """
def sixth(x) cost 1 = x * {} >> 16

[index]
small_sixth:  x // 6  =>  sixth(x)  if 0 <= x and x < 1000
"""
# Both are exact up to 1000.
MAGIC, OTHER_MAGIC = "10923", "10924"
A, EXPECTED = np.arange(16.0), np.arange(96) // 6


@pytest.fixture
def rules_with(tmp_path):
    def write(number):
        (path := tmp_path / "sixths.rules").write_text(SIXTHS.format(number))
        return eqsat.load_rules(path)

    return write


@pytest.fixture
def rules(rules_with):
    return rules_with(MAGIC)


def stretch(a, out):
    for i in range(96):
        out[i] = a[i // 6]
    return out


def stretch_many_times(a, out):
    while out[96] < 5000:
        out[96] += 1
        for i in range(96):
            out[i] = a[i // 6]
    return out


def window_of_repeats(a):
    return np.broadcast_to(a[:, None], (16, 6)).reshape(96)[1:]


def compiled_text(function):
    return function._variants[0]._kernel.native.llvm_ir


def test_jit_rewrites_a_subscript_that_only_lowering_makes(rules):
    jitted = eqsat.jit(window_of_repeats, rules=rules)
    assert "sixth(" in str(jitted.lower(A))
    assert "sixth(" not in str(eqsat.jit(window_of_repeats).lower(A))
    assert np.array_equal(jitted(A), EXPECTED[1:])
    assert "sixth(" in str(eqsat.schedule(jitted, A).compile())


def test_compile_takes_rules_and_costs_to_its_subscripts(rules):
    text, vars = "reshape(broadcast_to(a, (16, 6)), (96,))[1:]", {"a": "float64[16, 1]"}
    kernel = eqsat.compile(text, vars=vars, rules=rules)
    assert "sixth(" in str(kernel)
    assert np.array_equal(kernel(A[:, None]), EXPECTED[1:])
    assert "sixth(" in str(eqsat.schedule(kernel).compile())
    assert "sixth(" not in str(eqsat.compile(text, vars=vars, rules=rules, costs={"sixth": 50}))


def test_script_takes_rules_and_keeps_them_in_a_pickle(rules):
    scripted = pickle.loads(pickle.dumps(eqsat.script(rules=rules)(stretch)))
    assert "a[sixth(i)]" in str(scripted.ir(A, np.zeros(96)))
    assert np.array_equal(scripted(A, np.zeros(96)), EXPECTED)
    assert MAGIC in compiled_text(scripted)


def test_a_schedule_rewrites_the_subscripts_that_its_steps_made(rules):
    plain = eqsat.schedule(eqsat.script(stretch, rules=rules), A, np.zeros(96))
    kernel = plain.split("i", 8).vectorize("ii").compile()
    assert "sixth(" in str(kernel)
    assert np.array_equal(kernel(A, np.zeros(96)), EXPECTED)


def test_jit_hands_its_rules_to_the_source(rules):
    jitted = eqsat.jit(stretch_many_times, rules=rules)
    assert np.array_equal(jitted(A, np.zeros(97))[:96], EXPECTED)
    assert MAGIC in compiled_text(jitted._detours.script())


def test_bounds_and_conditions_are_rewritten_only_where_the_guard_holds(rules):
    def count(n):
        total = 0
        if 0 <= n < 1000:
            for i in range(n // 6):
                if i // 6 == n % 5:
                    total += i
        return total + n // 6

    scripted = eqsat.script(count, rules=rules)
    text = str(scripted.ir(7))
    assert "sixth(n)" in text
    assert "sixth(i)" in text
    assert "n // 6" in text
    for n in (-7, 0, 500, 999, 1000, 10**6 - 1, 2**62):
        assert scripted(n) == count(n)


def test_a_rule_that_never_fires_leaves_a_kernel_as_it_was(rules):
    def blur(x):
        return (x[:-2] + x[2:]).reshape(-1)[3:] * 2

    x = np.ones((40, 50))
    assert str(eqsat.jit(blur, rules=rules).lower(x)) == str(eqsat.jit(blur).lower(x))


def test_the_cache_tells_rules_apart(rules_with, tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("EQSAT_CACHE_MB", "16")
    for number in (None, MAGIC, OTHER_MAGIC, MAGIC):
        rules = rules_with(number) if number else ()
        scripted = eqsat.script(stretch, rules=rules)
        scripted(A, np.zeros(96))
        lowered = eqsat.jit(window_of_repeats, rules=rules).lower(A)
        for text in (compiled_text(scripted), lowered.llvm_ir):
            assert [each for each in (MAGIC, OTHER_MAGIC) if each in text] == [number] * bool(
                number
            )
    assert len(list((tmp_path / "cache").iterdir())) >= 3
