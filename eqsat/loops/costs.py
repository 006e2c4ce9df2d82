"""Rough costs, which are all that lowering and scheduling need to choose between loop nests."""

import math
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from eqsat.ir import DType, Expr, Size, postorder
from eqsat.ir.interpreter.elementwise import ON_INDEX
from eqsat.ir.operators import OPERATORS
from eqsat.ir.views import VIEW_OPERATORS

# A size becomes symbolic because it varies, and only the large calls take long enough to matter.
NOMINAL_SIZE = 1 << 16
# Many symbolic axes must not give a count that overflows the floats of a cost.
MAX_NOMINAL_COUNT = 1 << 256

# Neighbouring tiles of a stencil both compute the rows between them: at most this many.
MAX_HALO = 8

# The schedule and the back end have to agree on these two.
MAX_LANES = 256
# Up to this stride, reading everything and shuffling beats reading lane by lane.
WIDEST_SHUFFLED_STRIDE = 4

VIEWS = frozenset([*VIEW_OPERATORS, "broadcast_to"])

_ON_SIZES = frozenset(["add", "sub", "neg", "mul", "min", "max"])

_nominal_sizes: WeakKeyDictionary[Expr, int] = WeakKeyDictionary()


def operator_cost(node: Expr) -> int:
    """The cost of one element of a node, its operands aside, in additions."""
    if node.op == "pow" and node.args[1].op == "const" and node.args[1].value in range(17):
        return int(node.args[1].value).bit_length()
    return OPERATORS[node.op].loop_price


def nominal(size: Size) -> int:
    """The value of a size, or a guess at it. A size that varies is taken at its largest."""
    if isinstance(size, int):
        return size
    if size.op == "const":
        return int(size.value)
    if size not in _nominal_sizes:
        _nominal_sizes[size] = _guessed(size)
    return _nominal_sizes[size]


def _guessed(size: Expr) -> int:
    guesses: dict[Expr, int] = {}
    for node in postorder([size]):
        value = index_value(node, [guesses[arg] for arg in node.args])
        limit = node.bounds[1] if node.op == "var" else None
        guesses[node] = min(NOMINAL_SIZE, limit or NOMINAL_SIZE) if value is None else value
    return max(guesses[size], 1)


def nominal_count(shape: Iterable[Size]) -> int:
    return min(math.prod(map(nominal, shape)), MAX_NOMINAL_COUNT)


def index_value(node: Expr, operands: list[int]) -> int | None:
    """Apply an operator of sizes and subscripts to numbers. Any other gives None."""
    if node.dtype is not DType.INDEX:
        return None
    if node.op == "const":
        return int(node.value)
    is_defined = node.op in _ON_SIZES or (node.op in ("floordiv", "mod") and operands[1] != 0)
    return int(ON_INDEX[node.op](*operands)) if is_defined else None
