"""How the IR holds a value of each kind."""

from eqsat.errors import TypeCheckError
from eqsat.frontend.source.builder.kinds import (
    MAX_NESTING,
    Array,
    Functions,
    Kind,
    List,
    Number,
    Record,
    Union,
    VariableTuple,
)
from eqsat.frontend.source.errors import Unsupported
from eqsat.ir import DType, const
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type


def layout(kind: Kind, depth: int = 0) -> list[Type]:
    """Return the types of the IR values that hold a value of this kind."""
    if depth > MAX_NESTING:
        raise Unsupported(f"lists and tuples may nest {MAX_NESTING} deep, and not hold themselves")
    match kind:
        case Number(dtype):
            return [dtype]
        case Functions():
            return [DType.INDEX]
        case Array(dtype, shape, dense, origin=origin):
            return [ArrayType(dtype, len(shape), dense), *[DType.INDEX] * (origin is None)]
        case List() | VariableTuple():
            return [ListType(element_type(kind.item, depth + 1))]
        case Record(_, items):
            parts = [part for item in items for part in layout(item, depth + kind.is_tuple)]
            return [TupleType(tuple(parts))] if kind.is_tuple and parts else parts
        case Union(options) if options:
            shared = carrier(kind)
            own = [part for o in options if not shares(o, shared) for part in layout(o, depth)]
            return [DType.INDEX, *([shared] if shared else []), *own]
    return []


def element_type(item: Kind, depth: int = 0) -> Type:
    parts = layout(item, depth)
    return parts[0] if len(parts) == 1 else TupleType(tuple(parts))


def shares(option: Kind, shared: DType | None) -> bool:
    return shared is not None and isinstance(option, Number)


def carrier(union: Union) -> DType | None:
    """Return a dtype that holds each of a union's numbers exactly, so that they can share it."""
    numbers = [option for option in union.options if isinstance(option, Number)]
    own = [number.dtype for number in sorted(numbers, key=lambda number: number.weak)]
    candidates = [*own, DType.INT64, DType.FLOAT64] if numbers else []
    return next((dtype for dtype in candidates if all(_holds(dtype, n) for n in numbers)), None)


def _holds(wide: DType, number: Number) -> bool:
    narrow = number.dtype
    if narrow is wide or narrow is DType.BOOL:
        return True
    if wide is DType.BOOL or (narrow.is_float and not wide.is_float):
        return False
    if number.known is not None:
        return _holds_value(wide, number.known.value)
    if wide.is_float:
        return narrow.bits < wide.bits
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


def _holds_value(dtype: DType, value: float) -> bool:
    try:
        return bool(const(value, dtype).value == value or value != value)
    except TypeCheckError:
        return False


def slots_of(union: Union) -> list[slice]:
    """Return where each option lies in the union's layout."""
    shared = carrier(union)
    places, position = [], 2 if shared else 1
    for option in union.options:
        width = 0 if shares(option, shared) else len(layout(option))
        places.append(slice(1, 2) if shares(option, shared) else slice(position, position + width))
        position += width
    return places
