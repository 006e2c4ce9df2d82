"""The sizes at which faults hide: tiny ones, those around tiles, and those that the code names."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from eqsat.ir import Expr
from eqsat.prove import values
from eqsat.prove.inputs import literals
from eqsat.prove.inputs.literals import Number
from eqsat.prove.values import Inputs

LARGEST = 1 << 21
_TINY = (1, 2, 3, 0, 4, 5)
_AROUND_POWERS = [2**power + step for power in range(3, 13) for step in (0, 1, -1)]
_TILES = (6, 10, 11, 12, 13, 14, 18, 20, 24, 30, 48, 50, 60, 96, 100, 101, 192, 384, 768, 1000)
_MAX_LITERALS = 16
_MAX_COMBINED = 24
_MAX_TINY_SHAPES = 100


def small(sizes: Sequence[Expr], turn: int) -> Inputs:
    """Sizes from 2 to 7 that mostly differ, or the least that their bounds allow."""
    return {v: inside(2 + (turn + k * (1 + turn // 6)) % 6, v) for k, v in enumerate(sizes)}


def tiny(sizes: Sequence[Expr]) -> Iterator[Inputs]:
    """Every combination of the very smallest sizes, or for many axes an even share of them."""
    if len(sizes) > 4:
        for size, length in product(sizes, _TINY):
            yield small(sizes, 0) | {size: inside(length, size)}
        yield from ({size: inside(length, size) for size in sizes} for length in _TINY)
        return
    shapes = sorted(product(_TINY[: 6 if len(sizes) < 3 else 4], repeat=len(sizes)), key=sum)
    for lengths in shapes[:: 1 + 2 * (len(shapes) > _MAX_TINY_SHAPES)]:
        yield {size: inside(length, size) for size, length in zip(sizes, lengths, strict=True)}


def usual(sizes: Sequence[Expr]) -> list[Inputs]:
    """Sizes around powers of two and common tiles."""
    lengths = sorted([*_AROUND_POWERS, *_TILES])
    return _shapes(sizes, dict.fromkeys(sizes, lengths))


def named(sizes: Sequence[Expr], hints: Sequence[Number]) -> list[Inputs]:
    """Sizes at the ends of a declared range, and around the constants and their multiples."""
    whole = [abs(n) for n in hints if isinstance(n, int) and 2 < abs(n) < LARGEST][:_MAX_LITERALS]
    near = [m * n + step for n in whole for m, step in ((1, 0), (1, 1), (1, -1), (2, 0), (2, 1))]
    near += [n + 2 for n in whole] + [3 * n + n // 2 for n in whole]
    computed = [n for n in literals.combined(whole) if isinstance(n, int) and 5 < n < 5000]
    near += [n + step for n in computed[:_MAX_COMBINED] for step in (0, 1)]
    lengths = {}
    for size in sizes:
        ends = [end + step for end in values.value_range(size) if end for step in (0, 1, -1)]
        lengths[size] = sorted({*near, *ends})
    return _shapes(sizes, lengths)


def _shapes(sizes: Sequence[Expr], lengths: dict[Expr, list[int]]) -> list[Inputs]:
    """Each length on its own axis beside small ones, on two axes, and on all."""
    shapes: list[Inputs] = []
    for size in sizes:
        allowed = [n for n in lengths[size] if 0 <= n <= LARGEST and inside(n, size) == n]
        shapes += [small(sizes, turn) | {size: n} for turn, n in enumerate(allowed)]
    groups = [*combinations(sizes, 2)][: 6 * (len(sizes) > 2)] + [tuple(sizes)] * (len(sizes) > 1)
    for group in groups:
        common = lengths[group[0]][:: 1 if len(group) == len(sizes) else 4]
        for turn, length in enumerate(n for n in common if 0 <= n <= LARGEST):
            apart = turn % 3 == 2
            chosen = {v: inside(length + k * apart, v) for k, v in enumerate(group)}
            shapes.append(small(sizes, turn) | chosen)
    return shapes


def inside(length: int, size: Expr) -> int:
    """The nearest length within the bounds. Small ones stay apart at the lower end."""
    low, high = values.value_range(size)
    if low is not None and length < low:
        length = low + (length if low > max(_TINY) else 0)
    return length if high is None else min(length, high)
