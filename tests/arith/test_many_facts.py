"""An assumption is used wherever it stands among many others."""

import pytest

import eqsat

COUNT = 800


def each(template, count=COUNT, step=1):
    return [template.format(k=k, next=k + 1, after=k + 2) for k in range(0, count, step)]


@pytest.mark.parametrize(
    ("crowd", "question", "answer"),
    [
        ("x <= y{k}", "min(x, y{k})", "x"),
        ("x{k} < x{next}", "max(x{k} - x{after}, 0)", "0"),
        ("0 <= j{k} < n", "(i * n + j{k}) // n", "i"),
        ("x % m{k} == 0", "x % m{k}", "0"),
        ("x{k} < -5 or x{k} > 9", "min(abs(x{k}), 3)", "3"),
    ],
)
def test_each_of_a_crowd_is_used(crowd, question, answer):
    results = eqsat.simplify(each(question, COUNT - 1, step=7), assume=each(crowd))
    assert set(map(str, results)) == {answer}


@pytest.mark.parametrize("place", [0, 150, 300])
def test_a_chain_is_found_among_dead_ends(place):
    facts = [*each("x < a{k}", 100), *each("c{k} < y", 100), *each("b{k} < z", 100)]
    facts[place:place] = "x < y", "y < z"
    assert str(eqsat.simplify("x < z", assume=facts)) == "True"


def test_the_tightest_of_many_bounds_counts():
    limits = [f"y{k} <= {8 + abs(k - 50)}" for k in range(100)]
    assert str(eqsat.simplify("x < 9", assume=[*each("x <= y{k}", 100), *limits])) == "True"


def test_an_exclusion_may_come_before_its_range():
    assert str(eqsat.simplify("x > 0", assume=["x != 0", "x >= 0"])) == "True"
