"""Powers of floats."""

import math
import operator
from functools import partial

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value, rounded
from eqsat.llvm.codegen.elementwise.control import rarely
from eqsat.llvm.codegen.elementwise.exponential import (
    LN2,
    exp_of_sum,
    nearest_integer,
    power_of_two,
)
from eqsat.llvm.codegen.elementwise.extended import exact_product
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    Product,
    clamp,
    fabs,
    from_float64,
    intrinsic,
    is_nan,
    mul_add,
    polynomial,
    relaxed,
    repeated_product,
    select,
    sign_is_set,
    sqrt,
    to_float64,
)
from eqsat.llvm.codegen.elementwise.logarithm import (
    decompose,
    extended_log,
    is_not_positive_normal,
    log_near_one,
)

# Each factor adds up to one ULP, so these are the largest literal exponents multiplied out.
_LARGEST_INTEGER_EXPONENT = 16
_LARGEST_HALF_EXPONENT = 2.5
_LARGEST_FASTMATH_EXPONENT = 32


def power(x: Value, y: Value) -> Value:
    n = _literal_exponent(y)
    if n == 0.5:
        return sqrt(x)  # As NumPy does, though C's pow differs at -0.0 and -inf.
    if n.is_integer() and abs(n) <= _LARGEST_INTEGER_EXPONENT:
        return _literal_power(x, n)
    if (2 * n).is_integer() and abs(n) <= _LARGEST_HALF_EXPONENT:
        return _literal_power(select(x.eq(-math.inf), math.inf, x + 0.0), n)
    return _general_power(x, y)


def fast_power(x: Value, y: Value) -> Value:
    n = _literal_exponent(y)
    if (2 * n).is_integer() and abs(n) <= _LARGEST_FASTMATH_EXPONENT:
        product = _multiply_out(x, x, abs(n), partial(relaxed, "fmul"))
        return 1 / product if n < 0 else product
    return _general_power(x, y)


def _literal_exponent(y: Value) -> float:
    return math.nan if y.constant is None else rounded(y.constant, y.dtype)


def _multiply_out(x: Value, radicand: Value, n: float, multiply: Product = operator.mul) -> Value:
    """x ** floor(n), times the root of `radicand` if n ends in a half."""
    if n == 0.5:
        return sqrt(radicand)
    product = repeated_product(x, int(n), multiply)
    return product if n.is_integer() else multiply(product, sqrt(radicand))


def _literal_power(x: Value, n: float) -> Value:
    if n >= -1:
        product = _multiply_out(x, x, abs(n))
        return 1 / product if n < 0 else product
    # Scaled towards one, the divisor stays a normal number wherever the quotient has a value.
    factors = int(-n)
    shift = math.ceil((FORMATS[x.dtype].fraction_bits + 4) / factors)
    large = fabs(x) > 1
    scale = select(large, x.like(2.0**-shift), 2.0**shift)
    dividend = select(large, x.like(2.0 ** (-shift * factors)), 2.0 ** (shift * factors))
    return dividend / _multiply_out(x * scale, x, -n)


def _general_power(x: Value, y: Value) -> Value:
    positive_power = _float32_power if x.dtype == DType.FLOAT32 else _float64_power
    usual = positive_power(fabs(x), y)
    unusual = is_not_positive_normal(x) | is_nan(usual)
    return rarely(unusual, [usual], lambda: [_special_cases(x, y, usual)])[0]


def _float32_power(x: Value, y: Value) -> Value:
    """In float64, where short polynomials leave all 24 bits right."""
    k, mantissa = decompose(x)
    near_one = log_near_one(to_float64(mantissa - 1), coefficients.LOG_SHORT[DType.FLOAT64])
    exponent = clamp(mul_add(near_one, 1 / LN2, to_float64(k)) * to_float64(y), -300, 300)
    n, field = nearest_integer(exponent, 1, FORMATS[DType.FLOAT64].bias)
    reduced = polynomial(exponent - n, (1, *coefficients.EXP2[x.dtype]))
    return from_float64(reduced * power_of_two(field, reduced), x.dtype)


def _float64_power(x: Value, y: Value) -> Value:
    log_high, log_low = extended_log(x)
    high, low = exact_product(log_high, y)
    return exp_of_sum(high, mul_add(log_low, y, low))


def _special_cases(x: Value, y: Value, magnitude: Value) -> Value:
    """C's rules for pow, given |x| ** y for the finite x that are not zero."""
    a = fabs(x)
    extreme = a.eq(0) | a.eq(math.inf)
    limit = select(is_nan(y), y, select(a.eq(0) ^ (y < 0), x.like(0), math.inf))
    magnitude = select(extreme, limit, magnitude)
    magnitude = select(a.eq(1) & fabs(y).eq(math.inf), 1, magnitude)
    whole = intrinsic("trunc", y).eq(y)
    half = y * 0.5
    odd = whole & intrinsic("trunc", half).ne(half)
    signed = select(odd & sign_is_set(x), -magnitude, magnitude)
    signed = select((x < 0) & ~extreme & ~whole, math.nan, signed)
    return select(y.eq(0) | x.eq(1), 1, signed)
