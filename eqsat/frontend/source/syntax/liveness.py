"""Which variables may still be read at each point, so that only those are kept across joins."""

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Names = frozenset[str]


class _Targets(NamedTuple):
    """What is live where a `break` and a `continue` go."""

    after: Names = frozenset()
    head: Names = frozenset()


def names_read(node: ast.AST) -> Names:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    read = {name.id for name in names if not isinstance(name.ctx, ast.Store)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        read.add(node.target.id)
    return frozenset(read)


def names_assigned(nodes: Iterable[ast.AST]) -> list[str]:
    """List the variables that these nodes assign in their own scope."""
    found: dict[str, None] = {}
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[node.name] = None
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] = None
        elif not isinstance(node, ast.Lambda):
            pending += list(ast.iter_child_nodes(node))[::-1]
    return list(found)


class Liveness:
    """`always` holds the variables that nested functions read, whenever they are called."""

    def __init__(self, always: Names) -> None:
        self.always = always
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}

    def analyse(self, body: Sequence[ast.stmt], live: Names = frozenset()) -> None:
        self._block(body, live, _Targets())

    def _block(self, body: Sequence[ast.stmt], live: Names, targets: _Targets) -> Names:
        for stmt in reversed(body):
            self.after[stmt] = live | self.always
            live = self._statement(stmt, live, targets)
        return live

    def _statement(self, stmt: ast.stmt, live: Names, targets: _Targets) -> Names:
        match stmt:
            case ast.If(test, body, orelse):
                arms = self._block(body, live, targets) | self._block(orelse, live, targets)
                return arms | names_read(test)
            case ast.For() | ast.While():
                return self._loop(stmt, live)
            case ast.Break():
                return targets.after
            case ast.Continue():
                return targets.head
            case ast.Return() | ast.Raise():
                return names_read(stmt)
            case ast.Assign(written) | ast.Delete(written):
                return (live - _bound_by(written)) | names_read(stmt)
            case ast.FunctionDef(name):
                return (live - {name}) | names_read(stmt)
        return live | names_read(stmt)

    def _loop(self, loop: ast.For | ast.While, after: Names) -> Names:
        """Every `while` is `while True` by now, so only a `for` leaves from its head."""
        head = self.at_head.get(loop, frozenset())
        while True:
            entering = self._block(loop.body, head, _Targets(after, head))
            if isinstance(loop, ast.For):
                entering = (entering - _bound_by([loop.target])) | names_read(loop.target) | after
            if entering <= head:
                break
            head |= entering
        self.at_head[loop] = head | self.always
        return head | names_read(loop.iter) if isinstance(loop, ast.For) else head


def _bound_by(targets: Iterable[ast.expr]) -> Names:
    return frozenset(names_assigned(targets))
