"""Turns what a traced function returned into kernel results, and the source that packs them."""

import copy
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary.classify import is_immutable, is_plain_object
from eqsat.frontend.tracing.boundary.writes import Store
from eqsat.frontend.tracing.interception import rebuild_sequence
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.frontend.tracing.standins.array import PLACEHOLDER, Kind, Traced
from eqsat.frontend.tracing.standins.complex_arrays import ComplexArray, from_pairs
from eqsat.frontend.tracing.standins.masked import Selection
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.operands import is_real_array
from eqsat.frontend.tracing.standins.views import axis_order, inverse_of, sizes_now
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import Expr, make


class Outputs:
    """The kernel's results `r0`, `r1`, ..., and `lines` that build Python values from them."""

    def __init__(
        self, launcher: LauncherBuilder, outside: dict[int, tuple[Any, Source]], package: str
    ) -> None:
        self._launcher, self._package = launcher, package
        self._spelled = {key: (value, source.name) for key, (value, source) in outside.items()}
        self.results: list[Expr] = []
        self.lines: list[str] = []

    def add_store(self, store: Store) -> None:
        arguments = ", ".join(map(self.spell, store.arguments))
        self.lines.append(
            self._launcher.spell("{}({}, ", store.function, store.target) + arguments + ")"
        )

    def spell(self, value: Any) -> str:
        """A name for the real value. One object stays one object wherever it occurs."""
        if id(value) not in self._spelled:
            text = self._build(value)
            if not text.isidentifier():
                name = f"t{len(self.lines)}"
                self.lines.append(f"{name} = {text}")
                text = name
            self._spelled[id(value)] = value, text
        return self._spelled[id(value)][1]

    def _build(self, value: Any) -> str:
        kind = type(value)
        if kind is Traced:
            return self._array(value)
        if kind is Number:
            current_trace(value.trace)
            return str(value.entry.source.name)
        if kind is Selection and value.array is not None:
            return self.spell(value.array)
        if kind is Selection:
            return f"{self.spell(value.values)}[{self.spell(value.mask)}]"
        if kind is ComplexArray:
            return self._call(from_pairs, value.as_pairs(), value.dtype)
        if kind is str and PLACEHOLDER in value:
            raise refuse("this text holds the value of an array", "Return the array instead")
        if is_immutable(value) or isinstance(value, type):
            return self._launcher.constant(value).name
        if is_real_array(value):
            return self._launcher.spell("{}.copy()", value.copy())
        return self._structure(value)

    def _array(self, array: Traced) -> str:
        value = array.expr
        if array.storage.source is not None and not array.steps:
            return array.storage.source.name
        name, order = f"r{len(self.results)}", _order_in_memory(array)
        if order is not None:
            # A kernel's results are in C order, so it computes the array as it lies in memory.
            self.results.append(make("transpose", [value], (order,)))
            return self._launcher.spell(f"{name}.transpose({{}})", inverse_of(order))
        self.results.append(value)
        if value.shape:
            return name
        # A kernel gives a scalar, of NumPy's or of Python's, for a result with no axes.
        if array.kind is Kind.ARRAY:
            return self._launcher.spell(f"{{}}({name}, {{}})", np.array, array.dtype)
        return self._launcher.spell(f"{{}}({name})", array.__class__)

    def _structure(self, value: Any) -> str:
        if isinstance(value, tuple | list):
            items = "".join(f"{self.spell(item)}, " for item in value)
            if type(value) in (tuple, list):
                return f"({items})" if type(value) is tuple else f"[{items}]"
            return (
                self._launcher.spell("{}({}, ", rebuild_sequence, _emptied(value)) + f"[{items}])"
            )
        if isinstance(value, dict):
            pairs = ", ".join(f"{self.spell(k)}: {self.spell(v)}" for k, v in value.items())
            if type(value) is dict:
                return f"{{{pairs}}}"
            return self._launcher.spell("{}({}, ", _refilled, _emptied(value)) + f"{{{pairs}}})"
        if isinstance(value, set):
            return self._call(set, list(value))
        if is_plain_object(value, self._package):
            state = value.__getstate__()
            parts = state if isinstance(state, tuple) else (state, None)
            return self._call(_instance, type(value), {**(parts[0] or {}), **(parts[1] or {})})
        raise refuse(
            f"a {type(value).__name__} cannot leave a jitted function",
            "Return arrays and numbers, or tuples, lists, dicts or plain objects of them",
        )

    def _call(self, function: Any, *arguments: Any) -> str:
        return f"{self._launcher.constant(function).name}({', '.join(map(self.spell, arguments))})"


def _order_in_memory(array: Traced) -> tuple[int, ...] | None:
    """The axes of NumPy's result from the outermost to the innermost, or None for C's order."""
    sizes, strides = sizes_now(array.expr.shape), array.element_strides
    steps = [abs(stride) for size, stride in zip(sizes, strides, strict=True) if size != 1]
    is_c_order = 0 in (*sizes, *steps) or steps == sorted(steps, reverse=True)
    return None if is_c_order else axis_order(strides)


def _emptied(container: Any) -> Any:
    """A container of the same kind that holds no stand-ins."""
    if isinstance(container, tuple | list):
        return rebuild_sequence(container, [None] * len(container))
    empty = copy.copy(container)
    empty.clear()
    return empty


def _refilled(empty: Any, items: dict[Any, Any]) -> Any:
    result = copy.copy(empty)
    result.update(items)
    return result


def _instance(kind: Any, attributes: dict[str, Any]) -> Any:
    result = kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(result, name, value)
    return result
