"""The pass `remove-tensor-mutation`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from eqsat.analysis.aliasing import writes_of
from eqsat.ir import Expr, make
from eqsat.ir.names import Names, label
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Allocate, Block, Function, Let, Primitive, Stmt, is_primitive, walk
from eqsat.ir.summaries import remembered
from eqsat.ir.views import base_of
from eqsat.ir.walk import Substitution
from eqsat.passes.manager import Context
from eqsat.passes.registry import register_pass
from eqsat.passes.rewriting import variables_in, variables_used, with_bodies

# What the front end calls an array to which the source gives no name.
_UNNAMED = re.compile(r"t(_\d+)?")


@register_pass("remove-tensor-mutation")
def remove_tensor_mutation(
    function: Function, context: Context, *, keep_loops: bool = False
) -> Function:
    """Turn whole-array writes to a new array that has no alias into values, which then fuse."""
    if not any(is_primitive(stmt, "assign") for stmt in walk(function.body)):
        return function
    remover = _Remover(Names.of(function), keep_loops)
    return replace(function, body=remover.block(function.body))


class _Remover:
    def __init__(self, names: Names, keeps_named: bool) -> None:
        self._names, self._keeps_named = names, keeps_named

    def block(self, body: Block) -> Block:
        stmts = [with_bodies(stmt, self.block) for stmt in body.stmts]
        for allocation in [s for s in stmts if isinstance(s, Allocate) and s.buffer.shape]:
            if self._keeps_named and not _UNNAMED.fullmatch(label(allocation.buffer.name)):
                continue
            start = stmts.index(allocation)
            stmts[start:] = self._as_values(allocation.buffer, stmts[start + 1 :]) or stmts[start:]
        return Block(tuple(stmts))

    def _as_values(self, buffer: Expr, stmts: Sequence[Stmt]) -> list[Stmt] | None:
        """Rewrite the statements after an allocation, up to the first that needs the memory."""
        out: list[Stmt] = []
        current: Expr | None = None
        removed = 0
        for position, stmt in enumerate(stmts):
            if buffer not in _needed_by(stmt):
                out.append(stmt)
            elif (value := _new_value(buffer, stmt, current)) is not None:
                current, removed = self._names.like(buffer), removed + 1
                out.append(Let(current, value))
            elif current is not None and self._only_reads(buffer, stmt):
                out += substitute_in(stmt, {buffer: current}).stmts
            elif current is not None and removed > 1:
                filled = Primitive("assign", (buffer, current))
                return [*out, Allocate(buffer), filled, *stmts[position:]]
            else:
                return None
        return out

    def _only_reads(self, buffer: Expr, root: Stmt) -> bool:
        others = (s for s in walk(root) if not isinstance(s, Let) and not is_primitive(s, "assign"))
        is_handed_on = any(base_of(read) is buffer for stmt in others for read in stmt.reads)
        return not (is_handed_on or buffer.name in writes_of(root).buffers)


@remembered
def _needed_by(root: Stmt) -> set[Expr]:
    return {variable for stmt in walk(root) for variable in variables_used(stmt)}


def _new_value(buffer: Expr, stmt: Stmt, current: Expr | None) -> Expr | None:
    """Return all that a buffer holds after a statement, if that is a write that can be a value."""
    if not is_primitive(stmt, "assign"):
        return None
    target, written = stmt.reads
    if current is None and (target is not buffer or buffer in variables_in([written])):
        return None
    written = written if current is None else Substitution({buffer: current})(written)
    value = make("broadcast_to", [written], (target.shape,))
    if target is buffer:
        return value
    if current is not None and target.op == "slice" and target.args[0] is buffer:
        return make("update_slice", [current, value], target.attrs[:2])
    return None
