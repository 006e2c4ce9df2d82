"""How objects lie in machine words. `heap.ir` has the code that keeps the heap."""

from enum import IntEnum
from typing import NamedTuple

from eqsat.errors import LimitError
from eqsat.ir import DType
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type

WORD_BYTES = 8
WIDEST_ELEMENT = 62


class Heap(IntEnum):
    """The words of a call's heap."""

    NEWEST = 0
    BYTES = 1


class Head(IntEnum):
    """The words of a block."""

    OLDER = 0
    MARK = 1
    DATA = 2
    BYTES = 3
    LENGTH = 4
    CAPACITY = 5
    WIDTH = 6
    POINTERS = 7


class Word(NamedTuple):
    dtype: DType
    is_block: bool = False


def words_of(type: Type) -> list[Word]:
    """An array is its block (0 if it is not on the heap), its address, sizes and strides."""
    match type:
        case TupleType(items):
            return [word for item in items for word in words_of(item)]
        case ListType():
            return [Word(DType.INDEX, is_block=True)]
        case ArrayType(_, ndim):
            return [Word(DType.INDEX, is_block=True), *[Word(DType.INDEX)] * (1 + 2 * ndim)]
    assert isinstance(type, DType)
    return [Word(type)]


def element_form(item: Type) -> tuple[int, int]:
    """Return the width and the pointer bits of a list's elements."""
    words = words_of(item)
    if any(word.is_block for word in words[WIDEST_ELEMENT:]):
        raise LimitError(
            f"an element of a list that holds lists or arrays has over {WIDEST_ELEMENT} parts"
        )
    return max(len(words), 1), sum(word.is_block << k for k, word in enumerate(words))
