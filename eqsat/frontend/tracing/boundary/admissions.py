"""The record of which values from outside a trace has met, and what stands in for each."""

from abc import ABC, abstractmethod
from typing import Any

from eqsat.frontend.dlpack import is_foreign_array
from eqsat.frontend.tracing.boundary.writes import Collector, DeferredWrite
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.frontend.tracing.trace import Role


class Admissions(ABC):
    """Stand-ins for objects and functions read on through this. `reads.Watcher` completes it."""

    def __init__(self, launcher: LauncherBuilder) -> None:
        self._launcher = launcher
        self._admitted: dict[int, tuple[Any, Any, Source]] = {}
        self.collectors: list[Collector] = []
        self.sources: dict[int, tuple[Any, Source]] = {}
        """For the id of each stand-in for an object, that stand-in and where the object is."""

    @abstractmethod
    def admit(self, value: Any, source: Source, name: str, role: Role = Role.CAPTURED) -> Any:
        """Return what the traced code gets for `value`, which the launcher finds at `source`."""

    def attribute(self, owner: Any, source: Source, name: str, role: Role = Role.CAPTURED) -> Any:
        place = self._launcher.derive("getattr({}, {})", source, name)
        return self.admit(getattr(owner, name), place, name, role)

    def knows(self, value: Any) -> bool:
        return id(value) in self._admitted

    def remember(self, value: Any, stand_in: Any, source: Source) -> Any:
        self._admitted[id(value)] = value, stand_in, source
        if not is_foreign_array(value):
            self.sources[id(stand_in)] = stand_in, source
        return stand_in

    def stores(self) -> list[DeferredWrite]:
        return [store for collect in self.collectors for store in collect()]
