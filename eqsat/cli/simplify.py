"""`eqsat simplify`: one expression, or a file of cases."""

import argparse
import json
import sys
import time
from typing import Any

import eqsat
from eqsat.cli.options import add_context_options, context_arguments
from eqsat.errors import ArgumentError, Error

_EXAMPLES = """examples:
  eqsat simplify "x // 8 * 8 + x % 8"
  eqsat simplify "(64*i + j) // 64" --var j=0..63
  eqsat simplify "i % n" --var i=0.. --assume "i < n"
  eqsat simplify --batch cases.jsonl"""


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "simplify",
        help="print the cheapest equivalent expression",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("expr", nargs="?", metavar="EXPR", help="an expression, in Python's syntax")
    source.add_argument(
        "--batch",
        metavar="FILE",
        help='JSON lines of {"id", "expr", "vars", "assume"}, or - for standard input',
    )
    add_context_options(parser)


def run(args: argparse.Namespace) -> int:
    context = context_arguments(args)
    if args.batch is None:
        print(eqsat.simplify(args.expr, **context))
        return 0
    return _run_batch(args.batch, context)


def _run_batch(path: str, context: dict[str, Any]) -> int:
    """Answer each line as it arrives; a bad one gets an error and the others go on."""
    cases = failures = 0
    file, name = (sys.stdin.fileno(), "<stdin>") if path == "-" else (path, path)
    with open(file, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                answer = _answer(line.strip(), f"{name}:{number}", context)
                cases, failures = cases + 1, failures + ("error" in answer)
                print(json.dumps(answer), flush=True)
    if failures or not cases:
        print(f"eqsat: {name} has {cases} cases, of which {failures} failed", file=sys.stderr)
    return 1 if failures else 0


def _answer(line: str, place: str, context: dict[str, Any]) -> dict[str, Any]:
    try:
        case = json.loads(line)
    except json.JSONDecodeError as error:
        return {"id": None, "error": f"{place}:{error.colno}: not UTF-8 JSON: {error.msg}"}
    except (ValueError, RecursionError) as error:
        return {"id": None, "error": f"{place}: {error}"}
    identifier = case.get("id") if isinstance(case, dict) else None
    try:
        arguments = _case_arguments(case, context)
        start = time.perf_counter()
        result = str(eqsat.simplify(case["expr"], **arguments))
    except Error as error:
        return {"id": identifier, "error": f"{place}: {error}"}
    return {"id": identifier, "result": result, "seconds": round(time.perf_counter() - start, 7)}


def _case_arguments(case: Any, context: dict[str, Any]) -> dict[str, Any]:
    """Add a case's own declarations and facts to those of the command line."""
    if not isinstance(case, dict) or not isinstance(case.get("expr"), str):
        raise ArgumentError('a case must be a JSON object with the text of an expression in "expr"')
    declared, facts = case.get("vars") or {}, case.get("assume") or []
    facts = [facts] if isinstance(facts, str) else facts
    if not isinstance(declared, dict):
        raise ArgumentError('"vars" must be an object such as {"i": [0, 127]}')
    if not isinstance(facts, list) or not all(isinstance(fact, str) for fact in facts):
        raise ArgumentError('"assume" must be a list of conditions as text')
    return context | {"vars": context["vars"] | declared, "assume": context["assume"] + facts}
