"""Reasoning about quotients whose divisor is not a number."""

from eqsat import polynomial as poly
from eqsat.arith.intervals import INF, End
from eqsat.arith.oracle import Oracle
from eqsat.arith.terms import Polynomial, Term

QUOTIENTS = frozenset(["floordiv", "trunc_div"])
_MAX_TERMS_GAINED = 8


def largest_quotient(dividend: Term, divisor: Term, analysis: Oracle) -> End:
    """Find a number `k` with `dividend < (k + 1) * divisor`, as `i < 16 * n` gives for `n`."""
    if not dividend.support & analysis.related_support or analysis.bounds(divisor)[0] < 0:
        return INF
    lead = max(divisor.polynomial, key=poly.monomial_order)
    for atom in dividend.args if dividend.op == "sum" else [dividend]:
        for fact in analysis.inequalities.about(dividend.polynomial | divisor.polynomial, atom):
            ours, theirs = dividend.polynomial.get((atom,), 0), -fact.get((atom,), 0)
            if ours > 0 < theirs and fact.get(lead, 0) > 0 < divisor.polynomial[lead]:
                count = -(-fact[lead] * ours // (theirs * divisor.polynomial[lead]))
                room = poly.add(poly.scaled(divisor.polynomial, count), dividend.polynomial, -1)
                if analysis.is_at_least(room, 1):
                    return count - 1
    return INF


def without_quotient(
    polynomial: Polynomial, least: int, analysis: Oracle
) -> tuple[Polynomial, int]:
    """Multiply a claim about a quotient by its divisor: `i // n < m` says that `i < n * m`."""
    for monomial, sign in polynomial.items():
        if len(monomial) == 1 and abs(sign) == 1 and monomial[0].op in QUOTIENTS:
            (quotient,), (dividend, divisor) = monomial, monomial[0].args
            is_floor = quotient.op == "floordiv" or analysis.bounds(dividend)[0] >= 0
            if divisor.value is None and is_floor and analysis.bounds(divisor)[0] >= 0:
                rest = poly.add(polynomial, quotient.polynomial, -sign)
                room = poly.multiply(poly.shifted(rest, (sign < 0) - least), divisor.polynomial)
                if len(room) <= len(polynomial) + _MAX_TERMS_GAINED:
                    return poly.add_into(room, dividend.polynomial, sign), int(sign < 0)
    return polynomial, least
