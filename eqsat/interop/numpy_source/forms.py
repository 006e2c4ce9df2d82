"""A form is a piece of Python text with holes for its operands.

    form("np.maximum({}, {})", x, y)

In the source, an index is a Python int and a tensor of them is an int64 array. A scalar may be
*untyped*: held as Python's own number, which takes the dtype of an array beside it.
"""

from __future__ import annotations

import itertools
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, TypeAlias

from eqsat.ir import DType, Expr, Shape, postorder
from eqsat.ir.costs import untransposed
from eqsat.ir.properties import Properties

# On float64, Python's own operators give NumPy's values and never raise.
_PYTHON_ARITHMETIC = frozenset(["add", "sub", "mul", "neg"])


class Kind(Flag):
    PLAIN = 0
    VIEW = auto()  # It may share the memory of its first operand.
    BORROWED = auto()  # Its memory is not ours to write to, or to give to the caller.
    FALLIBLE = auto()
    UPDATE = auto()  # A statement that writes into a copy of its first operand.
    LITERAL = auto()  # It costs nothing, so it is never given a name.


@dataclass(frozen=True)
class Form:
    parts: tuple[str | Term, ...]
    kind: Kind = Kind.PLAIN
    test: Term | None = field(default=None, compare=False)
    """If the form is lazy, the one operand that is always evaluated."""
    stem: str = "t"
    """What its name starts with, if it gets one."""

    @property
    def operands(self) -> list[Term]:
        return [part for part in self.parts if not isinstance(part, str)]

    def marked(self, kind: Kind) -> Form:
        return Form(self.parts, self.kind | kind, self.test, self.stem)


Term: TypeAlias = Expr | Form
Piece: TypeAlias = list[str | Term]
"""Text with holes that need not be a whole expression, such as `i, :`."""


def piece(template: str, *values: Any) -> Piece:
    """Fill a template. A term becomes an operand, and a piece, a string or a number is text."""
    parts: Piece = []
    following = itertools.count()
    for text, slot, _, _ in string.Formatter().parse(template):
        parts.append(text)
        if slot is not None:
            value = values[int(slot) if slot else next(following)]
            is_term = isinstance(value, Expr | Form)
            parts += value if isinstance(value, list) else [value if is_term else str(value)]
    runs = itertools.groupby(parts, lambda part: isinstance(part, str))
    return [x for is_text, run in runs for x in (["".join(map(str, run))] if is_text else run)]


def form(template: str, *values: Any) -> Form:
    return Form(tuple(piece(template, *values)))


def view(template: str, *values: Any) -> Form:
    return form(template, *values).marked(Kind.VIEW)


def listed(values: Iterable[Any]) -> Piece:
    """Join values with commas."""
    items = list(values)
    return piece(", ".join(["{}"] * len(items)), *items)


def shape_argument(shape: Shape) -> Piece:
    return listed(shape) if len(shape) == 1 else piece("({})", listed(shape))


def numpy_type(dtype: DType) -> str:
    return "np.bool_" if dtype is DType.BOOL else f"np.{dtype.numpy.name}"


class Context:
    """What the spelling of one node needs to know about the whole."""

    def __init__(self, roots: Sequence[Expr], assume: Sequence[Expr]) -> None:
        nodes = postorder(roots)
        self._uses = Counter([*roots, *(x for n in nodes for x in dict.fromkeys(n.args))])
        self._untyped: set[Expr] = set()
        for node in nodes:
            if node.args and not node.shape and self._stays_untyped(node):
                self._untyped.add(node)
        self.solves = Counter(untransposed(n.args[0]) for n in nodes if n.op == "solve")
        self.exactly, self.over_reals = Properties(assume), Properties(assume, fastmath=True)

    def _stays_untyped(self, node: Expr) -> bool:
        if node.op == "where":
            return any(map(self.is_untyped, node.args[1:]))
        is_quotient = node.op == "truediv" and node.args[0].dtype is DType.INDEX
        return (is_quotient or is_safe_in_python(node)) and all(map(self.is_untyped, node.args))

    def is_untyped(self, node: Expr) -> bool:
        is_pythons = node.dtype in (DType.INDEX, DType.BOOL) or not node.args
        return not node.shape and (is_pythons or node in self._untyped)

    def typed(self, node: Expr) -> Term:
        """Return a node as a NumPy value of its dtype."""
        return form("{}({})", numpy_type(node.dtype), node) if self.is_untyped(node) else node

    def is_only(self, op: str, node: Expr) -> bool:
        """Whether a node has this operator and one user, whose form may therefore absorb it."""
        return node.op == op and self._uses[node] <= 1


def is_safe_in_python(node: Expr) -> bool:
    """Whether Python's floats give this node's value, where they might instead raise."""
    divisor = node.args[-1]
    by_literal = node.op == "truediv" and divisor.op == "const" and divisor.value != 0
    return node.dtype is DType.FLOAT64 and (node.op in _PYTHON_ARITHMETIC or by_literal)


def unit_axes(reshape: Expr) -> tuple[int, ...] | None:
    """Return the axes that a node adds, if it is a reshape that only adds axes of size 1."""
    if reshape.op != "reshape":
        return None
    remaining, added = list(reshape.args[0].shape), []
    for axis, size in enumerate(reshape.shape):
        if remaining and remaining[0] == size:
            del remaining[0]
        elif size == 1:
            added.append(axis)
        else:
            return None
    return None if remaining else tuple(added)
