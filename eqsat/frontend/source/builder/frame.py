"""The state of one function's translation: its variables, and the statements written so far."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from eqsat.errors import Error, Place, RunTimeRefusal
from eqsat.frontend.source.builder.kinds import List
from eqsat.frontend.source.builder.program import Program
from eqsat.frontend.source.builder.values import Value
from eqsat.frontend.source.builder.view_copies import ViewCopy
from eqsat.frontend.source.errors import CERTAIN, PassingNeed, PathEnds, Refuser
from eqsat.frontend.source.syntax.definitions import Definition
from eqsat.ir import Bounds, DType, Expr, Shape, const, make, var
from eqsat.ir.names import Names
from eqsat.ir.objects import Type
from eqsat.ir.statements import Block, If, Layout, Let, Primitive, Raise, Stmt, Store, block
from eqsat.ir.views import base_of

Variables: TypeAlias = dict[str, Value]


class Open(NamedTuple):
    """A statement whose blocks can still grow."""

    head: Stmt
    bodies: tuple[Code, ...]


Code: TypeAlias = "list[Stmt | Open]"


def closed(code: Code) -> Block:
    return block(
        *(s.head.with_children(map(closed, s.bodies)) if isinstance(s, Open) else s for s in code)
    )


class Exit(NamedTuple):
    """A path that leaves a construct. Its values are stored in `code` when kinds are known."""

    code: Code
    variables: Variables


@dataclass
class LoopExits:
    breaks: list[Exit] = field(default_factory=list)
    repeats: list[Exit] = field(default_factory=list)


class Frame(ABC):
    """`key` identifies the translation from one attempt to the next."""

    def __init__(self, program: Program, definition: Definition, key: Hashable) -> None:
        self.program, self.definition, self.key = program, definition, key
        self.outside = program.outside
        self.code: Code = []
        self.names = Names()
        self.variables: Variables = {}
        self.node: ast.AST = definition.tree
        self.caller_place: Place | None = None  # set in the prelude, which users do not see
        self.loops: list[LoopExits] = []
        self.returns: list[Exit] = []
        self.cells: dict[str, list[Expr]] = {}  # where the enclosing loops keep variables
        self.captured: list[Value] = []  # arrays from outside, which every function is passed
        self.stems: dict[ast.AST, str] = {}  # the variable that an expression is assigned to
        self.view_counter: list[Expr] = []  # its cell, if views from loops are told apart
        self.view_copies: list[ViewCopy] = []
        self.layouts: dict[Expr, Layout] = {}  # of the buffers that are not in C order
        self.callbacks: dict[Place, str] = {}
        self.choices: tuple[int, ...] = ()  # the options of unions that are being translated

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def iterable(self, node: ast.expr) -> Value:
        """Evaluate something that only the caller will iterate, once."""

    @abstractmethod
    def run(self, statements: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, function: object, *args: Value, named: Mapping[str, Value] = {}) -> Value:
        """Call a value, or a Python object."""

    @abstractmethod
    def list_from(self, items: Value, kind: List) -> Value:
        """Copy a sequence into a new list."""

    @property
    def place(self) -> Place:
        return self.caller_place or self.definition.place(self.node)

    @property
    def site(self) -> Hashable:
        return self.key, self.node

    @property
    def stem(self) -> str:
        return self.stems.get(self.node, "t")

    def emit(self, stmt: Stmt, *bodies: Code) -> None:
        self.code.append(Open(stmt, bodies) if bodies else stmt)

    @contextmanager
    def inside(self, code: Code) -> Iterator[None]:
        outer, self.code = self.code, code
        try:
            yield
        finally:
            self.code = outer

    def exit(self) -> Exit:
        """Leave room here for what a path has to do before it leaves."""
        room: Code = []
        self.emit(Block(), room)
        return Exit(room, dict(self.variables))

    def fresh(self, stem: str, type: Type, shape: Shape = (), bounds: Bounds | None = None) -> Expr:
        return var(self.names.namesake(stem), type, shape, bounds)

    def let(self, value: Expr, stem: str = "t", bounds: Bounds | None = None) -> Expr:
        """Compute a value here. Loads and checks need that, and subscripts have to be names."""
        if not value.args:
            return value
        variable = self.fresh(stem, value.dtype, value.shape, bounds)
        self.emit(Let(variable, value))
        return variable

    def size(self, value: Expr) -> Expr:
        """Name an index, or zero if it is negative, for use in a shape."""
        return self.let(make("max", [value, const(0)]), "size", (0, None))

    def primitive(self, name: str, args: Sequence[Expr], result: Type, stem: str = "t") -> Expr:
        variable = self.fresh(stem, result)
        self.emit(Primitive(name, tuple(args), (variable,)))
        return variable

    def raise_if(self, condition: Expr, exception: type[Exception], message: str) -> None:
        if condition.op != "const":
            self.emit(If(condition, Block((Raise(exception, message),))))
        elif condition.value:
            raise PathEnds(exception, message)

    def refuse_if(
        self, condition: Expr, cause: str, kind: type[RunTimeRefusal] = RunTimeRefusal
    ) -> None:
        """Undo the call and refuse it, where the compiled code cannot do what Python would."""
        if condition is not const(False):
            self.emit(If(condition, Block((self._refusal(cause, kind),))))

    def _refusal(self, cause: str, kind: type[RunTimeRefusal]) -> Raise:
        return Raise(kind, f"{self.place}: {cause}", build=Refuser(kind, cause, self.place))

    def note_callback(self, name: str, place: Place) -> None:
        """Note that this point calls a function of NumPy's through Python."""
        self.callbacks[place] = name
        if self.loops:
            self.program.callbacks_in_loops[place] = name

    def mark_line(self) -> None:
        """In a translation that marks its lines, record that control has come to this one."""
        if self.program.line_cell is not None and self.caller_place is None:
            lines, cell = self.program.lines, self.outside.constant(self.program.line_cell)
            number = const(lines.setdefault(self.place, len(lines)), DType.INT64)
            self.emit(Store(cell.expr, (const(0),), number))

    def view_copy(self, copy: Value, source: Expr) -> Value:
        """Note that NumPy may give a view of `source` in place of this copy."""
        self.program.lends_boxes |= copy.is_boxed
        if copy.is_array or copy.is_boxed:
            self.view_copies.append(ViewCopy(base_of(copy.expr), base_of(source), self.place))
        return copy

    def end_path(self, ending: PathEnds) -> None:
        exception, message = ending.exception, ending.message
        if exception is None:
            return
        if issubclass(exception, RunTimeRefusal):
            self.emit(self._refusal(message, exception))
        elif self.program.policy.confirms_errors and exception not in CERTAIN:
            # What values can do is modelled only in part.
            self.emit(self._refusal(f"the compiler expects an error here: {message}", PassingNeed))
        else:
            where = f"{self.place}: " if issubclass(exception, Error) else ""
            self.emit(Raise(exception, where + message))


UNREACHABLE = Raise(AssertionError, "unreachable")
