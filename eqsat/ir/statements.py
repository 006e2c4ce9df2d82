"""Statements, functions and modules: the IR of loop nests.

A buffer is a variable that `Allocate` or a tensor parameter introduces. It is read with `load` and
written with `Store`, and one of shape () is a mutable scalar. Subscripts here are trusted to lie in
0..n-1; whoever builds a nest wraps them in `wrap_index` where they might not.
"""

import builtins
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Self

from eqsat import errors
from eqsat.errors import ShapeError, TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, postorder
from eqsat.ir.operators import External
from eqsat.ir.symbols import show_type
from eqsat.ir.text.printer import show_lines
from eqsat.ir.walk import variables


@dataclass(frozen=True)
class Stmt:
    """A statement. The class attributes name the fields that the generic walks visit."""

    READS: ClassVar[tuple[str, ...]] = ()  # expressions, or tuples of them, that it evaluates
    BINDS: ClassVar[tuple[str, ...]] = ()  # variables that it introduces
    BUFFERS: ClassVar[tuple[str, ...]] = ()  # existing buffers that it writes or frees
    BODIES: ClassVar[tuple[str, ...]] = ()  # blocks under it

    def _exprs(self, names: tuple[str, ...]) -> list[Expr]:
        values = [getattr(self, name) for name in names]
        return [e for value in values for e in (value if isinstance(value, tuple) else [value])]

    @property
    def reads(self) -> list[Expr]:
        return self._exprs(self.READS)

    @property
    def binds(self) -> list[Expr]:
        return self._exprs(self.BINDS)

    @property
    def buffers(self) -> list[Expr]:
        return self._exprs(self.BUFFERS)

    @property
    def children(self) -> tuple["Stmt", ...]:
        return tuple(getattr(self, name) for name in self.BODIES)

    def with_children(self, children: Iterable["Stmt"]) -> Self:
        bodies: dict[str, Any] = dict(zip(self.BODIES, map(block, children), strict=True))
        return replace(self, **bodies) if bodies else self

    def with_exprs(self, function: Callable[[Expr], Expr], *, names: bool = False) -> Self:
        """Map the expressions that this statement reads, and with `names` its variables too."""
        fields = self.READS + (self.BINDS + self.BUFFERS if names else ())
        return self.with_fields(fields, function)

    def with_fields(self, fields: Iterable[str], function: Callable[[Expr], Expr]) -> Self:
        """Map the expressions in some of this statement's fields."""
        changes: dict[str, Any] = {}
        for name in fields:
            old = getattr(self, name)
            changes[name] = tuple(map(function, old)) if isinstance(old, tuple) else function(old)
        return replace(self, **changes) if changes else self

    def __str__(self) -> str:
        return "\n".join(_Printer(self, ()).lines(self))


@dataclass(frozen=True)
class Block(Stmt):
    """Statements in order, and the scope of the names that they introduce."""

    stmts: tuple[Stmt, ...] = ()

    @property
    def children(self) -> tuple[Stmt, ...]:
        return self.stmts

    def with_children(self, children: Iterable[Stmt]) -> Self:
        return replace(self, stmts=block(*children).stmts)


def block(*stmts: Stmt) -> Block:
    """Join statements, splicing in blocks. Their names then stay in scope for what follows."""
    return Block(
        tuple(s for each in stmts for s in (each.stmts if isinstance(each, Block) else [each]))
    )


@dataclass(frozen=True)
class Let(Stmt):
    """Names a value for the rest of the block."""

    READS, BINDS = ("value",), ("var",)
    var: Expr
    value: Expr


@dataclass(frozen=True)
class Store(Stmt):
    """Writes `buffer[indices]`.

    With `combine` it updates the element with that combiner, in any order relative to other such
    updates: this is what lets a reduction be vectorised. `atomic` allows that from many threads.
    """

    READS, BUFFERS = ("indices", "value"), ("buffer",)
    buffer: Expr
    indices: tuple[Expr, ...]
    value: Expr
    combine: str | None = None
    atomic: bool = False

    @classmethod
    def to(
        cls, element: Expr, value: Expr, combine: str | None = None, atomic: bool = False
    ) -> Self:
        return cls(element.args[0], element.args[1:], value, combine, atomic)

    @property
    def element(self) -> Expr:
        """The load of what it writes."""
        return make("load", [self.buffer, *self.indices])


