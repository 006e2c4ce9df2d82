"""Each built-in rule on layouts and structure fires, and keeps the value that NumPy gives."""

import warnings
from functools import partial

import numpy as np
import pytest

import eqsat
from eqsat.egraph.general.tensor_rules import TensorRule
from eqsat.ir import postorder
from eqsat.rulefile import builtin_rules

AXES = {
    "s": "", "u": "m", "v": "k", "w": "n", "A": "mk", "D": "mk", "B": "kn", "C": "kn", "P": "mm",
    "S": "kk", "R": "kk", "T": "mkn", "Z": "mkn", "z": "k", "i": "m", "j": "m",
}  # fmt: skip
HOT = "float64(i[:, None] == arange({k}))"
EXAMPLES = {
    "layout": {
        "compose_transposes": "transpose(transpose(T, (1, 2, 0)), (0, 2, 1))",
        "compose_reshapes": "reshape(reshape(T, {m} * {k} * {n}), ({n}, {m} * {k}))",
        "compose_broadcasts": "broadcast_to(broadcast_to(v, (2, {k})), (3, 2, {k}))",
        "reshape_constant": "reshape(broadcast_to(s, ({m}, {k})), {m} * {k})",
        "transpose_broadcast": "broadcast_to(v, ({m}, {k})).T",
        "transpose_operands": "(A.T * u + s).T",
        "share_transpose": "where(s > 0, A.T, D.T)",
        "share_reshape": "reshape(A, {m} * {k}) * reshape(D, {m} * {k})",
        "broadcast_last": "A + exp(broadcast_to(v, ({m}, {k})))",
        "ramp_sum": "ramp(z[0], z[1], {m}) - ramp(z[2], z[0], {m})",
        "ramp_shifted": "ramp(z[1], z[2], {m}) + broadcast_to(z[0], {m})",
        "ramp_mirrored": "4 - ramp(1, 2, {m})",
        "ramp_negated": "-ramp(1, 2, {m})",
        "ramp_scaled": "3 * ramp(1, 2, {m})",
        "ramp_without_stride": "ramp(z[0], z[1], {m}) - ramp(z[2], z[1], {m})",
    },
    "slices": {
        "slice_elementwise": "(exp(A) * v + u[:, None])[1:, ::-2]",
        "slice_broadcast": "broadcast_to(u[:, None], ({m}, {k}))[1:, 2:3]",
        "slice_slice": "A[::-1, 1:][1:, ::2]",
        "slice_transposed": "transpose(T, (2, 0, 1))[1:, :2]",
        "slice_reduced": "argmax(T, axis=1)[:2, 1:]",
        "slice_reshaped": "A[:, None][1:, :, :2]",
        "slice_updated": "update_slice(A, D[:2, :2], (0, 0), (1, 1))[:2, :2]",
        "slice_product": "(T @ B.T)[1:, :2, ::2]",
        "slice_matrix_vector": "(A @ v)[::2]",
        "slice_vector_matrix": "(v @ T)[1:, :2]",
        "element_as_slice": "sum(T, axis=1)[0, -1]",
        "diagonal_elementwise": "diagonal(exp(S) * R)",
        "diagonal_of_rows": "diagonal(S + v)",
        "diagonal_of_line": "diagonal(S + v[:, None])",
        "diagonal_transposed": "trace(S.T)",
        "diagonal_of_product": "diagonal(A.T @ D)",
    },
    "gathers": {
        "gather_elementwise": "(exp(S) + v)[:, i]",
        "gather_elements": "(exp(S) + v)[i, j]",
        "gather_transposed": "transpose(T, (1, 2, 0))[i]",
        "gather_mirrored": "S.T[i, j]",
        "gather_reduced": "max(T, axis=0)[i]",
        "gather_rows": "(S @ B)[i]",
        "gather_columns": "(A @ S)[:, i]",
        "gather_block": "(B @ C.T)[i[:, None], j[None]]",
        "gather_diagonal": "diag(v)[i, j]",
        "gather_products": "(B @ C.T)[i, j]",
        "row_of_positions": "eye({m}, {k}, 1) @ B",
        "masked_as_product": "sum(where(i[:, None] == arange({k}), exp(A), 0), axis=1)",
        "picked_rows": "eye({k})[i] @ B",
        "picked_columns": "A @ eye({k})[:, i]",
        "picked_transposed": "A @ eye({k})[i].T",
        "picked_and_scaled": "diag(v)[i] @ B",
        "picked_elements": "sum(eye({k})[i] * exp(A))",
        "one_hot_rows": f"{HOT} @ B",
        "one_hot_entries": f"{HOT} @ v",
        "one_hot_columns": f"A @ {HOT}.T",
        "one_hot_elements": f"sum({HOT} * exp(A), axis=1)",
    },
    "reductions": {
        "reduce_transposed": "sum(transpose(T, (2, 0, 1)), axis=1)",
        "merge_reductions": "min(min(T, axis=1), axis=1)",
        "reduce_flattened": "sum(reshape(T, {m} * {k} * {n}))",
        "reduce_reshaped": "max(A[:, None], axis=2)",
        "product_transposed": "prod(transpose(Z, (2, 0, 1)), axis=1)",
        "merge_products": "prod(prod(Z, axis=2), axis=0)",
        "extreme_of_broadcast": "max(broadcast_to(v, ({m}, {k})), axis=0)",
        "sum_of_terms": "sum(Z - z[:, None], axis=(0, 1))",
        "sum_of_outer": "sum(u[:, None] - v, axis=1)",
        "extreme_of_outer": "max(u[:, None] - v)",
        "extreme_of_negated": "max(-A, axis=0)",
        "place_of_negated": "argmax(-A, axis=1)",
        "extreme_of_rounded": "min(floor(A))",
        "least_root": "min(sqrt(abs(A)), axis=1)",
        "extreme_of_rising": "max(exp(A))",
        "extreme_of_scaled": "max(A * 3)",
        "extreme_of_flipped": "max(A / -3)",
        "place_of_rising": "argmin(sqrt(abs(A)), axis=0)",
    },
    "scans": {
        "slice_scan": "cumprod(A, axis=1)[1:, :2]",
        "one_running_extreme": "cummax(A, axis=0)[-1]",
        "one_running_total": "cumsum(A, axis=0)[-1]",
        "sum_along_cumsum": "sum(cumsum(T, axis=1), axis=(1, 2))",
        "sum_across_cumsum": "sum(cumsum(T, axis=1), axis=0)",
        "scan_of_rows": "cumsum(A @ B, axis=0) @ w",
        "diff_of_cumsum": "cumsum(A, axis=1)[:, 1:] - cumsum(A, axis=1)[:, :-1]",
    },
    "blocks": {
        "slice_first_block": "concatenate([A, D, exp(A)], axis=1)[:, :1]",
        "slice_last_block": "concatenate([A, D, exp(A)], axis=1)[:, -1:]",
        "slice_each_block": "concatenate([A, D], axis=1)[::2]",
        "transpose_blocks": "concatenate([A, S]).T",
        "diagonal_of_block_rows":
            "trace(concatenate([concatenate([P, A], 1), concatenate([D.T, S], 1)]))",
        "diagonal_of_block_columns":
            "diagonal(concatenate([concatenate([P, D.T]), concatenate([A, S])], 1))",
        "block_rows_product": "concatenate([A, S, D]) @ v",
        "block_columns_product": "v @ concatenate([B, S], axis=1)",
        "merge_products_left": "concatenate([A @ B, A @ C, A @ S], axis=1)",
        "first_as_column": "stack([A @ v, u], axis=1)",
        "last_as_column": "stack([A @ v, A @ exp(v), A @ sin(v)], axis=1)",
        "first_as_row": "stack([A @ v, u])",
        "last_as_row": "stack([A @ v, A @ exp(v), A @ sin(v)])",
        "weighted_blocks": "sum(stack([A, D, A * D]) * stack([s, 2 * s, s * s])[:, None, None], 0)",
        "reduce_each_block": "sum(concatenate([A, S]), axis=1)",
        "extreme_of_blocks": "max(stack([A, D, A * D]), axis=0)",
        "total_of_blocks": "sum(stack([A, D, A * D]), axis=0)",
        "blocks_times_rows": "concatenate([A, 0 * D], axis=1) @ concatenate([B, C])",
        "columns_times_blocks": "concatenate([u, v]) @ concatenate([A, eye({k})])",
    },
    "kronecker": {
        "transpose_kron": "kron(A, B).T",
        "diagonal_kron": "trace(kron(P, S))",
        "mixed_product": "kron(A, B) @ kron(S, C.T)",
        "kron_of_diagonals": "kron(diag(u), eye({k}))",
    },
    "triangles": {
        "triangle_twice": "triu(triu(A, -1), 1)",
        "transpose_triangle": "tril(A, 1).T",
        "both_triangles": "tril(triu(S))",
        "triangle_of_diag": "triu(diag(v), -1)",
        "diagonal_kept": "trace(tril(S))",
        "diagonal_cleared": "diagonal(triu(S, 1))",
        "slice_triangle": "tril(A)[1:, 2:]",
        "transpose_diag": "exp(diag(v).T)",
        "diagonal_of_diag": "diagonal(diag(v))",
        "slice_diag": "diag(v)[1:, 1:]",
        "selected_rows": "eye({k})[::-2] @ B",
        "selected_columns": "A @ eye({k})[:, 1:]",
        "transpose_selection": "A @ eye({k})[1:].T",
        "diag_elementwise": "abs(diag(v))",
        "mask_as_triangle": "S * tril(broadcast_to(1.0, ({k}, {k})), -1)",
        "sums_down": "tril(broadcast_to(1.0, ({k}, {k}))) @ T",
        "sums_right": "A @ triu(broadcast_to(1.0, ({k}, {k})))",
        "sums_up": "triu(broadcast_to(1.0, ({k}, {k}))) @ v",
        "sums_left": "A @ tril(broadcast_to(1.0, ({k}, {k})))",
        "sums_before": "tril(broadcast_to(1.0, ({k}, {k})), -1) @ B",
        "sums_after": "triu(broadcast_to(1.0, ({k}, {k})), 1) @ v",
        "sums_mirrored": "A @ triu(broadcast_to(1.0, ({k}, {k})), 1)",
        "compared_positions": "float64(arange({k})[:, None] >= arange({k})[None]) @ v",
        "masked_positions": "where(arange({m})[:, None] <= arange({k}), A, 0.0)",
        "sum_over_pairs": "sum(triu(outer(v, exp(v)), 1))",
        "low_rank_triangle_vector": "tril(B @ C.T) @ v",
        "low_rank_triangle_matrix": "tril(A.T @ D) @ B",
        "rank_one_triangle": "tril(outer(v, exp(v))) @ v",
    },
}  # fmt: skip
TEXTS = {name: text for theme in EXAMPLES.values() for name, text in theme.items()}
SMALL_SIZES = [(1, 3, 2), (3, 1, 2), (2, 3, 1), (1, 1, 1), (0, 3, 2), (2, 0, 3), (3, 2, 0)]


