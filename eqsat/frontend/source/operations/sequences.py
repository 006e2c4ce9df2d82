"""Tuples, lists and ranges: their elements and their lengths."""

from collections.abc import Callable, Sequence
from functools import partial

from eqsat.errors import RunTimeRefusal
from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary import hooks
from eqsat.frontend.source.builder.branching import first_of, for_each_option
from eqsat.frontend.source.builder.constants import (
    is_constant,
    python_value,
    with_constant,
    with_items,
)
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    FixedList,
    List,
    Static,
    Union,
    VariableTuple,
    describe,
    element_kind,
    is_sequence,
    join_all,
)
from eqsat.frontend.source.builder.storage import (
    copy_elements,
    element_at,
    option_of,
    pack_element,
    tuple_items,
)
from eqsat.frontend.source.builder.values import (
    NONE_VALUE,
    Value,
    is_number_or_union,
    literal,
    number,
    record,
    size_value,
    unsuited,
)
from eqsat.frontend.source.errors import (
    PathEnds,
    ScriptNoneError,
    Unsupported,
    boxed_write,
    fixed_list_write,
    wrong_type,
)
from eqsat.frontend.source.operations import subscripts
from eqsat.frontend.source.operations.arithmetic import plain, to_index
from eqsat.frontend.source.operations.list_dtypes import array_by_contents
from eqsat.frontend.source.operations.ranges import (
    checked_position,
    named,
    range_element,
    range_length,
    slice_window,
)
from eqsat.ir import DType, Expr
from eqsat.ir.objects import TupleType
from eqsat.ir.statements import Primitive

# A longer tuple that is read at a varying position is copied to a list.
MAX_SELECTED = 16


def new_list(frame: Frame, source: Value) -> Value:
    """Return a new list with the elements of a list or a tuple."""
    kind = List(frame.program.list_site(frame.site))
    kind.site.admit(element_kind(source.kind))
    return Value(kind, (copy_elements(frame, source, kind),))


def as_variable_tuple(frame: Frame, source: Value) -> Value:
    kind = VariableTuple(element_kind(source.kind))
    return source if source.kind == kind else Value(kind, (copy_elements(frame, source, kind),))


def is_list(value: Value) -> bool:
    return isinstance(value.kind, List)


def is_any_tuple(value: Value) -> bool:
    return value.is_tuple or isinstance(value.kind, VariableTuple)


def length(frame: Frame, value: Value) -> Value:
    if value.is_array:
        return sizes_of(frame, value)[0]
    if isinstance(value.kind, List | VariableTuple):
        return number(frame.primitive("list_len", value.parts, DType.INDEX, "length"))
    if value.form is range:
        return range_length(*value.items)
    if value.is_tuple:
        return literal(len(value.items))
    if isinstance(value.kind, Static) and hasattr(value.kind.value, "__len__"):
        return frame.outside.asked(partial(len, value.kind.value), hooks.LENGTH, value.kind.value)
    raise unsuited(f"object of type '{describe(value.kind)}' has no len()", value)


def sizes_of(frame: Frame, source: Value) -> list[Value]:
    """A symbolic size is a variable already. A fixed one is asked for, until `specialize` runs."""
    sizes = [size_value(size) for size in source.expr.shape]
    if all(size.known is None for size in sizes):
        return sizes
    shape = frame.primitive("shape_of", source.parts, TupleType((DType.INDEX,) * len(sizes)))
    pairs = zip(sizes, tuple_items(frame, shape), strict=True)
    return [size if size.known is None else Value(size.kind, (read,)) for size, read in pairs]


def get_item(frame: Frame, whole: Value, key: Value) -> Value:
    if whole.is_array:
        return _with_subscripts(frame, key, partial(subscripts.read, frame, whole))
    if whole.is_number and not whole.is_weak and key.is_tuple and not key.items:
        return number(whole.expr, weak=False)
    if whole.is_number and not whole.is_weak:
        if key.is_number and key.expr.dtype is not DType.BOOL:
            raise PathEnds(IndexError, "invalid index to scalar variable.")
        raise PathEnds(
            RunTimeRefusal, "this subscript of a value with no dimensions is not supported"
        )
    if isinstance(whole.kind, Static) and hasattr(whole.kind.value, "__getitem__"):
        if not is_constant(key):
            raise Unsupported(f"a subscript of a {describe(whole.kind)} must be a constant")
        return frame.outside.item(whole.kind.value, python_value(key))
    if whole.is_none:
        raise PathEnds(ScriptNoneError, "'NoneType' object is not subscriptable")
    if not (is_sequence(whole.kind) or whole.form is range):
        raise unsuited(f"'{describe(whole.kind)}' object is not subscriptable", whole)
    if whole.is_tuple and is_constant(key):
        return _constant_part(whole, key)
    if key.form is slice:
        positions = _positions(frame, whole, key)
        if whole.form is range:
            start, _, step = whole.items
            ends = [range_element(start, step, end) for end in positions.items[:2]]
            return record(range, [*ends, plain("mul", step, positions.items[2])])
        picked = frame.call(prelude.sequences.pick, whole, positions)
        return (
            picked
            if is_list(whole) or whole.form is FixedList
            else as_variable_tuple(frame, picked)
        )
    return item_at(frame, whole, checked_position(frame, key, length(frame, whole).expr))


