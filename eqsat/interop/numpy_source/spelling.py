"""Gives every node its form."""

from collections.abc import Callable, Sequence

from eqsat.errors import ArgumentError
from eqsat.interop.numpy_source import linalg, reductions, views
from eqsat.interop.numpy_source.elementwise import elementwise, literal
from eqsat.interop.numpy_source.externals import external
from eqsat.interop.numpy_source.forms import Context, Form, Kind, form
from eqsat.ir import ELEMENTWISE, DType, Expr, can_fail, cast, make, postorder, tensors
from eqsat.ir.walk import Substitution

FORMS: dict[str, Callable[[Context, Expr], Form]] = {
    **dict.fromkeys(ELEMENTWISE, elementwise),
    **dict.fromkeys(linalg.BY_TEMPLATE, linalg.by_template),
    **dict.fromkeys(["argmin", "argmax"], reductions.position_of_extreme),
    **dict.fromkeys(["tril", "triu"], linalg.triangle),
    "const": lambda context, node: literal(node),
    "reduce": reductions.reduce,
    "scan": reductions.scan,
    "reshape": views.reshape,
    "transpose": views.transpose,
    "broadcast_to": views.broadcast_to,
    "slice": views.strided_slice,
    "update_slice": views.update_slice,
    "concatenate": views.concatenate,
    "diagonal": views.diagonal,
    "ramp": views.ramp,
    "load": views.load,
    "diag": linalg.diag,
    "solve": linalg.solve,
    "external": external,
}


def spell(context: Context, node: Expr) -> Form:
    """Return the form of any node but a variable."""
    result = FORMS[node.op](context, node)
    if node.dtype is DType.INDEX and not node.shape and node.op not in (*ELEMENTWISE, "const"):
        result = form("int({})", result)
    # A symbolic size may turn out negative, or zero where a reduction needs an element.
    is_symbolic = any(isinstance(n, Expr) for each in (node, *node.args) for n in each.shape)
    return result.marked(Kind.FALLIBLE) if is_symbolic or can_fail(node) else result


def prepared(roots: Sequence[Expr]) -> list[Expr]:
    """Replace the operators that NumPy lacks, and drop the casts that only make a number strong."""
    terms = list(map(Substitution({}, _replacement, in_sizes=False), roots))
    if any(node.dtype is DType.BFLOAT16 for node in postorder(terms)):
        raise ArgumentError("to_numpy cannot write bfloat16, which NumPy lacks")
    return terms


def _replacement(node: Expr) -> Expr:
    first = node.args[0]
    match node.op:
        case "fma":
            return make("add", [make("mul", node.args[:2]), node.args[2]])
        case "cast" | "float" if first.dtype is node.dtype:
            return first
        case "float":
            return _replacement(cast(first, node.dtype))
        case "ramp":
            return _by_arange(node)
        case "call":
            return _expanded(node)
    return node


def _by_arange(ramp: Expr) -> Expr:
    base, stride = ramp.args
    if ramp.dtype is DType.INDEX and base.op == stride.op == "const" and stride.value:
        return ramp
    steps = cast(tensors.ramp(0, 1, ramp.shape[0]), ramp.dtype)
    if stride.op != "const" or stride.value != 1:
        return make("add", [base, make("mul", [stride, steps])])
    return steps if base.op == "const" and base.value == 0 else make("add", [base, steps])


def _expanded(call: Expr) -> Expr:
    """The operands have been prepared already, so the walk over the definition stops at them."""
    definition = call.attrs[0].expand(call.args)
    if definition is None:
        raise ArgumentError(f"to_numpy cannot write {call.attrs[0].name}, which is uninterpreted")
    kept = {arg: arg for arg in call.args}
    return tensors.broadcast_to(Substitution(kept, _replacement)(definition), call.shape)


def returned(context: Context, root: Expr) -> Expr | Form:
    """Return a result as `evaluate` holds it: a scalar index or bool is Python's own."""
    if root.dtype is DType.BOOL and not root.shape:
        nodes = postorder([root])
        is_pythons = all(x.weak and not x.shape and not x.dtype.is_float for x in nodes)
        return root if is_pythons else form("bool({})", root)
    return root if root.dtype is DType.INDEX else context.typed(root)
