"""Prints index expressions as C, where `/` and `%` truncate."""

from collections import Counter
from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

from eqsat.arith import Facts
from eqsat.errors import ArgumentError, LimitError
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.walk import always_evaluated

MAX_LENGTH = 1_000_000

_CONDITIONAL, _OR, _AND, _BITS, _COMPARE, _SUM, _PRODUCT, _UNARY = range(8)
_INFIX = {
    "add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT),
    "trunc_div": ("/", _PRODUCT), "trunc_mod": ("%", _PRODUCT),
    "lt": ("<", _COMPARE), "le": ("<=", _COMPARE), "gt": (">", _COMPARE), "ge": (">=", _COMPARE),
    "eq": ("==", _COMPARE), "ne": ("!=", _COMPARE), "and": ("&&", _AND), "or": ("||", _OR),
    "bit_and": ("&", _BITS), "bit_or": ("|", _BITS), "bit_xor": ("^", _BITS),
    "rshift": (">>", _BITS),
}  # fmt: skip
_PREFIX = {"neg": "-", "invert": "~", "not": "!"}
_RESERVED = """alignas alignof asm auto bool case char const constexpr default do double enum extern
    false float goto inline int int64_t long nullptr register restrict short signed sizeof static
    static_assert struct switch thread_local true typedef typeof uint64_t union unsigned void
    volatile"""


class _C(NamedTuple):
    """C text. It `is_wide` if C computes it in 64 bits, unlike a small literal or a comparison."""

    text: str
    precedence: int
    is_wide: bool

    def above(self, precedence: int) -> str:
        return self.text if self.precedence > precedence else f"({self.text})"

    def widened(self) -> "_C":
        return self if self.is_wide else _C(f"(int64_t){self.above(_PRODUCT)}", _UNARY, True)


def write(term: Expr, assume: Iterable[Expr]) -> str:
    facts = Facts(assume)
    nodes = postorder([term])
    uses = Counter(arg for node in nodes for arg in node.args)
    texts: dict[Expr, _C] = {}
    for node in nodes:
        _require_index(node)
        texts[node] = _print(node, [texts[arg] for arg in node.args], facts)
        if len(texts[node].text) > MAX_LENGTH:
            raise LimitError(f"the C expression would have over {MAX_LENGTH:,} characters")
        for arg in node.args:  # or a long chain would hold every one of its prefixes
            uses[arg] -= 1
            if not uses[arg]:
                del texts[arg]
    for node in always_evaluated([term]):
        if node.dtype is DType.INDEX and node.args:
            _require_fit(node, facts)
    return texts[term].text


def _require_fit(node: Expr, facts: Facts) -> None:
    """Refuse a step that overflows for every input, as `2**70` does."""
    (low, high), (least, most) = facts.bounds(node), DType.INDEX.limits
    if (low is not None and low > most) or (high is not None and high < least):
        raise ArgumentError(f"`{str(node)[:80]}` does not fit in C's int64_t")


def _require_index(node: Expr) -> None:
    if node.shape or node.dtype not in (DType.INDEX, DType.BOOL):
        found = "a tensor" if node.shape else f"of type {node.dtype}"
        hint = "; a NumPy integer has that type, and int() makes it an index"
        raise ArgumentError(
            f"to_c prints scalar indices and conditions, and `{node}` is {found}"
            + (hint if node.op == "narrow" else "")
        )


def _print(node: Expr, operands: list[_C], facts: Facts) -> _C:
    match node.op, operands:
        case "var", _:
            return _C(_name(node.name), _UNARY, node.dtype is DType.INDEX)
        case "const", _:
            return _literal(int(node.value))
        case op, [operand] if op in _PREFIX:
            return _prefix(op, operand)
        case "rshift", [left, right] if not facts.holds(node.args[1] < 64):
            return _infix("rshift", left, _extreme("lt", right, _literal(63)))  # C stops at 63
        case op, [left, right] if op in _INFIX:
            return _infix(op, left, right)
        case "floordiv" | "mod", [left, right]:
            return _floored(node, left, right, facts)
        case "min" | "max", [left, right]:
            return _extreme("lt" if node.op == "min" else "gt", left, right)
        case "abs", [operand]:
            return _choice(_infix("lt", operand, _ZERO), _prefix("neg", operand), operand)
        case "sign", [operand]:
            return _infix("sub", _infix("gt", operand, _ZERO), _infix("lt", operand, _ZERO))
        case "pow", [base, exponent] if product := _power(node, base, exponent, facts):
            return product
        case "lshift", [left, right]:
            return _shifted_left(left, right, node.args[1], facts)
        case "call", _:
            arguments = ", ".join(operand.widened().text for operand in operands)
            return _C(f"{_name(node.attrs[0].name)}({arguments})", _UNARY, False)
        case "where", _:
            return _choice(*operands)
        case "cast", [operand]:
            return operand if node.args[0].dtype is DType.BOOL else _infix("ne", operand, _ZERO)
    raise ArgumentError(f"C has no operator for {node.op}, in `{node}`")