def _with_subscripts(frame: Frame, key: Value, then: Callable[[Value], Value]) -> Value:
    """A tuple has a subscript for each axis however it was made, unlike a list, which gathers."""

    def with_array(item: Value, rest: Callable[[Value], Value]) -> Value:
        if not is_sequence(item.kind):
            return rest(item)
        return for_each_option(frame, rest, array_by_contents(frame, item, empty=DType.INT64))

    if not is_any_tuple(key):
        return with_array(key, then)

    def settled(done: Sequence[Value], rest: Sequence[Value]) -> Value:
        if not rest:
            return then(record(tuple, done))
        item = rest[0]
        if not isinstance(item.kind, Union) or is_number_or_union(item):
            return with_array(item, lambda each: settled([*done, each], rest[1:]))
        if key.is_tuple:
            return for_each_option(frame, lambda each: settled(done, [each, *rest[1:]]), item)
        # By kind alone any element of a list may be a slice, but the passes know which are.
        role = f"whether subscript {len(done)} is a number or a slice"
        return with_constant(
            frame,
            number(item.expr),
            role,
            lambda tag: settled(done, [option_of(frame, item, tag), *rest[1:]]),
        )

    return with_items(frame, key, partial(settled, []))


def _constant_part(whole: Value, key: Value) -> Value:
    hooks.check_none(hooks.CONVERSION, python_value(key))
    try:
        part = whole.items[python_value(key)]
    except (IndexError, ValueError) as error:
        raise PathEnds(type(error), str(error)) from None
    except TypeError as error:
        raise wrong_type(str(error)) from None
    form = FixedList if whole.form is FixedList else tuple
    return part if isinstance(part, Value) else record(form, part)


def _positions(frame: Frame, whole: Value, key: Value) -> Value:
    start, step, count = slice_window(frame, key, length(frame, whole))
    return record(range, [start, named(frame, range_element(start, step, count)), step])


def item_at(frame: Frame, whole: Value, position: Expr) -> Value:
    """Return the element at a position that is in range."""
    if whole.is_array:
        return subscripts.row(frame, whole, position)
    if whole.form is range:
        return range_element(whole.items[0], whole.items[2], number(position))
    if not whole.is_tuple:
        return element_at(frame, whole, position)
    if position.op == "const":
        return whole.items[int(position.value)]
    if not 0 < len(whole.items) <= MAX_SELECTED:
        return element_at(frame, as_variable_tuple(frame, whole), position)
    tests = [plain("eq", number(position), k) for k in range(len(whole.items))]
    cases = [partial(whole.items.__getitem__, k) for k in range(len(whole.items))]
    return first_of(frame, list(zip(tests, cases, strict=True)))


def set_item(frame: Frame, whole: Value, key: Value, value: Value) -> Value:
    if whole.is_array:
        _with_subscripts(frame, key, lambda each: subscripts.write(frame, whole, each, value))
    elif whole.is_boxed:
        raise boxed_write()
    elif not is_list(whole):
        raise _immutable(whole, "assignment")
    elif key.form is slice:
        frame.call(prelude.sequences.replace_slice, whole, _positions(frame, whole, key), value)
    else:
        position = checked_position(frame, key, length(frame, whole).expr)
        change(frame, "list_set", whole, [position], value)
    return whole


def delete_item(frame: Frame, whole: Value, key: Value) -> Value:
    if not is_list(whole):
        raise _immutable(whole, "deletion")
    if key.form is slice:
        frame.call(prelude.sequences.delete_slice, whole, _positions(frame, whole, key))
    else:
        change(
            frame, "list_delete", whole, [checked_position(frame, key, length(frame, whole).expr)]
        )
    return whole


def _immutable(whole: Value, action: str) -> Exception:
    if whole.form is FixedList:
        return fixed_list_write()
    if isinstance(whole.kind, Static) and hasattr(whole.kind.value, "__setitem__"):
        return Unsupported(f"a scripted function cannot change a {describe(whole.kind)}")
    return wrong_type(f"'{describe(whole.kind)}' object does not support item {action}")


def change(frame: Frame, name: str, whole: Value, where: Sequence[Expr], *values: Value) -> None:
    """Apply a primitive that writes a list."""
    assert isinstance(whole.kind, List)
    frame.program.note_write(whole.kind.site, frame.place, resizes=name != "list_set")
    whole.kind.site.admit(join_all(value.kind for value in values))
    elements = [pack_element(frame, value, whole.kind.item) for value in values]
    frame.emit(Primitive(name, (whole.expr, *where, *elements)))


def list_insert(frame: Frame, whole: Value, index: Value, value: Value) -> None:
    key = record(slice, [to_index(frame, index), NONE_VALUE, NONE_VALUE])
    change(
        frame, "list_insert", whole, [slice_window(frame, key, length(frame, whole))[0].expr], value
    )


def list_pop(frame: Frame, whole: Value, index: Value | None = None) -> Value:
    count = length(frame, whole)
    frame.raise_if(plain("eq", count, 0).expr, IndexError, "pop from empty list")
    position = checked_position(frame, index or literal(-1), count.expr)
    value = element_at(frame, whole, position)
    change(frame, "list_delete", whole, [position])
    return value
