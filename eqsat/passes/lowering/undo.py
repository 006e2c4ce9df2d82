"""Makes a call undoable, where it may have to be refused after it has written the caller's arrays.

Only a write that a refusal can follow is saved. Where that refusal is of an integer past 64 bits,
the call first bounds its integers by its arguments, and saves nothing if they are small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from eqsat.analysis.dependence.quick import steps_by_one
from eqsat.errors import Refusal
from eqsat.ir import DType, Expr, const, make, postorder, var
from eqsat.ir.names import Names
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    ExternalCall,
    For,
    Function,
    If,
    IndirectCall,
    Let,
    LoopKind,
    Module,
    Raise,
    Stmt,
    Store,
    block,
    is_primitive,
    walk,
)
from eqsat.ir.views import base_of, element_of, only_moves_unit_axes
from eqsat.passes.lowering.magnitudes import ANY, Bound, Magnitudes, largest, may_overflow
from eqsat.passes.rewriting import Loop, variables_in, with_bodies

# Half of the range is left for the rounding of the bounds.
_SURE_TO_FIT = ANY / 2


@dataclass(frozen=True)
class Save(Stmt):
    """Keeps a box of a buffer, to be put back if the call is refused.

    The box lies between two corners, which it includes, and is cut off at the buffer's edges.
    """

    READS, BUFFERS = ("first", "last"), ("buffer",)
    buffer: Expr
    first: tuple[Expr, ...]
    last: tuple[Expr, ...]


def with_writes_saved(module: Module) -> tuple[Module, bool]:
    """Also say if arrays in lists, which nothing here saves, may be written before a refusal.

    The entry has unique names, and its independent loops are marked.
    """
    saver = _Saver(module)
    return Module((saver.run(), *module.functions[1:])), saver.saves_references


def saves_for(root: Stmt) -> list[Save]:
    """Cover all that a statement stores in the buffers from outside it."""
    stmts = list(walk(root))
    own = {variable for stmt in stmts for variable in stmt.binds}
    loops = [s for s in stmts if isinstance(s, For) and _is_known_before(s.reads, own)]

    def ends(index: Expr, size: Expr) -> tuple[Expr, Expr]:
        if _is_known_before([index], own):
            return index, index
        for loop in (loop for loop in loops if steps_by_one(index, loop.var, own)):
            return index.substitute({loop.var: loop.start}), index.substitute(
                {loop.var: loop.stop - 1}
            )
        return const(0), size

    def save(store: Store) -> Save:
        axes = list(map(ends, store.indices, map(size_expr, store.buffer.shape)))
        return Save(store.buffer, tuple(a for a, _ in axes), tuple(b for _, b in axes))

    stores = (stmt for stmt in stmts if isinstance(stmt, Store) and stmt.buffer not in own)
    return list(dict.fromkeys(map(save, stores)))


def _is_known_before(exprs: Sequence[Expr], own: set[Expr]) -> bool:
    return own.isdisjoint(variables_in(exprs)) and all(n.op != "load" for n in postorder(exprs))


def _save_of_view(view: Expr) -> Save:
    inner = view
    while inner.args:
        is_box = inner.op != "reshape" or only_moves_unit_axes(inner)
        view, inner = view if is_box else inner.args[0], inner.args[0]
    first = element_of(view, [const(0)] * view.ndim)[1]
    return Save(inner, first, element_of(view, [size_expr(size - 1) for size in view.shape])[1])


def _target_of(stmt: Stmt) -> Expr | None:
    if isinstance(stmt, Store):
        return stmt.buffer
    return stmt.reads[0] if is_primitive(stmt, "assign") else None


def _opened_and_written(function: Function) -> Iterator[Expr]:
    stmts = list(walk(function.body))
    opened = {stmt.binds[-1] for stmt in stmts if is_primitive(stmt, "array_open")}
    targets = (base_of(target) for target in map(_target_of, stmts) if target is not None)
    return (target for target in targets if target in opened)


class _Saver:
    def __init__(self, module: Module) -> None:
        self._function = entry = module.functions[0]
        self._stmts = list(walk(entry.body))
        self._opened = set(_opened_and_written(entry))
        self._dtypes = {each.dtype for f in module.functions for each in _opened_and_written(f)}
        referring = (s for s in self._stmts if is_primitive(s, "array_ref", "array_step"))
        self._exposed = {base_of(stmt.reads[0]) for stmt in referring}
        self._is_needed = var(Names.of(entry).namesake("may_be_refused"), DType.BOOL)
        self._position = self._last_risk = -1
        self._first_save = len(self._stmts)
        self.saves_references = False

    def run(self) -> Function:
        function = self._function
        if not any(map(self._writes_outside, self._stmts)):
            return function
        magnitudes = Magnitudes(function)
        risks = [_risk_of(stmt, magnitudes) for stmt in self._stmts]
        risks = [0.0 if isinstance(r, float) and r < _SURE_TO_FIT else r for r in risks]
        self._last_risk = max((k for k, risk in enumerate(risks) if risk != 0.0), default=-1)
        body = self._block(function.body, None)
        worst = largest(risks[self._first_save :])
        if worst == 0.0:
            return function
        test = const(True) if isinstance(worst, float) else make("ge", [worst, const(_SURE_TO_FIT)])
        return replace(function, body=block(Let(self._is_needed, test), body))

    def _writes_outside(self, stmt: Stmt) -> bool:
        target = _target_of(stmt)
        is_direct = target is not None and base_of(target) in self._function.params
        return is_direct or self._writes_a_reference(stmt)

    def _writes_a_reference(self, stmt: Stmt) -> bool:
        if isinstance(stmt, Call | IndirectCall):
            return bool(self._dtypes)
        target = _target_of(stmt)
        return target is not None and base_of(target) in self._opened

    def _block(self, body: Block, loop_start: int | None) -> Block:
        """Statements are numbered as `walk` meets them."""
        self._position += 1
        return block(*(self._statement(stmt, loop_start) for stmt in body.stmts))

    def _statement(self, stmt: Stmt, loop_start: int | None) -> Stmt:
        if isinstance(stmt, Block):
            return self._block(stmt, loop_start)
        self._position += 1
        # A store comes after its own operands, but a loop's come before those of later iterations.
        since = self._position + isinstance(stmt, Store) if loop_start is None else loop_start
        if stmt.children and not (isinstance(stmt, For) and stmt.kind is not LoopKind.SERIAL):
            inner = since if isinstance(stmt, Loop) else loop_start
            return with_bodies(stmt, lambda body: self._block(body, inner))
        parts = list(walk(stmt))
        self._position += len(parts) - 1
        if since > self._last_risk or not any(map(self._writes_outside, parts)):
            return stmt
        self._first_save = min(self._first_save, since)
        return block(If(self._is_needed, Block(tuple(self._saves(stmt, parts)))), stmt)

    def _saves(self, stmt: Stmt, parts: Sequence[Stmt]) -> list[Save]:
        params = self._function.params
        saves = [_save_of_view(stmt.reads[0])] if is_primitive(stmt, "assign") else saves_for(stmt)
        if any(map(self._writes_a_reference, parts)):
            self.saves_references = True
            reached = (p for p in params if p in self._exposed and p.dtype in self._dtypes)
            saves += map(_save_of_view, reached)
        return [save for save in saves if save.buffer in params]


def _risk_of(stmt: Stmt, magnitudes: Magnitudes) -> Bound:
    """Bound the integers that a statement computes. One that may refuse otherwise has no bound."""
    if isinstance(stmt, Call | IndirectCall | ExternalCall):
        return ANY
    if isinstance(stmt, Raise) and issubclass(stmt.exception, Refusal):
        return ANY
    if isinstance(stmt, Allocate):
        return 0.0
    # Subscripts are not checked, so only the elements of a gather can overflow in one.
    roots = [stmt.value] if isinstance(stmt, Store) else stmt.reads
    nodes = postorder(roots, stop=lambda node: node.op == "load" and not node.shape)
    if any(node.op == "external" for node in nodes):
        return ANY
    return largest(magnitudes.of(node) for node in nodes if may_overflow(node))
