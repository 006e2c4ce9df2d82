"""Python's built-in functions, and the methods of its lists and numbers."""

import operator
from functools import partial, reduce

import numpy as np

from eqsat.frontend.source import prelude, table
from eqsat.frontend.source.builder.branching import choose
from eqsat.frontend.source.builder.constants import (
    is_constant,
    python_value,
)
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    Array,
    FixedList,
    Functions,
    List,
    Number,
    Record,
    Static,
    VariableTuple,
    family,
    is_sequence,
)
from eqsat.frontend.source.builder.values import NONE_VALUE, Value, literal, record, static
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.operations import sequences, strings
from eqsat.frontend.source.operations.arithmetic import (
    converted,
    plain,
    to_dtype,
    to_index,
)
from eqsat.frontend.source.operations.iterators import Deferred, Stepped, Walked, behind_flat
from eqsat.frontend.source.operations.operators import is_or_equals, operator_on, truth
from eqsat.frontend.source.operations.raising import raise_from
from eqsat.frontend.source.operations.ranges import named
from eqsat.frontend.source.table import HANDLERS, TAKE_UNIONS, Method, handles
from eqsat.ir import DType, const

_OPERATOR_NAMES = {"and_": "bit_and", "or_": "bit_or", "xor": "bit_xor"} | {
    name: name
    for name in "add sub mul truediv floordiv mod pow neg lshift rshift lt le gt ge eq ne".split()  # noqa: SIM905
}


def _operator(op: str, frame: Frame, *operands: Value) -> Value:
    return operator_on(frame, op, *operands)


HANDLERS.update({getattr(operator, n): partial(_operator, op) for n, op in _OPERATOR_NAMES.items()})
HANDLERS.update({abs: partial(_operator, "abs"), operator.index: to_index})
HANDLERS[len] = lambda frame, value: sequences.length(frame, behind_flat(value))
HANDLERS.update({Method(list, "pop"): sequences.list_pop, table.is_or_equals: is_or_equals})


@handles(Method(list, "append"))
def _append(frame: Frame, items: Value, value: Value, /) -> Value:
    sequences.change(frame, "list_append", items, [], value)
    return NONE_VALUE


@handles(Method(list, "insert"))
def _insert(frame: Frame, items: Value, index: Value, value: Value, /) -> Value:
    sequences.list_insert(frame, items, index, value)
    return NONE_VALUE


@handles(table.refuse)
def _refuse(frame: Frame, cause: Value, /) -> Value:
    frame.refuse_if(const(True), python_value(cause))
    return NONE_VALUE


@handles(table.fail_like)
def _fail_like(frame: Frame, exception: Value, function: Value, /, *args: Value) -> Value:
    is_python = isinstance(function.kind, Functions)
    called = frame.outside.functions[function.expr.value] if is_python else python_value(function)
    return raise_from(frame, python_value(exception), called, args)


@handles(range)
def _range(
    frame: Frame, first: Value, stop: Value | None = None, step: Value | None = None
) -> Value:
    ends = [literal(0), first] if stop is None else [first, stop]
    parts = [named(frame, to_index(frame, part)) for part in [*ends, step or literal(1)]]
    frame.raise_if(plain("eq", parts[2], 0).expr, ValueError, "range() arg 3 must not be zero")
    return record(range, parts)


@handles(slice)
def _slice(
    frame: Frame, first: Value, stop: Value | None = None, step: Value = NONE_VALUE
) -> Value:
    return record(slice, [NONE_VALUE, first, step] if stop is None else [first, stop, step])


@handles(list)
def _list(frame: Frame, source: Value | None = None, /) -> Value:
    if source is None or is_sequence(source.kind):
        return sequences.new_list(frame, source or record(tuple, []))
    if isinstance(source.form, Deferred):
        return frame.call(source.form.collect, *source.items)
    return frame.call(prelude.sequences.to_list, source)


@handles(tuple)
def _tuple(frame: Frame, source: Value | None = None, /) -> Value:
    if source is None or source.is_tuple:
        return record(tuple, source.items if source else [])
    return sequences.as_variable_tuple(
        frame, source if is_sequence(source.kind) else _list(frame, source)
    )


@handles(sorted)
def _sorted(frame: Frame, source: Value, /, **options: Value) -> Value:
    """A few integers whose values are known are sorted here, so that shape helpers fold."""
    reverse = options.get("reverse", literal(False))
    is_known = source.is_tuple and all(type(item.known) is int for item in source.items)
    if not is_known or options.keys() - {"reverse"} or reverse.known is None:
        return frame.call(prelude.sequences.sorted_list, source, named=options)
    items = sorted(source.items, key=lambda item: item.known, reverse=bool(reverse.known))
    return sequences.new_list(frame, record(tuple, items))


@handles(bool)
def _bool(frame: Frame, value: Value | None = None, /) -> Value:
    return truth(frame, value or literal(False))


