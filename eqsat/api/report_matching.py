"""Says how near a pattern came to a match, by laying it over the terms as they are written.

Over `i // n`, the pattern `x // c0` gets as far as its divisor: `c0` matches only a literal.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir import Expr, postorder
from eqsat.ir.functions import REDUCTION_NAMES, SCAN_NAMES
from eqsat.ir.operators import OPERATORS
from eqsat.rulefile import Rule
from eqsat.rulefile.guards import is_literal_name
from eqsat.rulefile.patterns import Leaf, Operator, Pattern, pattern_of
from eqsat.rulefile.views import ANY_FUNCTION, Head, views

_MOST_TERMS, _LONGEST_TERM = 500, 80


class _Overlay(NamedTuple):
    """How many parts of a pattern have matched, the names so far, and what stopped it."""

    depth: int
    bound: Mapping[str, Expr]
    obstacle: str | None = None


def quoted(term: object) -> str:
    text = " ".join(str(term).split())
    return f"`{text}`" if len(text) <= _LONGEST_TERM else f"`{text[:_LONGEST_TERM]}...`"


def nearest_miss(rule: Rule, nodes: Sequence[Expr]) -> str:
    """Say what keeps a rule's left side from the one of `nodes` that it fits best."""
    patterns, texts = _patterns(rule, nodes)
    found = [
        (overlay, node)
        for pattern in patterns
        for node in [x for x in nodes if isinstance(pattern, Leaf) or _operands(pattern, x)][
            :_MOST_TERMS
        ]
        for overlay in [_with_dtypes(rule, _overlaid(pattern, node, _Overlay(0, {}), texts), node)]
    ]
    if not found:
        names = dict.fromkeys(_name(each.head) for each in patterns if isinstance(each, Operator))
        return f"no term here has {' or '.join(names) or 'its type'}"
    overlay, node = max(found, key=lambda pair: (pair[0].obstacle is None, pair[0].depth))
    if overlay.obstacle:
        return f"the nearest is {quoted(node)}, but {overlay.obstacle}"
    if searched := rule.syntax.searched:
        asked = " and ".join(f"`has({ast.unparse(phrase.tree)})`" for phrase in searched)
        return f"{quoted(node)} fits its left side, but {asked} found no such term"
    return f"{quoted(node)} fits as it is written, but was simplified before the rule could see it"


def _patterns(rule: Rule, nodes: Sequence[Expr]) -> tuple[list[Pattern], dict[Pattern, Expr]]:
    """Return the left sides for the dtypes that occur, and the terms that their parts stand for."""
    present = {node.dtype for node in nodes}
    dtypes = [dtype for dtype in rule.domain.dtypes if dtype in present]
    if rule.domain.tensor:
        variants = dict.fromkeys(variant for dtype in dtypes for variant in rule.variants(dtype))
        return [variant.patterns[0] for variant in variants], {}
    lefts = [rewrite.left for dtype in dtypes for rewrite in rule.rewrites(dtype)]
    texts = {pattern_of(part): part for part in postorder(lefts)}
    return list(dict.fromkeys(map(pattern_of, lefts))), texts


def _operands(pattern: Operator, term: Expr) -> list[Sequence[Expr]]:
    """Return each way to see a term as the pattern's operator."""
    is_other_cast = pattern.head.op == "cast" and pattern.head.attrs not in ((), (term.dtype,))
    seen = views(term) if term.args and not is_other_cast else ()
    return [operands for head, operands in seen if head.kind(len(operands)) == pattern.kind]


def _overlaid(
    pattern: Pattern, term: Expr, start: _Overlay, texts: Mapping[Pattern, Expr]
) -> _Overlay:
    if isinstance(pattern, Leaf):
        return _at_leaf(pattern, term, start)

    def each_way() -> Iterator[_Overlay]:
        for operands in _operands(pattern, term):
            overlay = start._replace(depth=start.depth + 1)
            for part, operand in zip(pattern.operands, operands, strict=True):
                overlay = overlay if overlay.obstacle else _overlaid(part, operand, overlay, texts)
            yield overlay

    text = ast.unparse(pattern.tree) if pattern.tree else texts.get(pattern)
    wanted = (
        f"does not match {quoted(text)}" if text is not None else f"lacks {_name(pattern.head)}"
    )
    failed = start._replace(obstacle=f"{quoted(term)} {wanted}")
    return max(each_way(), key=lambda each: (each.obstacle is None, each.depth), default=failed)


def _at_leaf(leaf: Leaf, term: Expr, start: _Overlay) -> _Overlay:
    name, number = leaf
    if number is not None and not (term.op == "const" and term.value == number):
        return start._replace(obstacle=f"{quoted(term)} is not {number}")
    if name and is_literal_name(name) and term.op != "const":
        return start._replace(obstacle=f"{name} matches only a literal, and not {quoted(term)}")
    if name and (earlier := start.bound.get(name, term)) is not term:
        return start._replace(obstacle=f"{name} cannot be {quoted(earlier)} and {quoted(term)}")
    return _Overlay(start.depth + 1, {**start.bound, name: term} if name else start.bound)


def _with_dtypes(rule: Rule, overlay: _Overlay, node: Expr) -> _Overlay:
    terms = [node, *overlay.bound.values()]
    if overlay.obstacle or any(term.dtype in rule.domain.dtypes for term in terms):
        return overlay
    dtype = terms[-1].dtype
    return overlay._replace(obstacle=f"[{rule.domain.name}] does not cover its dtype, {dtype}")


def _name(head: Head) -> str:
    if head.op == ANY_FUNCTION:
        return "an elementwise function"
    if head.op in ("reduce", "scan"):
        return f"`{(REDUCTION_NAMES if head.op == 'reduce' else SCAN_NAMES)[head.attrs[0]]}`"
    if head.op == "call":
        return f"`{head.attrs[0].name}`"
    return f"`{(head.op in OPERATORS and OPERATORS[head.op].symbol) or head.op}`"
