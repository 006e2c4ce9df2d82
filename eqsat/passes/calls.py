"""The call graph."""

from collections import Counter
from functools import cached_property

from eqsat.ir.statements import Call, Function, IndirectCall, Module, walk


def callees_of(function: Function) -> list[str]:
    """List the function that each call names, or all those that it may name."""
    names = []
    for stmt in walk(function.body):
        if isinstance(stmt, Call):
            names.append(stmt.callee)
        elif isinstance(stmt, IndirectCall):
            names += [name for _, name in stmt.callees]
    return names


class CallGraph:
    """An analysis of a module."""

    def __init__(self, module: Module) -> None:
        self.edges = {function.name: callees_of(function) for function in module.functions}
        self.call_counts = Counter(name for callees in self.edges.values() for name in callees)

    def reachable(self, roots: list[str]) -> dict[str, None]:
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            new = [name for name in self.edges[pending.pop()] if name not in found]
            found.update(dict.fromkeys(new))
            pending += new
        return found

    @cached_property
    def _below(self) -> dict[str, dict[str, None]]:
        return {name: self.reachable(callees) for name, callees in self.edges.items()}

    def is_recursive(self, name: str) -> bool:
        return name in self._below[name]

    @cached_property
    def components(self) -> list[tuple[str, ...]]:
        """The strongly connected components, each after all those that it calls."""
        below = {name: {name, *names} for name, names in self._below.items()}
        ordered = sorted(self.edges, key=lambda name: len(below[name]))
        groups = (
            tuple(other for other in self.edges if other in below[name] and name in below[other])
            for name in ordered
        )
        return list(dict.fromkeys(groups))


def without_unreachable(module: Module) -> Module:
    """Erase the private functions that no public one, nor the entry, can reach."""
    roots = [f.name for f in module.functions if not f.private or f is module.functions[0]]
    reached = CallGraph(module).reachable(roots)
    return Module(tuple(function for function in module.functions if function.name in reached))
