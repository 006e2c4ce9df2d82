"""erf and erfc."""

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.exponential import exp_of_sum, power_of_two, reduce_by_ln2
from eqsat.llvm.codegen.elementwise.extended import exact_product
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    at_most,
    fabs,
    mul_add,
    polynomial,
    select,
    times_sign,
)

# The ends of the fitted intervals: from there erf rounds to one, and erfc to zero.
_ERF_SATURATES = {DType.FLOAT32: 4, DType.FLOAT64: 6}
_ERFC_VANISHES = {DType.FLOAT32: 10.15, DType.FLOAT64: 27.5}


def erf(x: Value) -> Value:
    a = at_most(fabs(x), _ERF_SATURATES[x.dtype])
    inner = mul_add(a, polynomial(a * a, coefficients.ERF_SMALL[x.dtype]), a)
    log_of_erfc = polynomial(a - 1, coefficients.ERF_LARGE[x.dtype])
    r, field = reduce_by_ln2(log_of_erfc, FORMATS[x.dtype].bias)
    reduced = polynomial(r, (1, *coefficients.EXP_FAST[x.dtype]))
    outer = mul_add(-reduced, power_of_two(field, x), 1)
    return times_sign(select(a > 1, outer, inner), x)


def erfc(x: Value) -> Value:
    a = at_most(fabs(x), _ERFC_VANISHES[x.dtype])
    t = a / (a + 3)
    excess = t * polynomial(t - 0.5, coefficients.ERFC[x.dtype])
    square, square_low = exact_product(a, a)
    tail = exp_of_sum(-square, -square_low, excess) / mul_add(a, 2, 1)
    return select(x < 0, 2 - tail, tail)
