"""Python's built-in functions, the methods of its lists and numbers, and `math`."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from eqsat.frontend.source import messages, prelude, sequences
from eqsat.frontend.source.arithmetic import check, computed, converted, plain, to_dtype, to_index
from eqsat.frontend.source.branching import choose
from eqsat.frontend.source.constants import is_constant, python_value, with_constant, with_items
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.frame import Frame
from eqsat.frontend.source.kinds import Array, Functions, List, Number, Static, VariableTuple
from eqsat.frontend.source.library import HANDLERS, REPLACEMENTS, TAKE_UNIONS, Method, handles
from eqsat.frontend.source.operators import operator_on, truth
from eqsat.frontend.source.ranges import named
from eqsat.frontend.source.subscripts import is_sequence
from eqsat.frontend.source.values import NONE_VALUE, Value, literal, record, static
from eqsat.ir import DType, Expr, apply, make

REPLACEMENTS.update({
    sum: prelude.total, any: prelude.any_true, all: prelude.all_true, sorted: prelude.sorted_list,
    map: prelude.mapped, filter: prelude.filtered, divmod: prelude.quotient_and_remainder,
    functools.reduce: prelude.folded, math.prod: prelude.product, math.comb: prelude.combinations,
    math.factorial: prelude.factorial, math.isqrt: prelude.integer_root,
    math.fsum: prelude.exact_sum, itertools.repeat: prelude.copies,
    itertools.chain: prelude.chained, itertools.accumulate: prelude.accumulated,
    math.isclose: prelude.is_close, math.modf: prelude.split_fraction,
    math.degrees: prelude.degrees, math.radians: prelude.radians,
    Method(list, "extend"): prelude.list_extend, Method(list, "clear"): prelude.list_clear,
    Method(list, "reverse"): prelude.list_reverse, Method(list, "remove"): prelude.list_remove,
    Method(list, "sort"): prelude.list_sort, Method(list, "copy"): prelude.to_list,
    Method(list, "index"): prelude.sequence_index, Method(list, "count"): prelude.sequence_count,
    Method(tuple, "index"): prelude.sequence_index, Method(tuple, "count"): prelude.sequence_count,
    Method(int, "bit_length"): prelude.bit_length, Method(int, "bit_count"): prelude.bit_count,
    Method(float, "is_integer"): prelude.is_integer,
})  # fmt: skip

_OPERATOR_NAMES = {"and_": "bit_and", "or_": "bit_or", "xor": "bit_xor"} | {
    name: name
    for name in "add sub mul truediv floordiv mod pow neg lshift rshift lt le gt ge eq ne".split()  # noqa: SIM905
}


def _operator(op: str, frame: Frame, *operands: Value) -> Value:
    return operator_on(frame, op, *operands)


HANDLERS.update({getattr(operator, n): partial(_operator, op) for n, op in _OPERATOR_NAMES.items()})
HANDLERS.update({abs: partial(_operator, "abs"), len: sequences.length, operator.index: to_index})
HANDLERS[Method(list, "pop")] = sequences.list_pop


@handles(Method(list, "append"))
def _append(frame: Frame, items: Value, value: Value, /) -> Value:
    sequences.change(frame, "list_append", items, [], value)
    return NONE_VALUE


@handles(Method(list, "insert"))
def _insert(frame: Frame, items: Value, index: Value, value: Value, /) -> Value:
    sequences.list_insert(frame, items, index, value)
    return NONE_VALUE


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


@handles(enumerate)
def _enumerate(frame: Frame, iterable: Value, start: Value | None = None) -> Value:
    return record(enumerate, [iterable, named(frame, to_index(frame, start or literal(0)))])


@handles(zip)
def _zip(frame: Frame, *iterables: Value, strict: Value | None = None) -> Value:
    if strict is not None:
        counts = [sequences.walk_of(frame, each).count() for each in iterables]
        for count in counts[1:]:
            differ = plain("and", truth(frame, strict), plain("ne", count, counts[0]))
            frame.raise_if(differ.expr, ValueError, "zip() arguments differ in length")
    return record(zip, iterables)


@handles(itertools.product)
def _product(frame: Frame, *iterables: Value, repeat: Value | None = None) -> Value:
    """Python copies each iterable first, which only a list or an array could show."""
    copies = [each if each.form is range else _tuple(frame, each) for each in iterables]
    times = repeat or literal(1)
    return with_constant(frame, times, "repeat", lambda n: record(itertools.product, copies * n))


@handles(np.ndindex)
def _ndindex(frame: Frame, *sizes: Value) -> Value:
    shape = sizes[0] if len(sizes) == 1 and not sizes[0].is_number else record(tuple, sizes)
    return with_items(frame, shape, lambda ends: _product(frame, *(_range(frame, n) for n in ends)))


@handles(reversed)
def _reversed(frame: Frame, sequence: Value, /) -> Value:
    return record(reversed, [sequence])


@handles(list)
def _list(frame: Frame, source: Value | None = None, /) -> Value:
    if source is None or is_sequence(source.kind):
        return sequences.new_list(frame, source or record(tuple, []))
    return frame.call(prelude.to_list, source)


@handles(tuple)
def _tuple(frame: Frame, source: Value | None = None, /) -> Value:
    if source is None or source.is_tuple:
        return record(tuple, source.items if source else [])
    return sequences.as_variable_tuple(
        frame, source if is_sequence(source.kind) else _list(frame, source)
    )


@handles(bool)
def _bool(frame: Frame, value: Value | None = None, /) -> Value:
    return truth(frame, value or literal(False))


def _python_number(type: type, dtype: DType, frame: Frame, value: Value | None = None, /) -> Value:
    if value is not None and messages.is_text(value) and is_constant(value):
        try:
            return literal(type(python_value(value)))
        except ValueError as error:
            raise PathEnds(ValueError, str(error)) from None
    if value is not None and value.is_array:
        value = frame.call(prelude.array_item, value)
    return to_dtype(frame, value or literal(0), dtype)


HANDLERS[int] = partial(_python_number, int, DType.INDEX)
HANDLERS[float] = partial(_python_number, float, DType.FLOAT64)


@handles(Method(np.generic, "item"), Method(np.generic, "tolist"))
def _item(frame: Frame, value: Value) -> Value:
    dtype = value.expr.dtype
    python = DType.FLOAT64 if dtype.is_float else DType.INDEX if dtype.is_integer else dtype
    return converted(value, python)


@handles(str, format)
def _text(frame: Frame, value: Value, spec: Value | None = None, /) -> Value:
    return messages.formatted(value, python_value(spec) if spec and is_constant(spec) else "")


@handles(repr)
def _repr(frame: Frame, value: Value, /) -> Value:
    return messages.formatted(value, as_repr=True)


@handles(Method(str, "format"))
def _format(frame: Frame, template: Value, /, *args: Value, **named: Value) -> Value:
    return messages.with_braces(python_value(template), args, named)


def python_type(value: Value) -> type:
    match value.kind:
        case Number(dtype, weak):
            scalar: type = dtype.numpy.type
            return type(scalar(0).item()) if weak else scalar
        case Static(constant):
            return type(constant)
    by_kind = {Array: np.ndarray, List: list, VariableTuple: tuple, Functions: type(python_type)}
    form = value.form if isinstance(value.form, type) else type(python_type)
    return str if messages.is_text(value) else by_kind.get(type(value.kind), form)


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
        return frame.program.watched(partial(hasattr, value.kind.value, python_value(name)))
    return literal(any(python_value(name) in vars(each) for each in python_type(value).__mro__))


@handles(isinstance)
def _isinstance(frame: Frame, value: Value, classes: Value, /) -> Value:
    if not is_constant(classes):
        raise Unsupported("the second argument of isinstance must be a constant")
    return literal(issubclass(python_type(value), python_value(classes)))


def _extreme(
    greatest: bool, frame: Frame, first: Value, /, *rest: Value, **options: Value
) -> Value:
    if options.keys() - {"key", "default"}:
        raise Unsupported("min and max take only the keywords key and default")
    if options or not (rest or (first.is_tuple and first.items)):
        source = record(tuple, [first, *rest]) if rest else first
        source = source if source.is_array or is_sequence(source.kind) else _list(frame, source)
        default = [options["default"]] if "default" in options else []
        key = options.get("key", NONE_VALUE)
        return frame.call(prelude.extreme, source, literal(greatest), key, *default)

    def better(best: Value, other: Value) -> Value:
        both = best.is_number and other.is_number and best.is_weak == other.is_weak
        if both and best.expr.dtype is other.expr.dtype and _is_integer(best):
            return plain("max" if greatest else "min", best, other)
        wins = truth(frame, operator_on(frame, "gt" if greatest else "lt", other, best))
        return choose(frame, wins, lambda: other, lambda: best)

    return reduce(better, [first, *rest] if rest else first.items)


HANDLERS.update({min: partial(_extreme, False), max: partial(_extreme, True)})


def _is_integer(value: Value) -> bool:
    return value.expr.dtype.is_integer or value.expr.dtype is DType.INDEX


@handles(pow)
def _pow(frame: Frame, base: Value, exp: Value, mod: Value = NONE_VALUE) -> Value:
    if mod.is_none:
        return operator_on(frame, "pow", base, exp)
    return frame.call(prelude.modular_power, *(to_index(frame, each) for each in (base, exp, mod)))


def _to_whole(op: str, frame: Frame, value: Value, /) -> Value:
    is_float = value.is_number and value.expr.dtype.is_float
    return to_dtype(frame, plain(op, value) if is_float else value, DType.INDEX)


HANDLERS.update({getattr(math, op): partial(_to_whole, op) for op in ("floor", "ceil", "trunc")})


@handles(round)
def _round(frame: Frame, number: Value, ndigits: Value = NONE_VALUE) -> Value:
    if ndigits.is_none:
        return _to_whole("round", frame, number)
    if not number.is_weak:
        return frame.call(np.round, number, ndigits)
    digits = to_index(frame, ndigits)
    if not number.expr.dtype.is_float:
        return frame.call(prelude.round_integer, number, digits)
    scale = converted(plain("pow", 10, plain("min", plain("abs", digits), 18)), DType.FLOAT64)
    return computed(_round_decimal, number, scale, plain("ge", digits, 0))


def _round_decimal(value: Expr, scale: Expr, multiplies: Expr) -> Expr:
    """Python rounds the exact value, so what scaling rounded off decides a seeming tie."""
    scaled = apply("where", multiplies, value * scale, value / scale)
    product_error, quotient_error = (
        apply("fma", value, scale, -scaled),
        apply("fma", -scaled, scale, value),
    )
    error, nearest = (
        apply("where", multiplies, product_error, quotient_error),
        apply("round", scaled),
    )
    seems_tied = make("and", [apply("eq", abs(scaled - nearest), 0.5), apply("ne", error, 0)])
    whole = apply("where", seems_tied, scaled + apply("copysign", 0.5, error), nearest)
    rounded = apply("where", multiplies, whole / scale, whole * scale)
    return apply("where", abs(scaled) < 2.0**52, apply("copysign", rounded, value), value)


_Test = Callable[..., Expr]


def _outside_unit(x: Expr) -> Expr:
    return abs(x) > 1


_DOMAIN_ERRORS: dict[str, _Test] = {
    "sqrt": lambda x: x < 0, "log1p": lambda x: x <= -1, "arccosh": lambda x: x < 1,
    "arcsin": _outside_unit, "arccos": _outside_unit, "arctanh": lambda x: abs(x) >= 1,
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    "trunc_mod": lambda x, y: apply("eq", y, 0),
    "pow": lambda x, y: apply("where", x < 0, apply("floor", y) < y, apply("eq", x, 0) & (y < 0)),
}  # fmt: skip
_MATH_NAMES = {
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "fabs": "abs", "fmod": "trunc_mod",
}  # fmt: skip
_SAME_IN_MATH = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc
    lgamma copysign nextafter pow isnan isinf isfinite"""


