"""Regroups long sums, products and like chains so that the rules' patterns can match them.

Rules for associativity would find the same matches, among exponentially many terms that match
nothing. Here the patterns themselves say which operands to bring together. `exp(x) * exp(y)` has
two *slots* that each ask for an `exp`, so `exp(a) * b * exp(c)` gives `exp(a) * exp(c) * b`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from eqsat.egraph.safeguards import is_centred, is_scaled, keeps_its_factors
from eqsat.ir import Expr, make, postorder
from eqsat.rulefile import is_literal_variable

MAX_OPERANDS = 24
MAX_REGROUPINGS = 12  # of one chain for one pattern

Signed = tuple[int, Expr]

_FAMILIES = {op: op for op in ("add", "mul", "min", "max", "bit_and", "bit_or", "bit_xor")}
_FAMILIES["sub"] = "add"
_LITERAL, _REPEATED, _FREE = "a literal", "a repeated variable", "a free variable"


def _is_safeguard(node: Expr) -> bool:
    return is_centred(node) or (node.op == "mul" and (is_scaled(node) or keeps_its_factors(node)))


def operands_of(chain: Expr, is_whole: Callable[[Expr], bool] = _is_safeguard) -> list[Signed]:
    """Flatten a sum or a product, as far as the limit allows, but for parts that stay whole."""
    found: list[Signed] = []
    pending, family = [(1, chain)], _FAMILIES[chain.op]
    while pending:
        sign, node = pending.pop()
        has_room = len(found) + len(pending) + 2 <= MAX_OPERANDS
        if _FAMILIES.get(node.op) == family and has_room and not is_whole(node):
            pending += (-sign if node.op == "sub" else sign, node.args[1]), (sign, node.args[0])
        else:
            found.append((sign, node))
    return found


def chains_in(roots: Iterable[Expr], nodes: list[Expr]) -> list[Expr]:
    """Return the sums and products among `nodes` that are not just part of a longer one."""
    outer = dict.fromkeys(roots)
    for node in nodes:
        family = _FAMILIES.get(node.op)
        outer |= {arg: None for arg in node.args if _FAMILIES.get(arg.op) != family}
    return [node for node in outer if node.op in _FAMILIES]


class Slot(NamedTuple):
    """What one operand of a pattern's chain asks for. It has a variable in common with `kin`."""

    sign: int
    kind: str
    kin: int | None


class ChainPattern(NamedTuple):
    family: str
    slots: tuple[Slot, ...]
    is_root: bool  # if so, it may match just some operands of a chain


def chain_patterns(left: Expr) -> dict[ChainPattern, Expr]:
    """Return the chains in a pattern that ask for something of their operands."""
    nodes = postorder([left])
    uses = Counter(arg for node in nodes for arg in node.args)
    found = {}
    for chain in chains_in([left], nodes):
        operands = operands_of(chain, is_whole=lambda _: False)
        slots = []
        for position, (sign, operand) in enumerate(operands):
            names = operand.vars.keys()
            kin = [k for k in range(position) if names & operands[k][1].vars.keys()]
            slots.append(Slot(sign, _kind(operand, uses), kin[0] if kin else None))
        if any(slot.kind != _FREE for slot in slots):
            found[ChainPattern(_FAMILIES[chain.op], tuple(slots), chain is left)] = chain
    return found


def _kind(operand: Expr, uses: Counter[Expr]) -> str:
    if operand.op == "const" or is_literal_variable(operand):
        return _LITERAL
    if operand.op == "var":
        return _REPEATED if uses[operand] > 1 else _FREE
    return operand.op


def regroupings(chain: Expr, patterns: dict[ChainPattern, Expr]) -> Iterator[Expr]:
    """Yield the chain regrouped as each pattern would have it."""
    operands, family = operands_of(chain), _FAMILIES[chain.op]
    # Brought together, two float literals could overflow; `collect_terms` merges those that do not.
    literals = sum(operand.op == "const" for _, operand in operands)
    if len(operands) < 3 or (chain.dtype.is_float and literals > 1):
        return
    parts = [_near(operand) for _, operand in operands]
    for pattern, skeleton in patterns.items():
        if pattern.family == family and len(pattern.slots) <= len(operands):
            choices = _choices(pattern.slots, operands, parts, ())
            for chosen in islice(choices, MAX_REGROUPINGS):
                if (regrouped := _regrouped(pattern, skeleton, operands, chosen)) is not None:
                    yield regrouped


def _near(operand: Expr) -> set[Expr]:
    """Return what a variable in a pattern for this operand could stand for."""
    found, layer = {operand}, [operand]
    for _ in range(3):
        layer = [arg for node in layer for arg in node.args[:4]]
        found.update(layer)
    return found


def _choices(
    slots: tuple[Slot, ...], operands: list[Signed], parts: list[set[Expr]], chosen: tuple[int, ...]
) -> Iterator[tuple[int, ...]]:
    """Yield an operand's position for each slot. A free slot gets -1, and later what is left."""
    if len(chosen) == len(slots):
        yield chosen
        return
    slot = slots[len(chosen)]
    if slot.kind == _FREE and -1 not in chosen:
        yield from _choices(slots, operands, parts, (*chosen, -1))
        return
    for position, (sign, operand) in enumerate(operands):
        suits = slot.kind in (_REPEATED, _FREE, _LITERAL if operand.op == "const" else operand.op)
        is_akin = slot.kin is None or not parts[position].isdisjoint(parts[chosen[slot.kin]])
        if suits and is_akin and sign == slot.sign and position not in chosen:
            yield from _choices(slots, operands, parts, (*chosen, position))


def _regrouped(
    pattern: ChainPattern, skeleton: Expr, operands: list[Signed], chosen: tuple[int, ...]
) -> Expr | None:
    rest = [operand for position, operand in enumerate(operands) if position not in chosen]
    fillers = [operands[position][1] for position in chosen]
    if -1 in chosen:
        free = chosen.index(-1)
        turned = [(sign * pattern.slots[free].sign, operand) for sign, operand in rest]
        if all(sign < 0 for sign, _ in turned):
            return None
        fillers[free], rest = joined(pattern.family, turned), []
    if rest and not pattern.is_root:
        return None
    return joined(pattern.family, [(1, _filled(skeleton, pattern.family, iter(fillers))), *rest])


def _filled(skeleton: Expr, family: str, fillers: Iterator[Expr]) -> Expr:
    if _FAMILIES.get(skeleton.op) != family:
        return next(fillers)
    return make(skeleton.op, [_filled(arg, family, fillers) for arg in skeleton.args])


def joined(family: str, operands: list[Signed]) -> Expr:
    (_, total), *others = sorted(operands, key=lambda operand: -operand[0])
    for sign, operand in others:
        total = make(family if sign > 0 else "sub", [total, operand])
    return total
