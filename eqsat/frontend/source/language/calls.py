"""Calls: of Python functions, of function values and of closures."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary.arguments import check_not_overriding
from eqsat.frontend.source.boundary.guards import signature_of
from eqsat.frontend.source.builder.branching import first_of, for_each_option
from eqsat.frontend.source.builder.frame import UNREACHABLE, Frame
from eqsat.frontend.source.builder.kinds import (
    NOTHING,
    Array,
    Functions,
    Static,
    describe,
)
from eqsat.frontend.source.builder.layouts import layout
from eqsat.frontend.source.builder.program import Instance
from eqsat.frontend.source.builder.storage import pack, unpack
from eqsat.frontend.source.builder.values import (
    Value,
    number,
    origin_at,
    record,
)
from eqsat.frontend.source.errors import PathEnds, Unsupported, wrong_type
from eqsat.frontend.source.language.closures import Closure, closed
from eqsat.frontend.source.language.library_calls import Named, call_library, call_method
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.syntax.definitions import Definition
from eqsat.frontend.source.table import (
    Method,
)
from eqsat.ir import Expr
from eqsat.ir.statements import Call, IndirectCall, Stmt

_Parameter = inspect.Parameter


def call(frame: Frame, callee: Value, args: Sequence[Value], named: Named) -> Value:
    def call_option(function: Value) -> Value:
        if isinstance(function.kind, Functions):
            return _call_functions(frame, function, args, named)
        if isinstance(function.form, Closure):
            return _call_closure(frame, closed(frame, function), args, named)
        if isinstance(function.form, Method):
            return call_method(frame, function.form, function.items[0], args, named)
        if isinstance(function.kind, Static) and _is_named_tuple(function.kind.value):
            return _new_named_tuple(frame, function.kind.value, args, named)
        if isinstance(function.kind, Static) and callable(function.kind.value):
            return call_library(frame, function.kind.value, args, named)
        raise wrong_type(f"'{describe(function.kind)}' object is not callable")

    return for_each_option(frame, call_option, callee)


def _is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def _new_named_tuple(frame: Frame, kind: type, args: Sequence[Value], named: Named) -> Value:
    check_not_overriding(kind)
    made_by = (vars(each) for each in kind.__mro__ if {"__new__", "__init__"} & vars(each).keys())
    if "_fields" not in next(made_by):
        raise Unsupported(f"{kind.__name__} has its own constructor, which is not supported")
    values = _bound(
        frame, kind.__name__, inspect.signature(kind), args, named, frame.outside.constant
    )
    return record(kind, values.values())


def _bound(
    frame: Frame,
    name: str,
    signature: inspect.Signature,
    args: Sequence[Value],
    named: Named,
    default: Callable[[Any], Value],
    is_prelude: bool = False,
) -> dict[str, Value]:
    try:
        given = signature.bind(*args, **named).arguments
    except TypeError as error:
        if is_prelude:
            raise Unsupported(f"this form of the call is not supported: {error}") from None
        raise wrong_type(f"{name}(): {error}") from None
    values = {}
    for each in signature.parameters.values():
        if each.kind is _Parameter.VAR_KEYWORD:
            raise Unsupported(f"{name} takes **{each.name}, which is a dict and not supported")
        if each.kind is _Parameter.VAR_POSITIONAL:
            values[each.name] = record(tuple, given.get(each.name, ()))
        else:
            values[each.name] = given.get(each.name) or default(each.default)
    return {name: closed(frame, value) for name, value in values.items()}


def _prepared(frame: Frame, definition: Definition, values: Named) -> tuple[Instance, list[Expr]]:
    instance = frame.program.instance(frame, definition, {n: v.kind for n, v in values.items()})
    for place, name in instance.callbacks.items():
        frame.note_callback(name, place)
    pairs = [
        *zip(values.values(), instance.kinds, strict=True),
        *((c, c.kind) for c in frame.captured),
    ]
    return instance, [part for value, kind in pairs for part in pack(frame, value, kind)]


def _results(frame: Frame, instance: Instance, call: Callable[[tuple[Expr, ...]], Stmt]) -> Value:
    results = tuple(frame.fresh(frame.stem, type) for type in layout(instance.result))
    frame.emit(call(results))
    if instance.result == NOTHING:
        frame.emit(UNREACHABLE)
        raise PathEnds
    kind = instance.result
    if isinstance(kind, Array) and kind.origin:  # Each call makes a view of its own.
        kind = replace(kind, origin=origin_at(frame.place))
    return unpack(frame, kind, results, frame.stem)


def _call_directly(frame: Frame, definition: Definition, values: Named) -> Value:
    instance, parts = _prepared(frame, definition, values)
    return _results(frame, instance, partial(Call, instance.name, tuple(parts)))


def _call_functions(frame: Frame, callee: Value, args: Sequence[Value], named: Named) -> Value:
    assert isinstance(callee.kind, Functions)
    program, members = frame.program, callee.kind.members

    def arguments(function: Any) -> tuple[Definition, dict[str, Value]]:
        program.outside.watch_function(function)
        values = _bound(
            frame,
            function.__name__,
            signature_of(function),
            args,
            named,
            program.outside.constant,
            prelude.holds(function),
        )
        return program.definition(function), values

    def directly(function: Any) -> Value:
        return _call_directly(frame, *arguments(function))

    if callee.expr.op == "const":
        return directly(program.outside.functions[callee.expr.value])
    numbers = [program.outside.function_number(function) for function in members]
    with frame.inside([]):
        targets = _alike(frame, [partial(arguments, function) for function in members], len(args))
    if targets is None or named:
        tests = [plain("eq", number(callee.expr), k) for k in numbers]
        return first_of(
            frame, [(t, partial(directly, f)) for t, f in zip(tests, members, strict=True)]
        )
    instance, parts = _prepared(frame, *arguments(members[0]))
    table = tuple(zip(numbers, (target.name for target in targets), strict=True))
    return _results(frame, instance, partial(IndirectCall, callee.expr, table, tuple(parts)))


def _alike(
    frame: Frame, bindings: Sequence[Callable[[], tuple[Definition, Named]]], count: int
) -> list[Instance] | None:
    """Return the instances behind a function value, if one call can serve them all."""
    try:
        instances = [_prepared(frame, *binding())[0] for binding in bindings]
    except PathEnds:
        return None
    alike = len({(each.kinds, each.result) for each in instances}) == 1
    return instances if alike and len(instances[0].kinds) == count else None


def _call_closure(frame: Frame, closure: Value, args: Sequence[Value], named: Named) -> Value:
    form = closure.form
    assert isinstance(form, Closure)
    definition = form.definition
    if form.owner is not None and definition.free_variables:
        raise Unsupported(f"{definition.name} reads outer variables, so pass it on directly")
    split = len(closure.items) - len(form.captured)
    signature = definition.signature(closure.items[:split])
    values = _bound(frame, definition.name, signature, args, named, lambda value: value)
    values |= zip(form.captured, closure.items[split:], strict=True)
    if definition.name in definition.free_variables:
        values[definition.name] = closure
    return _call_directly(frame, definition, values)
