"""Each rule of examples/compilers.rules rewrites a term, which keeps the value that NumPy gives."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import eqsat
from eqsat.rulefile import RuleSet

PATH = Path(__file__).parents[2] / "examples" / "compilers.rules"
SHAPES = {"A": (4, 4), "B": (4, 4), "C": (4, 4), "S": (4, 4), "L": (4, 4), "T": (2, 3, 4)}
SHAPES |= {"u": (4,), "v": (4,), "x": (), "y": (), "z": ()}
INTEGERS = {"i": "int32", "j": "int32", "k": "int32", "a": "uint8", "b": "uint8", "s": "int8"}
INTEGERS |= {"t": "int8", "w": "uint32"}
VARS = {name: f"float64{list(shape) or ''}" for name, shape in SHAPES.items()} | INTEGERS
ASSUME = ["symmetric(S)", "lower_triangular(L)"]

TERMS = {
    "merge_transposes": "transpose(transpose(T, (1, 2, 0)), (0, 2, 1))",
    "merge_reshapes": "reshape(reshape(T, (6, 4)), (3, 8))",
    "merge_broadcasts": "broadcast_to(broadcast_to(u, (3, 4)), (2, 3, 4))",
    "transpose_of_splat": "broadcast_to(x, (2, 3)).T",
    "transpose_last": "A.T * B.T",
    "broadcast_last": "exp(broadcast_to(u, (3, 4)))",
    "merge_slices": "A[1:, ::-1][::2, 1:]",
    "slice_before_map": "exp(A + u)[1:2, 2:]",
    "slice_of_splat": "broadcast_to(x, (5, 6))[1:, ::2]",
    "slice_in_first_part": "concatenate([A, B], 1)[:, 1:3]",
    "slice_in_last_part": "concatenate([A, B], 0)[5:7]",
    "join_splats": "concatenate([broadcast_to(x, (2, 3)), broadcast_to(x, (4, 3))], 0)",
    "overwrite_all": "update_slice(u, v, (0,), (1,))",
    "extreme_of_parts": "max(concatenate([A, A], 0), axis=0)",
    "extreme_of_transpose": "min(transpose(T, (1, 2, 0)))",
    "merge_sums": "sum(sum(A, axis=1), axis=0)",
    "sum_of_parts": "sum(concatenate([A, A], 1), axis=1)",
    "scale_after_sum": "sum(T * x, axis=(0, 2))",
    "transposed_product": "A.T @ B.T",
    "common_factor": "A @ B + A @ C",
    "product_of_parts": "concatenate([A, B], 1) @ concatenate([C, A], 0)",
    "times_identity": "eye(4) @ A",
    "scale_rows": "diag(u) @ A",
    "sum_before_product": "sum(A @ B, axis=0)",
    "trace_of_product": "trace(A @ B)",
    "already_symmetric": "S.T",
    "already_lower": "tril(L)",
    "nested_triangles": "tril(tril(A, 1), -1)",
    "same_test_twice": "where(x < y, where(x < y, x, y), z)",
    "abs_of_square": "abs(A * A)",
    "nested_clamps": "minimum(maximum(minimum(maximum(s, -90), 90), -5), 40)",
    "both_upper_bounds": "s < 7 and s < -3",
    "remainder_twice": "n % 12 % 4",
    "quotient_of_exps": "exp(x) / exp(y)",
    "power_of_exp": "exp(x) ** y",
    "log_of_root": "log(sqrt(x))",
    "divide_by_root": "x / sqrt(y)",
    "divide_by_quotient": "x / (y / z)",
    "gather_constants": "(x * 3.0) * (y * 5.0)",
    "root_of_square": "sqrt((x - y) * (x - y))",
    "branchless_abs": "(i ^ (i >> 31)) - (i >> 31)",
    "sign_mask": "where(s < 0, t, 0)",
    "both_negative": "i < 0 and j < 0",
    "range_check": "s >= 0 and s < 50",
    "times_power": "i * 8",
    "modulo_power": "i % 16",
    "move_one_bit": "where(a & 2 != 0, uint8(16), uint8(0))",
    "low_bit_of_product": "i * 24 & 5",
    "clear_high_bits": "a << 3 >> 3",
    "sum_wraps": "a + b < a",
    "disjoint_sum": "(a << 4) + (b & 15)",
    "idle_mask": "(a << 2) & 254",
    "masked_out": "(i * 8 | j) & 5",
    "never_equal": "a | 4 == 3",
    "masked_merge": "(i & k) | (j & ~k)",
    "or_minus_and": "(i | j) - (i & j)",
    "narrow_arithmetic": "int8(int32(s) * int32(t))",
    "compare_narrow": "int64(i) < int64(j)",
    "narrow_literal": "int32(s >> 6) == -2",
    "cut_and_extend": "uint32(uint8(w))",
}
# The prices of a machine on which each rule pays.
COSTS = {"add": 5, "sub": 5, "mul": 6, "mod": 9, "where": 9, "and": 9}
COSTS |= {"invert": 3, "bit_xor": 1, "bit_and": 1, "bit_or": 1, "rshift": 1, "rsqrt": 4}

NUMPY = vars(np) | {"update_slice": lambda old, new, starts, steps: new}


@cache
def example():
    return {rule.name: rule for rule in eqsat.load_rules(PATH)}


def inputs(rng):
    values = {name: rng.uniform(0.5, 2, shape) for name, shape in SHAPES.items()}
    values["S"], values["L"] = values["S"] + values["S"].T, np.tril(values["L"])
    for name, dtype in INTEGERS.items():
        limits = np.iinfo(dtype)
        values[name] = rng.integers(limits.min, limits.max, dtype=dtype, endpoint=True)
    return values | {"n": int(rng.integers(-99, 99))}


def test_there_is_a_term_for_each_of_the_sixty_rules():
    assert list(example()) == list(TERMS)
    assert len(TERMS) == 60


@pytest.mark.parametrize("name", TERMS)
def test_a_rule_fires_and_keeps_the_value(name):
    rule, text = example()[name], TERMS[name]
    alone = RuleSet([rule], {}, is_trusted=True)  # `make prove` checks them.
    options = {"assume": ASSUME, "fastmath": rule.domain.fastmath, "costs": COSTS}
    report = eqsat.explain(text, vars=VARS, rules=alone, builtin_rules=False, **options)
    assert name in [step.rule for step in report.steps]
    rng = np.random.default_rng(0)
    for _ in range(12):
        values = inputs(rng)
        with np.errstate(over="ignore"):
            expected = eval(text, NUMPY | values)
        used = {each: values[each] for each in report.result.vars}
        np.testing.assert_allclose(eqsat.evaluate(report.result, used), expected, rtol=1e-12)
