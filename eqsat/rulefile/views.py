"""The ways in which a pattern can see a node: as a head, and the terms under it.

Every node can be seen as its own operator. `exp(A) * 2.0` is also "some elementwise function of one
tensor", a load with one real subscript is also a `take`, and a concatenation is one of two halves.
A head and its operands always decide the value, and `build` gives it back.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from eqsat.errors import Error
from eqsat.ir import ELEMENTWISE, Expr, as_expr, convert, make, tensors
from eqsat.ir.build import check_arity
from eqsat.ir.operators import COMMUTATIVE
from eqsat.rulefile.attributes import take

ANY_FUNCTION = "elementwise"
MIRRORED = {"gt": "lt", "ge": "le"}
NAMED_BY_ATTRIBUTE = ("reduce", "scan", "call")  # by their combiner or their function


class Head(NamedTuple):
    """A node without its operands."""

    op: str
    attrs: tuple[Any, ...]

    def kind(self, arity: int) -> Hashable:
        """Return what a pattern asks for by name, which leaves out axes and shapes."""
        return (self.op, self.attrs[:1] if self.op in NAMED_BY_ATTRIBUTE else (), arity)


class Elementwise(NamedTuple):
    """An elementwise operator with its scalar operands. None marks the place of each tensor."""

    head: Head
    operands: tuple[Expr | None, ...]
    dtypes: tuple[Any, ...]

    @classmethod
    def of(cls, node: Expr) -> "Elementwise":
        operands = tuple(None if arg.shape else arg for arg in node.args)
        dtypes = tuple(arg.dtype for arg in node.args if arg.shape)
        return cls(Head(node.op, node.attrs), operands, dtypes)

    def __call__(self, *operands: Any) -> Expr:
        check_arity("this function", len(self.dtypes), len(operands))
        given = map(_as_operand, operands, self.dtypes)
        return build(self.head, [next(given) if x is None else x for x in self.operands])

    def __str__(self) -> str:
        shown = ", ".join("_" if each is None else str(each) for each in self.operands)
        return f"{self.head.op}({shown})"


def _as_operand(value: Any, dtype: Any) -> Expr:
    operand = as_expr(value)
    return convert(operand, dtype) if operand.weak and operand.op == "const" else operand


View = tuple[Head, Sequence[Expr]]


def views(node: Expr) -> Iterator[View]:
    op, args = node.op, node.args
    if op == "concatenate":
        if len(args) > 1:
            halves = args[: len(args) // 2], args[len(args) // 2 :]
            yield Head(op, node.attrs), [node.with_args(h) if h[1:] else h[0] for h in halves]
        return
    yield (Head(MIRRORED[op], ()), args[::-1]) if op in MIRRORED else (Head(op, node.attrs), args)
    if op in COMMUTATIVE:
        yield Head(op, node.attrs), (args[1], args[0], *args[2:])
    if node.shape and (op in ELEMENTWISE or op == "call"):
        yield Head(ANY_FUNCTION, (Elementwise.of(node),)), [arg for arg in args if arg.shape]
    if op == "load":
        yield from _as_take(node)


def _as_take(load: Expr) -> Iterator[View]:
    source, *subscripts = load.args
    bare = [index.args[0] if index.op == "reshape" else index for index in subscripts]
    chosen = [k for k, size in enumerate(source.shape) if bare[k] is not tensors.ramp(0, 1, size)]
    if len(chosen) == 1:
        (axis,) = chosen
        for index in dict.fromkeys([bare[axis], subscripts[axis]]):
            try:
                if take(source, index, axis) is load:
                    yield Head("take", (axis,)), (source, index)
            except Error:
                continue  # The index is a literal that is out of range.


def build(head: Head, operands: Sequence[Expr]) -> Expr:
    if head.op == ANY_FUNCTION:
        return as_expr(head.attrs[0](*operands))
    if head.op == "take":
        return take(operands[0], operands[1], *head.attrs)
    return make(head.op, operands, head.attrs)
