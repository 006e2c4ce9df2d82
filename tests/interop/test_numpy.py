import inspect
import itertools
import math

import numpy as np
import pytest
from support.numpy_source import body, called, defined, through_numpy
from support.random_tensors import RandomProgram

import eqsat
from eqsat import ops
from eqsat.errors import EvaluationError, TypeCheckError
from eqsat.interop.numpy_source.spelling import FORMS
from eqsat.ir import ELEMENTWISE, DType, const, make, var
from eqsat.ir.operators import CONVERSIONS, OPERATORS

DTYPES = [dtype for dtype in DType if dtype is not DType.BFLOAT16]
VARS = {
    "A": "float64[4, 4]", "B": "float64[4, 4]", "X": "float64[6, 4]", "T": "float64[2, 4, 4]",
    "u": "float64[4]", "v": "float64[4]", "s": "float64", "r": "float64", "I": "int64[3]",
    "K": "int8[4, 4]", "F": "float32[4, 4]", "H": "float16[4, 4]", "M": "bool[4, 4]",
    "S": "float64[n, m]", "w": "float64[n]", "i": "index", "j": "index", "k": "int32",
}  # fmt: skip


def values_for(expr, n=5, m=3):
    rng = np.random.default_rng(0)
    values = {"n": n, "m": m, "i": 2, "j": -3, "k": 1, "s": 1.5, "r": -0.25}
    for name, variable in expr.vars.items():
        if variable.shape:
            shape = [eqsat.evaluate(size, values) for size in variable.shape]
            data = rng.uniform(-3, 3, shape) + (6 * np.eye(4) if name in "ABT" else 0)
            values[name] = (data > 0 if name == "M" else data).astype(variable.dtype.numpy)
    return values


def assert_same(got, want, rtol=1e-12):
    if isinstance(want, np.ndarray) and want.dtype == object:
        want = want.astype(np.int64)
    assert type(got) is type(want)
    assert (np.shape(got), np.asarray(got).dtype) == (np.shape(want), np.asarray(want).dtype)
    if np.asarray(want).dtype.kind == "f":
        rtol = max(rtol, 4 * float(np.finfo(want.dtype).eps))
        np.testing.assert_allclose(got, want, rtol=rtol, atol=0)
    else:
        np.testing.assert_array_equal(got, want)


def assert_evaluates(expr, values, **options):
    before = {name: np.copy(value) for name, value in values.items()}
    got = through_numpy(expr, values, **options)
    assert_same(got, eqsat.evaluate(expr, values))
    for name, value in values.items():
        np.testing.assert_array_equal(value, before[name])
        assert not np.shares_memory(got, value)
    assert not expr.shape or got.flags.writeable


def test_every_operator_has_a_form():
    assert set(OPERATORS) - set(FORMS) == {"var", "call"}


def samples(dtype):
    if dtype is DType.BOOL:
        return [True, False]
    if dtype.is_float:
        return [0.1, -2.5, 0.0, math.inf]
    low, high = (-7, 11) if dtype is DType.INDEX else dtype.limits
    return [3, 0, high, low]


def nodes_of(op, dtype):
    """Yield a way to build the operator, with the dtypes of its operands."""
    dtypes = [dtype] * ELEMENTWISE[op].arity
    dtypes = {"where": [DType.BOOL, dtype, dtype], "ldexp": [dtype, DType.INT64]}.get(op, dtypes)
    has_target = op in CONVERSIONS and op != "float"
    for attrs in [(target,) for target in DTYPES] if has_target else [()]:
        try:
            make(op, [var("x", each) for each in dtypes], attrs)
        except TypeCheckError:
            continue
        yield (lambda args, attrs=attrs: make(op, args, attrs)), dtypes


