"""`compile`: from expressions to native kernels, by way of the simplifier and the schedule."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from eqsat.api.arguments import Term
from eqsat.api.assumptions import Assumption
from eqsat.api.blueprint import Blueprint
from eqsat.api.planner import Planner
from eqsat.api.simplify import Options, Request
from eqsat.errors import ArgumentError
from eqsat.frontend.dlpack import as_numpy
from eqsat.ir import Expr, declare, variables
from eqsat.ir.interpreter.binding import bind
from eqsat.ir.statements import Function
from eqsat.ir.symbols import normal_name
from eqsat.loops.lowering import lower
from eqsat.loops.user_rules import UserRules


class ExpressionKernel:
    """What `compile` returns. It takes the variables by name, or in the order of `parameters`.

    If its plan depends on symbolic sizes, the code that it shows is that of the latest call.
    """

    def __init__(self, planner: Planner, declared: Mapping[str, Expr], count: int | None) -> None:
        """`count` is the number of results, if they go in a tuple."""
        self._planner, self._declared, self._count = planner, declared, count
        self._names, self.entry = planner.latest.parameters, planner.entry

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._names

    @property
    def plain(self) -> Function:
        return self._planner.latest.plain

    @property
    def user_rules(self) -> UserRules:
        return self._planner.latest.user_rules

    @property
    def llvm_ir(self) -> str:
        return self._planner.latest.llvm_ir

    @property
    def assembly(self) -> str:
        return self._planner.latest.assembly

    def __str__(self) -> str:
        return str(self._planner.latest)

    def __repr__(self) -> str:
        return repr(self._planner.latest)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExpressionKernel, (self._planner, self._declared, self._count)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != len(self._names):
            is_plain = not arguments and tuple(named) == self._names
            arguments = tuple(named.values()) if is_plain else self._bound(arguments, named)
        results = self.entry(*arguments)
        if results is NotImplemented:
            arguments = tuple(map(as_numpy, arguments))
            results = self._planner.kernel_for(arguments)(*arguments)
        return results if self._count is None or self._count > 1 else (results,) * self._count

    def _bound(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        takes = f"the kernel takes {', '.join(self._names) or 'no arguments'}"
        if len(arguments) > len(self._names):
            raise ArgumentError(f"{len(arguments)} arguments are too many: {takes}")
        given = dict(zip(self._names, map(as_numpy, arguments), strict=False))
        for name, value in named.items():
            if (name := normal_name(name)) in given:
                raise ArgumentError(f"{name} is given twice")
            if name not in self._declared:
                raise ArgumentError(f"there is no variable {name}: {takes}")
            given[name] = as_numpy(value)
        if missing := [name for name in self._names if name not in given]:
            raise ArgumentError(f"no value for {', '.join(missing)}: {takes}")
        sizes = variables(self.plain.params)
        if any(name in sizes and name not in self._names for name in given):
            bind(sizes, given)  # a size need not be given, but must then match the shapes
        return tuple(given[name] for name in self._names)


def compile(expr: Term | Sequence[Term], **options: Unpack[Options]) -> ExpressionKernel:
    """Simplify an expression as `simplify` does, with the same options, and compile the result.

    The kernel takes the expression's variables; symbolic sizes come from the arrays' shapes. It
    returns a new array or a scalar, and a tuple of them if `expr` is a list. Each call checks the
    dtypes, shapes and bounds of its arguments, and what `assume` says of them.
    """
    request = Request(expr, **options)
    used = variables([*request.terms, *request.assume])
    declared = declare(options.get("vars")) | used
    from_shapes = {size for variable in used.values() for size in variable.shape}
    params = [each for name, each in declared.items() if name in used and each not in from_shapes]
    assumptions = [Assumption(each, str(each)) for each in request.assume]
    identity = "compile", request.key(), declared
    lowering = partial(lower, params, fastmath=request.fastmath)
    blueprint = Blueprint(identity, request, params, assumptions, lowering)
    count = len(request.terms) if isinstance(expr, list | tuple) else None
    return ExpressionKernel(Planner(blueprint), declared, count)
