"""Random tensor programs, each built twice in step: as an expression, and by NumPy on real data.

Values are small whole numbers, so that floats add exactly in any order and results compare equal.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.ir import Expr, apply, cast, tensors, var

SIZES = [1, 2, 2, 3, 3, 4, 5, 6, 8, 12, 17, 32, 40, 67, 128, 300, 1100, 2500, 40_000]


class Pair(NamedTuple):
    expr: Expr
    value: np.ndarray


class RandomProgram:
    """`inputs` and `results` of a program whose tensors have at most `most` elements."""

    def __init__(self, seed, most):
        self.random, self.most = random.Random(seed), most
        self.data = np.random.default_rng(seed)
        self.dtype = self.random.choice(["float64", "float32", "int32", "int64", "uint8"])
        self.symbolic = self.random.random() < 0.35
        self.inputs, self.sizes = [], {}
        self.pool = [self.new_input(self.random_shape())]
        for _ in range(self.random.randint(1, 8)):
            self.grow()
        extra = self.random.choices(self.pool, k=self.random.choice([0, 0, 1, 2]))
        self.results = [self.pool[-1], *extra]

    def random_shape(self):
        while True:
            shape = self.random.choices(SIZES, k=self.random.choice([0, 1, 2, 2, 2, 3, 3, 4]))
            if math.prod(shape) <= self.most and (
                math.prod(shape) * 50 > self.most or self.coin(0.1)
            ):
                break
        if shape and self.coin(0.15 if self.symbolic else 0.03):
            shape[self.random.randrange(len(shape))] = 0
        return shape

    def coin(self, chance=0.5):
        return self.random.random() < chance

    def size(self, count):
        if count not in self.sizes:
            is_named = self.symbolic and count != 1 and self.coin(0.7)
            least = self.random.choice([0, 0, min(count, 4)])
            self.sizes[count] = var(f"n{count}", bounds=(least, None)) if is_named else count
        return self.sizes[count]

    def new_input(self, shape, declared=None):
        """An array in a random layout: transposed, strided or reversed."""
        order = self.data.permutation(len(shape)) if self.coin(0.3) else np.arange(len(shape))
        steps = [self.random.choice([1, 2, -1]) if self.coin(0.15) else 1 for _ in shape]
        whole = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
        array = self.data.integers(0, 5, whole).astype(self.dtype)
        array = array[(*(slice(None, None, s) for s in steps), ...)].transpose(np.argsort(order))
        declared = [self.size(count) for count in shape] if declared is None else declared
        self.inputs.append(Pair(var(f"x{len(self.inputs)}", self.dtype, declared), array))
        return self.inputs[-1]

    def grow(self):
        operand = self.pool[-1] if self.coin(0.75) else self.random.choice(self.pool)
        for _ in range(20):
            step = self.random.choice(STEPS)
            try:
                expr, value = step(self, *operand)
            except (TypeCheckError, ValueError, IndexError):
                continue  # the step does not suit this shape
            value = np.asarray(value)
            is_exact = value.dtype.kind != "f" or np.abs(value).sum() < 2**23
            if value.size <= 4 * self.most and is_exact:
                self.pool.append(Pair(cast(expr, self.dtype), value.astype(self.dtype)))
                return

    def axis(self, value):
        return self.random.randrange(value.ndim)

    def partner(self, expr, value):
        """A tensor that broadcasts against this one."""
        shapes = [expr.shape, expr.shape[1:]]
        fitting = [pair for pair in self.pool if pair.expr.shape in shapes]
        if self.coin():
            return self.random.choice(fitting)
        skip, kept = self.random.randint(0, value.ndim), [self.coin(0.8) for _ in value.shape]
        real, declared = (
            [n if keep else 1 for n, keep in zip(shape, kept, strict=True)][skip:]
            for shape in (value.shape, expr.shape)
        )
        if any(isinstance(size, Expr) and size.args for size in declared):
            return self.random.choice(fitting)
        return self.new_input(real, declared)

    def window(self, value):
        choices = [np.s_[:], np.s_[:], np.s_[1:], np.s_[:-1], np.s_[1:-1], np.s_[::2], np.s_[1::2]]
        choices += [np.s_[::-1], np.s_[:1], np.s_[2::3]]
        return tuple(self.random.choices(choices, k=value.ndim))


def arithmetic(program, expr, value):
    other = program.partner(expr, value)
    name = program.random.choice(["add", "mul", "min", "max"])
    function = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}[name]
    return apply(name, expr, other.expr), function(value, other.value)


def costly(program, expr, value):
    return (expr + 3) // 2 % 5, (value + 3) // 2 % 5


def select(program, expr, value):
    other = program.partner(expr, value)
    return apply("where", expr > 2, other.expr, expr), np.where(value > 2, other.value, value)


def reduction(program, expr, value):
    axes = tuple({program.axis(value) for _ in range(program.random.randint(1, 3))})
    name, keep = program.random.choice(["add", "add", "min", "max"]), program.coin()
    function = {"add": np.sum, "min": np.min, "max": np.max}[name]
    return tensors.reduce(name, expr, axes, keepdims=keep), function(value, axes, keepdims=keep)


def normalisation(program, expr, value):
    axes = tuple({program.axis(value) for _ in range(program.random.randint(1, 2))})
    largest = tensors.reduce("max", expr, axes, keepdims=True)
    return largest - expr, value.max(axes, keepdims=True) - value


def position(program, expr, value):
    axis, name = program.axis(value), program.random.choice(["argmin", "argmax"])
    return tensors.arg_extreme(name, expr, axis), getattr(value, name)(axis)


def running(program, expr, value):
    axis = program.axis(value)
    if program.coin():
        return tensors.scan("add", expr, axis), value.cumsum(axis)
    return tensors.scan("max", expr, axis), np.maximum.accumulate(value, axis)


def transposition(program, expr, value):
    order = program.data.permutation(value.ndim).tolist()
    return tensors.transpose(expr, order), value.transpose(order)


def reshaping(program, expr, value):
    axis, part = program.axis(value), program.random.choice([2, 3, 4])
    options = [
        lambda shape: (*shape[:axis], -1, *shape[axis + 2 :]),
        lambda shape: (*shape[:axis], -1, part, *shape[axis + 1 :]),
        lambda shape: (*shape[:axis], part, -1, *shape[axis + 1 :]),
        lambda shape: shape[::-1],
        lambda shape: (-1,),
    ]
    new = program.random.choice(options)
    return tensors.reshape(expr, new(expr.shape)), value.reshape(new(value.shape))


def slicing(program, expr, value):
    window = program.window(value)
    return expr[window], value[window]


def stencil(program, expr, value):
    lead = (slice(None),) * program.axis(value)
    left, right = (*lead, np.s_[1:]), (*lead, np.s_[:-1])
    return expr[left] + expr[right], value[left] + value[right]


def updating(program, expr, value):
    window = program.window(value)
    view = expr[window]
    if view is expr or view.op != "slice":
        raise ValueError("the window is the whole")
    result = value.copy()
    result[window] = np.flip(value[window]) + 1
    flipped = view[(np.s_[::-1],) * value.ndim] + 1
    return tensors.update_slice(expr, flipped, *view.attrs[:2]), result


def joining(program, expr, value):
    axis = program.axis(value)
    lead = (slice(None),) * axis
    cuts = program.random.choice([np.s_[1:, :1], np.s_[:, ::-1], np.s_[:2, :, -1:]])
    exprs, values = ([whole[(*lead, cut)] for cut in cuts] for whole in (expr, value))
    return tensors.concatenate(exprs, axis), np.concatenate(values, axis)


def stacking(program, expr, value):
    axis = program.random.randint(0, value.ndim)
    parts = [tensors.expand_dims(part, axis) for part in (expr, expr * 2)]
    return tensors.concatenate(parts, axis), np.stack([value, value * 2], axis)


def product(program, expr, value):
    if value.size * value.shape[-min(2, value.ndim)] > 40 * program.most:
        raise ValueError("too large")
    order = (*range(value.ndim - 2), -1, -2) if value.ndim > 1 else (0,)
    return expr @ tensors.transpose(expr, order), value @ value.transpose(order)


def diagonal(program, expr, value):
    return tensors.diagonal(expr), np.diagonal(value)


def gathering(program, expr, value):
    axis = program.axis(value)
    if value.shape[axis] < 3:
        raise ValueError("too short")
    places = program.new_input([program.random.choice([2, 5, 20])])
    lead = (slice(None),) * axis
    subscripts = cast(places.expr, "int64") - 2, places.value.astype("int64") - 2
    return expr[(*lead, subscripts[0])], value[(*lead, subscripts[1])]


STEPS = [
    *[arithmetic, reduction] * 2,
    *[costly, select, normalisation, position, running, transposition, reshaping, slicing],
    *[stencil, updating, joining, stacking, product, diagonal, gathering],
]
