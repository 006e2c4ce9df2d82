"""Builds the Python function that runs around a kernel on every call.

A launcher reads the arguments and whatever else the traced function read, checks that the trace
still describes them, calls the kernel and packs its results. It is generated source, because a
call has to cost well under a microsecond. That source holds only our own names: every value and
every name that comes from the user is passed to it as a constant.
"""

import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from eqsat.frontend import fallback
from eqsat.frontend.tracing.errors import TraceLimitError, user_place

Launch = Callable[..., Any]
"""`launch(args, kwargs, entry, plain)`: `entry` is the kernel, and `plain` a `Fallback`."""

MISS: Any = object()
"""What a launcher returns for a call that its trace does not describe."""

MAX_LINES = 50_000

_VARIABLE = re.compile(r"\bv\d+\b")
_CONSTANT = re.compile(r"\b(?:c\d+|MISS)\b")


class Source(NamedTuple):
    """A value that the launcher can compute. `path` identifies it from one trace to the next."""

    name: str
    path: Hashable


ARGS = Source("args", "args")
KWARGS = Source("kwargs", "kwargs")


class LauncherBuilder:
    """Collects the reads and checks of one trace. Templates hold a `{}` for each operand."""

    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {"MISS": MISS}
        self._constants: dict[Hashable, str] = {}
        self._variables: dict[str, str] = {}
        self._lines: dict[str, str | None] = {}  # Each line, and the variable that it defines.

    def constant(self, value: object) -> Source:
        key = (type(value), value) if type(value) in (str, int) else id(value)
        name = self._constants.setdefault(key, f"c{len(self._constants)}")
        self._namespace[name] = value
        return Source(name, key)

    def derive(self, template: str, *operands: object) -> Source:
        """Name the value of an expression. It is computed only if something uses it."""
        sources = self._sources(operands)
        text = template.format(*(source.name for source in sources))
        name = self._variables.setdefault(text, f"v{len(self._variables)}")
        self._lines[f"{name} = {text}"] = name
        if len(self._lines) > MAX_LINES:
            raise TraceLimitError(
                "the function reads or computes so many separate Python values that each call "
                f"would take over {MAX_LINES:,} steps to check. Put them in arrays",
                user_place(),
            )
        return Source(name, hash((template, *(source.path for source in sources))))

    def unpack(self, source: Source, count: int) -> list[Source]:
        """Require a tuple to have this many items, and name them. It is quicker than subscripts."""
        names = [
            self._variables.setdefault(f"{source.name}[{k}]", f"v{len(self._variables)}")
            for k in range(count)
        ]
        self._lines[f"[{', '.join(names)}] = {source.name}"] = None
        return [Source(name, (source.path, k)) for k, name in enumerate(names)]

    def require(self, template: str, *operands: object) -> None:
        """Let the trace serve only calls for which the condition holds."""
        self._lines[f"if not ({self.spell(template, *operands)}): return MISS"] = None

    def spell(self, template: str, *operands: object) -> str:
        return template.format(*(source.name for source in self._sources(operands)))

    def run_plain(self, reason: fallback.Reason) -> str:
        """The statement that leaves a call to the plain function."""
        return self.spell("return plain({}, args, kwargs)", reason)

    def build(self, body: list[str]) -> Launch:
        """The launcher that runs `body` once every check has passed."""
        checks = self._needed_lines(body)
        handles_errors = self.spell(
            "{}() is not {} and {}()",
            fallback.errstate,
            fallback.DEFAULT_ERRSTATE,
            fallback.handles_float_errors,
        )
        body = [f"if {handles_errors}: {self.run_plain(fallback.FLOAT_ERRORS_ARE_HANDLED)}", *body]
        # A read that raises means that the call has another structure than the traced one.
        lines = ["try:", *(f"    {line}" for line in checks), "except Exception: return MISS"]
        text = "\n    ".join(["def launch(args, kwargs, entry, plain):", *lines, *body])
        namespace = {name: self._namespace[name] for name in _CONSTANT.findall(text)}
        exec(compile(text, "<eqsat.jit>", "exec"), namespace)
        launch: Launch = namespace.pop("launch")
        return launch

    def _sources(self, operands: tuple[object, ...]) -> list[Source]:
        return [x if type(x) is Source else self.constant(x) for x in operands]

    def _needed_lines(self, body: list[str]) -> list[str]:
        live = {name for line in body for name in _VARIABLE.findall(line)}
        needed = []
        for line, defined in reversed(self._lines.items()):
            if defined is None or defined in live:
                needed.append(line)
                live.update(_VARIABLE.findall(line))
        return needed[::-1]
