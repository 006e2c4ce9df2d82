"""Exceptions that Python itself makes when they are raised, so that their arguments are its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, NoneType
from typing import Any, NamedTuple

from eqsat.frontend.source.boundary.conversion import can_be_made, maker_of
from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Number, Static, Template, describe
from eqsat.frontend.source.builder.values import Value, number
from eqsat.frontend.source.errors import NeedsPlainCall, PathEnds
from eqsat.ir import Expr, const
from eqsat.ir.statements import Block, If, Raise


class _Slot(NamedTuple):
    position: int


@dataclass(frozen=True)
class _Call:
    """An operand is another call, a constant, or the slot of a value that the code computes."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]

    def __call__(self, *values: Any) -> Any:
        """Return the exception that the call gives, whether it returns or raises it."""
        try:
            return self._result(values)
        except Exception as error:
            return error.with_traceback(None)

    def _result(self, values: Sequence[Any]) -> Any:
        def filled(each: Any) -> Any:
            if isinstance(each, _Call):
                return each._result(values)
            return values[each.position] if isinstance(each, _Slot) else each

        return self.function(*map(filled, self.operands))


class _OutOfReach(Exception):
    """A value that an exception cannot take out of compiled code."""


def raise_from(
    frame: Frame, exception: type[Exception], function: Callable[..., Any], args: Sequence[Value]
) -> Value:
    """Raise what `function(*args)` returns or raises, which is an `exception`."""

    if issubclass(exception, StopIteration) and _may_be_in_iterator(frame):
        cause = "a generator, `map` or `filter` may catch this StopIteration. Give `next` a default"
        frame.refuse_if(const(True), cause, NeedsPlainCall)
        raise PathEnds

    def with_options(*options: Value) -> Value:
        try:
            frame.emit(_raise(exception, function, options))
        except _OutOfReach as error:
            cause = f"this exception holds {error}, which compiled code cannot hand over. "
            frame.refuse_if(const(True), cause + "Give it numbers and tuples", NeedsPlainCall)
        raise PathEnds

    return for_each_option(frame, with_options, *args)


def _may_be_in_iterator(frame: Frame) -> bool:
    frames = frame.program.frames
    codes = [each.definition.function.__code__ for each in frames]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    names = {name for code in codes for name in (code.co_name, *code.co_names)}
    is_lazy = not names.isdisjoint(["<genexpr>", "map", "filter", "accumulate"])
    return is_lazy and (len(frames) > 1 or bool(frame.loops))


def check(
    frame: Frame,
    fails: Value,
    exception: type[Exception],
    function: Callable[..., Any],
    *args: Value,
) -> None:
    """Where a test holds, raise what `function` raises on these numbers and strings."""
    if fails.known is not False:
        operands = [number(v.expr, weak=v.is_weak) if v.is_number else v for v in args]
        frame.emit(If(fails.expr, Block((_raise(exception, function, operands),))))


def _raise(exception: type[Exception], function: Any, args: Sequence[Value]) -> Raise:
    values: list[Expr] = []
    call = _Call(function, tuple(_operand(each, values) for each in args))
    match call.operands if function is exception else None:
        case ():
            return Raise(exception)
        case (str(message),) if message:
            return Raise(exception, message)
        case (_Call(str.format, (template, *_)),):
            return Raise(exception, template, tuple(values), call)
    fields = ", ".join(["{}"] * len(values))
    message = fields if function is exception else f"{function.__name__}({fields})"
    return Raise(exception, message, tuple(values), call)


def _operand(value: Value, values: list[Expr]) -> Any:
    kind, form = value.kind, value.form
    if isinstance(kind, Static) and type(kind.value) in (str, bytes, NoneType):
        return kind.value
    if isinstance(kind, Number) and not kind.boxed and can_be_made(kind):
        values.append(value.expr)
        return _Call(maker_of(kind), (_Slot(len(values) - 1),))
    items = tuple(_operand(item, values) for item in value.items)
    if form is tuple:
        return _Call(_tuple_of, items)
    if isinstance(form, Template) and form.exact:
        return _Call(str.format, (form.text, *items))
    raise _OutOfReach("the text of a list or an array" if form else f"a {describe(kind)}")


def _tuple_of(*items: Any) -> tuple[Any, ...]:
    return items
