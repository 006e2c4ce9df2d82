"""Pins what a release promises: names, parameters and flags.

A line of public_api.txt may be added to, but a program that relied on it must keep working.
`python tests/test_public_api.py` prints today's lines.
"""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np

import eqsat
import eqsat.passes
import eqsat.testing
from eqsat.api.simplify import Options
from eqsat.cli.main import build_parser
from eqsat.ir import statements
from eqsat.passes.registry import PASSES

PINNED = Path(__file__).with_name("public_api.txt")

# Members through which eqsat's own parts call each other. The manual does not offer them.
INTERNAL = {
    "PassManager().analysis",
    "PassManager().is_of_kind",
    "PassManager().run_nested",
    "PassManager().timing",
    "explain().graph",
    "load_rules().rewrites",
    "load_rules().rules",
    "compile().entry",
    "compile().plain",
    "compile().user_rules",
    "jit().with_options",
    "script().with_options",
    "jit().specialize",
    "script().plain",
    "script().user_rules",
    "script().translate",
}


def double(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = 2 * x[i]
    return out


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return signature.replace(parameters=bare, return_annotation=signature.empty)


def names_in(module):
    for name in sorted(module.__all__):
        value = getattr(module, name)
        yield f"{module.__name__}.{name}{parameters(value) if inspect.isfunction(value) else ''}"


def members_of(label, value):
    for name in dir(value):
        if not name.startswith("_") and f"{label}.{name}" not in INTERNAL:
            member = inspect.getattr_static(value, name)
            yield f"{label}.{name}{parameters(member) if inspect.isfunction(member) else ''}"


def returned_values():
    x = np.ones(4)
    rules = eqsat.load_rules(Path(__file__).parent.parent / "rules" / "polynomial.rules")
    return {
        "Expr": eqsat.var("i"),
        "explain()": eqsat.explain("i"),
        "equivalent()": eqsat.equivalent("i", "i"),
        "load_rules()": rules,
        "check()[0]": eqsat.check(rules)[0],
        "PassManager()": eqsat.passes.PassManager(),
        "compile()": eqsat.compile("i"),
        "jit()": eqsat.jit(double),
        "script()": eqsat.script(double),
        "schedule()": eqsat.schedule(eqsat.script(double), x),
    }


def statement_forms():
    for name, value in vars(statements).items():
        is_own = getattr(value, "__module__", None) == statements.__name__
        if (is_own and dataclasses.is_dataclass(value)) or name in ("block", "walk", "transform"):
            yield f"{statements.__name__}.{name}{parameters(value)}"


def flags():
    commands = build_parser()._subparsers._group_actions[0].choices
    for command, parser in commands.items():
        for action in parser._actions:
            yield f"eqsat {command} {' '.join(action.option_strings) or action.dest.upper()}"


def public_api():
    yield from names_in(eqsat)
    yield from names_in(eqsat.testing)
    yield from (f"eqsat.ops.{name}" for name in eqsat.ops.__all__)
    yield from (f"option {name}" for name in Options.__annotations__)
    for label, value in returned_values().items():
        yield from members_of(label, value)
    yield from names_in(eqsat.passes)
    yield from statement_forms()
    for name, entry in sorted(PASSES.items()):
        if entry.is_built_in:
            yield " ".join(["pass", name, *entry.defaults])
    yield from flags()


def test_the_public_api_is_as_pinned():
    assert list(public_api()) == PINNED.read_text(encoding="utf-8").splitlines()


def test_simplifying_loads_neither_llvm_nor_a_solver():
    heavy = "{'llvmlite', 'z3', 'islpy', 'sympy', 'hypothesis'}"
    code = f"import eqsat, sys; eqsat.simplify('x % 8 % 4'); assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    print(*public_api(), sep="\n")
