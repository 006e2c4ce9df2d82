"""Traversals and rebuilds of expressions. None of them recurses on depth."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from eqsat import ir
from eqsat.errors import TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.expr import Expr
from eqsat.ir.leaves import const, normal_name, var
from eqsat.ir.operators import LAZY, External
from eqsat.ir.promotion import as_expr, convert, result_dtype
from eqsat.ir.sizes import canonical

Row = tuple[str, tuple[int, ...], tuple[Any, ...]]


def postorder(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """List each distinct node once, operands first and left to right.

    Nodes for which `stop` holds are listed, but not entered.
    """
    order: list[Expr] = []
    seen: set[int] = set()
    stack: list[tuple[Any, Iterator[Expr]]] = [(None, iter(list(roots)))]
    while stack:
        for node in stack[-1][1]:
            if id(node) in seen:
                continue
            seen.add(id(node))
            if node.args and not (stop and stop(node)):
                stack.append((node, iter(node.args)))
                break
            order.append(node)
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def postorder_through(
    roots: Iterable[Expr], operands: Callable[[Expr], Sequence[Expr]], known: Container[Expr] = ()
) -> list[Expr]:
    """Like `postorder`, but it follows only the given operands, and leaves out what is `known`."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(list(roots)))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and node not in known:
                seen.add(node)
                stack.append((node, iter(operands(node) if node.args else ())))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order


def always_evaluated(roots: Iterable[Expr]) -> list[Expr]:
    """List the nodes that have a value wherever the roots have one."""
    return postorder_through(roots, lambda node: node.args[:1] if node.op in LAZY else node.args)


def symbolic_sizes(node: Expr) -> list[Expr]:
    """Return the index expressions among a node's attributes, such as a variable's sizes."""
    found: list[Expr] = []
    map_sizes(node.attrs, found.append)
    return found


def map_sizes(attr: Any, function: Callable[[Expr], Any]) -> Any:
    if isinstance(attr, Expr):
        return function(attr)
    if isinstance(attr, External):
        return replace(attr, results=map_sizes(attr.results, function))
    return tuple([map_sizes(item, function) for item in attr]) if type(attr) is tuple else attr


def variables(roots: Iterable[Expr]) -> dict[str, Expr]:
    """Return the variables by name, in order of appearance, and then those only in sizes."""
    found: dict[str, Expr] = {}
    pending = list(roots)
    while pending:
        nodes, pending = postorder(pending), []
        for node in nodes:
            if node.op == "var" and found.setdefault(node.name, node) is not node:
                raise _namesakes(found[node.name], node)
            if node.shape or node.op == "external":
                pending += symbolic_sizes(node)
    return found


def _namesakes(one: Expr, other: Expr) -> TypeCheckError:
    types = " and ".join(map(ir.text.printer.show_type, (one, other)))
    return TypeCheckError(
        f"two variables named {one.name} differ in type or bounds: {types}. A variable keeps those "
        "that it was made with; assume= adds facts about it"
    )


def rewrite(roots: Sequence[Expr], function: Callable[[Expr], Any]) -> list[Expr]:
    """Rebuild bottom-up, replacing each node by `function(node)`; None keeps the node."""
    new: dict[Expr, Expr] = {}
    for node in postorder(roots):
        rebuilt = node.with_args([new[arg] for arg in node.args])
        result = function(rebuilt)
        new[node] = rebuilt if result is None else _stand_in(rebuilt, result)
    return [new[root] for root in roots]


def substitute(roots: Sequence[Expr], replacements: Mapping[Any, Any]) -> list[Expr]:
    """Replace subterms, or variables given by name, all at once and in symbolic sizes too."""
    if any(isinstance(key, str) for key in replacements):
        named = variables(roots)
        replacements = {
            named.get(normal_name(key)) if isinstance(key, str) else key: value
            for key, value in replacements.items()
        }

    def resize(size: Expr) -> Any:
        return canonical(substitute([size], replacements)[0])

    new: dict[Expr, Expr] = {}
    for node in postorder(roots, stop=replacements.__contains__):
        if node in replacements:
            new[node] = _stand_in(node, replacements[node])
        elif node.args or node.shape:
            attrs = map_sizes(node.attrs, resize) if node.shape else node.attrs
            new[node] = rebuild(node.op, [new[arg] for arg in node.args], attrs)
        else:
            new[node] = node
    return [new[root] for root in roots]


def _stand_in(old: Expr, replacement: Any) -> Expr:
    """Give a Python scalar the dtype of the node that it replaces, if promotion would."""
    new = as_expr(replacement)
    if new.dtype is not old.dtype and new.weak and result_dtype([old, new]) is old.dtype:
        return convert(new, old.dtype)
    return new


def rebuild(op: str, args: Sequence[Expr], attrs: tuple[Any, ...]) -> Expr:
    """Like `make`, for leaves too: `rebuild(e.op, e.args, e.attrs)` is `e`."""
    if op == "var":
        return var(*attrs)
    return const(*attrs) if op == "const" else make(op, args, attrs)


def flatten(root: Expr) -> list[Row]:
    """Return a row for each node, in which operands are the positions of earlier rows."""
    position = {node: number for number, node in enumerate(postorder([root]))}
    return [(node.op, tuple(position[arg] for arg in node.args), node.attrs) for node in position]


def unflatten(rows: Iterable[Row]) -> Expr:
    nodes: list[Expr] = []
    for op, operands, attrs in rows:
        nodes.append(rebuild(op, [nodes[number] for number in operands], attrs))
    return nodes[-1]
