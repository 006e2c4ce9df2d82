"""A compiled module, as a Python callable."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import AllocationError, ArgumentError, IndexOverflowError, LimitError
from eqsat.ir import DType, Expr, const, postorder, variables
from eqsat.ir.interpreter.binding import bind
from eqsat.ir.operators import tests_for_nan
from eqsat.ir.statements import Function, Module, walk
from eqsat.lazy import cached_property
from eqsat.llvm.codegen.elementwise import ModuleText
from eqsat.llvm.codegen.frame import NativeProgram
from eqsat.llvm.codegen.prepare import prepare
from eqsat.llvm.codegen.ranges import ANY
from eqsat.llvm.codegen.statements import write_program
from eqsat.llvm.codegen.status import Statuses
from eqsat.llvm.host.cache import fingerprint
from eqsat.llvm.host.entry import ENTRY, HEADER, return_to_python, start_entry, written_parameters
from eqsat.llvm.host.externals import write_external_call
from eqsat.llvm.host.machine import LoadedCode, emit_assembly, emit_object
from eqsat.llvm.host.runtime import configure_threads, make_builtin, symbols_for
from eqsat.llvm.target import host


def compile_module(
    module: Module | Function,
    *,
    fastmath: bool = False,
    optimize: bool = False,
    disjoint: bool = True,
    exact_errors: bool = False,
) -> "NativeKernel":
    """Compile a verified module, whose first function is the entry.

    `optimize` runs LLVM's own passes, which scalar loops need and scheduled nests do not.
    `disjoint` assumes, and checks at each call, that no written argument overlaps another.
    With `exact_errors`, lanes and threads fail as a serial loop would, and a limit undoes the call.
    """
    source = module if isinstance(module, Module) else Module((module,))
    return NativeKernel(_build(_Request(source, fastmath, optimize, disjoint, exact_errors)))


class _Request(NamedTuple):
    module: Module
    fastmath: bool
    optimize: bool
    disjoint: bool
    exact_errors: bool = False


class _Build(NamedTuple):
    """A compiled module, in a form that any process with the same `fingerprint` can load."""

    request: _Request
    llvm_ir: str
    image: bytes
    statuses: Statuses
    hooks: tuple[Callable[..., Any], ...]


def _looks_for_nan(module: Module) -> bool:
    stmts = (stmt for function in module.functions for stmt in walk(function.body))
    return any(map(tests_for_nan, postorder(read for stmt in stmts for read in stmt.reads)))


def _build(request: _Request) -> _Build:
    text = ModuleText(host())
    # The quick forms of min, max and the maths functions may lose a NaN that the program looks for.
    fastmath = request.fastmath and not _looks_for_nan(request.module)
    exact, statuses = request.exact_errors, Statuses(refuses=request.exact_errors)
    module, optimize = prepare(request.module), request.optimize
    program = NativeProgram(
        module, text, fastmath, optimize, exact, statuses, return_to_python, write_external_call
    )
    try:
        write_program(program, HEADER, partial(start_entry, disjoint=request.disjoint))
    except RecursionError:
        raise LimitError("the statements of the module nest too deeply") from None
    llvm_ir = str(text)
    image = emit_object(llvm_ir, optimize=optimize)
    return _Build(request, llvm_ir, image, program.statuses, tuple(program.hooks))


def _restore(build: _Build, built_by: str) -> "NativeKernel":
    return NativeKernel(build if built_by == fingerprint() else _build(build.request))


class NativeKernel:
    """Takes the entry's arguments by position, and returns None, its one result, or a tuple.

    `entry` is the bare machine code. It returns NotImplemented for arguments that are not just
    what it was compiled for, where calling the kernel converts them or says what is wrong.
    """

    def __init__(self, build: _Build) -> None:
        self._build = build
        self.function = build.request.module.functions[0]
        self.llvm_ir = build.llvm_ir
        configure_threads()
        library = LoadedCode(build.image, [ENTRY], symbols_for(build.llvm_ir))
        builtin = make_builtin((library[ENTRY], build.statuses.throw, *build.hooks, library))
        self.entry = _guard_bounds(builtin, self.function.params)

    @cached_property
    def written(self) -> set[Expr]:
        """The parameters that the kernel may write."""
        return written_parameters(self._build.request.module)

    @cached_property
    def assembly(self) -> str:
        return emit_assembly(self.llvm_ir, optimize=self._build.request.optimize)

    def __reduce__(self) -> tuple[Any, ...]:
        """The machine code goes along, and is compiled again if it does not suit where it lands."""
        return _restore, (self._build, fingerprint())

    def __call__(self, *arguments: Any) -> Any:
        result = self.entry(*arguments)
        return self._call_converted(arguments) if result is NotImplemented else result

    def _call_converted(self, arguments: tuple[Any, ...]) -> Any:
        name, params = self.function.name, self.function.params
        if len(arguments) != len(params):
            raise ArgumentError(f"{name} takes {len(params)} arguments, not {len(arguments)}")
        given = dict(zip(params, arguments, strict=True))
        _refuse_subclasses(given)
        bind(variables(params), given)
        self._check_written(given)
        converted = {param: self._converted(param, value) for param, value in given.items()}
        try:
            result = self.entry(*converted.values())
        finally:
            for param in self.written:
                if converted[param] is not given[param]:
                    given[param][...] = converted[param]
        if result is NotImplemented:
            raise ArgumentError(
                f"{name} writes an argument that overlaps another, or a size is past 2**48"
            )
        return result

    def _check_written(self, given: dict[Expr, Any]) -> None:
        for param, array in given.items():
            if param not in self.written:
                continue
            if not (isinstance(array, np.ndarray) and array.flags.writeable):
                raise ArgumentError(f"{param.name} is written, so it must be a writable array")
            if _may_overlap_itself(array):
                raise ArgumentError(f"{param.name} is written, and its own elements overlap")
            for other, value in given.items():
                if other is not param and other.shape and np.may_share_memory(array, value):
                    raise ArgumentError(f"{param.name} is written, and overlaps {other.name}")

    def _converted(self, param: Expr, value: Any) -> Any:
        """The same value as a plain scalar, or as an array with the declared layout."""
        if not param.shape:
            scalar = const(value, param.dtype).value
            if param.dtype is not DType.INDEX:
                return param.dtype.numpy.type(scalar)
            if not ANY.low <= scalar <= ANY.high:
                raise IndexOverflowError(f"{param.name} does not fit in 64 bits")
            return scalar
        order = self.function.layout(param).order
        try:
            turned = np.asarray(value).transpose(order)
            packed = np.require(turned, param.dtype.numpy, ["C", "A", "E"])
        except MemoryError:
            raise AllocationError(f"there is no room for a copy of {param.name}") from None
        return packed.transpose(np.argsort(order))


def _may_overlap_itself(array: np.ndarray) -> bool:
    """Whether an axis steps by less than the faster ones span, as in a sliding window."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return array.size > 0
        span += stride * (size - 1)
    return False


def _refuse_subclasses(given: dict[Expr, Any]) -> None:
    """A mask, a unit or a matrix product of its own would be dropped in silence."""
    for param, value in given.items():
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
            kind = type(value).__name__
            raise ArgumentError(f"{param.name} is a {kind}; use np.asarray to pass just its data")


def _guard_bounds(builtin: Callable[..., Any], params: tuple[Expr, ...]) -> Callable[..., Any]:
    """Check the declared bounds of arrays' elements too: subscripts may rely on them."""
    bounded = [(k, *p.bounds) for k, p in enumerate(params) if p.shape and p.bounds != (None, None)]
    if not bounded:
        return builtin

    def guarded(*arguments: Any) -> Any:
        for position, low, high in bounded:
            array = arguments[position] if position < len(arguments) else None
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "iu":
                return NotImplemented
            if array.size and (
                (low is not None and array.min() < low) or (high is not None and array.max() > high)
            ):
                return NotImplemented
        return builtin(*arguments)

    return guarded
