"""Respells the flags that a script keeps in memory, which would otherwise block steps.

A chained comparison leaves its outcome in one. Another tells whether a total that began as `0` or
`-inf` is still Python's number, or by now NumPy's.
"""

from dataclasses import replace
from itertools import pairwise

from eqsat.analysis.dependence.updates import as_choice
from eqsat.ir import DType, Expr, const, make, var
from eqsat.ir.jumps import jumps_in
from eqsat.ir.names import Names
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import (
    Allocate,
    Block,
    For,
    Function,
    If,
    Let,
    Stmt,
    Store,
    block,
    transform,
    walk,
)
from eqsat.ir.summaries import used_by
from eqsat.loops.indices import ONE, ZERO
from eqsat.loops.rewriting import loads_in
from eqsat.loops.scopes import may_fail, mentions
from eqsat.loops.slicing import written_by

TRUE, FALSE = const(True), const(False)
_ORDERINGS = ("lt", "le", "gt", "ge")


def as_one_test(stmt: If) -> Store | None:
    """Join two branches that each only store a condition on indices to one flag."""
    match stmt:
        case If(
            test, Block((Store(flag, (), then, None),)), Block((Store(same, (), other, None),))
        ):
            if flag is same and flag.dtype is DType.BOOL and not loads_in([then, other]):
                return Store(flag, (), _chosen(test, then, other))
    return None


def with_named_tests(body: Block) -> Block:
    """Make a value of each flag that a block allocates, and stores a condition to just once."""
    for stmt in body.stmts:
        if not isinstance(stmt, Allocate) or stmt.buffer.dtype is not DType.BOOL:
            continue
        flag, start = stmt.buffer, _start_of(stmt.buffer, body)
        others = [each for each in body.stmts if each is not start and each is not stmt]
        is_loaded = all(flag not in each.reads for each in walk(body))
        if start and is_loaded and flag not in written_by(block(*others)):
            value = {make("load", [flag]): flag}
            kept = (each for each in body.stmts if each is not stmt)
            body = block(
                *(Let(flag, s.value) if s is start else substitute_in(s, value) for s in kept)
            )
    return body


def _start_of(scalar: Expr, home: Block) -> Store | None:
    """Return the store that gives a scalar its first value, unless that may not run."""
    users = (s for s in home.stmts if not isinstance(s, Allocate) and scalar in used_by(s))
    match first := next(users, None):
        case Store(buffer, (), value, None) if buffer is scalar and not mentions(value, [scalar]):
            return first
    return None


def with_flags_as_reductions(function: Function) -> Function:
    """Where a loop only ever raises a flag, let it do so in any order."""
    for home in [stmt for stmt in walk(function.body) if isinstance(stmt, Block)]:
        for flag in [stmt.buffer for stmt in home.stmts if isinstance(stmt, Allocate)]:
            if flag.dtype in (DType.INDEX, DType.BOOL) and _start_of(flag, home):
                function = _Flag(flag, function).as_reduction()
    return function


class _Flag:
    """A scalar that may hold nothing but 0 and 1, or a bool."""

    def __init__(self, buffer: Expr, function: Function) -> None:
        self._buffer, self._load, self._function = buffer, make("load", [buffer]), function
        self._fresh = Names.of(function).fresh

    def as_reduction(self) -> Function:
        body = self._function.body
        writers = (s for s in walk(body) if self._buffer in s.buffers)
        if any(self._outcome(each, FALSE) is None for each in writers):
            return self._function
        return replace(self._function, body=block(self._in_loops(body)))

    def _outcome(self, stmt: Stmt, old: Expr) -> Expr | None:
        """Return the condition on which the flag is up after a store, if `old` was that before."""
        if isinstance(stmt, Store) and not stmt.combine:
            return self._is_up(stmt.value, old)
        return None

    def _is_up(self, value: Expr, old: Expr, depth: int = 8) -> Expr | None:
        if value is self._load:
            return old
        if value.dtype is DType.BOOL and not mentions(value, [self._buffer]):
            return None if may_fail(value) else value
        if value is ZERO or value is ONE:
            return const(value is ONE)
        if value.op not in ("where", "eq") or not depth:
            return None
        parts = [self._is_up(arg, old, depth - 1) for arg in value.args]
        known = [each for each in parts if each is not None]
        if len(known) < len(parts):
            return None
        if value.op == "eq":
            return _chosen(known[1], known[0], _chosen(known[0], FALSE, TRUE))
        return _chosen(*known)

    def _in_loops(self, stmt: Stmt) -> Stmt:
        if self._buffer not in written_by(stmt):
            return stmt
        if isinstance(stmt, For) and not jumps_in(stmt) and self._is_only_raised(stmt):
            return self._with_first_values(transform(stmt, self._as_update))
        return stmt.with_children(map(self._in_loops, stmt.children))

    def _is_only_raised(self, loop: For) -> bool:
        return all(
            self._outcome(stmt, TRUE) is TRUE
            if self._buffer in stmt.buffers
            else not any(mentions(each, [self._buffer]) for each in (*stmt.reads, *stmt.binds))
            for stmt in walk(loop)
        )

    def _raised(self, test: Expr) -> Store:
        if self._buffer.dtype is DType.BOOL:
            return Store(self._buffer, (), test, "or")
        return Store(self._buffer, (), _chosen(test, ONE, ZERO), "max")

    def _as_update(self, stmt: Stmt) -> Stmt | None:
        match stmt:
            case Store(buffer) if buffer is self._buffer:
                test = self._outcome(stmt, FALSE)
                assert test is not None
                return block() if test is FALSE else self._raised(test)
            case If(test, Block((first, second)), Block(())) if first == self._raised(TRUE):
                choice = as_choice(If(test, block(second)))
                return choice and block(self._raised(test), choice)
        return None

    def _with_first_values(self, loop: Block) -> Block:
        """Free the flag from a running maximum: some term beats that if one beats its start."""
        values = {stmt.var: stmt.value for stmt in walk(loop) if isinstance(stmt, Let)}
        bodies = (stmt.stmts for stmt in walk(loop) if isinstance(stmt, Block))
        for update, choice in (pair for stmts in bodies for pair in pairwise(stmts)):
            if not isinstance(choice, Store) or choice.indices or choice.value.op != "where":
                continue
            (test, _, kept), best = choice.value.args, make("load", [choice.buffer])
            is_extreme = test.op in _ORDERINGS and kept in test.args and not choice.combine
            is_alone = sum(choice.buffer in (*s.buffers, *s.binds) for s in walk(loop)) == 1
            is_kept = values.get(kept, kept) is best
            if is_extreme and is_alone and is_kept and update == self._raised(test):
                return self._against_start(loop, update, choice)
        return loop

    def _against_start(self, loop: Block, update: Stmt, choice: Store) -> Block:
        (test, _, kept), best = choice.value.args, choice.buffer
        start = var(self._fresh(f"{best.name}_start"), best.dtype)
        freed = self._raised(test.with_args([start if a is kept else a for a in test.args]))
        body = transform(loop, lambda stmt: freed if stmt is update else None)
        return block(Let(start, make("load", [best])), body)


def _chosen(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    """Return `where(test, then, otherwise)`, in a form from which facts can be read."""
    if test.op == "const":
        return then if test.value else otherwise
    if then is otherwise and not may_fail(test):
        return then
    if then is TRUE:
        return test if otherwise is FALSE else make("or", [test, otherwise])
    if otherwise is FALSE:
        return make("and", [test, then])
    return make("where", [test, then, otherwise])
