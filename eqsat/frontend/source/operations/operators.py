"""Python's operators and truth values, on values of every kind."""

import operator
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from types import NoneType, UnionType

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary import hooks
from eqsat.frontend.source.boundary.outside import TIMES
from eqsat.frontend.source.builder.branching import choose, for_each_option, negated
from eqsat.frontend.source.builder.constants import dtype_named, is_constant, python_value
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    FixedList,
    Functions,
    Static,
    describe,
    family,
    is_sequence,
)
from eqsat.frontend.source.builder.values import Value, literal, number, record, static, unsuited
from eqsat.frontend.source.errors import (
    PathEnds,
    ScriptNoneError,
    Unsupported,
    boxed_write,
    fixed_list_write,
)
from eqsat.frontend.source.operations import strings
from eqsat.frontend.source.operations.arithmetic import computed, operate, plain, to_dtype, to_index
from eqsat.frontend.source.operations.iterators import behind_flat
from eqsat.frontend.source.operations.sequences import (
    MAX_SELECTED,
    as_variable_tuple,
    is_any_tuple,
    is_list,
    length,
)
from eqsat.frontend.source.operations.whole_arrays import check_writable, elementwise, fill, update
from eqsat.ir import DType, apply, const
from eqsat.ir.operators import COMPARISONS, SYMBOLS

_PLAIN = (str, bytes, NoneType, np.dtype)


def truth(frame: Frame, value: Value) -> Value:
    """Return `bool(value)`."""

    def of_option(option: Value) -> Value:
        if option.is_number:
            is_bool = option.expr.dtype is DType.BOOL
            return to_dtype(
                frame, option if is_bool else plain("ne", _carried(option), 0), DType.BOOL
            )
        if option.is_array:
            return frame.call(prelude.arrays.array_truth, option)
        if is_sequence(option.kind) or option.form is range:
            return plain("gt", length(frame, option), 0)
        if option.is_none:
            return literal(False)
        if isinstance(option.kind, Static):
            owner = option.kind.value
            return frame.outside.asked(partial(bool, owner), hooks.TRUTH, owner)
        if strings.is_text(option):
            raise unsuited("", option)
        return literal(True)

    return for_each_option(frame, of_option, value)


def _carried(value: Value) -> Value:
    return number(value.parts[1], weak=False) if len(value.parts) > 1 else value


def logical_not(test: Value) -> Value:
    return number(negated(test.expr), known=None if test.known is None else const(not test.known))


def operator_on(frame: Frame, op: str, *operands: Value) -> Value:
    """Apply an arithmetic operator or a comparison. The operator "pos" is unary plus."""
    return for_each_option(frame, partial(_on_options, frame, op), *operands)


def operator_in_place(frame: Frame, op: str, target: Value, operand: Value) -> Value:
    def on_options(left: Value, right: Value) -> Value:
        if left.is_boxed:
            raise boxed_write()
        if left.is_array and not (right.is_array or right.is_number):
            return operator_in_place(frame, op, left, frame.call(np.asarray, right))
        if left.is_array and op != "matmul":
            return update(frame, left, partial(apply, op), [left, right])
        if left.is_array:
            check_writable(left, "output array is read-only")
            fill(frame, left.expr, _on_options(frame, op, left, right))
            return left
        if left.form is FixedList:
            raise fixed_list_write()
        if is_list(left) and op in ("add", "mul"):
            frame.call(
                prelude.sequences.list_extend if op == "add" else prelude.sequences.repeat_in_place,
                left,
                right,
            )
            return left
        return _on_options(frame, op, left, right)

    return for_each_option(frame, on_options, target, operand)


def _is_numpys(op: str, values: Sequence[Value]) -> bool:
    """Whether NumPy applies this operator, to its own values and to numbers and sequences."""
    if not all(v.is_number or v.is_array or _is_array_like(v) for v in values):
        return False
    # A NumPy scalar times a list repeats the list.
    return any(v.is_array or (v.is_number and not v.is_weak and op != "mul") for v in values)


def _is_array_like(value: Value) -> bool:
    return is_sequence(value.kind) or value.form is range


