"""Traversals and rebuilds of expressions. None of them recurses on depth."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, postorder
from eqsat.ir.operators import LAZY, External
from eqsat.ir.promotion import as_expr, convert, result_dtype
from eqsat.ir.sizes import canonical
from eqsat.ir.symbols import normal_name, show_type, var

Row = tuple[str, tuple[int, ...], tuple[Any, ...]]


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


def taken_operand(op: str, args: Sequence[Expr]) -> Expr:
    """Return what `where`, `and` or `or` comes to when its first operand is a constant."""
    if op == "where":
        return args[1 if args[0].value else 2]
    return args[0] if args[0].value == (op == "or") else args[1]


def links(op: str, *chains: Expr) -> list[Expr]:
    """Return the distinct operands of nests of one operator, such as a, b and c of `a & b & c`."""
    return [node for node in postorder(chains, lambda node: node.op != op) if node.op != op]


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
    types = " and ".join(map(show_type, (one, other)))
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


class Substitution:
    """Replaces subterms all at once: `Substitution({i: j, j: i})(a[i] - j)` is `a[j] - i`.

    Each node is rebuilt once, however many of the roots hold it, and `improve` may then put another
    in its place. Symbolic sizes are substituted in unless `in_sizes` is false, so the buffer `a[n]`
    becomes `a[4]` with `n`. They are never improved, as sizes that are spelled alike must stay so.
    """

    def __init__(
        self,
        replacements: Mapping[Expr, Expr],
        improve: Callable[[Expr], Expr] | None = None,
        *,
        in_sizes: bool = True,
    ) -> None:
        self._replacements, self._improve, self._in_sizes = replacements, improve, in_sizes
        self._new: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        replacements, new = self._replacements, self._new
        if not (root.args or root.shape):
            return replacements.get(root, root)
        if root not in new:
            for node in postorder([root], stop=lambda node: node in new or node in replacements):
                if node in replacements:
                    new[node] = replacements[node]
                elif node not in new:
                    new[node] = self._rebuilt(node) if node.args or node.shape else node
        return new[root]

    def _rebuilt(self, node: Expr) -> Expr:
        args, attrs = tuple([self._new[arg] for arg in node.args]), node.attrs
        if self._in_sizes and (node.shape or node.op == "external"):
            attrs = map_sizes(attrs, self._size)
        if args != node.args or attrs != node.attrs:
            node = rebuild(node.op, args, attrs)
        return self._improve(node) if self._improve and node.args else node

    def _size(self, size: Expr) -> Any:
        return canonical(Substitution(self._replacements)(size))


def substitute(roots: Sequence[Expr], replacements: Mapping[Any, Any]) -> list[Expr]:
    """Apply a `Substitution` as users give one, with names for variables and Python's numbers."""
    named = variables(roots) if any(isinstance(key, str) for key in replacements) else {}
    olds = (named.get(normal_name(key)) if isinstance(key, str) else key for key in replacements)
    pairs = zip(olds, replacements.values(), strict=True)
    exact = {old: _stand_in(old, new) for old, new in pairs if isinstance(old, Expr)}
    return list(map(Substitution(exact), roots))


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