class LoopKind(StrEnum):
    """How a loop runs. Whoever sets a kind vouches that the result is the serial one."""

    SERIAL = "serial"
    PARALLEL = "parallel"
    VECTOR = "vector"
    UNROLLED = "unrolled"


GPU_AXES = tuple(f"{level}.{axis}" for level in ("block", "thread") for axis in "xyz")


@dataclass(frozen=True)
class For(Stmt):
    """Runs `body` for `var` in `range(start, stop)`. `lanes` of 0 leaves the width to the host.

    A parallel loop may be bound to one of `GPU_AXES`. It still runs on the CPU's threads.
    """

    READS, BINDS, BODIES = ("start", "stop"), ("var",), ("body",)
    var: Expr
    start: Expr
    stop: Expr
    body: Block
    kind: LoopKind = LoopKind.SERIAL
    lanes: int = 0
    axis: str = ""

    @property
    def trips(self) -> int | None:
        """The number of iterations, if both ends are constants."""
        is_known = self.start.op == self.stop.op == "const"
        return max(int(self.stop.value - self.start.value), 0) if is_known else None


@dataclass(frozen=True)
class Barrier(Stmt):
    """Ends a phase of the parallel loop whose body it is in: all iterations get here first."""


def phases_of(loop: For) -> list[Block]:
    """Cut a loop's body at its barriers."""
    phases: list[list[Stmt]] = [[]]
    for stmt in loop.body.stmts:
        if isinstance(stmt, Barrier):
            phases.append([])
        else:
            phases[-1].append(stmt)
    return [Block(tuple(phase)) for phase in phases]


@dataclass(frozen=True)
class If(Stmt):
    READS, BODIES = ("condition",), ("then", "otherwise")
    condition: Expr
    then: Block
    otherwise: Block = Block()


@dataclass(frozen=True)
class While(Stmt):
    """Repeats `body` until a `Break` or a `Return`."""

    BODIES = ("body",)
    body: Block


@dataclass(frozen=True)
class Break(Stmt):
    pass


@dataclass(frozen=True)
class Continue(Stmt):
    pass


@dataclass(frozen=True)
class Allocate(Stmt):
    """Introduces an uninitialised C-order buffer, which lives until `Free` or the block's end."""

    BINDS = ("buffer",)
    buffer: Expr


@dataclass(frozen=True)
class Free(Stmt):
    BUFFERS = ("buffer",)
    buffer: Expr


@dataclass(frozen=True)
class Raise(Stmt):
    """With `values`, the message is a template for `str.format`.

    `build`, if any, makes the exception from the values. The text form has only the message.
    """

    READS = ("values",)
    exception: type[Exception]
    message: str = ""
    values: tuple[Expr, ...] = ()
    build: Callable[..., BaseException] | None = None

    def error(self, values: Sequence[Any]) -> BaseException:
        if self.build:
            return self.build(*values)
        text = self.message.format(*values) if values else self.message
        return self.exception(text) if text else self.exception()


@dataclass(frozen=True)
class Call(Stmt):
    """Calls a function of the same module, and names its results. Buffers pass by reference."""

    READS, BINDS = ("args",), ("results",)
    callee: str
    args: tuple[Expr, ...]
    results: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class IndirectCall(Stmt):
    """Calls through a function value: an index, which is one of the numbers in `callees`."""

    READS, BINDS = ("selector", "args"), ("results",)
    selector: Expr
    callees: tuple[tuple[int, str], ...]
    args: tuple[Expr, ...]
    results: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Primitive(Stmt):
    """An operation on lists, tuples or whole arrays. `primitives.py` has the table."""

    READS, BINDS = ("args",), ("results",)
    name: str
    args: tuple[Expr, ...]
    results: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class ExternalCall(Stmt):
    """Calls a Python function and puts its results in existing buffers.

    An argument is a scalar, a buffer, or a slice, transpose, reshape or broadcast of a buffer,
    which is passed as a NumPy view.
    """

    READS, BUFFERS = ("args",), ("outputs",)
    external: External
    args: tuple[Expr, ...]
    outputs: tuple[Expr, ...]


