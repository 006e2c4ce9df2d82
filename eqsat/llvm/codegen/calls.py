"""Calls between the functions of a module.

A callee takes the kernel's call record, the stack limit, a record for its results, the fuel, and
then its arguments: a buffer as its address and each axis's size and stride. In the results a buffer
is its heap block, which the caller then owns, and its sizes.
"""

from collections.abc import Iterator

from eqsat.errors import ArgumentError, ShapeError, TypeCheckError
from eqsat.ir import DType, Expr
from eqsat.ir.statements import Call, Function, Return, Stmt, walk
from eqsat.llvm.codegen.allocation import disown, new_owner
from eqsat.llvm.codegen.arithmetic import term_of
from eqsat.llvm.codegen.buffers import Buffer, packed_strides, read, word_address, write
from eqsat.llvm.codegen.elementwise import Value, llvm_type
from eqsat.llvm.codegen.expressions import evaluate, evaluate_sizes
from eqsat.llvm.codegen.frame import OUTCOME, Frame
from eqsat.llvm.codegen.parameters import IncomingArray, bind_parameters
from eqsat.llvm.codegen.status import MISMATCH
from eqsat.llvm.codegen.writer import Placed

_CONTEXT = "ptr %call, ptr %stack_limit"


def makes_calls(root: Stmt) -> bool:
    return any(isinstance(stmt, Call) for stmt in walk(root))


def find_stack_limit(frame: Frame, body: Stmt) -> None:
    """Start a function that the runtime calls, on any thread."""
    if makes_calls(body):
        frame.program.text.define("eqsat_stack_limit", "declare ptr @eqsat_stack_limit()")
        frame.writer.line("%stack_limit = call ptr @eqsat_stack_limit()")


def write_call(frame: Frame, call: Call) -> None:
    writer, program = frame.writer, frame.program
    _check_results(program.source[call.callee], call)
    if call.callee not in program.callees:
        program.callees[call.callee] = program.symbol("function")
    arguments = [each for arg in call.args for each in _arguments(frame, arg)]
    words = _result_words(program.source[call.callee])
    record = writer.slot(f"[{words} x i64]")
    listed = ", ".join([_CONTEXT, f"ptr {record}", str(frame.fuel.left()), *arguments])
    outcome = writer.assign(f"call {OUTCOME} @{program.callees[call.callee]}({listed})")
    status = Value(writer, writer.assign(f"extractvalue {OUTCOME} {outcome}, 0"), DType.INT32, 1)
    frame.fuel.set(writer.index(writer.assign(f"extractvalue {OUTCOME} {outcome}, 1")))
    frame.fuel.note_unbounded()
    unsuited = program.statuses.of(ArgumentError, f"the arguments do not suit {call.callee}")
    writer.leave_if(status.eq(MISMATCH), unsuited)
    writer.leave_on_failure(status.ref)
    frame.shared.version += 1
    for arg in call.args:
        if arg.shape:
            frame.buffer(arg).region.version += 1
    _receive_results(frame, call, record)


def start_callee(frame: Frame, function: Function, symbol: str) -> str:
    """Write the start of a called function, and give its header."""
    writer = frame.writer
    declared = [_CONTEXT, "ptr %results", "i64 %fuel"]

    def parameter(dtype: DType) -> Value:
        declared.append(f"{llvm_type(dtype)} %argument{len(declared)}")
        return Value(writer, declared[-1].split()[1], dtype, 1)

    def view(rank: int) -> IncomingArray:
        data = f"%argument{len(declared)}"
        declared.append(f"ptr {data}")
        words = [parameter(DType.INDEX) for _ in range(2 * rank)]
        return IncomingArray(data, words[::2], words[1::2], frame.shared)

    given = [view(each.ndim) if each.shape else parameter(each.dtype) for each in function.params]
    if makes_calls(function.body):
        here = writer.assign("call ptr @llvm.frameaddress(i32 0)")
        too_deep = Value(writer, writer.assign(f"icmp ult ptr {here}, %stack_limit"), DType.BOOL, 1)
        writer.leave_if(too_deep, frame.program.statuses.of_full_stack())
        frame.fuel.check(writer.index("%cost"))
    else:
        frame.fuel.burn(writer.index("%cost"))
    bind_parameters(frame, function, given)
    return f"internal {OUTCOME} @{symbol}({', '.join(declared)})"


