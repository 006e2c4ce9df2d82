"""Asks z3 whether some conditions can hold together.

Effort is counted in z3's own steps, not seconds, so a busy machine gives the same answer.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import z3

from eqsat.ir import DType, Expr, postorder
from eqsat.prove.definedness import DIVISIONS
from eqsat.prove.smt.arithmetic import small_exponent
from eqsat.prove.smt.division import with_lemmas
from eqsat.prove.smt.encoder import Encoder
from eqsat.prove.smt.integers import Integers
from eqsat.prove.smt.unknowns import NotEncodable

_MAX_NODES = 3000
_MAX_PRODUCTS = 64
_MAX_DEGREE = 24
_MAX_MONOMIALS = 3000
_MAX_DIVISIONS_FOR_LEMMAS = 24
_STEPS = 1_000_000  # for each unit of effort: about a third of a second
_WATCHDOG_MS = 20_000  # for each unit of effort; a few of z3's procedures do not count their steps
_POLL_SECONDS = 0.1
_BIT_OPERATORS = frozenset(["bit_and", "bit_or", "bit_xor", "lshift", "rshift", "bitcast"])


@dataclass(frozen=True)
class Answer:
    """`impossible` is a proof. A `model` that is not `exact` may have guessed a function."""

    impossible: bool = False
    model: dict[Expr, Any] | None = None
    exact: bool = False


@dataclass(frozen=True)
class _Attempt:
    effort: float
    bits: bool = False
    lemmas: bool = False
    compare: bool = True
    signs_only: bool = False
    seed: int = 0


def solve(
    conditions: Sequence[Expr], variables: Sequence[Expr], real: bool, effort: float = 1
) -> Answer:
    """Try the encodings that suit the conditions in turn, until one gives an answer."""
    nodes = postorder(conditions)
    best = Answer()
    for attempt in _attempts(nodes, real) if _is_tractable(nodes) else ():
        try:
            answer = _run(attempt, conditions, variables, real, attempt.effort * effort)
        except (NotEncodable, ValueError):  # z3 passes numbers as decimals, which Python limits
            continue
        if answer.impossible or answer.exact:
            return answer
        best = answer if answer.model else best
        if answer.model and not attempt.signs_only and not _has_bit_operators(nodes):
            break  # the other encodings leave the same functions opaque
    return best


def _is_tractable(nodes: list[Expr]) -> bool:
    """z3 multiplies polynomials out before it counts steps, so large ones are kept from it."""
    sizes: dict[Expr, tuple[int, int]] = {}  # at most this degree, and this many monomials
    products = 0
    for node in nodes:
        degrees, counts = zip(*([sizes[arg] for arg in node.args] or [(1, 1)]), strict=True)
        if node.op in ("mul", "fma", *DIVISIONS):
            products += min(degrees[:2]) > 0
            degree, count = sum(degrees), math.prod(counts)
        elif node.op == "pow" and (exponent := abs(small_exponent(node) or 0)):
            degree, count = degrees[0] * exponent, math.comb(counts[0] + exponent - 1, exponent)
        else:
            degree = 0 if node.op == "const" else max(degrees)
            count = sum(counts) if node.op in ("add", "sub") else max(counts)
        if degree > _MAX_DEGREE or count > _MAX_MONOMIALS:
            return False
        sizes[node] = degree, count
    return len(nodes) <= _MAX_NODES and products <= _MAX_PRODUCTS


def _has_bit_operators(nodes: list[Expr]) -> bool:
    return any(node.op in _BIT_OPERATORS for node in nodes)


def _attempts(nodes: list[Expr], real: bool) -> Iterator[_Attempt]:
    dtypes = {node.dtype for node in nodes if node.op == "var"}
    if real:
        yield _Attempt(2)
    elif any(dtype.is_float for dtype in dtypes):
        if any(node.op in ("mul", "truediv") for node in nodes):
            yield _Attempt(1, bits=True, signs_only=True)
        yield _Attempt(8, bits=True)
        if DType.INDEX in dtypes:
            yield _Attempt(8)
    elif any(dtype.is_integer for dtype in dtypes):
        as_integers = [_Attempt(0.5, lemmas=True)]
        as_bits = [_Attempt(1, bits=True)]
        divides = any(node.op in DIVISIONS for node in nodes) and not _has_bit_operators(nodes)
        yield from as_integers + as_bits if divides else as_bits + as_integers
        if _has_bit_operators(nodes):  # A shift by a variable has a case for each bit.
            yield _Attempt(10, bits=True)
    else:
        if _has_bit_operators(nodes):
            yield _Attempt(2, bits=True)
        # Non-linear search is erratic: several short tries beat one long one.
        yield _Attempt(0.05)
        yield _Attempt(0.5, lemmas=True)
        yield _Attempt(1, lemmas=True, compare=False)
        yield _Attempt(1, seed=1)
        yield from (_Attempt(2 ** (seed - 1), lemmas=True, seed=seed) for seed in (2, 3, 4))
        yield _Attempt(2, bits=True)


def _run(
    attempt: _Attempt,
    conditions: Sequence[Expr],
    variables: Sequence[Expr],
    real: bool,
    effort: float,
) -> Answer:
    encoder = Encoder(bits=attempt.bits, real=real, signs_only=attempt.signs_only)
    unknowns = encoder.unknowns
    for variable in variables:
        encoder.encode(variable)
    facts = [*map(encoder.encode, conditions), *encoder.identities(), *unknowns.facts]
    terms = [encoder.encode(variable) for variable in variables]
    formula = z3.And(*facts, unknowns.context)
    if attempt.lemmas and isinstance(encoder.integers, Integers):
        divisions = list(encoder.integers.divisions.values())
        if len(divisions) <= _MAX_DIVISIONS_FOR_LEMMAS:
            formula, terms = with_lemmas(facts, divisions, terms, attempt.compare)
    solver = _solver(attempt, real, unknowns.context, effort)
    solver.add(z3.simplify(formula, som=True) if attempt.bits else formula)
    result = _check(solver)
    if result != z3.sat:
        return Answer(impossible=result == z3.unsat)
    model = solver.model()
    values = [model.eval(term, model_completion=True) for term in terms]
    inputs = {v: encoder.read(value, v.dtype) for v, value in zip(variables, values, strict=True)}
    return Answer(model=inputs, exact=unknowns.exact)


def _check(solver: z3.Solver) -> z3.CheckSatResult:
    """Solve in a thread, so that this one hears Ctrl-C. z3's own handler is not thread-safe."""
    with ThreadPoolExecutor(1) as pool:
        checking = pool.submit(solver.check)
        try:
            while not checking.done():
                wait([checking], _POLL_SECONDS)  # on Windows, an endless wait is deaf too
        finally:
            while not checking.done():
                solver.ctx.interrupt()
                wait([checking], _POLL_SECONDS)
    return checking.result()


def _solver(attempt: _Attempt, real: bool, context: z3.Context, effort: float) -> z3.Solver:
    # The general solver picks good tactics for bits and reals. For integers it adds timed ones.
    solver = (z3.Solver if attempt.bits or real else z3.SimpleSolver)(ctx=context)
    solver.set(rlimit=int(effort * _STEPS), timeout=int(max(effort, 1) * _WATCHDOG_MS))
    solver.set(random_seed=attempt.seed, ctrl_c=False)
    return solver
