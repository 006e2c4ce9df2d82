"""Reads a rule whose sizes, steps and offsets are all unknown.

A real match has numbers for some of those, so a few functions of the rule language insist on one,
or ask whether a size is 1. The versions here take a symbol, or raise `Undecided`.
"""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

from eqsat.errors import ShapeError
from eqsat.ir import DType, Expr, FunctionDef, Size, as_expr, convert, make, matrices, tensors
from eqsat.ir.expr import intern
from eqsat.ir.sizes import product
from eqsat.ir.symbols import as_shape, as_sizes
from eqsat.prove.tensor_proofs.terms import NoProof
from eqsat.rulefile import Rule
from eqsat.rulefile.attributes import MEASURES, plain
from eqsat.rulefile.reading import Reading, Text


class Undecided(Exception):
    """The reading depends on whether a size, the argument, is 1."""


class SymbolicReading(Reading):
    def unchecked_right(self) -> Expr:
        """Return the right side, before its shape is compared with that of the left."""
        return self._read(self._target)


def symbolic_text(rule: Rule, long: Container[Size]) -> Text:
    """`long` has the sizes that are taken not to be written as 1."""
    functions: dict[str, Any] = {
        "long": partial(_long, long),
        "find": _find,
        "reshape": _reshape,
        "update_slice": _update_slice,
        "tril": partial(_triangle, "tril"),
        "triu": partial(_triangle, "triu"),
    }
    return Text(rule.syntax, rule.domain, {**functions, **rule.functions})


def any_function(name: str, arity: int, dtype: DType) -> Callable[..., Expr]:
    """Return an elementwise function of which nothing is known."""
    function = FunctionDef(f"any {name}", tuple(f"x{k}" for k in range(arity)))

    def call(*operands: Any) -> Expr:
        terms = [as_expr(operand) for operand in operands]
        return make(
            "call", [convert(x, dtype) if x.op == "const" else x for x in terms], (function,)
        )

    return call


def _long(known: Container[Size], operand: Any) -> Any:
    is_tensor = isinstance(operand, Expr)
    for size in operand.shape if is_tensor else plain(operand):
        if isinstance(size, Expr) and size not in known:
            raise Undecided(size)
    return MEASURES["long"](operand)


def _find(items: Any, wanted: Any) -> Any:
    values = [plain(each) for each in (items, wanted)]
    if any(
        type(x) is not int for each in values for x in (each if type(each) is tuple else [each])
    ):
        raise NoProof  # Sizes that are written differently may be equal.
    return MEASURES["find"](items, wanted)


def _reshape(operand: Any, shape: Any) -> Expr:
    """An equation between two products cannot be solved, so it is left as an assumption."""
    try:
        return tensors.reshape(operand, shape)
    except ShapeError:
        if -1 in as_sizes(shape):
            raise NoProof from None
        tensor, sizes = as_expr(operand), as_shape(shape)
        counts = product(tensor.shape), product(sizes)
        if (
            1 in counts
            or all(isinstance(x, int) for x in counts)
            or any(
                isinstance(x, Expr) and x.op == "var" and x.name not in as_expr(y).vars
                for x, y in (counts, counts[::-1])
            )
        ):
            raise
        key = "reshape", (sizes,), id(tensor)
        return intern(key, (tensor,), (sizes,), tensor.dtype, sizes, weak=False)


def _update_slice(operand: Any, values: Any, starts: Any, steps: Any) -> Expr:
    attrs = as_sizes(starts), as_sizes(steps)
    return make("update_slice", [as_expr(operand), as_expr(values)], attrs)


def _triangle(op: str, operand: Any, k: Any = 0) -> Expr:
    return make(op, matrices.triangle(op, operand).args, (plain(k),))
