"""`eqsat equiv`: whether two expressions agree."""

import argparse
from typing import Any

from eqsat.cli.options import add_variable_options, declared_variables


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "equiv",
        help="prove, test or refute that two expressions agree",
        description="Compare two expressions wherever both are defined.",
        epilog='example: eqsat equiv "x // 2" "trunc_div(x, 2)" --var x=0..',
    )
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    add_variable_options(parser)
    parser.add_argument("--rtol", type=float, default=0.0, help="relative tolerance for floats")
    parser.add_argument("--atol", type=float, default=0.0, help="absolute tolerance for floats")


def run(args: argparse.Namespace) -> int:
    from eqsat.api.equivalence import equivalent

    verdict = equivalent(
        args.a,
        args.b,
        vars=declared_variables(args.var),
        assume=args.assume,
        rtol=args.rtol,
        atol=args.atol,
        fastmath=args.fastmath,
    )
    print(verdict)
    return 0 if verdict else 1
