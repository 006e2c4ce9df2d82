"""Keeps machine code apart by the processor that it is for."""

from collections.abc import Callable
from typing import TypeVar

from eqsat import cache
from eqsat.llvm.target import host

T = TypeVar("T")


def fingerprint() -> str:
    """Differs between any two installations, or machines, that could compile differently."""
    return f"{cache.fingerprint()} {host()!r}"


def cached(key: object, build: Callable[[], T]) -> T:
    """What `build` gives, from the disk if any process on such a machine has built it before."""
    return cache.cached((repr(host()), key), build)