def _on_options(frame: Frame, op: str, *values: Value) -> Value:
    values = tuple(map(behind_flat, values))
    if any(map(_is_time, values)) and all(map(is_constant, values)) and hasattr(operator, op):
        return _on_times(frame, op, values)
    if op == "matmul":
        return frame.call(np.matmul, *values)
    if op == "pos":
        if values[0].is_weak:
            return _on_options(frame, "mul", values[0], literal(1))
        if not (values[0].is_number or values[0].is_array) or values[0].expr.dtype is DType.BOOL:
            raise unsuited(f"bad operand type for unary +: '{describe(values[0].kind)}'", *values)
        return _on_options(frame, "mul", values[0], literal(1))
    if all(value.is_number for value in values):
        return operate(frame, op, *values)
    if _is_numpys(op, values):
        operands = [frame.call(np.asarray, v) if _is_array_like(v) else v for v in values]
        return for_each_option(
            frame, lambda *v: elementwise(frame, partial(apply, op), v), *operands
        )
    _check_operands(values)
    result = _on_objects(frame, op, *values) if len(values) == 2 else None
    if result is None:
        types = " and ".join(f"'{describe(value.kind)}'" for value in values)
        message = f"unsupported operand type(s) for {SYMBOLS.get(op, op)}: {types}"
        if all(value.is_none or value.is_number for value in values):
            raise PathEnds(ScriptNoneError, message)
        raise unsuited(message, *values)
    return result


def _is_time(value: Value) -> bool:
    return isinstance(value.kind, Static) and isinstance(value.kind.value, TIMES)


def _on_times(frame: Frame, op: str, values: Sequence[Value]) -> Value:
    try:
        with np.errstate(all="ignore"):
            result = getattr(operator, op)(*map(python_value, values))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise PathEnds(type(error), str(error)) from None
    if isinstance(result, np.ndarray):
        raise Unsupported("arrays of times are not supported")
    return frame.outside.constant(result)


def _check_operands(values: Sequence[Value]) -> None:
    """Refuse an object whose own method Python would call with a value that varies."""
    if all(isinstance(value.kind, Static) or value.is_none for value in values) and len(values) > 1:
        return
    for value in values:
        is_object = isinstance(value.kind, Static) and not isinstance(value.kind.value, _PLAIN)
        if is_object and _has_operators(type(python_value(value))):
            raise Unsupported(f"the operators of a {describe(value.kind)} are not supported")


def _has_operators(kind: type) -> bool:
    return any("__eq__" in vars(base) for base in kind.__mro__[:-1])


def _on_objects(frame: Frame, op: str, left: Value, right: Value) -> Value | None:
    if op in COMPARISONS:
        return _compare_objects(frame, op, left, right)
    if op == "mod" and strings.is_text(left) and is_constant(left):
        return strings.with_percents(frame, python_value(left), right)
    if op == "mul" and left.is_number != right.is_number:
        return _repeated(frame, *((right, left) if left.is_number else (left, right)))
    if op == "bit_or" and isinstance(left.kind, Static) and isinstance(right.kind, Static):
        return static(python_value(left) | python_value(right)) if _is_class(left) else None
    if op != "add":
        return None
    if FixedList in (left.form, right.form):
        return frame.call(prelude.sequences.concatenated, left, right)
    if strings.is_text(left) and strings.is_text(right):
        return strings.joined([left, right])
    if left.is_tuple and right.is_tuple:
        return record(tuple, left.items + right.items)
    if is_any_tuple(left) and is_any_tuple(right):
        return as_variable_tuple(frame, frame.call(prelude.sequences.concatenated, left, right))
    return (
        frame.call(prelude.sequences.concatenated, left, right)
        if is_list(left) and is_list(right)
        else None
    )


def _is_class(value: Value) -> bool:
    return isinstance(python_value(value), type | UnionType)


def _repeated(frame: Frame, sequence: Value, times: Value) -> Value | None:
    if strings.is_text(sequence):
        raise Unsupported("a string cannot be repeated in a scripted function")
    if not is_sequence(sequence.kind):
        return None
    count = to_index(frame, times)
    if sequence.form is FixedList:
        sequence = frame.call(list, sequence)
    if sequence.is_tuple and count.known is not None and count.known <= MAX_SELECTED:
        return record(tuple, sequence.items * count.known)
    copies = frame.call(prelude.sequences.repeated, sequence, count)
    return copies if is_list(sequence) else as_variable_tuple(frame, copies)


def _compare_objects(frame: Frame, op: str, left: Value, right: Value) -> Value | None:
    if left.is_tuple and right.is_tuple:
        return _compare_tuples(frame, op, left.items, right.items)
    if (is_list(left) and is_list(right)) or (is_any_tuple(left) and is_any_tuple(right)):
        decisive = frame.call(prelude.sequences.first_difference, left, right).items
        outcome = operator_on(frame, op, *decisive)
        return truth(frame, outcome) if op in ("eq", "ne") else outcome
    if isinstance(left.kind, Static) and isinstance(right.kind, Static):
        return _compare_statics(frame, op, left, right)
    if strings.is_text(left) and strings.is_text(right):
        raise Unsupported("a string that is made at run time cannot be compared")
    if op not in ("eq", "ne"):
        return None
    if left.is_array or right.is_array:  # NumPy compares each element, even with None
        shape = frame.call(np.shape, left if left.is_array else right)
        return frame.call(np.full, shape, literal(op == "ne"))
    if is_constant(left) and is_constant(right):
        return literal(bool(getattr(operator, op)(python_value(left), python_value(right))))
    same = identical(frame, left, right)
    return same if op == "eq" else logical_not(same)


