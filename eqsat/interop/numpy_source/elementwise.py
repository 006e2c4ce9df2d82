"""The forms of constants and of elementwise operators."""

import math
from collections.abc import Sequence

from eqsat.errors import MAX_DECIMAL_BITS
from eqsat.interop.numpy_source.forms import (
    Context,
    Form,
    Kind,
    Term,
    form,
    is_safe_in_python,
    listed,
    numpy_type,
    unit_axes,
    view,
)
from eqsat.interop.numpy_source.reductions import mean
from eqsat.ir import ELEMENTWISE, DType, Expr, const
from eqsat.ir.operators import COMPARISONS, CONVERSIONS, LAZY, SYMBOLS
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.tensors import reshape
from eqsat.ir.text.printer import shortest_float
from eqsat.ir.types import promote

_SYMBOLIC = {
    op: f"{{}} {symbol} {{}}" if ELEMENTWISE[op].arity == 2 else f"{symbol} {{}}"
    for op, symbol in SYMBOLS.items()
    if op in ELEMENTWISE
}
_ON_PYTHON_INTS = _SYMBOLIC | {
    "min": "min({}, {})", "fmin": "min({}, {})", "max": "max({}, {})", "fmax": "max({}, {})",
    "abs": "abs({})", "sign": "({0} > 0) - ({0} < 0)",
    "gcd": "math.gcd({}, {})", "lcm": "math.lcm({}, {})",
    "trunc_div": "{0} // {1} if ({0} < 0) == ({1} < 0) else -(-{0} // {1})",
    "trunc_mod": "{0} % abs({1}) if {0} >= 0 else -(-{0} % abs({1}))",
    "wrap_index": "range({1})[{0}]",
}  # fmt: skip
_BY_SCIPY = {
    "sigmoid": "scipy.special.expit({})", "lgamma": "scipy.special.gammaln({})",
    "erf": "scipy.special.erf({})", "erfc": "scipy.special.erfc({})",
}  # fmt: skip
# Any other operator is the function of its own name.
_ON_ARRAYS = _SYMBOLIC | _BY_SCIPY | {
    "and": "{} & {}", "or": "{} | {}", "not": "~{}", "wrap_index": "{} % {}",
    "min": "np.minimum({}, {})", "max": "np.maximum({}, {})",
    "trunc_div": "({0} - np.fmod({0}, {1})) // {1}", "trunc_mod": "np.fmod({}, {})",
    "round": "np.rint({})", "frac": "np.modf({})[0]", "rsqrt": "1 / np.sqrt({})",
}  # fmt: skip
_LARGEST_PLAIN_FLOAT = 2048  # Every float type holds the whole numbers up to this.


def literal(node: Expr) -> Form:
    value = node.value
    if not node.dtype.is_float:
        text = repr(value) if value.bit_length() <= MAX_DECIMAL_BITS else f"int('{value:x}', 16)"
    elif math.isfinite(value):
        text = shortest_float(node)
    else:
        text = "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return Form((text,), Kind.LITERAL)


def elementwise(context: Context, node: Expr) -> Form:
    if node.op in CONVERSIONS:
        return _conversion(context, node)
    if node.op in LAZY and not node.shape:
        template = "{1} if {0} else {2}" if node.op == "where" else _SYMBOLIC[node.op]
        return Form(form(template, *node.args).parts, test=node.args[0])
    if not node.shape and node.args[0].dtype in (DType.INDEX, DType.BOOL):
        return form(_ON_PYTHON_INTS[node.op], *node.args)
    if idiom := mean(context, node) or _outer(node) or _square(node):
        return idiom
    operands = _operands(context, node)
    if node.op not in _ON_ARRAYS:
        return form("np.{}({})", node.op, listed(operands))
    result = form(_ON_ARRAYS[node.op], *operands)
    is_widened = node.op in _BY_SCIPY and node.dtype is DType.FLOAT16
    return form("{}.astype(np.float16)", result) if is_widened else result


def _outer(node: Expr) -> Form | None:
    if node.op != "mul" or node.ndim != 2 or 1 in node.shape:
        return None
    for column, row in (node.args, node.args[::-1]):
        row = row.args[0] if unit_axes(row) == (0,) else row
        if unit_axes(column) == (1,) and column.ndim == 2 and row.shape == node.shape[1:]:
            return form("np.outer({}, {})", column.args[0], row)
    return None


