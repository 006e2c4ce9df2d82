"""The form that a function has between steps, and the ways into it."""

from collections import Counter
from dataclasses import replace

from eqsat.analysis.dependence.accesses import Accesses
from eqsat.analysis.dependence.updates import as_choice
from eqsat.errors import LimitError, ScheduleError
from eqsat.ir import Expr, can_fail, make, postorder
from eqsat.ir.names import Names, label
from eqsat.ir.statements import (
    Allocate,
    Block,
    Continue,
    For,
    Free,
    Function,
    If,
    Let,
    Module,
    Return,
    Stmt,
    Store,
    block,
    transform,
    walk,
)
from eqsat.ir.summaries import used_by
from eqsat.ir.verifier import VerifyError, verify
from eqsat.ir.walk import Substitution, always_evaluated
from eqsat.loops.checked.flags import as_one_test, with_flags_as_reductions, with_named_tests
from eqsat.loops.checked.legality import require_sound_kinds
from eqsat.loops.checked.limits import excess_of, require_within_limits
from eqsat.loops.checked.naming import labels_bound_in, uniquely_named
from eqsat.loops.checked.tidying import tidied
from eqsat.loops.indices import is_arithmetic
from eqsat.loops.scopes import may_fail, mentions
from eqsat.loops.slicing import written_by
from eqsat.loops.transforms.fission import with_named_ends

# An index that takes more to write out keeps its name.
MAX_INLINED_NODES = 24
# A statement of more nodes takes in no further values.
MAX_MOVED_NODES = 200
# Each `continue` that goes adds a level of nesting.
MAX_CONTINUES = 32


def prepared(function: Function) -> Function:
    """Remove what would only stand in the way of steps: names of indices, frees and jumps."""
    if excess := excess_of(function):
        raise LimitError(f"cannot schedule {function.name}: it has {excess}")
    function = uniquely_named(function)
    fresh = Names.of(function).fresh
    has_views = bool(Accesses(function.body).addressed)  # A store may then change any load.
    continues = sum(isinstance(stmt, Continue) for stmt in walk(function.body))

    def plainer(stmt: Stmt) -> Stmt | None:
        match stmt:
            case Block() if not has_views:
                return _with_values_in_place(with_named_tests(stmt))
            case Free():
                return block()
            case If():
                return as_choice(stmt) or as_one_test(stmt)
            case For():
                if continues <= MAX_CONTINUES:
                    stmt = replace(stmt, body=_without_continue(stmt.body))
                return with_named_ends(stmt, fresh)
        return None

    body = transform(_with_indices_written_out(function.body, {}), plainer)
    if not has_views:
        body = transform(with_flags_as_reductions(replace(function, body=body)).body, plainer)
    if body.stmts[-1:] == (Return(),):
        body = Block(body.stmts[:-1])
    return tidied(uniquely_named(replace(function, body=body)))


def finished(
    old: Function, new: Function, others: tuple[Function, ...], *, only_reorders: bool
) -> Function:
    """Tidy what a step has changed, and see that the loops which run at once still may.

    A step that `only_reorders` gives no iteration of a loop around it anything new to do.
    """
    done = set(map(id, old.body.stmts))
    settled = _settled_loops(old.body, new.body)
    new = tidied(uniquely_named(require_within_limits(new), settled), done)
    unsettled = Block(tuple(stmt for stmt in new.body.stmts if id(stmt) not in settled))
    try:
        verify(Module((replace(new, body=unsettled), *others)))
    except VerifyError as error:
        raise ScheduleError(f"the step does not suit this loop nest: {error.cause}") from None
    changed = [stmt for stmt in new.body.stmts if id(stmt) not in done]
    require_sound_kinds(new, changed, old if only_reorders else None)
    return new


