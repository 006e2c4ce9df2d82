"""The call graph."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from eqsat.ir.statements import Module, callees_in, walk
from eqsat.lazy import cached_property


class CallGraph:
    """An analysis of a module."""

    def __init__(self, module: Module) -> None:
        self.edges = {
            function.name: [name for stmt in walk(function.body) for name in callees_in(stmt)]
            for function in module.functions
        }
        self.call_counts = Counter(name for callees in self.edges.values() for name in callees)

    @cached_property
    def components(self) -> list[list[str]]:
        """The strongly connected components, each after all those that it calls (by Kosaraju)."""
        callers: dict[str, list[str]] = {name: [] for name in self.edges}
        for name, callees in self.edges.items():
            for callee in callees:
                callers[callee].append(name)
        seen: set[str] = set()
        order = reversed(_reached(reversed(self.edges), callers, set()))
        return [_reached([name], self.edges, seen) for name in order if name not in seen]

    @cached_property
    def recursive(self) -> set[str]:
        cycles = (c for c in self.components if len(c) > 1 or c[0] in self.edges[c[0]])
        return {name for cycle in cycles for name in cycle}


def _reached(roots: Iterable[str], edges: Mapping[str, Sequence[str]], seen: set[str]) -> list[str]:
    """List what is reached and not yet `seen`, in the order that a depth-first search leaves it."""
    order, stack = [], [("", iter(roots))]
    while stack:
        name = next((each for each in stack[-1][1] if each not in seen), None)
        if name is None:
            order.append(stack.pop()[0])
        else:
            seen.add(name)
            stack.append((name, iter(edges[name])))
    return order[:-1]


def without_unreachable(module: Module) -> Module:
    """Erase the private functions that no public one, nor the entry, can reach."""
    roots = [f.name for f in module.functions if not f.private or f is module.functions[0]]
    reached = set(_reached(roots, CallGraph(module).edges, set()))
    return Module(tuple(function for function in module.functions if function.name in reached))
