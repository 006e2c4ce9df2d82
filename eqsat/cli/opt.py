"""`eqsat opt`: runs a pipeline of passes on a module in the text form."""

import argparse
import sys
from pathlib import Path

from eqsat.errors import ParseError

SUMMARY = "run a pipeline of passes on a module in its text form, and print the result"
EXAMPLES = (
    'eqsat opt blur.ir --passes "inline,func(unroll,simplify)"',
    "eqsat opt blur.ir --verify-each --timing",
    "eqsat opt --list-passes",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="the module; - is standard input"
    )
    parser.add_argument(
        "--passes", metavar="PIPELINE", help="the passes; default: the full pipeline"
    )
    parser.add_argument("--verify-each", action="store_true", help="verify the IR after every pass")
    parser.add_argument("--timing", action="store_true", help="report the time in each pass")
    parser.add_argument(
        "--print-after-all", action="store_true", help="show the IR after every pass"
    )
    parser.add_argument(
        "--print-pipeline", action="store_true", help="show the pipeline as it was read"
    )
    parser.add_argument("--stats", action="store_true", help="report what the result is made of")
    parser.add_argument(
        "--list-passes", action="store_true", help="list the passes and their options"
    )


def run(args: argparse.Namespace) -> int:
    from eqsat.ir.text.module_parser import parse_module
    from eqsat.passes import PassManager, default_pipeline, parse_pipeline
    from eqsat.passes.registry import PASSES, check_pipeline

    if args.list_passes:
        for name, each in sorted(PASSES.items()):
            options = " ".join(
                f"{key}={str(value).lower()}" for key, value in each.defaults.items()
            )
            print(f"{name}{f'{{{options}}}' if options else ''}\n    {each.summary}")
        return 0
    pipeline = default_pipeline() if args.passes is None else parse_pipeline(args.passes)
    check_pipeline(pipeline)
    if args.print_pipeline:
        print(pipeline, file=sys.stderr)
    log = sys.stderr if args.print_after_all else None
    manager = PassManager(verify_each=args.verify_each, print_after_all=log)
    module = manager.run(pipeline, parse_module(*_read(args.file)))
    print(module)
    if args.timing:
        print(manager.timing, file=sys.stderr)
    if args.stats:
        print(
            *(f"{count:8}  {name}" for name, count in module.stats().items()),
            sep="\n",
            file=sys.stderr,
        )
    return 0


def _read(file: str) -> tuple[str, str]:
    name = "<stdin>" if file == "-" else file
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return data.decode("utf-8-sig"), name
    except UnicodeDecodeError as error:
        raise ParseError(
            f"{name} is not UTF-8 text: {error.reason} at byte {error.start}"
        ) from None