@dataclass(frozen=True)
class AllocatingCall(Stmt):
    """Calls a Python function that makes its own results, and names them as new buffers.

    Their shapes may hold `sizes`, which are new too, and are known only once the call returns.
    The buffers live until `Free` or the block's end. Arguments are those of an `ExternalCall`.
    """

    READS, BINDS = ("args",), ("sizes", "results")
    external: External
    args: tuple[Expr, ...]
    sizes: tuple[Expr, ...]
    results: tuple[Expr, ...]

    def measure(self, arrays: Sequence[Any]) -> list[int]:
        """Return the values of `sizes`, given what the function returned."""
        name, found = self.external.name, dict[Expr, int]()
        if len(arrays) != len(self.results):
            raise TypeCheckError(f"{name} gave {len(arrays)} results, not {len(self.results)}")
        for result, array in zip(self.results, arrays, strict=True):
            if array.ndim != result.ndim:
                raise ShapeError(f"{name} gave the shape {array.shape}, not {result.shape}")
            found = dict(zip(result.shape, array.shape, strict=True)) | found  # type: ignore[assignment]
        return [found[size] for size in self.sizes]


@dataclass(frozen=True)
class Return(Stmt):
    """Ends the function with scalars and whole buffers; a buffer becomes a NumPy array."""

    READS = ("values",)
    values: tuple[Expr, ...] = ()


Jump = Break | Continue | Return | Raise


def is_primitive(stmt: Stmt | None, *names: str) -> bool:
    return isinstance(stmt, Primitive) and stmt.name in names


def callees_in(stmt: Stmt) -> list[str]:
    """List the function that a call names, or all those that it may name."""
    if isinstance(stmt, IndirectCall):
        return [name for _, name in stmt.callees]
    return [stmt.callee] if isinstance(stmt, Call) else []


class Layout(NamedTuple):
    """How a tensor argument lies in memory.

    `order` lists its axes from the largest stride to the smallest. The last `dense` of those are
    packed with no gaps, as in a C array; the others' strides are read at each call.
    """

    order: tuple[int, ...]
    dense: int

    @classmethod
    def c_order(cls, ndim: int) -> "Layout":
        return cls(tuple(range(ndim)), ndim)


@dataclass(frozen=True)
class Function:
    """A scalar parameter is a value and a tensor parameter a buffer, by default in C order.

    A symbolic size that is not itself a parameter is read from the arguments' shapes.
    `packing`, if any, is what a caller from outside gets: nested tuples and lists in which each
    number stands for that value of the `Return`.
    """

    name: str
    params: tuple[Expr, ...]
    body: Block
    layouts: Mapping[Expr, Layout] = field(default_factory=dict, hash=False)
    private: bool = False
    packing: Any = field(default=None, hash=False)

    def packed(self, values: Sequence[Any]) -> Any:
        """Return what a caller from outside gets when the function returns these values."""

        def filled(part: Any) -> Any:
            return values[part] if isinstance(part, int) else type(part)(map(filled, part))

        if self.packing is not None:
            return filled(self.packing)
        return tuple(values) if len(values) > 1 else next(iter(values), None)

    @property
    def implied_sizes(self) -> list[Expr]:
        return [each for each in variables(self.params).values() if each not in self.params]

    def layout(self, buffer: Expr) -> Layout:
        return self.layouts.get(buffer) or Layout.c_order(buffer.ndim)

    def __str__(self) -> str:
        return _show_function(self)


