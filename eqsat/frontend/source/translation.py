"""Translates a function, and all that it calls, into a module."""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, Place, Refusal, RunTimeRefusal
from eqsat.frontend.fallback import definition_of
from eqsat.frontend.source.boundary.arguments import Pattern
from eqsat.frontend.source.boundary.conversion import Converter, maker_of
from eqsat.frontend.source.boundary.copies import arrays_in
from eqsat.frontend.source.boundary.guards import Guard
from eqsat.frontend.source.boundary.parameters import Feeder, Parameters
from eqsat.frontend.source.builder.constants import UnforeseenValue
from eqsat.frontend.source.builder.frame import closed
from eqsat.frontend.source.builder.kinds import (
    NOTHING,
    Array,
    Kind,
    Number,
    Record,
    Union,
    join_all,
    within,
)
from eqsat.frontend.source.builder.layouts import layout
from eqsat.frontend.source.builder.program import Instance, Policy, Program
from eqsat.frontend.source.builder.storage import pack, start_counting_views, unpack
from eqsat.frontend.source.builder.values import NONE_VALUE, Value
from eqsat.frontend.source.builder.view_copies import Apart, check_view_copies, stale_copy
from eqsat.frontend.source.errors import (
    NeedsStaticSizes,
    PathEnds,
    ScriptError,
    ScriptLimitError,
    TooLarge,
    Unsupported,
)
from eqsat.frontend.source.language.statements import RETURNED, FunctionFrame
from eqsat.frontend.source.syntax.liveness import names_read
from eqsat.frontend.source.table import NotHandled
from eqsat.ir import Expr
from eqsat.ir.names import label
from eqsat.ir.statements import Function, Module, Raise, Return, walk
from eqsat.lazy import cached_property
from eqsat.passes.call_graph import without_unreachable
from eqsat.passes.naming import with_plain_names

MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class Translation:
    """A module, and what it takes to call its entry in place of the Python function."""

    module: Module
    guards: tuple[Guard, ...]
    feeders: tuple[Feeder, ...]
    captured: tuple[Any, ...]
    functions: tuple[FunctionType, ...]
    result: Kind
    apart: Apart
    outside_lists: tuple[list[Any], ...]
    place: Place
    reads_dtype: Place | None
    callbacks_in_loops: dict[Place, str]
    line_cell: Any
    """In a translation that marks its lines, the captured array that has a position in `lines`."""
    lines: tuple[Place, ...]

    def call(self, entry: Callable[..., Any], values: Sequence[Any]) -> Any:
        """Call the module's entry, compiled or interpreted, with the values of the parameters."""
        converter = Converter(self.functions)
        parts = self.parts_for(values, converter)
        self._check_sharing(parts, converter)
        try:
            returned = entry(*parts)
        except BaseException as error:
            if not isinstance(error, Refusal):
                converter.write_back()
            raise
        converter.write_back()
        return self._result_from(returned, converter)

    def parts_for(self, values: Sequence[Any], converter: Converter | None = None) -> list[Any]:
        converter = converter or Converter(self.functions)
        pairs = zip(self.feeders, values, strict=True)
        return [*(part for feed, value in pairs for part in feed(value, converter)), *self.captured]

    def _check_sharing(self, parts: Sequence[Any], converter: Converter) -> None:
        for pair, place in self.apart.items():
            sources, written = (arrays_in(parts[position]) for position in pair)
            if any(np.may_share_memory(a, b) for a in sources for b in written):
                raise RunTimeRefusal(stale_copy(place).cause, place)
        if any(map(converter.changes, self.outside_lists)):
            cause = "this function changes a list that it also reads as a global or a default"
            raise RunTimeRefusal(cause, self.place)

    @property
    def result_reader(self) -> Callable[[Any], Any]:
        """What makes the result of what the entry returned, in a call that was given no lists."""
        if isinstance(self.result, Number):
            return maker_of(self.result)
        if isinstance(self.result, Array) and self.result.origin and self.result.writable:
            return np.ndarray.view
        items = (
            self.result.items
            if isinstance(self.result, Record) and self.result.form is tuple
            else ()
        )
        makers = [maker_of(item) for item in items if isinstance(item, Number)]
        if items and len(makers) == len(items):
            return lambda returned: tuple(map(operator.call, makers, returned))
        return lambda returned: self._result_from(returned, Converter(self.functions))

    def _result_from(self, returned: Any, converter: Converter) -> Any:
        return converter.from_parts(self.result, returned if self._has_parts else [returned])

    @cached_property
    def _has_parts(self) -> bool:
        return len(layout(self.result)) > 1


