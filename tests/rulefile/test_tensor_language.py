import pickle
import random

import pytest

import eqsat
from eqsat import RuleError
from eqsat.rulefile import builtin_rules, parse_rules

DECLARED = "for f in elementwise\nfor v, w in windows\nfor i in subscripts\nfor r in sum, max\n"
VARS = {"A": "float64[6, 6]", "B": "float64[6, 4]", "T": "float64[2, 3, 4]", "x": "float64[6]"}
VARS |= {"N": "float64[n, n]", "K": "int32[6, 6]", "j": "int64[2]"}


def rules_of(heading, rule):
    return parse_rules(f"{DECLARED}[{heading}]\nrule: {rule}", "f")


def fires(rules, text, **options):
    report = eqsat.explain(text, vars=VARS, rules=rules, builtin_rules=False, **options)
    return "rule" in report.rules_fired


@pytest.mark.parametrize(
    ("heading", "rule", "matched", "passed_over"),
    [
        ("tensor", "A.T.T => A if size(A, 0) == size(A, 1)", "N.T.T", "B.T.T"),
        ("tensor", "-(-a) => a if ndim(a) == 1", "-(-x)", "-(-A)"),
        ("tensor", "-(-A) => A if not variable(A)", "-(-exp(A))", "-(-A)"),
        ("tensor", "-(-a) => a if defined(a)", "-(-x)", "-(-x[j])"),
        ("tensor", "sum(A.T, axis=0) => sum(A, axis=-1).T", "sum(B.T, axis=0)", "sum(B.T, axis=1)"),
        ("tensor", "sum(A.T) => sum(A)", "sum(K.T)", "max(K.T)"),
        ("tensor", "r(A.T, axis=k) => r(A) if len(k) == ndim(A)", "max(B.T)", "min(B.T)"),
        ("tensor", "f(A).T => f(A.T)", "(B * 2).T", "(A * A.T).T"),
        ("tensor", "f(A, B).T => f(A.T, B.T)", "(A < A.T).T", "(A + x).T"),
        ("tensor broadcast", "f(*X)[w] => f(*X[w])", "(A + x)[1:, 2:]", "(A @ x)[1:]"),
        ("tensor broadcast", "(-A)[i] => -A[i]", "(-T)[j]", "(-T)[:, j]"),
        ("tensor broadcast", "-zeros((m, n)) => -0.0", "-broadcast_to(0.0, (2, 2))",
         "-broadcast_to(1.0, (2, 2))"),
        ("tensor ring", "eye(n) @ A => A", "eye(6, dtype='int32') @ K", "eye(6) @ A"),
        ("tensor", "max(A.T, axis=k) => max(A, axis=1 - k) if ndim(A) == 2", "max(B.T, axis=0)",
         "max(B.T)"),
        ("tensor", "r(A.T, axis=k) => r(A, axis=1) if k == 0 and ndim(A) == 2 and size(A, k) > 1",
         "max(B.T, axis=0)", "max(B.T, axis=1)"),
        ("tensor", "concatenate([A[:n], A[n:]], 0) => A", "concatenate([B[:2], B[2:]], 0)",
         "concatenate([B[:2], B[3:]], 0)"),
        ("tensor", "A.T[:, m:n] => A[m:n].T if ndim(A) == 2", "B.T[:, 1:3]", "B.T[1:, 1:3]"),
        ("tensor", "-A * c0 => A * -c0 if c0 > 1", "-A * 2", "-A * 0.5"),
        ("tensor", "A.T.T => A if has(exp(A))", "A.T.T + exp(A)", "A.T.T + exp(x)"),
    ],
)  # fmt: skip
def test_a_rule_fires_where_its_pattern_and_its_guard_say(heading, rule, matched, passed_over):
    rules = rules_of(heading, rule)
    assert fires(rules, matched)
    assert not fires(rules, passed_over)


def test_a_guard_may_ask_for_a_property_of_a_matrix():
    rules = rules_of("tensor fastmath", "A.T => A if ndim(A) == 2 and symmetric(A)")
    assert fires(rules, "A.T", fastmath=True, assume=["symmetric(A)"])
    assert not fires(rules, "A.T", fastmath=True)
    assert eqsat.check(rules)[0].status == "proved"


def test_the_new_functions_leave_their_names_free():
    rules = parse_rules(
        "def size(x) = x * 2\n[tensor]\nrule: shape + shape => size(shape)\nfor: -(-take) => take"
    )
    assert fires(rules, "A + A")
    assert eqsat.check(rules)


def test_a_declaration_leaves_scalar_rules_alone():
    rules = parse_rules(f"{DECLARED}[index]\nrule: f + w - w => f")
    assert eqsat.check(pickle.loads(pickle.dumps(rules.rules[0])))[0].status == "proved"


