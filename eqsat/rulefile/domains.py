"""Headings: which dtypes the rules below one are claimed for, and under what arithmetic."""

import difflib
import re
from dataclasses import dataclass

from eqsat.ir import FLOAT_DTYPES, INTEGER_DTYPES, DType
from eqsat.rulefile.scanner import Span

GROUPS: dict[str, tuple[DType, ...]] = {
    **{dtype.value: (dtype,) for dtype in DType},
    "int": INTEGER_DTYPES,
    "signed": tuple(dtype for dtype in INTEGER_DTYPES if dtype.is_signed),
    "unsigned": tuple(dtype for dtype in INTEGER_DTYPES if not dtype.is_signed),
    "float": FLOAT_DTYPES,
}
_MODIFIERS = ("tensor", "fastmath", "broadcast", "ring", "equation")


@dataclass(frozen=True)
class Domain:
    """What a heading claims. Under `fastmath`, floats stand for real numbers.

    `broadcast` claims operands that NumPy stretches or stacks, and broadcasts the result.
    """

    name: str
    dtypes: tuple[DType, ...]
    fastmath: bool = False
    tensor: bool = False
    broadcast: bool = False
    equation: bool = False  # The rules do not fire, but the normal form of reals uses them.

    def needs_fastmath(self, dtype: DType) -> bool:
        """A rule that holds in any ring is exact for integers."""
        return self.fastmath and dtype.is_float


def read_heading(heading: Span) -> Domain:
    """Read an entry such as `[int8, uint8]` or `[tensor fastmath]`."""
    inside, bracket, rest = heading.text[1:].partition("]")
    if not bracket or rest:
        cause = "a heading stands alone on its line" if bracket else "this heading lacks its `]`"
        raise heading.error(cause, len(inside) + 1 + len(bracket))
    words = {match[0]: match.start() + 1 for match in re.finditer(r"[^\s,]+", inside)}
    if not words:
        raise heading.error("this heading is empty; name a domain, such as [index]")
    for word, offset in words.items():
        if word not in GROUPS and word not in _MODIFIERS:
            raise heading.error(_unknown_domain(word), offset)
    for item in map(str.split, inside.split(",")):
        if item and set(item) <= set(_MODIFIERS) and set(item) != words.keys():
            cause = (
                f"{item[0]} qualifies a whole heading without a comma, as in [{item[0]} float32]"
            )
            raise heading.error(cause, words[item[0]])
    return _domain(heading, words)


def _domain(heading: Span, words: dict[str, int]) -> Domain:
    tensor, fastmath, broadcast, ring, equation = (modifier in words for modifier in _MODIFIERS)
    dtypes = tuple(dict.fromkeys(dtype for word in words for dtype in GROUPS.get(word, ())))
    if fastmath and not all(dtype.is_float for dtype in dtypes):
        raise heading.error("fastmath applies to floats only", words["fastmath"])
    for word in ("broadcast", "ring"):
        if word in words and not tensor:
            raise heading.error(f"{word} qualifies tensor, as in [tensor {word}]", words[word])
    if equation and (tensor or not fastmath):
        raise heading.error("equations stand under [fastmath equation]", words["equation"])
    default = FLOAT_DTYPES if fastmath else (*FLOAT_DTYPES, *INTEGER_DTYPES)
    if not (fastmath or ring):
        default += (DType.BOOL, DType.INDEX) if broadcast else (DType.BOOL,)
    name = " ".join(heading.text[1:-1].split())
    return Domain(name, dtypes or default, fastmath or ring, tensor, broadcast, equation)


def _unknown_domain(word: str) -> str:
    close = difflib.get_close_matches(word.lower(), [*GROUPS, *_MODIFIERS], n=1)
    if close:
        return f"unknown domain {word}; did you mean {close[0]}?"
    return f"unknown domain {word}; use index, bool, int, float, a dtype, fastmath or tensor"