def translate(
    function: FunctionType,
    arguments: Mapping[str, Hashable],
    defaults: Mapping[str, Any],
    pattern: Pattern,
    optimise: Callable[[Module], Module],
    policy: Policy,
    *,
    marks_lines: bool = False,
) -> Translation:
    """Translate for described arguments. `optimise` finds the values that have to be constants."""
    program = Program(_translate_instance, policy)
    program.has_symbolic_sizes = not all(isinstance(size, int) for size in pattern)
    program.line_cell = np.zeros(1, np.int64) if marks_lines else None
    whole_lists: set[Hashable] = set()
    place = definition_of(function)
    for _ in range(MAX_ATTEMPTS):
        program.start_attempt()
        try:
            translation = _attempt(program, function, arguments, defaults, pattern, whole_lists)
        except RecursionError:  # in the analysis of its syntax
            raise ScriptLimitError(
                f"the code of {function.__name__} nests too deeply", place
            ) from None
        except ScriptError:
            if program.progress.changed:
                continue
            raise
        if not program.progress.changed and not _learn_constants(program, translation, optimise):
            program.outside.check_lists_unchanged()
            return translation
    raise ScriptLimitError(f"the types here still change after {MAX_ATTEMPTS} rounds", place)


@contextmanager
def _frame_of(program: Program, instance: Instance) -> Iterator[FunctionFrame]:
    frame = FunctionFrame(program, instance.definition, instance.key)
    program.frames.append(frame)
    try:
        yield frame
    except TooLarge as excess:
        raise ScriptLimitError(str(excess), frame.place) from None
    except RecursionError:
        if len(program.frames) > 1:  # the stack has no room here
            raise
        raise ScriptLimitError(
            "this code, or what it calls, nests too deeply", frame.place
        ) from None
    except (Unsupported, NotHandled, ArgumentError) as refusal:
        raise ScriptError(str(refusal), frame.place) from None
    finally:
        program.frames.pop()


def _attempt(
    program: Program,
    function: FunctionType,
    arguments: Mapping[str, Hashable],
    defaults: Mapping[str, Any],
    pattern: Pattern,
    whole_lists: set[Hashable],
) -> Translation:
    definition = program.definition(function)
    program.outside.watch_function(function)
    entry = Instance(program.names.fresh(label(definition.name)), definition, (), "entry")
    with _frame_of(program, entry) as frame:
        if (rest := definition.tree.args.kwarg) and (
            rest.arg in arguments or any(rest.arg in names_read(each) for each in definition.body)
        ):
            raise Unsupported(f"**{rest.arg} is a dict, which is not supported")
        parameters, feeders = Parameters(frame, pattern, whole_lists), []
        for name, description in arguments.items():
            frame.variables[name], feeder = parameters.declare(name, description)
            feeders.append(feeder)
        frame.captured = [parameters.capture(each) for each in program.outside.captured]
        frame.variables |= {
            name: program.outside.constant(value) for name, value in defaults.items()
        }
        entry.kinds = tuple(frame.variables[name].kind for name in definition.parameters)
        if program.counts_views:
            start_counting_views(frame)
        _translate_body(frame, entry)
        for kind in (kind for kind in parameters.lists if kind.site.root.written):
            frame.check_leaving(kind.item)
    if not program.counts_views and sum(map(_views_in, [entry.result, *parameters.lists])) > 1:
        program.counts_views = program.progress.changed = True
    for description, kind in parameters.spread.items():
        if kind.site.root.written or kind in within(entry.result):
            whole_lists.add(description)
            program.progress.changed = True
    main = Function(entry.name, tuple(parameters.params), closed(frame.code), parameters.layouts)
    others = [each.function for each in program.instances.values() if each.function]
    apart = {} if program.progress.changed else _kept_apart(program, entry, [*others[::-1], main])
    module = without_unreachable(Module((main, *others)))
    return Translation(
        module if program.progress.changed else with_plain_names(module),
        tuple(program.outside.guards.values()),
        tuple(feeders),
        tuple(program.outside.captured),
        tuple(program.outside.functions),
        entry.result,
        apart,
        tuple(each for each, _ in program.outside.lists.values()),
        definition.place(definition.tree),
        program.reads_dtype,
        program.callbacks_in_loops,
        program.line_cell,
        tuple(program.lines),
    )


