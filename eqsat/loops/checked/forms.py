"""The form that a function has between steps, and the ways into it."""

from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, can_fail, make, postorder, substitute
from eqsat.ir.statements import (
    Block,
    Continue,
    For,
    Free,
    Function,
    If,
    Let,
    Module,
    Stmt,
    Store,
    block,
    transform,
)
from eqsat.ir.verifier import VerifyError, verify
from eqsat.loops.checked.legality import require_sound_kinds
from eqsat.loops.checked.naming import uniquely_named
from eqsat.loops.checked.tidying import tidied
from eqsat.loops.dependence.updates import as_update
from eqsat.loops.indices import Ranges
from eqsat.loops.names import Names
from eqsat.loops.transforms.fission import with_named_ends

# An index that takes more to write out keeps its name.
MOST_INLINED_NODES = 24


def prepared(function: Function) -> Function:
    """Remove what would only stand in the way of steps: names of indices, frees and jumps."""
    function = uniquely_named(function)
    fresh = Names.of(function).fresh

    def plainer(stmt: Stmt) -> Stmt | None:
        match stmt:
            case Free():
                return block()
            case If():
                return _as_choice(stmt)
            case For():
                return with_named_ends(replace(stmt, body=_without_continue(stmt.body)), fresh)
        return None

    body = transform(_with_indices_written_out(function.body, {}), plainer)
    return tidied(uniquely_named(replace(function, body=body)))


def finished(old: Function, new: Function, others: tuple[Function, ...]) -> Function:
    """Tidy what a step has changed, and see that the loops which run at once still may."""
    done = set(map(id, old.body.stmts))
    new = tidied(uniquely_named(new), done)
    try:
        verify(Module((new, *others)))
    except VerifyError as error:
        raise ScheduleError(f"the step does not suit this loop nest: {error.cause}") from None
    require_sound_kinds(new, [stmt for stmt in new.body.stmts if id(stmt) not in done])
    return new


def _with_indices_written_out(body: Block, values: dict[Expr, Expr]) -> Block:
    stmts: list[Stmt] = []
    for old in body.stmts:
        stmt = old.with_exprs(lambda expr: substitute([expr], values)[0], names=True)
        if isinstance(stmt, Let) and _is_short_index(stmt.value):
            values[stmt.var] = stmt.value
        elif isinstance(stmt, Block):
            stmts.append(_with_indices_written_out(stmt, values))
        else:
            stmts.append(
                stmt.with_children(
                    _with_indices_written_out(block(c), values) for c in stmt.children
                )
            )
    return block(*stmts)


def _is_short_index(value: Expr) -> bool:
    nodes = postorder([value])
    is_short = not value.shape and len(nodes) <= MOST_INLINED_NODES
    return is_short and Ranges.knows(value) and not any(map(can_fail, nodes))


def _as_choice(stmt: If) -> Stmt | None:
    """Spell `if x > m: m = x` as one store, in which the maximum can be seen."""
    match stmt:
        case If(test, Block((Store(buffer, indices, value, None),)), Block(())):
            element = make("load", [buffer, *indices])
            store = Store(buffer, indices, make("where", [test, value, element]))
            return store if as_update(store) else None
    return None


def _without_continue(body: Block) -> Block:
    """Put what follows `if c: continue` in the other branch."""
    for place, stmt in enumerate(body.stmts):
        if isinstance(stmt, Continue):
            return Block(body.stmts[:place])
        if isinstance(stmt, If):
            ends = [
                bool(b.stmts) and isinstance(b.stmts[-1], Continue)
                for b in (stmt.then, stmt.otherwise)
            ]
            rest = body.stmts[place + 1 :]
            if any(ends) or not rest:
                then, otherwise = (
                    _without_continue(block(branch, *(() if is_end else rest)))
                    for branch, is_end in zip((stmt.then, stmt.otherwise), ends, strict=True)
                )
                joined = If(stmt.condition, then, otherwise)
                if not then.stmts and otherwise.stmts:
                    joined = If(make("not", [stmt.condition]), otherwise)
                return block(*body.stmts[:place], joined)
    return body
