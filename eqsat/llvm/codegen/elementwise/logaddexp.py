"""The logarithm of a sum of powers of e, or with `binary`, of two."""

import math
from collections.abc import Sequence
from functools import partial

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import Values, map_lanes_out_of_line, rarely, repeat
from eqsat.llvm.codegen.elementwise.exponential import LN2, exp_of_sum
from eqsat.llvm.codegen.elementwise.extended import exact_product, exact_sum, split_constant
from eqsat.llvm.codegen.elementwise.floats import ldexp
from eqsat.llvm.codegen.elementwise.instructions import (
    at_least,
    convert,
    fabs,
    from_float64,
    intrinsic,
    mul_add,
    select,
    signed_bits,
    to_float64,
)
from eqsat.llvm.codegen.elementwise.logarithm import log1p_parts, unsigned_log1p
from eqsat.llvm.codegen.elementwise.wide_integers import Wide

# A result below this share of the logarithm added to `larger` has lost too many bits.
_CANCELLED = {DType.FLOAT32: 2.0**-24, DType.FLOAT64: 0.75}

# Fixed point for those results: unsigned, and below 64.
_BITS, _POINT = 192, 186
_FIXED_LN2 = round(coefficients.LN2 * 2**_POINT)
_TERMS, _TERMS_IF_SHALLOW, _SHALLOW = 48, 23, 2.0**-10
_INVERSE_FACTORIALS = b"".join(
    (2**_POINT // math.factorial(k + 1)).to_bytes(_BITS // 8, "little") for k in range(_TERMS)
)


def fast_logaddexp(x: Value, y: Value, *, binary: bool) -> Value:
    """NumPy's formula, whose error is a few ULP of the larger of the operands and the result."""
    return _add_logarithm(*_ordered(x, y), binary)


def logaddexp(x: Value, y: Value, *, binary: bool) -> Value:
    larger, smaller = _ordered(to_float64(x), to_float64(y))
    usual = _add_logarithm(larger, smaller, binary)

    def cancels(larger: Value, usual: Value) -> Value:
        return fabs(usual) < (usual - larger) * _CANCELLED[x.dtype]

    def repair_lane(larger: Value, smaller: Value, usual: Value) -> Values:
        repair = partial(_near_zero, larger, smaller, usual, binary)
        return rarely(cancels(larger, usual), [usual], repair)

    name = f"logaddexp{2 if binary else ''}.{x.dtype}"
    repair = partial(
        map_lanes_out_of_line, name, repair_lane, [larger, smaller, usual], [usual.dtype]
    )
    return from_float64(rarely(cancels(larger, usual), [usual], repair)[0], x.dtype)


def _ordered(x: Value, y: Value) -> tuple[Value, Value]:
    swap = x < y
    return select(swap, y, x), select(swap, x, y)


def _add_logarithm(larger: Value, smaller: Value, binary: bool) -> Value:
    gap, gap_low = exact_sum(smaller, -larger)
    if binary:
        ln2, ln2_low = split_constant(coefficients.LN2, gap.dtype)
        high, low = exact_product(gap, gap.like(ln2))
        ratio = exp_of_sum(high, mul_add(gap, ln2_low, mul_add(gap_low, ln2, low)))
        k, rest = log1p_parts(ratio)
        total = larger + mul_add(rest, 1 / LN2, k)
    else:
        total = larger + unsigned_log1p(exp_of_sum(gap, gap_low))
    # Equal infinities have no gap.
    return select(larger.eq(smaller), larger + (1 if binary else LN2), total)


def _near_zero(larger: Value, smaller: Value, estimate: Value, binary: bool) -> Values:
    """log1p(exp(smaller) + expm1(larger)) for scalars, with the sum taken in fixed point.

    Here `larger` is negative and the two terms are alike in size, about 2^n.
    """
    # Despite rounding, n ln 2 must not fall below `smaller`, since r has no sign.
    n = intrinsic("ceil", smaller if binary else smaller * (1 / LN2) + 0.01)
    exponent = convert("fptosi", n, DType.INT64)
    # The magnitudes of `larger`, of `larger` / 2^n and of `smaller` - n ln 2.
    a, scaled = _fixed(-larger), _fixed(ldexp(-larger, -exponent))
    if binary:
        r = _fixed(-smaller) - _fixed(-n)
        a, scaled, r = (_times(x, x.like(_FIXED_LN2)) for x in (a, scaled, r))
    else:
        r = _fixed(-smaller) + Wide.of(exponent, _BITS) * _FIXED_LN2
    terms = select(fabs(estimate) < larger * -_SHALLOW, exponent.like(_TERMS), _TERMS_IF_SHALLOW)
    decay_a, decay_r = _decay_series([a, r], terms)
    total = r.like(2**_POINT) - _times(r, decay_r) - _times(scaled, decay_a)
    result = unsigned_log1p(ldexp(total.to_float64(-_POINT), exponent))
    # Two halves make the only sum that is exactly one.
    return [select(larger.eq(-1) & smaller.eq(-1), 0, result * (1 / LN2)) if binary else result]


def _fixed(x: Value) -> Wide:
    """A float64 below 2048, without its sign and modulo 64."""
    bits = signed_bits(x)
    mantissa = Wide.of(bits & (2**52 - 1) | 2**52, _BITS + 64)
    shift = at_least((bits >> 52 & 0x7FF) + (_POINT + 64 - 1075), 0)
    return (mantissa << Wide.of(shift, _BITS + 64) >> 64).resize(_BITS)


def _times(x: Wide, y: Wide) -> Wide:
    return (x.resize(2 * _BITS) * y.resize(2 * _BITS) >> _POINT).resize(_BITS)


def _decay_series(points: Sequence[Wide], terms: Value) -> list[Wide]:
    """(1 - exp(-x)) / x at each point below 2, by Taylor's series."""
    builder = terms.builder
    slots = [f"%{builder.label('total')}" for _ in points]
    for slot in slots:
        builder.entry_line(f"{slot} = alloca i{_BITS}")
        builder.line(f"store i{_BITS} 0, ptr {slot}")
    totals: list[Wide] = []

    def step(remaining: Value) -> tuple[Values, Value]:
        k = remaining - 1
        coefficient = Wide.load("maths.factorials", _INVERSE_FACTORIALS, k * (_BITS // 8), _BITS)
        for x, slot in zip(points, slots, strict=True):
            total = Wide(builder, builder.assign(f"load i{_BITS}, ptr {slot}"), _BITS)
            totals.append(coefficient - _times(x, total))
            builder.line(f"store i{_BITS} {totals[-1].ref}, ptr {slot}")
        return [k], k > 0

    repeat([terms], step)
    return totals
