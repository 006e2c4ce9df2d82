"""Loop transformations: pure steps from one function to another, addressed by name.

A step checks that it is well formed, and raises `ScheduleError` if not. It does not check
dependences: whoever applies it vouches that the result stays the same.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from eqsat.ir import Expr
from eqsat.ir.statements import Function
from eqsat.loops.transforms.buffers import cache_read, cache_write, compress
from eqsat.loops.transforms.lifetimes import reuse, trim_lifetimes
from eqsat.loops.transforms.producers import fuse_into
from eqsat.loops.transforms.reductions import accumulate, rfactor
from eqsat.loops.transforms.structure import (
    distribute,
    flatten,
    fuse,
    move,
    parallel,
    reorder,
    split,
    unroll,
    vectorize,
)

__all__ = [
    "Step",
    "accumulate",
    "cache_read",
    "cache_write",
    "compress",
    "distribute",
    "flatten",
    "fuse",
    "fuse_into",
    "move",
    "parallel",
    "reorder",
    "reuse",
    "rfactor",
    "split",
    "trim_lifetimes",
    "unroll",
    "vectorize",
]


@dataclass(frozen=True)
class Step:
    """A transformation with its arguments. It prints as the call that a user would write."""

    transform: Callable[..., Function]
    args: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, function: Function) -> Function:
        return self.transform(function, *self.args, **self.options)

    def __str__(self) -> str:
        options = [f"{name}={_written(value)}" for name, value in self.options.items()]
        return f"{self.transform.__name__}({', '.join([*map(_written, self.args), *options])})"


def _written(value: Any) -> str:
    return repr(str(value) if isinstance(value, Expr) else value).replace("'", '"')
