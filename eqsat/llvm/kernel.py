"""A compiled module, as a Python callable."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, IndexOverflowError
from eqsat.ir import DType, Expr, const, variables
from eqsat.ir.binding import bind
from eqsat.ir.statements import Function, Module
from eqsat.llvm.elementwise import ModuleText, Target
from eqsat.llvm.entry import ENTRY, written_parameters
from eqsat.llvm.frame import Program
from eqsat.llvm.host import host_features, host_triple
from eqsat.llvm.machine import Library, emit_assembly, emit_object
from eqsat.llvm.prepare import prepare
from eqsat.llvm.ranges import ANY
from eqsat.llvm.runtime import configure_threads, make_builtin, symbols_for
from eqsat.llvm.statements import write_program


def compile_module(
    module: Module | Function,
    *,
    fastmath: bool = False,
    optimize: bool = False,
    disjoint: bool = True,
) -> "NativeKernel":
    """Compile a verified module, whose first function is the entry.

    `optimize` runs LLVM's own passes, which scalar loops need and scheduled nests do not.
    `disjoint` assumes, and checks at each call, that no written argument overlaps another.
    """
    source = prepare(module if isinstance(module, Module) else Module((module,)))
    text = ModuleText(Target(host_features(), host_triple()))
    program = Program(source, text, fastmath, optimize)
    write_program(program, disjoint=disjoint)
    return NativeKernel(program)


class NativeKernel:
    """Takes the entry's arguments by position, and returns None, its one result, or a tuple.

    `entry` is the bare machine code. It returns NotImplemented for arguments that are not just
    what it was compiled for, where calling the kernel converts them or says what is wrong.
    """

    def __init__(self, program: Program) -> None:
        self.function = program.source.functions[0]
        self.written = written_parameters(program.source)
        self.llvm_ir = str(program.text)
        self._optimize = program.optimize
        configure_threads()
        image = emit_object(self.llvm_ir, optimize=program.optimize)
        library = Library(image, [ENTRY], symbols_for(self.llvm_ir))
        builtin = make_builtin((library[ENTRY], program.statuses.throw, *program.hooks, library))
        self.entry = _guard_bounds(builtin, self.function.params)

    @cached_property
    def assembly(self) -> str:
        return emit_assembly(self.llvm_ir, optimize=self._optimize)

    def __call__(self, *arguments: Any) -> Any:
        result = self.entry(*arguments)
        return self._call_converted(arguments) if result is NotImplemented else result

    def _call_converted(self, arguments: tuple[Any, ...]) -> Any:
        name, params = self.function.name, self.function.params
        if len(arguments) != len(params):
            raise ArgumentError(f"{name} takes {len(params)} arguments, not {len(arguments)}")
        given = dict(zip(params, arguments, strict=True))
        bind(variables(params), given)
        self._check_written(given)
        converted = {param: self._converted(param, value) for param, value in given.items()}
        result = self.entry(*converted.values())
        if result is NotImplemented:
            raise ArgumentError(
                f"{name} writes an argument that overlaps another, or a size is past 2**48"
            )
        for param in self.written:
            if converted[param] is not given[param]:
                given[param][...] = converted[param]
        return result

    def _check_written(self, given: dict[Expr, Any]) -> None:
        for param, array in given.items():
            if param not in self.written:
                continue
            if not (isinstance(array, np.ndarray) and array.flags.writeable):
                raise ArgumentError(f"{param.name} is written, so it must be a writable array")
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
        packed = np.require(np.asarray(value).transpose(order), param.dtype.numpy, ["C", "A", "E"])
        return packed.transpose(np.argsort(order))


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
