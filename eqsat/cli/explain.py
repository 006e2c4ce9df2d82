"""`eqsat explain`: how an expression was simplified."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import eqsat
from eqsat.cli import options

if TYPE_CHECKING:
    from eqsat.api.simplify import Report

SUMMARY = "show the costs, the rounds and the rules that fired in a simplification"
EXAMPLES = (
    'eqsat explain "t // 7 % 9 * 7 + t % 7" --html report.html',
    'eqsat explain "i // 6" --var i=0..99 --rules my.rules',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expr", metavar="EXPR", help="an expression, in Python's syntax")
    options.add_simplify_options(parser)
    parser.add_argument("--html", metavar="FILE", help="also write a page that shows the e-graph")


def run(args: argparse.Namespace) -> int:
    from eqsat.api.report_html import render_page

    report = eqsat.explain(args.expr, **options.simplify_arguments(args))
    options.warn_of_unused_variables(args, args.expr)
    if args.html is not None:
        Path(args.html).write_text(render_page(report), encoding="utf-8")
    print("\n".join(_lines(report)))
    return 0


def _lines(report: Report) -> Iterator[str]:
    yield f"before   cost {report.cost_before:<5.12g} {report.input}"
    for number, step in enumerate(report.rounds, start=1):
        yield f"round {number:<2} cost {step.cost:<5.12g} {step.term}"
    yield f"after    cost {report.cost_after:<5.12g} {report.result}"
    yield f"stopped: {report.stop_reason}"
    if report.explosive:
        yield f"the budget went to: {', '.join(report.explosive)}"
    yield "rules that fired:" if report.rules_fired else "no rule fired"
    for name, times in report.rules_fired.items():
        yield f"{times:6}  {name}"
