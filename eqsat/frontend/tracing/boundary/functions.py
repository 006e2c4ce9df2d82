"""Copies of the user's functions whose globals, closures and defaults are watched."""

import builtins
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary import libraries
from eqsat.frontend.tracing.boundary.admissions import Admissions
from eqsat.frontend.tracing.boundary.classify import is_pure
from eqsat.frontend.tracing.boundary.history import History
from eqsat.frontend.tracing.boundary.writes import DeferredWrite
from eqsat.frontend.tracing.bytecode import is_being_called, vocabulary
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.frontend.tracing.trace import refuse, refuse_state

# Python reads these from a function's globals without asking `__missing__`.
_MODULE_FACTS = ("__name__", "__package__", "__spec__")
_LABELS = ("__name__", "__qualname__", "__doc__")


def _arrays_match_sequences() -> bool:
    match np.empty(0):
        case []:
            return True
    return False


# What Python does for these never reaches a stand-in.
_UNSEEN = {"DELETE_GLOBAL": "deletes a global", "DELETE_DEREF": "deletes a variable of a closure"}
if _arrays_match_sequences():
    _UNSEEN["MATCH_SEQUENCE"] = "matches a sequence pattern, which an array may fit"


def observations_in(words: frozenset[str]) -> set[str]:
    """What code with these words may observe, although guards seldom have to cover it."""
    signs = {
        "identity": not words.isdisjoint(["IS_OP", "is_", "is_not", "deepcopy"])
        or words >= {"CONTAINS_OP", "nan"},
        "names": not words.isdisjoint(_LABELS),
        "missing attributes": not words.isdisjoint(["getattr", "hasattr"]),
    }
    return {observation for observation, is_seen in signs.items() if is_seen}


class Globals(dict[str, Any]):
    """A module's globals. It holds only what the traced code assigns, and asks for the rest."""

    def __init__(self, read: Callable[[str, FrameType], Any]) -> None:
        self._read = read

    def __missing__(self, name: str) -> Any:
        return self._read(name, sys._getframe(1))


class FunctionCopies:
    """The functions of one trace."""

    def __init__(self, watcher: Admissions, launcher: LauncherBuilder, history: History) -> None:
        self._watcher, self._launcher, self._history = watcher, launcher, history
        self._globals: dict[int, Globals] = {}
        self._read: dict[int, dict[str, Any]] = {}
        self.has_handlers = False
        """Whether any of the traced code has a `try` or a `with`."""

    def twin_of(self, function: FunctionType, source: Source) -> FunctionType:
        watcher, code, real_cells = self._watcher, function.__code__, function.__closure__ or ()
        self._launcher.require(
            "{0}.__code__ is {1} and {0}.__globals__ is {2}", source, code, function.__globals__
        )
        self._inspect(code)
        places = [
            self._launcher.derive(f"{{}}.__closure__[{k}]", source) for k in range(len(real_cells))
        ]
        is_new = [not watcher.knows(cell) for cell in real_cells]
        cells = tuple(
            watcher.remember(cell, CellType(), place) if new else watcher.admit(cell, place, "")
            for cell, place, new in zip(real_cells, places, is_new, strict=True)
        )
        twin = FunctionType(code, self._globals_for(function.__globals__), None, None, cells)
        watcher.remember(function, twin, source)  # Its closure may hold the function itself.
        for k, name in enumerate(code.co_freevars):
            if is_new[k]:
                self._fill_cell(cells[k], real_cells[k], places[k], name)
        self._copy_attributes(function, twin, source)
        return twin

    def names_used_in(self, namespace: object) -> tuple[set[str], set[str]]:
        """The globals that have been read and assigned, if this is the dict of some."""
        assigned = set(self._globals.get(id(namespace), ())) - {*_MODULE_FACTS, "__builtins__"}
        return set(self._read.get(id(namespace), ())), assigned

    def _inspect(self, code: CodeType) -> None:
        words = vocabulary(code)
        self.has_handlers |= "PUSH_EXC_INFO" in words
        for operation in sorted(words.intersection(_UNSEEN)):
            raise refuse(f"{code.co_name} {_UNSEEN[operation]}", "Do that outside it")
        if "IS_OP" in words and not words.isdisjoint(["True_", "False_"]):
            raise refuse(f"{code.co_name} tests for np.True_ or np.False_ with `is`", "Use `==`")
        if not (found := observations_in(words)) <= self._history.observations:
            self._history.observations |= found
            raise self._history.retrace()

    def _copy_attributes(self, function: FunctionType, twin: FunctionType, source: Source) -> None:
        observations = self._history.observations
        for name in _LABELS:
            setattr(twin, name, getattr(function, name))
            if "names" in observations:
                self._watcher.attribute(function, source, name)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                setattr(twin, name, self._watcher.attribute(function, source, name))
        if vars(function).keys() - {"__wrapped__", *functools.WRAPPER_ASSIGNMENTS}:
            twin.__dict__ = self._watcher.attribute(function, source, "__dict__")
            return
        if "missing attributes" in observations:
            self._launcher.require("len(vars({})) == {}", source, len(vars(function)))
        self._watcher.collectors.append(
            lambda: (DeferredWrite(setattr, source, item) for item in vars(twin).items())
        )

    def _fill_cell(self, cell: CellType, real: CellType, source: Source, name: str) -> None:
        if real == CellType():
            self._launcher.require("{} == {}", source, CellType())
            raise refuse(f"{name} has no value yet", "Give it one before the call")
        place = self._launcher.derive("{}.cell_contents", source)
        before = cell.cell_contents = self._watcher.admit(real.cell_contents, place, name)

        def collect() -> Iterator[DeferredWrite]:
            if cell.cell_contents is not before:
                yield DeferredWrite(setattr, source, ("cell_contents", cell.cell_contents))

        self._watcher.collectors.append(collect)

    def _globals_for(self, real: dict[str, Any]) -> Globals:
        if id(real) in self._globals:
            return self._globals[id(real)]
        read = functools.partial(self._read_global, real)
        seen = self._globals[id(real)] = Globals(read)
        self._read[id(real)] = {}
        seen.update({name: real[name] for name in _MODULE_FACTS if name in real})
        # The body of a class skips `__missing__` of its globals, but not that of its built-ins.
        fallback = seen["__builtins__"] = Globals(read)
        fallback.update(__build_class__=builtins.__build_class__, __import__=self._import)
        target = self._launcher.constant(real)
        self._watcher.collectors.append(
            lambda: (
                DeferredWrite(operator.setitem, target, (name, seen[name]))
                for name in seen
                if name not in (*_MODULE_FACTS, "__builtins__")
            )
        )
        return seen

    def _read_global(self, real: dict[str, Any], name: str, frame: FrameType) -> Any:
        if name not in real:
            self._launcher.require("{} not in {}", name, real)
            if not is_pure("builtins", name):
                raise refuse_state(f"the function uses {name}")
            return libraries.stand_in(vars(builtins)[name], is_being_called(frame))
        known = self._read[id(real)]
        if name not in known:
            source = self._launcher.derive("{}[{}]", real, name)
            known[name] = self._watcher.admit(real[name], source, name)
        value = known[name]
        return libraries.stand_in(value, is_being_called(frame)) if type(value) is type else value

    def _import(self, *args: Any, **options: Any) -> Any:
        module = builtins.__import__(*args, **options)
        return self._watcher.admit(module, self._launcher.constant(module), module.__name__)
