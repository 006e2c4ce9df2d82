"""What the text of a case means and costs. It shares no code with eqsat, so that it can judge it.

Expressions mean what they mean in Python: unbounded integers, floor division, and lazy `where`,
`and` and `or`.
"""

import ast
import json
import operator as op
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

Case = Mapping[str, Any]
Node = tuple[str, tuple[Any, ...]]  # operator and operand positions, or a leaf and its payload

CORPORA = ("inductor", "tinygrad", "tvm", "nnc")


def read_cases(path: str | Path) -> list[Case]:
    lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    return [json.loads(line) for line in lines if line.strip()]


def corpus(name: str) -> list[Case]:
    return read_cases(Path(__file__).with_name("cases") / f"{name}.jsonl")


def trunc_div(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# name: (meaning, price, operand sorts, result sort); i is integer, b is boolean, * is either.
OPS: dict[str, tuple[Callable[..., int], int, str, str]] = {
    "Add": (op.add, 1, "ii", "i"),
    "Sub": (op.sub, 1, "ii", "i"),
    "USub": (op.neg, 1, "i", "i"),
    "min": (min, 1, "ii", "i"),
    "max": (max, 1, "ii", "i"),
    "abs": (abs, 1, "i", "i"),
    "Mult": (op.mul, 2, "ii", "i"),
    "LShift": (op.lshift, 2, "ii", "i"),
    "FloorDiv": (op.floordiv, 4, "ii", "i"),
    "RShift": (op.rshift, 4, "ii", "i"),
    "Mod": (op.mod, 4, "ii", "i"),
    "trunc_div": (trunc_div, 4, "ii", "i"),
    "trunc_mod": (lambda a, b: a - b * trunc_div(a, b), 4, "ii", "i"),
    "BitAnd": (op.and_, 4, "ii", "i"),
    "BitOr": (op.or_, 4, "ii", "i"),
    "BitXor": (op.xor, 4, "ii", "i"),
    "Eq": (op.eq, 1, "**", "b"),
    "NotEq": (op.ne, 1, "**", "b"),
    "Lt": (op.lt, 1, "ii", "b"),
    "LtE": (op.le, 1, "ii", "b"),
    "Gt": (op.gt, 1, "ii", "b"),
    "GtE": (op.ge, 1, "ii", "b"),
    "And": (op.and_, 1, "bb", "b"),
    "Or": (op.or_, 1, "bb", "b"),
    "Not": (op.not_, 1, "b", "b"),
    "where": (lambda c, a, b: a if c else b, 1, "b**", "*"),
}


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[tuple[Node, ...], str]:
    """Return the distinct subexpressions, operands first and the root last, and the root's sort."""
    index: dict[Node, int] = {}
    sorts: list[str] = []

    def intern(node: Node, sort: str) -> int:
        if node not in index:
            index[node] = len(sorts)
            sorts.append(sort)
        return index[node]

    def apply(kind: str | ast.AST, *args: int) -> int:
        name = kind if isinstance(kind, str) else type(kind).__name__
        got = "".join(sorts[a] for a in args)
        if name not in OPS or not got or OPS[name][2].replace("*", got[-1]) != got:
            raise ValueError(f"unknown operator or wrong operands: {name}({got})")
        return intern((name, args), OPS[name][3].replace("*", got[-1]))

    def walk(tree: ast.expr) -> int:
        match tree:
            case ast.Constant(bool(value)):
                return intern(("bool", (value,)), "b")
            case ast.Constant(int(value)):
                return intern(("int", (value,)), "i")
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))) if type(value) is int:
                return intern(("int", (-value,)), "i")
            case ast.Name(name):
                return intern(("var", (name,)), "i")
            case ast.UnaryOp(kind, operand):
                return apply(kind, walk(operand))
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                return apply(kind, walk(left), walk(right))
            case ast.BoolOp(kind, [first, *rest]):
                result = walk(first)
                for operand in rest:
                    result = apply(kind, result, walk(operand))
                return result
            case ast.Call(ast.Name(name), args, []) if name.islower():
                return apply(name, *map(walk, args))
        raise ValueError(f"unsupported syntax: {ast.unparse(tree)}")

    root = walk(ast.parse(text.strip(), mode="eval").body)
    return tuple(index), sorts[root]


def cost(text: str) -> int:
    """Price each distinct subexpression once; a division by a non-literal costs 16."""
    nodes = parse(text)[0]
    prices = [(OPS[name][1], args) for name, args in nodes if name in OPS]
    return sum(16 if p == 4 and nodes[args[1]][0] != "int" else p for p, args in prices)


def apply_op(name: str, operands: tuple[Any, ...]) -> int | None:
    """Apply one operator. None stands for a division by zero, and spreads unless skipped."""
    first = operands[0]
    if first is None:
        return None
    if name == "where":
        return operands[1] if first else operands[2]
    if name in ("And", "Or"):
        return operands[1] if bool(first) == (name == "And") else first
    try:
        return None if None in operands else OPS[name][0](*operands)
    except ZeroDivisionError:
        return None


def evaluate_all(text: str, envs: Sequence[Mapping[str, int]]) -> list[int | None]:
    columns: list[list[int | None]] = []
    for name, args in parse(text)[0]:
        if name in OPS:
            columns.append(
                [apply_op(name, row) for row in zip(*[columns[a] for a in args], strict=True)]
            )
        else:
            columns.append(
                [env[args[0]] for env in envs] if name == "var" else [args[0]] * len(envs)
            )
    return columns[-1]


def leaves(text: str, kind: str) -> list[Any]:
    return [args[0] for name, args in parse(text)[0] if name == kind]
