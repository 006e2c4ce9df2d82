"""Generated functions that check a call and pass it straight to the native code.

They serve calls with no lists. The native code checks dtypes, shapes and layouts itself.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from eqsat.frontend.source.boundary.arguments import (
    ArrayArgument,
    CallArgs,
    Composite,
    Fixed,
    simple_layout,
)
from eqsat.frontend.source.builder.kinds import NONE, Array, Number, Static
from eqsat.frontend.source.translation import Translation
from eqsat.frontend.tracing import ARGS, KWARGS, Launch, LauncherBuilder
from eqsat.frontend.tracing.launcher import Source


class _NotDirect(Exception):
    """An argument has to be converted."""


def launcher_for(
    translation: Translation, call: CallArgs, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Launch | None:
    """Return a launcher for calls that are written like this one, if it can have one."""
    if translation.apart or len(call.described) != len(args) + len(kwargs):
        return None
    builder, parts = LauncherBuilder(), list[Source]()
    positional = builder.unpack(ARGS, len(args))
    builder.require(f"len({{}}) == {len(kwargs)}" if kwargs else "not {}", KWARGS)
    for position, (name, description) in enumerate(call.described):
        if position < len(args):
            given, source = args[position], positional[position]
        else:
            given, source = kwargs.get(name), builder.derive("{}[{}]", KWARGS, name)
        if given is not call.values[position]:
            return None
        try:
            parts += _parts(builder, source, description, given)
        except _NotDirect:
            return None
    for guard in translation.guards:
        if guard.contents is None:
            builder.require("{}() is {} or {}()", guard.read, guard.value, guard.holds)
        else:
            builder.require("{}()", guard.holds)
    parts += map(builder.constant, translation.captured)
    kind = translation.result
    is_final = kind == NONE or (isinstance(kind, Array) and kind.writable and kind.origin == 0)
    result = "result" if is_final else builder.spell("{}(result)", translation.result_reader)
    return builder.build(
        [
            f"result = entry({', '.join(part.name for part in parts)})",
            f"return MISS if result is NotImplemented else {result}",
        ]
    )


def _parts(
    builder: LauncherBuilder, source: Source, description: Hashable, value: Any
) -> list[Source]:
    """Require an argument to be like this one, and return the parameters that stand for it."""
    builder.require("type({}) is {}", source, type(value))
    match description:
        case Number(boxed=False):
            return [source]
        case ArrayArgument(_, layout, writable):
            if not writable:
                builder.require("not {}.flags.writeable", source)
            if not layout.dense and value.ndim > 1:  # The native code takes any strides.
                builder.require("{}({}) == {}", simple_layout, source, layout)
            return [source]
        case Fixed(text=text):
            builder.require("repr({}) == {}", source, text)
        case Static():
            builder.require("{} == {}" if type(value) is str else "{} is {}", source, value)
        case Composite(_, items) if isinstance(value, tuple):
            sources = builder.unpack(source, len(items))
            return [
                p
                for each in zip(sources, items, value, strict=True)
                for p in _parts(builder, *each)
            ]
        case _:
            raise _NotDirect
    return []
