"""Writes expressions as text, with the fewest parentheses, so that the parser reads them back."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from eqsat.errors import LimitError, spelled
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, postorder
from eqsat.ir.functions import REDUCTION_NAMES, SCAN_NAMES
from eqsat.ir.matrices import is_identity
from eqsat.ir.operators import COMPARISONS, CONVERSIONS, ELEMENTWISE, SYMBOLS, promoted_operands
from eqsat.ir.tensors import accumulator_dtype
from eqsat.ir.text.source import SourceText
from eqsat.ir.types import DType

MAX_INLINE_LENGTH = 10_000
_SAFE_DEPTH = 60  # Python's parser reads any text that nests no deeper

_LEVELS = [
    "or", "and", "not", " ".join(COMPARISONS), "bit_or", "bit_xor", "bit_and", "lshift rshift",
    "add sub", "mul truediv floordiv mod matmul", "neg invert", "pow",
]  # fmt: skip
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_UNARY, _ATOM = _PRECEDENCE["neg"], len(_LEVELS)


class _Text(NamedTuple):
    text: str
    precedence: int = _ATOM

    def at_least(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def show(root: Expr) -> str:
    """Return one line, or for a very long or deep term, `name = expr` lines and then the result."""
    *definitions, result = show_lines(root)
    return "\n".join([*definitions, result])


def show_lines(root: Expr, reserved: Iterable[str] = ()) -> list[str]:
    nodes = postorder([root])
    inline = _inline(nodes)
    return _with_shorthand(nodes, reserved) if inline is None else [inline]


def _inline(nodes: list[Expr]) -> str | None:
    texts: dict[Expr, _Text] = {}
    for node in nodes:
        texts[node] = _render(node, texts)
        if node.args and len(texts[node].text) > MAX_INLINE_LENGTH:
            return None
    text = texts[nodes[-1]].text
    if len(nodes) > _SAFE_DEPTH and _depth(nodes) > _SAFE_DEPTH:
        try:
            SourceText(text, "<expression>").parse()
        except LimitError:
            return None
    return text


def _depth(nodes: list[Expr]) -> int:
    depths: dict[Expr, int] = {}
    for node in nodes:
        depths[node] = 1 + max([depths[arg] for arg in node.args], default=0)
    return depths[nodes[-1]]


def _with_shorthand(nodes: list[Expr], reserved: Iterable[str]) -> list[str]:
    uses = Counter(arg for node in nodes for arg in node.args)
    taken = {*reserved, *nodes[-1].vars}
    names: Iterator[str] = (f"t{k}" for k in itertools.count() if f"t{k}" not in taken)
    lines: list[str] = []
    texts: dict[Expr, _Text] = {}
    depths: dict[Expr, int] = {}
    for node in nodes[:-1]:
        texts[node] = _render(node, texts)
        depths[node] = 1 + max((depths[arg] for arg in node.args), default=0)
        if node.args and (uses[node] > 1 or depths[node] >= _SAFE_DEPTH // 2):
            name = next(names)
            lines.append(f"{name} = {texts[node].text}")
            texts[node], depths[node] = _Text(name), 0
    return [*lines, _render(nodes[-1], texts).text]


def _render(node: Expr, texts: dict[Expr, _Text]) -> _Text:
    if node.op == "var":
        return _Text(node.name)
    if node.op == "const":
        return _literal(node) if node.weak else _Text(f"{node.dtype}({_literal(node).text})")
    operands = _operand_texts(node, texts)
    if node.op in SYMBOLS:
        return _infix(node.op, operands)
    if node.op in ("transpose", "slice", "load") and (text := _postfix(node, operands)):
        return _Text(text)
    if _is_trace(node):
        return _Text(f"trace({texts[node.args[0].args[0]].text})")
    name, arguments = _as_call(node, [operand.text for operand in operands])
    return _Text(f"{name}({', '.join(arguments)})")


def _operand_texts(node: Expr, texts: dict[Expr, _Text]) -> list[_Text]:
    """Leave out the dtype of a literal, or of an index, where another operand implies it."""
    if node.op in SYMBOLS and node.args[0].weak:
        return [texts[arg] for arg in node.args]
    peers: Sequence[Expr] = ()
    if node.op in ELEMENTWISE or node.op in ("call", "ramp"):
        peers = promoted_operands(node.op, node.args)
    if all(peer.op in ("const", "narrow") for peer in peers):
        peers = ()

    def text(arg: Expr) -> _Text:
        if arg.op == "const" and arg in peers:
            return _literal(arg)
        if arg.op == "narrow" and arg in peers and node.op not in COMPARISONS:
            return texts[arg] if arg.args[0].op == "const" else texts[arg.args[0]]
        return texts[arg]

    return [text(arg) for arg in node.args]


def _literal(node: Expr) -> _Text:
    text = shortest_float(node) if isinstance(node.value, float) else spelled(node.value)
    return _Text(text, _UNARY if text.startswith("-") else _ATOM)


def shortest_float(node: Expr) -> str:
    if math.isfinite(node.value) and not node.weak and node.value != round(node.value % 2**24):
        for digits in range(9):
            rounded = float(f"{node.value:.{digits}e}")
            if const(rounded, node.dtype) is node:
                return repr(rounded)
    return repr(node.value)


def _infix(op: str, operands: list[_Text]) -> _Text:
    level, symbol = _PRECEDENCE[op], SYMBOLS[op]
    if len(operands) == 1:
        return _Text(f"{symbol}{' ' if op == 'not' else ''}{operands[0].at_least(level)}", level)
    left = level + 1 if op == "pow" or op in COMPARISONS else level
    right = _UNARY if op == "pow" else level + 1
    return _Text(f"{operands[0].at_least(left)} {symbol} {operands[1].at_least(right)}", level)


def _postfix(node: Expr, operands: list[_Text]) -> str | None:
    source = operands[0].at_least(_ATOM)
    if node.op == "load":
        return f"{source}[{', '.join(index.text for index in operands[1:]) or '()'}]"
    if node.op == "transpose":
        return f"{source}.T" if node.attrs[0] == tuple(reversed(range(node.ndim))) else None
    windows = [_window(*axis) for axis in zip(node.args[0].shape, *node.attrs, strict=True)]
    if None in windows:
        return None
    while windows[-1] == ":":
        windows.pop()
    return f"{source}[{', '.join(map(str, windows))}]"


def _window(size: Any, start: Any, step: int, count: Any) -> str | None:
    """Spell one axis of a slice, if its ends are known."""
    if (start, step, count) == (0, 1, size):
        return ":"
    if not all(isinstance(part, int) for part in (size, start, count)) or count == 0:
        return None
    stop = start + (count - 1) * step + (1 if step > 0 else -1)
    first = "" if start == (0 if step > 0 else size - 1) else start
    last = stop if 0 <= start + count * step < size else ""
    return f"{first}:{last}" if step == 1 else f"{first}:{last}:{step}"


def _is_trace(node: Expr) -> bool:
    return (
        node.op == "reduce"
        and node.args[0].op == "diagonal"
        and node.args[0].ndim == 1
        and node.attrs[0] == "add"
        and accumulator_dtype(node.dtype) is node.dtype
    )


def _as_call(node: Expr, operands: list[str]) -> tuple[str, list[str]]:
    """Return the function name and the arguments that spell a node."""
    op, attrs = node.op, node.attrs
    match op:
        case "cast":
            return node.dtype, operands
        case "reduce" | "scan":
            names = REDUCTION_NAMES if op == "reduce" else SCAN_NAMES
            return names[attrs[0]], [*operands, *_accumulation_options(node)]
        case "argmin" | "argmax":
            return op, [*operands, f"axis={attrs[0]}"]
        case "concatenate":
            return op, [f"[{', '.join(operands)}]", f"axis={attrs[0]}"]
        case "diagonal":
            return op, operands if node.ndim == 1 else [*operands, "axis1=-2", "axis2=-1"]
        case "diag" if is_identity(node):
            dtype = [f'dtype="{node.dtype}"'] * (node.dtype is not DType.FLOAT64)
            return "eye", [str(node.shape[0]), *dtype]
        case "tril" | "triu" if attrs == (0,):
            return op, operands
        case "broadcast_to" if node.ndim == 1:
            return "broadcast", [*operands, str(node.shape[0])]
        case "trunc_mod" if node.dtype.is_float:
            return "fmod", operands
        case "call":
            return attrs[0].name, operands
        case "external":
            return attrs[0].name, operands + [f"result={attrs[1]}"] * (len(attrs[0].results) > 1)
    spelled = [f'"{attr}"' if op in CONVERSIONS else str(attr) for attr in attrs]
    return "strided_slice" if op == "slice" else op, [*operands, *spelled]


def _accumulation_options(node: Expr) -> list[str]:
    combiner, axis = node.attrs
    if node.op == "scan":
        options = [f"axis={axis}"]
    else:
        options = [f"axis={axis[0] if len(axis) == 1 else axis}"] if node.shape else []
    if combiner in ("add", "mul") and accumulator_dtype(node.dtype) is not node.dtype:
        options.append(f'dtype="{node.dtype}"')
    return options
