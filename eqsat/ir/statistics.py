"""Counts what a module is made of, to show what a pass has removed."""

from collections import Counter

from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    If,
    IndirectCall,
    Module,
    Primitive,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.ir.walk import postorder

_STATEMENTS = {
    If: "ifs", For: "loops", While: "loops", Call: "calls", IndirectCall: "calls",
    Allocate: "allocations", Store: "stores",
}  # fmt: skip
# By the first word of a primitive's name.
_PRIMITIVES = {
    "assign": "tensor_mutations", "list": "list_ops", "tuple": "tuple_ops",
    "array": "reference_ops", "shape": "shape_ops", "rank": "shape_ops", "same": "shape_ops",
}  # fmt: skip


def statistics(module: Module) -> dict[str, int]:
    everything = (stmt for function in module.functions for stmt in walk(function.body))
    stmts = [stmt for stmt in everything if not isinstance(stmt, Block)]
    counts = Counter(map(_counted_as, stmts))
    nodes = (node for stmt in stmts for node in postorder(stmt.reads))
    return {
        **{name: counts[name] for name in [*_STATEMENTS.values(), *_PRIMITIVES.values()]},
        "bounds_checks": sum(node.op == "wrap_index" for node in nodes),
        "statements": len(stmts),
        "functions": len(module.functions),
    }


def _counted_as(stmt: Stmt) -> str | None:
    if isinstance(stmt, Primitive):
        return _PRIMITIVES.get(stmt.name.partition("_")[0])
    return _STATEMENTS.get(type(stmt))