@dataclass(frozen=True)
class Module:
    """Functions that may call each other. The first is the entry point."""

    functions: tuple[Function, ...]

    def __getitem__(self, name: str) -> Function:
        return {function.name: function for function in self.functions}[name]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.functions))

    def stats(self) -> dict[str, int]:
        """Count "ifs", "loops", "calls", "list_ops", "tuple_ops", "bounds_checks" and more."""
        everything = (stmt for function in self.functions for stmt in walk(function.body))
        stmts = [stmt for stmt in everything if not isinstance(stmt, Block)]
        counts = Counter(map(_counted_as, stmts))
        nodes = (node for stmt in stmts for node in postorder(stmt.reads))
        return {
            **{name: counts[name] for name in [*_STATEMENTS.values(), *_PRIMITIVES.values()]},
            "bounds_checks": sum(node.op == "wrap_index" for node in nodes),
            "statements": len(stmts),
            "functions": len(self.functions),
        }


def walk(root: Stmt) -> Iterator[Stmt]:
    """Yield a statement and all those under it, in the order of the text."""
    pending = [root]
    while pending:
        stmt = pending.pop()
        yield stmt
        pending += reversed(stmt.children)


def transform(root: Stmt, function: Callable[[Stmt], Stmt | None]) -> Block:
    """Rebuild bottom-up, replacing each statement by `function(stmt)`.

    None keeps the statement, and a block is spliced in, so an empty one removes it.
    """

    def rebuilt(old: Stmt) -> Stmt:
        children = [rebuilt(child) for child in old.children]
        same = all(new is child for new, child in zip(children, old.children, strict=True))
        stmt = old if same else old.with_children(children)
        return function(stmt) or stmt

    return block(rebuilt(root))


_STATEMENTS = {
    If: "ifs", For: "loops", While: "loops", Call: "calls", IndirectCall: "calls",
    Allocate: "allocations", Store: "stores",
}  # fmt: skip
# By the first word of a primitive's name.
_PRIMITIVES = {
    "assign": "tensor_mutations", "list": "list_ops", "tuple": "tuple_ops",
    "array": "reference_ops", "shape": "shape_ops", "rank": "shape_ops", "same": "shape_ops",
}  # fmt: skip


def _counted_as(stmt: Stmt) -> str | None:
    if isinstance(stmt, Primitive):
        return _PRIMITIVES.get(stmt.name.partition("_")[0])
    return _STATEMENTS.get(type(stmt))


def _show_function(function: Function) -> str:
    header = ["@private"] if function.private else []
    if sizes := [size for size in function.implied_sizes if size.bounds != (0, None)]:
        header.append(f"@sizes({', '.join(f'{s.name}={show_type(s)}' for s in sizes)})")
    if function.packing is not None:
        header.append(f"@returns({function.packing})")
    params = ", ".join(_parameter(function, param) for param in function.params)
    header.append(f"def {function.name}({params}):")
    printer = _Printer(function.body, variables(function.params))
    return "\n".join([*header, *printer.indented(function.body)])


def _parameter(function: Function, param: Expr) -> str:
    text, layout = f"{param.name}: {show_type(param)}", function.layout(param)
    if layout == Layout.c_order(param.ndim):
        return text
    return f"{text} @ layout({layout.order}, dense={layout.dense})"


def standard_exception(name: str) -> type[Exception] | None:
    """Return the exception of Python's or eqsat's that has this name."""
    found = getattr(builtins, name, None) or getattr(errors, name, None)
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _exception_name(exception: type[Exception]) -> str:
    base = next(each for each in exception.__mro__ if standard_exception(each.__name__) is each)
    name = exception.__name__
    return name if base is exception else f"subclass({name!r}, {base.__name__})"


