"""Reads the text form of modules."""

import ast
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

from eqsat.errors import LimitError, ParseError, Place, TypeCheckError
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type, is_object
from eqsat.ir.operators import COMBINERS, External
from eqsat.ir.promotion import convert
from eqsat.ir.quantization import Quantization, dequantize
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Barrier,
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
    Layout,
    Let,
    LoopKind,
    Module,
    Primitive,
    Raise,
    Return,
    Stmt,
    Store,
    While,
    standard_exception,
)
from eqsat.ir.symbols import var
from eqsat.ir.tensors import as_int
from eqsat.ir.text.declarations import read_declaration
from eqsat.ir.text.reader import Reader
from eqsat.ir.text.source import SourceText
from eqsat.ir.types import DType, as_dtype
from eqsat.ir.verifier import VerifyError, verify
from eqsat.ir.walk import variables

MAX_NESTING = 90  # Python's parser reads 100 levels of indentation

_LOOP_KINDS = {"range" if kind is LoopKind.SERIAL else kind.value: kind for kind in LoopKind}
_UPDATES = {
    f"{how}_{combiner}": (combiner, how == "atomic")
    for how in ("reduce", "atomic")
    for combiner in COMBINERS
}


def parse_module(
    text: str, name: str = "<module>", *, externals: Mapping[str, Callable[..., Any]] | None = None
) -> Module:
    """Read and verify a module. `externals` supplies the Python functions that it calls."""
    source = SourceText(text, name, dedent=False)
    places: dict[int, Place] = {}
    supplied = {name: External(name, each, ()) for name, each in (externals or {}).items()}
    functions = [_FunctionReader(source, supplied, places).function(t) for t in source.parse()]
    if not functions:
        raise ParseError("expected a function, and found nothing", Place(name, 1, 1))
    module = Module(tuple(functions))
    try:
        verify(module)
    except VerifyError as error:
        raise ParseError(error.cause, places.get(id(error.culprit))) from None
    return module


class _ValueReader(Reader):
    def _build(self, node: ast.expr, operands: list[Any]) -> Any:
        is_load = isinstance(node, ast.Subscript) and operands[1] == ()
        for operand in operands:
            if isinstance(operand, Expr) and is_object(operand) and not is_load:
                raise TypeCheckError(f"{operand} is a {operand.dtype}, which no operator takes")
        return super()._build(node, operands)


