"""Finds the results of recursive calls whose arguments are constants."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from eqsat.ir import Expr
from eqsat.ir.names import Names
from eqsat.ir.statements import Block, Call, Function, Let, Return, block
from eqsat.passes.naming import copy_of

MAX_EVALUATIONS = 48


class Evaluator:
    """Puts the arguments into a copy of the callee, and sees whether `optimised` folds it all."""

    def __init__(
        self, functions: Mapping[str, Function], optimised: Callable[[Function], Function]
    ) -> None:
        self._functions, self._optimised = functions, optimised
        self._results: dict[tuple[str, tuple[Expr, ...]], tuple[Expr, ...] | None] = {}

    def folded(self, call: Call) -> Block | None:
        """Return what names the results of a call, if they are constants."""
        key = call.callee, call.args
        has_room = len(self._results) < MAX_EVALUATIONS
        if key not in self._results and has_room and _are_constants(call.args):
            self._results[key] = None  # A call that leads back to itself never ends.
            self._results[key] = self._evaluated(self._functions[call.callee], call.args)
        results = self._results.get(key)
        return None if results is None else block(*map(Let, call.results, results))

    def _evaluated(self, function: Function, args: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
        values = dict(zip(function.params, args, strict=True))
        body = copy_of(function.body, Names.of(function), values)
        while True:
            match self._optimised(replace(function, body=body)).body.stmts:
                case (Return(results),) if _are_constants(results):
                    return results
                case (Call() as call, *rest) if (named := self.folded(call)) is not None:
                    body = block(named, *rest)
                case _:
                    return None


def _are_constants(exprs: tuple[Expr, ...]) -> bool:
    return all(expr.op == "const" for expr in exprs)
