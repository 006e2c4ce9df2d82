"""The pass `inline`."""

from collections import Counter
from dataclasses import replace

from eqsat.ir import Expr, make
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    Function,
    Let,
    LoopKind,
    Module,
    Return,
    Stmt,
    Store,
    block,
    transform,
    walk,
)
from eqsat.passes.calls import CallGraph, without_unreachable
from eqsat.passes.jumps import without_returns
from eqsat.passes.manager import Context, PassError
from eqsat.passes.naming import UniqueNames, copy_of
from eqsat.passes.pipeline import Pipeline, parse_pipeline
from eqsat.passes.registry import FUNCTION_KINDS, register_pass
from eqsat.passes.rewriting import rebuilt, size_of

# A function stops taking in others that are also called elsewhere once it has this many statements.
LARGEST_CALLER = 3000
# Each level of a chain of calls optimises all below it again, so one run takes only so many.
MOST_LEVELS = 32

_SIMPLIFY, _NO_PIPELINE = parse_pipeline("simplify"), Pipeline()


@register_pass("inline", level="module")
def inline(
    module: Module,
    context: Context,
    *,
    default_pipeline: Pipeline = _SIMPLIFY,
    op_pipelines: Pipeline = _NO_PIPELINE,
    max_iterations: int = 4,
    threshold: int = 300,
) -> Module:
    """Replace calls by the bodies of their callees, from the leaves of the call graph up."""
    if any(step.name not in FUNCTION_KINDS for step in op_pipelines.steps):
        raise PassError("op-pipelines takes a pipeline for each kind, as in private(simplify)")
    graph = context.analysis(CallGraph)
    functions = {function.name: function for function in module.functions}
    levels = Counter[str]()

    def optimised(function: Function) -> Function:
        own = (s.nested for s in op_pipelines.steps if context.is_of_kind(function, s.name))
        return context.run(next(own, None) or default_pipeline, function)

    for component in graph.components:
        for _ in range(max_iterations):
            functions |= {name: optimised(functions[name]) for name in component}
            inliners = [
                _Inliner(functions[n], functions, graph, threshold, levels) for n in component
            ]
            if not any([inliner.run() for inliner in inliners]):  # noqa: C419
                break
            functions |= {inliner.function.name: inliner.function for inliner in inliners}
    return without_unreachable(Module(tuple(functions.values())))


class _Inliner:
    def __init__(
        self,
        function: Function,
        functions: dict[str, Function],
        graph: CallGraph,
        threshold: int,
        levels: Counter[str],
    ) -> None:
        self.function, self._functions, self._graph = function, functions, graph
        self._threshold, self._size = threshold, size_of(function.body)
        self._names = UniqueNames.of(function)
        self._levels, self._changed = levels, False

    def run(self) -> bool:
        """Inline what is worth it, and return whether anything was."""
        self.function = replace(self.function, body=transform(self.function.body, self._inlined))
        return self._changed

    def _inlined(self, stmt: Stmt) -> Stmt | None:
        if not isinstance(stmt, Call) or stmt.callee in self._graph.recursive:
            return None
        callee, levels = self._functions[stmt.callee], self._levels
        if levels[callee.name] >= MOST_LEVELS:
            return None
        cost = size_of(callee.body)
        is_only_call = callee.private and self._graph.call_counts[callee.name] == 1
        is_cheap = cost <= self._threshold and self._size + cost <= LARGEST_CALLER
        binding = self._bind(callee, stmt) if is_cheap or is_only_call else None
        if binding is None or not _can_restructure(callee, stmt):
            return None
        self._size, self._changed = self._size + cost, True
        levels[self.function.name] = max(levels[self.function.name], levels[callee.name] + 1)
        values, lets = binding
        return block(*lets, self._with_results(copy_of(callee.body, self._names, values), stmt))

    def _bind(self, callee: Function, call: Call) -> tuple[dict[Expr, Expr], list[Stmt]] | None:
        """Return the parameters' values, or None if only the call can check the shapes."""
        values: dict[Expr, Expr] = {}
        lets: list[Stmt] = []
        pairs = list(zip(callee.params, call.args, strict=True))
        for param, arg in pairs:
            if not param.shape:
                values[param] = arg if not arg.args else self._names.like(param)
                lets += [Let(values[param], arg)] if arg.args else []
        for param, arg in ((param, arg) for param, arg in pairs if param.shape):
            for size, actual in zip(param.shape, arg.shape, strict=True):
                if isinstance(size, Expr) and size.op == "var":
                    values.setdefault(size, size_expr(actual))
            if arg.op != "var" or rebuilt(param, values).shape != arg.shape:
                return None
            values[param] = arg
        return values, lets

    def _with_results(self, body: Block, call: Call) -> Block:
        returns = [stmt for stmt in walk(body) if isinstance(stmt, Return)]
        if len(returns) == 1 and body.stmts[-1] is returns[0]:
            return block(*body.stmts[:-1], *map(Let, call.results, returns[0].values))
        cells = [self._names.like(result) for result in call.results]

        def store(stmt: Stmt) -> list[Stmt]:
            return [Store(cell, (), value) for cell, value in zip(cells, stmt.reads, strict=False)]

        loads = [make("load", [cell]) for cell in cells]
        restructured = without_returns(body, store, self._names)
        return block(*map(Allocate, cells), restructured, *map(Let, call.results, loads))


def _can_restructure(callee: Function, call: Call) -> bool:
    """A result has to fit a mutable scalar, and only a serial loop can be left by `break`."""
    special = (s for s in walk(callee.body) if isinstance(s, For) and s.kind is not LoopKind.SERIAL)
    leaves_special = any(isinstance(stmt, Return) for loop in special for stmt in walk(loop))
    return not leaves_special and not any(result.shape for result in call.results)