class _Printer:
    """Writes statements as text that reads like Python, which text/module_parser.py reads back."""

    def __init__(self, root: Stmt, outer_names: Iterable[str]) -> None:
        self.taken = {*outer_names, *(each.name for stmt in walk(root) for each in stmt.binds)}
        self.shorthand: list[str] = []

    def expr(self, expr: Expr) -> str:
        """Spell an expression; the shorthand of a very long one goes before its statement."""
        *definitions, text = show_lines(expr, self.taken)
        self.shorthand += definitions
        self.taken.update(line.partition(" ")[0] for line in definitions)
        return text

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def indented(self, body: Block) -> list[str]:
        return ["    " + line for line in self.lines(body) or ["pass"]]

    def lines(self, stmt: Stmt) -> list[str]:
        if isinstance(stmt, Block):
            return [line for each in stmt.stmts for line in self._member(each)]
        head = self._head(stmt)
        lines, self.shorthand = [*self.shorthand, head], []
        if stmt.children:
            lines += self.indented(getattr(stmt, stmt.BODIES[0]))
        if isinstance(stmt, If) and stmt.otherwise.stmts:
            lines += ["else:", *self.indented(stmt.otherwise)]
        return lines

    def _member(self, stmt: Stmt) -> list[str]:
        return (
            ["with block:", *self.indented(stmt)] if isinstance(stmt, Block) else self.lines(stmt)
        )

    def _head(self, stmt: Stmt) -> str:
        match stmt:
            case Let(variable, value):
                return f"{variable.name}: {show_type(variable)} = {self.expr(value)}"
            case Store():
                return self._store(stmt)
            case For():
                return self._for(stmt)
            case If(condition):
                return f"if {self.expr(condition)}:"
            case While():
                return "while True:"
            case Break() | Continue():
                return type(stmt).__name__.lower()
            case Allocate(buffer):
                return f"{buffer.name} = allocate({show_type(buffer)})"
            case Free(buffer):
                return f"free({buffer.name})"
            case Raise(exception, message, values):
                arguments = ", ".join([repr(message), *map(self.expr, values)])
                return f"raise {_exception_name(exception)}({arguments})"
            case Call(callee, args, results) | Primitive(callee, args, results):
                form = "call" if isinstance(stmt, Call) else "op"
                return self._invocation(form, callee, args, results)
            case IndirectCall(selector, callees, args, results):
                table = ", ".join(f"{number}: {name}" for number, name in callees)
                chosen = f"{{{table}}}[{self.expr(selector)}]"
                return self._invocation("call", chosen, args, results)
            case ExternalCall(external, args, outputs):
                operands = f"[{self.exprs(args)}], out=[{self.exprs(outputs)}]"
                return f"external({external.name!r}, {operands})"
            case AllocatingCall(external, args, _, results):
                named = "".join(f", {each.name}={show_type(each)}" for each in results)
                return f"external_allocate({external.name!r}, [{self.exprs(args)}]{named})"
            case Barrier():
                return "barrier()"
            case Return(values):
                return f"return {self.exprs(values)}".rstrip()
        raise TypeError(f"no text form for {type(stmt).__name__}")

    def _invocation(
        self, form: str, callee: str, args: Iterable[Expr], results: Iterable[Expr]
    ) -> str:
        named = "".join(f", {each.name}={show_type(each)}" for each in results)
        return f"{form}({callee}({self.exprs(args)}){named})"

    def _store(self, store: Store) -> str:
        target = f"{store.buffer.name}[{self.exprs(store.indices) or '()'}]"
        value = self.expr(store.value)
        if store.combine is None:
            return f"{target} = {value}"
        return f"{'atomic' if store.atomic else 'reduce'}_{store.combine}({target}, {value})"

    def _for(self, loop: For) -> str:
        ends = self.exprs([loop.stop] if loop.start is const(0) else [loop.start, loop.stop])
        kind = "range" if loop.kind is LoopKind.SERIAL else loop.kind.value
        options = f", lanes={loop.lanes}" if loop.lanes else ""
        options += f", axis={loop.axis!r}" if loop.axis else ""
        if loop.var.bounds != (None, None):
            options += f", bounds={loop.var.bounds}"
        return f"for {loop.var.name} in {kind}({ends}{options}):"
