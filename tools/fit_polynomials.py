"""Fit the polynomials behind the inline maths functions, and write coefficients.py.

    python tools/fit_polynomials.py > eqsat/llvm/codegen/elementwise/coefficients.py

Each fit is a weighted minimax approximation, found by the Remez exchange on a grid. The weight
turns an error of the polynomial into the relative error of the function that it serves.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf

mp.prec = 210

GRID_POINTS = 500
MAX_EXCHANGES = 30
# Rounding these leading coefficients one at a time lets the later ones make up for it.
ROUNDED_FIRST = 3
# Enough to reduce the largest float64.
TWO_OVER_PI_BITS = 1216


class Fit(NamedTuple):
    name: str
    form: str
    interval: tuple[float, float]
    # Maps t to the value that P(t) should have, and the weight of an error there.
    goal: Callable[[mpf], tuple[mpf, mpf]]
    terms: dict[str, int]


def after_linear_term(function: Callable[[mpf], mpf]) -> Callable[[mpf], tuple[mpf, mpf]]:
    """The goal for an odd function written as x + x³ P(x²)."""

    def goal(square: mpf) -> tuple[mpf, mpf]:
        x = mp.sqrt(square)
        exact = function(x)
        return (exact - x) / x**3, x**3 / exact

    return goal


def exp_goal(r: mpf) -> tuple[mpf, mpf]:
    return mp.expm1(r) / r, abs(r) / mp.exp(r)


def exp2_goal(r: mpf) -> tuple[mpf, mpf]:
    return (2**r - 1) / r, abs(r) / 2**r


def expm1_goal(r: mpf) -> tuple[mpf, mpf]:
    return (mp.expm1(r) - r) / r**2, r**2 / abs(mp.expm1(r))


def cos_goal(square: mpf) -> tuple[mpf, mpf]:
    exact = mp.cos(mp.sqrt(square))
    return (exact - 1) / square, square / exact


def log_goal(square: mpf) -> tuple[mpf, mpf]:
    s = mp.sqrt(square)
    return 2 * (mp.atanh(s) - s) / s**3, square / 2


def log_tail_goal(square: mpf) -> tuple[mpf, mpf]:
    s = mp.sqrt(square)
    return 2 * (mp.atanh(s) - s - s**3 / 3) / s**5, square**2 / 2


def erf_small_goal(square: mpf) -> tuple[mpf, mpf]:
    x = mp.sqrt(square)
    return mp.erf(x) / x - 1, x / mp.erf(x)


def erf_large_goal(t: mpf) -> tuple[mpf, mpf]:
    # The floor on the weight keeps the polynomial tame where erfc is below one ULP of erf.
    return mp.log(mp.erfc(1 + t)), max(mp.erfc(1 + t), mpf("1e-14"))


def erfc_goal(centred: mpf) -> tuple[mpf, mpf]:
    t = centred + 0.5
    x = 3 * t / (1 - t)
    scaled = (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)
    return (scaled - 1) / t, t / scaled


def terms(float32: int, float64: int) -> dict[str, int]:
    return {"float32": float32, "float64": float64}


# Each interval is a little wider than in exact arithmetic, since range reduction rounds.
HALF_LN2 = (-0.3467, 0.3467)
HALF = (-0.5, 0.5)
LOG_SQUARES = (0, 0.02944)
TANH_SQUARES = (0, 0.1734**2)
OCTANT_SQUARES = (0, 0.79**2)
SIN, TANH = after_linear_term(mp.sin), after_linear_term(mp.tanh)
ARCSIN, ARCTAN = after_linear_term(mp.asin), after_linear_term(mp.atan)
ERFC_FORM = "(1 + 2x) exp(x²) erfc(x) = 1 + t P(t - 1/2), where t = x / (x + 3)"

FITS = [
    Fit("EXP", "exp(r) = 1 + r P(r)", HALF_LN2, exp_goal, terms(6, 11)),
    Fit("EXP_FAST", "exp(r) = 1 + r P(r)", HALF_LN2, exp_goal, terms(5, 10)),
    Fit("EXP2", "2^r = 1 + r P(r)", HALF, exp2_goal, terms(6, 11)),
    Fit("EXPM1", "expm1(r) = r + r² P(r)", HALF_LN2, expm1_goal, terms(5, 10)),
    Fit("TANH", "tanh(r) = r + r³ P(r²)", TANH_SQUARES, TANH, terms(3, 6)),
    Fit("TANH_FAST", "tanh(r) = r + r³ P(r²)", TANH_SQUARES, TANH, terms(2, 6)),
    Fit("LOG", "2 arctanh(s) = 2s + s³ P(s²)", LOG_SQUARES, log_goal, terms(3, 7)),
    Fit("LOG_SHORT", "2 arctanh(s) = 2s + s³ P(s²)", LOG_SQUARES, log_goal, {"float64": 4}),
    Fit(
        "LOG_TAIL",
        "2 arctanh(s) = 2s + 2s³/3 + s⁵ P(s²)",
        LOG_SQUARES,
        log_tail_goal,
        {"float64": 8},
    ),
    Fit("SIN", "sin(r) = r + r³ P(r²)", OCTANT_SQUARES, SIN, terms(3, 6)),
    Fit("COS", "cos(r) = 1 + r² P(r²)", OCTANT_SQUARES, cos_goal, terms(4, 7)),
    Fit("SIN_WIDE", "sin(r) = r + r³ P(r²)", (0, 1.575**2), SIN, terms(4, 8)),
    Fit("ARCSIN", "arcsin(x) = x + x³ P(x²)", (0, 0.25), ARCSIN, terms(5, 12)),
    Fit("ARCTAN", "arctan(x) = x + x³ P(x²)", (0, 0.25), ARCTAN, terms(5, 12)),
    Fit("ERF_SMALL", "erf(x) = x + x P(x²)", (0, 1), erf_small_goal, terms(7, 12)),
    Fit("ERF_LARGE", "erf(1 + t) = 1 - exp(P(t))", (0, 3), erf_large_goal, {"float32": 7}),
    Fit("ERF_LARGE", "erf(1 + t) = 1 - exp(P(t))", (0, 5), erf_large_goal, {"float64": 17}),
    Fit("ERFC", ERFC_FORM, (-0.5, 0.272), erfc_goal, {"float32": 11}),
    Fit("ERFC", ERFC_FORM, (-0.5, 0.402), erfc_goal, {"float64": 24}),
]


def chebyshev_grid(low: float, high: float) -> list[mpf]:
    """Points that crowd towards both ends, but miss the ends and the middle."""
    cosines = (mp.cospi((i + mpf(0.5)) / GRID_POINTS) for i in range(GRID_POINTS))
    return [(mpf(low) + high - (mpf(high) - low) * cosine) / 2 for cosine in cosines]


def alternating_peaks(errors: Sequence[mpf], count: int) -> list[int]:
    """The places of `count` large errors whose signs alternate."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        sizes = [abs(errors[i]) for i in peaks]
        smallest = sizes.index(min(sizes))
        if len(peaks) == count + 1 or smallest in (0, len(peaks) - 1):
            peaks.pop(0 if sizes[0] < sizes[-1] else -1)
        else:
            first = smallest - 1 if sizes[smallest - 1] < sizes[smallest + 1] else smallest
            del peaks[first : first + 2]
    return peaks


