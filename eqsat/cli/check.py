"""`eqsat check`: prove, test or refute each rule."""

from __future__ import annotations

import argparse
import glob
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from eqsat.errors import MAX_DECIMAL_BITS, ArgumentError
from eqsat.processors import usable_processors

if TYPE_CHECKING:
    from eqsat.prove.rules import RuleVerdict

_RULES_PER_PROCESS = 16  # with fewer, starting a process costs more than it saves

SUMMARY = "give each rule a status: proved, tested, assumed or refuted"
EXAMPLES = ("eqsat check my.rules", "eqsat check rules/ --strict --json", "eqsat check")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="or a folder; default: the built-in rules"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list, an object a rule")
    parser.add_argument("--strict", action="store_true", help="fail on a warning, or on no rules")
    parser.add_argument(
        "--effort", type=float, default=1, metavar="N", help="let z3 try N times as long"
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="processes; default: one for each core"
    )


def run(args: argparse.Namespace) -> int:
    from eqsat.api.check import check_each, collect_rules

    if args.jobs is not None and args.jobs < 1:
        raise ArgumentError(f"--jobs must be at least 1, not {args.jobs}")
    rules = collect_rules([path for name in args.files for path in _expanded(name)])
    jobs = args.jobs or max(1, min(usable_processors(), len(rules) // _RULES_PER_PROCESS))
    width = min(32, max((len(rule.name) for rule in rules), default=0))
    verdicts = []
    checks = check_each(rules, args.effort, jobs)
    with _progress_bar(len(rules)) as advance, closing(checks):
        for verdict in checks:
            verdicts.append(verdict)
            if not args.json:
                print(_as_line(verdict, width), flush=True)
            advance()
    if args.json:
        print(json.dumps([_as_json(verdict) for verdict in verdicts], indent=2))
    print(_totals(verdicts), file=sys.stderr)
    is_doubtful = not verdicts or any(verdict.warnings for verdict in verdicts)
    return int(not all(verdicts) or (args.strict and is_doubtful))


def _expanded(name: str) -> list[str]:
    """Windows' shells leave `*.rules` to the program."""
    return [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True, soft_wrap=True)
    # Results go above the bar if they share its terminal, and are otherwise left alone.
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("checking", total=total)
        yield lambda: bar.advance(task)


def _as_line(verdict: RuleVerdict, width: int) -> str:
    warnings = "".join(f"; warning: {warning}" for warning in verdict.warnings)
    return f"{verdict.name:{width}}  {verdict.status:7}  {verdict.detail}{warnings}"


def _as_json(verdict: RuleVerdict) -> dict[str, Any]:
    place, inputs = verdict.place, verdict.counterexample
    return {
        "name": verdict.name,
        "status": verdict.status,
        "detail": verdict.detail,
        "domain": verdict.domain,
        "file": place and place.source,
        "line": place and place.line,
        "dtypes": verdict.dtypes,
        "counterexample": inputs and {name: _plain(value) for name, value in inputs.items()},
        "values": verdict.values and _plain(verdict.values),
        "warnings": verdict.warnings,
    }


def _plain(value: Any) -> Any:
    """Infinity, NaN and huge integers are text; an undefined value is null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if not isinstance(value, int):
        return None
    return value if value.bit_length() <= MAX_DECIMAL_BITS else hex(value)


def _totals(verdicts: Sequence[RuleVerdict]) -> str:
    counts = Counter(str(verdict.status) for verdict in verdicts)
    counts["with warnings"] = sum(bool(verdict.warnings) for verdict in verdicts)
    parts = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"{len(verdicts)} rule{'s' * (len(verdicts) != 1)}{': ' * bool(parts)}{parts}"