def _python_number(type: type, dtype: DType, frame: Frame, value: Value | None = None, /) -> Value:
    if value is not None and strings.is_text(value) and is_constant(value):
        try:
            return literal(type(python_value(value)))
        except ValueError as error:
            raise PathEnds(ValueError, str(error)) from None
    if value is not None and value.is_array:
        value = frame.call(prelude.arrays.array_item, value)
    return to_dtype(frame, value or literal(0), dtype)


HANDLERS[int] = partial(_python_number, int, DType.INDEX)
HANDLERS[float] = partial(_python_number, float, DType.FLOAT64)


@handles(Method(np.generic, "item"), Method(np.generic, "tolist"))
def _item(frame: Frame, value: Value) -> Value:
    dtype = value.expr.dtype
    python = DType.FLOAT64 if dtype.is_float else DType.INDEX if dtype.is_integer else dtype
    return converted(value, python)


@handles(str)
def _str(frame: Frame, value: Value, /) -> Value:
    return strings.formatted(value, conversion="s")


@handles(format)
def _text(frame: Frame, value: Value, spec: Value | None = None, /) -> Value:
    if spec and not is_constant(spec):
        raise Unsupported("a format must be a constant")
    return strings.formatted(value, python_value(spec) if spec else "")


@handles(repr)
def _repr(frame: Frame, value: Value, /) -> Value:
    return strings.formatted(value, conversion="r")


@handles(Method(str, "format"))
def _format(frame: Frame, template: Value, /, *args: Value, **named: Value) -> Value:
    return strings.with_braces(python_value(template), args, named)


def python_type(value: Value) -> type:
    match value.kind:
        case Number(boxed=True):
            return np.ndarray
        case Number(subclass=type() as subclass):
            return subclass
        case List(site) if site.root.has_subclass:
            raise Unsupported("this list may be of a subclass, which is not known. Pass list(...)")
        case Record(form) if form is FixedList:
            return list
        case Number(dtype, weak):
            scalar: type = dtype.numpy.type
            return type(scalar(0).item()) if weak else scalar
        case Static(constant):
            return type(constant)
    if isinstance(value.form, Walked | Stepped | Deferred):
        return value.form.type
    by_kind = {Array: np.ndarray, List: list, VariableTuple: tuple, Functions: type(python_type)}
    form = value.form if isinstance(value.form, type) else type(python_type)
    return str if strings.is_text(value) else by_kind.get(type(value.kind), form)


def check_no_own_attributes(owner: type) -> None:
    if owner.__dictoffset__:
        raise Unsupported(f"the attributes of this {owner.__name__} are not known")


@handles(type)
def _type(frame: Frame, value: Value, /) -> Value:
    return static(python_type(value))


@handles(callable)
def _callable(frame: Frame, value: Value, /) -> Value:
    return literal("__call__" in dir(python_type(value)))


@handles(hasattr)
def _hasattr(frame: Frame, value: Value, name: Value, /) -> Value:
    if not is_constant(name):
        raise Unsupported("the second argument of hasattr must be a constant")
    if isinstance(value.kind, Static):
        frame.outside.check_stored(value.kind.value, python_value(name))
        return frame.outside.watched(partial(hasattr, value.kind.value, python_value(name)))
    owner = python_type(value)
    is_found = any(python_value(name) in vars(each) for each in owner.__mro__)
    if not is_found:
        check_no_own_attributes(owner)
    return literal(is_found)


@handles(isinstance)
def _isinstance(frame: Frame, value: Value, classes: Value, /) -> Value:
    if not is_constant(classes):
        raise Unsupported("the second argument of isinstance must be a constant")
    wanted = python_value(classes)
    if isinstance(value.kind, Static):
        return literal(isinstance(value.kind.value, wanted))
    if isinstance(value.kind, List):
        listed = wanted if isinstance(wanted, tuple) else [wanted]
        if issubclass(list, wanted) or all(each in (tuple, range, np.ndarray) for each in listed):
            return literal(issubclass(list, wanted))
    return literal(issubclass(python_type(value), wanted))


def _extreme(
    greatest: bool, frame: Frame, first: Value, /, *rest: Value, **options: Value
) -> Value:
    if options.keys() - {"key", "default"}:
        raise Unsupported("min and max take only the keywords key and default")
    if options or not (rest or (first.is_tuple and first.items)):
        source = record(tuple, [first, *rest]) if rest else first
        default = [options["default"]] if "default" in options else []
        key = options.get("key", NONE_VALUE)
        return frame.call(prelude.sequences.extreme, source, literal(greatest), key, *default)

    def better(best: Value, other: Value) -> Value:
        if _is_integer(best) and family(best.kind) == family(other.kind):
            return plain("max" if greatest else "min", best, other)
        wins = truth(frame, operator_on(frame, "gt" if greatest else "lt", other, best))
        return choose(frame, wins, lambda: other, lambda: best)

    return reduce(better, [first, *rest] if rest else first.items)


HANDLERS.update({min: partial(_extreme, False), max: partial(_extreme, True)})


def _is_integer(value: Value) -> bool:
    is_plain = value.is_number and not (value.is_boxed or value.subclass)
    return is_plain and (value.expr.dtype.is_integer or value.expr.dtype is DType.INDEX)


TAKE_UNIONS.update([int, float, min, max, range])