def remez(
    grid: Sequence[mpf], values: Sequence[mpf], weights: Sequence[mpf], count: int
) -> tuple[list[mpf], mpf]:
    """The best `count` coefficients, lowest power first, and their worst weighted error."""
    # An uneven start, because a symmetric one can make the first system singular.
    peaks = [(3 * i + 1) * len(grid) // (3 * count + 3) for i in range(count + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [grid[i] ** power for power in range(count)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(peaks)
        ]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in peaks])
        errors = [
            weight * (value - mp.polyval(coefficients[::-1], t))
            for t, value, weight in zip(grid, values, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return coefficients, worst
        peaks = alternating_peaks(errors, count + 1)
    raise ArithmeticError("the exchange did not converge")


def solve(fit: Fit, dtype: str) -> tuple[list[float], float]:
    """Coefficients that `dtype` holds exactly, and the error that they leave."""
    grid = chebyshev_grid(*fit.interval)
    goals = [fit.goal(t) for t in grid]
    values, weights = zip(*goals, strict=True)
    count = fit.terms[dtype]
    fixed: list[float] = []
    while True:
        free, _ = remez(grid, values, weights, count - len(fixed))
        free = [float(np.dtype(dtype).type(coefficient)) for coefficient in free]
        if len(fixed) == ROUNDED_FIRST or len(free) == 1:
            break
        fixed.append(free[0])
        values = [(value - free[0]) / t for t, value in zip(grid, values, strict=True)]
        weights = [weight * abs(t) for t, weight in zip(grid, weights, strict=True)]
    coefficients = fixed + free
    error = max(
        abs(weight * (value - mp.polyval(coefficients[::-1], t)))
        for t, (value, weight) in zip(grid, goals, strict=True)
    )
    return coefficients, float(error)


def constant_lines() -> Iterator[str]:
    yield "\nfrom fractions import Fraction\n"
    for name, constant in [("PI", mp.pi), ("LN2", mp.ln2), ("LN10", mp.ln10)]:
        yield f'{name} = Fraction("{mp.nstr(+constant, 60)}")'
    with mp.workprec(2 * TWO_OVER_PI_BITS):
        digits = f"{int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_BITS)):x}"
    yield "\n# The binary fraction 2/π, most significant byte first."
    yield "TWO_OVER_PI = bytes.fromhex("
    yield from (f'    "{line}"' for line in textwrap.wrap(digits, 76))
    yield ")"


def module_lines() -> Iterator[str]:
    yield '"""Constants and polynomials, lowest power first, from tools/fit_polynomials.py."""'
    yield from constant_lines()
    for (name, form), fits in groupby(FITS, key=lambda fit: (fit.name, fit.form)):
        yield f"\n# {form}\n{name} = {{"
        for fit in fits:
            for dtype in fit.terms:
                coefficients, error = solve(fit, dtype)
                low, high = fit.interval
                yield f"    # Relative error {error:.1e} on [{low:.4g}, {high:.4g}]."
                yield f'    "{dtype}": ('
                yield from (f"        {coefficient!r}," for coefficient in coefficients)
                yield "    ),"
        yield "}"


if __name__ == "__main__":
    print("\n".join(module_lines()))
