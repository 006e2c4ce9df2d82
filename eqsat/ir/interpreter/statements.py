"""The reference interpreter of statements. Every loop runs serially, whatever its kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import (
    ArgumentError,
    DomainError,
    EvaluationError,
    OutOfRangeError,
    TypeCheckError,
)
from eqsat.ir.expr import Expr
from eqsat.ir.interpreter.binding import bind
from eqsat.ir.interpreter.elementwise import ON_ARRAYS
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.ir.interpreter.primitives import ON_VALUES, numpy_view
from eqsat.ir.objects import is_object
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Block,
    Break,
    Call,
    Continue,
    ExternalCall,
    For,
    Free,
    Function,
    If,
    IndirectCall,
    Let,
    Module,
    Primitive,
    Raise,
    Return,
    Stmt,
    Store,
    While,
    phases_of,
)
from eqsat.ir.types import DType
from eqsat.ir.walk import variables


def execute(program: Module | Function, *arguments: Any) -> Any:
    """Run a function, or a module's first. Returns None, its one result, or a tuple of them."""
    module = program if isinstance(program, Module) else Module((program,))
    entry = module.functions[0]
    return entry.packed(_Frame(module, entry, arguments).run())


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
        objects = {param: value for param, value in given.items() if is_object(param)}
        numbers = variables(param for param in function.params if param not in objects)
        self.values = bind(numbers, given) | objects
        self.results: list[Any] = []

    def run(self) -> list[Any]:
        with np.errstate(all="ignore"):
            self._block(self.function.body)
        return self.results

    def _evaluate(self, *exprs: Expr) -> list[Any]:
        numbers = [expr for expr in exprs if not is_object(expr)]
        values = iter(evaluate_bound(numbers, self.values, wrap_subscripts=False))
        return [self._object(expr) if is_object(expr) else next(values) for expr in exprs]

    def _object(self, expr: Expr) -> Any:
        return self.values[expr.args[0]][0] if expr.op == "load" else self.values[expr]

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
        if isinstance(loop, For) and len(phases := phases_of(loop)) > 1:
            self._in_phases(phases, [{loop.var: count} for count in counts])
            return None
        for count in counts:
            self.values.update(dict.fromkeys(loop.binds, count))
            jump = self._block(loop.body)
            if isinstance(jump, Break | Return):
                return jump if isinstance(jump, Return) else None
        return None

    def _in_phases(self, phases: list[Block], scopes: list[dict[Expr, Any]]) -> None:
        """Run each phase for all iterations, which keep what they have named across barriers."""
        for phase in phases:
            named = [each for stmt in phase.stmts for each in stmt.binds]
            for scope in scopes:
                self.values.update(scope)
                self._block(phase)
                scope.update({each: self.values[each] for each in named if each in self.values})

    def _effect(self, stmt: Stmt) -> None:
        match stmt:
            case Let(variable, value):
                (result,) = self._evaluate(value)
                self.values[variable] = result.copy() if value.shape else result
            case Store(buffer, _, value) if is_object(buffer):
                self.values[buffer][0] = self._object(value)
            case Store():
                self._store(stmt)
            case Allocate(buffer) if is_object(buffer):
                self.values[buffer] = [None]
            case Allocate(buffer):
                shape = self._evaluate(*map(size_expr, buffer.shape))
                self.values[buffer] = _uninitialised(shape, buffer.dtype)
            case Free(buffer):
                del self.values[buffer]
            case Raise(values=values):
                raise stmt.error(self._evaluate(*values))
            case Call(callee):
                self._call(callee, stmt)
            case IndirectCall(selector, callees):
                self._call(dict(callees)[self._evaluate(selector)[0]], stmt)
            case Primitive():
                self._primitive(stmt)
            case ExternalCall(external, args, outputs) if external.is_routine:
                with np.errstate(all="ignore"):
                    external.fill(self._evaluate(*args), [self.values[each] for each in outputs])
            case ExternalCall(external, args, outputs):
                arrays = external.function(*self._evaluate(*args))
                for output, array in zip(
                    outputs, arrays if isinstance(arrays, tuple) else [arrays], strict=True
                ):
                    self.values[output][...] = array
            case AllocatingCall():
                self._allocating_call(stmt)
            case _:
                raise TypeError(f"cannot run {type(stmt).__name__}")

    def _allocating_call(self, call: AllocatingCall) -> None:
        made = call.external.function(*self._evaluate(*call.args))
        arrays = [np.array(each) for each in (made if isinstance(made, tuple) else [made])]
        self.values.update(zip(call.sizes, call.measure(arrays), strict=True))
        for result, array in zip(call.results, arrays, strict=True):
            shape = tuple(self._evaluate(*map(size_expr, result.shape)))
            if (array.dtype, array.shape) != (result.dtype.numpy, shape):
                found = f"{array.dtype}{list(array.shape)}"
                raise TypeCheckError(f"{call.external.name} gave {found} for {result.name}")
            self.values[result] = array

    def _call(self, callee: str, call: Call | IndirectCall) -> None:
        returned = _Frame(self.module, self.module[callee], self._evaluate(*call.args)).run()
        self.values.update(zip(call.results, returned, strict=False))

    def _primitive(self, stmt: Primitive) -> None:
        if stmt.name not in ON_VALUES:
            raise EvaluationError(f"{stmt.name} works on addresses, so only native code runs it")
        args = [
            numpy_view(arg, self._evaluate) if arg.shape else self._evaluate(arg)[0]
            for arg in stmt.args
        ]
        if stmt.name == "same_dtype":
            args = [arg.dtype for arg in stmt.args]
        outcome = ON_VALUES[stmt.name](*args)
        results = outcome if stmt.name == "array_open" else [outcome]
        self.values.update(zip(stmt.results, results, strict=False))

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
