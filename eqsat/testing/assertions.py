"""`assert_equivalent`, whose failure message is itself a test."""

import builtins
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from eqsat.api.arguments import Assumptions, Declarations, Rules
from eqsat.api.equivalence import ParsedClaim, Scope, Side
from eqsat.ir import DType, Expr, variables
from eqsat.ir.symbols import show_type
from eqsat.prove.claims import Tolerance
from eqsat.prove.inputs.layouts import Layout, layout_of
from eqsat.prove.sides import name_of
from eqsat.prove.verdicts import Verdict, show

_MAX_PASTED_ELEMENTS = 64


def assert_equivalent(
    a: Any,
    b: Any,
    *,
    vars: Declarations = None,
    assume: Assumptions = (),
    rules: Rules = (),
    rtol: float = 0.0,
    atol: float = 0.0,
    fastmath: bool = False,
    at: Mapping[Any, Any] | None = None,
) -> None:
    """Raise AssertionError if `eqsat.equivalent` refutes the sides. `at` is one input to try."""
    __tracebackhide__ = True
    question = ParsedClaim.read((a, b), Scope(vars, assume, rules), Tolerance(rtol, atol), fastmath)
    verdict = question.answer(at, wants_proof=False)
    if not verdict:
        raise AssertionError(f"{verdict}\n\n{_as_test(question, verdict)}")


def _as_test(question: ParsedClaim, verdict: Verdict) -> str:
    used = variables([*question.terms, *question.assumptions])
    has_function = callable(question.left) or callable(question.right)
    order = question.arguments if has_function else ()
    declared = {
        v.name: show_type(v) for v in (*order, *used.values()) if _needs_declaring(v, order)
    }
    options = {
        "vars": declared,
        "assume": [str(fact) for fact in question.assumptions],
        "rtol": float(question.tolerance.relative),
        "atol": float(question.tolerance.absolute),
        "fastmath": question.fastmath,
    }
    arguments = [_side(question.left, "left"), _side(question.right, "right")]
    arguments += [f"{name}={value!r}" for name, value in options.items() if value]
    sources = {name: _source(value) for name, value in (verdict.counterexample or {}).items()}
    pairs = ", ".join(f"{name!r}: {source}" for name, source in sources.items())
    if all(sources.values()):  # Without `at`, the same search runs again, with the same end.
        arguments.append(f"at={{{pairs}}}")
    uses_numpy = any(re.search(r"\bnp\.", argument) for argument in arguments)
    lines = ["def test_counterexample():", *["    import numpy as np"] * uses_numpy]
    lines += ["    from eqsat.testing import assert_equivalent", ""]
    lines += [
        "    assert_equivalent(",
        *(f"        {argument}," for argument in arguments),
        "    )",
    ]
    return "\n".join(lines)


def _needs_declaring(variable: Expr, arguments: tuple[Expr, ...]) -> bool:
    if arguments:  # whatever is declared may be passed to a function, so sizes stay implicit
        return variable in arguments
    return show_type(variable) != DType.INDEX


def _side(side: Side, placeholder: str) -> str:
    if isinstance(side, Expr):
        return repr(str(side))
    name = name_of(side)
    if getattr(np, name, None) is side:
        return f"np.{name}"
    # A bare `sum` or `abs` would be Python's own.
    is_own = name.isidentifier() and getattr(builtins, name, side) is side
    return name if is_own and hasattr(side, "__name__") else placeholder


def _source(value: Any) -> str | None:
    """Python for a value, with its shape and layout. None if that would be too long to paste."""
    layout = layout_of(value)
    if not np.shape(value) or (layout is Layout.C and 0 < value.size <= _MAX_PASTED_ELEMENTS):
        return _literal(value)
    dtype = "object" if value.dtype == object else repr(value.dtype.name)
    flat = value.ravel()
    keys = flat if flat.dtype == object else flat.view(f"u{flat.itemsize}")  # NaN equals itself.
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]])[: flat.size])
    if not value.size:
        return f"np.empty({value.shape}, {dtype})"
    if len(starts) > _MAX_PASTED_ELEMENTS:
        return None
    if value.size <= _MAX_PASTED_ELEMENTS:
        return layout.value.format(f"np.array({_literal(value)}, {dtype})")
    counts = np.diff(starts, append=flat.size).tolist()
    runs = f"np.array({_literal(flat[starts])}, {dtype}).repeat({counts})"
    return layout.value.format(runs + f".reshape({value.shape})" * (value.ndim > 1))


def _literal(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f"float('{value}')" if is_special else show(value)
