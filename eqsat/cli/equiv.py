"""`eqsat equiv`."""

import argparse

import eqsat
from eqsat.cli.options import add_scope_options, scope_arguments, warn_of_unused_variables

SUMMARY = "prove, test or refute that two expressions agree wherever both are defined"
EXAMPLES = (
    'eqsat equiv "x // 2" "trunc_div(x, 2)" --var x=0..',
    'eqsat equiv "x / 3" "x * (1 / 3)" --var x=float32 --rtol 1e-6 --atol 1e-40',
    'eqsat equiv "mad(a, b, c)" "c + b * a" --rules my.rules',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="an expression, in Python's syntax")
    parser.add_argument("b", metavar="B", help="another")
    add_scope_options(parser, "a rule file whose functions may be called; its rules are not used")
    parser.add_argument("--rtol", type=float, default=0.0, help="relative tolerance for floats")
    parser.add_argument("--atol", type=float, default=0.0, help="absolute tolerance for floats")


def run(args: argparse.Namespace) -> int:
    scope = scope_arguments(args)
    verdict = eqsat.equivalent(args.a, args.b, rtol=args.rtol, atol=args.atol, **scope)
    warn_of_unused_variables(args, args.a, args.b)
    print(verdict)
    return 0 if verdict else 1
