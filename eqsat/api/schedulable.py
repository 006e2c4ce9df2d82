"""What `schedule` needs of each kind of function: its plain loops, and a way to call new ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from eqsat.api.compile import ExpressionKernel
from eqsat.api.jit import Jitted
from eqsat.api.kernel import Kernel
from eqsat.api.script import Script
from eqsat.errors import ArgumentError
from eqsat.ir.statements import Function, Module
from eqsat.ir.text.module_parser import parse_module
from eqsat.loops.checked.arguments import shown
from eqsat.loops.user_rules import NO_RULES, UserRules
from eqsat.passes.lowering.objects import needs_words

if TYPE_CHECKING:
    from eqsat.llvm import NativeKernel


class ScheduledKernel:
    """Native code for a schedule. `str()` is its loop nest."""

    def __init__(self, native: NativeKernel, call: Callable[..., Any], module: Module) -> None:
        self._native, self._call, self._module = native, call, module

    @property
    def llvm_ir(self) -> str:
        return self._native.llvm_ir

    @property
    def assembly(self) -> str:
        return self._native.assembly

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __str__(self) -> str:
        return str(self._module)

    def __repr__(self) -> str:
        return f"<scheduled kernel {self._module.functions[0].name}>"


@dataclass(frozen=True)
class Schedulable:
    """`wrap` gives a native kernel the signature of the user's function.

    A module `is_lowered` if it comes from tensor expressions, and not from loops that were written.
    """

    module: Module
    fastmath: bool
    is_lowered: bool
    wrap: Callable[[Any], Callable[..., Any]] = lambda native: native
    rules: UserRules = NO_RULES

    def around(self, entry: Function) -> Module:
        return Module((entry, *self.module.functions[1:]))

    def compile(self, entry: Function) -> ScheduledKernel:
        from eqsat.llvm import cached, compile_module

        module, fastmath = self.rules.in_module(self.around(entry)), self.fastmath
        if not self.is_lowered and needs_words(module):
            entry, *others = module.functions
            kernel = _KernelWithLists(Module((replace(entry, packing=None), *others)), fastmath)
            return ScheduledKernel(kernel.native, self.wrap(kernel), module)
        options = {"fastmath": fastmath, "optimize": not self.is_lowered}
        native = cached(("schedule", module, options), lambda: compile_module(module, **options))
        return ScheduledKernel(native, self.wrap(native), module)


class _KernelWithLists:
    """Is called as a native kernel is, for a module in which lists or array references remain."""

    def __init__(self, module: Module, fastmath: bool) -> None:
        from eqsat.llvm.host.scripted import ScriptKernel
        from eqsat.passes.lowering.steps import lower_as_scheduled

        kernel = ScriptKernel(lower_as_scheduled(module, disjoint=True), fastmath=fastmath)
        self.native, self.entry = kernel.native, kernel.entry

    def __call__(self, *arguments: Any) -> Any:
        result = self.entry(*arguments)
        if result is NotImplemented:
            raise ArgumentError("the arrays overlap, or are not laid out as they were scheduled")
        return result


def schedulable(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Schedulable:
    is_option = isinstance(function, Script | Jitted) and "fastmath" in kwargs
    if is_option and "fastmath" not in inspect.signature(function).parameters:
        function = function.with_options(fastmath=kwargs.pop("fastmath"))
    if isinstance(function, Script):
        module, fastmath, wrap = function.plain(*args, **kwargs)
        return Schedulable(module, fastmath, False, wrap, function.user_rules)
    if isinstance(function, Jitted):
        kernel, call = function.specialize(args, kwargs)
        return Schedulable(
            Module((kernel.plain,)), function.fastmath, True, call, kernel.user_rules
        )
    if not isinstance(function, Kernel | ExpressionKernel | Module | str):
        given = "an undecorated function" if inspect.isfunction(function) else shown(function)
        wanted = "a function from `script` or `jit`, a kernel or the text of a module"
        raise ArgumentError(f"schedule takes {wanted}, not {given}")
    if args or kwargs.keys() - {"fastmath"}:
        raise ArgumentError("a kernel or a module declares its types, and takes only `fastmath`")
    fastmath = bool(kwargs.get("fastmath"))
    if isinstance(function, Kernel | ExpressionKernel):
        return Schedulable(Module((function.plain,)), fastmath, True, rules=function.user_rules)
    module = parse_module(function) if isinstance(function, str) else function
    if not module.functions:
        raise ArgumentError("the module has no function to schedule")
    return Schedulable(module, fastmath, False, partial(_packing, module.functions[0]))


def _packing(function: Function, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Give the results in the tuples and lists that the function's `@returns` asks for."""
    from eqsat.llvm.host.scripted import packed_result

    if function.packing is None:
        return kernel
    return lambda *arguments: packed_result(function, kernel(*arguments))
