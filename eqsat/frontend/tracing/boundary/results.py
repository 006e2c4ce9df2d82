"""Turns what a traced function returned into kernel results, and the source that packs them."""

import collections
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary import classify
from eqsat.frontend.tracing.boundary.proxies import is_proxy, watched
from eqsat.frontend.tracing.boundary.writes import ABSENT, DeferredWrite
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.frontend.tracing.standins.array import PyType, Traced
from eqsat.frontend.tracing.standins.complex_arrays import ComplexArray, from_pairs
from eqsat.frontend.tracing.standins.masked import Masked
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.strides import arrangement_of, read_only, view_of
from eqsat.frontend.tracing.standins.views import FlatIterator, Storage, inverse_of
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import Expr, make


class Outputs:
    """The kernel's results `r0`, `r1`, ..., and the lines that build Python values from them."""

    def __init__(
        self, launcher: LauncherBuilder, outside: dict[int, tuple[Any, Source]], package: str
    ) -> None:
        self._launcher, self._package = launcher, package
        self._spelled = {key: (value, source.name) for key, (value, source) in outside.items()}
        self._arrays: dict[Storage, dict[str, Traced]] = collections.defaultdict(dict)
        self._complex: list[ComplexArray] = []
        self._lines: list[str] = []
        self.results: list[Expr] = []

    def add_store(self, store: DeferredWrite) -> None:
        arguments = ", ".join(map(self.spell, store.arguments))
        self._lines.append(
            self._launcher.spell("{}({}, ", store.function, store.target) + arguments + ")"
        )

    def add_print(self, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._lines.append(f"print(*{self.spell(args)}, **{self.spell(options)})")

    def finish(self) -> list[str]:
        """All the lines. Only now is it known which arrays that leave the call share memory."""
        parts = [part.storage for each in self._complex for part in each.parts.values()]
        is_shared = len(self._complex) > 1 and any(each.is_view for each in self._complex)
        if is_shared or any(storage in self._arrays for storage in parts):
            raise refuse("complex arrays that may share memory leave the function", "Copy them")
        later, self._lines = self._lines, []
        for storage, arrays in self._arrays.items():
            lone = next(iter(arrays.values()))
            is_lone = storage.source is None and len(arrays) == 1
            if is_lone and (_is_whole(lone) or not lone.arrangement.may_overlap):
                texts = [self._separate(lone)]
            else:
                whole = storage.source.name if storage.source else self._named(self._whole(storage))
                texts = [self._view(array, whole) for array in arrays.values()]
            self._lines += [f"{name} = {text}" for name, text in zip(arrays, texts, strict=True)]
        return self._lines + later

    def spell(self, value: Any) -> str:
        """A name for the real value. One object stays one object wherever it occurs."""
        if id(value) not in self._spelled:
            self._spelled[id(value)] = value, self._named(self._build(value))
        return self._spelled[id(value)][1]

    def _named(self, text: str) -> str:
        if text.isidentifier():
            return text
        name = f"t{len(self._spelled)}_{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _build(self, value: Any) -> str:
        kind = type(value)
        if kind is Traced:
            return self._traced(value)
        if kind is Number:
            current_trace(value.trace)
            return str(value.entry.source.name)
        if kind is Masked and value.array is not None:
            return self.spell(value.array)
        if kind is Masked:
            return f"{self.spell(value.values)}[{self.spell(value.mask)}]"
        if kind is ComplexArray:
            self._complex.append(value)
            sample = np.asarray(value.producer.sample)
            layout = self._launcher.constant(arrangement_of(sample)).name
            return self._call(_complex, value.as_pairs(), value.dtype)[:-1] + f", {layout})"
        if kind is np.ndarray and value.flags.owndata and not value.dtype.hasobject:
            return self._launcher.spell("{}.copy({})", value.copy("K"), "K")
        if classify.is_immutable(value) or issubclass(kind, type):
            self._require_outside_class(value if issubclass(kind, type) else kind)
            return self._launcher.constant(value).name
        return self._structure(value)

    def _traced(self, array: Traced) -> str:
        storage = array.storage
        if storage.has_untracked_alias or any(type(x) is FlatIterator for x in array.steps[-1:]):
            raise refuse("a view that NumPy has made leaves the function", "Copy it")
        if storage.source is not None and not array.steps:
            return storage.source.name
        if array.kind is not PyType.ARRAY:
            return self._launcher.spell(f"{{}}({self._result(array.expr)})", array.__class__)
        name = f"a{len(self._spelled)}"
        self._arrays[storage][name] = array
        return name

    def _result(self, value: Expr) -> str:
        self.results.append(value)
        return f"r{len(self.results) - 1}"

    def _computed(self, value: Expr, order: tuple[int, ...] | None) -> str:
        """A kernel's results are in C order, so it computes the array as it lies in memory."""
        if not value.shape:
            return self._launcher.spell(
                f"{{}}({self._result(value)}, {{}})", np.array, value.dtype.numpy
            )
        if order is None or list(order) == sorted(order):
            return self._result(value)
        name = self._result(make("transpose", [value], (order,)))
        return self._launcher.spell(f"{name}.transpose({{}})", inverse_of(order))

    def _whole(self, storage: Storage) -> str:
        text = self._computed(storage.value, storage.order)
        return self._launcher.spell(f"{{}}.filled({text})", storage.gaps) if storage.gaps else text

    def _separate(self, array: Traced) -> str:
        """Only the elements of a view are computed, if nothing else can reach its storage."""
        if _is_whole(array):
            return self._computed(array.expr, None) if array.steps else self._whole(array.storage)
        arrangement = array.arrangement
        text = self._computed(array.expr, arrangement.full_order(array.ndim))
        if not arrangement.is_packed:
            text = self._launcher.spell(f"{{}}.filled({text})", arrangement)
        return text if array.is_writeable else self._launcher.spell(f"{{}}({text})", read_only)

    def _view(self, array: Traced, whole: str) -> str:
        if not array.steps:
            return whole
        if array.storage.is_mapped:
            raise refuse("a view of a memory map leaves the function", "Take the view outside")
        parts = array.moves, array.shape, array.element_strides, array.dtype, array.is_writeable
        return self._call(view_of, *parts).replace("(", f"({whole}, ", 1)

    def _structure(self, value: Any) -> str:
        kind = type(value)
        if is_proxy(value):
            state = watched(value)
            attributes = {name: x for name, x in state.assigned.items() if x is not ABSENT}
            return (
                self._launcher.spell("{}({}, ", _instance, type(state.target))
                + f"{self.spell(attributes)})"
            )
        if kind in classify.NAMESPACES:
            return self._call(_instance, kind, dict(vars(value)))
        if kind in (tuple, list):
            items = "".join(f"{self.spell(item)}, " for item in value)
            return f"({items})" if kind is tuple else f"[{items}]"
        if kind is dict:
            return (
                "{" + ", ".join(f"{self.spell(k)}: {self.spell(v)}" for k, v in value.items()) + "}"
            )
        if kind is collections.defaultdict:
            return self._call(kind, value.default_factory, dict(value))
        if kind in (set, *classify.DICTS):
            return self._call(kind, list(value) if kind is set else dict(value))
        if issubclass(kind, tuple) and hasattr(kind, "_make"):
            self._require_outside_class(kind)
            return self._call(kind._make, list(value))
        raise refuse(
            f"a {kind.__name__} leaves the function",
            "Return arrays and numbers, or tuples, lists, dicts or plain objects of them",
        )

    def _require_outside_class(self, kind: type) -> None:
        """A class that the function defines is new on every call, and one of ours is a stand-in."""
        is_users = classify.is_users(kind.__module__, self._package)
        is_known = id(kind) in self._spelled or kind in current_trace().real_classes
        if (is_users and not is_known) or classify.package_of(kind.__module__) == "eqsat":
            raise refuse(f"the class {kind.__name__} leaves the function", "Define it outside")

    def _call(self, function: Any, *arguments: Any) -> str:
        return f"{self._launcher.constant(function).name}({', '.join(map(self.spell, arguments))})"


def _is_whole(array: Traced) -> bool:
    """Whether an array is new, or is a view that cannot be told from a new one."""
    return not array.steps or (array.is_writeable and array.is_dense)


def _complex(pairs: Any, dtype: Any, arrangement: Any) -> Any:
    values = from_pairs(pairs, dtype)
    return values if arrangement.is_c_order else arrangement.filled(values)


def _instance(kind: Any, attributes: dict[str, Any]) -> Any:
    result = kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(result, name, value)
    return result
