"""The arithmetic of `range`, of slices and of positions that may count from the end."""

from typing import NamedTuple

from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.values import Value, literal
from eqsat.frontend.source.errors import PathEnds
from eqsat.frontend.source.operations.arithmetic import plain, to_index
from eqsat.ir import Expr, const, make


class SlicePositions(NamedTuple):
    """The positions that a slice takes."""

    start: Value
    step: Value
    count: Value  # type: ignore[assignment]


def named(frame: Frame, value: Value, stem: str = "t") -> Value:
    """Compute a number here, once."""
    return Value(value.kind, (frame.let(value.expr, stem), *value.parts[1:]))


def _pick(test: Value, then: Value, otherwise: Value) -> Value:
    if test.known is None:
        return plain("where", test, then, otherwise)
    return then if test.known else otherwise


def range_length(start: Value, stop: Value, step: Value) -> Value:
    span = _pick(plain("lt", step, 0), plain("sub", start, stop), plain("sub", stop, start))
    if step.known in (1, -1):
        return plain("max", span, 0)
    # Rounding up by adding the step could overflow where Python's range does not.
    return plain("add", plain("floordiv", plain("sub", plain("max", span, 0), 1), _size(step)), 1)


def _size(step: Value) -> Value:
    return plain("abs", step) if step.known is None else literal(abs(step.known))


def range_element(start: Value, step: Value, position: Value) -> Value:
    if step.known == -1:
        return plain("sub", start, position)
    offset = position if step.known == 1 else plain("mul", position, step)
    return offset if start.known == 0 else plain("add", start, offset)


def slice_window(frame: Frame, key: Value, size: Value) -> SlicePositions:
    def given(part: Value, default: Value, adjust: bool) -> Value:
        def read(option: Value) -> Value:
            if option.is_none:
                return default
            index = named(frame, to_index(frame, option))
            return clamped(index) if adjust else index

        return named(frame, for_each_option(frame, read, part))

    def clamped(index: Value) -> Value:
        from_end = plain("max", plain("add", index, size), low)
        return _pick(plain("lt", index, 0), from_end, plain("min", index, high))

    step = given(key.items[2], literal(1), adjust=False)
    frame.raise_if(plain("eq", step, 0).expr, ValueError, "slice step cannot be zero")
    backward = plain("lt", step, 0)
    low = _pick(backward, literal(-1), literal(0))
    high = _pick(backward, plain("sub", size, 1), size)
    start = given(key.items[0], _pick(backward, high, low), adjust=True)
    stop = given(key.items[1], _pick(backward, low, high), adjust=True)
    return SlicePositions(start, step, named(frame, range_length(start, stop, step), "count"))


def checked_position(frame: Frame, index: Value, size: Expr) -> Expr:
    """Return a position from the start, or raise IndexError."""
    position = to_index(frame, index)
    if position.expr.op == size.op == "const":
        if not -size.value <= position.known < size.value:
            message = f"index {position.known} is out of range for an axis of size {size.value}"
            raise PathEnds(IndexError, message)
        return const(position.known % size.value)
    return frame.let(make("wrap_index", [position.expr, size]), "position")
