"""Applies a user's rules and costs to subscripts, loop bounds and conditions.

With `x // 6 => idiv(x, 6) if 0 <= x and x < 100`, the body of `for i in range(96)` reads
`a[idiv(i, 6)]` for `a[i // 6]`, since the loop shows that the guard holds.

This is the last step before code generation. The rules then see the subscripts that lowering and
the schedule have made, and what they write, such as `idiv`, cannot blind the analyses of either.
"""

from dataclasses import dataclass, replace

from eqsat.arith import ContradictionError, Facts
from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import Expr, postorder
from eqsat.ir.costs import DEFAULT_COSTS, Costs
from eqsat.ir.statements import Block, Function, Module, Stmt
from eqsat.loops.scopes import facts_after, facts_inside
from eqsat.loops.simplifying import facts_about, hides_error, relevant_conditions
from eqsat.rulefile import RuleSet

_Known = dict[tuple[Expr, tuple[Expr, ...]], Expr]


@dataclass(frozen=True)
class UserRules:
    """The options of `simplify` that a compiled function takes along to its subscripts."""

    rules: tuple[RuleSet, ...] = ()
    builtin_rules: bool = True
    costs: Costs | None = None

    def in_module(self, module: Module) -> Module:
        return replace(module, functions=tuple(map(self.in_function, module.functions)))

    def in_function(self, function: Function) -> Function:
        if not self.rules and self.costs is None:
            return function
        return replace(function, body=self._block(function.body, Facts(), {}))

    def _block(self, body: Block, facts: Facts, known: _Known) -> Block:
        stmts = []
        for stmt in body.stmts:
            stmts.append(self._statement(stmt, facts, known))
            facts = facts.given(*facts_after(stmt))
        return Block(tuple(stmts))

    def _statement(self, stmt: Stmt, facts: Facts, known: _Known) -> Stmt:
        if isinstance(stmt, Block):
            return self._block(stmt, facts, known)
        children = [
            self._statement(child, facts.given(*facts_inside(stmt, child)), known)
            for child in stmt.children
        ]
        return stmt.with_exprs(lambda expr: self._expr(expr, facts, known)).with_children(children)

    def _expr(self, root: Expr, facts: Facts, known: _Known) -> Expr:
        """Simplify the largest terms of indices and conditions, each by itself."""
        new: dict[Expr, Expr] = {}

        def form_of(node: Expr) -> Expr:
            return new[node] if node in new else self._term(node, facts, known)

        for node in postorder([root]):
            if not (_is_logic(node) and new.keys().isdisjoint(node.args)):
                new[node] = node.with_args([form_of(arg) for arg in node.args])
        return form_of(root)

    def _term(self, term: Expr, facts: Facts, known: _Known) -> Expr:
        if not term.args:
            return term
        key = term, relevant_conditions(term, facts)
        if key not in known:
            # Where the user's options make no difference, the compiler's own form stays.
            ours, theirs = NO_RULES._cheapest(*key), self._cheapest(*key)
            known[key] = term if theirs is ours or hides_error(term, theirs, facts) else theirs
        return known[key]

    def _cheapest(self, term: Expr, conditions: tuple[Expr, ...]) -> Expr:
        try:
            facts = facts_about(term, conditions)
        except ContradictionError:  # The term is never computed.
            return term
        return simplify_terms(
            [term],
            assume=facts,
            rules=self.rules,
            builtin_rules=self.builtin_rules,
            costs=self.costs or DEFAULT_COSTS,
            budget=LIGHT_BUDGET,
            in_64_bits=True,
        ).results[0]


NO_RULES = UserRules()


def _is_logic(node: Expr) -> bool:
    """The check of a subscript is left out, since it must raise even if its value goes unused."""
    return node.dtype in LOGIC_DTYPES and not node.shape and node.op != "wrap_index"
