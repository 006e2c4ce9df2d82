"""Refutes a claim about real numbers that floats cannot, by computing with fractions.

In float32, `x*1e8 + x - x*1e8` is 0 for every x; in fractions it is x. A number is the decimal that
it prints as. What fractions cannot hold, such as `exp(x)` or a literal with all its digits, is
moved a little in further runs, and a difference counts only if it is well beyond that.
"""

import math
import operator
import random
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from eqsat.errors import Error
from eqsat.ir import Expr, postorder
from eqsat.ir.interpreter.elementwise import ON_ARRAYS
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.interpreter.tensors import TENSOR_MEANINGS
from eqsat.ir.matrices import DEFINED, definition
from eqsat.prove import values
from eqsat.prove.claims import Tolerance
from eqsat.prove.values import Inputs

NOTE = "as real numbers"

_MAX_NODES = 300
_MAX_ELEMENTS = 64
_MAX_BITS = 20_000
_MAX_POWER = 64
_PAIRS_OF_RUNS = 4
_MARGIN = 8
_FUNCTION_NOISE = 2.0**-44
_ULPS = 64  # A smaller difference may be that of a literal which Python has rounded.

_RATIONAL: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "truediv", "neg", "abs", "mod")},
    **{op: getattr(operator, op) for op in ("lt", "le", "gt", "ge", "eq", "ne")},
    "min": min,
    "fmin": min,
    "max": max,
    "fmax": max,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "floor": lambda x: Fraction(math.floor(x)),
    "ceil": lambda x: Fraction(math.ceil(x)),
    "fma": lambda a, b, c: a * b + c,
    "where": lambda test, a, b: a if test else b,
}
_REARRANGING = frozenset(
    ["reduce", "scan", "matmul", "reshape", "transpose", "broadcast_to", "slice", "update_slice"]
) | {"concatenate", "diagonal", "load"}
_ABOUT_BITS = frozenset(["nextafter", "bitcast"])


class _NoExactValue(ArithmeticError):
    """A term is undefined, too large, or has an operator that fractions lack."""


def exact_difference(
    left: Expr, right: Expr, premises: Sequence[Expr], inputs: Inputs, tolerance: Tolerance
) -> tuple[Any, Any] | None:
    """The values of two float terms as real numbers, if those are seen to differ at `inputs`."""
    if not left.dtype.is_float or len(postorder([left, right])) > _MAX_NODES:
        return None
    try:
        a, b, *held = _Run(inputs).values([left, right, *premises])
        if a.shape != b.shape or not all(map(np.all, held)):
            return None
        share = max(_ULPS * float(values.float_info(left.dtype).eps), tolerance.relative)
        larger = np.maximum(abs(a), abs(b))
        differs = abs(a - b) > larger * Fraction(share) + Fraction(tolerance.absolute)
        for run in range(2 * _PAIRS_OF_RUNS if np.any(differs) else 0):
            c, d = _Run(inputs, seed=run // 2, sign=(-1) ** run).values([left, right])
            differs = differs & (abs(a - b) > _MARGIN * abs((c - d) - (a - b)))
        return (a.astype(float)[()], b.astype(float)[()]) if np.any(differs) else None
    except (ArithmeticError, ValueError, Error):
        return None


class _Run:
    """One evaluation. With a `sign`, equal inexact numbers are moved by equal amounts."""

    def __init__(self, inputs: Inputs, seed: int = 0, sign: int = 0) -> None:
        self._inputs, self._sign, self._rng = inputs, sign, random.Random(seed)
        self._noise: dict[object, Fraction] = {}

    def values(self, terms: Sequence[Expr]) -> list[Any]:
        terms = [term.rewrite(_defined) for term in terms]
        known: dict[Expr, Any] = {}
        for node in postorder(terms):
            if math.prod(values.concrete_shape(node, self._inputs)) > _MAX_ELEMENTS:
                raise _NoExactValue
            if not any(part.dtype.is_float for part in postorder([node])):
                known[node] = np.asarray(evaluate_bound([node], self._inputs)[0], object)
            else:
                known[node] = np.asarray(self._step(node, [known[x] for x in node.args]), object)
            if node.dtype.is_float:
                known[node] = _each(_checked, known[node])
        return [known[term] for term in terms]

    def _step(self, node: Expr, operands: list[Any]) -> Any:
        if node.op == "var":
            array = np.asarray(self._inputs[node])
            return np.array([Fraction(str(x)) for x in array.flat], object).reshape(array.shape)
        if node.op == "const":
            return self._literal(node)
        if node.dtype.is_integer or node.op in _ABOUT_BITS:
            raise _NoExactValue
        if node.op in _REARRANGING:
            attrs = [self._concrete(attr) for attr in node.attrs]
            return TENSOR_MEANINGS[node.op](operands, *attrs)
        if node.op in _RATIONAL:
            return _each(_RATIONAL[node.op], *operands)
        if node.dtype.is_float and node.op in ("cast", "float"):
            return operands[0]
        if node.dtype.is_float and node.op in ON_ARRAYS:
            return _each(partial(self._function, node.op), *operands)
        raise _NoExactValue

    def _literal(self, node: Expr) -> Fraction:
        text, info = str(node.dtype.numpy.type(node.value)), values.float_info(node.dtype)
        is_rounded = len(Decimal(text).normalize().as_tuple().digits) >= info.precision
        return self._moved(Fraction(text), node, _ULPS * float(info.eps) * is_rounded)

    def _function(self, op: str, *operands: Fraction) -> Fraction:
        if op == "pow" and operands[1].denominator == 1 and abs(operands[1]) <= _MAX_POWER:
            return operands[0] ** int(operands[1])
        if any(0 < abs(x) < sys.float_info.min for x in operands):
            raise _NoExactValue
        moved = (np.float64(self._moved(x, (op, x), _FUNCTION_NOISE)) for x in operands)
        with np.errstate(all="raise"):
            result = Fraction(float(ON_ARRAYS[op](*moved)))
        return self._moved(result, (op, operands), _FUNCTION_NOISE)

    def _moved(self, number: Fraction, key: object, spread: float) -> Fraction:
        if key not in self._noise:
            self._noise[key] = Fraction(self._sign * self._rng.uniform(-spread, spread))
        return number * (1 + self._noise[key])

    def _concrete(self, attr: Any) -> Any:
        if isinstance(attr, Expr):
            return evaluate_bound([attr], self._inputs)[0]
        return tuple(map(self._concrete, attr)) if isinstance(attr, tuple) else attr


def _defined(node: Expr) -> Expr | None:
    return definition(node).rewrite(_defined) if node.op in DEFINED else None


def _each(function: Callable[..., Any], *operands: Any) -> Any:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def _checked(number: Any) -> Fraction:
    exact = Fraction(int(number) if isinstance(number, np.integer | np.bool_) else number)
    if exact.numerator.bit_length() + exact.denominator.bit_length() > _MAX_BITS:
        raise _NoExactValue
    return exact
