"""Stand-ins for Python's own ints and floats: scalar arguments, and the sizes of axes.

Arithmetic on them is done by the launcher, in Python, so it has exactly Python's meaning. Each
knows its value in the call being traced. A comparison is answered from that value and becomes a
check; code that needs the value itself pins it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from eqsat.frontend.tracing.interception import Function, Tracer
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.trace import Input, Role, current_trace, is_tracing
from eqsat.ir import DType, Expr, Shape, Size, make
from eqsat.ir.operators import NEGATED_COMPARISONS
from eqsat.ir.sizes import canonical, is_nonnegative, larger, size_expr, smaller

Dim: TypeAlias = Any
"""The size of an axis as traced code sees it: an int, or a Number that acts as one."""

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "truediv": "/", "pow": "**",
    "lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_SIZE_OPERATORS = ("add", "sub", "mul", "floordiv", "mod")
# Keeps products of a few ints within the 64 bits that a kernel gives to an index.
MAX_SYMBOLIC_INT = 2**40


def _is_number(value: object) -> bool:
    return type(value) in (Number, int, float, bool)


def _arithmetic(op: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def forward(left: Any, right: Any) -> Any:
        if not (_is_number(left) and _is_number(right)):
            return _with_other_type(op, left, right)
        return _combine(op, left, right)

    return forward, lambda right, left: forward(left, right)


def _comparison(op: str) -> Callable[..., Any]:
    def compare(left: Any, right: Any) -> Any:
        if isinstance(right, np.integer) and not isinstance(right, Tracer):
            return np.bool_(_decide(op, left, int(right)))
        return _decide(op, left, right) if _is_number(right) else _with_other_type(op, left, right)

    return compare


def _computed(function: Any) -> Callable[..., Any]:
    return lambda *operands: compute(function, *operands)


def _pinned(function: Any) -> Callable[..., Any]:
    return lambda number, *rest: function(number.pin(), *rest)


class Number(Tracer):
    """A Python int or float that may differ from call to call."""

    __slots__ = ("_size", "entry", "name", "trace")

    def __init__(self, entry: Input, name: str = "scalar", size: Expr | None = None) -> None:
        self.entry, self.name, self._size = entry, name, size
        self.trace = current_trace()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.entry.value)

    @property
    def is_int(self) -> bool:
        return type(self.entry.value) is int

    @property
    def is_size(self) -> bool:
        """Whether this is the size of an axis, or has been used as one."""
        return self._size is not None

    def pin(self) -> Any:
        current_trace(self.trace).pin(self.entry)
        return self.entry.value

    def as_integer(self) -> Dim:
        return self if self.is_int else super().as_integer()

    def as_size(self) -> Size:
        """This int as an index expression, for use in a shape or a subscript."""
        if self._size is None:
            if not -MAX_SYMBOLIC_INT < self < MAX_SYMBOLIC_INT:
                return int(self.pin())
            self._size = self.as_parameter(DType.INDEX)
        return self._size

    def as_parameter(self, dtype: DType) -> Expr:
        entry = self.entry._replace(role=Role.NUMBER)
        return current_trace(self.trace).number(self.name, dtype, entry)

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("sub")
    __mul__, __rmul__ = _arithmetic("mul")
    __truediv__, __rtruediv__ = _arithmetic("truediv")
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv")
    __mod__, __rmod__ = _arithmetic("mod")
    __pow__, __rpow__ = _arithmetic("pow")
    __lshift__, __rlshift__ = _arithmetic("lshift")
    __rshift__, __rrshift__ = _arithmetic("rshift")
    __and__, __rand__ = _arithmetic("and_")
    __or__, __ror__ = _arithmetic("or_")
    __xor__, __rxor__ = _arithmetic("xor")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, NEGATED_COMPARISONS)
    __abs__, __invert__, __round__ = map(_computed, (abs, operator.invert, round))
    __floor__, __ceil__, __trunc__ = map(_computed, (math.floor, math.ceil, math.trunc))
    __int__, __float__, __complex__ = map(_pinned, (int, float, complex))
    __hash__, __str__, __format__ = map(_pinned, (hash, str, format))

    def __index__(self) -> int:
        operator.index(self.entry.value)  # NumPy tries this on floats, which must not pin them.
        return int(self.pin())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pin(), dtype)

    def __neg__(self) -> Any:
        return 0 - self if self.is_int else compute(operator.neg, self)

    def __pos__(self) -> Number:
        return self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        getattr(self.entry.value, name)
        return getattr(self.pin(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__class__, (self.pin(),)

    def __repr__(self) -> str:
        return repr(self.pin() if is_tracing() else self.entry.value)


def value_now(number: Any) -> Any:
    """The value in the call being traced. The trace does not come to depend on it."""
    return number.entry.value if type(number) is Number else number


def values_now(numbers: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(map(value_now, numbers))


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    """Have the launcher apply a pure Python function to numbers."""
    value = _result_now(function, operands)
    if not any(type(each) is Number for each in operands):
        return value
    template = "{}(" + ", ".join(["{}"] * len(operands)) + ")"
    return _derived(value, template, (function, *operands), may_change_type=True)


def _result_now(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    try:
        return function(*values_now(operands))
    except (ArithmeticError, ValueError):
        # The traced code may catch this, and then take a path that suits only these values.
        for number in operands:
            if type(number) is Number:
                number.pin()
        raise


def _derived(value: Any, template: str, operands: Any, may_change_type: bool) -> Any:
    trace = current_trace()
    source = trace.launcher.derive(template, *map(_source_of, operands))
    entry = Input(Role.NUMBER, source, value, _origins(operands))
    if type(value) not in (int, float):
        trace.needs_launcher = True
        trace.require_same(source, value)
        return value
    if may_change_type:
        trace.launcher.require("type({}) is {}", source, type(value))
    return Number(entry)


def _source_of(operand: Any) -> Source | Any:
    if type(operand) is not Number:
        return operand
    current_trace(operand.trace)
    return operand.entry.source


def _origins(operands: Iterable[Any]) -> frozenset[Hashable]:
    return frozenset().union(*(x.entry.origins for x in operands if type(x) is Number))


def _are_sizes(*operands: Any) -> bool:
    return all(type(x) is int or (type(x) is Number and x.is_size) for x in operands)


def _combine(op: str, left: Any, right: Any) -> Any:
    value = _result_now(getattr(operator, op), (left, right))
    if op in _SIZE_OPERATORS and _are_sizes(left, right):
        if op in ("floordiv", "mod"):
            _decide("ne", right, 0)
        return as_dim(canonical(make(op, [size_expr(as_size(left)), size_expr(as_size(right))])))
    return _derived(value, f"{{}} {_SYMBOLS[op]} {{}}", (left, right), op == "pow")


def _with_other_type(op: str, left: Any, right: Any) -> Any:
    other = right if type(left) is Number else left
    if isinstance(other, Tracer | np.ndarray | np.generic | list | tuple | str | None):
        return NotImplemented
    return getattr(operator, op)(*(x.pin() if type(x) is Number else x for x in (left, right)))


def _decide(op: str, left: Any, right: Any) -> bool:
    outcome = bool(getattr(operator, op)(value_now(left), value_now(right)))
    trace = current_trace()
    if _are_sizes(left, right):
        holding = op if outcome else NEGATED_COMPARISONS[op]
        if _always_holds(holding, canonical(as_size(left) - as_size(right))):
            return outcome
        trace.facts[make(holding, [size_expr(as_size(left)), size_expr(as_size(right))])] = None
    else:
        trace.needs_launcher = True
    template = ("" if outcome else "not ") + f"{{}} {_SYMBOLS[op]} {{}}"
    trace.launcher.require(template, _source_of(left), _source_of(right))
    return outcome


def _always_holds(op: str, difference: Size) -> bool:
    if isinstance(difference, int):
        return True
    margins = {"ge": [difference], "gt": [difference - 1], "le": [-difference], "eq": []}
    margins["lt"] = [-difference - 1]
    margins["ne"] = margins["gt"] + margins["lt"]
    return any(map(is_nonnegative, margins[op]))


def as_integer(value: Any) -> Dim:
    """Read an int that may stay symbolic, as `operator.index` would."""
    return value.as_integer() if isinstance(value, Tracer) else operator.index(value)


def as_size(dim: Dim) -> Size:
    return dim.as_size() if type(dim) is Number else operator.index(dim)


def as_sizes(dims: Iterable[Dim]) -> Shape:
    return tuple(map(as_size, dims))


def as_dim(size: Size) -> Dim:
    """The int that traced code sees for a size in the IR."""
    if not isinstance(size, Expr):
        return size
    if size.op == "const":
        return size.value
    if size.op == "var":
        return Number(current_trace().inputs[size], size.name, size)
    operands = [as_dim(arg) for arg in size.args]
    function = {"min": min, "max": max}.get(size.op) or getattr(operator, size.op)
    value = function(*values_now(operands))
    if size.op in _SYMBOLS:
        number = _derived(value, f"{{}} {_SYMBOLS[size.op]} {{}}", operands, False)
    else:
        number = compute(function, *operands)
    return Number(number.entry, "size", size)


def at_least(value: Dim, limit: Dim) -> Dim:
    """`max`, for a limit that is seldom reached."""
    return _limited(larger, value, limit, max)


def at_most(value: Dim, limit: Dim) -> Dim:
    """`min`, for a limit that is seldom reached."""
    return _limited(smaller, value, limit, min)


def _limited(symbolic: Function, value: Dim, limit: Dim, checked: Function) -> Dim:
    # Where this call reaches the limit, others will fall on both sides of it.
    is_reached = checked(*values_now((value, limit))) != value_now(value)
    if is_reached or current_trace().avoids_checks:
        return as_dim(symbolic(as_size(value), as_size(limit)))
    return checked(value, limit)


def as_dims(shape: Shape) -> tuple[Dim, ...]:
    return tuple(map(as_dim, shape))
