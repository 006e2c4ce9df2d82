"""Arrays whose dtype depends on what a list turns out to hold."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import compress, product

import numpy as np

from eqsat.frontend.source.builder import storage
from eqsat.frontend.source.builder.branching import first_of, for_each_option
from eqsat.frontend.source.builder.frame import Code, Frame
from eqsat.frontend.source.builder.kinds import (
    Array,
    Kind,
    Number,
    Record,
    Union,
    element_kind,
    is_sequence,
    options_of,
)
from eqsat.frontend.source.builder.values import Value, literal, number, static
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.ir import DType, const
from eqsat.ir.statements import Block, For
from eqsat.ir.types import promote


class DtypeVaries(Unsupported):
    """Raised by a handler for a list that it needs as an array of one dtype.

    The caller converts the list, and calls the handler for each dtype that the array may have.
    """

    def __init__(self, items: Value) -> None:
        super().__init__("the dtype of a list here depends on what it holds. Use np.array on it")
        self.items = items


def possible_dtypes(kind: Kind) -> list[DType]:
    """List the dtypes of all the numbers that a value of this kind could hold."""
    found: list[DType] = []
    for option in options_of(kind):
        if isinstance(option, Number | Array):
            found.append(DType.INT64 if option.dtype is DType.INDEX else option.dtype)
        elif is_sequence(option):
            found += possible_dtypes(element_kind(option))
    return list(dict.fromkeys(found))


def dtypes_by_mask(kind: Kind, empty: DType = DType.FLOAT64) -> dict[DType, list[int]]:
    """Map each dtype that NumPy may give such a value to the sets of `possible_dtypes` that do."""
    dtypes = possible_dtypes(kind)
    if _is_settled(kind):
        return {reduce(promote, dtypes) if dtypes else empty: []}
    masks: dict[DType, list[int]] = {}
    for mask, bits in enumerate(product([False, True], repeat=len(dtypes))):
        met = list(compress(dtypes, bits[::-1]))
        masks.setdefault(reduce(promote, met) if met else empty, []).append(mask)
    return masks


def array_by_contents(frame: Frame, source: Value, empty: DType = DType.FLOAT64) -> Value:
    """Make an array with the dtype that NumPy would choose at run time."""
    dtypes, masks = possible_dtypes(source.kind), dtypes_by_mask(source.kind, empty)
    if len(masks) == 1:
        return frame.call(np.array, source, static(next(iter(masks)).numpy))
    found = _dtypes_met(frame, dtypes, source)
    tests = [
        reduce(partial(plain, "or"), (plain("eq", found, m) for m in each))
        for each in masks.values()
    ]
    arms = [partial(frame.call, np.array, source, static(dtype.numpy)) for dtype in masks]
    return first_of(frame, list(zip(tests, arms, strict=True)))


def _is_settled(kind: Kind) -> bool:
    if isinstance(kind, Record):
        return all(map(_is_settled, kind.items))
    return not isinstance(kind, Union) and not is_sequence(kind)


def _dtypes_met(frame: Frame, dtypes: Sequence[DType], value: Value) -> Value:
    """Return a mask with a bit for each of `dtypes` that is in the value."""

    def of_option(option: Value) -> Value:
        if option.is_tuple:
            masks = (_dtypes_met(frame, dtypes, item) for item in option.items)
            return reduce(partial(plain, "bit_or"), masks, literal(0))
        if (
            is_sequence(option.kind)
            and len(dtypes) == 1
            and isinstance(element_kind(option.kind), Number)
        ):
            return plain("min", frame.call(len, option), 1)
        if is_sequence(option.kind) and possible_dtypes(option.kind):
            return _met_in_list(frame, dtypes, option)
        return literal(sum(1 << dtypes.index(each) for each in possible_dtypes(option.kind)))

    return for_each_option(frame, of_option, value)


def _met_in_list(frame: Frame, dtypes: Sequence[DType], items: Value) -> Value:
    cells = storage.new_cells(frame, "dtypes", [DType.INDEX], shared=False)
    storage.store_parts(frame, cells, [const(0)])
    position, count = frame.fresh("k", DType.INDEX), frame.call(len, items)
    body: Code = []
    frame.emit(For(position, const(0), count.expr, Block()), body)
    with frame.inside(body):
        try:
            mask = _dtypes_met(frame, dtypes, storage.element_at(frame, items, position))
            earlier = number(storage.load_parts(frame, cells)[0])
            storage.store_parts(frame, cells, [plain("bit_or", earlier, mask).expr])
        except PathEnds as ending:
            frame.end_path(ending)
    return number(storage.load_parts(frame, cells)[0])
