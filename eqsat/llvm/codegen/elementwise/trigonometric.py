"""sin, cos and tan, from x = n π/2 + r."""

import math

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import Values, map_lanes_out_of_line, rarely
from eqsat.llvm.codegen.elementwise.exponential import nearest_integer
from eqsat.llvm.codegen.elementwise.extended import (
    exact_product,
    exact_sum,
    ordered_sum,
    split_constant,
)
from eqsat.llvm.codegen.elementwise.huge_angles import reduce_huge_angle
from eqsat.llvm.codegen.elementwise.instructions import (
    clamp,
    fabs,
    flip_sign,
    mul_add,
    odd_polynomial,
    polynomial,
    select,
    signed_bits,
    times_sign,
)

# By dtype and whether there is FMA: the bits of the largest angle that subtracting multiples of
# the parts of π/2 reduces accurately, and the number of parts.
_REDUCTIONS = {
    (DType.FLOAT32, True): (16, 3),
    (DType.FLOAT64, True): (36, 3),
    (DType.FLOAT32, False): (13, 5),
    (DType.FLOAT64, False): (20, 4),
}


def _half_pi_parts(x: Value) -> tuple[float, ...]:
    has_fma = x.builder.target.has_fma
    bits, parts = _REDUCTIONS[x.dtype, has_fma]
    return split_constant(coefficients.PI / 2, x.dtype, parts, 0 if has_fma else bits)


def _is_huge(x: Value) -> Value:
    bits, _ = _REDUCTIONS[x.dtype, x.builder.target.has_fma]
    return fabs(x) > 2.0**bits


def _subtract_quarter_turns(x: Value, n: Value) -> Value:
    for part in _half_pi_parts(x):
        x = mul_add(n, -part, x)
    return x


def _reduce_if_huge(x: Value, r: Value, quadrant: Value) -> Values:
    def repair(x: Value, *usual: Value) -> Values:
        huge = _is_huge(x)
        return [select(huge, *pair) for pair in zip(reduce_huge_angle(x), usual, strict=True)]

    return map_lanes_out_of_line(
        "quarter_turns", repair, [x, r, quadrant], [r.dtype, quadrant.dtype]
    )


def _reduce(x: Value) -> Values:
    """r with |r| <= π/4, and an integer whose low bits are n."""
    n, quadrant = nearest_integer(x, 2 / math.pi)
    usual = [_subtract_quarter_turns(x, n), quadrant]
    return rarely(_is_huge(x), usual, lambda: _reduce_if_huge(x, *usual))


def _sin_excess(r: Value, square: Value) -> Value:
    """sin(r) / r - 1"""
    return square * polynomial(square, coefficients.SIN[r.dtype])


def _top_bit(quadrant: Value, bit: int) -> Value:
    return quadrant << (quadrant.dtype.bits - 1 - bit)


def _sine_in_quadrant(r: Value, quadrant: Value) -> Value:
    square = r * r
    sine = mul_add(r, _sin_excess(r, square), r)
    cosine = polynomial(square, (1, *coefficients.COS[r.dtype]))
    magnitude = select(signed_bits(_top_bit(quadrant, 0)) < 0, cosine, sine)
    return flip_sign(magnitude, _top_bit(quadrant & 2, 1))


def sin(x: Value) -> Value:
    return times_sign(_sine_in_quadrant(*_reduce(fabs(x))), x)


def cos(x: Value) -> Value:
    r, quadrant = _reduce(fabs(x))
    return _sine_in_quadrant(r, quadrant + 1)


def tan(x: Value) -> Value:
    """The quotient doubles the errors of sin and cos, so this keeps what r lost in rounding."""
    angle = fabs(x)
    n, quadrant = nearest_integer(angle, 2 / math.pi)
    first, *middle, last = _half_pi_parts(x)
    r, lost = mul_add(n, -first, angle), n * -last
    for part in middle:
        product, product_low = exact_product(n, x.like(-part))
        r, sum_low = exact_sum(r, product)
        lost = lost + (sum_low + product_low)
    r, lost = ordered_sum(r, lost)
    r, quadrant, lost = rarely(
        _is_huge(angle),
        [r, quadrant, lost],
        lambda: [*_reduce_if_huge(angle, r, quadrant), select(_is_huge(angle), 0, lost)],
    )
    square = r * r
    sine = r + mul_add(r, _sin_excess(r, square), lost)
    cosine = 1 + mul_add(square, polynomial(square, coefficients.COS[x.dtype]), -r * lost)
    odd = signed_bits(_top_bit(quadrant, 0)) < 0
    return times_sign(select(odd, -cosine, sine) / select(odd, sine, cosine), x)


def _half_turns_if_huge(x: Value, usual: Value, phase: Value) -> Values:
    """An angle within ±π/2 that has the sine of x + phase π/2."""
    r, quadrant = reduce_huge_angle(x)
    quadrant = quadrant + phase
    r = select((quadrant & 1).ne(0), math.pi / 2 - fabs(r), r)
    return [select(_is_huge(x), flip_sign(r, _top_bit(quadrant & 2, 1)), usual)]


def _fast_sine(x: Value, phase: int) -> Value:
    """sin(x + phase π/2), by one polynomial on |r| <= π/2 in place of two on half that range."""
    if phase:
        half_turns, parity = nearest_integer(mul_add(x, 1 / math.pi, 0.5), 1)
        n = mul_add(half_turns, 2, -1)
    else:
        half_turns, parity = nearest_integer(x, 1 / math.pi)
        n = half_turns + half_turns
    usual = flip_sign(_subtract_quarter_turns(x, n), _top_bit(parity, 0))
    operands = [x, usual, parity.like(phase)]
    (r,) = rarely(
        _is_huge(x),
        [usual],
        lambda: map_lanes_out_of_line("half_turns", _half_turns_if_huge, operands, [x.dtype]),
    )
    return clamp(odd_polynomial(r, r * r, coefficients.SIN_WIDE[x.dtype]), -1, 1)


def fast_sin(x: Value) -> Value:
    return _fast_sine(x, 0)


def fast_cos(x: Value) -> Value:
    return _fast_sine(x, 1)
