"""A proof is only as good as its encoding, so each is held to NumPy's and Python's values."""

import contextlib
import random

import pytest
import z3

from eqsat.errors import Error
from eqsat.ir import ELEMENTWISE, DType, const, make, var
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.prove.claims import Tolerance
from eqsat.prove.comparison import agree
from eqsat.prove.definedness import has_value
from eqsat.prove.smt.encoder import Encoder
from eqsat.prove.smt.unknowns import NotEncodable
from eqsat.prove.values import edge_values

TARGETS = [
    DType(name)
    for name in ["index", "bool", "int8", "uint8", "int16", "int32", "float16", "bfloat16"]
]
BASICS = {"add", "sub", "mul", "neg", "abs", "sign", "lt", "le", "gt", "ge", "eq", "ne"}
ROWS = 20


def terms_of(dtype, operands):
    """Each operator that takes `dtype`, and those that encode a literal operand specially."""
    for op, (arity, dtypes, *_) in ELEMENTWISE.items():
        if dtype not in dtypes or op in ("where", "ldexp"):
            continue
        choices = [(target,) for target in TARGETS] if op in ("cast", "bitcast", "narrow") else [()]
        for attrs in choices:
            try:
                yield make(op, operands[:arity], attrs)
            except Error:
                continue
        if op in ("pow", "lshift", "rshift", "bit_and"):
            yield make(op, [operands[0], const(3, dtype)])


def pool_of(dtype, real):
    if real:
        return [-2.5, -1.0, -0.25, 0.0, 0.25, 1.0, 2.0, 4.0]
    return [v for v in edge_values(dtype) if dtype is not DType.INDEX or abs(v) <= 65]


def expected_values(terms, inputs, real):
    for term in terms:
        if evaluate_bound([has_value(term, {}, real)], inputs)[0]:
            yield term, evaluate_bound([term], inputs)[0]


def encode_all(encoder, terms):
    """Return the terms that the encoder takes, split into those it pins down and the rest."""
    exact, loose = [], []
    for term in terms:
        encoder.unknowns.exact = True
        with contextlib.suppress(NotEncodable):
            encoder.encode(term)
            (exact if encoder.unknowns.exact else loose).append(term)
    return exact, loose


def numeral(encoder, term, value):
    if term.dtype == "index":
        return encoder.encode(term).sort().cast(value)
    return encoder.encode(const(value, term.dtype))


def check_row(encoder, exact, loose, inputs, real):
    pins = [(encoder.encode(v), numeral(encoder, v, x)) for v, x in inputs.items()]
    # What the encoding leaves open must at least allow the true value.
    allowed = [
        encoder.encode(term) == numeral(encoder, term, wanted)
        for term, wanted in expected_values(() if real else loose, inputs, real)
    ]
    context = encoder.unknowns.context
    solver = z3.Solver(ctx=context)
    solver.add(z3.substitute(z3.And(*encoder.unknowns.facts, *allowed, context), *pins))
    assert solver.check() == z3.sat, inputs
    for term, wanted in expected_values(exact, inputs, real):
        value = solver.model().eval(z3.substitute(encoder.encode(term), *pins), True)
        found, rounding = encoder.read(value, term.dtype), Tolerance(1e-12 * real)
        assert agree(found, wanted, rounding), (term, inputs, found, wanted)


@pytest.mark.parametrize(
    ("dtype", "bits", "real"),
    [
        *((name, bits, False) for name in ("index", "int8", "uint8") for bits in (False, True)),
        *((name, True, False) for name in ("bool", "int64", "float16", "bfloat16", "float64")),
        ("float64", False, True),
    ],
)
def test_every_operator_is_encoded_with_its_true_value(dtype, bits, real):
    dtype, rng = DType(dtype), random.Random(0)
    operands = [var(n, dtype, bounds=(-65, 65) if dtype == "index" else None) for n in "xyz"]
    encoder, pool = Encoder(bits=bits, real=real), pool_of(dtype, real)
    exact, loose = encode_all(encoder, terms_of(dtype, operands))
    assert {term.op for term in exact} >= {op for op in BASICS if dtype in ELEMENTWISE[op].dtypes}
    for row in range(ROWS):
        inputs = {v: as_value(rng.choice(pool[:6] if row % 2 else pool), dtype) for v in operands}
        check_row(encoder, exact, loose, inputs, real)
