"""`jit`'s `assume`: conditions on a function's parameters, which each trace reads anew.

Their types are known only then, since one function takes arrays of many dtypes and shapes.
"""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from eqsat.api.arguments import Assumptions, as_assumption, declared_functions, listed
from eqsat.api.assumptions import Assumption
from eqsat.arith import ContradictionError, Facts
from eqsat.errors import ArgumentError, ParseError
from eqsat.frontend.fallback import Fallback, Reason
from eqsat.frontend.tracing import KernelTerms
from eqsat.ir import Expr, as_condition, make, var
from eqsat.ir.symbols import FLOAT_LITERALS
from eqsat.ir.text.reader import Reader, read_text
from eqsat.ir.text.source import SourceText
from eqsat.ir.walk import links
from eqsat.rulefile import RuleSet

_PLACE = "<assumption>"


def as_texts(assume: Assumptions) -> list[str]:
    """An expression counts as its text, so only the names of its variables matter."""
    return [
        each if isinstance(each, str) else str(as_condition(each, "an assumption"))
        for each in listed(assume)
    ]


class ParameterAssumptions:
    """Those of one function. `names` are the parameters that they speak of."""

    def __init__(self, texts: Sequence[str], fallback: Fallback, rules: Sequence[RuleSet]) -> None:
        self._fallback, self._functions = fallback, declared_functions(rules) if texts else {}
        self._names_in = {text: self._checked_names(text) for text in texts}
        self.names = list(dict.fromkeys(n for names in self._names_in.values() for n in names))

    def about(self, terms: KernelTerms) -> list[Assumption]:
        """The assumptions of one trace. One on a parameter that is None, say, does not apply."""
        given = terms.arguments
        texts = [text for text, names in self._names_in.items() if given.keys() >= set(names)]
        # With numbers in their places, a contradiction would look like one call's mistake.
        unknowns = {
            name: var(name, each.dtype, terms.params[each].shape if each.shape else ())
            for name, each in given.items()
        }
        general = (self._read_or_warn(text, unknowns) for text in texts)
        _require_consistent([each for each in general if each is not None])
        found = []
        for text in texts:
            with suppress(ParseError):  # Two symbolic sizes may be equal in this call alone.
                found.append(Assumption(self._read(text, given), text))
        return found

    def _read(self, text: str, scope: Mapping[str, Expr]) -> Expr:
        return as_assumption(read_text(text, scope.__getitem__, self._functions, _PLACE))

    def _read_or_warn(self, text: str, scope: Mapping[str, Expr]) -> Expr | None:
        try:
            return self._read(text, scope)
        except ParseError as error:
            cause = f"the arguments do not suit the assumption `{text}`: {error.cause}"
            self._fallback.warn("is compiled without an assumption", Reason(cause))
            return None

    def _checked_names(self, text: str) -> list[str]:
        """Find all the mistakes that do not depend on types."""
        source = SourceText(text, _PLACE)
        reader, parameters = (
            Reader(source, var, self._functions),
            _parameters(self._fallback.function),
        )
        statements = source.parse()
        if not statements or not isinstance(statements[-1], ast.Expr):
            raise ArgumentError(f"the assumption `{text}` is not a condition; equality is `==`")
        defined, names = set(FLOAT_LITERALS), []
        for statement in statements:
            match statement:
                case ast.Expr(value) | ast.Assign([ast.Name()], value):
                    names += [each for each in reader.names_in(value) if each.id not in defined]
                    defined.update(target.id for target in getattr(statement, "targets", ()))
                case _:
                    raise source.error(statement, "expected an expression")
        for name in names:
            if name.id not in parameters:
                known = ", ".join(parameters) or "none"
                raise source.error(name, f"{name.id} is not a parameter; the function has {known}")
        return [name.id for name in names]


def _require_consistent(conditions: list[Expr]) -> None:
    """`Facts` itself refuses a contradiction among integers, but not one among floats."""
    parts = links("and", *conditions)
    for count, part in enumerate(parts, 1):
        is_all = part.op == "reduce" and part.attrs[0] == "and"
        facts = Facts(parts[: count - 1])
        for element in links("and", part.args[0] if is_all else part):
            if facts.holds(make("not", [element])):
                names = ", ".join(f"`{each}`" for each in parts[:count])
                raise ContradictionError(f"the assumptions contradict each other: {names}")


def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        every = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
