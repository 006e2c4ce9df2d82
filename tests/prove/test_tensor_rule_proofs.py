"""The prover of tensor rules, without the tests that run before it and would hide its faults."""

import pytest

from eqsat.prove.tensor_proofs.rules import prove_tensor_rule
from eqsat.rulefile import parse_rules

DECLARATIONS = "for f in elementwise\nfor v, w in windows\nfor i in subscripts\n"


def proof(heading, text):
    (rule,) = parse_rules(f"{DECLARATIONS}[{heading}]\nr: {text}")
    return prove_tensor_rule(rule)


@pytest.mark.parametrize(
    ("heading", "text", "scope"),
    [
        ("tensor", "A.T.T => A", ""),
        ("tensor fastmath", "sum(A @ u) => sum(A, axis=0) @ u", ", over the reals"),
        ("tensor fastmath", "trace(A @ B) => sum(A * B.T)", ", over the reals"),
        ("tensor int64", "u[1:] + x[1:] => (u + x)[1:] if ndim(u) == 1", ""),
        ("tensor fastmath", "var(A) => mean(A * A) - mean(A) ** 2", ", over the reals"),
        ("tensor", "A[::-1][::-1] => A", ""),
        ("tensor int8", "abs(abs(A)).T => abs(A.T)", ""),
        ("tensor int64", "(-A)[a:b] => -A[a:b]", ""),
        ("tensor int8", "A & A => A", ""),
        ("tensor broadcast bool", "where(not c, a, b) => where(c, b, a) if ndim(c) == 0", ""),
        ("tensor broadcast", "A[v][w] => A[v[w]]", ""),
        ("tensor broadcast", "f(A)[w] => f(A[w])", ""),
        ("tensor broadcast", "tril(tril(A, k), l) => tril(A, min(k, l))", ""),
        ("tensor broadcast float64", "max(-A, axis=k) => -min(A, axis=k)", ""),
        ("tensor broadcast int64", "sum(f(A.T)) => sum(f(A))", ", functions within one dtype"),
    ],
)
def test_a_proof_says_what_it_covers(heading, text, scope):
    assert str(proof(heading, text)) == f"proved: every size, ranks up to 3{scope}"


@pytest.mark.parametrize(
    ("heading", "text"),
    [
        # Each is false only for what its comment names.
        ("tensor int64", "sum(u) => sum(u[:1000])"),  # a long vector
        ("tensor broadcast int64", "sum(A + B) => sum(A) + sum(B) if ndim(A) == ndim(B)"),  # size 1
        ("tensor int64", "cumsum(u, axis=0)[a:b] => cumsum(u[a:b], axis=0)"),  # a later start
        ("tensor broadcast", "diagonal(A.T, 0, -2, -1) => diagonal(A, 0, -2, -1)"),  # a stack
        ("tensor bool", "a and b => b and a"),  # a scalar that fails
        ("tensor broadcast bool", "any(broadcast_to(A, s)) => any(A)"),  # an empty axis
        ("tensor broadcast", "transpose(transpose(A, p), q) => transpose(A, q[p])"),  # rank 3
        (
            "tensor broadcast int64",
            "cumsum(A, axis=k)[w] => cumsum(A[w], axis=k) if start(w[k]) == 0",
        ),  # a step
        ("tensor broadcast", "tril(A, k) => tril(A, min(k, 1000))"),  # a large offset
        ("tensor broadcast", "f(diag(u)) => diag(f(u))"),  # f(0)
        (
            "tensor broadcast",
            "concatenate([A, B], k)[w] => A[w] if max(w[k]) <= size(A, k)",
        ),  # one end
        ("tensor broadcast", "A[i] => A[abs(i)]"),  # a negative subscript
        (
            "tensor broadcast",
            "reshape(A, s) => transpose(A, (1, 0)) if len(long(s)) == 2",
        ),  # no size 1
        ("tensor broadcast int", "max(A * A, axis=k) => max(abs(A), axis=k) ** 2"),  # overflow
        ("tensor int", "A * 16 * 16 => A * 0"),  # types wider than 8 bits
        ("tensor broadcast int", "cast(cast(A, t), dtype(A)) => A"),  # a narrower type
        (
            "tensor broadcast float",
            "diagonal(A @ B) => sum(A * B.T, axis=1) if ndim(A) == 2",
        ),  # 16 bits
        ("tensor broadcast", "A - B => -(B - A)"),  # the sign of a float's zero
        ("tensor fastmath float64", "inv(kron(A, B)) => kron(inv(A), inv(B))"),  # an empty factor
    ],
)
def test_a_false_rule_is_not_proved(heading, text):
    assert proof(heading, text) is None


@pytest.mark.parametrize(
    "text", ["det(A @ B) => det(A) * det(B)", "det(A.T) => det(A) if ndim(A) == 2"]
)
def test_a_law_that_the_prover_assumes_is_not_proved(text):
    assert proof("tensor fastmath float64", text) is None
