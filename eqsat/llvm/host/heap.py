"""Python's side of a scripted function's heap: it puts lists in, and takes results out."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eqsat.errors import AllocationError, OverflowRefusal
from eqsat.ir import DType
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type
from eqsat.passes.lowering.words import WORD_BYTES, Head, Heap, element_form, words_of

_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawMalloc", ctypes.pythonapi)
)
_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_Axes = tuple[int, ...]
_Block = ctypes.c_int64 * len(Head)


class _Adopted:
    """Memory that an array took out of the heap, and that is freed with its last view."""

    def __init__(self, address: int) -> None:
        self._address, self._release = address, _release

    def __del__(self) -> None:
        self._release(self._address)


class _Exported:
    """Shows NumPy some memory, and keeps its owner alive."""

    def __init__(self, owner: Any, address: int, shape: _Axes, strides: _Axes, size: int) -> None:
        is_read_only = isinstance(owner, np.ndarray) and not owner.flags.writeable
        self._owner = owner
        self.__array_interface__ = {
            "version": 3, "data": (address, is_read_only), "typestr": f"|V{size}",
            "shape": shape, "strides": strides,
        }  # fmt: skip


def _at(address: int, dtype: DType, shape: _Axes, strides: _Axes, owner: Any = None) -> Any:
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    return np.asarray(_Exported(owner, address, shape, strides, dtype.bits // 8)).view(dtype.numpy)


class CallHeap:
    """The heap of one call. `arrays` are those that the call can reach from outside it."""

    def __init__(self) -> None:
        self._state = (ctypes.c_int64 * len(Heap))()
        self.address = ctypes.addressof(self._state)
        self.arrays: list[np.ndarray[Any, Any]] = []
        self._blocks: dict[int, int] = {}
        self._given: list[tuple[int, ListType, list[Any]]] = []
        self._taken: dict[Any, Any] = {}
        self._owners: dict[int, _Adopted] = {}

    def free(self) -> None:
        address = self._state[Heap.NEWEST]
        while address:
            block = _Block.from_address(address)
            older = block[Head.OLDER]
            _release(None if address in self._owners else block[Head.DATA])
            _release(address)
            address = older

    def to_words(self, type: Type, value: Any) -> list[Any]:
        if value is None:
            return [0] * len(words_of(type))
        match type:
            case TupleType(items):
                return [w for pair in zip(items, value, strict=True) for w in self.to_words(*pair)]
            case ListType():
                return [self._blocks.get(id(value)) or self._put_list(type, value)]
            case ArrayType():
                self.arrays.append(value)
                strides = [stride // value.itemsize for stride in value.strides]
                return [0, value.ctypes.data, *value.shape, *strides]
        return [value]

    def _put_list(self, type: ListType, items: list[Any]) -> int:
        width, pointers = element_form(type.item)
        size = len(items) * width * WORD_BYTES
        address, data = _allocate(ctypes.sizeof(_Block)), _allocate(size)
        if not (address and data):
            _release(address)
            _release(data)
            raise AllocationError("there is no room for a list")
        head = [self._state[Heap.NEWEST], 0, data, size, len(items), len(items), width, pointers]
        _Block.from_address(address)[:] = head
        self._state[Heap.NEWEST] = self._blocks[id(items)] = address
        self._state[Heap.BYTES] += size
        self._given.append((address, type, items))
        self._taken[address] = items
        is_plain = isinstance(type.item, DType)
        values = (
            [items] if is_plain else zip(*(self.to_words(type.item, i) for i in items), strict=True)
        )
        for column, given in zip(self._columns(address, type), values, strict=False):
            try:
                column[:] = given
            except OverflowError:
                raise OverflowRefusal("an int in a list does not fit in 64 bits") from None
        return int(address)

    def _columns(self, address: int, type: ListType) -> list[Any]:
        head = _Block.from_address(address)
        shape, strides = (head[Head.LENGTH],), (head[Head.WIDTH] * WORD_BYTES,)
        words = enumerate(words_of(type.item))
        return [
            _at(head[Head.DATA] + k * WORD_BYTES, word.dtype, shape, strides) for k, word in words
        ]

    def from_words(self, type: Type, words: Iterator[Any]) -> Any:
        match type:
            case TupleType(items):
                return tuple([self.from_words(item, words) for item in items])
            case ListType():
                address = next(words)
                if address and address not in self._taken:
                    self._taken[address] = self._elements(address, type)
                return self._taken.get(address)
            case ArrayType():
                reference: tuple[Any, ...] = (type.dtype, *(next(words) for _ in words_of(type)))
                if reference not in self._taken:
                    self._taken[reference] = self._array(*reference)
                return self._taken[reference]
        return next(words)

    def _elements(self, address: int, type: ListType) -> list[Any]:
        columns = [column.tolist() for column in self._columns(address, type)]
        if isinstance(type.item, DType):
            return list(columns[0])
        rows = (
            zip(*columns, strict=True)
            if columns
            else [()] * _Block.from_address(address)[Head.LENGTH]
        )
        return [self.from_words(type.item, iter(row)) for row in rows]

    def _array(self, dtype: DType, block: int, address: int, *axes: int) -> Any:
        shape, steps = axes[: len(axes) // 2], axes[len(axes) // 2 :]
        strides = tuple(step * dtype.bits // 8 for step in steps)
        if not block:
            return self._borrowed(address, dtype, shape, strides)
        if block not in self._owners:
            self._owners[block] = _Adopted(_Block.from_address(block)[Head.DATA])
        return _at(address, dtype, shape, strides, self._owners[block])

    def _borrowed(self, address: int, dtype: DType, shape: _Axes, strides: _Axes) -> Any:
        """An array from outside the heap, or a view that keeps alive whichever may hold it."""
        owners = [
            each for each in self.arrays if byte_bounds(each)[0] <= address <= byte_bounds(each)[1]
        ]
        for each in owners:
            is_alike = (each.ctypes.data, each.shape, each.dtype) == (address, shape, dtype.numpy)
            steps_of_both = zip(shape, each.strides, strides, strict=False)
            if is_alike and all(size < 2 or own == given for size, own, given in steps_of_both):
                return each
        if len(owners) == 1 and owners[0].flags.c_contiguous and 0 not in shape:
            with suppress(ValueError):  # NumPy cannot make a buffer of every dtype.
                offset = address - owners[0].ctypes.data
                return np.ndarray(shape, dtype.numpy, owners[0], offset, strides)
        return _at(address, dtype, shape, strides, owners if len(owners) != 1 else owners[0])

    def write_back(self) -> None:
        for address, type, items in self._given:
            items[:] = self._elements(address, type)