def updated(whole, part, starts, steps):
    result = whole.copy()
    result[: len(part), : part.shape[1]] = part
    return result


NUMPY = {
    **vars(np),
    "float64": lambda x: np.asarray(x, np.float64),  # NumPy 2.0's makes one element a scalar.
    "cummax": np.maximum.accumulate,
    "ramp": lambda base, stride, lanes: base + stride * np.arange(lanes),
    "update_slice": updated,
}


def inputs_for(sizes):
    rng, values = np.random.default_rng(0), {}
    for name, axes in AXES.items():
        shape = [sizes[axis] for axis in axes]
        is_subscript, reach = name in "ij", max(sizes["k"], 1)
        whole = rng.integers(-reach, reach, shape) if is_subscript else rng.integers(-2, 3, shape)
        values[name] = np.asarray(whole if name in "ijzZ" else rng.standard_normal(shape))
    return values


def parsed(text, values):
    return eqsat.parse(
        text, {name: f"{x.dtype}{list(x.shape) or ''}" for name, x in values.items()}
    )


def value_of(term, values):
    return eqsat.evaluate(term, {name: values[name] for name in term.vars})


@pytest.fixture
def firings(monkeypatch):
    """Every equality that a tensor rule states, whether or not extraction then uses it."""
    found, apply = [], TensorRule.apply

    def noting(rule, *arguments):
        if type(sides := apply(rule, *arguments)) is tuple:
            found.append((rule.name, *sides))
        return sides

    monkeypatch.setattr(TensorRule, "apply", noting)
    return found


