"""Calls: of Python functions, of function values and closures, and of the library."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary import guards
from eqsat.frontend.source.builder.branching import first_of, for_each_option
from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.frame import UNREACHABLE, Frame
from eqsat.frontend.source.builder.kinds import (
    NOTHING,
    UNBOUND,
    FixedList,
    Functions,
    Kind,
    Record,
    Static,
    Union,
    describe,
    layout,
    within,
)
from eqsat.frontend.source.builder.program import Instance
from eqsat.frontend.source.builder.storage import pack, unpack
from eqsat.frontend.source.builder.values import (
    Value,
    is_number_or_union,
    number,
    ordered_like,
    record,
)
from eqsat.frontend.source.errors import PathEnds, Unsupported, fixed_list_write, wrong_type
from eqsat.frontend.source.library.traced import call_traced, is_traceable
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.operations.iterators import behind_flat
from eqsat.frontend.source.operations.list_dtypes import DtypeVaries, array_by_contents
from eqsat.frontend.source.syntax.definitions import Definition
from eqsat.frontend.source.table import (
    HANDLERS,
    REPLACEMENTS,
    TAKE_UNIONS,
    Method,
    NotHandled,
)
from eqsat.ir import Expr
from eqsat.ir.statements import Call, IndirectCall, Stmt

Named = Mapping[str, Value]
_Parameter = inspect.Parameter
_GIVE_C_ORDER = (Method(np.ndarray, "copy"), np.ascontiguousarray, np.matmul, np.dot)
# NumPy's functions of these names do something else.
_UNLIKE_FUNCTIONS = ("resize", "compress")


class Closure(NamedTuple):
    """The form of a nested function. Its items are its defaults, then the variables in `captured`.

    Until it leaves the function `owner` that defined it, it captures nothing, and so sees that
    function's variables as they are when it is called.
    """

    definition: Definition
    owner: Hashable = None
    captured: tuple[str, ...] = ()


def closed(frame: Frame, value: Value, depth: int = 0) -> Value:
    """Give each of this frame's closures in a value the variables that it reads."""
    form = value.form
    if isinstance(form, Closure) and form.owner == frame.key:
        if depth > len(frame.definition.locals):
            raise Unsupported("nested functions that call each other are not supported")
        names = [name for name in form.definition.free_variables if name != form.definition.name]
        values = [closed(frame, frame.variables.get(n, Value(UNBOUND)), depth + 1) for n in names]
        return record(Closure(form.definition, None, tuple(names)), [*value.items, *values])
    if isinstance(value.kind, Union) and any(f.owner == frame.key for f in closures_in(value.kind)):
        return for_each_option(frame, lambda option: closed(frame, option, depth), value)
    if value.items:
        return record(form, [closed(frame, item, depth) for item in value.items])
    return value


def closures_in(kind: Kind) -> list[Closure]:
    forms = (each.form for each in within(kind) if isinstance(each, Record))
    return [form for form in forms if isinstance(form, Closure)]


def check_not_captured(frame: Frame, name: str) -> None:
    """Refuse to assign a variable of which a closure that came back from a call holds a copy."""
    own = frame.definition
    held = (value for each, value in frame.variables.items() if each != name)
    for form in (form for value in held for form in closures_in(value.kind)):
        if name in form.captured and form.definition.owner_of(name) is own:
            raise Unsupported(f"{name} cannot change while a function or a generator holds it")


def is_numpy(callee: Value) -> bool:
    """Whether a function or a method is NumPy's, and so changes no list that it is given."""
    return _is_numpys(callee.kind.value if isinstance(callee.kind, Static) else callee.form)


def _is_numpys(function: object) -> bool:
    owner = function.owner if isinstance(function, Method) else function
    return isinstance(owner, np.ufunc) or str(getattr(owner, "__module__", "")).startswith("numpy")


def call(frame: Frame, callee: Value, args: Sequence[Value], named: Named) -> Value:
    def call_option(function: Value) -> Value:
        if isinstance(function.kind, Functions):
            return _call_functions(frame, function, args, named)
        if isinstance(function.form, Closure):
            return _call_closure(frame, closed(frame, function), args, named)
        if isinstance(function.form, Method):
            return _call_method(frame, function.form, function.items[0], args, named)
        if isinstance(function.kind, Static) and callable(function.kind.value):
            return _call_library(frame, function.kind.value, args, named)
        raise wrong_type(f"'{describe(function.kind)}' object is not callable")

    return for_each_option(frame, call_option, callee)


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
    return unpack(frame, instance.result, results, frame.stem)


def _call_directly(frame: Frame, definition: Definition, values: Named) -> Value:
    instance, parts = _prepared(frame, definition, values)
    return _results(frame, instance, partial(Call, instance.name, tuple(parts)))


