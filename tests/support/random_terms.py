"""Random terms of tensor algebra, each built twice in step: as an expression, and by NumPy.

A term is grown from its result's shape downward, so that products, sums and structure nest freely.
A symbolic size is priced as a long axis, so the rewrites for large tensors run on small data.
To check thousands, and print the shortest terms that fail:

    PYTHONPATH=tests python -m support.random_terms FIRST_SEED COUNT [WAY ...]
"""

import functools
import math
import random
import sys
from typing import NamedTuple

import numpy as np
from support.numpy_source import through_numpy

import eqsat
from eqsat import ops
from eqsat.ir import Expr, tensors
from eqsat.ir.sizes import canonical
from eqsat.ir.symbols import show_type

LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 12, 24]
MAX_ELEMENTS = 20_000


class Pair(NamedTuple):
    expr: Expr
    value: np.ndarray


class Unsuitable(Exception):
    """A step cannot give this shape or dtype."""


def require(condition):
    if not condition:
        raise Unsuitable


class RandomTerm:
    """`expr` has the value `value` when its variables have `values`."""

    def __init__(self, seed):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.dtype = np.dtype(self.random.choice([*["f8"] * 5, "f4", "i8", "i8", "i4", "u1"]))
        self.values, self.made, self.largest = {}, {}, 1.0
        self.splits = {}
        """The two sizes whose sum or product a size is."""
        is_symbolic = self.coin()
        self.sizes = [self.new_size(name, is_symbolic and self.coin(0.8)) for name in "nmk"]
        for join in ("add", "mul"):
            parts = self.random.choices(self.sizes[:3], k=2)
            whole = canonical(parts[0] + parts[1] if join == "add" else parts[0] * parts[1])
            if self.length(whole) <= 50 and self.coin(0.4):
                self.splits[join, whole] = parts
                self.sizes.append(whole)
        shape = tuple(self.size() for _ in range(self.random.choice([0, 0, 1, 1, 2, 2, 2, 3])))
        with np.errstate(over="ignore"):
            self.expr, self.value = self.term(shape, self.random.randint(2, 4))

    def coin(self, chance=0.5):
        return self.random.random() < chance

    def new_size(self, name, is_symbolic):
        self.values[name] = self.random.choice(LENGTHS)
        return eqsat.var(name, bounds=(0, None)) if is_symbolic else self.values[name]

    def size(self):
        return self.random.choice(self.sizes)

    def length(self, size):
        return size if isinstance(size, int) else eqsat.evaluate(size, self.values)

    def lengths(self, shape):
        return tuple(map(self.length, shape))

    def split(self, join, size):
        require((join, size) in self.splits)
        return self.splits[join, size]

    def input(self, shape, array):
        name = f"{'svAT'[min(len(shape), 3)]}{len(self.values)}"
        self.values[name] = array
        return Pair(eqsat.var(name, array.dtype, shape), array)

    def leaf(self, shape):
        array = self.data.integers(-3, 4, self.lengths(shape))
        return self.input(shape, np.asarray(array).astype(self.dtype))

    def positions(self, count, size):
        require(self.length(size))
        return self.input((count,), self.data.integers(0, self.length(size), self.length(count)))

    def regular(self, size):
        """A well-conditioned matrix, which may be triangular or definite."""
        require(self.dtype.kind == "f")
        if ("regular", size) not in self.made or self.coin(0.3):
            n = self.length(size)
            array = self.data.uniform(-0.5, 0.5, (n, n)) / max(n, 1) + np.eye(n)
            self.made["regular", size] = self.input((size, size), array.astype(self.dtype))
        expr, value = self.made["regular", size]
        kinds = [
            lambda x, _: x, lambda x, _: x, lambda x, _: x.T, lambda x, _: x.T @ x,
            lambda x, _: x @ x, lambda x, _: 2 * x, lambda x, lib: lib.tril(x),
            lambda x, lib: lib.diag(lib.diagonal(x)),
        ]  # fmt: skip
        kind = self.random.choice(kinds)
        return Pair(kind(expr, ops), kind(value, np))

    def term(self, shape, depth):
        earlier = self.made.setdefault(shape, [])
        if earlier and self.coin(0.2 if depth else 0.5):
            return self.random.choice(earlier)
        pair = None
        while pair is None:
            try:
                step = self.random.choice(STEPS) if depth > 0 else leaf_or_structure
                pair = step(self, shape, functools.partial(self.operand, depth))
            except Unsuitable:
                continue
        expr, value = pair[0], np.asarray(pair[1])
        assert (expr.shape, expr.dtype) == (shape, self.dtype.name), step
        assert (value.shape, value.dtype) == (self.lengths(shape), self.dtype), step
        self.largest = max(self.largest, float(np.abs(value).max(initial=0)))
        earlier.append(Pair(expr, value))
        return earlier[-1]

    def operand(self, depth, *shape):
        require(len(shape) <= 4 and math.prod(self.lengths(shape)) <= MAX_ELEMENTS)
        return self.term(shape, depth - self.random.choice([1, 1, 2]))

    def __str__(self):
        types = {name: show_type(variable) for name, variable in self.expr.vars.items()}
        sizes = {name: self.values[name] for name in "nmk" if name in types}
        return f"{self.expr}\n    vars={types}, {sizes}"


