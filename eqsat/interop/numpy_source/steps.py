"""Lays forms out as the lines of a function's body.

A form gets a line and a name if it is used twice, or if its user's line would be too long:

    t1 = X.T * w
    return np.linalg.solve(t1 @ X, t1 @ y)

A line is always run. So a form that may raise, and that only a lazy branch needs, becomes a nested
function instead, which each branch calls.
"""

import ast
import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from eqsat.errors import LimitError
from eqsat.interop.numpy_source import forms
from eqsat.interop.numpy_source.forms import Context, Form, Kind, Term, listed
from eqsat.interop.numpy_source.spelling import returned, spell
from eqsat.ir import Expr
from eqsat.ir.names import Names

MAX_WIDTH = 76
MAX_DEPTH = 24  # Python's parser and `ast.unparse` recurse.
MAX_LAZY_CALLS = 200  # This many nested calls leave room under Python's recursion limit.
_NAME_WIDTH = 2
_SHORT_VIEW = 12
_MANY_NAMES = 20
_SHARING = Kind.VIEW | Kind.BORROWED


class Steps:
    """The graph of the forms that some results need. A variable is a form with no operands."""

    def __init__(
        self,
        context: Context,
        roots: Expr | list[Expr],
        names: Names,
        qualify: Callable[[str], str],
    ) -> None:
        """`qualify` rewrites the names of modules and built-ins in a part of a form."""
        self._context, self._names, self._qualify = context, names, qualify
        self._texts: dict[Form, str] = {}
        self._spelled: dict[Expr, Form] = {}
        self._operands: dict[Form, list[Form]] = {}
        self._result = self._returned(roots)
        self._order = self._postorder(self._operands_of)
        self._uses = Counter(x for each in self._order for x in self._operands[each])
        self._deferred = self._find_deferred()
        self._named = self._choose_named()
        steps = [*filter(self._named.__contains__, self._order), self._result]
        self._needs = {step: self._named_operands(step) for step in steps}
        self._in_place = self._find_in_place(self._needs)

    def reads(self, variable: Expr) -> bool:
        return variable in self._spelled

    def _form(self, term: Term) -> Form:
        if isinstance(term, Form):
            return term
        if term not in self._spelled and term.op == "var":
            variable = self._spelled[term] = Form((term.name,), Kind.LITERAL | Kind.BORROWED)
            self._texts[variable] = term.name
        elif term not in self._spelled:
            self._spelled[term] = spell(self._context, term)
        return self._spelled[term]

    def _operands_of(self, form: Form) -> list[Form]:
        if form not in self._operands:
            self._operands[form] = [self._form(each) for each in form.operands]
        return self._operands[form]

    def _postorder(self, operands: Callable[[Form], list[Form]]) -> list[Form]:
        order, seen = [], {self._result}
        stack = [(self._result, iter(operands(self._result)))]
        while stack:
            form = next((each for each in stack[-1][1] if each not in seen), None)
            if form is None:
                order.append(stack.pop()[0])
            else:
                seen.add(form)
                stack.append((form, iter(operands(form))))
        return order

    def _owner(self, form: Form) -> Form:
        """Return the form whose memory this one uses, or the first on the way that is borrowed."""
        while Kind.VIEW in form.kind and Kind.BORROWED not in form.kind:
            form = self._operands_of(form)[0]
        return form

    def _returned(self, roots: Expr | list[Expr]) -> Form:
        """Each array that is returned is writable, and shares its memory with nothing else."""
        results, owners = [], set[Form]()
        for root in roots if isinstance(roots, list) else [roots]:
            result = self._form(returned(self._context, root))
            if root.shape:
                owner = self._owner(result)
                if Kind.BORROWED in owner.kind or owner in owners:
                    result = forms.form("{}.copy()", result)
                owners.add(owner)
            results.append(result)
        template = "{}" if isinstance(roots, Expr) else "({},)" if results else "()"
        return forms.form(template, listed(results))

    def _find_deferred(self) -> set[Form]:
        """Return the forms that may raise, and that only a lazy branch needs."""

        def strict_operands(form: Form) -> list[Form]:
            return self._operands[form] if form.test is None else [self._form(form.test)]

        certain, deferred = set(self._postorder(strict_operands)), set[Form]()
        for form in self._order:
            may_raise = Kind.FALLIBLE in form.kind or not deferred.isdisjoint(self._operands[form])
            if may_raise and form not in certain:
                deferred.add(form)
        return deferred

    def _choose_named(self) -> set[Form]:
        named: set[Form] = set()
        widths: dict[Form, int] = {}
        depths: dict[Form, int] = {}
        for form in self._order:
            operands = self._operands[form]
            own = sum(len(part) for part in form.parts if isinstance(part, str))
            movable = [x for x in operands if x not in named and Kind.LITERAL not in x.kind]
            width = own + sum(widths[each] for each in operands)
            for operand in sorted(dict.fromkeys(movable), key=lambda each: -widths[each]):
                is_long = widths[operand] > _SHORT_VIEW and operand not in self._deferred
                is_long = is_long and len(operands) + own > 1
                if depths[operand] >= MAX_DEPTH or (width > MAX_WIDTH and is_long):
                    named.add(operand)
                    width -= widths[operand] - _NAME_WIDTH
                    widths[operand], depths[operand] = _NAME_WIDTH, 0
            widths[form] = width
            depths[form] = 1 + max((depths[each] for each in operands), default=0)
            is_shared = self._uses[form] > 1 and not self._is_free(form, width)
            if is_shared or Kind.UPDATE in form.kind:
                named.add(form)
                widths[form], depths[form] = _NAME_WIDTH, 0
        return named

    def _is_free(self, form: Form, width: int) -> bool:
        """Whether a form is better repeated than named, as `X.T` is."""
        is_of_literals = all(Kind.LITERAL in each.kind for each in self._operands[form])
        is_short_view = Kind.VIEW in form.kind and is_of_literals and width <= _SHORT_VIEW
        return is_short_view or Kind.LITERAL in form.kind

    def lines(self) -> list[str]:
        steps, needs = list(self._needs)[:-1], self._needs
        self._require_shallow_calls(steps, needs)
        lines: list[str] = []
        for step, name in self._names_of(steps, needs).items():
            lines += self._step(step, name)
            self._texts[step] = f"{name}()" if step in self._deferred else name
        return [*lines, _tidied(f"return {self._text(self._result)}")]

    def _names_of(self, steps: list[Form], needs: dict[Form, list[Form]]) -> dict[Form, str]:
        """A name passes to the next part of a long line, and in a long body to any later step.

        That frees memory. But a nested function reads its operands late, so it rules this out.
        """
        last_user = _last_users(needs)
        reuses, is_long = self._deferred.isdisjoint(steps), len(steps) > _MANY_NAMES
        supplies = {stem: _numbered(stem, self._names) for stem in {step.stem for step in steps}}
        names: dict[Form, str] = {}
        spare: list[Form] = []
        for step in steps:
            dead = [x for x in needs[step][::-1] if reuses and last_user[x] == step]
            if Kind.UPDATE in step.kind:  # Its other operands are read after it is assigned.
                spare = [x for x in dead if step in self._in_place and x == self._operands[step][0]]
            else:
                spare = spare * is_long + [x for x in dead if is_long or self._uses[x] == 1]
                spare = [each for each in spare if each.stem == step.stem]
            names[step] = names[spare.pop()] if spare else next(supplies[step.stem])
        return names

    def _named_operands(self, form: Form) -> list[Form]:
        found, pending = [], self._operands[form][::-1]
        while pending:
            operand = pending.pop()
            if operand in self._named:
                found.append(operand)
            else:
                pending += self._operands[operand][::-1]
        return list(dict.fromkeys(found))

    def _require_shallow_calls(self, steps: list[Form], needs: dict[Form, list[Form]]) -> None:
        depths: dict[Form, int] = {}
        for step in filter(self._deferred.__contains__, steps):
            depths[step] = 1 + max((depths.get(each, 0) for each in needs[step]), default=0)
            if depths[step] > MAX_LAZY_CALLS:
                raise LimitError(f"a lazy branch would need over {MAX_LAZY_CALLS} nested calls")

    def _find_in_place(self, needs: dict[Form, list[Form]]) -> set[Form]:
        """Return the updates of arrays that are our own, and that nothing reads afterward."""
        last_user = _last_users(needs) if self._deferred.isdisjoint(needs) else {}
        viewed = {x for step, operands in needs.items() if step.kind & _SHARING for x in operands}
        wholes = {step: self._operands[step][0] for step in needs if Kind.UPDATE in step.kind}
        return {
            step
            for step, whole in wholes.items()
            if not whole.kind & _SHARING
            and (self._uses[whole] == 1 or (last_user.get(whole) == step and whole not in viewed))
        }

    def _step(self, step: Form, name: str) -> list[str]:
        is_deferred = step in self._deferred
        if Kind.UPDATE in step.kind:
            whole = self._text(self._operands[step][0])
            body = [f"{name} = ({whole}){'' if step in self._in_place else '.copy()'}"]
            body = body * (whole != name) + [name + self._text(Form(step.parts[2:]))]
            body += [f"return {name}"] * is_deferred
        else:
            body = [f"{'return' if is_deferred else f'{name} ='} {self._text(step)}"]
        if not is_deferred:
            return list(map(_tidied, body))
        cache = [self._qualify("@functools.cache")] if self._uses[step] > 1 else []
        return [*cache, f"def {name}():", *(f"    {_tidied(line)}" for line in body)]

    def _text(self, form: Form) -> str:
        return self._texts.get(form) or "".join(
            self._qualify(part) if isinstance(part, str) else f"({self._text(self._form(part))})"
            for part in form.parts
        )


def _last_users(needs: dict[Form, list[Form]]) -> dict[Form, Form]:
    return {operand: step for step, operands in needs.items() for operand in operands}


def _numbered(stem: str, names: Names) -> Iterator[str]:
    candidates = (f"{stem}{number}" for number in itertools.count(1))
    return (names.fresh(name) for name in candidates if name not in names.taken)


def _tidied(statement: str) -> str:
    """Every operand is written in parentheses, and Python drops those that it does not need."""
    tree = ast.parse(statement)
    for node in reversed(list(ast.walk(tree))):
        match node:  # `w * v @ A` is easily misread, so those parentheses stay.
            case ast.BinOp(ast.BinOp(op=ast.Mult() | ast.Div()), ast.MatMult()):
                node.left = ast.Name(f"({ast.unparse(node.left)})")
    return ast.unparse(tree)
