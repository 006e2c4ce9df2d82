"""Finding loops and buffers by name, and rebuilding the statements around them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, postorder
from eqsat.ir.rewriting import renamed_in, substitute_in
from eqsat.ir.statements import (
    Allocate,
    AllocatingCall,
    Block,
    For,
    Function,
    Stmt,
    Store,
    block,
    transform,
    walk,
)
from eqsat.ir.summaries import names_bound_in
from eqsat.loops.indices import minus

# The statements from a function's body down to one inside it, blocks included.
Path = tuple[Stmt, ...]


def loads_in(exprs: Iterable[Expr]) -> list[Expr]:
    return [node for node in postorder(exprs) if node.op == "load"]


def stores_in(stmt: Stmt) -> list[Store]:
    return [each for each in walk(stmt) if isinstance(each, Store)]


def accesses_in(stmt: Stmt) -> list[Expr]:
    """Return a load of each element that a statement, or one under it, reads or writes."""
    stored = [store.element for store in stores_in(stmt)]
    return loads_in([*stored, *(expr for each in walk(stmt) for expr in each.reads)])


def extent_of(loop: For) -> Expr:
    return minus(loop.stop, loop.start)


def paths_to(root: Stmt, wanted: Callable[[Stmt], bool]) -> list[Path]:
    """Return the path to each wanted statement, in the order of the text."""
    found: list[Path] = []

    def visit(path: Path) -> None:
        for child in path[-1].children:
            if wanted(child):
                found.append((*path, child))
            if child.BODIES or isinstance(child, Block):
                visit((*path, child))

    visit((root,))
    return found


def path_to_loop(function: Function, name: str) -> Path:
    """Find a loop by its counter's name. `checked/naming.py` finds that from what users write."""
    found = [
        (function.body, *path[1:])
        for stmt in function.body.stmts
        if name in names_bound_in(stmt)
        for path in paths_to(Block((stmt,)), lambda s: isinstance(s, For) and s.var.name == name)
    ]
    if len(found) > 1:
        raise ScheduleError(f"{len(found)} loops are named {name}")
    if not found:
        names = dict.fromkeys(s.var.name for s in walk(function.body) if isinstance(s, For))
        raise ScheduleError(f"there is no loop {name}; the loops are {', '.join(names) or 'none'}")
    return found[0]


def loop_at(path: Path) -> For:
    loop = path[-1]
    assert isinstance(loop, For)
    return loop


def find_loop(function: Function, name: str) -> For:
    return loop_at(path_to_loop(function, name))


def find_buffer(function: Function, name: str) -> Expr:
    def buffers_in(stmts: Iterable[Stmt]) -> list[Expr]:
        allocated: list[Expr] = []
        for stmt in walk(Block(tuple(stmts))):
            if isinstance(stmt, Allocate | AllocatingCall):
                allocated += [stmt.buffer] if isinstance(stmt, Allocate) else stmt.results
        return [*(param for param in function.params if param.shape), *allocated]

    likely = buffers_in(stmt for stmt in function.body.stmts if name in names_bound_in(stmt))
    found = list(dict.fromkeys(buffer for buffer in likely if buffer.name == name))
    if len(found) != 1:
        names = ", ".join(buffer.name for buffer in buffers_in([function.body])) or "none"
        count = "several buffers are" if found else "no buffer is"
        raise ScheduleError(f"{count} named {name}; the buffers are {names}")
    return found[0]


def with_replaced(function: Function, path: Path, *new: Stmt) -> Function:
    """Put statements in the place of the one at the end of a path."""
    old, current = path[-1], block(*new)
    for parent in reversed(path[:-1]):
        children = [current if child is old else child for child in parent.children]
        old, current = parent, block(parent.with_children(children))
    return replace(function, body=current)


def duplicate(stmt: Stmt, names: Mapping[str, str]) -> Block:
    """Return a renamed copy that shares no statement with the original, as they go by identity."""
    return transform(renamed_in(stmt, names), replace)


def nested(loops: Sequence[For], body: Block) -> Block:
    """Put loops directly inside one another, around a body."""
    for loop in reversed(loops):
        body = block(replace(loop, body=body))
    return body


def statements_before(path: Path) -> Sequence[Stmt]:
    """Return the statements that come before the last one of a path, in its block."""
    siblings = path[-2].stmts if isinstance(path[-2], Block) else (path[-1],)
    return siblings[: [each is path[-1] for each in siblings].index(True)]


def redirected(stmt: Stmt, buffer: Expr, place: Callable[[tuple[Expr, ...]], Expr]) -> Block:
    """Send every load and store of a buffer to the element that `place` gives for its indices."""

    def moved(node: Expr) -> Expr:
        return place(node.args[1:]) if node.op == "load" and node.args[0] is buffer else node

    return substitute_in(stmt, {}, moved)
