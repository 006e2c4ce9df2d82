"""Branches, and the joining of the variables that they assign."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from eqsat.frontend.source.builder.frame import UNREACHABLE, Code, Frame, Variables
from eqsat.frontend.source.builder.kinds import UNBOUND, Kind, Number, Union, join_all, options_of
from eqsat.frontend.source.builder.layouts import carrier, layout
from eqsat.frontend.source.builder.storage import (
    has_tag,
    load_parts,
    new_cells,
    option_of,
    pack,
    select,
    store_parts,
    unpack,
)
from eqsat.frontend.source.builder.values import Value, cast_to, folded, number
from eqsat.frontend.source.errors import PathEnds, TooLarge
from eqsat.ir import Expr, make, substitute
from eqsat.ir.objects import is_object
from eqsat.ir.statements import Block, If

MAX_COMBINATIONS = 256
NO_VALUE = Value(UNBOUND)
_RESULT = "chosen value"  # no Python variable has this name


class _Arm(NamedTuple):
    code: Code
    variables: Variables | None  # None if control does not reach its end


def negated(condition: Expr) -> Expr:
    if condition.op == "const":
        return folded(make("not", [condition]))
    return condition.args[0] if condition.op == "not" else make("not", [condition])


def branch(
    frame: Frame,
    test: Value,
    then: Callable[[], object],
    otherwise: Callable[[], object],
    live: Collection[str] | None = None,
    implied: Mapping[Expr, Expr] = {},
) -> None:
    """Translate both arms, and join the variables that are `live` after them.

    Without `live` this is an expression: all variables are kept, and arms that only compute
    become a `where`. `implied` holds values that are known where the test is true.
    """
    if test.known is not None:
        # The other arm may not type for these arguments, so only its test is kept.
        if test.expr.op != "const":
            refuted = negated(test.expr) if test.known else test.expr
            frame.emit(If(refuted, Block((UNREACHABLE,))))
        (then if test.known else otherwise)()
        return
    entry = frame.variables
    arms = [_translated(frame, arm, entry) for arm in (then, otherwise)]
    frame.variables = entry
    if arms[0].variables is not None and arms[1].variables is not None:
        _join(frame, test.expr, arms, live, implied)
        return
    # What follows belongs to the arm that goes on, so that arm's names stay in scope.
    ends, goes_on = arms if arms[0].variables is None else arms[::-1]
    frame.emit(If(test.expr if ends is arms[0] else negated(test.expr), Block()), ends.code, [])
    frame.code += goes_on.code
    if goes_on.variables is None:
        raise PathEnds
    frame.variables = goes_on.variables


def _translated(frame: Frame, arm: Callable[[], object], entry: Variables) -> _Arm:
    code: Code = []
    frame.variables, node = dict(entry), frame.node
    with frame.inside(code):
        try:
            arm()
        except PathEnds as ending:
            frame.end_path(ending)
            frame.node = node
            return _Arm(code, None)
    return _Arm(code, frame.variables)


def _join(
    frame: Frame,
    condition: Expr,
    arms: list[_Arm],
    live: Collection[str] | None,
    implied: Mapping[Expr, Expr],
) -> None:
    ends = [arm.variables or {} for arm in arms]
    entry = frame.variables
    changed = _changed(entry, ends)
    frame.variables = dict(entry)
    for name in changed:
        frame.variables.pop(name, None)
    kinds: dict[str, Kind] = {
        name: join_all(end.get(name, NO_VALUE).kind for end in ends)
        for name in changed
        if live is None or name in live
    }
    packed = []
    for arm, end in zip(arms, ends, strict=True):
        with frame.inside(arm.code):
            packed.append({n: pack(frame, end.get(n, NO_VALUE), kind) for n, kind in kinds.items()})
    only_computes = live is None and not any(arm.code for arm in arms)
    if only_computes and not any(is_object(p) for parts in packed[0].values() for p in parts):
        for name, kind in kinds.items():
            pairs = zip(packed[0][name], packed[1][name], strict=True)
            parts = [_selected(condition, a, b, implied) for a, b in pairs]
            frame.variables[name] = unpack(frame, kind, parts)
        return
    stems = {name: frame.stem if name == _RESULT else name for name in kinds}
    cells = {
        name: new_cells(frame, stems[name], layout(kind), shared=name != _RESULT)
        for name, kind in kinds.items()
    }
    for arm, parts_of in zip(arms, packed, strict=True):
        with frame.inside(arm.code):
            for name in kinds:
                store_parts(frame, cells[name], parts_of[name])
    frame.emit(If(condition, Block()), arms[0].code, arms[1].code)
    for name, kind in kinds.items():
        frame.variables[name] = unpack(frame, kind, load_parts(frame, cells[name]), stems[name])


def _changed(entry: Variables, ends: Sequence[Variables]) -> list[str]:
    """List the variables that an arm assigns. Each join looks at all, so no Python code loops."""
    names = ends[0] | ends[1]
    differ = (map(operator.is_not, map(end.get, names), map(entry.get, names)) for end in ends)
    return list(compress(names, map(operator.or_, *differ)))


def _selected(condition: Expr, then: Expr, otherwise: Expr, implied: Mapping[Expr, Expr]) -> Expr:
    if implied and then is not otherwise:
        first, second = map(folded, substitute([then, otherwise], implied))
        if first is second:
            return otherwise
    return select(condition, then, otherwise)


def choose(
    frame: Frame,
    test: Value,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    implied: Mapping[Expr, Expr] = {},
) -> Value:
    """Return `then() if test else otherwise()`."""

    def keeping(arm: Callable[[], Value]) -> Callable[[], None]:
        def keep() -> None:
            value = arm()
            frame.variables[_RESULT] = value

        return keep

    branch(frame, test, keeping(then), keeping(otherwise), implied=implied)
    return frame.variables.pop(_RESULT)


def first_of(frame: Frame, cases: Sequence[tuple[Value, Callable[[], Value]]]) -> Value:
    """Return the value of the first case whose test holds. The last one's is taken to hold."""
    (test, case), *rest = cases
    return choose(frame, test, case, lambda: first_of(frame, rest)) if rest else case()


def for_each_option(frame: Frame, function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function to values that are not unions, by branching on the tags of any that are."""
    union = next((value for value in values if isinstance(value.kind, Union)), None)
    if union is None:
        return function(*values)
    assert isinstance(union.kind, Union)
    if math.prod(len(options_of(each.kind)) for each in dict.fromkeys(values)) > MAX_COMBINATIONS:
        raise TooLarge(f"the types of these operands vary in over {MAX_COMBINATIONS} combinations")
    options, has_carrier = union.kind.options, carrier(union.kind) is not None
    constants = {
        position: option.known
        for position, option in enumerate(options)
        if isinstance(option, Number) and option.known is not None and has_carrier
    }

    def with_option(position: int) -> Value:
        chosen, outer = option_of(frame, union, position), frame.choices
        frame.choices = (*outer, position)
        try:
            operands = [chosen if value is union else value for value in values]
            return for_each_option(frame, function, *operands)
        finally:
            frame.choices = outer

    def among(positions: list[int]) -> Value:
        first, *rest = positions
        if not rest:
            return with_option(first)
        # On a constant, the code for the other options often gives the same, and so serves all.
        implied = {}
        if first in constants:
            implied[union.parts[1]] = cast_to(constants[first], union.parts[1].dtype)
        test = number(has_tag(union, first))
        return choose(frame, test, lambda: with_option(first), lambda: among(rest), implied)

    return among(sorted(range(len(options)), key=lambda position: position not in constants))
