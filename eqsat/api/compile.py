"""`compile`: from expressions to native kernels, by way of the simplifier and the schedule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, Unpack

from eqsat.api.arguments import Term
from eqsat.api.simplify import Options, Request
from eqsat.errors import ArgumentError
from eqsat.frontend.dlpack import as_numpy
from eqsat.ir import Expr, declare, make, postorder, variables
from eqsat.ir.interpreter.binding import bind
from eqsat.ir.statements import Function, If, Raise, block
from eqsat.ir.symbols import normal_name, show_type
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.auto import auto_schedule
from eqsat.loops.lowering import lower
from eqsat.loops.user_rules import NO_RULES, UserRules

KernelType = TypeVar("KernelType", bound="Kernel")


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


class ExpressionKernel(Kernel):
    """What `compile` returns. It takes the variables by name, or in the order of `parameters`."""

    def __init__(
        self,
        plain: Function,
        rules: UserRules,
        declared: Mapping[str, Expr],
        *,
        is_list: bool,
        fastmath: bool,
    ) -> None:
        super().__init__(plain, rules, fastmath=fastmath)
        self._declared, self._names = declared, self.parameters
        self._count = len(plain.body.stmts[-1].reads) if is_list else None

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != len(self._names):
            is_plain = not arguments and tuple(named) == self._names
            arguments = tuple(named.values()) if is_plain else self._bound(arguments, named)
        results = self._native.entry(*arguments)
        if results is NotImplemented:
            results = super().__call__(*arguments)
        return results if self._count is None or self._count > 1 else (results,) * self._count

    def _bound(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        takes = f"the kernel takes {', '.join(self.parameters) or 'no arguments'}"
        if len(arguments) > len(self.parameters):
            raise ArgumentError(f"{len(arguments)} arguments are too many: {takes}")
        given = dict(zip(self.parameters, map(as_numpy, arguments), strict=False))
        for name, value in named.items():
            if (name := normal_name(name)) in given:
                raise ArgumentError(f"{name} is given twice")
            if name not in self._declared:
                raise ArgumentError(f"there is no variable {name}: {takes}")
            given[name] = as_numpy(value)
        if missing := [name for name in self.parameters if name not in given]:
            raise ArgumentError(f"no value for {', '.join(missing)}: {takes}")
        sizes = variables(self.plain.params)
        if any(name in sizes and name not in self.parameters for name in given):
            bind(sizes, given)  # a size need not be given, but must then match the shapes
        return tuple(given[name] for name in self.parameters)


def compile(expr: Term | Sequence[Term], **options: Unpack[Options]) -> ExpressionKernel:
    """Simplify an expression as `simplify` does, with the same options, and compile the result.

    The kernel takes the expression's variables; symbolic sizes come from the arrays' shapes. It
    returns a new array or a scalar, and a tuple of them if `expr` is a list. Each call checks the
    dtypes, shapes and bounds of its arguments, and what `assume` says of them.
    """
    request = Request(expr, **options)
    assume = request.assume
    used = variables([*request.terms, *assume])
    declared = declare(options.get("vars")) | used
    from_shapes = {size for variable in used.values() for size in variable.shape}
    params = [each for name, each in declared.items() if name in used and each not in from_shapes]
    is_list, fastmath = isinstance(expr, list | tuple), bool(options.get("fastmath"))

    def build() -> ExpressionKernel:
        checks = list(map(_check_of, assume))
        plain = lower(params, simplified_for_kernel(request), assume=assume)
        plain = replace(plain, body=block(*checks, plain.body))
        rules = request.for_subscripts()
        return ExpressionKernel(plain, rules, declared, is_list=is_list, fastmath=fastmath)

    return cached_kernel(("compile", request.key(), declared, is_list), build)


def cached_kernel(key: object, build: Callable[[], KernelType]) -> KernelType:
    with COMPILER_LOCK:
        from eqsat.llvm import cached

        return cached(key, build)


def simplified_for_kernel(request: Request) -> list[Expr]:
    return request.run(is_detailed=False, in_64_bits=True).results


def _check_of(assumption: Expr) -> If:
    """Test an assumption at run time, since bounds checks are dropped on the strength of it."""
    if any(node.shape for node in postorder([assumption])):
        raise ArgumentError(f"a kernel assumes only of scalars and sizes, unlike `{assumption}`")
    error = Raise(ArgumentError, f"the arguments break the assumption `{assumption}`")
    return If(make("not", [assumption]), block(error))
