"""The passes that pipelines can name, and the reading of their options."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from eqsat.errors import ArgumentError, ParseError
from eqsat.passes.pipeline import NAME, Pipeline, Step, parse_pipeline, unquoted

Level = Literal["function", "module"]
_Run = TypeVar("_Run", bound=Callable[..., Any])

FUNCTION_KINDS = ("func", "public", "private", "recursive")
"""What can stand before parentheses to run a pipeline on each function of a kind."""
REPEAT = "repeat"


@dataclass
class Pass:
    """A pass may have a form for each level. `defaults` are its options."""

    forms: dict[Level, Callable[..., Any]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(next(iter(self.forms.values()))) or "").partition("\n")[0]

    @property
    def is_built_in(self) -> bool:
        return all(run.__module__.startswith("eqsat.") for run in self.forms.values())


PASSES: dict[str, Pass] = {}


def register_pass(name: str, *, level: Level = "function") -> Callable[[_Run], _Run]:
    """Make a function a pass that pipelines can name.

    It takes a function, or at the module level a module, and a `Context`, and returns the new one.
    Its keyword-only parameters are its options: each has a bool, int, float, str or `Pipeline`
    as its default, and is written with hyphens for underscores.
    """
    if not (isinstance(name, str) and NAME.fullmatch(name)) or name in (*FUNCTION_KINDS, REPEAT):
        raise ArgumentError(f"{name!r} cannot be the name of a pass")
    if level not in ("function", "module"):
        raise ArgumentError(f"a pass works on a 'function' or a 'module', not on {level!r}")

    def register(run: _Run) -> _Run:
        known = PASSES.get(name)
        is_ours = run.__module__.startswith("eqsat.")
        if known and known.is_built_in and not is_ours:
            raise ArgumentError(f"{name} is a built-in pass")
        defaults = _defaults_of(name, run)
        entry = PASSES[name] = known if known and is_ours else Pass()
        entry.forms[level] = run
        entry.defaults |= defaults
        return run

    return register


def _defaults_of(name: str, run: Callable[..., Any]) -> dict[str, Any]:
    options = (p for p in inspect.signature(run).parameters.values() if p.kind is p.KEYWORD_ONLY)
    defaults = {option.name.replace("_", "-"): option.default for option in options}
    for option, default in defaults.items():
        if type(default) not in (bool, int, float, str, Pipeline):
            wanted = "a bool, int, float, str or Pipeline as its default"
            raise ArgumentError(f"the option {option} of {name} needs {wanted}")
    return defaults


def _unknown(what: str, name: str, known: Iterable[str]) -> ParseError:
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are: {', '.join(choices) or 'none'}"
    return ParseError(f"{what}; {hint}")


def options_of(step: Step) -> dict[str, Any]:
    """Return the keyword arguments for a step's pass."""
    defaults = PASSES[step.name].defaults
    options = {}
    for name, text in step.options:
        if name not in defaults:
            raise _unknown(f"{step.name} has no option {name}", name, defaults)
        options[name.replace("-", "_")] = _value(step, name, unquoted(text), type(defaults[name]))
    return options


def _value(step: Step, name: str, text: str, kind: type) -> Any:
    if kind is Pipeline:
        return parse_pipeline(text)
    if kind is bool and text.lower() in ("true", "false", "1", "0"):
        return text.lower() in ("true", "1")
    try:
        if kind is float or (kind is int and int(text) >= 0):
            return kind(text)
    except ValueError:
        pass
    if kind in (bool, int, float):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise ParseError(f"the option {name} of {step.name} must be {wanted}, not {text!r}")
    return text


def check_pipeline(pipeline: Pipeline, level: Level = "module") -> list[Pass]:
    """Refuse a pipeline that cannot run, before any of it does. Return the passes that it names."""
    passes: list[Pass] = []
    for step in pipeline.steps:
        if step.name in (*FUNCTION_KINDS, REPEAT):
            if step.nested is None or step.options:
                raise ParseError(
                    f"{step.name} takes a pipeline and no options: {step.name}(simplify)"
                )
            passes += check_pipeline(step.nested, level if step.name == REPEAT else "function")
            continue
        if step.name not in PASSES:
            raise _unknown(f"there is no pass {step.name}", step.name, [*PASSES, "func", REPEAT])
        if step.nested is not None:
            raise ParseError(f"{step.name} takes options in braces, and nothing in parentheses")
        if level == "function" and level not in PASSES[step.name].forms:
            raise ParseError(f"{step.name} works on a whole module, so it cannot run on a function")
        passes.append(PASSES[step.name])
        for value in options_of(step).values():
            passes += check_pipeline(value, "function") if isinstance(value, Pipeline) else []
    return passes
