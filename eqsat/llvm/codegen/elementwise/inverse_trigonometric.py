"""arcsin, arccos and arctan, each reduced to an argument of at most 1/2."""

import math

from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import rarely
from eqsat.llvm.codegen.elementwise.extended import split_constant
from eqsat.llvm.codegen.elementwise.instructions import (
    at_least,
    at_most,
    fabs,
    mul_add,
    odd_polynomial,
    select,
    sign_is_set,
    sqrt,
    times_sign,
)


def _reduced_arcsin(x: Value) -> tuple[Value, Value]:
    """A mask of |x| > 1/2, and arccos(|x|) / 2 there but arcsin(|x|) elsewhere."""
    a = fabs(x)
    outer = a > 0.5
    # The two candidates cross at 1/2, so a minimum picks the right one.
    half_gap = mul_add(a, -0.5, 0.5)
    square = at_most(a * a, half_gap)
    s = select(outer, sqrt(half_gap), a)
    return outer, odd_polynomial(s, square, coefficients.ARCSIN[x.dtype])


def arcsin(x: Value) -> Value:
    outer, angle = _reduced_arcsin(x)
    return times_sign(select(outer, mul_add(angle, -2, math.pi / 2), angle), x)


def arccos(x: Value) -> Value:
    outer, angle = _reduced_arcsin(x)
    signed = times_sign(angle, x)
    near_an_end = mul_add(signed, 2, select(x < 0, x.like(math.pi), 0))
    return select(outer, near_an_end, math.pi / 2 - signed)


def _first_quadrant(rise: Value, run: Value, mirrored: Value | None = None) -> Value:
    """arctan(rise / run) for operands that are not negative; π minus that where `mirrored`."""
    steep = rise > run
    small, large = at_most(rise, run), at_least(run, rise)
    diagonal = small + small > large
    t = select(diagonal, small - large, small) / select(diagonal, small + large, large)
    angle = odd_polynomial(t, t * t, coefficients.ARCTAN[t.dtype])
    eighths = select(diagonal, t.like(1), 0)
    eighths, angle = select(steep, 2 - eighths, eighths), select(steep, -angle, angle)
    if mirrored is not None:
        eighths, angle = select(mirrored, 4 - eighths, eighths), select(mirrored, -angle, angle)
    high, low = split_constant(coefficients.PI / 4, t.dtype, spare_bits=2)
    return mul_add(eighths, high, mul_add(eighths, low, angle))


def arctan(x: Value) -> Value:
    return times_sign(_first_quadrant(fabs(x), x.like(1)), x)


def arctan2(y: Value, x: Value) -> Value:
    rise, run = fabs(y), fabs(x)

    def tame() -> list[Value]:
        """A pair with the same angle, whose sum is finite and not zero."""
        both_infinite = rise.eq(math.inf) & run.eq(math.inf)
        total = rise + run
        scale = select(total.eq(math.inf) & (at_most(rise, run) > 1), x.like(0.5), 1)
        return [
            select(both_infinite, 1, rise * scale),
            select(both_infinite | total.eq(0), 1, run * scale),
        ]

    total = rise + run
    rise, run = rarely(total.eq(0) | total.eq(math.inf), [rise, run], tame)
    return times_sign(_first_quadrant(rise, run, mirrored=sign_is_set(x)), y)