def both(function, *pairs):
    """Apply a function of a library and some operands, with `eqsat.ops` and with NumPy."""
    exprs, values = zip(*pairs, strict=True)
    return function(ops, *exprs), function(np, *values)


def leaf_or_structure(t, shape, operand):
    if t.coin(0.8):
        return t.leaf(shape)
    return t.random.choice([constant, identity, one_hot])(t, shape, operand)


def constant(t, shape, operand):
    number = t.dtype.type(t.random.choice([0, 1, 1, 2]))
    return ops.broadcast_to(number, shape), np.full(t.lengths(shape), number)


def identity(t, shape, operand):
    require(len(shape) == 2)
    return ops.eye(*shape, dtype=t.dtype), np.eye(*t.lengths(shape), dtype=t.dtype)


def one_hot(t, shape, operand):
    require(len(shape) == 2)
    expr, value = t.positions(*shape)
    classes = ops.cast(ops.arange(shape[1]), "int64")
    matches = value[:, None] == np.arange(t.length(shape[1]))
    return ops.cast(ops.eq(expr[:, None], classes), t.dtype), matches.astype(t.dtype)


def arithmetic(t, shape, operand):
    smaller = [size if t.coin(0.8) else 1 for size in shape][t.random.choice([0, 0, 0, 1, 2]) :]
    operands = [operand(*shape), operand(*smaller)][:: t.random.choice([1, -1])]
    functions = [lambda _, x, y: x + y, lambda _, x, y: x - y, lambda _, x, y: x * y]
    return both(t.random.choice(functions), *operands)


def unary(t, shape, operand):
    functions = [lambda _, x: 3 * x, lambda _, x: -x, lambda _, x: x**2, lambda _, x: x + 1]
    functions += [lambda _, x: abs(x), lambda lib, x: lib.maximum(x, 1)]
    functions += [lambda _, x: x / 4, lambda lib, x: lib.sqrt(x * x + 1)] * (t.dtype.kind == "f")
    return both(t.random.choice(functions), operand(*shape))


def product(t, shape, operand):
    inner, (*batch, rows, columns) = t.size(), (None, None, *shape)[-max(2, len(shape)) :]
    if len(shape) < 2:
        shapes = [(*shape, inner), (inner,)] if t.coin() else [(inner,), (inner, *shape)]
    else:
        shapes = [(*batch, rows, inner), (*batch * t.coin(), inner, columns)]
    return both(lambda _, x, y: x @ y, *(operand(*each) for each in shapes))


def gram(t, shape, operand):
    require(len(shape) == 2 and shape[0] == shape[1])
    inner = t.size()
    if t.coin():
        return both(lambda _, x: x.T @ x, operand(inner, shape[0]))
    return both(lambda lib, x, w: x.T @ lib.diag(w) @ x, operand(inner, shape[0]), operand(inner))


def outer(t, shape, operand):
    require(len(shape) == 2)
    function = t.random.choice([lambda _, u, v: u[:, None] * v, lambda _, u, v: u[:, None] + v])
    return both(function, operand(shape[0]), operand(shape[1]))


def reduction(t, shape, operand):
    added = [t.size() for _ in range(t.random.choice([1, 1, 2]))]
    axis = t.random.randint(0, len(shape))
    axes = tuple(range(axis, axis + len(added)))
    expr, value = operand(*shape[:axis], *added, *shape[axis:])
    if all(t.lengths(added)) and t.coin(0.25):
        return both(lambda lib, x: lib.max(x, axis=axes), (expr, value))
    return tensors.reduce("add", expr, axes, dtype=t.dtype), value.sum(axes, t.dtype)


def running_sum(t, shape, operand):
    require(shape)
    axis = t.random.randrange(len(shape))
    return both(lambda lib, x: lib.cumsum(x, axis=axis, dtype=t.dtype), operand(*shape))


def transposition(t, shape, operand):
    require(len(shape) > 1)
    order = t.random.sample(range(len(shape)), len(shape))
    source = [shape[order.index(axis)] for axis in range(len(shape))]
    return both(lambda lib, x: lib.transpose(x, order), operand(*source))


