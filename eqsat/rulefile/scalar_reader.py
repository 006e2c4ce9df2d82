"""Reads the phrases of a rule on scalars, which may ask about types and about the bits of literals.

For int8, `x >> (width(x) - 1)` is read as `x >> 7`: arithmetic on a width makes a literal.
"""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, apply, as_expr, cast, const, fold
from eqsat.ir.promotion import width
from eqsat.ir.text.reader import Functions, Lookup, Reader
from eqsat.ir.text.source import SourceText
from eqsat.rulefile import guards

ABOUT_TYPES = frozenset(["width", "dtype"])
WORDS = frozenset([*ABOUT_TYPES, *guards.BIT_COUNTS, *guards.FORM_TESTS])


class ScalarReader(Reader):
    """`words` are those of `WORDS` that the file has not declared, and `type_of` types a name.

    `types` has the names that a `for` has declared for types. `role` is "pattern", "result" or
    "guard".
    """

    def __init__(
        self,
        source: SourceText,
        lookup: Lookup,
        functions: Functions,
        words: frozenset[str],
        types: Mapping[str, DType],
        type_of: Callable[[str], DType],
        role: str,
    ) -> None:
        super().__init__(source, self._value_of, {**dict.fromkeys(words, as_expr), **functions})
        self._lookup, self._words, self._types, self._type_of = lookup, words, types, type_of
        self._role = role
        self._literals: set[ast.AST] = set()
        self._is_counting = False

    def _value_of(self, name: str) -> Any:
        if name in self._types:
            return self._types[name]
        value = self._lookup(name)
        return cast(value, DType.INDEX) if self._is_counting and value.dtype.is_integer else value

    def _word(self, node: ast.AST) -> str | None:
        match node:
            case ast.Call(ast.Name(name)) if name in self._words:
                return name
        return None

    def _compares_types(self, node: ast.expr) -> bool:
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        return any(
            self._word(side) == "dtype" or getattr(side, "id", None) in self._types
            for side in sides
        )

    def _children(self, node: ast.expr) -> list[ast.expr]:
        return [] if self._word(node) or self._compares_types(node) else super()._children(node)

    def _build(self, node: ast.expr, operands: list[Any]) -> Any:
        if isinstance(node, ast.Call) and (word := self._word(node)):
            value = self._call(word, node)
        elif isinstance(node, ast.Compare) and self._compares_types(node):
            value = self._same_types(node)
        else:
            value = super()._build(node, operands)
            if self._literals.isdisjoint(ast.iter_child_nodes(node)):
                return value
            if isinstance(value, Expr) and (number := fold(value)) is not None:
                value = number
        if isinstance(value, Expr) and value.op == "const":
            self._literals.add(node)
        return value

    def _call(self, word: str, call: ast.Call) -> Any:
        count = len(guards.FORM_TESTS[word].params) if word in guards.FORM_TESTS else 1
        if len(call.args) != count or call.keywords:
            raise TypeCheckError(f"{word} takes {'one operand' if count == 1 else 'two operands'}")
        if word in ABOUT_TYPES:
            dtype = self._type(call.args[0], word)
            return width(dtype) if word == "width" else dtype
        return self._count(word, call.args[0]) if word in guards.BIT_COUNTS else self._form(call)

    def _type(self, tree: ast.expr, word: str) -> DType:
        match tree:
            case ast.Name(name):
                return self._types.get(name) or self._type_of(name)
            case ast.Call() if self._word(tree) == "dtype":
                return DType(self._call("dtype", tree))
        raise TypeCheckError(f"{word} takes a variable or a type, not `{ast.unparse(tree)}`")

    def _same_types(self, test: ast.Compare) -> Expr:
        if len(test.ops) > 1 or not isinstance(test.ops[0], ast.Eq | ast.NotEq):
            raise TypeCheckError("types are compared by `==` and `!=`; for an order, use width")
        left, right = (self._type(side, "`==`") for side in (test.left, *test.comparators))
        return const((left is right) == isinstance(test.ops[0], ast.Eq))

    def _count(self, word: str, tree: ast.expr) -> Expr:
        """The operand is exact, so that `log2(c0 + 1)` is the same in a guard and in a result."""
        outer, self._is_counting = self._is_counting, True
        operand = self.read(tree)
        self._is_counting = outer
        if word == "log2" and operand.dtype.is_float:
            return apply(word, self.read(tree))
        counted = guards.bit_count(word, operand)
        if self._role == "pattern" and counted.op != "const":
            raise TypeCheckError(f"a pattern cannot match {word}(...); test for it in the guard")
        return counted

    def _form(self, call: ast.Call) -> Expr:
        word = self._word(call) or ""
        if self._role != "guard":
            raise TypeCheckError(f"{word}(...) can only stand in a guard")
        if not all(isinstance(operand, ast.Name) for operand in call.args):
            raise TypeCheckError(f"{word} asks what a name has matched, so it takes no expression")
        return guards.form_test(word, [self.read(operand) for operand in call.args])