def check_against_numpy(text, sizes, firings):
    sizes = dict(zip("mkn", sizes, strict=True))
    text, values = text.format(**sizes), inputs_for(sizes)
    try:
        # NumPy 2.0 only warns of an index that is out of range, if the result is empty.
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            expected = eval(text, NUMPY, values)
    except (ValueError, IndexError, DeprecationWarning):
        return  # It takes the maximum, or an element, of an empty axis.
    close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9, strict=False)
    result = eqsat.simplify(parsed(text, values), fastmath=True)
    assert result.shape == np.shape(expected)
    close(np.asarray(value_of(result, values), float), expected, err_msg=f"{text} => {result}")
    for name, left, right in firings:
        sides = [np.asarray(value_of(side, values), float) for side in (left, right)]
        close(*sides, err_msg=f"{name}: {left} => {right}")


@pytest.mark.parametrize("theme", EXAMPLES)
def test_each_rule_has_an_example(theme):
    names = [rule.name for rule in builtin_rules() if rule.place.source.endswith(f"{theme}.rules")]
    assert sorted(names) == sorted(EXAMPLES[theme])


@pytest.mark.parametrize("name", TEXTS)
def test_a_rule_fires_and_keeps_the_value(name, firings):
    check_against_numpy(TEXTS[name], (4, 5, 3), firings)
    assert name in [fired for fired, _, _ in firings]
    firings.clear()
    check_against_numpy(TEXTS[name], SMALL_SIZES[list(TEXTS).index(name) % 7], firings)