def _compare_statics(frame: Frame, op: str, left: Value, right: Value) -> Value | None:
    objects = [python_value(left), python_value(right)]
    hooks.check_none(hooks.COMPARISON, *objects)
    try:
        outcome = bool(getattr(operator, op)(*objects))
    except TypeError:
        return None
    if not all(isinstance(each, (*_PLAIN, type)) for each in objects):
        return frame.outside.watched(lambda: bool(getattr(operator, op)(*objects)))
    arrays = [value.expr for value in (left, right) if value.parts]
    if not arrays or op not in ("eq", "ne"):
        return literal(outcome)
    # A test of an array's dtype is kept in the IR, until `specialize` decides it.
    for other in (value for value in (left, right) if not value.parts):
        dtype = dtype_named(python_value(other))
        if dtype is None:
            return literal(outcome)
        arrays.append(const(0, dtype))
    test = frame.primitive("same_dtype", arrays, DType.BOOL)
    same = number(test, known=const(arrays[0].dtype is arrays[1].dtype))
    return same if op == "eq" else logical_not(same)


def _compare_tuples(frame: Frame, op: str, left: Sequence[Value], right: Sequence[Value]) -> Value:
    if not left or not right or (op in ("eq", "ne") and len(left) != len(right)):
        return literal(getattr(operator, op)(len(left), len(right)))

    def decided_here() -> Value:
        if op in ("eq", "ne"):
            return literal(op == "ne")
        return truth(frame, operator_on(frame, op, left[0], right[0]))

    equal = is_or_equals(frame, left[0], right[0])
    return choose(
        frame, equal, lambda: _compare_tuples(frame, op, left[1:], right[1:]), decided_here
    )


def is_or_equals(frame: Frame, left: Value, right: Value) -> Value:
    """Return `left is right or left == right`. Numbers have no identity here, which NaN shows."""

    def of_options(a: Value, b: Value) -> Value:
        if (
            (a.is_number or a.is_array)
            and a.expr.dtype.is_float
            and family(a.kind) == family(b.kind)
        ):
            nans = [truth(frame, operator_on(frame, "ne", each, each)) for each in (a, b)]
            cause = "Python's answer here depends on whether two NaNs are the same object"
            frame.refuse_if(plain("and", *nans).expr, cause)
        return truth(frame, operator_on(frame, "eq", a, b))

    return for_each_option(frame, of_options, left, right)


def identical(frame: Frame, left: Value, right: Value) -> Value:
    """Return `left is right`."""

    def of_options(a: Value, b: Value) -> Value:
        if isinstance(a.kind, Static) and isinstance(b.kind, Static):
            return literal(a.kind == b.kind)
        if family(a.kind) != family(b.kind):
            return literal(False)
        if isinstance(a.kind, Functions):
            return plain("eq", number(a.expr), number(b.expr))
        is_member = a.subclass is not None and issubclass(a.subclass, Enum)
        if a.is_number and not a.is_boxed and (a.expr.dtype is DType.BOOL or is_member):
            return computed(partial(apply, "eq"), a, b, weak=True)
        raise Unsupported(f"`is` cannot compare two values of type {describe(a.kind)}")

    return for_each_option(frame, of_options, left, right)


def contains(frame: Frame, container: Value, item: Value) -> Value:
    def any_of(tests: Sequence[Callable[[], Value]]) -> Value:
        if not tests:
            return literal(False)
        return choose(frame, tests[0](), lambda: literal(True), lambda: any_of(tests[1:]))

    def of_option(whole: Value) -> Value:
        if whole.is_tuple and len(whole.items) <= MAX_SELECTED:
            return any_of([partial(is_or_equals, frame, each, item) for each in whole.items])
        if isinstance(whole.kind, Static) and hasattr(whole.kind.value, "__contains__"):
            if not is_constant(item):
                raise Unsupported(f"what is sought in a {describe(whole.kind)} must be a constant")
            sought, owner = python_value(item), whole.kind.value
            return frame.outside.asked(lambda: sought in owner, hooks.MEMBERSHIP, owner)
        if whole.is_array:
            return truth(frame, frame.call(np.any, operator_on(frame, "eq", whole, item)))
        if whole.form is range:
            return frame.call(prelude.sequences.range_contains, *whole.items, item)
        return frame.call(prelude.sequences.contains, whole, item)

    return for_each_option(frame, of_option, container)
