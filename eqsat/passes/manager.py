"""Runs pipelines of passes on modules."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO, TypeVar, cast

from eqsat.errors import ArgumentError, Error, LimitError
from eqsat.ir.statements import Function, Module
from eqsat.ir.verifier import verify
from eqsat.passes.call_graph import CallGraph
from eqsat.passes.naming import with_plain_names, with_unique_names
from eqsat.passes.pipeline import Pipeline, Step, parse_pipeline
from eqsat.passes.registry import FUNCTION_KINDS, PASSES, REPEAT, check_pipeline, options_of

MAX_REPEATS = 32

_Unit = TypeVar("_Unit", bound=Function | Module)
_Analysis = TypeVar("_Analysis")


class PassError(Error):
    """A pass that failed. The message leads from the outermost pass to the cause."""


@dataclass
class Timing:
    """The time in a pass, and in what it ran."""

    seconds: float = 0.0
    runs: int = 0
    nested: dict[str, "Timing"] = field(default_factory=dict)

    def lines(self, depth: int = 0) -> Iterator[str]:
        for name, each in self.nested.items():
            yield f"{each.seconds * 1000:10.2f} {each.runs:6}  {'  ' * depth}{name}"
            yield from each.lines(depth + 1)

    def __str__(self) -> str:
        return "\n".join([f"{'ms':>10} {'runs':>6}  pass", *self.lines()])


class PassManager:
    """`verify_each` checks the IR after every pass, and `print_after_all` is where to show it."""

    def __init__(self, *, verify_each: bool = False, print_after_all: TextIO | None = None) -> None:
        self._verify_each, self._log = verify_each, print_after_all
        self.timing = Timing()
        self._timings = [self.timing]
        self._analyses: dict[tuple[Hashable, int], tuple[object, Any]] = {}
        self._settled: dict[tuple[Step, str | None], object] = {}

    def run(self, pipeline: Pipeline | str, module: Module) -> Module:
        parsed = _as_pipeline(pipeline)
        check_pipeline(parsed)
        if not isinstance(module, Module):
            raise ArgumentError(f"a pipeline runs on a Module, not on a {type(module).__name__}")
        if not parsed.steps:
            return module
        try:
            unique = _with_unique_names(module)
            return with_plain_names(self.run_nested(parsed, unique, unique))
        except RecursionError:
            raise LimitError("the statements of the module nest too deeply") from None
        finally:
            self._analyses.clear()
            self._settled.clear()

    def analysis(self, kind: Callable[[_Unit], _Analysis], unit: _Unit) -> _Analysis:
        key = (kind, id(unit))
        if key not in self._analyses:
            self._analyses[key] = unit, kind(unit)  # holding the unit keeps its id its own
        result: _Analysis = self._analyses[key][1]
        return result

    def is_of_kind(self, function: Function, kind: str, module: Module) -> bool:
        if kind == "recursive":
            return function.name in self.analysis(CallGraph, module).recursive
        return kind == "func" or function.private == (kind == "private")

    def run_nested(self, pipeline: Pipeline, unit: _Unit, module: Module) -> _Unit:
        for step in pipeline.steps:
            unit = self._step(step, unit, unit if isinstance(unit, Module) else module)
        return unit

    def _step(self, step: Step, unit: _Unit, module: Module) -> _Unit:
        if step.name == REPEAT:
            with self._timed(step.name):
                return self._repeat(step.nested or Pipeline(), unit, module)
        if isinstance(unit, Module) and (step.nested or "module" not in PASSES[step.name].forms):
            functions = tuple(self._step(step, each, unit) for each in unit.functions)
            return cast(_Unit, self._kept_if_same(unit, Module(functions)))
        if step.name not in FUNCTION_KINDS:
            return self._pass(step, unit, module)
        assert isinstance(unit, Function) and step.nested is not None
        if not self.is_of_kind(unit, step.name, module):
            return unit
        with self._timed(step.name):
            return self.run_nested(step.nested, unit, module)

    def _repeat(self, pipeline: Pipeline, unit: _Unit, module: Module) -> _Unit:
        for _ in range(MAX_REPEATS):
            before = unit
            unit = self._kept_if_same(before, self.run_nested(pipeline, before, module))
            if unit is before:
                break
        return unit

    def _pass(self, step: Step, unit: _Unit, module: Module) -> _Unit:
        name = unit.name if isinstance(unit, Function) else None
        where = f"{step.name} on {name or 'the module'}"
        with self._timed(step.name):
            try:
                is_settled = self._settled.get((step, name)) is unit
                new = unit if is_settled else self._applied(step, unit, module)
            except RecursionError:
                raise
            except Exception as error:
                kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
                raise PassError(f"{where} failed: {kind}{error}") from error
        if self._log:
            shown = with_plain_names(Module(_functions_of(new)))
            print(f"# after {where}\n{shown}\n", file=self._log)
        return new

    def _applied(self, step: Step, unit: _Unit, module: Module) -> _Unit:
        entry, name = PASSES[step.name], unit.name if isinstance(unit, Function) else None
        context = Context(self, unit, module)
        new: _Unit = entry.forms["function" if name else "module"](
            unit, context, **options_of(step)
        )
        if not isinstance(new, type(unit)) or getattr(new, "name", None) != name:
            raise PassError(f"it must return a {type(unit).__name__}, and keep a function's name")
        if not entry.is_built_in:
            new = _with_unique_names(new)
        new = self._kept_if_same(unit, new)
        if entry.is_built_in and (new is unit or context.is_settled):
            self._settled[step, name] = new
        if self._verify_each and isinstance(new, Function):
            verify(Module(tuple(new if f.name == name else f for f in module.functions)))
        elif self._verify_each:
            verify(new)
        return new

    def _kept_if_same(self, old: _Unit, new: _Unit) -> _Unit:
        """What has not changed keeps its analyses, and what has loses them."""
        if new is old or new == old:
            return old
        for key in [key for key in self._analyses if key[1] == id(old)]:
            del self._analyses[key]
        return new

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        timing, start = self._timings[-1].nested.setdefault(name, Timing()), time.perf_counter()
        self._timings.append(timing)
        try:
            yield
        finally:
            self._timings.pop()
            timing.seconds += time.perf_counter() - start
            timing.runs += 1


def _functions_of(unit: Function | Module) -> tuple[Function, ...]:
    return unit.functions if isinstance(unit, Module) else (unit,)


def _as_pipeline(pipeline: Pipeline | str) -> Pipeline:
    return pipeline if isinstance(pipeline, Pipeline) else parse_pipeline(pipeline)


def _with_unique_names(unit: _Unit) -> _Unit:
    if isinstance(unit, Function):
        return cast(_Unit, with_unique_names(unit))
    assert isinstance(unit, Module)
    return cast(_Unit, Module(tuple(map(with_unique_names, unit.functions))))


class Context:
    """What a running pass may ask of the manager. Names are unique within each function.

    `run` and `analysis` are public. The rest serves the built-in passes.
    """

    def __init__(self, manager: PassManager, unit: Function | Module, module: Module) -> None:
        self._manager, self._unit, self._module = manager, unit, module
        self._functions = {function.name: function for function in _functions_of(unit)}
        self.is_settled = False
        """A pass sets this if running it again on its result would change nothing."""

    def analysis(self, kind: Callable[[Any], _Analysis]) -> _Analysis:
        """Return `kind(unit)` for the function or module that the pass got, computed only once."""
        return self._manager.analysis(kind, self._unit)

    def is_called(self, function: Function) -> bool:
        return function.name in self._manager.analysis(CallGraph, self._module).call_counts

    def is_of_kind(self, function: Function, kind: str) -> bool:
        return self._manager.is_of_kind(function, kind, self._module)

    def run(self, pipeline: Pipeline | str, target: _Unit) -> _Unit:
        """Run a pipeline on what the pass got, on a function in it, or on a new form of either."""
        parsed = _as_pipeline(pipeline)
        if isinstance(target, Module) and isinstance(self._unit, Function):
            raise PassError("a pass on a function cannot run a pipeline on a module")
        if isinstance(target, Function) and target.name not in self._functions:
            raise PassError(
                f"a pass runs pipelines only on what is under it, and not on {target.name}"
            )
        check_pipeline(parsed, "module" if isinstance(target, Module) else "function")
        is_own = target is self._unit or target is self._functions.get(getattr(target, "name", ""))
        unique = target if is_own else _with_unique_names(target)
        return self._manager.run_nested(parsed, unique, self._module)
