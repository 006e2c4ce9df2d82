"""The reference interpreter of statements. Every loop runs serially, whatever its kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, DomainError, OutOfRangeError
from eqsat.ir.binding import bind
from eqsat.ir.expr import Expr
from eqsat.ir.interpreter import as_value, evaluate_bound
from eqsat.ir.scalars import ON_ARRAYS
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Call,
    Continue,
    ExternalCall,
    For,
    Free,
    Function,
    If,
    Let,
    Module,
    Raise,
    Return,
    Stmt,
    Store,
    While,
)
from eqsat.ir.types import DType
from eqsat.ir.walk import variables


def execute(program: Module | Function, *arguments: Any) -> Any:
    """Run a function, or a module's first. Returns None, its one result, or a tuple of them."""
    module = program if isinstance(program, Module) else Module((program,))
    results = _Frame(module, module.functions[0], arguments).run()
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def _uninitialised(shape: Sequence[int], dtype: DType) -> Any:
    """Return a buffer filled with a conspicuous value, so that reading it too early shows."""
    if any(size < 0 for size in shape):
        raise DomainError(f"cannot allocate the shape {tuple(shape)}")
    filler = np.nan if dtype.is_float else dtype.limits[1] // 3 + 1
    return np.full(shape, filler, object if dtype is DType.INDEX else dtype.numpy)


class _Frame:
    """One call of a function."""

    def __init__(self, module: Module, function: Function, arguments: Sequence[Any]) -> None:
        if len(arguments) != len(function.params):
            raise ArgumentError(
                f"{function.name} takes {len(function.params)} arguments, not {len(arguments)}"
            )
        self.module, self.function = module, function
        given = dict(zip(function.params, arguments, strict=True))
        self.values = bind(variables(function.params), given)
        self.results: list[Any] = []

    def run(self) -> list[Any]:
        with np.errstate(all="ignore"):
            self._block(self.function.body)
        return self.results

    def _evaluate(self, *exprs: Expr) -> list[Any]:
        return evaluate_bound(exprs, self.values, wrap_subscripts=False)

    def _block(self, body: Block) -> Stmt | None:
        """Run statements; return the Break, Continue or Return that cut them short."""
        for stmt in body.stmts:
            if jump := self._statement(stmt):
                return jump
        return None

    def _statement(self, stmt: Stmt) -> Stmt | None:
        match stmt:
            case Block():
                return self._block(stmt)
            case For() | While():
                return self._loop(stmt)
            case If(condition, then, otherwise):
                return self._block(then if self._evaluate(condition)[0] else otherwise)
            case Break() | Continue():
                return stmt
            case Return(values):
                self.results = self._evaluate(*values)
                return stmt
        self._effect(stmt)
        return None

    def _loop(self, loop: For | While) -> Stmt | None:
        counts = (
            range(*self._evaluate(loop.start, loop.stop)) if isinstance(loop, For) else iter(int, 1)
        )
        for count in counts:
            self.values.update(dict.fromkeys(loop.binds, count))
            jump = self._block(loop.body)
            if isinstance(jump, Break | Return):
                return jump if isinstance(jump, Return) else None
        return None

    def _effect(self, stmt: Stmt) -> None:
        match stmt:
            case Let(variable, value):
                (result,) = self._evaluate(value)
                self.values[variable] = result.copy() if value.shape else result
            case Store():
                self._store(stmt)
            case Allocate(buffer):
                shape = self._evaluate(*map(size_expr, buffer.shape))
                self.values[buffer] = _uninitialised(shape, buffer.dtype)
            case Free(buffer):
                del self.values[buffer]
            case Raise(exception, message):
                raise exception(message)
            case Call(callee, args, results):
                returned = _Frame(self.module, self.module[callee], self._evaluate(*args)).run()
                self.values.update(zip(results, returned, strict=False))
            case ExternalCall(external, args, outputs):
                arrays = external.function(*self._evaluate(*args))
                for output, array in zip(
                    outputs, arrays if isinstance(arrays, tuple) else [arrays], strict=True
                ):
                    self.values[output][...] = array
            case _:
                raise TypeError(f"cannot run {type(stmt).__name__}")

    def _store(self, store: Store) -> None:
        buffer = self.values[store.buffer]
        value, *indices = self._evaluate(store.value, *store.indices)
        place = tuple(np.asarray(index, np.intp) for index in indices)
        for index, size in zip(place, buffer.shape, strict=True):
            if ((index < 0) | (index >= size)).any():
                raise OutOfRangeError(
                    f"a store to {store.buffer.name} at {index} leaves an axis of {size}"
                )
        if store.combine is None:
            buffer[place] = value
        elif any(index.ndim for index in place):
            ON_ARRAYS[store.combine].at(buffer, place, value)  # type: ignore[attr-defined]
        else:
            operands = np.array([buffer[place], value], buffer.dtype)
            combined = ON_ARRAYS[store.combine](operands[:1], operands[1:])[0]
            buffer[place] = as_value(combined, store.buffer.dtype)
