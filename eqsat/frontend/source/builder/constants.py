"""Values that have to be known at compile time, such as an axis or the length of a shape.

The translator itself knows only what follows from kinds. For the rest, such as the length of a
list that a loop builds, it leaves a question in the code and the passes answer it.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from eqsat.errors import RunTimeRefusal
from eqsat.frontend.source.builder.branching import first_of, for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import List, Static, VariableTuple, describe
from eqsat.frontend.source.builder.storage import element_at
from eqsat.frontend.source.builder.values import Value, cast_to, literal, number
from eqsat.frontend.source.errors import PathEnds, Unsupported, wrong_type
from eqsat.frontend.source.operations.arithmetic import plain, to_index
from eqsat.ir import DType, as_dtype, const
from eqsat.ir.statements import Raise


class UnforeseenValue(AssertionError):
    """Raised by code that was compiled for other values. The passes show that it never is."""


def with_constant(frame: Frame, value: Value, role: str, then: Callable[[int], Value]) -> Value:
    """Translate `then` for each value that an integer turns out to have."""
    index = to_index(frame, value)
    if index.known is not None:
        return then(index.known)
    question = frame.program.question((frame.site, role), f"{role} must be a constant", frame.place)

    def ask() -> Value:
        frame.emit(Raise(UnforeseenValue, f"{question.number}: {{}}", (index.expr,)))
        raise PathEnds

    cases = [(plain("eq", index, answer), partial(then, answer)) for answer in question.answers]
    return first_of(frame, [*cases, (literal(True), ask)])


def with_items(frame: Frame, value: Value, then: Callable[[Sequence[Value]], Value]) -> Value:
    """Translate `then` on the elements of a list or a tuple."""
    if value.is_tuple:
        return then(value.items)
    if value.is_number or value.is_none:
        raise wrong_type(f"expected a list or a tuple, not {describe(value.kind)}")
    if not isinstance(value.kind, List | VariableTuple):
        raise PathEnds(
            RunTimeRefusal, f"a {describe(value.kind)} is not supported here. Use a tuple"
        )
    length = number(frame.primitive("list_len", value.parts, DType.INDEX, "length"))

    def with_length(count: int) -> Value:
        return then([element_at(frame, value, const(k)) for k in range(count)])

    return with_constant(frame, length, f"the length of this {describe(value.kind)}", with_length)


def with_python_values(
    frame: Frame, values: Sequence[Value], then: Callable[[list[Any]], Value], role: str
) -> Value:
    """Translate `then` on the Python objects that some options, such as axes, stand for."""
    if not values:
        return then([])

    def with_first(first: Any) -> Value:
        return with_python_values(frame, values[1:], lambda rest: then([first, *rest]), role + " ")

    def resolve(value: Value) -> Value:
        if is_constant(value):
            return with_first(python_value(value))
        if value.is_number and not value.expr.dtype.is_float:
            return with_constant(frame, value, role, with_first)

        def with_all(items: Sequence[Value]) -> Value:
            return with_python_values(frame, items, lambda all: with_first(tuple(all)), f" {role}")

        if value.is_tuple or isinstance(value.kind, List | VariableTuple):
            return with_items(frame, value, with_all)
        if value.is_number and frame.choices:
            # This float is one option of a union, and the passes may show that it never comes.
            whole = number(cast_to(value.expr, DType.INDEX))
            return with_constant(frame, whole, f"{role}, as an integer,", refuse)
        return refuse()

    def refuse(*_: int) -> Value:
        raise Unsupported(f"{role.strip()} must be a constant")

    return for_each_option(frame, resolve, values[0])


def is_constant(value: Value) -> bool:
    if value.is_tuple or value.form in (slice, range):
        return all(map(is_constant, value.items))
    return isinstance(value.kind, Static) or value.known is not None


def dtype_named(spec: Any) -> DType | None:
    """Return the dtype for what NumPy takes as one, if the IR has it."""
    try:
        return None if spec is None else as_dtype(np.dtype(spec))
    except (TypeError, ValueError):
        return None


def python_value(value: Value) -> Any:
    """Return the Python object for a value of which `is_constant` holds."""
    if isinstance(value.kind, Static):
        return value.kind.value
    if value.subclass and issubclass(value.subclass, Enum):
        return value.subclass(value.known)
    if value.is_number:
        return value.known if value.is_weak else value.expr.dtype.numpy.type(value.known)
    items = map(python_value, value.items)
    return tuple(items) if value.is_tuple else (slice if value.form is slice else range)(*items)
