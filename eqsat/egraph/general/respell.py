"""Other spellings of a term, in case a user's pattern is written in one of them."""

from collections import Counter
from collections.abc import Iterator

from eqsat.egraph.general.regroup import joined, operands_of
from eqsat.ir import DType, Expr, const, fold, make


def respellings(node: Expr, fastmath: bool) -> Iterator[Expr]:
    """Yield terms that equal `node` in a ring or, under fastmath, among real numbers."""
    dtype = node.dtype
    if len(node.args) != 2 or dtype is DType.BOOL or (dtype.is_float and not fastmath):
        return
    if node.op in ("add", "sub"):
        yield from _collected(node)
    elif node.op == "truediv" and node.args[0].op == "mul" and node.args[0].dtype.is_float:
        (first, second), divisor = node.args[0].args, node.args[1]
        yield from (first * (second / divisor), second * (first / divisor))
    operand, number = node.args
    if operand.op == "const" and node.op in ("add", "mul"):
        operand, number = number, operand
    if number.op == "const":
        yield from _by_other_operator(node.op, operand, number)


def _collected(chain: Expr) -> Iterator[Expr]:
    """`a + b + a` is `a * 2 + b`."""
    counts = Counter(operands_of(chain))
    if max(counts.values()) > 1:
        scaled = [
            (sign, operand if count == 1 else make("mul", [operand, const(count, chain.dtype)]))
            for (sign, operand), count in counts.items()
        ]
        yield joined("add", scaled)


def _by_other_operator(op: str, operand: Expr, number: Expr) -> Iterator[Expr]:
    dtype, value = number.dtype, number.value
    if op in ("add", "sub"):
        negated = make("neg", [number])
        if (literal := fold(negated) if negated.args else negated) is not None:
            yield make("sub" if op == "add" else "add", [operand, literal])
    elif op == "mul" and value == 2:
        yield make("add", [operand, operand])
    if dtype.is_float:
        return
    if op == "mul" and value > 1 and value.bit_count() == 1:
        yield make("lshift", [operand, const(value.bit_length() - 1, dtype)])
    elif op == "lshift" and 0 < value < (dtype.bits - 1 if dtype.is_integer else 64):
        yield make("mul", [operand, const(1 << value, dtype)])
