"""Spells a call that makes its own results as two plain external calls around an allocation."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from eqsat.ir import DType, External, cast, const, make, var
from eqsat.ir.names import Names
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    ExternalCall,
    Function,
    Let,
    Stmt,
    block,
    transform,
    walk,
)


def without_allocating_calls(function: Function) -> Function:
    if not any(isinstance(stmt, AllocatingCall) for stmt in walk(function.body)):
        return function
    fresh = Names.of(function).fresh

    def spelt(stmt: Stmt) -> Stmt | None:
        if not isinstance(stmt, AllocatingCall):
            return None
        name, waiting = stmt.external.name, _Results(stmt)
        sizes = var(fresh("sizes"), DType.INT64, (len(stmt.sizes),))
        measured = (
            cast(make("load", [sizes, const(k)]), DType.INDEX) for k in range(len(stmt.sizes))
        )
        return block(
            Allocate(sizes),
            ExternalCall(External(name, waiting.make, ()), stmt.args, (sizes,)),
            *map(Let, stmt.sizes, measured),
            *map(Allocate, stmt.results),
            ExternalCall(External(name, waiting.take, ()), (), stmt.results),
        )

    return replace(function, body=transform(function.body, spelt))


class _Results(threading.local):
    """Holds a call's results, for the thread that made it, until their buffers exist."""

    def __init__(self, call: AllocatingCall) -> None:
        self._call = call
        self._arrays: tuple[Any, ...] = ()

    def make(self, *arguments: Any) -> Any:
        made = self._call.external.function(*arguments)
        arrays = tuple(map(np.asarray, made if isinstance(made, tuple) else [made]))
        sizes = self._call.measure(arrays)
        self._arrays = arrays
        return np.array(sizes, np.int64)

    def take(self) -> tuple[Any, ...]:
        arrays, self._arrays = self._arrays, ()
        return arrays
