"""A kernel's border with Python: it reads the arguments, and builds the results."""

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr
from eqsat.ir.statements import (
    Call,
    For,
    Function,
    Layout,
    LoopKind,
    Module,
    Primitive,
    Return,
    walk,
)
from eqsat.llvm.codegen.buffers import Buffer, read, word_address
from eqsat.llvm.codegen.calls import find_stack_limit
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.expressions import evaluate
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.parameters import IncomingArray, bind_parameters, require
from eqsat.llvm.codegen.statements import located_buffers
from eqsat.llvm.codegen.work import is_long
from eqsat.llvm.host.objects import (
    dtype_object,
    global_object,
    new_owning_array,
    new_reference,
    new_scalar,
    new_tuple,
    release_gil,
    take_gil,
)
from eqsat.llvm.host.runtime.structs import ALIGNED, C_CONTIGUOUS, WRITEABLE

ENTRY = "kernel"
HEADER = f"i32 @{ENTRY}(ptr %call, ptr %arguments, i64 %count)"


def written_parameters(module: Module) -> set[Expr]:
    """The entry's parameters that it, or a function that it calls, may write."""
    stmts = {function.name: list(walk(function.body)) for function in module.functions}
    written = {name: {b for stmt in body for b in stmt.buffers} for name, body in stmts.items()}
    calls = [
        (name, stmt) for name, body in stmts.items() for stmt in body if isinstance(stmt, Call)
    ]
    while passed := [
        (caller, arg)
        for caller, call in calls
        for param, arg in zip(module[call.callee].params, call.args, strict=True)
        if param in written[call.callee] and arg not in written[caller]
    ]:
        for caller, arg in passed:
            written[caller].add(arg)
    entry = module.functions[0]
    # Any store through a view may be to any located buffer of its dtype.
    viewed = {
        view.dtype
        for name, body in stmts.items()
        for stmt in body
        if isinstance(stmt, Primitive) and stmt.name == "view"
        for view in written[name].intersection(stmt.results)
    }
    exposed = {buffer for buffer in located_buffers(entry) if buffer.dtype in viewed}
    return (written[entry.name] | exposed) & set(entry.params)


def start_entry(frame: Frame, function: Function, *, disjoint: bool) -> None:
    writer, module = frame.writer, frame.program.source
    written = written_parameters(module)
    require(frame, [writer.index("%count").eq(len(function.params))])
    objects = {
        param: writer.assign(f"load ptr, ptr {word_address(writer, '%arguments', position)}")
        for position, param in enumerate(function.params)
    }
    records = {param: writer.slot(f"[{1 + 2 * param.ndim} x i64]") for param in objects}
    for param, argument in objects.items():
        require(frame, [_read(frame, function, param, argument, records[param], param in written)])
    if disjoint:
        _refuse_overlaps(frame, [(1 + (p in written)) * bool(p.shape) for p in objects])
    else:
        frame.aliased.update(objects)
    given = [_given(frame, function, p, objects[p], records[p]) for p in objects]
    bind_parameters(frame, function, given)
    _release_gil_if_long(frame, function)
    find_stack_limit(frame, function.body)


def return_to_python(frame: Frame, stmt: Return) -> None:
    """None, the one value, or a tuple."""
    values = [each for each in stmt.values if not isinstance(frame.names.get(each), Buffer)]
    if tensors := [each for each in values if each.shape]:
        raise TypeCheckError(f"a tensor result must be a whole buffer, and {tensors[0]} is not")
    terms = {id(each): term for each, term in zip(values, evaluate(frame, values), strict=True)}
    take_gil(frame)
    arrays: dict[Expr, str] = {}
    items = []
    for value in stmt.values:
        if id(value) in terms:
            items.append(new_scalar(frame, value, terms[id(value)]))
        elif known := arrays.get(value) or frame.buffer(value).argument:
            items.append(new_reference(frame, known))
        else:
            items.append(arrays.setdefault(value, new_owning_array(frame, frame.buffer(value))))
    if not items:
        items.append(new_reference(frame, global_object(frame, "none").removeprefix("ptr ")))
    result = items[0] if len(items) == 1 else new_tuple(frame, items)
    frame.writer.call("void", "eqsat_set_result", ["ptr %call", f"ptr {result}"])
    frame.writer.leave(0)


def _refuse_overlaps(frame: Frame, kinds: list[int]) -> None:
    """A kind is 0 for a scalar, 1 for an array that is only read, and 2 for one that is written."""
    if 2 in kinds and sum(kinds) > 2:
        listed = ", ".join(f"i8 {kind}" for kind in kinds)
        table = f"@kinds = private constant [{len(kinds)} x i8] [{listed}]"
        frame.program.text.define("kinds", table)
        arguments = ["ptr %arguments", "ptr @kinds", "i64 %count"]
        require(frame, [~frame.writer.test("eqsat_any_overlap", arguments)])


def _in_c_order(function: Function, param: Expr) -> bool:
    return function.layout(param) == Layout.c_order(param.ndim)


def _read(
    frame: Frame, function: Function, param: Expr, argument: str, record: str, written: bool
) -> Value:
    """Check one argument's type and copy what it holds into `record`."""
    source, target = f"ptr {argument}", f"ptr {record}"
    if not param.shape and param.dtype is DType.INDEX:
        return frame.writer.test("eqsat_read_index", [source, target])
    dtype = dtype_object(frame, param.dtype)
    if not param.shape:
        return frame.writer.test("eqsat_read_scalar", [source, dtype, target])
    flags = ALIGNED | WRITEABLE * written | C_CONTIGUOUS * _in_c_order(function, param)
    return frame.writer.test(
        "eqsat_read_array", [source, dtype, f"i32 {param.ndim}", f"i32 {flags}", target]
    )


def _given(
    frame: Frame, function: Function, param: Expr, argument: str, record: str
) -> Value | IncomingArray:
    writer = frame.writer
    if not param.shape:
        return read(writer, record, param.dtype)

    def words(first: int) -> list[Value]:
        positions = range(first, first + 2 * param.ndim, 2)
        return [read(writer, word_address(writer, record, each), DType.INDEX) for each in positions]

    data = writer.assign(f"load ptr, ptr {record}")
    strides = None if _in_c_order(function, param) else words(2)
    return IncomingArray(data, words(1), strides, frame.region_of(param), argument)


def _release_gil_if_long(frame: Frame, function: Function) -> None:
    long = is_long(frame, function.body)
    if long.constant == 0:
        return
    loops = (stmt for each in frame.program.source.functions for stmt in walk(each.body))
    with frame.writer.when(frame.scalar(long).ne(0)):
        if any(isinstance(loop, For) and loop.kind is LoopKind.PARALLEL for loop in loops):
            frame.writer.call("void", "eqsat_start_threads", [])
        release_gil(frame)
