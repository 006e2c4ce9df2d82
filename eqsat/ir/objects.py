"""The types of what a scripted function holds beside numbers: tuples, lists and array references.

A variable of such a type takes part in no operator. It is named, kept in a buffer of shape (),
passed to calls and primitives, and returned.
"""

from dataclasses import dataclass
from typing import TypeAlias

from eqsat.ir.expr import Expr
from eqsat.ir.types import DType


class ObjectType:
    """Stands where a variable has its dtype."""

    is_float = is_integer = is_signed = False


Type: TypeAlias = DType | ObjectType


@dataclass(frozen=True)
class TupleType(ObjectType):
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items)) or '()'}]"


@dataclass(frozen=True)
class ListType(ObjectType):
    """A reference to a growable list."""

    item: Type

    def __str__(self) -> str:
        return f"list[{self.item}]"


@dataclass(frozen=True)
class ArrayType(ObjectType):
    """A reference to an array, which keeps its memory alive. A dense one is in C order."""

    dtype: DType
    ndim: int
    dense: bool

    def __str__(self) -> str:
        return f"{'array' if self.dense else 'strided'}[{self.dtype}, {self.ndim}]"


def type_of(expr: Expr) -> Type:
    return expr.dtype


def is_object(expr: Expr) -> bool:
    return type(expr.dtype) is not DType