def _math(op: str, frame: Frame, *values: Value) -> Value:
    operands = [named(frame, to_dtype(frame, value, DType.FLOAT64)) for value in values]
    result = plain(op, *operands)
    if op in _DOMAIN_ERRORS:
        check(frame, computed(_DOMAIN_ERRORS[op], *operands), ValueError, "math domain error")
    return result


for _name in [*_MATH_NAMES, *_SAME_IN_MATH.split()]:
    HANDLERS[getattr(math, _name)] = partial(_math, _MATH_NAMES.get(_name, _name))
    TAKE_UNIONS.add(getattr(math, _name))
TAKE_UNIONS.update([int, float, min, max, range, math.log, math.hypot])


@handles(math.log)
def _log(frame: Frame, value: Value, base: Value | None = None, /) -> Value:
    natural = _math("log", frame, value)
    return natural if base is None else operator_on(frame, "truediv", natural, _log(frame, base))


@handles(math.hypot)
def _hypot(frame: Frame, *values: Value) -> Value:
    first, *rest = values or [literal(0)]
    return reduce(partial(_math, "hypot", frame), rest or [literal(0)], first)


@handles(math.dist)
def _dist(frame: Frame, p: Value, q: Value, /) -> Value:
    gaps = frame.call(map, static(operator.sub), p, q)
    return with_items(frame, gaps, lambda items: _hypot(frame, *items))


@handles(math.ldexp)
def _ldexp(frame: Frame, value: Value, exponent: Value, /) -> Value:
    return plain("ldexp", to_dtype(frame, value, DType.FLOAT64), to_index(frame, exponent))


def _on_integers(op: str, start: int, frame: Frame, *values: Value) -> Value:
    indices = [to_index(frame, value) for value in values]
    return reduce(partial(plain, op), indices if len(indices) > 1 else [literal(start), *indices])


HANDLERS.update(
    {math.gcd: partial(_on_integers, "gcd", 0), math.lcm: partial(_on_integers, "lcm", 1)}
)