def _square(node: Expr) -> Form | None:
    """On arrays, NumPy computes this power by one multiplication."""
    is_square = node.op == "mul" and node.args[0] is node.args[1] and node.shape
    return form("{} ** 2", node.args[0]) if is_square else None


def _operands(context: Context, node: Expr) -> list[Term]:
    """Leave out the broadcasts and conversions that NumPy makes by itself."""
    args = _unbroadcast(node)
    first = 1 if node.op == "where" else 0
    last = 1 if node.op == "ldexp" else len(args)
    needs_no_type = not node.shape and is_safe_in_python(node)
    needs_no_type |= args[first].dtype is DType.FLOAT64 and _takes_python_floats(node.op)
    peers = _with_one_typed(context, args[first:last], needs_no_type)
    return [*args[:first], *peers, *map(context.typed, args[last:])]


def _takes_python_floats(op: str) -> bool:
    return op not in _SYMBOLIC or op in COMPARISONS


def _unbroadcast(node: Expr) -> list[Expr]:
    args = list(node.args)
    for place, arg in enumerate(args):
        inner = arg.args[0] if arg.op == "broadcast_to" else arg
        for candidate in (_without_leading_axes(inner), inner):
            others = [*args[:place], candidate, *args[place + 1 :]]
            if broadcast_shapes(each.shape for each in others) == node.shape:
                args[place] = candidate
                break
    return args


def _without_leading_axes(node: Expr) -> Expr:
    added = unit_axes(node) or ()
    count = sum(axis == place for place, axis in enumerate(added))
    return reshape(node.args[0], node.shape[count:]) if count else node


def _with_one_typed(context: Context, peers: Sequence[Expr], needs_no_type: bool) -> list[Term]:
    """One operand must be a NumPy value of the shared dtype. The others then follow it."""
    typed = [place for place, peer in enumerate(peers) if not context.is_untyped(peer)]
    if not typed and needs_no_type:
        return list(peers)
    kept = min(typed or range(len(peers)), key=lambda k: _is_implied(context, peers[k]))
    return [
        context.typed(peer) if place == kept else _beside_a_typed_value(context, peer)
        for place, peer in enumerate(peers)
    ]


def _is_implied(context: Context, node: Expr) -> bool:
    """Whether NumPy would make this conversion of an operand, beside a value of its dtype."""
    if node.op not in ("cast", "narrow"):
        return node.op == "const"
    (source,) = node.args
    if source.dtype is DType.INDEX and not source.shape:
        return node.op == "narrow" or node.dtype.is_float
    if context.is_untyped(source) and source.dtype is not DType.BOOL:
        return False
    held, target = (DType(each.dtype.numpy.name) for each in (source, node))
    return promote(held, target) is target


def _beside_a_typed_value(context: Context, node: Expr) -> Expr:
    if node.op != "const":
        return node.args[0] if _is_implied(context, node) else node
    value = node.value
    is_plain = node.dtype.is_float and abs(value) <= _LARGEST_PLAIN_FLOAT and value % 1 == 0
    return const(int(value)) if is_plain and repr(value) != "-0.0" else node


def _conversion(context: Context, node: Expr) -> Form:
    (source,) = node.args
    target = numpy_type(node.dtype)
    if node.op == "bitcast":
        return view("{}.view({})", context.typed(source), target)
    if node.shape:
        is_held_so = source.dtype.numpy == node.dtype.numpy
        return view("{}", source) if is_held_so else form("{}.astype({})", source, target)
    if source.dtype is DType.INDEX and node.op == "cast" and node.dtype.is_integer:
        return form("np.uint64({} % 2**64).astype({})", source, target)  # A cast wraps.
    is_exact = source.dtype in (DType.INDEX, DType.BOOL, DType.FLOAT64)
    is_exact |= source.dtype.is_integer and not node.dtype.is_float
    value = source if is_exact else context.typed(source)
    if node.dtype in (DType.INDEX, DType.BOOL):
        return form("int({})" if node.dtype is DType.INDEX else "bool({})", value)
    if node.dtype.is_integer and source.dtype not in (DType.INDEX, DType.BOOL):
        return form("{}.astype({})", context.typed(source), target)
    return form("{}({})", target, value)
