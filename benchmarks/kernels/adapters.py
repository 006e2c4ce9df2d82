"""Runs one NumPy function under each compiler.

An adapter takes a function and its inputs and yields (variant, callable, inputs) candidates.
Every candidate that runs is timed, and a peer's best correct one counts.
"""

import math
import types
from typing import ClassVar

import numpy as np


def rebind(function, numpy=np, decorate=lambda f: f):
    """Copy `function` and its sibling functions, with `np` replaced and each decorated."""
    scope = dict(function.__globals__, np=numpy)

    def copy(f):
        return decorate(
            types.FunctionType(f.__code__, scope, f.__name__, f.__defaults__, f.__closure__)
        )

    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = copy(value)
    return copy(function)


def adapt_numpy(function, inputs):
    yield "plain", function, inputs


def adapt_numba(function, inputs):
    import numba

    yield "parallel", rebind(function, decorate=numba.njit(parallel=True)), inputs
    yield "serial", rebind(function, decorate=numba.njit), inputs


class Formula(np.lib.mixins.NDArrayOperatorsMixin):
    """Traces elementwise NumPy code into a numexpr string."""

    INFIX: ClassVar = {
        "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**",
        "greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<=",
    }  # fmt: skip
    CALLS: ClassVar = {
        "absolute": "abs({})", "negative": "(-{})", "radians": f"({{}} * {math.pi / 180!r})",
        **{f: f + "({})" for f in ("sqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "arcsin")},
    }  # fmt: skip

    def __init__(self, text, constants, dtype):
        self.text, self.constants, self.dtype = text, constants, dtype

    def spell(self, value):
        if isinstance(value, Formula):
            return value.text
        if isinstance(value, int) or self.dtype == np.float64:
            return f"({value if isinstance(value, int) else float(value)!r})"
        # A float literal would make numexpr compute in float64.
        name = f"c{len(self.constants)}"
        self.constants[name] = self.dtype.type(value)
        return name

    def build(self, template, *operands):
        return Formula(template.format(*map(self.spell, operands)), self.constants, self.dtype)

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        name = ufunc.__name__
        if method == "__call__" and not options and name in self.INFIX:
            return self.build(f"({{}} {self.INFIX[name]} {{}})", *operands)
        if method == "__call__" and not options and name in self.CALLS:
            return self.build(self.CALLS[name], *operands)
        raise TypeError(f"not elementwise: {name}")

    def __array_function__(self, function, _types, operands, options):
        if function is np.where:
            return self.build("where({}, {}, {})", *operands)
        if function is np.clip:
            return self.build("minimum(maximum({}, {}), {})", *operands)
        raise TypeError(f"not elementwise: {function.__name__}")


def adapt_numexpr(function, inputs):
    import numexpr

    names, constants = [f"x{i}" for i in range(len(inputs))], {}
    traced = function(*(Formula(n, constants, a.dtype) for n, a in zip(names, inputs, strict=True)))

    def run(*arrays):
        scope = dict(zip(names, arrays, strict=True), **constants)
        if isinstance(traced, tuple):
            return tuple(numexpr.evaluate(f.text, scope) for f in traced)
        return numexpr.evaluate(traced.text, scope)

    yield "evaluate", run, inputs


def adapt_jax(function, inputs):
    import jax

    jax.config.update("jax_enable_x64", True)
    jitted = jax.jit(rebind(function, numpy=jax.numpy))
    on_device = jax.block_until_ready(jax.device_put(inputs))

    def run(*arrays):
        result = jitted(*arrays)
        for part in result if isinstance(result, tuple) else (result,):
            part.block_until_ready()
        return result

    yield "jit", run, on_device


def adapt_torch(function, inputs):
    import torch

    # Without fullgraph, unsupported code would silently be timed as plain NumPy.
    yield "compile", torch.compile(function, fullgraph=True, dynamic=False), inputs


def adapt_eqsat(function, inputs):
    import eqsat

    yield "jit", eqsat.jit(function), inputs


def adapt_eqsat_fast(function, inputs):
    import eqsat

    yield "fastmath", eqsat.jit(function, fastmath=True), inputs


PEERS = {  # name: (module, adapter)
    "numpy": ("numpy", adapt_numpy),
    "numba": ("numba", adapt_numba),
    "numexpr": ("numexpr", adapt_numexpr),
    "jax": ("jax", adapt_jax),
    "torch": ("torch", adapt_torch),
    "eqsat": ("eqsat", adapt_eqsat),
    "eqsat-fast": ("eqsat", adapt_eqsat_fast),
}