def diagonal(t, shape, operand):
    if len(shape) == 2 and shape[0] == shape[1]:
        return both(lambda lib, x: lib.diag(x), operand(shape[0]))
    require(len(shape) < 2)
    size = shape[0] if shape else t.size()
    expr, value = both(lambda lib, x: lib.diagonal(x), operand(size, size))
    return (expr, value) if shape else (ops.sum(expr, dtype=t.dtype), value.sum(dtype=t.dtype))


def triangle(t, shape, operand):
    require(len(shape) == 2)
    name, offset = t.random.choice(["tril", "triu"]), t.random.choice([0, 0, 1, -1])
    return both(lambda lib, x: getattr(lib, name)(x, offset), operand(*shape))


def slicing(t, shape, operand):
    axis = t.random.randint(0, len(shape))
    before, after = shape[:axis], shape[axis:]
    if not after or t.coin():
        size = t.size()
        require(t.length(size))
        key, source = t.random.choice([0, -1]), (*before, size, *after)
    else:
        key, extra = t.random.choice([(np.s_[1:], 1), (np.s_[:-2], 2), (np.s_[::-1], 0)])
        source = (*before, canonical(after[0] + extra), *after[1:])
    return both(lambda _, x: x[(*[slice(None)] * axis, key)], operand(*source))


def gather(t, shape, operand):
    require(shape)
    axis, size = t.random.randrange(len(shape)), t.size()
    positions = t.positions(shape[axis], size)
    source = operand(*shape[:axis], size, *shape[axis + 1 :])
    return both(lambda _, x, i: x[(*[slice(None)] * axis, i)], source, positions)


def blocks(t, shape, operand):
    require(shape)
    axis = t.random.randrange(len(shape))
    whole = shape[axis]
    sizes = [1] * whole if whole in (2, 3) and t.coin() else t.split("add", whole)
    parts = [operand(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    return both(lambda lib, *each: lib.concatenate(list(each), axis), *parts)


def kronecker(t, shape, operand):
    require(len(shape) in (1, 2))
    halves = [t.split("mul", size) for size in shape]
    if len(shape) == 1:
        return both(lambda lib, x: lib.reshape(x, -1), operand(*halves[0]))
    factors = [operand(*sizes) for sizes in zip(*halves, strict=True)]
    return both(lambda lib, x, y: lib.kron(x, y), *factors)


def inverse(t, shape, operand):
    require(len(shape) <= 2)
    if not shape:
        expr, value = t.regular(t.size())
        return ops.det(expr), np.linalg.det(value)
    side = t.random.choice(["solve", "left", "right"])
    expr, value = t.regular(shape[-1 if side == "right" else 0])
    other = operand(*shape)
    if side == "solve":
        return ops.solve(expr, other.expr), np.linalg.solve(value, other.value)
    pairs = [(ops.inv(expr), np.linalg.inv(value)), other]
    return both(lambda _, x, y: x @ y, *pairs[:: 1 if side == "left" else -1])


STEPS = [
    *[arithmetic, product] * 4, *[reduction, diagonal, blocks, kronecker] * 2, unary, gram, outer,
    running_sum, transposition, triangle, slicing, gather, inverse,
]  # fmt: skip


def _compiled(term, fastmath):
    variables = term.expr.vars
    from_shapes = [size for variable in variables.values() for size in variable.shape]
    arguments = {name: term.values[name] for name, x in variables.items() if x not in from_shapes}
    return eqsat.compile(term.expr, fastmath=fastmath)(**arguments)


@functools.lru_cache(maxsize=2)
def _simplified(expr, fastmath):
    return eqsat.simplify(expr, fastmath=fastmath)


WAYS = {
    "simplify": lambda t: eqsat.evaluate(_simplified(t.expr, False), t.values),
    "fastmath": lambda t: eqsat.evaluate(_simplified(t.expr, True), t.values),
    "source": lambda t: through_numpy(t.expr, t.values),
    "fastmath-source": lambda t: through_numpy(_simplified(t.expr, True), t.values),
    "kernel": lambda t: _compiled(t, False),
    "fastmath-kernel": lambda t: _compiled(t, True),
}


def check(term, way):
    """Integers agree exactly, and floats to the rounding of the largest value on the way."""
    got = np.asarray(WAYS[way](term))
    if term.dtype.kind != "f":
        np.testing.assert_array_equal(got, term.value, strict=True)
        return
    error = 1000 * np.finfo(term.dtype).eps * term.largest
    np.testing.assert_allclose(got, term.value, rtol=0, atol=error, strict=True)


def main(first, count, *ways):
    failures = []
    for seed in range(int(first), int(first) + int(count)):
        term = RandomTerm(seed)
        for way in ways or WAYS:
            try:
                check(term, way)
            except Exception as error:
                cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
                failures.append(f"seed {seed}, {way}: {term}\n    {cause}")
                break
    print(*sorted(failures, key=len)[:10], f"{len(failures)} of {count} failed", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
