"""The untyped syntax trees of a rule, each tied to its place in the file."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from eqsat.errors import Error, RuleError
from eqsat.ir import DType, Expr, fold, var
from eqsat.ir.symbols import FLOAT_LITERALS
from eqsat.ir.text.reader import Functions, Lookup, Reader
from eqsat.ir.text.source import SourceText
from eqsat.lazy import cached_property
from eqsat.rulefile.inference import infer_kinds
from eqsat.rulefile.scanner import Span

_LOGIC = re.compile(r"where|if|and|or|not|True|False|[<>=]")
# What people bring from other rewriting systems. None of it is Python.
_OTHER_NOTATIONS = {
    r"\b(when|unless|where(?!\s*\())\b": "a guard starts with `if`",
    r"&&|\|\||!(?!=)": "conditions are joined by `and`, `or` and `not`",
    r"\?(?=\w)": "a pattern variable is a plain name, without `?`",
    r"(?<=[\w)] )cost\b": "the cost stands before the `=`",
}


@dataclass(frozen=True)
class Phrase:
    """An expression in a rule file. `owner` names its rule or function in errors."""

    tree: ast.expr
    span: Span
    owner: str

    @classmethod
    def parse(cls, span: Span, owner: str, role: str) -> "Phrase":
        try:
            with span.locate_errors(owner):
                statements = SourceText(span.text, str(span.place())).parse()
        except RuleError:
            for pattern, advice in _OTHER_NOTATIONS.items():
                if found := re.search(pattern, span.text):
                    raise span.error(f"{owner}: {advice}", found.start()) from None
            raise
        match statements:
            case [ast.Expr(tree)]:
                return cls(tree, span, owner)
            case []:
                raise span.error(f"{owner}: {role} is missing")
        hint = "; equality is `==`" if isinstance(statements[0], ast.Assign) else ""
        raise span.error(f"{owner}: {role} must be one expression{hint}")

    def part(self, tree: ast.expr) -> "Phrase":
        return Phrase(tree, self.span, self.owner)

    def read(
        self, lookup: Lookup, functions: Functions, reader: Callable[..., Reader] = Reader
    ) -> Expr:
        with self.span.locate_errors(self.owner):
            return reader(SourceText(self.span.text, self.owner), lookup, functions).read(self.tree)

    def error(self, cause: str) -> RuleError:
        offset = len(self.span.text.encode()[: self.tree.col_offset].decode())
        return self.span.error(f"{self.owner}: {cause}", offset)

    def called(self) -> list[ast.Name]:
        """The names of functions, once for each call."""
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        return [call.func for call in calls if isinstance(call.func, ast.Name)]

    def numbers(self) -> Iterator[int | float]:
        """The literals, and what each part that has only literals comes to."""
        for tree in ast.walk(self.tree):
            is_arithmetic = isinstance(tree, ast.Constant | ast.BinOp | ast.UnaryOp)
            if is_arithmetic and not any(isinstance(x, ast.Name) for x in ast.walk(tree)):
                with suppress(Error):
                    number = self.part(cast(ast.expr, tree)).read(var, {}).rewrite(fold)
                    if number.op == "const" and number.dtype is not DType.BOOL:
                        yield number.value

    @cached_property
    def variables(self) -> dict[str, ast.Name]:
        """The first use of each variable, from left to right."""
        called = set(self.called())
        names = [n for n in ast.walk(self.tree) if isinstance(n, ast.Name) and n not in called]
        found: dict[str, ast.Name] = {}
        for name in sorted(names, key=lambda name: name.col_offset):
            if name.id not in FLOAT_LITERALS:
                found.setdefault(name.id, name)
        return found


@dataclass(frozen=True)
class Syntax:
    """A rule's sides, and its guard cut at each `and` and along each chain of comparisons."""

    left: Phrase
    right: Phrase
    guard: tuple[Phrase, ...]

    @classmethod
    def parse(cls, name: str, left: Span, right: Span, guard: Span | None) -> "Syntax":
        owner = f"rule {name}"
        sides = Phrase.parse(left, owner, "the left side"), Phrase.parse(right, owner, "the result")
        if guard is None:
            return cls(*sides, ())
        whole = Phrase.parse(guard, owner, "the guard")
        return cls(*sides, tuple(map(whole.part, _conjuncts(whole.tree))))

    def sides(self, direction: int) -> tuple[Phrase, Phrase]:
        return (self.right, self.left) if direction else (self.left, self.right)

    @cached_property
    def searched(self) -> list[Phrase]:
        """The patterns of `has`."""
        return [inner for part in self.guard if (inner := operand_of("has", part))]

    @cached_property
    def tests(self) -> list[Phrase]:
        """The rest of the guard."""
        return [part for part in self.guard if not operand_of("has", part)]

    @cached_property
    def has_conditions(self) -> bool:
        """Whether a variable could be a condition. Most rules are spared working out `kinds`."""
        return any(_LOGIC.search(side.span.text) for side in (self.left, self.right))

    @cached_property
    def kinds(self) -> dict[str, DType]:
        return infer_kinds(self.left.tree, self.right.tree, [part.tree for part in self.guard])


def operand_of(function: str, phrase: Phrase) -> Phrase | None:
    match phrase.tree:
        case ast.Call(ast.Name(name), [operand], []) if name == function:
            return phrase.part(operand)
    return None


def asks_for_form(test: Phrase) -> bool:
    return any(name.id in ("defined", "variable", "different") for name in test.called())


def _conjuncts(condition: ast.expr) -> Iterator[ast.expr]:
    match condition:
        case ast.BoolOp(ast.And(), parts):
            for part in parts:
                yield from _conjuncts(part)
        case ast.Compare(first, kinds, others):
            for left, kind, right in zip([first, *others], kinds, others, strict=False):
                yield ast.copy_location(ast.Compare(left, [kind], [right]), left)
        case _:
            yield condition
