"""The `eqsat` command. Results go to standard output, and all else to standard error."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from eqsat.errors import Error

COMMANDS = ("simplify", "explain", "equiv", "check", "opt")

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"eqsat {version('eqsat')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="eqsat",
        description="Simplify tensor and index expressions by equality saturation.",
        epilog='example: eqsat simplify "x // 8 * 8 + x % 8"',
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        importlib.import_module(f"eqsat.cli.{name}").add_parser(commands)
    return parser


def _shield_negation(word: str) -> str:
    """Keep argparse from taking an expression such as `-x` for an option."""
    is_option = word in ("-", "-h") or word.startswith("--")
    return f" {word}" if word.startswith("-") and not is_option else word


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    args = build_parser().parse_args([_shield_negation(word) for word in words])
    try:
        status: int = importlib.import_module(f"eqsat.cli.{args.command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone; without this Python complains as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (Error, OSError) as error:
        print(f"eqsat: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
