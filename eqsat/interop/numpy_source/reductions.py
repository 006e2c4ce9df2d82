"""The forms of reductions and scans.

A sum of a product is written so that the product is never stored: `sum(A * B.T, axis=1)` becomes
`np.einsum('ij,ji->i', A, B)`.
"""

import string
from typing import NamedTuple

from eqsat.interop.numpy_source.forms import Context, Form, form, listed, numpy_type, unit_axes
from eqsat.ir import DType, Expr, const
from eqsat.ir.sizes import product, size_expr
from eqsat.ir.tensors import accumulator_dtype

_METHODS = {"add": "sum", "mul": "prod", "min": "min", "max": "max", "and": "all", "or": "any"}
_UFUNCS = {"min": "minimum", "max": "maximum", "and": "logical_and", "or": "logical_or"}
_LABELS = string.ascii_lowercase[8:]
_MAX_FACTORS = 3  # Past this, einsum has only a slow loop.
# `sum` adds in pairs and einsum does not, which float32 feels in a longer sum.
_LONGEST_IN_FLOAT32 = 256


def reduce(context: Context, node: Expr) -> Form:
    (operand,) = node.args
    is_sum = node.attrs[0] == "add" and _method_keeps_dtype(node)
    if contraction := _sum_of_product(context, node):
        return contraction
    if is_sum and operand.op == "diagonal" and operand.ndim == 1:
        return form("np.trace({})", operand.args[0])
    return _by_method(context, node, keeps_axes=False)


def with_kept_axes(context: Context, node: Expr) -> Form | None:
    """Return the form of a reshape that only puts back the axes of a reduction."""
    inner = node.args[0]
    if not _restores_axes(context, node) or _sum_of_product(context, inner):
        return None
    return _by_method(context, inner, keeps_axes=True)


def _restores_axes(context: Context, node: Expr) -> bool:
    if node.op != "reshape" or not context.is_only("reduce", inner := node.args[0]):
        return False
    sizes = enumerate(inner.args[0].shape)
    return node.shape == tuple(1 if axis in inner.attrs[1] else size for axis, size in sizes)


def mean(context: Context, node: Expr) -> Form | None:
    """Return the form of a sum that is divided by the number of its terms."""
    if node.op != "truediv" or node.dtype not in (DType.FLOAT32, DType.FLOAT64):
        return None
    total, divisor = node.args
    keeps_axes = context.is_only("reshape", total) and _restores_axes(context, total)
    total = total.args[0] if keeps_axes else total
    if not context.is_only("reduce", total) or total.attrs[0] != "add":
        return None
    count = size_expr(_count(total))
    is_count = divisor.op == "cast" and divisor.args[0] is count
    if count.op == "const":
        is_count = divisor is const(count.value, node.dtype)
    if not is_count or _sum_of_product(context, total) or total.args[0].op == "diagonal":
        return None
    return form("{}.mean({})", total.args[0], listed(_axis_options(total, keeps_axes)))


def _count(reduction: Expr) -> int | Expr:
    return product(reduction.args[0].shape[axis] for axis in reduction.attrs[1])


def _axis_options(reduction: Expr, keeps_axes: bool) -> list[object]:
    axes = reduction.attrs[1]
    named: list[object] = [axes[0] if len(axes) == 1 else axes] if reduction.shape else []
    return named + ["keepdims=True"] * keeps_axes


def _method_keeps_dtype(node: Expr) -> bool:
    is_extreme = node.attrs[0] in _UFUNCS
    return is_extreme or (accumulator_dtype(node.dtype) is node.dtype and node.dtype.bits > 16)


def _accumulated(context: Context, node: Expr) -> Expr:
    """Return the operand, less a conversion that `sum` and its like make by themselves."""
    (operand,) = node.args
    widens = node.attrs[0] not in _UFUNCS and context.is_only("cast", operand)
    is_implied = widens and accumulator_dtype(operand.args[0].dtype) is node.dtype
    return operand.args[0] if is_implied else operand


def _by_method(context: Context, node: Expr, keeps_axes: bool) -> Form:
    method, options = _METHODS[node.attrs[0]], _axis_options(node, keeps_axes)
    if not _method_keeps_dtype(node):
        options.append(f"dtype={'np.float32' if node.dtype.is_float else numpy_type(node.dtype)}")
    result = form("{}.{}({})", _accumulated(context, node), method, listed(options))
    is_widened = node.dtype.is_float and not _method_keeps_dtype(node)
    return form("{}.astype({})", result, numpy_type(node.dtype)) if is_widened else result