def _views_in(kind: Kind) -> int:
    """Count the views that a value may hold. A list stands for two of its elements."""
    if isinstance(kind, Record):
        return sum(map(_views_in, kind.items))
    if isinstance(kind, Union):
        return max(map(_views_in, kind.options), default=0)
    has_view = any(isinstance(each, Array) and each.origin != 0 for each in within(kind))
    return has_view * (1 if isinstance(kind, Array) else 2)


def _kept_apart(program: Program, entry: Instance, functions: Sequence[Function]) -> Apart:
    made = {each.name: each.view_copies for each in (entry, *program.instances.values())}
    try:
        return check_view_copies(functions, made)
    except ScriptError as error:
        # With the sizes known, NumPy may turn out to make a copy too.
        raise (
            NeedsStaticSizes(error.cause, error.place) if program.has_symbolic_sizes else error
        ) from None


def _translate_instance(
    program: Program, instance: Instance, names: Sequence[str], caller_place: Place | None
) -> None:
    params: list[Expr] = []

    def parameter(name: str, kind: Kind) -> Value:
        parts = [frame.fresh(name, type) for type in layout(kind)]
        params.extend(parts)
        return unpack(frame, kind, parts, name)

    outside = [each.kind for each in program.frames[-1].captured]
    with _frame_of(program, instance) as frame:
        frame.caller_place = caller_place
        frame.variables = {n: parameter(n, k) for n, k in zip(names, instance.kinds, strict=True)}
        frame.captured = [parameter("captured", kind) for kind in outside]
        assumed = instance.result
        _translate_body(frame, instance)
    program.results[instance.key] = instance.result if instance.is_recursive else NOTHING
    program.progress.changed |= instance.is_recursive and instance.result != assumed
    instance.function = Function(instance.name, tuple(params), closed(frame.code), private=True)


def _translate_body(frame: FunctionFrame, instance: Instance) -> None:
    frame.program.active.append(instance)
    try:
        frame.run(instance.definition.body)
        frame.leave(NONE_VALUE)
    except PathEnds as ending:
        frame.end_path(ending)
    frame.program.active.pop()
    instance.view_copies, instance.callbacks = frame.view_copies, frame.callbacks
    values = [exit.variables[RETURNED] for exit in frame.returns]
    instance.result = join_all([instance.result, *(value.kind for value in values)])
    for exit, value in zip(frame.returns, values, strict=True):
        with frame.inside(exit.code):
            frame.emit(Return(tuple(pack(frame, value, instance.result))))


def _learn_constants(
    program: Program, translation: Translation, optimise: Callable[[Module], Module]
) -> bool:
    """Read the passes' answers to the translator's questions. Return whether any is new."""
    if not program.questions:
        return False
    questions = list(program.questions.values())
    functions = optimise(translation.module).functions
    stmts = (stmt for function in functions for stmt in walk(function.body))
    asked = [s for s in stmts if isinstance(s, Raise) and s.exception is UnforeseenValue]
    learnt = False
    for stmt in sorted(asked, key=lambda stmt: stmt.values[0].op != "const"):
        question, value = questions[int(stmt.message.partition(":")[0])], stmt.values[0]
        if value.op != "const" and not learnt:
            raise NeedsStaticSizes(" ".join(question.complaint.split()), question.place)
        if value.op == "const" and value.value not in question.answers:
            question.answers.append(value.value)
            learnt = True
    return learnt