def _settled_loops(old: Block, new: Block) -> set[int]:
    """Return the `id` of each outermost loop that a step has left as it was, in the same scope.

    Buffers may have come and gone around it, if it neither uses them nor has their labels.
    """
    kept = set(map(id, old.stmts)).intersection(map(id, new.stmts))
    before, after = ([id(stmt) for stmt in body.stmts if id(stmt) in kept] for body in (old, new))
    others = [s for s in old.stmts + new.stmts if id(s) not in kept and not isinstance(s, For)]
    if before != after or any(s.binds and not isinstance(s, Allocate) for s in others):
        return set()
    buffers = {stmt.buffer for stmt in others if isinstance(stmt, Allocate | Free)}
    labels = {label(buffer.name) for buffer in buffers}
    loops = (stmt for stmt in new.stmts if id(stmt) in kept and isinstance(stmt, For))
    return {id(s) for s in loops if not (buffers & used_by(s) or labels & labels_bound_in(s))}


def _with_indices_written_out(body: Block, values: dict[Expr, Expr]) -> Block:
    stmts: list[Stmt] = []
    for old in body.stmts:
        stmt = old.with_exprs(Substitution(values), names=True)
        if isinstance(stmt, Let) and _is_short_index(stmt.value):
            values[stmt.var] = stmt.value
        elif isinstance(stmt, Block):
            stmts.append(_with_indices_written_out(stmt, values))
        else:
            bodies = (_with_indices_written_out(block(c), values) for c in stmt.children)
            stmts.append(stmt.with_children(bodies))
    return block(*stmts)


def _with_values_in_place(body: Block) -> Block:
    """Write a value out in the one statement that uses it, if it comes out the same there.

    Unlike the pass `simplify`, this moves checks too, and fills subscripts: dependence analysis has
    to see a whole access in one statement.
    """
    later: list[Stmt] = []
    users = Counter(each for stmt in body.stmts for each in used_by(stmt))
    for stmt in reversed(body.stmts):
        place = _taker(stmt, later) if isinstance(stmt, Let) and users[stmt.var] == 1 else None
        if place is None or not isinstance(stmt, Let):
            later.insert(0, stmt)
            continue
        users.subtract(used_by(stmt) & used_by(later[place]))
        later[place] = _with_value(later[place], stmt)
    return Block(tuple(later))


def _with_value(stmt: Stmt, let: Let) -> Stmt:
    if _is_for_one_branch(stmt, let):
        return stmt.with_children(
            _with_values_in_place(block(let, body)) if let.var in used_by(body) else body
            for body in stmt.children
        )
    return stmt.with_exprs(Substitution({let.var: let.value}, in_sizes=False))


def _is_for_one_branch(stmt: Stmt, let: Let) -> bool:
    users = [body for body in stmt.children if let.var in used_by(body)]
    is_branch = isinstance(stmt, If) and let.var not in postorder(stmt.reads)
    return is_branch and len(users) == 1 and not may_fail(let.value)


def _taker(let: Let, later: list[Stmt]) -> int | None:
    for place, stmt in enumerate(later):
        if let.var in used_by(stmt):
            return place if _is_for_one_branch(stmt, let) or _may_take(stmt, let) else None
        if not isinstance(stmt, Let) and (may_fail(let.value) or _may_change(stmt, let.value)):
            break
    return None


def _may_change(stmt: Stmt, value: Expr) -> bool:
    is_plain = all(isinstance(each, Block | If | Let | Store | Allocate) for each in walk(stmt))
    return not is_plain or mentions(value, written_by(stmt))


def _may_take(stmt: Stmt, let: Let) -> bool:
    is_used_inside = any(let.var in used_by(child) for child in stmt.children)
    if not isinstance(stmt, Let | Store | If) or let.var.shape or is_used_inside:
        return False
    nodes = postorder(stmt.reads)
    if len(nodes) > MAX_MOVED_NODES:
        return False
    is_repeated = stmt.reads.count(let.var) + sum(n.args.count(let.var) for n in nodes) > 1
    if any(node.args and node.shape for node in nodes) or (
        is_repeated and let.value.op not in ("load", "wrap_index")
    ):
        return False
    # A value that may fail must still be evaluated, whichever way the statement's conditions go.
    return not may_fail(let.value) or let.var in always_evaluated(stmt.reads)


def _is_short_index(value: Expr) -> bool:
    nodes = postorder([value])
    is_short = not value.shape and len(nodes) <= MAX_INLINED_NODES
    return is_short and is_arithmetic(value) and not any(map(can_fail, nodes))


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