@pytest.mark.parametrize(
    ("heading", "rule", "column", "cause"),
    [
        ("tensor", "transpose(A, p) => transpose(A, q)", 39, "q is unbound"),
        ("tensor", "f(*X).T => f(X.T)", 20, "must stand under a `*`"),
        ("tensor", "f(A).T => f(*A.T)", 19, "needs a list of terms or a tuple"),
        ("tensor", "f(A).T => f(A, A).T", 17, "takes 1 operand"),
        ("tensor", "mean(A[w]) => mean(A[w])", 7, "cannot match `mean(A[w])`"),
        ("tensor", "sun(A[w]) => A", 7, "unknown function sun"),
        ("tensor", "A[w] => A[v]", 17, "v is unbound"),
        ("tensor", "A[w] => A[w] if start(A) == 0", 23, "expected the range"),
        ("tensor", "A[w] => A[w] if w < w", 23, "compared by"),
        ("tensor", "A[w] => A[w] if shape(A)", 23, ""),
        ("tensor", "A[w] => A[w] if len(A) > 1", 23, "write size(A, 0)"),
        ("tensor", "-(-A) => A if size(A) > 1", 21, "wrong arguments for size"),
        ("tensor", "-(-A) => A if size(A, 9) > 1", 21, "axis 9 is out of range"),
        ("tensor", "reshape(A, s) => reshape(A, s) if without(s, s, s)", 41, "wrong arguments"),
        ("tensor", "sum(A, axis=k) => A[k * k]", 27, ""),
        ("tensor broadcast", "A => A + 0", 7, "cannot match `A`"),
        ("tensor broadcast", "-A => A[None, None, None]", 13, "changes the shape"),
    ],
)
def test_a_mistake_in_a_tensor_rule_has_its_place_and_its_cause(heading, rule, column, cause):
    with pytest.raises(RuleError) as caught:
        rules_of(heading + " float64", rule)
    assert str(caught.value).startswith(f"f:6:{column}: rule rule: ")
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("for f", 1, "incomplete"),
        ("for f in", 9, "is missing"),
        ("for f in exp, lgo", 15, "unknown function lgo"),
        ("for f in elementwize", 10, "one of elementwise, windows, subscripts"),
        ("for f, g in (exp, log), sin", 25, "expected 2 functions"),
        ("for f, f in windows", 5, "declared twice"),
        ("for 3 in exp", 5, "expected a name"),
        ("[float ring]", 8, "qualifies tensor"),
        ("[broadcast]", 2, "qualifies tensor"),
    ],
)
def test_a_mistake_in_a_declaration_has_its_place_and_its_cause(text, column, cause):
    with pytest.raises(RuleError) as caught:
        parse_rules(text, "f")
    assert str(caught.value).startswith(f"f:1:{column}: ")
    assert cause in caught.value.cause


def test_a_rule_with_too_many_variants_is_refused():
    families = "".join(f"for g{k} in exp, log, sin, cos, tan\n" for k in range(12))
    nested = "".join(f"g{k}(" for k in range(12)) + "A" + ")" * 12
    with pytest.raises(eqsat.LimitError, match="variants"):
        parse_rules(f"{families}[tensor]\nrule: {nested} => A")


@pytest.mark.parametrize(
    "rule",
    [
        "transpose(transpose(A, p), q) => transpose(A, q[p])",
        "transpose(f(*X), p) => f(*transpose(X, p[::-1]))",
        "A[v][w] => A[w]",
        "max(concatenate([A, B])) => maximum(max(A), max(B))",
        "f(diag(A)) => diag(f(A))",
        "r(concatenate([A, B], k), axis=l) => r(A, axis=l) + r(B, axis=l) if k in l",
        "concatenate([A, B], k)[w] => A[w] if max(w[k]) <= size(A, k) and len(w[k]) > 0",
        "cumsum(A, axis=k)[w] => cumsum(A[w], axis=k) if start(w[k]) == 0",
        "diagonal(tril(A, k)) => diagonal(A) if k >= -1",
        "kron(A, B).T => kron(B.T, A.T)",
        "max(A * x, axis=k) => max(A, axis=k) * x if ndim(x) == 0",
        "(A @ B)[i] => B[i] @ A",
        "cast(arange(n) == i, t) @ E => E[i[..., 0]] if size(i, -1) == 1",
    ],
)
def test_a_false_rule_is_refuted(rule):
    assert eqsat.check(rules_of("tensor broadcast ring", rule))[0].status == "refuted"


def test_a_sample_of_the_built_in_tensor_rules_passes_the_check():
    rules = random.Random(0).sample([rule for rule in builtin_rules() if rule.domain.tensor], 2)
    assert [(v.status, v.warnings) for v in eqsat.check(rules)] == [("proved", ())] * 2


@pytest.mark.parametrize(
    ("rule", "status"),
    [("A[::-1][::-1] => A", "proved"), ("A.T[:, m:n] => A[m:n].T if ndim(A) == 2", "proved")],
)
def test_a_slice_with_its_ends_written_out_is_checked(rule, status):
    assert eqsat.check(rules_of("tensor float64", rule))[0].status == status
