"""Draws instances of a tensor rule: ranks and sizes for its terms, and axes and windows to suit.

Few shapes drawn at once would fit `concatenate([A, B], k) @ C`. So a pattern is built from its
leaves up, an operator that does not fit draws its own part again, and sizes that have occurred are
likely to recur.
"""

import math
import random
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from eqsat.errors import Error, RuleError
from eqsat.ir import DType, Expr, Shape, const, make, var
from eqsat.rulefile.guards import is_literal_name
from eqsat.rulefile.patterns import Leaf, Operator, Pattern, Variant, heads_in
from eqsat.rulefile.reading import Reading, Text
from eqsat.rulefile.views import ANY_FUNCTION, Elementwise

MAX_SIZE = 1 << 20
_MOST_NUMBERS = 8
_RETRIES_EACH, _RETRIES_IN_ALL = 5, 20
_FUNCTIONS = {
    "neg": 1, "abs": 1, "exp": 1, "cos": 1, "not": 1, "cast": 1,
    "add": 2, "sub": 2, "mul": 2, "max": 2, "lt": 2, "ne": 2, "fma": 3, "where": 3,
}  # fmt: skip
_OTHER_DTYPES = (DType.BOOL, DType.INT64, DType.FLOAT32, DType.FLOAT64)


class Scale(NamedTuple):
    """Limits on the ranks and sizes of an instance. Some axes may also have a size in `long`.

    One has the first of those, and no variable has over `elements` elements.
    """

    rank: int
    size: int
    long: tuple[int, ...] = ()
    elements: int = 130 * 130


def sizes_near(numbers: Iterable[Any]) -> tuple[int, ...]:
    """Return the sizes at and beside some numbers, their doubles and their products."""
    whole = [abs(int(k)) for k in numbers if 2 <= abs(k) <= MAX_SIZE and k == int(k)]
    whole = list(dict.fromkeys(whole))[:_MOST_NUMBERS]
    sizes = [size for k in whole for size in (k - 1, k, k + 1, 2 * k, 2 * k + 1)]
    sizes += [a * b for a, b in combinations_with_replacement(whole[:3], 2) if a * b < 5000]
    return tuple(sorted({size for size in sizes if 4 < size <= MAX_SIZE + 1}))


