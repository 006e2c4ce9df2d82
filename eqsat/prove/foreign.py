"""Passes arrays to and from other libraries. It uses torch only if something has imported it."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.ir import DType


def has_torch() -> bool:
    return sys.modules.get("torch") is not None


def asks_for_tensors(function: Callable[..., Any]) -> bool:
    """Whether a function is torch's own, or says in its annotations that it takes tensors."""
    if not has_torch():
        return False
    homes = [getattr(each, "__module__", "") for each in (function, *type(function).__mro__)]
    if any(str(home).partition(".")[0] == "torch" for home in homes):
        return True
    annotations = getattr(function, "__annotations__", {})
    return any("Tensor" in str(kind) for name, kind in annotations.items() if name != "return")


def called_by(function: Callable[..., Any]) -> Any:
    """What has a function's real parameters: for a torch module, its `forward`."""
    return getattr(function, "forward", function) if asks_for_tensors(function) else function


def to_torch(value: Any) -> Any:
    """A tensor of an array that is ours to give away. Python's own numbers stay as they are."""
    torch = sys.modules["torch"]
    if not isinstance(value, np.ndarray | np.generic):
        return value
    array = np.asarray(value)
    if min(array.strides, default=0) < 0:  # torch has no such strides.
        array = array.copy()
    if array.dtype == DType.BFLOAT16.numpy:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    """Another library's array as NumPy's. Anything else is returned as it is."""
    if isinstance(value, np.ndarray | np.generic | int | float):
        return value
    if has_torch() and isinstance(value, (torch := sys.modules["torch"]).Tensor):
        plain = value.detach().cpu().resolve_conj().resolve_neg()
        if plain.dtype == torch.bfloat16:
            return plain.view(torch.int16).numpy().view(DType.BFLOAT16.numpy)
        return plain.numpy()
    if hasattr(value, "__array__"):
        return np.asarray(value)
    return np.from_dlpack(value) if hasattr(value, "__dlpack__") else value