def scan(context: Context, node: Expr) -> Form:
    combiner, axis = node.attrs
    options = [axis] * (node.ndim > 1)
    if combiner in _UFUNCS:
        return form("np.{}.accumulate({})", _UFUNCS[combiner], listed([*node.args, *options]))
    options += [f"dtype={numpy_type(node.dtype)}"] * (accumulator_dtype(node.dtype) != node.dtype)
    return form("{}.cum{}({})", _accumulated(context, node), _METHODS[combiner], listed(options))


def position_of_extreme(context: Context, node: Expr) -> Form:
    return form("{}.{}({})", node.args[0], node.op, listed(node.attrs if node.shape else ()))


class _Factor(NamedTuple):
    term: Expr
    labels: str

    def is_consistent(self) -> bool:
        """einsum broadcasts between operands, but not along the diagonal of one."""
        return len(set(zip(self.labels, self.term.shape, strict=True))) == len(set(self.labels))


def _sum_of_product(context: Context, node: Expr) -> Form | None:
    (operand,) = node.args
    combiner, axes = node.attrs
    if combiner != "add" or operand.ndim > len(_LABELS) or not _is_accurate_in_einsum(node):
        return None
    labels = _LABELS[: operand.ndim]
    factors = _factors(context, operand, labels)
    is_covered = set(labels) == {label for factor in factors for label in factor.labels}
    if len(factors) < 2 or not is_covered or not all(each.is_consistent() for each in factors):
        return None
    output = "".join(label for axis, label in enumerate(labels) if axis not in axes)
    terms, inputs = [factor.term for factor in factors], [factor.labels for factor in factors]
    is_alike = len(terms) == 2 and inputs[0] == inputs[1] and terms[0].shape == terms[1].shape
    if is_alike and not output and terms[0].ndim == len(labels):
        return form("{} @ {}" if len(labels) == 1 else "np.vdot({}, {})", *terms)
    in_order = str.maketrans("".join(dict.fromkeys("".join(inputs))), labels)
    subscripts = f"'{','.join(inputs)}->{output}'".translate(in_order)
    return form("np.einsum({}, {})", subscripts, listed(terms))


def _is_accurate_in_einsum(reduction: Expr) -> bool:
    if reduction.dtype is not DType.FLOAT32:
        return reduction.dtype is not DType.FLOAT16
    count = _count(reduction)
    return isinstance(count, int) and count <= _LONGEST_IN_FLOAT32


def _factors(context: Context, term: Expr, labels: str) -> list[_Factor]:
    """Open the products that are as large as the whole. einsum multiplies from the left."""
    factors: list[_Factor] = []
    rest = _under_views(term, labels)
    while len(factors) + 1 < _MAX_FACTORS and len(set(rest.labels)) == len(labels):
        operands = _operands_of_product(context, rest.term)
        if not operands:
            break
        left, right = (_under_views(x, rest.labels[len(rest.labels) - x.ndim :]) for x in operands)
        is_right_nested = not _operands_of_product(context, left.term) and right.term.op == "mul"
        rest, last = (right, left) if is_right_nested else (left, right)
        factors.insert(0, last)
        if rest.term is last.term:
            break  # The base of a square is needed twice.
    return [rest, *factors]


def _operands_of_product(context: Context, term: Expr) -> tuple[Expr, ...]:
    if context.is_only("pow", term) and term.args[1].op == "const" and term.args[1].value == 2:
        return term.args[0], term.args[0]
    is_product = context.is_only("mul", term) and all(arg.shape for arg in term.args)
    return term.args if is_product else ()


def _under_views(term: Expr, labels: str) -> _Factor:
    """Return what a term is a view of, with the labels that its own axes then have."""
    while True:
        added = unit_axes(term)
        if term.op == "transpose":
            labels = "".join(labels[term.attrs[0].index(axis)] for axis in range(term.ndim))
        elif term.op == "diagonal":
            labels += labels[-1]
        elif added is not None and term.args[0].shape:
            labels = "".join(label for axis, label in enumerate(labels) if axis not in added)
        else:
            return _Factor(term, labels)
        (term,) = term.args
