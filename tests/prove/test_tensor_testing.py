"""Tensor rules that are false only at some sizes or values, and true ones that floats strain."""

import re

import pytest

import eqsat
from eqsat.prove.tensors import QUICK, check_tensor_rule
from eqsat.rulefile import parse_rules


def rule_of(heading, text):
    (rule,) = parse_rules(f"[{heading}]\nprobe: {text}")
    return rule


@pytest.mark.parametrize(
    ("heading", "rule"),
    [
        ("tensor fastmath", "sum(v) => sum(v[:4])"),
        ("fastmath", "sqrt(x ** y) => x ** (y / 2)"),
    ],
)
def test_a_false_rule_is_refuted(heading, rule):
    assert [verdict.status for verdict in eqsat.check(rule_of(heading, rule))] == ["refuted"]


@pytest.mark.parametrize(
    ("heading", "rule"),
    [
        ("tensor int64", "sum(v) => sum(v[:2 ** 16])"),
        ("tensor int64", "sum(v) => sum(v) * where(size(v, 0) == 37, 2, 1)"),
        ("tensor int64", "sum(v) => sum(v[::2]) + sum(v[1:50:2])"),
        ("tensor int64", "sum(A) => sum(A[:8]) + sum(A[8:, :8])"),
        ("tensor int64", "sum(A) => sum(A[..., :64])"),
        ("tensor int64", "sum(v) => sum(v[1:]) if size(v, 0) % 96 == 0"),
        ("tensor int64", "sum(v) => 0 if size(v, 0) > 3000"),
        ("tensor int64", "sum(A) => 0 if ndim(A) == 7"),
        ("tensor int64", "sum(v > 0) => int64(uint8(sum(v > 0)))"),
        ("tensor int64", "where(A == -9999, 0, A) => A"),
        ("tensor int64", "A * c0 => A if c0 == 77"),
        ("tensor int64", "int64(int32(A)) => A"),
        ("tensor int64", "where(A * 3 == 3003, 0, A) => A"),
        ("tensor int32", "where(A * 7 == 3, 0, A) => A"),
        ("tensor int64", "sum(A) => 0 if size(A, 0) == 13 and size(A, 1) == 29"),
        ("tensor int64", "trace(A) => trace(A[:200, :200])"),
        ("tensor bool", "any(v) => any(v[:40])"),
        ("tensor bool", "all(v) => all(v[-40:])"),
        ("tensor float32", "min(v) => min(v[:300])"),
        ("tensor float32", "argmax(v) => argmax(v[:128])"),
        ("tensor float32", "A * 2 / 2 => A"),
        ("tensor fastmath", "prod(v) => prod(v[:200])"),
        ("tensor fastmath", "tril(A, 20) => A"),
        ("tensor fastmath", "A @ B => A[:, :32] @ B[:32]"),
        ("tensor fastmath", "trace(A) => trace(A[:16, :16])"),
        ("tensor fastmath", "clip(A, -1e6, 1e6) => A"),
        ("tensor fastmath", "where(abs(A) < 1e-9, 0, A) => A"),
        ("tensor fastmath", "sum(A * 1e-12) => 0"),
        ("tensor fastmath", "v / (sum(abs(v)) + 1e-8) => v / sum(abs(v))"),
        ("tensor fastmath", "sum(sqrt(A ** B)) => sum(A ** (B / 2))"),
        ("tensor fastmath", "log(prod(v)) => sum(log(v))"),
        ("tensor fastmath", "sum(tanh(A)) => sum(sign(A)) if all(abs(A) > 5)"),
    ],
)
def test_even_the_quick_plan_finds(heading, rule):
    assert check_tensor_rule(rule_of(heading, rule), QUICK).status == "refuted"


@pytest.mark.parametrize(
    "rule",
    [
        "argmax(tanh(v)) => argmax(v)",
        "argmax(v + x) => argmax(v) if ndim(x) == 0",
        "all(exp(v) > 0) => True",
        "prod(u * v) => prod(u) * prod(v) if shape(u) == shape(v)",
        "sum(log(v)) => log(prod(v))",
        "prod(exp(v)) => exp(sum(v))",
        "log(sum(exp(v))) => max(v) + log(sum(exp(v - max(v)))) if size(v, 0) > 0 and ndim(v) == 1",
        "var(A) => mean(A * A) - mean(A) ** 2",
    ],
)
def test_overflow_and_rounding_do_not_refute_a_true_rule(rule):
    assert check_tensor_rule(rule_of("tensor fastmath", rule), QUICK).status == "tested"


def test_a_verdict_says_what_it_covered():
    verdict = check_tensor_rule(rule_of("tensor int8", "max(-A) => max(0 - A) if ndim(A) > 0"))
    assert re.fullmatch(
        rf"{verdict.cases} cases .*, ranks 0 to 6, sizes 1 to 4,097, values -128 to 127",
        verdict.detail,
    )


def test_a_few_usable_inputs_are_not_a_pass():
    rule = rule_of("tensor fastmath", "sum(erf(v)) => sum(1 - erfc(v)) if shape(v) == (97,)")
    (verdict,) = eqsat.check(rule)
    assert verdict.status == "assumed"
    assert verdict.warnings == ("too few cases were found to which it applies",)
