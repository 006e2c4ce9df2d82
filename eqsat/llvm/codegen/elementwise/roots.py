"""Roots other than the square root instruction."""

import math

from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.exponential import exp2
from eqsat.llvm.codegen.elementwise.extended import exact_product
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    fabs,
    mul_add,
    select,
    sqrt,
    times_sign,
)
from eqsat.llvm.codegen.elementwise.logarithm import log2


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def cbrt(x: Value) -> Value:
    """An estimate from the logarithm, then a step of Newton's method. Exact on perfect cubes."""
    a = fabs(x)
    estimate = exp2(log2(a) * (1 / 3))
    square, square_low = exact_product(estimate, estimate)
    # a / estimate² - estimate, corrected for the rounding of the square.
    quotient = a / square
    gap = (quotient - estimate) - estimate * (square_low / square)
    root = times_sign(mul_add(gap, 1 / 3, estimate), x)
    return select(a.eq(0) | a.eq(math.inf), x, root)


def hypot(x: Value, y: Value) -> Value:
    a, b = fabs(x), fabs(y)
    bias = FORMATS[x.dtype].bias
    total = a + b
    # A power of two moves the operands to where their squares neither overflow nor vanish.
    large, small = total > 2.0 ** (bias // 3), total < 2.0 ** -(bias // 3)
    step = 2.0 ** (3 * bias // 4)
    scale = select(large, 1 / step, select(small, x.like(step), 1))
    unscale = select(large, step, select(small, x.like(1 / step), 1))
    u, v = a * scale, b * scale
    length = sqrt(mul_add(u, u, v * v)) * unscale
    return select(a.eq(math.inf) | b.eq(math.inf), math.inf, length)
