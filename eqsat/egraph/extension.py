"""Loads `egglog.bindings`, the compiled part of egglog, without the package around it.

That package takes a quarter of a second to import, and none of it is used here. But egglog 14
cannot initialise its extension twice, so a later `import egglog` must be handed the same module.
"""

import sys
import threading
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_loader
from types import ModuleType

_NAME = "egglog.bindings"


class _SharedExtension(ExtensionFileLoader):
    """Finds just one extension, and initialises it once however often it is imported."""

    _module: ModuleType | None = None
    _lock = threading.Lock()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name == self.name else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        with self._lock:
            if self._module is None:
                self._module = super().create_module(spec)
                super().exec_module(self._module)
                # Only an import that finds it missing here makes it an attribute of the package.
                sys.modules.pop(self.name, None)
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        """`create_module` has done it."""


def _load() -> ModuleType:
    package = None if "egglog" in sys.modules else find_spec("egglog")
    spec = package and PathFinder.find_spec(_NAME, package.submodule_search_locations)
    if spec and isinstance(spec.loader, ExtensionFileLoader):
        spec.loader = shared = _SharedExtension(_NAME, spec.loader.path)
        sys.meta_path.insert(0, shared)
        # Another thread may have begun to import the package before the finder was in place.
        if "egglog" not in sys.modules:
            return module_from_spec(spec)
    import egglog.bindings

    return egglog.bindings


bindings = _load()
