"""The pass `inline`."""

from collections import Counter
from dataclasses import dataclass, field, replace

from eqsat.ir import Expr, make
from eqsat.ir.names import Names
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
from eqsat.ir.walk import Substitution
from eqsat.passes.call_graph import CallGraph, without_unreachable
from eqsat.passes.jumps import without_returns
from eqsat.passes.manager import Context, PassError
from eqsat.passes.naming import copy_of
from eqsat.passes.pipeline import Pipeline, parse_pipeline
from eqsat.passes.recursion import Evaluator
from eqsat.passes.registry import FUNCTION_KINDS, register_pass
from eqsat.passes.rewriting import size_of

# A function stops taking in others that are also called elsewhere once it has this many statements.
LARGEST_CALLER = 3000
# Each level of a chain of calls optimises all below it again, so one run takes only so many.
MAX_LEVELS = 32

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

    def optimised(function: Function) -> Function:
        own = (s.nested for s in op_pipelines.steps if context.is_of_kind(function, s.name))
        return context.run(next(own, None) or default_pipeline, function)

    functions = {function.name: function for function in module.functions}
    shared = _Shared(functions, graph, Evaluator(functions, optimised), threshold)
    for component in graph.components:
        for _ in range(max_iterations):
            functions |= {name: optimised(functions[name]) for name in component}
            changed = {name: new for name in component if (new := _Inliner(name, shared).run())}
            if not changed:
                break
            functions |= changed
    return without_unreachable(Module(tuple(functions.values())))


@dataclass
class _Shared:
    """`levels` has, for each function, the longest chain of calls that it has taken in."""

    functions: dict[str, Function]
    graph: CallGraph
    evaluator: Evaluator
    threshold: int
    levels: Counter[str] = field(default_factory=Counter)


class _Inliner:
    def __init__(self, name: str, shared: _Shared) -> None:
        self._function, self._shared = shared.functions[name], shared
        self._size, self._names = size_of(self._function.body), Names.of(self._function)
        self._changed = False

    def run(self) -> Function | None:
        """Inline what is worth it. Return None if nothing is."""
        body = transform(self._function.body, self._replaced)
        return replace(self._function, body=body) if self._changed else None

    def _replaced(self, stmt: Stmt) -> Block | None:
        if not isinstance(stmt, Call):
            return None
        is_recursive = stmt.callee in self._shared.graph.recursive
        new = self._shared.evaluator.folded(stmt) if is_recursive else self._inlined(stmt)
        self._changed |= new is not None
        return new

    def _inlined(self, stmt: Call) -> Block | None:
        shared, name = self._shared, self._function.name
        callee, levels = shared.functions[stmt.callee], shared.levels
        if levels[callee.name] >= MAX_LEVELS:
            return None
        cost = size_of(callee.body)
        is_only_call = callee.private and shared.graph.call_counts[callee.name] == 1
        is_cheap = cost <= shared.threshold and self._size + cost <= LARGEST_CALLER
        binding = self._bind(callee, stmt) if is_cheap or is_only_call else None
        if binding is None or not _can_restructure(callee, stmt):
            return None
        self._size += cost
        levels[name] = max(levels[name], levels[callee.name] + 1)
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
            if arg.op != "var" or Substitution(values)(param).shape != arg.shape:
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
