"""`eqsat explain`: how an expression was simplified."""

import argparse
from pathlib import Path

import eqsat
from eqsat.cli import options

SUMMARY = "show the steps of a simplification, and the rules that fired"
EXAMPLES = (
    'eqsat explain "t // 7 % 9 * 7 + t % 7" --html report.html',
    'eqsat explain "i // 6" --var i=0..99 --rules my.rules',
    'eqsat explain "(n * i + j) // n" --why div_split',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expr", metavar="EXPR", help="an expression, in Python's syntax")
    options.add_simplify_options(parser)
    parser.add_argument(
        "--why",
        action="append",
        default=[],
        metavar="RULE",
        help="print only what became of this rule, yours or a built-in one",
    )
    parser.add_argument("--html", metavar="FILE", help="also write a page that shows the e-graph")


def run(args: argparse.Namespace) -> int:
    from eqsat.api.report_html import render_page

    report = eqsat.explain(args.expr, **options.simplify_arguments(args))
    options.warn_of_unused_variables(args, args.expr)
    if args.html is not None:
        Path(args.html).write_text(render_page(report, args.why), encoding="utf-8")
    print("\n".join(f"{name}: {report.why(name)}" for name in args.why) or report)
    return 0
