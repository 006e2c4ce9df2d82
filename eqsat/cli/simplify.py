"""`eqsat simplify`: one expression, or a file of cases."""

import argparse
import json
import sys
import time
from typing import Any

import eqsat
from eqsat.cli import options
from eqsat.errors import ArgumentError

SUMMARY = "print the cheapest equivalent expression"
EXAMPLES = (
    'eqsat simplify "x // 8 * 8 + x % 8"',
    'eqsat simplify "(64*i + j) // 64" --var j=0..63',
    'eqsat simplify "i % n" --var i=0.. --assume "i < n"',
    'eqsat simplify "i // 7 // 3" --c',
    'eqsat simplify "sum(A @ A)" --var "A=float64[n,n]" --fastmath --numpy',
    "eqsat simplify --batch cases.jsonl",
)

_MISSPELT_KEYS = {"var": "vars", "variables": "vars", "assumes": "assume", "assumptions": "assume"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("expr", nargs="?", metavar="EXPR", help="an expression, in Python's syntax")
    source.add_argument(
        "--batch",
        metavar="FILE",
        help='JSON lines of {"id", "expr", "vars", "assume", "fastmath"}; - is standard input',
    )
    options.add_simplify_options(parser)
    language = parser.add_mutually_exclusive_group()
    as_language: dict[str, Any] = {"dest": "language", "action": "store_const"}
    language.add_argument(
        "--c", const="c", help="print an index or a condition as C", **as_language
    )
    language.add_argument("--numpy", const="numpy", help="print a NumPy function", **as_language)


def run(args: argparse.Namespace) -> int:
    arguments = options.simplify_arguments(args)
    if args.batch is not None:
        return _run_batch(args.batch, arguments, args.language)
    print(_simplified(args.expr, arguments, args.language))
    options.warn_of_unused_variables(args, args.expr)
    return 0


def _simplified(text: str, arguments: dict[str, Any], language: str | None) -> str:
    result = eqsat.simplify(text, **arguments)
    scope = {"vars": arguments["vars"], "assume": arguments["assume"]}
    if language == "c":
        return eqsat.to_c(result, **scope)
    if language == "numpy":
        return eqsat.to_numpy(result, rules=arguments["rules"], **scope).rstrip("\n")
    return str(result)


def _run_batch(path: str, arguments: dict[str, Any], language: str | None) -> int:
    """Answer each line as it arrives; a bad one gets an error and the others go on."""
    cases = failures = 0
    file, name = (sys.stdin.fileno(), "<stdin>") if path == "-" else (path, path)
    with open(file, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                answer = _answer(line.strip(), f"{name}:{number}", arguments, language)
                cases, failures = cases + 1, failures + ("error" in answer)
                print(json.dumps(answer), flush=True)
    if failures or not cases:
        print(f"eqsat: {name} has {cases} cases, of which {failures} failed", file=sys.stderr)
    return 1 if failures else 0


def _answer(
    line: str, place: str, arguments: dict[str, Any], language: str | None
) -> dict[str, Any]:
    try:
        case = json.loads(line)
        identifier = case.get("id") if isinstance(case, dict) else None
        json.dumps([[identifier]], allow_nan=False)  # it must be fit to write back
    except json.JSONDecodeError as error:
        cause = f"expected one JSON object on each line, in UTF-8: {error.msg}"
        return {"id": None, "error": f"{place}:{error.colno}: {cause}"}
    except (ValueError, RecursionError) as error:
        return {"id": None, "error": f"{place}: {error}"}
    try:
        arguments = arguments | _case_arguments(case, arguments)
        start = time.perf_counter()
        result = _simplified(case["expr"], arguments, language)
    except (eqsat.Error, MemoryError) as error:
        return {"id": identifier, "error": f"{place}: {str(error) or 'out of memory'}"}
    for key, meant in _MISSPELT_KEYS.items():
        if key in case and meant not in case:
            options.warn(f'{place}: "{key}" is ignored; did you mean "{meant}"?')
    return {"id": identifier, "result": result, "seconds": round(time.perf_counter() - start, 7)}


def _case_arguments(case: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Add a case's own declarations and facts to those `given` on the command line."""
    if not isinstance(case, dict) or not isinstance(case.get("expr"), str):
        raise ArgumentError('a case must be a JSON object with the text of an expression in "expr"')
    declared, facts = case.get("vars") or {}, case.get("assume") or []
    facts = [facts] if isinstance(facts, str) else facts
    fastmath = given["fastmath"] if case.get("fastmath") is None else case["fastmath"]
    if not isinstance(declared, dict):
        raise ArgumentError('"vars" must be an object such as {"i": [0, 127]}')
    if not isinstance(facts, list) or not all(isinstance(fact, str) for fact in facts):
        raise ArgumentError('"assume" must be a list of conditions as text')
    if not isinstance(fastmath, bool):
        raise ArgumentError('"fastmath" must be true or false')
    types = {name: _declaration(spec) for name, spec in declared.items()}
    return {"vars": given["vars"] | types, "assume": given["assume"] + facts, "fastmath": fastmath}


def _declaration(spec: Any) -> Any:
    if isinstance(spec, list):  # a data frame writes whole numbers as floats beside a null
        return [int(end) if _is_exact_whole_float(end) else end for end in spec]
    return options.as_type(spec) if isinstance(spec, str) else spec


def _is_exact_whole_float(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 2**53