@pytest.mark.parametrize(
    "name",
    [
        "gather_products", "one_hot_rows", "row_of_positions", "picked_rows", "picked_columns",
        "extreme_of_outer", "sum_of_outer", "sums_up", "sums_left", "rank_one_triangle",
        "low_rank_triangle_vector", "diagonal_kron", "sum_over_pairs", "compared_positions",
    ],
)  # fmt: skip
def test_structure_is_not_built(name):
    sizes = {"m": 8, "k": 200, "n": 3}
    term = parsed(TEXTS[name].format(**sizes), inputs_for(sizes))
    result = eqsat.simplify(term, fastmath=True)
    computed = [[x for x in postorder([t]) if x.args] for t in (term, result)]
    before, after = (max(np.prod(node.shape) for node in nodes) for nodes in computed)
    assert after < before


@pytest.mark.parametrize(
    "text",
    [
        "(S @ B)[i]", "(B @ C.T)[i, j]", "(A @ S)[:, i]", "eye(5)[i] @ B", "A @ eye(5)[i].T",
        "diag(v)[j, i]", "diag(v)[i, j]", "(exp(S) + s)[i]", "sum(T, axis=0)[i]",
        "concatenate([v, v[i]])[:2]", "concatenate([v[i], v])[-2:]", "sum(eye(5)[i] * A)",
        "diagonal(triu(A[:, i], 1))",
    ],
)  # fmt: skip
@pytest.mark.parametrize("n", [3, 0])
def test_an_index_out_of_range_still_raises(text, n):
    values = inputs_for({"m": 4, "k": 5, "n": n}) | {"i": np.array([0, 1, 2, 5])}
    term = parsed(text, values)
    try:
        value_of(term, values)
    except IndexError:
        with pytest.raises(IndexError):
            value_of(eqsat.simplify(term, fastmath=True), values)
    else:
        assert n == 0  # Nothing is read.


