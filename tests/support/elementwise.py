"""Runs the code of one elementwise operator over NumPy arrays."""

import ctypes

import numpy as np

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import (
    Builder,
    ModuleText,
    Value,
    c_library_symbols,
    emit,
    llvm_type,
)
from eqsat.llvm.host.machine import LoadedCode, emit_object
from eqsat.llvm.target import Target, host

HOST = host()
# Selects the code written for processors without FMA or float16 conversions.
BASELINE = Target("x86_64")


class Operator:
    """`op` compiled for operands that are each a DType (an array) or a (DType, literal) pair."""

    def __init__(self, op, operands, dtype, *, lanes=8, target=HOST, **options):
        self.dtype, self.lanes = dtype, lanes
        self.text, self.failures = operator_ir(op, operands, dtype, lanes, target, **options)
        self._library = LoadedCode(emit_object(self.text), ["run"], c_library_symbols())
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 5)
        self.run = signature(self._library["run"])

    def with_failures(self, *arrays):
        """The values, and for each the first Failure that it reports or None."""
        values, codes = self._values_and_codes(arrays)
        return values, [[None, *self.failures][code] for code in codes]

    def __call__(self, *arrays):
        return self._values_and_codes(arrays)[0]

    def _values_and_codes(self, arrays):
        count = len(arrays[0])
        size = count + -count % self.lanes
        buffers = [np.empty(size, self.dtype.numpy), np.zeros(size, np.uint8)]
        buffers += [np.resize(array, size) for array in arrays]
        self.run(size, *[buffer.ctypes.data for buffer in buffers], *[None] * (3 - len(arrays)))
        return buffers[0][:count], buffers[1][:count]


def operator_ir(op, operands, dtype, lanes, target, **options):
    """A module with a loop over the operator, and the failures that it can report."""
    module = ModuleText(target)
    builder = Builder(module)
    builder.line("br label %loop")
    builder.start("loop")
    builder.line("%i = phi i64 [0, %entry], [%next, %latch]")
    pointers = iter(["%a", "%b", "%c"])
    values = [
        _load(builder, next(pointers), operand, lanes)
        if isinstance(operand, DType)
        else builder.constant(operand[1], operand[0], lanes)
        for operand in operands
    ]
    result = emit(op, values, dtype, **options)
    assert result.value.type == llvm_type(dtype, lanes)
    _store(result.value, "%out")
    if result.failures:
        code = builder.constant(0, DType.UINT8, lanes)
        for number, (_, mask) in reversed(list(enumerate(result.failures, 1))):
            code = code.derive(f"select {mask}, {code.like(number)}, {code}")
        _store(code, "%codes")
    builder.line("br label %latch")
    builder.start("latch")
    builder.line(f"%next = add i64 %i, {lanes}")
    builder.line(f"br i1 {builder.assign('icmp ult i64 %next, %n')}, label %loop, label %done")
    builder.start("done")
    builder.line("ret void")
    header = "define void @run(i64 %n, ptr %out, ptr %codes, ptr %a, ptr %b, ptr %c)"
    module.define("run", f"{header} {{\n{builder.text()}\n}}")
    return str(module), [failure for failure, _ in result.failures]


def _load(builder, pointer, dtype, lanes):
    if dtype is DType.BOOL:
        return _load(builder, pointer, DType.UINT8, lanes).ne(0)
    address = builder.assign(f"getelementptr {llvm_type(dtype)}, ptr {pointer}, i64 %i")
    ref = builder.assign(f"load {llvm_type(dtype, lanes)}, ptr {address}, align 1")
    return Value(builder, ref, dtype, lanes)


def _store(value, pointer):
    if value.dtype is DType.BOOL:
        value = value.derive(f"zext {value} to {llvm_type(DType.UINT8, value.lanes)}", DType.UINT8)
    address = value.builder.assign(f"getelementptr {llvm_type(value.dtype)}, ptr {pointer}, i64 %i")
    value.builder.line(f"store {value}, ptr {address}, align 1")


def grid(*columns):
    """Every combination of one value from each array."""
    return [axis.ravel() for axis in np.meshgrid(*columns, indexing="ij")]


def random_bits(rng, dtype, count):
    """Values whose bit patterns are uniform, so that floats of every magnitude occur."""
    return np.frombuffer(rng.bytes(count * dtype.numpy.itemsize), dtype.numpy).copy()


def edge_integers(dtype):
    """Small values, and those beside the powers of two where some type ends, with both signs."""
    near_ends = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63) for step in (-1, 0, 1)]
    magnitudes = [0, 1, 2, 3, 7, 8, 12, 31, 32, 63, 64, *near_ends]
    wrapped = {dtype.wrap(sign * n) for n in magnitudes for sign in (1, -1)}
    return np.array(sorted(wrapped), dtype.numpy)


def edge_floats(dtype):
    """Zeros, infinities, NaN, the ends of each range, and small integers and halves."""
    unsigned = f"uint{dtype.bits}"
    infinity = int(np.array(np.inf, dtype.numpy).view(unsigned))
    one = int(np.array(1, dtype.numpy).view(unsigned))
    normal = infinity & -infinity
    patterns = [0, 1, 3, normal - 1, normal, one - 1, one, one + 1, infinity - 1, infinity]
    ordinary = np.array([0.1, 0.5, 1.5, 2, 2.5, 3, 7, 1000, np.nan]).astype(dtype.numpy)
    positive = np.concatenate([np.array(patterns, unsigned).view(dtype.numpy), ordinary])
    return np.concatenate([positive, -positive])


def assert_same_bits(actual, expected, operands, context=""):
    """Equal, signs of zeros included. One NaN is as good as another."""
    assert actual.dtype == expected.dtype, context
    unsigned = f"uint{8 * actual.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    wrong = np.flatnonzero((actual.view(unsigned) != expected.view(unsigned)) & ~both_nan)
    cases = [([x[i] for x in operands], actual[i], expected[i]) for i in wrong[:3]]
    assert not cases, f"{context} (operands, actual, expected): {cases}"
