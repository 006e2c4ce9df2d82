"""Instructions that move data between the lanes of vectors."""

from collections.abc import Callable, Iterable, Sequence

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import Builder, Value, llvm_type


def lane_numbers(builder: Builder, dtype: DType, lanes: int, step: int = 1) -> Value:
    """The constant 0, step, 2 * step, ..."""
    elements = ", ".join(str(builder.constant(lane * step, dtype)) for lane in range(lanes))
    return Value(builder, f"<{elements}>", dtype, lanes)


def shuffle(first: Value, picks: Iterable[int], second: Value | None = None) -> Value:
    """The chosen lanes of one vector, or of two laid end to end."""
    chosen = list(picks)
    if len(chosen) == 1 and second is None:
        return extract(first, chosen[0])
    mask = ", ".join(f"i32 {pick}" for pick in chosen)
    other = second.ref if second is not None else "poison"
    ref = first.builder.assign(
        f"shufflevector {first}, {first.type} {other}, <{len(chosen)} x i32> <{mask}>"
    )
    return Value(first.builder, ref, first.dtype, len(chosen))


def reverse(vector: Value) -> Value:
    return shuffle(vector, reversed(range(vector.lanes)))


def extract(vector: Value, lane: int | Value) -> Value:
    if vector.lanes == 1:
        return vector
    position = f"i32 {lane}" if isinstance(lane, int) else lane
    ref = vector.builder.assign(f"extractelement {vector}, {position}")
    return Value(vector.builder, ref, vector.dtype, 1)


def gather_scalars(scalars: Sequence[Value]) -> Value:
    builder, dtype = scalars[0].builder, scalars[0].dtype
    type, ref = llvm_type(dtype, len(scalars)), "poison"
    for lane, scalar in enumerate(scalars):
        ref = builder.assign(f"insertelement {type} {ref}, {scalar}, i32 {lane}")
    return Value(builder, ref, dtype, len(scalars))


def interleave(vectors: Sequence[Value]) -> Value:
    """The first lane of each vector, then the second of each, and so on."""
    lanes, parts = vectors[0].lanes, list(vectors)
    while len(parts) > 2:
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [shuffle(left, range(2 * left.lanes), right) for left, right in pairs]
    picks = (part * lanes + lane for lane in range(lanes) for part in range(len(vectors)))
    return shuffle(parts[0], picks, parts[1])


def fold_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine all the lanes, pairwise."""
    leftovers = []
    while vector.lanes > 1:
        half = vector.lanes // 2
        if vector.lanes % 2:
            leftovers.append(extract(vector, vector.lanes - 1))
        vector = combine(shuffle(vector, range(half)), shuffle(vector, range(half, 2 * half)))
    for leftover in leftovers:
        vector = combine(vector, leftover)
    return vector


def blend(condition: Value, then: Value, otherwise: Value) -> Value:
    """A choice, in which any operand may be a scalar."""
    lanes = max(condition.lanes, then.lanes, otherwise.lanes)
    then = then.splat(lanes)
    return then.derive(f"select {condition}, {then}, {otherwise.splat(lanes)}")
