"""Calls on copies of the arrays that native code cannot take, where nothing can tell."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from eqsat.errors import Place, RunTimeRefusal

_CAUSE = (
    "an array that is byte-swapped, unaligned or read-only has to be copied here, and {}. "
    "Pass a copy in the machine's byte order"
)


def arrays_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [each for item in value for each in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def overlap(arrays: Sequence[Any]) -> bool:
    return any(np.may_share_memory(*pair) for pair in combinations(arrays, 2))


def call_on_copies(
    entry: Callable[..., Any],
    parts: Sequence[Any],
    place: Place,
    reads_dtype: Place | None,
    *,
    writes: bool,
    read_only: bool,
) -> Any:
    """Copy what is byte-swapped or unaligned, and with `read_only` what is that too."""
    usable = [_usable(part, read_only) for part in parts]
    pairs = [(part, new) for part, new in zip(parts, usable, strict=True) if part is not new]
    originals = {id(new): part for part, new in pairs}
    copied = [(part, new) for part, new in pairs if new.flags.owndata]
    if not copied:
        return _with_originals(entry(*usable), originals) if pairs else entry(*parts)
    arrays, swapped = arrays_in(parts), {c.dtype for part, c in copied if not part.dtype.isnative}
    if writes and any(sum(np.may_share_memory(p, each) for each in arrays) > 1 for p, _ in copied):
        raise RunTimeRefusal(_CAUSE.format("it overlaps another"), place)
    if swapped and reads_dtype:
        raise RunTimeRefusal(_CAUSE.format("its dtype may be read"), reads_dtype)
    saved = [(each, each.copy()) for each in arrays if writes and each.flags.writeable]
    given = {id(each): each for each in arrays_in(usable)}  # The call may add to a list.
    try:
        result = entry(*usable)
    finally:
        for part, copy in copied:
            if writes and part.flags.writeable:
                part[...] = copy
    for each in (each for each in arrays_in([result, usable]) if id(each) not in given):
        if each.dtype in swapped or any(np.may_share_memory(each, copy) for _, copy in copied):
            for array, before in saved:
                array[...] = before
            raise RunTimeRefusal(_CAUSE.format("the result may show that"), place)
    return _with_originals(result, originals)


def _usable(value: Any, copies_read_only: bool) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    is_fine = value.flags.aligned and value.dtype.isnative
    if is_fine and (value.flags.writeable or not copies_read_only):
        return np.asarray(value)
    return np.asarray(value).astype(value.dtype.newbyteorder("="))


def _with_originals(result: Any, originals: dict[int, Any]) -> Any:
    if isinstance(result, list):
        result[:] = (_with_originals(each, originals) for each in result)
    if isinstance(result, tuple):
        return tuple(_with_originals(each, originals) for each in result)
    return originals.get(id(result), result)
