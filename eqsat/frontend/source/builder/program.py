"""What the translations of a module's functions share, within an attempt and between attempts.

A list's element kind and a recursive function's result are known only once all the code that
uses them has been seen. So the whole module is translated again until an attempt learns nothing.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from eqsat.errors import Place
from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary.outside import OpenFrame, Outside
from eqsat.frontend.source.builder.kinds import (
    NOTHING,
    Kind,
    List,
    ListSite,
    Progress,
    join,
    without_values,
)
from eqsat.frontend.source.builder.view_copies import ViewCopy
from eqsat.frontend.source.errors import Unsupported
from eqsat.frontend.source.syntax.definitions import Definition, definition_of
from eqsat.frontend.tracing.boundary.classify import is_users_function
from eqsat.ir.names import Names, label
from eqsat.ir.statements import Function

# Past this many copies of a function, further ones are not specialised on the values of numbers.
MAX_SPECIALISED = 16
_Memory = TypeVar("_Memory")
_prelude_definition = cache(definition_of)


class Policy(NamedTuple):
    """What to leave to the plain function, for a caller that can run it."""

    confirms_errors: bool = False
    """Whether that has the last word on an error which the translator only predicts."""
    own_package: str | None = None
    """If this is given, the functions of other installed packages are refused."""


@dataclass(eq=False)
class Instance:
    """A Python function, translated for some kinds of arguments."""

    name: str
    definition: Definition
    kinds: tuple[Kind, ...]
    key: Hashable
    result: Kind = NOTHING
    function: Function | None = None  # None while it is being translated
    is_recursive: bool = False
    resized: list[ListSite | None] = field(default_factory=list)
    view_copies: list[ViewCopy] = field(default_factory=list)
    callbacks: dict[Place, str] = field(default_factory=dict)


@dataclass
class Question:
    """A value that has to be a constant, and those that the passes have found it to have."""

    number: int
    complaint: str
    place: Place
    answers: list[int] = field(default_factory=list)


class Program:
    """`translate` gives an instance its function and its result."""

    def __init__(
        self,
        translate: Callable[["Program", Instance, Sequence[str], Place | None], None],
        policy: Policy,
    ) -> None:
        self._translate, self.policy = translate, policy
        self.progress = Progress()
        self.has_symbolic_sizes = False
        self.lends_boxes = False  # whether an array with no dimensions may be the caller's memory
        self.counts_views = False  # whether the caller may get several views from one place
        self.reads_dtype: Place | None = None
        self.line_cell: Any = None  # the array in which the code marks its place among `lines`
        self.lines: dict[Place, int] = {}
        self.outside = Outside(self)
        self.questions: dict[Hashable, Question] = {}
        self.results: dict[Hashable, Kind] = {}
        self._definitions: dict[FunctionType, Definition] = {}
        self._sites: dict[Hashable, ListSite] = {}
        self._loops: dict[Hashable, Any] = {}
        self.start_attempt()

    def start_attempt(self) -> None:
        self.progress.changed = False
        self.names = Names()
        self.instances: dict[Hashable, Instance] = {}
        self.active: list[Instance] = []
        self.frames: list[OpenFrame] = []
        self.outside.start_attempt()
        self.resized: list[ListSite | None] = []  # in the order of the code; None is any list
        self.writes: list[tuple[ListSite, Place]] = []
        self.callbacks_in_loops: dict[Place, str] = {}

    def definition(self, function: FunctionType) -> Definition:
        if function not in self._definitions:
            package, in_prelude = self.policy.own_package, prelude.holds(function)
            if self.frames and package and not (in_prelude or is_users_function(function, package)):
                raise Unsupported(f"{function.__name__} is a library's. Pass its result in")
            find = _prelude_definition if in_prelude else definition_of
            self._definitions[function] = find(function)
        return self._definitions[function]

    def instance(
        self, caller: OpenFrame, definition: Definition, given: Mapping[str, Kind]
    ) -> Instance:
        in_prelude = prelude.holds(definition.function)
        kinds = self._generalised(definition, tuple(given.values()), in_prelude)
        key = (definition, kinds, caller.site if in_prelude else None)
        instance = self.instances.get(key)
        if instance is None:
            result = self.results.get(key, NOTHING)
            instance = Instance(
                self.names.fresh(label(definition.name)), definition, kinds, key, result
            )
            self.instances[key], first = instance, len(self.resized)
            self._translate(self, instance, list(given), caller.place if in_prelude else None)
            instance.resized = self.resized[first:]
        elif instance.function is None:
            instance.is_recursive = True
            self.resized.append(None)
        else:
            self.resized += dict.fromkeys(instance.resized)
        return instance

    def _generalised(
        self, definition: Definition, kinds: tuple[Kind, ...], in_prelude: bool
    ) -> tuple[Kind, ...]:
        """A recursive call takes the kinds of the call that it is in as well, so that it ends."""
        copies = sum(each.definition is definition for each in self.instances.values())
        exact = in_prelude or copies < MAX_SPECIALISED
        kinds = tuple(without_values(kind, floats_only=exact) for kind in kinds)
        outer = next((each for each in self.active[::-1] if each.definition is definition), None)
        return kinds if outer is None or in_prelude else tuple(map(join, outer.kinds, kinds))

    def list_site(self, key: Hashable) -> ListSite:
        return self._sites.setdefault(key, ListSite(self.progress))

    def loop_memory(self, key: Hashable, new: Callable[[], _Memory]) -> _Memory:
        memory: _Memory = self._loops.setdefault(key, new())
        return memory

    def question(self, key: Hashable, complaint: str, place: Place) -> Question:
        return self.questions.setdefault(key, Question(len(self.questions), complaint, place))

    def note_write(self, site: ListSite, place: Place, *, resizes: bool) -> None:
        site.root.written = True
        self.writes.append((site, place))
        self.resized += [site] * resizes

    def resized_since(self, mark: int, lists: Sequence[List]) -> bool:
        roots = [each.site.root for each in lists]
        return bool(roots) and any(
            site is None or site.root in roots for site in self.resized[mark:]
        )
