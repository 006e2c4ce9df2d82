"""Checks what constructors cannot: scopes, and the types that statements join.

Expressions need no check of their own, since `make` refuses to build an ill-typed one.
"""

from collections.abc import Sequence

from eqsat.errors import TypeCheckError
from eqsat.ir.expr import Expr
from eqsat.ir.jumps import jumps_in
from eqsat.ir.objects import is_object
from eqsat.ir.primitives import check_primitive
from eqsat.ir.shapes import broadcast_shapes, check_combiner
from eqsat.ir.statements import (
    GPU_AXES,
    Allocate,
    AllocatingCall,
    Barrier,
    Block,
    Break,
    Call,
    Continue,
    For,
    Free,
    Function,
    If,
    IndirectCall,
    Let,
    LoopKind,
    Module,
    Primitive,
    Return,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.ir.types import DType
from eqsat.ir.views import base_of
from eqsat.ir.walk import variables


class VerifyError(TypeCheckError):
    """A malformed statement or function, which is `culprit`."""

    def __init__(self, cause: str, function: Function, culprit: Stmt | Function) -> None:
        super().__init__(cause, function, culprit)
        self.cause, self.function, self.culprit = cause, function, culprit

    def __str__(self) -> str:
        line = str(self.culprit).partition("\n")[0]
        return f"in {self.function.name}, at `{line}`: {self.cause}"


def verify(program: Module | Function) -> None:
    """Raise VerifyError if a module or a function is malformed."""
    functions = program.functions if isinstance(program, Module) else (program,)
    by_name = {function.name: function for function in functions}
    for function in functions:
        if by_name[function.name] is not function:
            raise VerifyError(f"two functions are named {function.name}", function, function)
        _Verifier(function, by_name).run()


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise TypeCheckError(cause)


def _require_scalar(value: Expr, dtype: DType, role: str) -> None:
    _require(value.dtype is dtype and not value.shape, f"{role} must be a scalar {dtype}")


class _Verifier:
    def __init__(self, function: Function, functions: dict[str, Function]) -> None:
        self.function, self.functions = function, functions
        self.buffers = {param for param in function.params if param.shape}
        self.current: Stmt | Function = function

    def run(self) -> None:
        try:
            self._signature()
            self._block(self.function.body, variables(self.function.params), None)
        except TypeCheckError as error:
            raise VerifyError(str(error), self.function, self.current) from None

    def _signature(self) -> None:
        params = self.function.params
        _require(len({param.name for param in params}) == len(params), "a parameter is repeated")
        for param, (order, dense) in self.function.layouts.items():
            suits = sorted(order) == list(range(param.ndim)) and 0 <= dense <= param.ndim
            _require(param in params and suits, f"the layout does not suit {param.name}")

    def _block(self, body: Block, outer: dict[str, Expr], loop: Stmt | None) -> None:
        scope = dict(outer)
        for stmt in body.stmts:
            self.current = stmt
            sizes = [n for each in stmt.binds for n in each.shape if isinstance(n, Expr)]
            for name, used in variables(stmt.reads + stmt.buffers + sizes).items():
                _require(
                    scope.get(name) is used or used in stmt.binds, f"{name} is not defined here"
                )
            for buffer in stmt.buffers:
                _require(buffer in self.buffers, f"{buffer} is not a buffer")
            self._statement(stmt, loop)
            self._descend(stmt, scope, outer, loop)

    def _descend(
        self, stmt: Stmt, scope: dict[str, Expr], outer: dict[str, Expr], loop: Stmt | None
    ) -> None:
        inner = dict(scope) if stmt.children else scope
        for name, used in variables(stmt.reads).items():
            _require(scope.get(name) is used, f"{name} is used in its own definition")
        for bound in stmt.binds:
            _require(bound.name not in inner, f"{bound.name} is already defined")
            inner[bound.name] = bound
        if isinstance(stmt, Free):
            _require(
                stmt.buffer.name not in outer, "only the block that allocates a buffer frees it"
            )
            del scope[stmt.buffer.name]
        for body in [stmt] if isinstance(stmt, Block) else stmt.children:
            assert isinstance(body, Block)
            self._block(body, inner, stmt if isinstance(stmt, For | While) else loop)

    def _statement(self, stmt: Stmt, loop: Stmt | None) -> None:
        match stmt:
            case Let(variable, value):
                declared, found = (f"{e.dtype}{list(e.shape) or ''}" for e in (variable, value))
                _require(declared == found, f"{variable.name} is {declared}, its value {found}")
                self.buffers.discard(variable)
            case Allocate(buffer):
                self.buffers.add(buffer)
            case Store():
                _check_store(stmt)
            case For(counter, start, stop):
                for part in (counter, start, stop):
                    _require_scalar(part, DType.INDEX, "a loop's variable and ends")
                _require(stmt.lanes >= 0, "lanes cannot be negative")
                _check_parallelism(stmt)
            case Barrier():
                is_direct = isinstance(loop, For) and any(s is stmt for s in loop.body.stmts)
                _require(is_direct, "a barrier must stand directly in a parallel loop")
            case AllocatingCall(_, _, sizes, results):
                for size in sizes:
                    is_axis = any(n is size for result in results for n in result.shape)
                    _require(is_axis, f"{size} must be the whole size of an axis")
                self.buffers.update(results)
            case If(condition):
                _require_scalar(condition, DType.BOOL, "a condition")
            case Break() | Continue():
                _require(loop, "this is not inside a loop")
                serial = not isinstance(loop, For) or loop.kind is LoopKind.SERIAL
                _require(serial or isinstance(stmt, Continue), "only a serial loop can break")
            case Call(callee):
                self._call(callee, stmt)
            case IndirectCall(selector, callees):
                _require_scalar(selector, DType.INDEX, "a function value")
                _require(callees, "a call needs a callee")
                for _, callee in callees:
                    self._call(callee, stmt)
            case Primitive(name, args, results):
                check_primitive(name, args, results)
                if name in ("assign", "array_ref", "array_step"):
                    _require(base_of(args[0]) in self.buffers, f"{args[0]} is not in a buffer")
                self.buffers.update(each for each in results if each.shape or name == "view")
            case Return(values):
                _check_packing(self.function, len(values))

    def _call(self, callee: str, call: Call | IndirectCall) -> None:
        _require(callee in self.functions, f"there is no function {callee}")
        _check_arguments(self.functions[callee], call.args)
        _check_results(self.functions[callee], call.results)
        self.buffers.update(result for result in call.results if result.shape)


def _check_parallelism(loop: For) -> None:
    is_parallel = loop.kind is LoopKind.PARALLEL
    if loop.axis:
        _require(loop.axis in GPU_AXES, f"an axis is one of {', '.join(GPU_AXES)}")
        _require(is_parallel, "only a parallel loop can be bound to an axis")
        inner = [stmt.axis for stmt in walk(loop.body) if isinstance(stmt, For)]
        _require(loop.axis not in inner, f"a loop inside this one is bound to {loop.axis} too")
    if any(isinstance(stmt, Barrier) for stmt in loop.body.stmts):
        _require(is_parallel, "only a parallel loop can hold a barrier")
        _require(not jumps_in(loop), "every iteration must reach the barrier")


def _check_packing(function: Function, count: int) -> None:
    try:
        function.packed(range(count))
    except IndexError:
        raise TypeCheckError("@returns names a value that is not returned here") from None


def _check_results(callee: Function, results: Sequence[Expr]) -> None:
    named = [(result.dtype, result.ndim) for result in results]
    for stmt in walk(callee.body):
        if isinstance(stmt, Return):
            given = [(value.dtype, value.ndim) for value in stmt.values]
            _require(given[: len(named)] == named, f"`{stmt}` in {callee.name} does not suit it")


def _check_store(store: Store) -> None:
    element, value, name = store.element, store.value, store.buffer.name
    _require(value.dtype == element.dtype, f"{name} holds {element.dtype}, not {value.dtype}")
    if store.combine is None:
        _require(not store.atomic, "an atomic store needs a combiner")
    else:
        _require(not is_object(value), f"{value.dtype} cannot be combined")
        check_combiner(store.combine, value.dtype)
    fits = broadcast_shapes([element.shape, value.shape]) == element.shape
    _require(fits, f"a value of shape {value.shape} needs as many elements of {name}")


def _check_arguments(callee: Function, args: Sequence[Expr]) -> None:
    count = len(callee.params)
    _require(len(args) == count, f"{callee.name} takes {count} arguments, not {len(args)}")
    for param, arg in zip(callee.params, args, strict=True):
        suits = (param.dtype, param.ndim) == (arg.dtype, arg.ndim)
        _require(suits, f"{arg} does not suit the parameter {param.name} of {callee.name}")