class _FunctionReader:
    def __init__(
        self, source: SourceText, externals: Mapping[str, External], places: dict[int, Place]
    ) -> None:
        self.source, self.externals, self.places = source, externals, places
        self.scope: ChainMap[str, Expr] = ChainMap()
        self.reader = _ValueReader(source, self._lookup, {"dequantize": self._dequantize})
        self.quantized: dict[Expr, Quantization] = {}

    def _lookup(self, name: str) -> Expr:
        if name not in self.scope:
            raise TypeCheckError(f"{name} is not defined here")
        return self.scope[name]

    def _declare(self, name: str, annotation: ast.expr, reader: Reader | None = None) -> Expr:
        match annotation:
            case ast.BinOp(
                plain, ast.MatMult(), ast.Call(ast.Name("quantized"), [scale, zero], [])
            ):
                buffer = self._declare(name, plain, reader)
                with self.source.blame(annotation):
                    step, origin = self._exprs([scale, zero])
                    self.quantized[buffer] = Quantization.of(buffer.dtype, step, origin)
            case _:
                self.scope[name] = self._variable(name, annotation, reader)
                self.quantized.pop(self.scope[name], None)
        return self.scope[name]

    def _dequantize(self, stored: Expr, *scale_and_zero_point: Expr) -> Expr:
        """An element of a quantised buffer needs no scale of its own."""
        if scale_and_zero_point:
            return dequantize(stored, *scale_and_zero_point)
        if stored.op != "load" or stored.args[0] not in self.quantized:
            raise TypeCheckError(f"{stored} is not an element of a quantised buffer")
        return self.quantized[stored.args[0]].decode(stored)

    def _variable(self, name: str, annotation: ast.expr, reader: Reader | None = None) -> Expr:
        match annotation:
            case ast.Subscript(ast.Name("tuple" | "list" | "array" | "strided")):
                with self.source.blame(annotation):
                    return var(name, self._type(annotation))
        return read_declaration(name, annotation, reader or self.reader)

    def _type(self, tree: ast.expr) -> Type:
        match tree:
            case ast.Name(name):
                return as_dtype(name)
            case ast.Subscript(ast.Name("list"), item):
                return ListType(self._type(item))
            case ast.Subscript(ast.Name("tuple"), items):
                listed = items.elts if isinstance(items, ast.Tuple) else [items]
                return TupleType(tuple(map(self._type, listed)))
            case ast.Subscript(
                ast.Name("array" | "strided" as kind), ast.Tuple([ast.Name(dtype), ndim])
            ):
                return ArrayType(as_dtype(dtype), self._integer(ndim), dense=kind == "array")
        raise self.source.error(tree, "expected a type such as list[index] or array[float32, 2]")

    def function(self, tree: ast.stmt) -> Function:
        match tree:
            case ast.FunctionDef(name, ast.arguments([], args, None, [], [], None, [])):
                options = self._decorators(tree.decorator_list)
                params, layouts = self._parameters(args)
                function = Function(name, params, self._block(tree.body), layouts, **options)
                self.places[id(function)] = self.source.place(tree)
                return function
        raise self.source.error(tree, "expected `def name(parameter: type, ...):`")

    def _decorators(self, decorators: list[ast.expr]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for decorator in decorators:
            match decorator:
                case ast.Name("private"):
                    options["private"] = True
                case ast.Call(ast.Name("returns"), [packing], []):
                    options["packing"] = self._packing(packing)
                case ast.Call(ast.Name("sizes"), [], keywords):
                    for keyword in keywords:
                        self._declare(str(keyword.arg), keyword.value)
                case _:
                    expected = "@private, @returns((0, [1, 2])) or @sizes(n=index(1, 9))"
                    raise self.source.error(decorator, f"expected {expected}")
        return options

    def _packing(self, tree: ast.expr) -> Any:
        if isinstance(tree, ast.Tuple | ast.List):
            return (tuple if isinstance(tree, ast.Tuple) else list)(map(self._packing, tree.elts))
        return self._integer(tree)

    def _parameters(self, args: list[ast.arg]) -> tuple[tuple[Expr, ...], dict[Expr, Layout]]:
        sizes = self._size_reader()
        params: dict[str, Expr] = {}
        layouts: dict[Expr, Layout] = {}
        # Scalars come first, since a tensor's sizes may name them.
        for arg in sorted(args, key=lambda a: isinstance(a.annotation, ast.Subscript | ast.BinOp)):
            match arg.annotation:
                case None:
                    raise self.source.error(arg, f"the parameter {arg.arg} needs a type")
                case ast.BinOp(annotation, ast.MatMult(), layout) if not _is_quantization(layout):
                    params[arg.arg] = self._declare(arg.arg, annotation, sizes)
                    layouts[params[arg.arg]] = self._layout(layout)
                case annotation:
                    params[arg.arg] = self._declare(arg.arg, annotation, sizes)
        return tuple(params[arg.arg] for arg in args), layouts

    def _layout(self, tree: ast.expr) -> Layout:
        match tree:
            case ast.Call(ast.Name("layout"), [ast.Tuple(axes)], [ast.keyword("dense", dense)]):
                return Layout(tuple(map(self._integer, axes)), self._integer(dense))
        raise self.source.error(tree, "expected a layout such as layout((1, 0), dense=2)")

    def _integer(self, tree: ast.expr) -> int:
        with self.source.blame(tree):
            return as_int(self.reader.read(tree), "this")

    def _exprs(self, trees: list[ast.expr]) -> tuple[Expr, ...]:
        return tuple(map(self.reader.read, trees))

    def _value(self, tree: ast.expr, dtype: DType) -> Expr:
        """Read a value for a place of a known dtype, which a bare literal takes."""
        value = self.reader.read(tree)
        return convert(value, dtype) if value.op == "const" and value.weak else value

    def _block(self, trees: list[ast.stmt], bound: Expr | None = None) -> Block:
        if len(self.scope.maps) > MAX_NESTING:
            place = self.source.place(trees[0])
            raise LimitError(f"{place}: statements nest more than {MAX_NESTING} deep")
        self.scope = self.scope.new_child({} if bound is None else variables([bound]))
        stmts: list[Stmt] = []
        for tree in trees:
            with self.source.blame(tree):
                if stmt := self._compound(tree) or self._simple(tree):
                    self.places[id(stmt)] = self.source.place(tree)
                    stmts.append(stmt)
        self.scope = self.scope.parents
        return Block(tuple(stmts))

    def _compound(self, tree: ast.stmt) -> Stmt | None:
        match tree:
            case ast.For(ast.Name(name), ast.Call(ast.Name(kind)) as header, body, []):
                return self._for(name, kind, header, body)
            case ast.If(test, then, otherwise):
                return If(self.reader.read(test), self._block(then), self._block(otherwise))
            case ast.While(ast.Constant(True), body, []):
                return While(self._block(body))
            case ast.With([ast.withitem(ast.Name("block"), None)], body):
                return self._block(body)
        return None

    def _for(self, name: str, kind: str, header: ast.Call, body: list[ast.stmt]) -> For:
        options: dict[Any, Any] = {k.arg: k.value for k in header.keywords}
        if (
            kind not in _LOOP_KINDS
            or len(header.args) not in (1, 2)
            or options.keys() - {"lanes", "bounds", "axis"}
        ):
            raise self.source.error(header, f"expected one or two ends in {', '.join(_LOOP_KINDS)}")
        start, stop = (const(0), *self._exprs(header.args))[-2:]
        lanes = self._integer(options["lanes"]) if "lanes" in options else 0
        ends = self.reader.read_value(options["bounds"]) if "bounds" in options else (None, None)
        counter = var(name, bounds=[getattr(end, "value", end) for end in ends])  # type: ignore[arg-type]
        axis = str(self.reader.read_value(options["axis"])) if "axis" in options else ""
        return For(counter, start, stop, self._block(body, counter), _LOOP_KINDS[kind], lanes, axis)

    def _simple(self, tree: ast.stmt) -> Stmt | None:
        match tree:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                variable = self._variable(name, annotation)
                let = Let(variable, self._value(value, variable.dtype))
                self.scope[name] = variable
                return let
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("allocate"), [annotation], [])):
                return Allocate(self._declare(name, annotation))
            case ast.Assign([ast.Name(name)], value):
                self.scope[name] = self.reader.read(value)  # shorthand, not a step
                return None
            case ast.Assign([target], value):
                return self._store(target, value)
            case ast.Expr(ast.Call() as call):
                return self._directive(call)
            case ast.Raise(ast.Call(exception, [ast.Constant(str(message)), *values], []), None):
                return Raise(_exception(exception), message, self._exprs(values))
            case ast.Return(ast.Tuple(values)):
                return Return(self._exprs(values))
            case ast.Return(result):
                return Return(self._exprs([result] if result else []))
            case ast.Break() | ast.Continue():
                return Break() if isinstance(tree, ast.Break) else Continue()
            case ast.Pass():
                return None
        raise self.source.error(tree, "unsupported statement")

    def _store(
        self, target: ast.expr, value: ast.expr, combine: str | None = None, atomic: bool = False
    ) -> Store:
        match target:
            case ast.Subscript(ast.Name(name), key):
                buffer = self._lookup(name)
                indices = self._exprs(key.elts if isinstance(key, ast.Tuple) else [key])
                if buffer in self.quantized and not combine:
                    given = self.reader.read(value)
                    if given.dtype.is_float:
                        return Store(buffer, indices, self.quantized[buffer].encode(given))
                return Store(buffer, indices, self._value(value, buffer.dtype), combine, atomic)
        raise self.source.error(target, "expected an element of a buffer, such as A[i]")

    def _directive(self, call: ast.Call) -> Stmt:
        match call:
            case ast.Call(ast.Name("free"), [ast.Name(name)], []):
                return Free(self._lookup(name))
            case ast.Call(ast.Name(name), [target, value], []) if name in _UPDATES:
                return self._store(target, value, *_UPDATES[name])
            case ast.Call(ast.Name("call" | "op" as form), [ast.Call(callee, args, [])], keywords):
                return self._invocation(form, callee, self._exprs(args), keywords)
            case ast.Call(
                ast.Name("external"),
                [ast.Constant(str(name)), ast.List(args)],
                [ast.keyword("out", ast.List(outputs))],
            ):
                return ExternalCall(self._external(name), self._exprs(args), self._exprs(outputs))
            case ast.Call(
                ast.Name("external_allocate"), [ast.Constant(str(name)), ast.List(args)], keywords
            ):
                return self._allocating_call(self._external(name), self._exprs(args), keywords)
            case ast.Call(ast.Name("barrier"), [], []):
                return Barrier()
        raise self.source.error(call, "unsupported statement")

    def _external(self, name: str) -> External:
        if name not in self.externals:
            raise TypeCheckError(f"no external function {name!r} was supplied")
        return self.externals[name]

    def _allocating_call(
        self, external: External, args: tuple[Expr, ...], keywords: list[ast.keyword]
    ) -> AllocatingCall:
        """A size that is not defined yet is one that the call finds out."""
        known, reader = set(self.scope), self._size_reader()
        results = tuple(self._declare(str(k.arg), k.value, reader) for k in keywords)
        named = variables(results).items()
        sizes = tuple(each for name, each in named if name not in known and each not in results)
        return AllocatingCall(external, args, sizes, results)

    def _size_reader(self) -> Reader:
        return Reader(self.source, lambda n: self.scope.setdefault(n, var(n, bounds=(0, None))), {})

    def _invocation(
        self, form: str, callee: ast.expr, args: tuple[Expr, ...], keywords: list[ast.keyword]
    ) -> Stmt:
        results = tuple(self._declare(str(k.arg), k.value) for k in keywords)
        match callee:
            case ast.Name(name):
                return (Call if form == "call" else Primitive)(name, args, results)
            case ast.Subscript(ast.Dict(numbers, names), selector) if form == "call":
                table = tuple(
                    (self._integer(number or name), ast.unparse(name))
                    for number, name in zip(numbers, names, strict=True)
                )
                return IndirectCall(self.reader.read(selector), table, args, results)
        raise self.source.error(callee, "expected a name, or a table such as {0: f, 1: g}[k]")


def _is_quantization(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Call) and getattr(tree.func, "id", None) == "quantized"


def _exception(tree: ast.expr) -> type[Exception]:
    match tree:
        case ast.Call(ast.Name("subclass"), [ast.Constant(str(name)), base], []) if (
            name.isidentifier()
        ):
            return type(name, (_exception(base),), {})
        case ast.Name(name) if found := standard_exception(name):
            return found
    raise TypeCheckError(f"{ast.unparse(tree)} is not an exception of Python's or eqsat's")
