"""Runs a program plain and compiled, and says where the two first differ."""

import linecache
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from support.effects.snapshots import differences, type_name
from support.effects.worlds import World

from eqsat.errors import Refusal


class Verdict(NamedTuple):
    counts: Counter  # How many calls were "compiled", "ran plain", were "refused" and "raised".
    differences: list  # What differed after the last call that was made.


def compare(program, decorator):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.py")
        path.write_text(program.source)
        try:
            return _compare_calls(program, World(program, path), World(program, path, decorator))
        finally:
            linecache.cache.pop(str(path), None)


def _compare_calls(program, plain, compiled):
    counts = Counter()
    for call in program.calls:
        outcome, found = _compare_call(call, plain, compiled)
        counts[outcome] += 1
        if found:
            return Verdict(counts, found)
    return Verdict(counts, [])


def _compare_call(call, plain, compiled):
    plain.prepare(call)
    compiled.prepare(call)
    before = compiled.observe()
    compiled.call()
    after = compiled.observe()
    if _names_a_line(compiled.error) and not any(differences(before, after)):
        # The plain call is left out too, which keeps the two worlds in step.
        return "refused", []
    plain.call()
    found = list(_error_differences(plain.error, compiled.error))
    found = found or list(differences(plain.observe(), after))
    if compiled.error is not None:
        return "raised", found
    return "ran plain" if compiled.ran_plain else "compiled", found


def _names_a_line(error):
    return isinstance(error, Refusal) and error.place is not None


def _error_differences(wanted, got):
    if not _same_error(wanted, got):
        yield f"exception: plain {_shown(wanted)}, compiled {_shown(got)}"
        if isinstance(got, Refusal):
            yield "the refusal " + ("came after a change" if got.place else "names no line")


def _same_error(wanted, got):
    if wanted is None or got is None:
        return wanted is got
    # Names are compared since each world has its own classes. Nobody catches a private class.
    public = next(kind for kind in type(wanted).__mro__ if "._" not in type_name(kind))
    if type_name(public) not in map(type_name, type(got).__mro__):
        return False
    return not _is_deliberate(wanted) or _arguments(wanted) == _arguments(got)


def _is_deliberate(error):
    last = traceback.extract_tb(error.__traceback__)[-1]
    return last.name == "program" and last.line.startswith(("raise", "assert"))


def _arguments(error):
    return [(type(each), repr(each)) for each in error.args]


def _shown(error):
    return "none" if error is None else f"{type(error).__name__}{error.args!r}"[:300]
