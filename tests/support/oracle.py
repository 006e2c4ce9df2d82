"""Random expressions as text, and their values by Python and NumPy themselves.

Nothing here uses eqsat: the text is evaluated with `eval`.
"""

import math

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["index", "bool", *INTEGERS, *FLOATS]
NAMES = ("x", "y", "z")


def numpy_type(dtype):
    return ml_dtypes.bfloat16 if dtype == "bfloat16" else np.dtype(dtype).type


def edge_values(dtype):
    if dtype == "index":
        return [0, 1, -1, 2, -2, 3, 7, -7, 8, -8, 63, 64, 100, -129, 1000]
    if dtype == "bool":
        return [False, True]
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        near = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, info.bits, 100, info.max - 1]
        return [value for value in [*near, info.max] if value >= info.min]
    info = ml_dtypes.finfo(numpy_type(dtype))
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.1,
        0.5,
        1,
        1.5,
        2.5,
        3,
        77,
        info.max,
        math.inf,
    ]
    return [math.nan, *(sign * float(size) for size in sizes for sign in (1, -1))]


def _literals(dtype):
    if dtype in FLOATS:
        return ["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.5", "3.0", "0.1", "1", "2"]
    signed = [] if dtype.startswith("u") else ["-1", "-3"]
    return ["0", "1", "2", "3", "4", "7", "8", "12", "64", *signed]


def _templates(dtype):
    """Forms whose every `{0}` has the dtype; `{1}` may also be a literal, and `{2}` is another."""
    if dtype == "bool":
        return ["{0} and {2}", "{0} or {2}", "not {0}", "{0} == {2}", "{0} != {2}", "{0} ^ {2}"]
    common = ["{0} + {1}", "{0} - {1}", "{1} - {0}", "{0} * {1}", "-{0}", "abs({0})"]
    common += ["{0} // {1}", "{0} % {1}", "trunc_mod({0}, {1})", "min({0}, {1})", "max({0}, {1})"]
    common += [f"{{0}} if {{2}} {test} {{1}} else {{2}}" for test in ("<", "<=", "==", "!=", ">")]
    if dtype in FLOATS:
        exact = ["sqrt({0})", "floor({0})", "ceil({0})", "trunc({0})", "round({0})"]
        return [*common, *exact, "{0} / {1}", "{1} / {0}"]
    common += ["{0} & {1}", "{0} | {1}", "{0} ^ {1}", "~{0}", "{0} // {1} * {1} + {0} % {1}"]
    if dtype == "index":
        return [*common, "trunc_div({0}, {1})", "{0} << 2", "{0} >> 1", "{0} * 8 + {1}"]
    return [*common, "{0} << {1}", "{0} >> {1}"]


def texts(dtype):
    """A strategy for the text of an expression of `dtype` in x, y and z."""
    literals = st.sampled_from(_literals(dtype))

    def grow(smaller):
        parts = st.tuples(smaller, smaller | literals, smaller)
        return st.builds(
            lambda form, operands: form.format(*(f"({operand})" for operand in operands)),
            st.sampled_from(_templates(dtype)),
            parts,
        )

    return grow(st.recursive(st.sampled_from(NAMES), grow, max_leaves=6))


def points(dtype, count, seed):
    """Return `count` assignments of edge values."""
    rng, edges = np.random.default_rng(seed), edge_values(dtype)
    kind = {"index": int, "bool": bool}.get(dtype) or numpy_type(dtype)
    return [{name: kind(edges[rng.integers(len(edges))]) for name in NAMES} for _ in range(count)]


class UnspecifiedError(Exception):
    """The expression may have either of two values here."""


def _extreme(choose):
    def extreme(left, right):
        if left == 0 == right and math.copysign(1, left) != math.copysign(1, right):
            raise UnspecifiedError
        return choose(left, right)

    return extreme


def _trunc_div(dividend, divisor):
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


_PYTHON = {"trunc_div": _trunc_div, "trunc_mod": lambda a, b: a - b * _trunc_div(a, b)}
_NUMPY = {
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc")},
    "round": np.rint,
    "trunc_mod": np.fmod,
    "min": _extreme(np.minimum),
    "max": _extreme(np.maximum),
}


def expected(text, dtype, point):
    """Return the value of the text, or None where it has none or more than one."""
    try:
        with np.errstate(all="ignore"):
            return eval(text, (_PYTHON if dtype == "index" else _NUMPY) | point)
    except (ZeroDivisionError, UnspecifiedError):
        return None


def same(actual, wanted):
    """Whether two scalars have the same type and bits, NaN's payload aside."""
    if type(actual) is not type(wanted):
        return False
    if isinstance(wanted, int):
        return actual == wanted
    return actual.tobytes() == wanted.tobytes() or (actual != actual and wanted != wanted)
