"""Reads from a function's bytecode what it does with the values that it asks for."""

import dis
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType

_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX", "PRECALL"}
_BOOKKEEPING = {"PUSH_NULL", "EXTENDED_ARG", "KW_NAMES", "NOP"}
_RECORDING_METHODS = {"append", "add", "extend"}


def is_being_called(frame: FrameType) -> bool:
    """Whether the name that `frame` is loading is called: `float(x)`, not `dtype=float`."""
    return frame.f_lasti in _callee_offsets(frame.f_code)


def decides_a_raise(frame: FrameType) -> bool:
    """Whether the condition that `frame` is testing is a check: an `assert`, or `if ...: raise`."""
    instructions = [x for x in dis.get_instructions(frame.f_code) if x.opname not in _BOOKKEEPING]

    def starting_at(offset: int) -> Iterator[dis.Instruction]:
        return (each for each in instructions if each.offset >= offset)

    def raises(offset: int) -> bool:
        ends = (x.opname for x in starting_at(offset) if re.search("JUMP|RETURN|RAISE", x.opname))
        return next(ends, "") == "RAISE_VARARGS"

    jump = next(each for each in starting_at(frame.f_lasti) if each.opname != "TO_BOOL")
    return jump.opname.startswith("POP_JUMP") and (raises(jump.offset + 1) or raises(jump.argval))


@functools.lru_cache(maxsize=512)
def tallies(code: CodeType) -> frozenset[str]:
    """The outside names that `code` only counts in or appends to, and so never depends on."""
    tallied, read = set[str](), set[str]()
    for nested in _with_nested(code):
        for load, *uses in _chains(nested):
            if load.opname in _LOADS:
                (tallied if _only_records(uses) else read).add(load.argval)
    return frozenset(tallied - read)


def _only_records(uses: list[dis.Instruction]) -> bool:
    if not uses:
        return False
    if uses[0].opname in _ATTRIBUTES and uses[0].argval in _RECORDING_METHODS:
        return True
    return any(use.opname == "BINARY_OP" and use.argrepr == "+=" for use in uses)


@functools.lru_cache(maxsize=512)
def _callee_offsets(code: CodeType) -> frozenset[int]:
    return frozenset(
        load.offset
        for chain in _chains(code)
        for load, use in itertools.pairwise(chain)
        if use.opname in _CALLS
    )


def _chains(code: CodeType) -> list[list[dis.Instruction]]:
    """Instructions grouped by where their source starts: `a.b(c)` gives a, .b and the call.

    Source positions mean the same in every version of Python, which stack effects do not.
    """
    chains: dict[object, list[dis.Instruction]] = defaultdict(list)
    for instruction in dis.get_instructions(code):
        at = instruction.positions
        if instruction.opname not in _BOOKKEEPING:
            known = at is not None and at.col_offset is not None
            chains[(at.lineno, at.col_offset) if at and known else instruction].append(instruction)
    return list(chains.values())


def _with_nested(code: CodeType) -> list[CodeType]:
    found = [code]
    for outer in found:
        found.extend(inner for inner in outer.co_consts if isinstance(inner, CodeType))
    return found
