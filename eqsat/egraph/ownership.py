"""Makes egglog's e-graphs, and keeps a forked child from freeing those that it cannot.

Importing egglog 13 starts a thread, and freeing an e-graph waits for it. A forked child lacks that
thread and would wait for ever. Nor may one thread free what another made, as it would at exit.
"""

import ctypes
import os
import threading
from functools import cache
from typing import Any

from eqsat.locks import COMPILER_LOCK


class Owner:
    """Holds a new e-graph, and leaks it in the end if freeing it is not safe."""

    # Bound here, since a module's globals may be gone when the interpreter shuts down.
    _current_process = staticmethod(os.getpid)
    _current_thread = staticmethod(threading.get_ident)
    _leak = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
    graph: Any = None
    _maker: tuple[int, int] | None = None  # the process and the thread that may free it

    def __init__(self) -> None:
        with COMPILER_LOCK:  # a fork must not land in the middle of an import
            from eqsat.egraph.extension import bindings

            self._maker = (os.getpid(), threading.get_ident()) if can_free() else None
        self.graph = bindings.EGraph()

    def __del__(self) -> None:
        if (self._current_process(), self._current_thread()) != self._maker:
            self._leak(self.graph)


def can_free() -> bool:
    """Say whether this process may free the e-graphs that it makes."""
    return os.getpid() == _first_process() or not _freeing_needs_a_thread()


_first_process = cache(os.getpid)


@cache
def _freeing_needs_a_thread() -> bool:
    with COMPILER_LOCK:
        from importlib.metadata import version

        return version("egglog").startswith("13.")
