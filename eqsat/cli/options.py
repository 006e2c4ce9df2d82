"""The options that several commands share."""

import argparse
import re
import sys
import unicodedata
from typing import Any

from eqsat.errors import ArgumentError

_END = r"\s*(?:([-+]?)0*([0-9]+))?\s*"
_RANGE = re.compile(rf"\s*(?:(\w+)\s*:)?{_END}\.\.{_END}")


def add_scope_options(parser: argparse.ArgumentParser, rules_help: str) -> None:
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
    parser.add_argument("--rules", action="append", default=[], metavar="FILE", help=rules_help)


def scope_arguments(args: argparse.Namespace, trust: bool = False) -> dict[str, Any]:
    """Return the keyword arguments that those options stand for."""
    from eqsat.rulefile import load_rules

    return {
        "vars": _declared_variables(args.var),
        "assume": args.assume,
        "rules": [load_rules(path, trust=trust) for path in args.rules],
        "fastmath": args.fastmath,
    }


def add_simplify_options(parser: argparse.ArgumentParser) -> None:
    add_scope_options(parser, "also use this rule file")
    parser.add_argument("--no-builtin-rules", action="store_true", help="use only --rules")
    parser.add_argument(
        "--trust-rules", action="store_true", help="use --rules as they are, even false ones"
    )


def simplify_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return scope_arguments(args, args.trust_rules) | {"builtin_rules": not args.no_builtin_rules}


def as_type(spec: str) -> str:
    """Turn a range such as `0..7` or `int32:1..` into the text of a type; leave a type as it is."""
    if bounds := _RANGE.fullmatch(spec):
        low, high = (bounds[k + 1] and bounds[k] + bounds[k + 1] for k in (2, 4))
        return f"{bounds[1] or 'index'}({low}, {high})"
    if ".." in spec:
        cause = 'the ends of a range are whole numbers; assume any other, as in "i < n"'
        raise ArgumentError(f"{spec} is not a range: {cause}")
    return spec


def _declared_variables(options: list[str]) -> dict[str, str]:
    declared: dict[str, str] = {}
    for option in options:
        name, _, spec = (part.strip() for part in option.partition("="))
        spec = as_type(spec)
        if not spec[:1].isalpha():
            raise ArgumentError(f"--var {option}: expected NAME=LOW..HIGH or NAME=TYPE")
        if declared.setdefault(name, spec) != spec:
            raise ArgumentError(f"--var {option}: {name} is already declared")
    return declared


def warn_of_unused_variables(args: argparse.Namespace, *expressions: str) -> None:
    """A misspelt declaration would silently leave the real variable unbounded."""
    declared = _declared_variables(args.var)
    text = unicodedata.normalize("NFKC", " ".join([*expressions, *args.assume, *declared.values()]))
    for name in declared:
        if not re.search(rf"(?<!\w){re.escape(unicodedata.normalize('NFKC', name))}(?!\w)", text):
            warn(f"--var declares {name}, which is not used")


def warn(message: str) -> None:
    print(f"eqsat: warning: {message}", file=sys.stderr)
