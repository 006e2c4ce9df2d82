"""`parse` and `evaluate`."""

from collections.abc import Mapping
from typing import Any

from eqsat import ir
from eqsat.api.arguments import Declarations, Rules, Term, read_arguments
from eqsat.errors import ArgumentError
from eqsat.ir import Expr


def parse(text: str, vars: Declarations = None, *, rules: Rules = ()) -> Expr:
    """Read an expression. A name that `vars` does not declare is an unbounded index.

    A value in `vars` is a pair of bounds, a type as text such as "float32[n, 3]", or a variable.
    The text may call the functions that the files in `rules` declare.
    """
    if not isinstance(text, str):
        raise ArgumentError(f"parse takes the text of an expression, not {type(text).__name__}")
    return read_arguments([text], vars, rules=rules).terms[0]


def evaluate(
    expr: Term,
    values: Mapping[Any, Any] | None = None,
    *,
    vars: Declarations = None,
    rules: Rules = (),
) -> Any:
    """Return an expression's value, given those of its variables, by name or by variable.

    Text is read as by `parse`.
    """
    if not isinstance(values, Mapping | None):
        raise ArgumentError("values must map each variable, or its name, to a number or an array")
    (term,) = read_arguments([expr], vars, rules=rules).terms
    return ir.evaluate(term, values)
