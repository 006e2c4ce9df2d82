"""A lowered function as native code, with the automatic schedule."""

from collections.abc import Callable
from typing import Any

from eqsat.frontend.dlpack import as_numpy
from eqsat.ir.statements import Function
from eqsat.ir.symbols import show_type
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.auto import auto_schedule
from eqsat.loops.user_rules import NO_RULES, UserRules


class Kernel:
    """Native code, which takes its arguments by position. `str(kernel)` is its loop nest.

    For eqsat's own use, `plain` is that nest before scheduling, and `entry` the bare machine code,
    which returns NotImplemented for arguments that are not just what it was compiled for.
    """

    def __init__(
        self, plain: Function, rules: UserRules = NO_RULES, *, fastmath: bool = False
    ) -> None:
        with COMPILER_LOCK:
            from eqsat.llvm import compile_module, host_vector_bytes

        self.plain, self.user_rules, self._fastmath = plain, rules, fastmath
        self._scheduled = rules.in_function(auto_schedule(plain, host_vector_bytes())[0])
        self._native = compile_module(self._scheduled, fastmath=fastmath)

    @property
    def entry(self) -> Callable[..., Any]:
        return self._native.entry

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(param.name for param in self.plain.params)

    @property
    def llvm_ir(self) -> str:
        return self._native.llvm_ir

    @property
    def assembly(self) -> str:
        return self._native.assembly

    def __call__(self, /, *arguments: Any) -> Any:
        result = self._native.entry(*arguments)
        return self._native(*map(as_numpy, arguments)) if result is NotImplemented else result

    def __str__(self) -> str:
        return str(self._scheduled)

    def __repr__(self) -> str:
        params = ", ".join(f"{param.name}: {show_type(param)}" for param in self.plain.params)
        returned = [each.args[0] if each.args else each for each in self.plain.body.stmts[-1].reads]
        results = ", ".join(map(show_type, returned)) or "None"
        return f"<eqsat kernel ({params}) -> {results}{', fastmath' * self._fastmath}>"
