"""Looks for a counterexample by running the reference interpreter on many inputs at once."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from eqsat.errors import DomainError, Error, EvaluationError
from eqsat.ir import DType, Expr, const, postorder, rewrite, var
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.prove import values
from eqsat.prove.claims import Claim
from eqsat.prove.definedness import TRUE, has_value, made_total
from eqsat.prove.rounding import differ_beyond_rounding
from eqsat.prove.values import Column, Inputs
from eqsat.prove.verdicts import Undefined, Verdict, refuted

Table = dict[Expr, Column]  # a column for each variable; a row is one input

_BATCH = 1 << 18
_FEWEST_SAMPLES = 64
_MAX_OPERATIONS = 3_000_000
_RANKED_ROWS = 200
_REPLAYED_ROWS = 40
_SHRINK_STEPS = 400
_SHRINK_OPERATIONS = 300_000
_LARGEST_COUNT = {"lshift": 300, "pow": 12}  # samples keep indices to a size that is quick


@dataclass(frozen=True)
class SearchResult:
    """How many inputs met the premises, and one on which the claim fails."""

    cases: int = 0
    failure: Inputs | None = None
    complete: bool = False


def sample(claim: Claim, count: int) -> SearchResult:
    """Try `count` inputs, or fewer for a very large term. They are the same on every run."""
    count = max(_FEWEST_SAMPLES, min(count, _MAX_OPERATIONS // len(postorder([claim.goal]))))
    for small_only in (False, True):
        try:
            return _test(claim, _random_table(claim, count, small_only))
        except Error:  # some index grew past what the interpreter will compute
            continue
    return SearchResult()


def witnesses(claim: Claim, count: int) -> list[Inputs]:
    """Some of `count` random inputs that meet the premises, simplest first."""
    try:
        table = _random_table(claim, count)
    except Error:
        return []
    rows = _rows(table)
    return _simplest_first(claim, table, range(0, rows, 1 + rows // _RANKED_ROWS))


def _random_table(claim: Claim, count: int, small_only: bool = False) -> Table:
    rng = np.random.default_rng(count)
    terms = [*claim.premises, claim.left, claim.right]
    hints = values.literals_in(terms)
    table = {
        variable: values.real_numbers(variable.dtype, rng, count, hints)
        if claim.real and variable.dtype.is_float
        else values.random_values(variable, rng, count, hints)
        for variable in claim.variables
    }
    if small_only:
        table = {variable: rows[: count // 2] for variable, rows in table.items()}
    for premise in dict.fromkeys([*_affordable(terms), *claim.premises]):
        table = _where(premise, table)
    return table


def exhaust(claim: Claim, limit: int) -> SearchResult:
    """Try every input, unless there are over `limit` of them.

    Variables join one at a time, and each premise prunes as soon as it can, so a strict guard on
    a literal brings a large domain within reach.
    """
    needed = [variable for premise in claim.premises for variable in premise.vars.values()]
    order = list(dict.fromkeys([*needed, *claim.variables]))
    if any(values.count_values(variable) > limit for variable in order):
        return SearchResult()
    table: Table = {}
    premises = list(claim.premises)
    try:
        for position, variable in enumerate(order):
            unpruned = order[position:] if not premises else [variable]
            if _rows(table) * math.prod(map(values.count_values, unpruned)) > limit:
                return SearchResult()
            if variable is order[-1]:
                break
            table = _product(table, variable, values.every_value(variable))
            while premises and all(v in table for v in premises[0].vars.values()):
                table = _where(premises.pop(0), table)
        return _test_in_batches(claim, premises, _batches(table, order[-1:]))
    except Error:
        return SearchResult()


def _batches(table: Table, last: list[Expr]) -> Iterator[Table]:
    if not last:
        yield table
        return
    column = values.every_value(last[0])
    step = max(1, _BATCH // len(column))
    for start in range(0, _rows(table), step):
        part = {variable: rows[start : start + step] for variable, rows in table.items()}
        yield _product(part, last[0], column)


def _test_in_batches(claim: Claim, premises: list[Expr], batches: Iterator[Table]) -> SearchResult:
    cases = 0
    for table in batches:
        for premise in premises:
            table = _where(premise, table)
        outcome = _test(claim, table)
        cases += outcome.cases
        if not outcome.complete:
            return SearchResult(cases, outcome.failure)
    return SearchResult(cases, complete=True)


def _rows(table: Table) -> int:
    return len(next(iter(table.values()))) if table else 1


def _product(table: Table, variable: Expr, column: Column) -> Table:
    repeated = {other: np.repeat(rows, len(column)) for other, rows in table.items()}
    return {**repeated, variable: np.tile(column, _rows(table))}


def _affordable(terms: list[Expr]) -> Iterator[Expr]:
    for node in postorder(terms):
        if node.op in _LARGEST_COUNT and node.dtype is DType.INDEX and node.args[1].op != "const":
            yield node.args[1] <= _LARGEST_COUNT[node.op]


def _on_columns(terms: list[Expr], table: Table) -> tuple[list[Expr], Inputs]:
    """The terms with a vector in place of each variable, and the values of those vectors."""
    columns = {v: var(v.name, v.dtype, (_rows(table),)) for v in table}
    total = rewrite(terms, lambda node: columns[node] if node.op == "var" else made_total(node))
    return total, {columns[variable]: rows for variable, rows in table.items()}


def _holds(condition: Expr, table: Table) -> Column:
    (truth,) = evaluate_bound(*_on_columns([condition], table))
    return np.broadcast_to(truth, _rows(table))


def _beyond_rounding(claim: Claim, table: Table) -> Column:
    """Say of each row whether the right side lacks a value or differs, whatever the rounding."""
    is_defined = has_value(claim.right, claim.flags, claim.real)
    (left, right, defined), inputs = _on_columns([claim.left, claim.right, is_defined], table)
    lacks_value = differ_beyond_rounding(defined, TRUE, inputs)
    return np.where(
        _holds(is_defined, table), differ_beyond_rounding(left, right, inputs), lacks_value
    )


def _where(condition: Expr, table: Table) -> Table:
    keep = _holds(condition, table)
    return {variable: rows[keep] for variable, rows in table.items()}


def _test(claim: Claim, table: Table) -> SearchResult:
    """`complete` says that every row passed."""
    failing = np.flatnonzero(~_holds(claim.goal, table))
    if claim.approximate and failing.size:
        failing = failing[_beyond_rounding(claim, {v: rows[failing] for v, rows in table.items()})]
    rows = _simplest_first(claim, table, failing)
    failure = next((inputs for inputs in rows[:_REPLAYED_ROWS] if fails_at(claim, inputs)), None)
    return SearchResult(_rows(table), failure, complete=not rows)


def _simplest_first(claim: Claim, table: Table, rows: Iterable[int]) -> list[Inputs]:
    inputs = [
        {variable: as_value(table[variable][row], variable.dtype) for variable in claim.variables}
        for row in islice(rows, _RANKED_ROWS)
    ]
    return sorted(inputs, key=lambda row: sum(map(_complexity, row.values())))


def fails_at(claim: Claim, inputs: Inputs) -> bool:
    """Replay one input through the interpreter. No claim is refuted without this."""
    try:
        applies = all(evaluate_bound([premise], inputs)[0] for premise in claim.premises)
        if not applies or evaluate_bound([claim.goal], inputs)[0]:
            return False
        row = {v: values.as_column([value], v.dtype) for v, value in inputs.items()}
        return not claim.approximate or bool(_beyond_rounding(claim, row)[0])
    except Error:
        return False


def refutation(claim: Claim, failure: Inputs) -> Verdict:
    """Shrink a counterexample, and describe it in the rule's own names."""
    inputs = _shrink(claim, failure)
    undefined = [variable for variable, flag in claim.flags.items() if not inputs.get(flag, True)]
    shown = {
        claim.labels.get(variable, variable.name): Undefined() if variable in undefined else value
        for variable, value in inputs.items()
        if variable not in claim.flags.values()
    }
    return refuted(
        shown, *(_value(side, claim, inputs, undefined) for side in (claim.left, claim.right))
    )