def _name(name: str) -> str:
    if name in _RESERVED.split():
        raise ArgumentError(f"{name} is a reserved word in C")
    return name


def _literal(value: int) -> _C:
    if abs(value) > DType.INDEX.limits[1]:
        raise ArgumentError("a constant does not fit in C's int64_t")
    return _C(str(value), _UNARY, abs(value) >= 2**31)


_ZERO = _literal(0)


def _prefix(op: str, operand: _C) -> _C:
    text = operand.above(_PRODUCT)
    text = f"({text})" if text.startswith("-") else text  # or it would read as `--`
    return _C(_PREFIX[op] + text, _UNARY, operand.is_wide and op != "not")


def _infix(op: str, left: _C, right: _C) -> _C:
    symbol, level = _INFIX[op]
    if op == "rshift" or (op in ("add", "sub", "mul") and not right.is_wide):
        left = left.widened()
    # Compilers warn of bit operators beside sums, and of && inside ||, without parentheses.
    floor = {_BITS: _PRODUCT, _OR: _AND}.get(level, level)
    chains = left.precedence == level and level not in (_BITS, _COMPARE)
    text = f"{left.text if chains else left.above(floor)} {symbol} {right.above(floor)}"
    return _C(text, level, level not in (_OR, _AND, _COMPARE) and (left.is_wide or right.is_wide))


def _extreme(test: str, left: _C, right: _C) -> _C:
    return _choice(_infix(test, left, right), left, right)


def _shifted_left(value: _C, count: _C, count_node: Expr, facts: Facts) -> _C:
    """C leaves a left shift undefined for a negative value, and for a count past 63."""
    if count_node.op == "const" and 0 <= count_node.value < 63:
        return _infix("mul", value, _literal(1 << count_node.value))
    if not facts.holds(count_node < 64):  # then the value is 0, or the result would not fit
        count = _infix("bit_and", count, _literal(63))
    shifted = f"(uint64_t){value.above(_PRODUCT)} << {count.above(_PRODUCT)}"
    return _C(f"(int64_t)({shifted})", _UNARY, True)


def _power(node: Expr, base: _C, exponent: _C, facts: Facts) -> _C | None:
    """Spell a power of 2, or one with a literal exponent."""
    if node.args[0] == 2:
        return _shifted_left(_literal(1), exponent, node.args[1], facts)
    if node.args[1].op != "const" or not 0 <= node.args[1].value < DType.INDEX.bits:
        return None
    return reduce(partial(_infix, "mul"), [base] * node.args[1].value or [_literal(1)])


def _choice(condition: _C, then: _C, otherwise: _C) -> _C:
    test, first, second = (part.above(_CONDITIONAL) for part in (condition, then, otherwise))
    return _C(f"{test} ? {first} : {second}", _CONDITIONAL, then.is_wide or otherwise.is_wide)


def _floored(node: Expr, left: _C, right: _C, facts: Facts) -> _C:
    """Truncation misses the floor exactly when the remainder's sign is not the divisor's."""
    dividend, divisor = node.args
    quotient, remainder = _infix("trunc_div", left, right), _infix("trunc_mod", left, right)
    truncated = remainder if node.op == "mod" else quotient
    if facts.holds(divisor >= 0):
        if facts.holds(dividend >= 0):
            return truncated
        falls_short = _infix("lt", remainder, _ZERO)
    else:
        signs_differ = _infix("lt", _infix("bit_xor", left, right), _ZERO)
        falls_short = _infix("and", _infix("ne", remainder, _ZERO), signs_differ)
    if node.op == "mod":
        return _infix("add", remainder, _choice(falls_short, right, _ZERO))
    return _infix("sub", quotient, falls_short)
