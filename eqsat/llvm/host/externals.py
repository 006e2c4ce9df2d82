"""Calls from a kernel back into Python, with NumPy views of its buffers."""

import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.errors import RunTimeRefusal, ShapeError, TypeCheckError
from eqsat.ir import DType, Expr, Shape, variables
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.interpreter.tensors import TENSOR_MEANINGS
from eqsat.ir.statements import ExternalCall
from eqsat.llvm.codegen.buffers import Buffer, MemoryRegion
from eqsat.llvm.codegen.expressions import evaluate
from eqsat.llvm.codegen.frame import FIRST_HOOK, Frame
from eqsat.llvm.codegen.status import PYTHON_ERROR
from eqsat.llvm.host.objects import new_scalar, new_tuple, new_view, release_gil, take_gil
from eqsat.llvm.host.products import try_native_product
from eqsat.loops.costs import VIEWS


def write_external_call(frame: Frame, call: ExternalCall) -> None:
    is_done = try_native_product(frame, call)
    with nullcontext() if is_done is None else frame.writer.when(~is_done, rarely=True):
        _write_hook(frame, call)
    for each in call.outputs:
        frame.buffer(each).region.version += 1


def _write_hook(frame: Frame, call: ExternalCall) -> None:
    writer = frame.writer
    parts = (variables([arg]).values() if arg.shape and arg.args else [arg] for arg in call.args)
    inputs = list(dict.fromkeys(each for part in parts for each in part))
    scalars = [each for each in inputs if not isinstance(frame.names.get(each), Buffer)]
    terms = dict(zip(scalars, evaluate(frame, scalars), strict=True))
    released = take_gil(frame)
    objects = [
        new_scalar(frame, each, terms[each])
        if each in terms
        else new_view(frame, frame.buffer(each), writable=False)
        for each in inputs
    ]
    objects += [new_view(frame, frame.buffer(each), writable=True) for each in call.outputs]
    misfit = _new_flag(frame) if frame.program.exact_errors else None
    objects += [new_view(frame, misfit, writable=True)] if misfit else []
    number = FIRST_HOOK + len(frame.program.hooks)
    frame.program.hooks.append(_Hook(call, tuple(inputs), reports_misfit=misfit is not None))
    arguments = ["ptr %call", f"i64 {number}", f"ptr {new_tuple(frame, objects)}"]
    writer.leave_if(~writer.test("eqsat_call_hook", arguments), PYTHON_ERROR)
    if misfit:
        cause = f"the shape or the dtype of what {call.external.name} gives depends on the data"
        status = frame.program.statuses.of(RunTimeRefusal, cause)
        writer.leave_if(misfit.read(writer, misfit.data), status)
    with writer.when(released):
        release_gil(frame)


def _new_flag(frame: Frame) -> Buffer:
    return Buffer(DType.BOOL, frame.writer.slot("i8", "0"), 0, (), (), MemoryRegion())


def _value_of(arg: Expr, values: dict[Expr, Any]) -> Any:
    """Return an argument. The interpreter would copy a slice, and is slow beside a small call."""
    views = []
    while arg not in values and arg.op in VIEWS:
        views.append(arg)
        arg = arg.args[0]
    value = values[arg] if arg in values else evaluate_bound([arg], values)[0]
    for view in reversed(views):
        attrs = [_sizes(attr, values) for attr in view.attrs]
        if view.op == "slice":
            value = value[tuple(map(_window, *attrs))]
        else:
            value = TENSOR_MEANINGS[view.op]([value], *attrs)
    return value


def _sizes(sizes: Shape, values: dict[Expr, Any]) -> list[int]:
    return [n if isinstance(n, int) else _value_of(n, values) for n in sizes]


def _window(start: int, step: int, count: int) -> slice:
    stop = start + step * count
    return slice(start, stop if stop >= 0 else None, step) if count else slice(0)


@dataclass(frozen=True)
class _Hook:
    """Takes the values of `inputs`, and then the outputs to fill.

    With `reports_misfit` it also takes a flag, which it sets where the results do not suit those.
    """

    call: ExternalCall
    inputs: tuple[Expr, ...]
    reports_misfit: bool

    def __call__(self, *objects: Any) -> None:
        try:
            with np.errstate(all="ignore"):
                self._run(objects)
        except BaseException as error:
            # The views are about to dangle, so a debugger must not find them in the traceback.
            del objects
            traceback.clear_frames(error.__traceback__)
            raise

    def _run(self, objects: tuple[Any, ...]) -> None:
        values, outputs = (
            dict(zip(self.inputs, objects, strict=False)),
            objects[len(self.inputs) :][: len(self.call.outputs)],
        )
        arguments = [_value_of(arg, values) for arg in self.call.args]
        if self.call.external.is_routine:
            self.call.external.fill(arguments, outputs)
            return
        returned = self.call.external.function(*arguments)
        try:
            self._deliver(returned if isinstance(returned, tuple) else (returned,), outputs)
        except TypeCheckError:
            if not self.reports_misfit:
                raise
            objects[-1][...] = True

    def _deliver(self, results: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        if len(results) != len(outputs):
            name = self.call.external.name
            raise TypeCheckError(f"{name} gave {len(results)} results, not {len(outputs)}")
        for output, result in zip(outputs, results, strict=True):
            self._check(np.asarray(result), output)
            output[...] = result

    def _check(self, result: np.ndarray[Any, Any], output: np.ndarray[Any, Any]) -> None:
        name = self.call.external.name
        if result.shape != output.shape:
            raise ShapeError(f"{name} gave the shape {result.shape}, not {output.shape}")
        if result.dtype.name != output.dtype.name:
            raise TypeCheckError(f"{name} gave the dtype {result.dtype}, not {output.dtype}")