def has_a_value(op, expr, row):
    """A float that an integer type cannot hold has no set value, nor an index past 64 bits."""
    if op == "cast" and isinstance(row[0], float) and expr.dtype.is_integer:
        return 0 <= row[0] < 100
    try:
        value = eqsat.evaluate(expr, dict(zip("abc", row, strict=False)))
    except EvaluationError:
        return False
    return expr.dtype is not DType.INDEX or value < 2**63


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_elementwise_operators_on_arrays_python_numbers_and_literals(op):
    some = ["index", "bool", "int8", "uint64", "float16", "float32", "float64"]
    for dtype in ELEMENTWISE[op].dtypes.intersection(map(DType, some)):
        for build, dtypes in nodes_of(op, dtype):
            scalars = [var(name, each) for name, each in zip("abc", dtypes, strict=False)]
            scalar, function = build(scalars), defined(eqsat.to_numpy(build(scalars)))
            rows = list(itertools.product(*map(samples, dtypes)))[:: 1 + 2 * (len(dtypes) > 2)]
            rows = [row for row in rows if has_a_value(op, scalar, row)]
            for values in (dict(zip("abc", row, strict=False)) for row in rows):
                assert_same(called(function, values), eqsat.evaluate(scalar, values))
            arrays = [var(x.name, x.dtype, [len(rows)]) for x in scalars]
            columns = zip(scalars, zip(*rows, strict=True), strict=True)
            values = {x.name: np.array(column, x.dtype.numpy) for x, column in columns}
            assert_evaluates(build(arrays), values)
            if len(dtypes) > 1:
                assert_evaluates(build([*arrays[:-1], const(rows[0][-1], dtypes[-1])]), values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u[:, None] * A", "u[:, None] * A"),
        ("A + u[None, :]", "A + u"),
        ("A - broadcast_to(u, (4, 4))", "A - u"),
        ("A[2] @ B[:, 1]", "A[2] @ B[:, 1]"),
        ("A[-1, :2]", "A[-1, :2].copy()"),
        ("A[::-1, None, :-1]", "A[::-1, None, :-1].copy()"),
        ("A[2, 3]", "A[2, 3]"),
        ("A[I]", "A[I]"),
        ("A[:, I]", "A[:, I]"),
        ("T[:, I, :]", "T[:, I]"),
        ("A[I, I]", "A[I, I]"),
        ("-A[k]", "-A[k]"),
        ("w[1:] - w[:-1]", "w[1:] - w[:-1]"),
        ("sum(A, axis=0)", "A.sum(0)"),
        ("sum(M)", "M.sum()"),
        ("A - max(A, axis=1, keepdims=True)", "A - A.max(1, keepdims=True)"),
        ("mean(A)", "A.mean()"),
        ("S - mean(S, axis=1, keepdims=True)", "S - S.mean(1, keepdims=True)"),
        ("trace(A)", "np.trace(A)"),
        ("outer(u, v)", "np.outer(u, v)"),
        ("stack([A, B], axis=1)", "np.stack([A, B], axis=1)"),
        ("stack([s, 2.0])", "np.array([s, 2.0])"),
        ("fma(A, B, u)", "A * B + u"),
        ("(A - B) * (A - B)", "(A - B) ** 2"),
        ("2.0 * A * M + k", "2 * A * M + np.float64(np.int32(k))"),
        ("F * 0.1", "F * 0.1"),
        ("(1 - s) * A", "(1.0 - s) * A"),
        ("sum(u * v)", "u @ v"),
        ("sum(A.T * B.T)", "np.vdot(A, B)"),
        ("sum(A.T * B, axis=1)", "np.einsum('ij,ji->j', A, B)"),
        ("sum(A ** 2)", "np.vdot(A, A)"),
        ("sum(A * B.T, axis=1)", "np.einsum('ij,ji->i', A, B)"),
        ("sum(A * u[:, None] * B, axis=0)", "np.einsum('ij,i,ij->j', A, u, B)"),
        ("X.T @ X", "X.T @ X"),
        ("u * v @ A / s @ B", "((u * v) @ A / s) @ B"),
        ("X.T @ X + X.T @ X @ A", "t1 = X.T @ X\nreturn t1 + t1 @ A"),
        ("eye(4) - diag(u)", "np.eye(4) - np.diag(u)"),
        ("w / n", "n = w.shape[0]\nreturn w / n"),
        ("solve(A, u)", "np.linalg.solve(A, u)"),
        (
            "solve(tril(A), u)",
            "scipy.linalg.solve_triangular(A, u, lower=True, check_finite=False)",
        ),
        ("solve(A.T, solve(A, u))", "solve1 = lu_solver(A)\nreturn solve1(solve1(u), trans=1)"),
        ("A.T", "A.T.copy()"),
        ("(A + B).T", "(A + B).T"),
        ("i // j if j != 0 else 0", "i // j if j != 0 else 0"),
        (
            "update_slice(A + B, u[None], (1, 0), (1, 1))",
            "t1 = A + B\nt1[1:2] = u[None]\nreturn t1",
        ),
    ],
)
def test_idioms(text, expected):
    expr = eqsat.parse(text, VARS)
    assert body(expr) == (expected if "return" in expected else f"return {expected}")
    assert_evaluates(expr, values_for(expr))


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    "text",
    """A; s; i; k; 1.5; True; s > r; i < j and not s < r; s / 0.0; r ** 0.5; 1 / (i / 4 - 0.5)
    float32(s) * float32(0.1); float64(float32(0.1) if s > r else float32(r)); int8(i * 100)
    sum(H, axis=0); prod(H); sum(K); sum(K, axis=1, dtype="int8"); sum(K * K); any(M, axis=0)
    mean(F, axis=0); mean(K); var(A, axis=1); std(w); sum(F * F); sum(H * H); sum(arange(5))
    sum(K * K.T, dtype="int8"); sum(diagonal(A * B)); sum(diagonal(A) * u); trace(K); trace(H)
    trace(A * B[:, :1]); trace(A * u); sum(S * w[:, None], axis=1)
    sum(A[:, :1] * u); sum(A[:, :, None] * B, axis=(0, 2)); sum((A * B) * (A * u), axis=1)
    cumsum(K, axis=1); cumprod(u); cummax(A, axis=1); cumany(M, axis=0); cumsum(K, dtype="int8")
    argmax(A); argmin(A, axis=1); argmax(T, axis=1, keepdims=True); min(T, axis=(0, 2))
    ramp(1, 3, 3); ramp(s, r, 4); ramp(i, j, 3); ramp(k, k, 3); ramp(2, 0, 3); ramp(5, -2, n)
    broadcast_to(u, (2, 4)); broadcast_to(s, (2, 2)); broadcast_to(int8(1), (3,))
    diagonal(T, 0, 1, 2); reshape(sum(A), (1, 1)) + A[:1, :1]
    diagonal(A + B); diagonal(X, -1); reshape(A, (2, 8)); reshape(A.T, 16); reshape(A[:1, :1], ())
    transpose(T, (1, 0, 2)); transpose(T, (0, 2, 1)); concatenate([A, X]); stack([k, k]); A[3:1]
    A[i]; A[:, j]; A[i, j]; T[I % 2, :, I]; T[:, I[:, None], I]; T[1, :, k]; A[1:, I]; arange(4)[i]
    A[arange(4), arange(4)]; A[arange(4)[:, None], 0 * I]; bitcast(F.T, "int32"); s[()]
    S[::-1, 1::2]; S[-2:, :-4:-2]; S[1:-1][1:]; w[::-1][1:]; S.T @ w; S[:0]; reshape(S, -1)
    update_slice(A, B[:2], (3, 0), (-2, 1)); update_slice(S, S[1:] + 1, (0, 0), (1, 1))
    kron(A, X); tril(X, 1); triu(T, -1); diag(u, 1); eye(n, dtype="int8"); eye(2, 3); inv(T); det(A)
    cholesky(X.T @ X); solve(T, u); solve(A, T); solve(triu(A), B); solve(tril(A, 1), u)
    solve(A, u) + solve(A, B); solve(X.T @ X, u) + solve(X.T @ X, v); solve(cholesky(X.T @ X).T, u)
    symmetric(A); symmetric(A + A.T); positive_definite(X.T @ X); positive_definite(-(X.T @ X))
    invertible(A); invertible(0.0 * A); lower_triangular(tril(A)); upper_triangular(A)
    where(M, 1.0, 0.0); where(M, float32(1), float32(s)); where(s > r, A, 0.0); where(M, i, 2) + K
    """.replace("\n", ";").split(";")[:-1],
)  # fmt: skip
def test_value_and_type(text):
    expr = eqsat.parse(text.strip(), VARS)
    for n in (5, 1, 0) if "n" in expr.vars else [5]:
        assert_evaluates(expr, values_for(expr, n))


