"""Tensors are proved equal for every size, and tensors that differ never are."""

import pytest
from support.false_proofs import outcome

import eqsat
from eqsat.prove.tensor_proofs import prove_tensors

SHAPES = {
    "A": "[m, n]", "B": "[n, k]", "C": "[k, p]", "D": "[m, n]", "S": "[n, n]", "T": "[n, n]",
    "u": "[m]", "v": "[n]", "w": "[n]", "x": "", "big": "[40]",
}  # fmt: skip
EXACT, INTEGERS, REALS = ("float64", False), ("int64", False), ("float64", True)


def is_proved(claim, dtype, fastmath):
    declared = {name: dtype + shape for name, shape in SHAPES.items()} | {"i": "int64[k]"}
    claim, _, guard = claim.partition(" if ")
    left, right = (eqsat.parse(side, vars=declared) for side in claim.split(" => "))
    assumptions = [eqsat.parse(guard, vars=declared)] if guard else []
    return prove_tensors(left, right, assumptions, fastmath) is not None


ALWAYS = [
    "(A @ B).T => B.T @ A.T",
    "sum(A.T) => sum(sum(A, axis=0))",
    "sum(v[::-1]) => sum(v)",
    "sum(reshape(A, (m * n,))) => sum(A)",
    "max(A) => max(max(A, axis=1))",
    "max(concatenate([v, w])) => max(max(v), max(w))",
    "v[1:][1:] => v[2:]",
    "abs(A)[i] => abs(A[i])",
    "diagonal(S @ T) => sum(S * T.T, axis=1)",
    "tril(triu(S)) => diag(diagonal(S))",
    "cumsum(v)[:3] => cumsum(v[:3])",
    "kron(A, B).T => kron(A.T, B.T)",
    "any(v > w) => not all(not (v > w))",
]
IN_RINGS = [
    "(A @ B) @ C => A @ (B @ C)",
    "sum(A @ v) => sum(A, axis=0) @ v",
    "trace(S @ T) => trace(T @ S)",
    "sum(cumsum(v)) => sum(v * (n - arange(n)))",
    "sum(big[:7]) + sum(big[7:]) => sum(big)",
    "sum(v[::2]) + sum(v[1::2]) => sum(v)",
    "sum((v - w) ** 2) => v @ v - 2 * (v @ w) + w @ w",
    "tril(S) + triu(S, 1) => S",
    "S @ v => v @ S if symmetric(S)",
    "sum(abs((A @ B) @ C)) => sum(abs(A @ (B @ C)))",
]
IN_REALS = [
    "var(v) => mean(v * v) - mean(v) ** 2",
    "exp(v - max(v)) / sum(exp(v - max(v))) => exp(v) / sum(exp(v))",
    "max(v) + log(sum(exp(v - max(v)))) => log(sum(exp(v)))",
    "max(exp(v)) => exp(max(v))",
    "inv(S @ T) => inv(T) @ inv(S)",
    "inv(S) @ v => solve(S, v)",
    "det(S @ T) => det(T @ S)",
    "x * 1e8 + x - x * 1e8 + v => v + x",
]
NEVER = [
    "sum(v) => sum(v[:4])",
    "sum(big) => sum(big[:39])",
    "S @ T => T @ S",
    "sum(S * T) => trace(S @ T)",
    "max(v + w) => max(v) + max(w)",
    "sum(v) => sum(v) + 0 * max(v)",
    "cumsum(v[::-1]) => cumsum(v)[::-1]",
    "sum(concatenate([v, v])) => sum(v)",
    "argmax(v[::-1]) => n - 1 - argmax(v)",
    "sum(v) => sum(v) + 0 * sum(v[i])",
    "reshape(A, (n, m)) => A.T",
    "prod(concatenate([v, v])) => prod(v)",
    "sum(v[i]) => sum(v)",
    "tril(S) + triu(S) => S",
]
NOT_IN_REALS = [
    "v * 1e8 + v - v * 1e8 => v * 0",
    "where(v > 0, log(v), v) => log(v)",
    "v => v / w * w",
    "log(v * w) => log(v) + log(w)",
    "v => solve(S, S @ v)",
    "inv(S @ T) => inv(S) @ inv(T)",
    "det(S + T) => det(S) + det(T)",
    "isnan(v - v) => v != v + 0 * v",
    "log(exp(v) * 2) => v * 2",
    "max(v * x) => max(v) * x",
    "cholesky(S) @ cholesky(S).T => S",
]
NOT_IN_FLOATS = [
    "(A @ B) @ C => A @ (B @ C)",
    "sum(v + w) => sum(v) + sum(w)",
    "prod(v[::-1]) => prod(v)",
    "v - v => v * 0",
    "where(v == 0, 0.0, v) => v",
    "max(sqrt(v)) => sqrt(max(v))",
    "S => S.T if symmetric(S)",
    "inv(S).T => inv(S.T)",
    "not (v < w) => v >= w",
]
NOT_IN_INTEGERS = ["max(v + 1) => max(v) + 1", "max(-v) => -min(v)", "v + 1 > v => v == v"]


def cases(claims, *arithmetics):
    return [(claim, *arithmetic) for claim in claims for arithmetic in arithmetics]


@pytest.mark.parametrize(
    ("claim", "dtype", "fastmath"),
    cases(ALWAYS, EXACT, INTEGERS, REALS)
    + cases(IN_RINGS, INTEGERS, REALS)
    + cases(IN_REALS, REALS),
)
def test_a_true_claim_is_proved(claim, dtype, fastmath):
    assert is_proved(claim, dtype, fastmath)


@pytest.mark.parametrize(
    ("claim", "dtype", "fastmath"),
    cases(NEVER, EXACT, INTEGERS, REALS)
    + cases(NOT_IN_REALS, REALS)
    + cases(NOT_IN_FLOATS, EXACT)
    + cases(NOT_IN_INTEGERS, INTEGERS),
)
def test_a_false_claim_is_not_proved(claim, dtype, fastmath):
    assert not is_proved(claim, dtype, fastmath)


def test_no_mutant_of_a_random_term_is_proved_if_it_differs():
    outcomes = [outcome(seed) for seed in range(20)]
    assert (True, True) not in outcomes
    assert (True, False) in outcomes
    assert (False, True) in outcomes
