"""Counts what a module is made of, to show what a pass has removed."""

from collections import Counter

from eqsat.ir.statements import Module, Primitive, walk
from eqsat.ir.walk import postorder

_COUNTED_AS = {
    "If": "ifs", "For": "loops", "While": "loops", "Call": "calls", "IndirectCall": "calls",
    "Allocate": "allocations", "Store": "stores", "assign": "tensor_mutations",
    "list": "list_ops", "tuple": "tuple_ops", "array": "reference_ops",
    "shape": "shape_ops", "rank": "shape_ops", "same": "shape_ops",
}  # fmt: skip


def statistics(module: Module) -> dict[str, int]:
    counts = Counter(dict.fromkeys([*_COUNTED_AS.values(), "bounds_checks", "statements"], 0))
    for function in module.functions:
        stmts = [stmt for stmt in walk(function.body) if type(stmt).__name__ != "Block"]
        kinds = (
            stmt.name.partition("_")[0] if isinstance(stmt, Primitive) else type(stmt).__name__
            for stmt in stmts
        )
        counts.update(_COUNTED_AS[kind] for kind in kinds if kind in _COUNTED_AS)
        nodes = (node for stmt in stmts for node in postorder(stmt.reads))
        counts["bounds_checks"] += sum(node.op == "wrap_index" for node in nodes)
        counts["statements"] += len(stmts)
    return {**counts, "functions": len(module.functions)}
