"""What is inferred of a matrix must hold of its values."""

import random

import numpy as np
import pytest

import eqsat
from eqsat.ir.properties import Property, properties

SHAPES = {"A": (4, 4), "B": (4, 4), "S": (4, 4), "P": (4, 4), "X": (6, 4), "w": (6,), "v": (4,)}
VARS = {name: eqsat.var(name, "float64", shape) for name, shape in {**SHAPES, "s": ()}.items()}
ASSUMED = [eqsat.parse(text, VARS) for text in ("symmetric(S)", "positive_definite(P)")]
SYMMETRIC, LOWER, UPPER = Property.SYMMETRIC, Property.LOWER, Property.UPPER
LIKELY = SYMMETRIC | Property.LIKELY_DEFINITE
SEMIDEFINITE = LIKELY | Property.POSITIVE_SEMIDEFINITE
DEFINITE = SEMIDEFINITE | Property.POSITIVE_DEFINITE
NONE = Property.NONE


@pytest.mark.parametrize(
    ("text", "exact", "real"),
    [
        ("A + A.T", SYMMETRIC, SYMMETRIC),
        ("A - A.T", NONE, NONE),
        ("exp(S) * outer(v, v)", SYMMETRIC, SYMMETRIC),
        ("S + v", NONE, NONE),
        ("P.T", DEFINITE, DEFINITE),
        ("X.T @ X", NONE, SEMIDEFINITE),
        ("0.5 * X.T @ X", NONE, SEMIDEFINITE),
        ("-2.0 * X.T @ X", NONE, SYMMETRIC),
        ("(X.T * w) @ X", NONE, LIKELY),
        ("X.T @ (exp(w)[:, None] * X)", NONE, SEMIDEFINITE),
        ("X.T @ diag(w * w) @ X", NONE, SEMIDEFINITE),
        ("X.T @ X + s * eye(4)", NONE, LIKELY),
        ("X.T @ X + 0.1 * eye(4)", NONE, DEFINITE),
        ("A @ P @ A.T + P", NONE, DEFINITE),
        ("A @ S @ A.T", NONE, SYMMETRIC),
        ("A @ B @ A.T", NONE, NONE),
        ("A @ B + B.T @ A.T", NONE, SYMMETRIC),
        ("A.T @ solve(P, A)", NONE, SEMIDEFINITE),
        ("inv(P)", NONE, DEFINITE),
        ("kron(P, P)", SYMMETRIC, DEFINITE),
        ("cholesky(P).T", UPPER, UPPER),
        ("tril(A, 1)", NONE, NONE),
        ("tril(A) + diag(v)", LOWER, LOWER),
        ("s * inv(tril(A)) @ tril(B, -1)", NONE, LOWER),
        ("tril(triu(A))", SYMMETRIC | LOWER | UPPER, SYMMETRIC | LOWER | UPPER),
    ],
)
def test_inferred(text, exact, real):
    term = eqsat.parse(text, VARS)
    assert properties(term, ASSUMED) == exact
    assert properties(term, ASSUMED, fastmath=True) == real


FORMS = [
    "{0}.T", "-{0}", "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} @ {1}", "{0} + {0}.T", "s * {0}",
    "{0} @ {0}.T", "{0} @ {1} @ {0}.T", "{0} * v", "{0} / v[:, None]", "{0} + s", "2.0 * {0}",
    "tril({0})", "triu({0}, 1)", "abs({0})", "{0} @ inv(P) @ {0}.T", "({0} * v) @ {0}.T",
]  # fmt: skip


def test_random_terms_have_what_is_inferred():
    chooser, rng, seen = random.Random(0), np.random.default_rng(0), NONE
    values = {name: rng.normal(size=shape) for name, shape in SHAPES.items()} | {"s": -1.5}
    values["S"] += values["S"].T
    values["P"] = values["P"] @ values["P"].T + np.eye(4)

    def text(depth):
        if not depth:
            return chooser.choice(["A", "S", "P", "diag(v)", "eye(4)", "outer(v, v)", "tril(B)"])
        return f"({chooser.choice(FORMS).format(text(depth - 1), text(chooser.randrange(depth)))})"

    for _ in range(400):
        term = eqsat.parse(text(chooser.randint(1, 3)), VARS)
        seen |= (found := properties(term, ASSUMED, fastmath=True))
        value = eqsat.evaluate(term, {name: values[name] for name in term.vars})
        slack, least = 1e-10 * abs(value).max(), np.linalg.eigvalsh(value)[0]
        assert SYMMETRIC not in found or abs(value - value.T).max() <= slack, term
        assert SYMMETRIC not in properties(term, ASSUMED) or (value == value.T).all(), term
        assert Property.POSITIVE_SEMIDEFINITE not in found or least >= -slack, term
        assert Property.POSITIVE_DEFINITE not in found or least > 0, term
        assert LOWER not in found or not np.triu(value, 1).any(), term
        assert UPPER not in found or not np.tril(value, -1).any(), term
    assert seen == ~NONE


def test_conditions_follow_from_assumptions_and_from_fastmath():
    def simplified(text, **options):
        return str(eqsat.simplify(text, vars=VARS, **options))

    assert simplified("symmetric(A + S)", assume=["symmetric(S)", "positive_definite(A)"]) == "True"
    assert simplified("symmetric(X.T @ X)") == "symmetric(X.T @ X)"
    assert simplified("symmetric(X.T @ X)", fastmath=True) == "True"
    weighted = "positive_definite(diag(v))"
    assert simplified(weighted, fastmath=True) == weighted
    assert simplified(weighted, fastmath=True, assume=["v > 0.0"]) == "True"
