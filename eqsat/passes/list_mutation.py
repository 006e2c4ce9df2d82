"""The pass `remove-list-mutation`."""

from dataclasses import replace

from eqsat.ir import Expr, var
from eqsat.ir.interpreter.primitives import ON_VALUES
from eqsat.ir.names import Names
from eqsat.ir.primitives import PRIMITIVES, Effect
from eqsat.ir.statements import Block, Function, Let, Primitive, Stmt, is_primitive, walk
from eqsat.ir.walk import Substitution
from eqsat.passes.manager import Context
from eqsat.passes.registry import register_pass
from eqsat.passes.rewriting import buffers_read, with_bodies


@register_pass("remove-list-mutation")
def remove_list_mutation(function: Function, context: Context) -> Function:
    """Build a list with its final elements, where no alias of it could see the changes."""
    if not any(map(_is_mutation, walk(function.body))):
        return function
    return replace(function, body=_Remover(Names.of(function)).block(function.body))


def _is_mutation(stmt: Stmt) -> bool:
    return isinstance(stmt, Primitive) and PRIMITIVES[stmt.name].effect is Effect.WRITES_LIST


def after_mutation(items: list[Expr], mutation: Primitive) -> list[Expr] | None:
    """Return a list's elements after a change, or None if they depend on data."""
    operands: list[object] = list(mutation.args[1:])
    if mutation.name != "list_append":
        position = mutation.args[1]
        room = len(items) + (mutation.name == "list_insert")
        if position.op != "const" or not 0 <= position.value < room:
            return None
        operands[0] = position.value
    changed = list(items)
    ON_VALUES[mutation.name](changed, *operands)
    return changed


class _Remover:
    """A list is followed from where it is made, in that block, until it may get a second name."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._versions: dict[Expr, Expr] = {}

    def block(self, body: Block) -> Block:
        out: list[Stmt] = []
        followed: dict[Expr, list[Expr]] = {}
        stale: set[Expr] = set()  # lists that have changed since their last version was made
        for stmt in body.stmts:
            target = stmt.reads[0] if _is_mutation(stmt) else None
            absorbed = False
            if target in followed and isinstance(stmt, Primitive):
                absorbed = after_mutation(followed[target], stmt) is not None
            for each, only_read in _uses(stmt, followed, skip_target=absorbed).items():
                if each in stale:
                    stale.remove(each)
                    self._versions[each] = self._names.like(each)
                    out.append(
                        Primitive("list_new", tuple(followed[each]), (self._versions[each],))
                    )
                if not only_read:
                    del followed[each]
            new = self._renamed(stmt)
            if absorbed and target is not None:
                followed[target] = after_mutation(followed[target], self._named(new, out)) or []
                stale.add(target)
            elif is_primitive(new, "list_new"):
                out.append(named := self._named(new, out))
                followed[named.results[0]] = list(named.args)
            else:
                out.append(new)
        return Block(tuple(out))

    def _renamed(self, stmt: Stmt) -> Stmt:
        return with_bodies(stmt.with_exprs(Substitution(self._versions)), self.block)

    def _named(self, stmt: Stmt, out: list[Stmt]) -> Primitive:
        """Compute the operands here, since the list may be built later."""
        assert isinstance(stmt, Primitive)

        def name(expr: Expr) -> Expr:
            if not buffers_read([expr]):
                return expr
            out.append(Let(var(self._names.namesake("item"), expr.dtype), expr))
            return out[-1].binds[0]

        return stmt.with_exprs(name)


def _uses(root: Stmt, lists: dict[Expr, list[Expr]], *, skip_target: bool) -> dict[Expr, bool]:
    """Return the lists that a statement uses, and for each whether it only reads it."""
    found: dict[Expr, bool] = {}
    for stmt in walk(root) if lists else ():
        for position, expr in enumerate(stmt.reads):
            if expr in lists and not (skip_target and position == 0):
                only_read = position == 0 and is_primitive(stmt, "list_len", "list_get")
                found[expr] = found.get(expr, True) and only_read
    return found
