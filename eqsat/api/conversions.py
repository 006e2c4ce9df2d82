"""`from_sympy`, `to_sympy`, `to_c` and `to_numpy`. SymPy loads only when it is used."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from eqsat.api import parameter_order
from eqsat.api.arguments import Assumptions, Declarations, Rules, Term, read_arguments
from eqsat.errors import LimitError, MissingExtraError
from eqsat.interop import c
from eqsat.ir import Expr, declare, variables
from eqsat.locks import COMPILER_LOCK


def from_sympy(expr: Any, vars: Declarations = None) -> Expr:
    """Convert a SymPy expression. `vars` declares symbols, or their names, as for `parse`.

    Any other symbol is an index with the bounds that its sign assumptions give, or a float64 if it
    is assumed real and not an integer. Quotients under `floor`, `ceiling` and `Mod` stay exact.
    """
    with _using_sympy():
        from eqsat.interop import sympy_reader

        return sympy_reader.read(expr, vars)


def to_sympy(
    expr: Term,
    symbols: Iterable[Any] = (),
    *,
    vars: Declarations = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Convert a scalar index, bool or float expression to SymPy; floats become real numbers.

    A variable becomes the symbol of its name in `symbols`, or else a new one whose assumptions
    hold its type and the sign that its bounds give. `functions` replaces the SymPy functions that
    operators become, as in `{"floordiv": FloorDiv}`.
    """
    (term,) = read_arguments([expr], vars).terms
    with _using_sympy():
        from eqsat.interop import sympy_writer

        return sympy_writer.write(term, symbols, functions or {})


def to_c(expr: Term, *, vars: Declarations = None, assume: Assumptions = ()) -> str:
    """Return an index or bool expression as a C expression over `int64_t` variables.

    `//` and `%` become C's own operators where bounds or `assume` show that the operands' signs
    agree, and get a correction elsewhere. Every intermediate value must fit in 64 bits.
    """
    arguments = read_arguments([expr], vars, assume)
    return c.write(arguments.terms[0], arguments.assume)


def to_numpy(
    expr: Term | Sequence[Term],
    name: str = "g",
    *,
    vars: Declarations = None,
    assume: Assumptions = (),
    rules: Rules = (),
) -> str:
    """Return the text of a module whose function `name` computes `expr` with NumPy and SciPy.

    The parameters are the variables, less the sizes that shapes give. Those in `vars` come first,
    in that order, and the others are in the order of the function that they were traced from.
    `assume` may say that a matrix is triangular or definite. A list gives a tuple of results.
    """
    is_several = isinstance(expr, list | tuple)
    terms, facts, _, _ = read_arguments(
        expr if isinstance(expr, list | tuple) else [expr], vars, assume, rules
    )
    declared = declare(vars)
    rest = parameter_order.recall([x for key, x in variables(terms).items() if key not in declared])
    order = None if rest is None else [*declared, *rest]
    with COMPILER_LOCK:
        from eqsat.interop.numpy_source import module

    return module.write(terms if is_several else terms[0], name, order, facts)


@contextmanager
def _using_sympy() -> Iterator[None]:
    if importlib.util.find_spec("sympy") is None:
        raise MissingExtraError("this needs SymPy: install it, or eqsat's `sympy` extra")
    try:
        with COMPILER_LOCK:
            yield
    except RecursionError:
        raise LimitError("the expression nests too deeply for SymPy, which recurses") from None
