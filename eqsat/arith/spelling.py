"""Writes the normal form of an index as an expression, term by term.

`(i + 1) * 4 - j` comes out as `i * 4 + 4 - j`. The analyses of loops read such plain sums best. The
simplifier has a spelling of its own, which looks for the cheapest.
"""

from functools import partial, reduce

from eqsat.arith.terms import CHAINS, ZERO_TESTS, Term
from eqsat.ir import Expr, const, make


def spelled_out(term: Term) -> Expr:
    return _spelled(term, {})


def _spelled(term: Term, known: dict[Term, Expr]) -> Expr:
    """Normal forms have a bounded height, so this may recurse."""
    if not term.args:
        leaf: Expr = term.attrs[0] if term.op == "leaf" else const(term.value)
        return leaf
    if term not in known:
        args = [_spelled(arg, known) for arg in term.args]
        if term.op == "sum":
            known[term] = _sum(term, dict(zip(term.args, args, strict=True)))
        elif term.op in CHAINS:
            known[term] = reduce(partial(_binary, term.op), args)
        else:
            known[term] = make(term.op, args + [const(0)] * (term.op in ZERO_TESTS), term.attrs)
    return known[term]


def _sum(total: Term, atoms: dict[Term, Expr]) -> Expr:
    written = None
    for factors, scale in sorted(total.polynomial.items(), key=_rank):
        parts, number = [atoms[atom] for atom in factors], scale if written is None else abs(scale)
        if number != 1 or not parts:
            parts.append(const(number))
        part = reduce(partial(_binary, "mul"), parts)
        written = part if written is None else _binary("add" if scale > 0 else "sub", written, part)
    assert written is not None
    return written


def _rank(part: tuple[tuple[Term, ...], int]) -> tuple[int, ...]:
    """The largest steps come first, variables before operators, and what is subtracted last."""
    factors, scale = part
    return scale < 0, -len(factors), -abs(scale), any(atom.args for atom in factors)


def _binary(op: str, left: Expr, right: Expr) -> Expr:
    return make(op, [left, right])