def test_random_programs():
    for seed in range(30):
        program = RandomProgram(seed, most=200)
        values = {each.expr.name: each.value for each in program.inputs}
        values |= {size.name: n for n, size in program.sizes.items() if not isinstance(size, int)}
        results = through_numpy([each.expr for each in program.results], values)
        for got, (_, want) in zip(results, program.results, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_results_share_no_memory():
    total = eqsat.parse("A + B", VARS)
    results = through_numpy([total, total, total.T], values_for(total))
    assert not any(itertools.starmap(np.shares_memory, itertools.combinations(results, 2)))
    assert through_numpy([], {}) == ()


def test_an_update_leaves_a_shared_array_alone():
    first, second = (f"update_slice({x}, u[None], (1, 0), (1, 1))" for x in ("A + B", "(A + B).T"))
    expr = eqsat.parse(f"{first} - {second}", VARS)
    assert_evaluates(expr, values_for(expr))


@pytest.mark.parametrize("matrix", ["A", "A.T @ A", "tril(A)"])
def test_a_singular_matrix_raises(matrix):
    expr = eqsat.parse(f"solve({matrix}, solve({matrix}, u))", VARS)
    for scale in (1.0, 0.7, 3.3, 2.0):
        singular = np.eye(4)
        singular[:2, :2] = [[scale, scale], [0, 0]]
        with pytest.raises(np.linalg.LinAlgError):
            through_numpy(expr, {"A": singular, "u": np.ones(4)})


def test_a_matrix_that_is_only_believed_definite():
    expr, assume = eqsat.parse("solve(A, solve(A, u))", VARS), ["positive_definite(A)"]
    assert "cholesky_solver(A)" in body(expr, assume=assume)
    assert_evaluates(expr, {"A": np.diag([1.0, -2, 3, 4]), "u": np.ones(4)}, assume=assume)


def test_solves_with_nothing_to_solve():
    for matrix in ("A", "A.T @ A", "tril(A)"):
        types = {"A": "float32[n, n]", "B": "float32[n, m]"}
        expr = eqsat.parse(f"solve({matrix}, solve({matrix}, B))", types)
        for n, m in [(0, 2), (2, 0), (1, 1)]:
            assert_evaluates(expr, {"A": np.eye(n, dtype="f"), "B": np.ones((n, m), "f")})


@pytest.mark.parametrize(
    "text",
    [
        "(i // j) * (i // j) if j != 0 else 7",
        "j == 0 or i % j + (i % j) ** 2 > 1",
        "(u[i] + u[i] if i < 4 else 0.0) + (u[i] if i < 3 else 1.0)",
        "max(w) - min(w) * max(w) if n > 0 else 0.0",
        "sum(update_slice(u, u[i + arange(1)], (0,), (1,))) if i < 4 else 0.0",
    ],
)
def test_a_lazy_branch_is_not_run(text):
    expr = eqsat.parse(text, VARS)
    for j, i, n in [(0, 9, 0), (2, 1, 3)]:
        assert_evaluates(expr, values_for(expr, n) | {"i": i, "j": j})


def test_deep_expressions():
    x, i = var("x", "float64", [3]), var("i")
    total, choice = x, const(0)
    for number in range(1100):
        total = ops.sin(total) + number
    for number in range(1, 400):
        choice = ops.where(ops.eq(i, number), number, 1000 // (i - number) + choice)
    source = eqsat.to_numpy(total)
    assert max(map(len, source.splitlines())) <= 100
    assert len(defined(source).__code__.co_varnames) < 4  # or it would hold every array
    assert_evaluates(total, {"x": np.arange(3.0)})
    for value in (1, 300, 700):
        assert_evaluates(choice, {"i": value})


def test_too_many_nested_lazy_calls_are_refused():
    i, j = var("i"), var("j")
    term = i
    for _ in range(250):
        term = term // j + term
    with pytest.raises(eqsat.LimitError, match="nested calls"):
        eqsat.to_numpy(ops.where(j > 0, term, 0))


def test_names_that_clash():
    types = {
        "np": "float64[len, len]",
        "scipy": "float64[len]",
        "lu_solver": "float64",
        "β": "float64",
    }
    text = "solve(np, solve(np, erf(scipy))) * (gcd(abs(t1), math) + min(abs, min)) * lu_solver + β"
    expr = eqsat.parse(f"({text}) * ({text}) + ({text})", types)
    values = {"np": 2 * np.eye(2), "scipy": np.ones(2), "lu_solver": 2.0, "β": 0.5}
    values |= {"t1": -4, "math": 6, "abs": 1, "min": 2}
    for name in ("g", "np", "t2", "abs", "solve1"):
        function = defined(eqsat.to_numpy(expr, name), name)
        assert_same(called(function, values), eqsat.evaluate(expr, values))


@pytest.mark.parametrize("name", ["", "a b", "def", "g():pass\ndef h", None, 3, "__debug__"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(eqsat.Error, match="cannot name a function"):
        eqsat.to_numpy("i", name)


def test_the_order_of_parameters():
    def signature(expr, **options):
        return str(inspect.signature(defined(eqsat.to_numpy(expr, **options))))

    x = np.ones(13)
    assert signature("b * a + sum(w)", vars={"w": "int64[n]"}) == "(w, b, a)"
    traced = eqsat.trace(lambda first, unused, second: second - first, x, x, x)
    assert signature(traced) == signature(eqsat.simplify(traced + 0.5)) == "(first, second)"
    assert eqsat.trace(lambda second, first: second - first, x, x) is traced
    assert signature(traced) == "(*, second, first)"
    assert signature(traced, vars={"first": traced.vars["first"]}) == "(first, second)"


def test_declared_functions(tmp_path):
    path = tmp_path / "my.rules"
    path.write_text("def first(x, y) = fma(x, x, 1.0)\ndef mystery(x)\n")
    expr = eqsat.parse("first(s, A) + first(u, u)", VARS, rules=path)
    assert_evaluates(expr, values_for(expr))
    with pytest.raises(eqsat.Error, match="mystery, which is uninterpreted"):
        eqsat.to_numpy("mystery(i)", rules=path)


def test_bfloat16_is_refused():
    for text in ("x", "float32(x)"):
        with pytest.raises(eqsat.Error, match="bfloat16"):
            eqsat.to_numpy(text, vars={"x": "bfloat16[3]"})


def test_huge_integers():
    expr = var("i") + const(1 << 20_000)
    assert through_numpy(expr, {"i": 1}) == (1 << 20_000) + 1


def test_calls_that_tracing_leaves_to_numpy():
    def function(A):
        values, vectors = np.linalg.eigh(A + A.T, UPLO="U")
        return np.sort(A, axis=0) + np.abs(vectors) * values + np.abs(np.fft.fft(A))

    A = np.random.default_rng(0).standard_normal((4, 4))
    source = eqsat.to_numpy(eqsat.trace(function, A))
    assert source.count("np.linalg.eigh") == 1
    np.testing.assert_allclose(defined(source)(A), function(A))


def test_least_squares_and_scatters():
    def function(A, i):
        changed = A.copy()
        changed[i, np.arange(3)] -= 1
        changed[1:, i] = A[0, 0] + changed[:-1, i]
        fit, _, rank, _ = np.linalg.lstsq(changed, A[0])
        return fit * rank

    A, i = np.random.default_rng(0).standard_normal((4, 4)), np.array([2, 0, 3])
    got = defined(eqsat.to_numpy(eqsat.trace(function, A, i)))(A.copy(), i)
    np.testing.assert_allclose(got, function(A, i))
    with pytest.raises(eqsat.Error, match=r"cannot write the call of linalg\.lstsq"):
        eqsat.to_numpy(eqsat.trace(lambda A: np.linalg.lstsq(A[:, :2], A[0])[1].sum(), A))


@pytest.mark.parametrize("keeps_a_view", [False, True])
def test_a_recurrence_is_updated_in_place_unless_an_old_value_is_needed(keeps_a_view):
    def function(x):
        y = 2 * x
        old = y[:2].copy() if keeps_a_view else x[:2]
        for k in range(1, 40):
            y[k] += y[k - 1] * old[0] + (old * old).sum()
        return y

    x = np.linspace(0.1, 0.4, 40)
    source = eqsat.to_numpy(eqsat.trace(function, x))
    assert source.count("copy") <= keeps_a_view
    np.testing.assert_allclose(defined(source)(x), function(x))


def test_long_lists_are_wrapped():
    parts = [var(f"part{number}", "int64", [1]) for number in range(50)]
    source = eqsat.to_numpy(ops.concatenate(parts))
    assert max(map(len, source.splitlines())) <= 100
    assert defined(source)(*np.arange(50)[:, None]).tolist() == list(range(50))
