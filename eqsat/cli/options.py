"""The options that several commands share."""

import argparse
import re
from typing import Any

from eqsat.errors import ArgumentError

_RANGE = re.compile(r"(?:(\w+)\s*:)?\s*([-+]?\d+)?\s*\.\.\s*([-+]?\d+)?")


def add_variable_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what an expression means and what is known about it."""
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        metavar="NAME=SPEC",
        help="declare a variable: i=0..127, n=1.., x=float32, A=float64[n,3] or k=int32:0..9",
    )
    parser.add_argument(
        "--assume", action="append", default=[], metavar="CONDITION", help='a fact, as in "i < n"'
    )
    parser.add_argument("--fastmath", action="store_true", help="treat floats as real numbers")


def add_context_options(parser: argparse.ArgumentParser) -> None:
    """Add the variable options, and those that say which rules apply."""
    add_variable_options(parser)
    parser.add_argument(
        "--rules", action="append", default=[], metavar="FILE", help="also use this rule file"
    )
    parser.add_argument("--no-builtin-rules", action="store_true", help="use only --rules")


def context_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `simplify` that the shared options stand for."""
    from eqsat.rulefile import load_rules

    return {
        "vars": declared_variables(args.var),
        "assume": args.assume,
        "rules": [load_rules(path) for path in args.rules],
        "builtin_rules": not args.no_builtin_rules,
        "fastmath": args.fastmath,
    }


def declared_variables(options: list[str]) -> dict[str, str]:
    declared: dict[str, str] = {}
    for option in options:
        name, equals, spec = (part.strip() for part in option.partition("="))
        if bounds := _RANGE.fullmatch(spec):
            low, high = (end and int(end) for end in bounds.group(2, 3))
            spec = f"{bounds[1] or 'index'}({low}, {high})"
        elif not equals or not spec[:1].isalpha():
            raise ArgumentError(f"--var {option}: expected NAME=LOW..HIGH or NAME=TYPE")
        if declared.setdefault(name, spec) != spec:
            raise ArgumentError(f"--var {option}: {name} is already declared")
    return declared