class Sampler:
    """One attempt at an instance."""

    def __init__(
        self, text: Text, dtype: DType, variant: Variant, rng: random.Random, scale: Scale
    ) -> None:
        self._reading = Reading(text, dtype, variant)
        self._text, self._variant, self._rng, self._scale = text, variant, rng, scale
        self._retries = _RETRIES_IN_ALL
        ranks = [1, 1, 2, 2, 2, 3] if scale.long else [1, 2, 2, 2, 3, 3, 4]
        self._rank = scale.rank if scale.rank > 4 else min(scale.rank, rng.choice(ranks))
        self._may_be_empty = scale.size > 2 and not scale.long
        largest = max(rng.randint(2, scale.size), rng.randint(2, scale.size))
        smallest = rng.choice([largest, largest, 1, 1, 1, 0 if self._may_be_empty else 1])
        self._sizes = [*range(smallest, largest + 1)]  # Equal sizes fit any product.
        if scale.long:
            size, small = scale.long[0], rng.choice(self._sizes)
            parts = [small, size - small]  # They may be joined to the length of another axis.
            others = [rng.choice([[], [small], parts]), [*scale.long[1:]] * 2]
            self._sizes = [size, size, *rng.choice(others[: len(scale.long)])]
        self._shapes: list[Shape] = []

    def draw(self) -> Reading:
        """Return a reading whose left side has the pattern's operators, or raise RuleError."""
        reading, variant = self._reading, self._variant
        for pattern in variant.patterns:
            self._term(pattern)
        left = reading.left
        if heads_in(variant.patterns[0], left, reading.bound) is None:
            raise reading.source.error(f"no term matches this pattern, as it is read as {left}")
        dtype = self._text.dtype_of_match(variant, reading.bound, left)
        if dtype is None:
            raise reading.source.error(f"this has the type {left.dtype}, which the heading lacks")
        return Reading(self._text, dtype, variant, reading.bound)

    def _term(self, pattern: Pattern) -> Expr | None:
        if isinstance(pattern, Leaf):
            return self._variable(pattern.name) if pattern.name else None
        bound, tries = self._reading.bound, 0
        before, known = dict(bound), len(self._shapes)
        while True:
            try:
                return self._node(pattern)
            except RuleError:
                tries, self._retries = tries + 1, self._retries - 1
                if tries == _RETRIES_EACH or self._retries <= 0:
                    raise
                bound.clear()
                bound.update(before)
                del self._shapes[known:]

    def _node(self, operator: Operator) -> Expr | None:
        reading = self._reading
        if operator.head.op == "broadcast_to" and self._rng.random() < 0.5:
            self._bind_scalar(operator.operands[0])
        operands = [self._term(operand) for operand in operator.operands]
        if any(name not in reading.bound for name in operator.names):
            terms = [term for term in operands if term is not None]
            for name, value in operator.named(self._attributes(operator, terms)):
                reading.bound.setdefault(name, value)
            for name in operator.names:
                if name not in reading.bound:
                    raise reading.source.error(f"{name} does not stand for an attribute here")
        if operator.tree is None:
            return None
        term = reading.pattern(reading.source.part(operator.tree), operator.position)
        self._shapes.append(term.shape)
        return term

    def _bind_scalar(self, pattern: Pattern) -> None:
        """A constant matrix, or a multiple of the identity, starts from a scalar."""
        if isinstance(pattern, Leaf) and pattern.name and not self._text.is_condition(pattern.name):
            self._reading.bound.setdefault(pattern.name, var(pattern.name, self._reading.dtype))

    def _variable(self, name: str) -> Expr:
        bound, rng = self._reading.bound, self._rng
        if name not in bound:
            shape = () if is_literal_name(name) else self._shape()
            self._shapes.append(shape)
            if shape and self._may_be_empty and rng.random() < 0.1:  # One term alone is empty.
                axis = rng.randrange(len(shape))
                shape = (*shape[:axis], 0, *shape[axis + 1 :])
            if name in self._variant.subscripts:
                bound[name] = self._subscript(name, shape)
            elif self._text.is_condition(name):
                bound[name] = var(name, DType.BOOL, shape)
            else:
                is_other = name in self._variant.free and rng.random() < 0.15
                dtype = rng.choice(_OTHER_DTYPES) if is_other else self._reading.dtype
                bound[name] = var(name, dtype, shape)
        if not isinstance(term := bound[name], Expr):
            raise self._reading.source.error(f"{name} stands for both an attribute and a term")
        return term

    def _subscript(self, name: str, shape: Shape) -> Expr:
        reach = self._rng.choice(self._sizes) + self._rng.choice([0, 0, 1]) or 1
        if is_literal_name(name):
            return const(self._rng.randrange(-reach, reach))
        return var(name, DType.INT64, shape, (-reach, reach - 1))

    def _size(self) -> int:
        seen = [size for shape in self._shapes for size in shape if isinstance(size, int)]
        return self._rng.choice(seen if seen and self._rng.random() < 0.6 else self._sizes)

    def _far(self) -> int:
        """Return an offset or a step that only a long axis has room for, or else 0."""
        return self._rng.choice(self._scale.long or (0,))

    def _shape(self) -> Shape:
        rng = self._rng
        if self._shapes and rng.random() < 0.3:
            shape = rng.choice(self._shapes)
            return self._limited([n if rng.random() < 0.8 else self._size() for n in shape])
        rank = self._rank if rng.random() < 0.6 else rng.randint(0, min(3, self._scale.rank))
        return self._limited([self._size() for _ in range(rank)])

    def _limited(self, sizes: list[Any]) -> Shape:
        """Shorten some axes, if the tensor would be slow to compute with."""
        for axis in self._rng.sample(range(len(sizes)), len(sizes)) if self._scale.long else ():
            if math.prod(sizes) > self._scale.elements:
                sizes[axis] = min(sizes[axis], self._rng.choice([1, 2, 3, 3]))
        return tuple(sizes)

    def _attributes(self, operator: Operator, operands: list[Expr]) -> tuple[Any, ...]:
        rng, head = self._rng, operator.head
        shape: Any = operands[0].shape if operands else ()
        axis = rng.randrange(len(shape) or 1)
        match head.op:
            case "transpose":
                return (tuple(rng.sample(range(len(shape)), len(shape))),)
            case "reshape":
                return (self._reshaped(shape),)
            case "broadcast_to":
                leading = self._shape()[: rng.choice([0, 1, 2] if shape else [1, 2, 2, 3])]
                if len(operator.names) == 1 and not shape and rng.random() < 0.5:
                    leading = (self._size(),)
                return ((*leading, *(self._size() if n == 1 else n for n in shape)),)
            case "reduce":
                axes = {axis, *(each for each in range(len(shape)) if rng.random() < 0.3)}
                return (*head.attrs, tuple(sorted(axes)))
            case "slice" | "update_slice":
                counts = operands[1].shape if operands[1:] else ()
                given = [*counts, *[None] * len(shape)]
                return tuple(zip(*map(self._range, shape, given), strict=True)) or ((), (), ())
            case "tril" | "triu":
                return (rng.randint(-2, 2) + rng.choice([0, 0, 1, -1]) * self._far(),)
            case "ramp":
                return (self._size(),)
            case "cast":
                return (rng.choice([self._reading.dtype, *_OTHER_DTYPES]),)
        return (self._function(operands),) if head.op == ANY_FUNCTION else (*head.attrs, axis)

    def _reshaped(self, shape: tuple[int, ...]) -> Shape:
        rng, sizes = self._rng, [size for size in shape if size != 1]
        if rng.random() < 0.4:
            rng.shuffle(sizes)
            cut = rng.randint(0, len(sizes))
            sizes = [math.prod(sizes[:cut]), *sizes[cut:]]
        for _ in range(rng.choice([0, 1, 1, 2])):
            sizes.insert(rng.randint(0, len(sizes)), 1)
        return tuple(sizes)

    def _range(self, size: int, count: Any) -> tuple[int, int, int]:
        """Return a start, a step and a count. Rules mostly speak of a whole axis or of its ends."""
        rng = self._rng
        if not size or rng.random() < 0.3:
            return 0, 1, size
        step = rng.choice([1, 1, 1, 1, 2, 2, -1, -2, rng.choice([3, -3, 4, self._far() or 3])])
        start = rng.choice([0, size - 1, rng.randrange(size)])
        most = len(range(start, size if step > 0 else -1, step))
        count = rng.choice([most, most, 1, rng.randint(0, most)]) if count is None else count
        return start, step, count

    def _function(self, operands: list[Expr]) -> Elementwise:
        rng = self._rng
        for op in rng.sample(list(_FUNCTIONS), len(_FUNCTIONS)) if operands else ():
            args = list(operands)
            while len(args) < _FUNCTIONS[op]:
                scalar = const(rng.choice([0, 1, 2, 3]), operands[-1].dtype)
                args.insert(rng.randint(0, len(args)), scalar)
            with suppress(Error):
                node = make(op, args, (rng.choice(_OTHER_DTYPES),) if op == "cast" else ())
                if node.args == tuple(args) and all(operand.shape for operand in operands):
                    return Elementwise.of(node)
        raise self._reading.source.error("no elementwise function takes these operands")
