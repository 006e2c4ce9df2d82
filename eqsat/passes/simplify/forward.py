"""One walk forward through a function, which carries values and facts to where they are used."""

from collections.abc import Callable
from dataclasses import replace

from eqsat.analysis.aliasing import Aliases, writes_of
from eqsat.errors import OutOfRangeError, ShapeError
from eqsat.ir import DType, Expr, const, make, postorder, var, variables
from eqsat.ir.jumps import own_jumps
from eqsat.ir.names import Names
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.statements import (
    Block,
    Break,
    Call,
    Continue,
    For,
    Function,
    If,
    IndirectCall,
    Let,
    LoopKind,
    Primitive,
    Raise,
    Stmt,
    Store,
    While,
    phases_of,
)
from eqsat.ir.views import element_of
from eqsat.ir.walk import Substitution
from eqsat.loops.indices import ZERO
from eqsat.passes.naming import copy_of, same_but_for_names
from eqsat.passes.rewriting import buffers_read, has_check, never_ends, size_of, touches_arrays
from eqsat.passes.simplify.expressions import improved, negation, tidied, with_real_algebra
from eqsat.passes.simplify.knowledge import GREATEST, Knowledge
from eqsat.passes.simplify.objects import Objects
from eqsat.passes.simplify.state import State

# A safe index of up to this many nodes replaces its name, so that subscripts show their form.
_MAX_FORWARDED = 12
_MAX_COPIED = 8
# The statements that one loop may unroll to, and that one walk may copy in trying `while` loops.
MAX_UNROLLED = 4096