def _call_functions(frame: Frame, callee: Value, args: Sequence[Value], named: Named) -> Value:
    assert isinstance(callee.kind, Functions)
    program, members = frame.program, callee.kind.members

    def arguments(function: Any) -> tuple[Definition, dict[str, Value]]:
        program.watch_function(function)
        signature = inspect.signature(function, follow_wrapped=False)
        values = _bound(
            frame,
            function.__name__,
            signature,
            args,
            named,
            program.constant,
            prelude.holds(function),
        )
        return program.definition(function), values

    def directly(function: Any) -> Value:
        return _call_directly(frame, *arguments(function))

    if callee.expr.op == "const":
        return directly(program.functions[callee.expr.value])
    numbers = [program.function_number(function) for function in members]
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


def _call_method(
    frame: Frame, method: Method, owner: Value, args: Sequence[Value], named: Named
) -> Value:
    if owner.form is FixedList and method.name not in ("index", "count", "copy"):
        raise fixed_list_write()
    if method.owner is list and method in HANDLERS:  # these store a union as it is
        return _handled(frame, HANDLERS[method], method.name, [owner, *args], named)
    if method in HANDLERS or method in REPLACEMENTS:
        return _call_library(frame, method, [owner, *args], named)
    if (
        method.owner in (np.ndarray, np.generic)
        and hasattr(np, method.name)
        and method.name not in _UNLIKE_FUNCTIONS
    ):
        return _call_library(frame, getattr(np, method.name), [owner, *args], named)
    if method.owner is str and all(map(is_constant, [owner, *args])) and not named:
        result = getattr(python_value(owner), method.name)(*map(python_value, args))
        return frame.program.constant(result)
    raise Unsupported(f"the method {method.owner.__name__}.{method.name} is not supported")


def _handled(
    frame: Frame, handler: Callable[..., Value], name: str, args: Sequence[Value], named: Named
) -> Value:
    try:
        return handler(frame, *args, **named)
    except TypeError:
        try:
            inspect.signature(handler).bind(frame, *args, **named)
        except TypeError as error:
            raise NotHandled(f"this form of {name} is not supported: {error}") from None
        raise


def _call_library(frame: Frame, function: Any, args: Sequence[Value], named: Named) -> Value:
    name = getattr(function, "__name__", None) or getattr(function, "name", "this object")
    key = function if isinstance(function, Hashable) else None
    if key in REPLACEMENTS:
        return frame.call(REPLACEMENTS[key], *args, named=named)
    if guards.python_function(getattr(function, "__func__", None)):
        owner = frame.program.constant(function.__self__)
        return frame.call(function.__func__, owner, *args, named=named)
    if isinstance(function, partial):
        watched = frame.program.watched
        fixed = {key: watched(partial(function.keywords.get, key)) for key in function.keywords}
        first = watched(partial(getattr, function, "args")).items
        return frame.call(function.func, *first, *args, named={**fixed, **named})
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        values = _bound(
            frame, name, inspect.signature(function), args, named, frame.program.constant
        )
        return record(function, values.values())
    if key not in HANDLERS and not is_traceable(function):
        raise Unsupported(f"{name} cannot be called in a scripted function. Pass its result in")

    def call_options(*values: Value) -> Value:
        values = tuple(map(behind_flat, values)) if _is_numpys(function) else values
        keywords = dict(zip(named, values[len(args) :], strict=True))
        try:
            result = _handled_or_traced(frame, function, name, values[: len(args)], keywords)
            keeps_order = _is_numpys(function) and function not in _GIVE_C_ORDER
            return ordered_like(result, values) if keeps_order else result
        except DtypeVaries as varies:
            items = varies.items
            if not any(_holds(value, items) for value in values):
                raise

        def with_array(array: Value) -> Value:
            return call_options(*(_replaced(value, items, array) for value in values))

        return for_each_option(frame, with_array, array_by_contents(frame, items))

    if key in TAKE_UNIONS and all(map(is_number_or_union, args)):
        return call_options(*args, *named.values())
    return for_each_option(frame, call_options, *args, *named.values())


def _handled_or_traced(
    frame: Frame, function: Any, name: str, args: Sequence[Value], named: Named
) -> Value:
    try:
        if function in HANDLERS:
            return _handled(frame, HANDLERS[function], name, args, named)
    except NotHandled as refusal:
        if not is_traceable(function):
            raise Unsupported(str(refusal)) from None
    return call_traced(frame, function, args, named)


def _holds(value: Value, part: Value) -> bool:
    return value is part or any(_holds(item, part) for item in value.items)


def _replaced(value: Value, old: Value, new: Value) -> Value:
    if value is old or not value.items:
        return new if value is old else value
    return record(value.form, [_replaced(item, old, new) for item in value.items])
