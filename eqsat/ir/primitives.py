"""The operations that a `Primitive` statement names: their types, and what they do to memory.

Positions in lists are trusted to be in range, as subscripts are.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from eqsat.errors import TypeCheckError
from eqsat.ir.expr import Expr
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type, type_of
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.types import DType
from eqsat.ir.views import is_view

Operands = Sequence[Expr]


class Effect(Enum):
    NONE = auto()
    READS_LIST = auto()
    WRITES_LIST = auto()
    WRITES_ARRAY = auto()
    MACHINE = auto()  # Works on addresses, so it exists only on the way to native code.


class Signature(NamedTuple):
    """`usage` is for people, and `suits` says whether operands and results follow it."""

    usage: str
    effect: Effect
    suits: Callable[[Operands, Operands], bool]


def _types(exprs: Operands) -> list[Type | None]:
    return [None if expr.shape else type_of(expr) for expr in exprs]


def _indices(exprs: Operands) -> bool:
    return all(each is DType.INDEX for each in _types(exprs))


def _on_list(operands: str, results: str) -> Callable[[Operands, Operands], bool]:
    """After the list, `i` is an index and `v` an element."""

    def suits(args: Operands, named: Operands) -> bool:
        kind = type_of(args[0])
        if not isinstance(kind, ListType):
            return False
        letters: dict[str, Type] = {"i": DType.INDEX, "v": kind.item}
        expected = [[letters[letter] for letter in part] for part in (operands, results)]
        return [_types(args[1:]), _types(named)] == expected

    return suits


def _list_new(args: Operands, results: Operands) -> bool:
    (kind,) = _types(results)
    return isinstance(kind, ListType) and all(each == kind.item for each in _types(args))


def _tuple_new(args: Operands, results: Operands) -> bool:
    (kind,) = _types(results)
    return isinstance(kind, TupleType) and list(kind.items) == _types(args)


def _tuple_get(args: Operands, results: Operands) -> bool:
    (kind, _), position = _types(args), args[1]
    if not (isinstance(kind, TupleType) and position.op == "const" and _indices([position])):
        return False
    return position.value >= 0 and _types(results) == [kind.items[position.value]]


def _refers_to(reference: Expr, view: Expr) -> bool:
    kind = type_of(reference)
    return isinstance(kind, ArrayType) and (kind.dtype, kind.ndim) == (view.dtype, view.ndim)


def _array_ref(args: Operands, results: Operands) -> bool:
    (view,), (reference,) = args, results
    return is_view(view) and _refers_to(reference, view)


def _array_step(args: Operands, results: Operands) -> bool:
    view, *window = args
    strided = ArrayType(view.dtype, view.ndim, dense=False)
    return is_view(view) and _types(window) == [DType.INDEX] * 3 and _types(results) == [strided]


def _array_open(args: Operands, results: Operands) -> bool:
    (reference,), (*sizes, buffer) = args, results
    return _refers_to(reference, buffer) and _types(sizes) == [DType.INDEX] * buffer.ndim


def _assign(args: Operands, results: Operands) -> bool:
    target, value = args
    fits = broadcast_shapes([target.shape, value.shape]) == target.shape
    return is_view(target) and target.dtype is value.dtype and fits and not results


def _of_array(result: Callable[[Expr], Type], count: int = 1) -> Callable[..., bool]:
    return lambda args, named: len(args) == count and _types(named) == [result(args[0])]


def _shape_type(array: Expr) -> Type:
    return TupleType((DType.INDEX,) * array.ndim)


_NONE, _READS, _WRITES = Effect.NONE, Effect.READS_LIST, Effect.WRITES_LIST

PRIMITIVES = {
    "shape_of": Signature("sizes = shape_of(array)", _NONE, _of_array(_shape_type)),
    "rank_of": Signature("n = rank_of(array)", _NONE, _of_array(lambda _: DType.INDEX)),
    "same_dtype": Signature("test = same_dtype(a, b)", _NONE, _of_array(lambda _: DType.BOOL, 2)),
    "undefined": Signature("x = undefined()", _NONE, lambda a, r: (len(a), len(r)) == (0, 1)),
    "tuple_new": Signature("t = tuple_new(item, ...)", _NONE, _tuple_new),
    "tuple_get": Signature("item = tuple_get(t, literal)", _NONE, _tuple_get),
    "list_new": Signature("l = list_new(item, ...)", _NONE, _list_new),
    "list_len": Signature("n = list_len(l)", _READS, _on_list("", "i")),
    "list_get": Signature("item = list_get(l, i)", _READS, _on_list("i", "v")),
    "list_set": Signature("list_set(l, i, item)", _WRITES, _on_list("iv", "")),
    "list_append": Signature("list_append(l, item)", _WRITES, _on_list("v", "")),
    "list_insert": Signature("list_insert(l, i, item)", _WRITES, _on_list("iv", "")),
    "list_delete": Signature("list_delete(l, i)", _WRITES, _on_list("i", "")),
    "array_ref": Signature("ref = array_ref(view)", _NONE, _array_ref),
    "array_step": Signature("ref = array_step(view, start, step, count)", _NONE, _array_step),
    "array_open": Signature("size, ..., buffer = array_open(ref)", _NONE, _array_open),
    "assign": Signature("assign(view, value)", Effect.WRITES_ARRAY, _assign),
    "view": Signature(
        "buffer = view(address, stride, ...)",
        Effect.MACHINE,
        lambda a, r: len(r) == 1 and _types(a) == [DType.INDEX] * (r[0].ndim + 1),
    ),
    "locate": Signature(
        "address, stride, ... = locate(buffer)",
        Effect.MACHINE,
        lambda a, r: len(a) == 1 and _types(r) == [DType.INDEX] * (a[0].ndim + 1),
    ),
    "reallocate": Signature(
        "address = reallocate(address, bytes)",
        Effect.MACHINE,
        lambda a, r: (len(a), len(r)) == (2, 1) and _indices([*a, *r]),
    ),
    "release": Signature(
        "release(address)", Effect.MACHINE, lambda a, r: _types(a) == [DType.INDEX] and not r
    ),
}


def check_primitive(name: str, args: Operands, results: Operands) -> None:
    if name not in PRIMITIVES:
        raise TypeCheckError(f"there is no primitive {name}")
    try:
        suits = PRIMITIVES[name].suits(args, results)
    except (ValueError, IndexError):  # too many or too few operands
        suits = False
    if not suits:
        raise TypeCheckError(f"the types do not suit `{PRIMITIVES[name].usage}`")