def _value(term: Expr, claim: Claim, inputs: Inputs, undefined: list[Expr]) -> Any:
    failures = {variable: DomainError(f"it evaluates {variable}") for variable in undefined}
    try:
        (value,) = evaluate_bound([term], {**inputs, **failures})
    except EvaluationError as error:
        return Undefined(str(error))
    is_meaningful = evaluate_bound([has_value(term, claim.flags, claim.real)], inputs)[0]
    return value if is_meaningful else Undefined()


def _complexity(value: Any) -> float:
    """Roughly how hard a value is to read and to work with by hand."""
    if isinstance(value, bool | int | np.integer):
        return math.log2(1 + abs(int(value))) + 0.3 * (int(value) < 0)
    number = float(value)
    if not math.isfinite(number):
        return 6 + 0.3 * (number < 0)
    numerator, denominator = number.as_integer_ratio()
    return math.log2((1 + abs(numerator)) * denominator) + 0.3 * (math.copysign(1, number) < 0)


def _shrink(claim: Claim, inputs: Inputs) -> Inputs:
    steps = min(_SHRINK_STEPS, _SHRINK_OPERATIONS // len(postorder([claim.goal])))
    improved = True
    while improved:
        improved = False
        for variable in inputs:
            for candidate in simpler_values(
                variable, inputs[variable], variable in claim.flags.values()
            ):
                if (steps := steps - 1) < 0:
                    return inputs
                if fails_at(claim, {**inputs, variable: candidate}):
                    inputs, improved = {**inputs, variable: candidate}, True
                    break
    return inputs


def simpler_values(variable: Expr, value: Any, is_flag: bool = False) -> list[Any]:
    """Values to try in place of one in a counterexample, the simplest first."""
    dtype = variable.dtype
    if dtype is DType.BOOL:
        return [is_flag] if value != is_flag else []
    options: list[Any]
    if dtype.is_float:
        options = [
            *values.edge_values(dtype)[:12],
            *(float(f"{float(value):.{n}g}") for n in (1, 2, 3)),
        ]
        options += [float(f"{float(value) ** 0.5:.1g}")] if 4 < value < math.inf else []
    else:
        whole = int(value)
        steps = [whole >> shift for shift in (1, 2, 3, 5, 8)]
        options = [0, 1, -1, 2, -2, 3, -whole, *(whole - step for step in [*steps, 1, -1])]
        options = [option for option in options if values.into_bounds(option, variable) == option]
    candidates = [as_value(const(option, dtype).value, dtype) for option in options]
    return sorted((c for c in candidates if _complexity(c) < _complexity(value)), key=_complexity)
