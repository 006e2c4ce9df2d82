"""The little that tracing reads from bytecode, where Python gives a stand-in no other sign."""

import dis
import functools
import itertools
from collections import defaultdict
from types import CodeType, FrameType

_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX", "PRECALL"}
_BOOKKEEPING = {"PUSH_NULL", "EXTENDED_ARG", "KW_NAMES", "NOP"}


def is_being_called(frame: FrameType) -> bool:
    """Whether the name that `frame` is loading is called: `float(x)`, not `dtype=float`.

    Without source positions the answer is no, which can only make a trace give up.
    """
    return frame.f_lasti in _callee_offsets(frame.f_code)


@functools.lru_cache(maxsize=512)
def vocabulary(code: CodeType) -> frozenset[str]:
    """The names of the operations, globals and attributes in `code`, `is None` aside."""
    nested = (vocabulary(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    instructions = [x for x in dis.get_instructions(code) if x.opname not in _BOOKKEEPING]
    operations = (
        each.opname
        for previous, each in itertools.pairwise(instructions)
        if (each.opname, previous.opname, previous.argval) != ("IS_OP", "LOAD_CONST", None)
    )
    return frozenset(operations).union(code.co_names, *nested)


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