def end_callee(frame: Frame, function: Function) -> None:
    frame.writer.entry_line(f"%cost = add i64 0, {frame.fuel.cost().unpaid}")
    if _result_words(function):
        message = f"{function.name} ended without returning a value"
        frame.writer.leave(frame.program.statuses.of(TypeCheckError, message))


def return_to_caller(frame: Frame, stmt: Return) -> None:
    writer = frame.writer
    frame.fuel.note_unbounded()  # So that a loop which this leaves pays as it goes.
    scalars = iter(evaluate(frame, [value for value in stmt.values if not value.shape]))
    fields = (word_address(writer, "%results", word) for word in range(_words(stmt)))
    for value in stmt.values:
        if not value.shape:
            write(next(fields), frame.arithmetic.value(next(scalars)))
            continue
        buffer = frame.names.get(value)
        if not isinstance(buffer, Buffer) or buffer.owner is None or stmt.values.count(value) > 1:
            raise TypeCheckError(
                f"a called function returns only its own buffers, once each: not {value}"
            )
        writer.line(f"store ptr {disown(frame, buffer.owner)}, ptr {next(fields)}")
        for size in buffer.sizes:
            write(next(fields), frame.scalar(size))
    writer.leave(0)


def _arguments(frame: Frame, arg: Expr) -> Iterator[str]:
    if not arg.shape:
        yield str(frame.arithmetic.value(evaluate(frame, [arg])[0]))
        return
    buffer = frame.names.get(arg)
    if not isinstance(buffer, Buffer):
        raise TypeCheckError(f"a tensor argument must be a whole buffer, and {arg} is not")
    yield f"ptr {buffer.data}"
    for pair in zip(buffer.sizes, buffer.strides, strict=True):
        yield from (str(frame.scalar(index)) for index in pair)


def _receive_results(frame: Frame, call: Call, record: str) -> None:
    """Name the results, and own every block among them before anything can fail."""
    writer, position = frame.writer, 0
    blocks = []
    for result in call.results:
        address = word_address(writer, record, position)
        if result.shape:
            owner, data = new_owner(frame), writer.assign(f"load ptr, ptr {address}")
            writer.line(f"store ptr {data}, ptr {owner}")
            blocks.append((result, owner, data, position + 1))
        else:
            frame.names[result] = term_of(Placed(read(writer, address, result.dtype), writer.depth))
        position += 1 + result.ndim
    for result, owner, data, first in blocks:
        sizes = tuple(evaluate_sizes(frame, result.shape))
        wrong = frame.program.statuses.of(
            ShapeError, f"{call.callee} gave {result.name} another shape"
        )
        for word, size in enumerate(sizes, first):
            actual = read(writer, word_address(writer, record, word), DType.INDEX)
            writer.leave_if(actual.ne(frame.scalar(size)), wrong)
        strides = packed_strides(frame.arithmetic, sizes)
        frame.names[result] = Buffer(
            result.dtype, data, writer.depth, sizes, strides, frame.region_of(result), owner=owner
        )


def _returns(function: Function) -> list[Return]:
    return [stmt for stmt in walk(function.body) if isinstance(stmt, Return)]


def _words(stmt: Return) -> int:
    return sum(1 + value.ndim for value in stmt.values)


def _result_words(function: Function) -> int:
    return max(map(_words, _returns(function)), default=0)


def _check_results(callee: Function, call: Call) -> None:
    """A call must name results of the right types, though it may leave out scalars at the end."""
    named = [(result.dtype, result.ndim) for result in call.results]
    for stmt in _returns(callee):
        given = [(value.dtype, value.ndim) for value in stmt.values]
        if given[: len(named)] != named or any(rank for _, rank in given[len(named) :]):
            raise TypeCheckError(f"`{stmt}` in {callee.name} does not suit `{call}`")
