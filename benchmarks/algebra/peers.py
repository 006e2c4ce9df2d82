"""The ways to run a formula. Each takes it with its arguments, and returns the call to time."""

import inspect
import types

import numpy as np


def with_numpy(formula, inputs):
    return lambda: formula(*inputs)


def with_eqsat(formula, inputs):
    import eqsat

    compiled = eqsat.jit(formula, fastmath=True)
    return lambda: compiled(*inputs)


def with_source(formula, inputs):
    import eqsat

    scope = {}
    exec(eqsat.to_numpy(eqsat.simplify(eqsat.trace(formula, *inputs), fastmath=True)), scope)
    function, given = scope["g"], inspect.signature(formula).bind(*inputs).arguments
    used = {name: given[name] for name in inspect.signature(function).parameters}
    return lambda: function(**used)


def _rebound(formula, numpy):
    """The same code, with another library in the place of NumPy."""
    scope = dict(formula.__globals__, np=numpy, inv=numpy.linalg.inv)
    scope["len"] = lambda array: getattr(array, "type", array).shape[0]
    return types.FunctionType(formula.__code__, scope, closure=formula.__closure__)


def with_jax(formula, inputs):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, placed = jax.jit(_rebound(formula, jax.numpy)), jax.device_put(inputs)
    return lambda: compiled(*placed).block_until_ready()


def with_pytensor(formula, inputs):
    import pytensor
    import pytensor.tensor as pt

    numpy = types.SimpleNamespace(**vars(pt) | {"kron": pt.linalg.kron})
    arrays = list(map(np.asarray, inputs))
    symbols = [pt.tensor(dtype=array.dtype.name, shape=array.shape) for array in arrays]
    compiled = pytensor.function(symbols, _rebound(formula, numpy)(*symbols))
    return lambda: compiled(*arrays)


PEERS = {
    "numpy": with_numpy,
    "jax": with_jax,
    "pytensor": with_pytensor,
    "source": with_source,
    "eqsat": with_eqsat,
}