def test_a_one_hot_row_that_is_out_of_range_is_zero():
    def embed(i, E):
        return (i[:, None] == np.arange(len(E))).astype(float) @ E

    i, E = np.array([3, -1, 40, 39, 2**40]), np.arange(120.0).reshape(40, 3)
    assert "@" not in str(eqsat.simplify(eqsat.trace(embed, i, E), fastmath=True))
    np.testing.assert_array_equal(eqsat.jit(embed, fastmath=True)(i, E), embed(i, E))


@pytest.mark.parametrize(
    "text",
    [
        "float64(i[:, None] == arange(k)) @ B",
        "max(concatenate([u, v]))",
        "concatenate([A, D], axis=1) @ concatenate([B, C])",
        "kron(A, B) @ reshape(C, k * n)",
        "sum(cumsum(v))",
        "exp(A + u[:, None])[:, -1:]",
        "sum(u[:, None] - v)",
    ],
)
def test_symbolic_sizes_may_be_zero_or_one(text):
    kinds = {name: "int64" if name in "ijzZ" else "float64" for name in AXES}
    declared = {name: f"{kinds[name]}[{', '.join(axes)}]" for name, axes in AXES.items() if axes}
    result = eqsat.simplify(text, vars=declared | dict.fromkeys("mkn", (0, None)), fastmath=True)
    for each in SMALL_SIZES:
        sizes = dict(zip("mkn", each, strict=True))
        values = inputs_for(sizes) | sizes
        np.testing.assert_allclose(value_of(result, values), eval(text, NUMPY, values), atol=1e-9)


@pytest.mark.parametrize(
    "text", ["sum(v - mean(v))", "argmax(exp(v))", "argmax(tanh(v))", "sum(log(v))"]
)
def test_what_rounding_or_overflow_would_change_is_kept(text):
    result = eqsat.simplify(text, vars={"v": "float64[500]"}, fastmath=True)
    assert result.op in ("reduce", "argmax")
    assert result.args[0].op in ("sub", "add", "fma", "exp", "tanh", "log")


@pytest.mark.parametrize("name", ["extreme_of_outer", "one_hot_rows", "sums_down", "mixed_product"])
def test_a_rule_of_a_ring_leaves_floats_alone_by_default(name):
    sizes = {"m": 4, "k": 5, "n": 3}
    assert (
        name
        not in eqsat.explain(parsed(TEXTS[name].format(**sizes), inputs_for(sizes))).rules_fired
    )


def test_a_rule_of_a_ring_applies_to_integers_by_default():
    declared = {"A": "int64[9, 9]", "x": "int64[81]"}
    assert "kron" not in str(eqsat.simplify("kron(A, A) @ x", vars=declared))


@pytest.mark.parametrize(
    "name", ["slice_reshaped", "last_as_column", "picked_transposed", "total_of_blocks"]
)
def test_a_derivation_leads_through_the_views_of_a_node(name):
    sizes = {"m": 40, "k": 50, "n": 3}
    values = inputs_for(sizes)
    term = parsed(f"(-({TEXTS[name]})[1:] * s)[-1]".format(**sizes), values)
    report = eqsat.explain(term, fastmath=True)
    assert report.steps[-1].after is report.result
    for step in report.steps:
        np.testing.assert_allclose(value_of(step.after, values), value_of(term, values))


def test_a_long_stack_is_summed_part_by_part():
    names = [f"x{k}" for k in range(40)]
    text, declared = f"sum(stack([{', '.join(names)}]), axis=0)", dict.fromkeys(names, "int64[99]")
    assert "concatenate" not in str(eqsat.simplify(text, vars=declared))
