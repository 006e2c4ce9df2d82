"""Measures the error of a maths function in units in the last place (ULP) of the exact value."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf
from support.elementwise import edge_floats, grid, random_bits


class Reference(NamedTuple):
    # In float64: it gives the special values, and finds the points worth judging exactly.
    numpy: Callable
    exact: Callable
    # Intervals to sample densely, besides floats of every magnitude.
    intervals: tuple = ((-2, 2), (-20, 20))
    arity: int = 1
    # Whether NumPy's formula loses its accuracy where the result is far smaller than the operands.
    cancels: bool = False


def _from_math(function):
    def total(x):
        try:
            return function(x)
        except (ValueError, OverflowError):
            return math.inf

    return np.vectorize(total, otypes=[float])


def _sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def _log_of_sum(base):
    def exact(x, y):
        ratio = mp.power(base, max(-abs(x - y), -2000))
        return max(x, y) + mp.log1p(ratio) / mp.log(base)

    return exact


WIDE = ((-1, 1), (-10, 10), (-105, 105), (-750, 750), (-1080, 1080))
UNIT = ((-1, 1), (0.45, 0.6), (0.999, 1))
POSITIVE = ((0.5, 2), (0, 10), (0.99, 1.01))
ANGLES = ((-2, 2), (-100, 100), (-7e4, 7e4), (-2e6, 2e6), (-1e11, 1e11))
TAILS = ((-1.2, 1.2), (-6, 6), (0, 11), (0, 28))

REFERENCES = {
    "exp": Reference(np.exp, mp.exp, WIDE),
    "exp2": Reference(np.exp2, lambda x: 2**x, WIDE),
    "expm1": Reference(np.expm1, mp.expm1, WIDE),
    "log": Reference(np.log, mp.log, POSITIVE),
    "log2": Reference(np.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": Reference(np.log10, mp.log10, POSITIVE),
    "log1p": Reference(np.log1p, mp.log1p, ((-1, 2), (-1e-3, 1e-3), (0, 100))),
    "pow": Reference(np.power, mp.power, ((0, 2), (-20, 20)), 2),
    "rsqrt": Reference(lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x), POSITIVE),
    "cbrt": Reference(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "hypot": Reference(np.hypot, mp.hypot, arity=2),
    "sin": Reference(np.sin, mp.sin, ANGLES),
    "cos": Reference(np.cos, mp.cos, ANGLES),
    "tan": Reference(np.tan, mp.tan, ANGLES),
    "arcsin": Reference(np.arcsin, mp.asin, UNIT),
    "arccos": Reference(np.arccos, mp.acos, UNIT),
    "arctan": Reference(np.arctan, mp.atan),
    "arctan2": Reference(np.arctan2, mp.atan2, arity=2),
    "sinh": Reference(np.sinh, mp.sinh, WIDE),
    "cosh": Reference(np.cosh, mp.cosh, WIDE),
    "tanh": Reference(np.tanh, mp.tanh, ((-0.6, 0.6), (-3, 3), (-20, 20))),
    "arcsinh": Reference(np.arcsinh, mp.asinh),
    "arccosh": Reference(np.arccosh, mp.acosh, ((1, 1.2), (1, 20))),
    "arctanh": Reference(np.arctanh, mp.atanh, UNIT),
    "sigmoid": Reference(_sigmoid, lambda x: 1 / (1 + mp.exp(-x)), WIDE),
    "erf": Reference(_from_math(math.erf), mp.erf, TAILS),
    "erfc": Reference(_from_math(math.erfc), mp.erfc, TAILS),
    "lgamma": Reference(_from_math(math.lgamma), lambda x: mp.re(mp.loggamma(x))),
    "logaddexp": Reference(np.logaddexp, _log_of_sum(mp.e), WIDE, 2, cancels=True),
    "logaddexp2": Reference(np.logaddexp2, _log_of_sum(2), WIDE, 2, cancels=True),
}


def sample(name, dtype, count, rng):
    """Operands: the edge values, the hard cases, and `count` random points of each kind."""
    reference = REFERENCES[name]
    arity = range(reference.arity)
    groups = [grid(*[edge_floats(dtype) for _ in arity])]
    groups.append([random_bits(rng, dtype, count) for _ in arity])
    groups += [[rng.uniform(*ends, count) for _ in arity] for ends in reference.intervals]
    with np.errstate(all="ignore"):
        groups += _hard_cases(name, dtype, count, rng)
        columns = zip(*groups, strict=True)
        return [np.concatenate([part.astype(dtype.numpy) for part in column]) for column in columns]


def _hard_cases(name, dtype, count, rng):
    if name in ("sin", "cos", "tan"):
        # The last two are the float32 and the float64 closest to a multiple of π/2.
        multiples = np.floor(2 ** rng.uniform(0, 40, count)) * (np.pi / 2)
        return [[np.append(multiples, [16367173 * 2.0**72, 6381956970095103 * 2.0**797])]]
    if name == "pow":
        # Results of every magnitude, which magnify the error of the logarithm the most.
        bases = [rng.uniform(0.6, 1.5, count), np.abs(random_bits(rng, dtype, count))]
        reach = 1.1 * math.log(np.finfo(dtype.numpy).max)
        whole = [rng.uniform(-9, 9, count), rng.integers(-40, 40, count)]
        return [whole, *([x, rng.uniform(-reach, reach, count) / np.log(x)] for x in bases)]
    if name in ("hypot", "arctan2"):
        x = random_bits(rng, dtype, count)
        return [[x, x * rng.uniform(-3, 3, count)]]
    if name in ("logaddexp", "logaddexp2"):
        # Probabilities that sum to nearly one, so that the result cancels.
        log = np.log if name == "logaddexp" else np.log2
        p, miss = 2 ** -rng.uniform(0, 60, count), 2 ** -rng.uniform(0, 60, count)
        return [[log(p), np.log1p(-p * (1 - miss)) * log(np.e)]]
    return []


class Error(NamedTuple):
    ulps: float
    operands: tuple


def worst_error(reference, operands, actual, *, judged=60, fastmath=False):
    """The largest error. A wrong special value, or a zero of the wrong sign, is infinitely wrong.

    Under fastmath only finite operands count, and results well above the subnormal range.
    """
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        wide = [x.astype(np.float64) for x in operands]
        estimate = reference.numpy(*wide)
        rounded = estimate.astype(actual.dtype)
        finite = np.all(np.isfinite(wide), axis=0) & np.isfinite(rounded)
        nonzero = np.all(wide, axis=0)  # mpmath has no negative zero.
        errors = np.abs(actual - estimate) / _unit(estimate, info)
    special = ~finite | (estimate == 0)
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    errors[special & same] = 0
    errors[np.isnan(errors) | (~finite & ~same & ~np.isfinite(rounded))] = np.inf
    if fastmath:
        errors[~finite | (np.abs(estimate) < 3 * info.smallest_normal)] = 0
    else:
        errors[(actual == 0) & (np.signbit(actual) != np.signbit(rounded))] = np.inf
    suspects = np.argsort(errors)[-judged:]
    if actual.dtype == np.float64 or reference.cancels:
        # NumPy is no judge of these. Where we agree with it, we may also share its error.
        counted = finite & nonzero & (reference.cancels | ~special)
        if fastmath:
            counted &= np.abs(estimate) >= 3 * info.smallest_normal
        suspects = np.union1d(suspects, np.flatnonzero(counted)[:: len(errors) // judged + 1])
        for i in suspects[counted[suspects]]:
            errors[i] = _exact_error(reference, [x[i] for x in wide], actual[i], info)
    worst = max(suspects, key=errors.__getitem__)
    return Error(float(errors[worst]), tuple(float(x[worst]) for x in operands))


def _unit(value, info):
    exponent = np.frexp(np.maximum(np.abs(value), info.smallest_normal))[1]
    return np.ldexp(1.0, exponent - 1 - info.nmant)


def _exact_error(reference, operands, actual, info):
    with mp.workprec(250):
        exact = reference.exact(*map(mpf, operands))
        return float(abs(mpf(float(actual)) - exact) / _unit(float(exact), info))
