"""Which arrays have to be on the heap, and which code allocates there."""

from collections import defaultdict

from eqsat.ir import Expr
from eqsat.ir.objects import ArrayType, is_object, type_of
from eqsat.ir.statements import Allocate, Call, Function, Module, Stmt, is_primitive, walk
from eqsat.ir.views import base_of
from eqsat.passes.call_graph import CallGraph

_REFERENCES = ("array_ref", "array_step")


def escaping_buffers(function: Function) -> set[Expr]:
    """Return the allocated buffers to which a reference may outlive their block."""
    stmts = list(walk(function.body))
    users: dict[Expr, list[Stmt]] = defaultdict(list)
    for stmt in stmts:
        for read in filter(is_object, stmt.reads):
            users[read].append(stmt)
    references = [stmt for stmt in stmts if is_primitive(stmt, *_REFERENCES)]
    referred_to = {base_of(stmt.reads[0]) for stmt in references}

    def only_borrows(user: Stmt) -> bool:
        if is_primitive(user, "array_open"):
            return user.binds[-1] not in referred_to
        has_list = any(is_object(e) and not isinstance(type_of(e), ArrayType) for e in user.reads)
        return isinstance(user, Call) and not has_list and not any(map(is_object, user.binds))

    kept = (stmt for stmt in references if not all(map(only_borrows, users[stmt.binds[0]])))
    allocated = {stmt.buffer for stmt in stmts if isinstance(stmt, Allocate)}
    return {base_of(stmt.reads[0]) for stmt in kept} & allocated


def allocating_functions(module: Module) -> set[str]:
    found = {
        function.name
        for function in module.functions
        if escaping_buffers(function)
        or any(is_primitive(s, "list_new") for s in walk(function.body))
    }
    graph = CallGraph(module)
    for component in graph.components:
        if any(not found.isdisjoint(graph.edges[name]) for name in component):
            found.update(component)
    return found