class Forward:
    """A `while` that is seen to end within `peels(loop)` iterations is unrolled."""

    def __init__(
        self,
        function: Function,
        aliases: Aliases,
        *,
        fastmath: bool = False,
        keep_loops: bool = False,
        peels: Callable[[While], int] = lambda _: 0,
    ) -> None:
        self._function, self._aliases = function, aliases
        self._fastmath, self._keep_loops, self._peels = fastmath, keep_loops, peels
        self._names = Names.of(function)
        self._values: dict[Expr, Expr] = {}
        self._objects = Objects(self._values, aliases)
        self._state = State(Knowledge())
        self._out: list[Stmt] = []
        self._is_peeling = self.has_peeled = False
        self._copied = 0

    def run(self) -> Function:
        params = self._function.params
        for variable in variables(params).values():
            self._state.knowledge.declare(
                variable, None, None if variable in params else LARGEST_SIZE
            )
        return replace(self._function, body=self._scope(self._function.body, self._state)[0])

    def _scope(self, body: Block, state: State) -> tuple[Block, State]:
        outer = self._out, self._state
        self._out, self._state = [], state
        self._run(body)
        result = Block(tuple(self._out)), self._state
        self._out, self._state = outer
        return result

    def _run(self, body: Block) -> None:
        for stmt in body.stmts:
            if never_ends(Block(tuple(self._out[-1:]))):
                return
            try:
                self._statement(stmt)
            except ShapeError as error:  # with these sizes, a check before it always raises
                self._out.append(Raise(ValueError, str(error)))

    def _improved(self, node: Expr) -> Expr:
        state = self._state
        recalled = state.recall(node)
        return state.recall(improved(node, state.knowledge)) if recalled is node else recalled

    def _expr(self, expr: Expr) -> Expr:
        new = Substitution(self._values, self._improved)(expr)
        if new.dtype is DType.BOOL:
            return self._state.recall(new)
        if new.dtype is DType.INDEX and new.args and not new.shape:
            return tidied(new, self._state.knowledge)
        return with_real_algebra(new) if self._fastmath and new.args else new

    def _bind(self, old: Expr) -> Expr:
        self._values.pop(old, None)
        new = self._values[old] = Substitution(self._values)(old)
        self._state.knowledge.declare(new)
        return new

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case Block():
                self._run(stmt)
            case Let(variable, value):
                self._let(variable, self._expr(value))
            case Store():
                self._store(stmt)
            case If():
                self._if(stmt)
            case For():
                self._for(stmt)
            case While():
                self._while(stmt)
            case Primitive():
                self._primitive(stmt.with_exprs(self._expr))
            case _:
                new = stmt.with_fields(stmt.READS + stmt.BUFFERS, self._expr)
                new = _made_direct(new).with_fields(stmt.BINDS, self._bind)
                self._state.forget(writes_of(new), self._aliases)
                self._out.append(new)

    def _let(self, old: Expr, value: Expr) -> None:
        knowledge = self._state.knowledge
        is_small = len(postorder([value])) <= _MAX_FORWARDED
        if not value.shape and (not value.args or (is_small and knowledge.is_safe(value))):
            self._values[old] = value
            return
        variable = self._bind(old)
        self._out.append(Let(variable, value))
        if value.op == "wrap_index" and not value.shape:
            self._after_check(old, variable, *value.args)
        else:
            knowledge.define(variable, value)
        if not value.shape:
            self._state.remember(value, self._values[old])

    def _after_check(self, old: Expr, position: Expr, index: Expr, size: Expr) -> None:
        state = self._state
        if index.op == size.op == "const":
            message = f"index {index.value} is out of range for an axis of size {size.value}"
            self._out[-1] = Raise(OutOfRangeError, message)
            return
        if state.knowledge.at_most(ZERO, index) and state.knowledge.is_safe(index):
            position = self._values[old] = index  # the check stays, and the subscript is plain
        else:
            most = state.knowledge.bounds(size)[1]
            state.knowledge.declare(position, 0, LARGEST_SIZE if most is None else most - 1)
        if position is index or size.op != "const":
            state.knowledge = state.knowledge.assuming(make("lt", [position, size]))

    def _store(self, old: Store) -> None:
        state = self._state
        buffer, indices = element_of(self._expr(old.buffer), [*map(self._expr, old.indices)])
        indices, value = tuple(tidied(i, state.knowledge) for i in indices), self._expr(old.value)
        element = make("load", [buffer, *indices])
        if old.combine is None and value in (element, state.recall(element)):
            return
        store = replace(old, buffer=buffer, indices=indices, value=value)
        is_simple = not value.args or (not indices and state.knowledge.is_safe(value))
        if not is_simple and not indices and old.combine is None:
            name = var(self._names.namesake(buffer.name), value.dtype)
            self._let(name, value)
            store, is_simple = replace(store, value=self._values[name]), True
        state.forget(writes_of(store), self._aliases)
        if is_simple and old.combine is None and not element.shape and not buffers_read(indices):
            state.remember(element, store.value)
        self._out.append(store)

    def _primitive(self, stmt: Primitive) -> None:
        known = self._objects.known_result(stmt, self._state)
        if known is not None:
            self._let(stmt.results[0], known)
        elif stmt.name != "array_open" or not self._objects.open(stmt):
            is_size = stmt.name in ("list_len", "array_open")
            results = tuple(self._bind(each) for each in stmt.results)
            for size in results if is_size else ():
                self._state.knowledge.declare(size, 0, LARGEST_SIZE)
            self._out.append(new := replace(stmt, results=results))
            if self._is_peeling and stmt.name == "list_new":  # a copy, which the analysis never saw
                self._aliases.note_private(results[0].name)
            self._objects.note(new, self._state)

    def _branch(self, body: Block, condition: Expr) -> tuple[Block, State]:
        state = self._state.copy()
        state.assume(condition)
        return self._scope(body, state)

    def _if(self, old: If) -> None:
        condition = self._expr(old.condition)
        is_open = condition.op in ("const", "var", "and", "or", "not")
        decision = self._state.knowledge.decide(condition) if is_open else None
        if decision is not None:
            self._run(old.then if decision else old.otherwise)
            return
        then, after_then = self._branch(old.then, condition)
        otherwise, after_otherwise = self._branch(old.otherwise, negation(condition))
        if not has_check([condition]) and same_but_for_names(then, otherwise):
            self._out += then.stmts
            self._state.forget(writes_of(then), self._aliases)
        elif never_ends(then):
            self._out += [If(condition, then), *otherwise.stmts]
            self._state = after_otherwise
        elif never_ends(otherwise):
            self._out += [If(negation(condition), otherwise), *then.stmts]
            self._state = after_then
        else:
            self._out.append(If(condition, then, otherwise))
            self._state.keep_shared(after_then, after_otherwise)

    def _for(self, old: For) -> None:
        start, stop, knowledge = self._expr(old.start), self._expr(old.stop), self._state.knowledge
        if not (self._keep_loops and touches_arrays(old.body)):
            if knowledge.at_most(stop, start):
                return
            runs_once = knowledge.decide(make("eq", [stop, start + 1])) and knowledge.is_safe(start)
            if runs_once and _is_removable(old):
                self._values[old.var] = start
                self._run(old.body)
                return
        if self._is_peeling and _is_short_list_loop(old, start, stop):
            for count in range(start.value, stop.value):
                self._run(copy_of(old.body, self._names, {old.var: const(count)}))
            return
        counter = self._values[old.var] = old.var
        low, high = knowledge.bounds(start)[0], knowledge.bounds(stop)[1]
        knowledge.declare(counter, low, (GREATEST if high is None else min(high, GREATEST)) - 1)
        self._state.forget(writes_of(old.body), self._aliases)
        inside = self._state.copy()
        ends = [(start, make("le", [start, counter])), (stop, make("lt", [counter, stop]))]
        inside.knowledge = knowledge.assuming(*(fact for end, fact in ends if end.op != "const"))
        body = self._scope(old.body, inside)[0]
        self._out.append(replace(old, start=start, stop=stop, body=_without_last_continue(body)))

    def _while(self, old: While) -> None:
        if self._peels(old) > 0:
            was_peeling, self._is_peeling = self._is_peeling, True
            is_gone, self._is_peeling = self._peeled(old), was_peeling
            if is_gone:
                return
        self._state.forget(writes_of(old.body), self._aliases)
        body = _without_last_continue(self._scope(old.body, self._state.copy())[0])
        jumps = own_jumps(body)
        if len(jumps) == 1 and isinstance(body.stmts[-1], Break):
            self._out += body.stmts[:-1]
        else:
            self._out.append(While(body))

    def _peeled(self, loop: While) -> bool:
        """Run the body on what is known, for as long as that decides whether the loop goes on."""
        stmts: list[Stmt] = []
        state, had_peeled = self._state.copy(), self.has_peeled
        for _ in range(self._peels(loop) + 1):
            self._copied += size_of(loop)
            if self._copied > MAX_UNROLLED:
                break
            body, state = self._scope(copy_of(loop.body, self._names), state)
            body = _without_last_continue(body)
            ends = never_ends(body)
            body = Block(body.stmts[:-1]) if ends and isinstance(body.stmts[-1], Break) else body
            if own_jumps(body):
                break
            stmts += body.stmts
            if ends:
                self._out += stmts
                self._state, self.has_peeled = state, True
                return True
        self.has_peeled = had_peeled  # The copies are dropped, with what was unrolled in them.
        return False


def _made_direct(stmt: Stmt) -> Stmt:
    if not isinstance(stmt, IndirectCall) or stmt.selector.op != "const":
        return stmt
    callee = dict(stmt.callees).get(stmt.selector.value)
    return Call(callee, stmt.args, stmt.results) if callee else stmt


def _is_removable(loop: For) -> bool:
    """A loop that is bound to an axis of the machine means something even if it runs once."""
    return not loop.axis and not own_jumps(loop.body) and len(phases_of(loop)) == 1


def _is_short_list_loop(loop: For, start: Expr, stop: Expr) -> bool:
    """Copying a list is such a loop, and a `while` around it may test the copy's length."""
    is_short = start.op == stop.op == "const" and stop.value - start.value <= _MAX_COPIED
    if not (is_short and loop.kind is LoopKind.SERIAL and _is_removable(loop)):
        return False
    is_flat = all(isinstance(stmt, Let | Primitive) for stmt in loop.body.stmts)
    return is_flat and bool(writes_of(loop).lists) and not touches_arrays(loop.body)


def _without_last_continue(body: Block) -> Block:
    return Block(body.stmts[:-1]) if body.stmts and isinstance(body.stmts[-1], Continue) else body
