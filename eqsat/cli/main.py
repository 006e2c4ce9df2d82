"""The `eqsat` command. Results go to standard output, and all else to standard error."""

import argparse
import io
import os
import sys
import textwrap
from collections.abc import Sequence

import eqsat
from eqsat.cli import check, equiv, explain, opt, simplify

COMMANDS = {"simplify": simplify, "explain": explain, "equiv": equiv, "check": check, "opt": opt}

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def build_parser() -> argparse.ArgumentParser:
    # Abbreviated options are refused, since a later option could make one ambiguous.
    parser = argparse.ArgumentParser(
        prog="eqsat",
        description="Simplify tensor and index expressions by equality saturation.",
        epilog=_examples([command.EXAMPLES[0] for command in COMMANDS.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"eqsat {eqsat.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            description=f"{command.SUMMARY.capitalize()}.",
            epilog=_examples(command.EXAMPLES),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
    return parser


def _examples(lines: Sequence[str]) -> str:
    return "examples:\n" + textwrap.indent("\n".join(lines), "  ")


def _shield_negation(word: str) -> str:
    """Keep argparse from taking an expression such as `-x` for an option."""
    is_option = word in ("-", "-h") or word.startswith("--")
    return f" {word}" if word.startswith("-") and not is_option else word


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot write
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        # The reader has gone; without this Python complains as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (eqsat.Error, OSError) as error:
        print(f"eqsat: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _run(words: Sequence[str]) -> int:
    try:
        args = build_parser().parse_args([_shield_negation(word) for word in words])
        return int(COMMANDS[args.command].run(args))
    finally:
        sys.stdout.flush()
