"""The methods of `Expr` and `FunctionDef` that need the modules which build on those classes.

`x + 1` needs promotion, and promotion needs `Expr`. So the classes only declare such methods, and
importing this module, as the package does, attaches them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.expr import Expr
from eqsat.ir.indexing import getitem
from eqsat.ir.operators import FunctionDef
from eqsat.ir.promotion import apply, as_expr, call, width
from eqsat.ir.tensors import transpose
from eqsat.ir.text.printer import show
from eqsat.ir.text.reader import Functions, read_text
from eqsat.ir.walk import flatten, rewrite, substitute, unflatten, variables

_BINARY = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift",
    "bit_and", "bit_or", "bit_xor",
]  # fmt: skip
_UNREFLECTED = ["lt", "le", "gt", "ge", "neg", "abs", "invert"]


def _with_args(self: Expr, args: Iterable[Expr | float]) -> Expr:
    """Return the same operator on other operands."""
    if not self.args:
        return self
    return make(self.op, [a if isinstance(a, Expr) else as_expr(a) for a in args], self.attrs)


def _rewrite(self: Expr, function: Callable[[Expr], Any]) -> Expr:
    """Rebuild bottom-up, replacing each node by `function(node)`; None keeps the node."""
    return rewrite([self], function)[0]


def _substitute(self: Expr, replacements: Mapping[Any, Any]) -> Expr:
    """Replace subterms, or variables given by name, all at once."""
    if not isinstance(replacements, Mapping):
        raise TypeCheckError("substitute takes a mapping from subterms, or names, to terms")
    return substitute([self], replacements)[0]


def _expand(function: FunctionDef, args: Sequence[Expr]) -> Expr | None:
    """Return the definition on these operands, or None if there is none."""
    if function.body is None:
        return None
    scope = dict(zip(function.params, args, strict=True))
    known: Functions = {"width": width, **{each.name: each for each in function.known}}
    return read_text(function.body, scope.__getitem__, known, function.name)


def _operator(op: str) -> Callable[..., Expr]:
    return lambda *operands: apply(op, *operands)


def _reflected(op: str) -> Callable[..., Expr]:
    return lambda right, left: apply(op, left, right)


def _attach(owner: type, **methods: Any) -> None:
    for name, method in methods.items():
        setattr(owner, name, method)


_attach(
    Expr,
    vars=property(lambda self: variables([self]), doc="The variables by name, sizes included."),
    T=property(transpose),
    with_args=_with_args,
    rewrite=_rewrite,
    substitute=_substitute,
    __getitem__=getitem,
    __str__=show,
    __reduce__=lambda self: (unflatten, (flatten(self),)),
    **{f"__{op.removeprefix('bit_')}__": _operator(op) for op in (*_BINARY, *_UNREFLECTED)},
    **{f"__r{op.removeprefix('bit_')}__": _reflected(op) for op in _BINARY},
)
_attach(FunctionDef, __call__=call, expand=_expand)
