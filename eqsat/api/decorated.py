"""What makes a compiled function act like the one that it wraps: as a method, and in a pickle."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, ClassVar, NamedTuple, Self

from eqsat.frontend.fallback import Fallback
from eqsat.frontend.tracing import Inlined

_ALIAS = "._alias"


class Info(NamedTuple):
    """What a compiled function has done so far."""

    traces: int
    """How often its Python code has been turned into terms."""
    kernels: int
    retraced_because: str | None
    """The cause of its latest `PerformanceWarning`, if it has given one."""


class Decorated(Inlined):
    """The base of what `jit` and `script` return. `options` are the constructor's keywords."""

    # `functools.wraps` copies `__dict__`, so state goes in slots, in subclasses too.
    __slots__ = ("_fallback", "_known_alias", "_options")
    __call__: Callable[..., Any]
    _decorator: ClassVar[str]

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self._options = options
        self._fallback = Fallback(function)
        self._known_alias: FunctionType | None = None

    def with_options(self, **changes: Any) -> Self:
        return type(self)(self.__wrapped__, **(self._options | changes))

    def __repr__(self) -> str:
        name = getattr(self, "__qualname__", None) or repr(self.__wrapped__)
        options = "".join(f", {key}={value!r}" for key, value in self._options.items() if value)
        return f"eqsat.{self._decorator}({name}{options})"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Bound(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.__wrapped__
        owner = _found_under(function) if type(function) is FunctionType else None
        if isinstance(owner, Decorated) and owner.__wrapped__ is function:
            function = owner._alias
        return _restore, (type(self), function, self._options, owner is self)

    @property
    def _alias(self) -> FunctionType:
        """The function under a name that leads to it, since its own name leads to us.

        `pickle` sends that name. cloudpickle, which Dask uses, sends it too, unless the receiver
        could not import it: then it sends the code.
        """
        if self._known_alias is None:
            self._known_alias = _renamed(self.__wrapped__, self.__wrapped__.__qualname__ + _ALIAS)
        return self._known_alias


def _found_under(function: FunctionType) -> Any:
    """What the function's name leads to."""
    found = sys.modules.get(function.__module__)
    for name in function.__qualname__.removesuffix(_ALIAS).split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found)  # A class method is found bound.


def _renamed(function: FunctionType, qualified_name: str) -> FunctionType:
    code, defaults, closure = function.__code__, function.__defaults__, function.__closure__
    twin = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
    for name in ("__kwdefaults__", "__module__", "__doc__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__qualname__ = qualified_name
    return twin


def _restore(
    kind: type[Decorated], function: Any, options: dict[str, Any], is_owner: bool
) -> Decorated:
    if type(function) is FunctionType and function.__qualname__.endswith(_ALIAS):
        owner = _found_under(function)
        if isinstance(owner, Decorated) and owner._alias is function:
            # The owner keeps its kernels from one task to the next.
            return owner if is_owner else kind(owner.__wrapped__, **options)
        function = _renamed(function, function.__qualname__.removesuffix(_ALIAS))
    return kind(function, **options)


class _Bound(Inlined):
    """A compiled method of one object."""

    def __init__(self, decorated: Decorated, instance: object) -> None:
        self.__func__, self.__self__ = decorated, instance

    @property
    def __wrapped__(self) -> MethodType:
        return MethodType(self.__func__.__wrapped__, self.__self__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__func__, name)
        takes_arguments = name in ("lower", "ir")
        return functools.partial(value, self.__self__) if takes_arguments else value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Bound):
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, (self.__func__, self.__self__)

    def __repr__(self) -> str:
        return f"<bound method {self.__func__!r} of {self.__self__!r}>"
