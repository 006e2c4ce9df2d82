"""Lists instances of a tensor rule that together cover every match, up to some rank.

Ranks, axes and orders of axes are enumerated. Every size starts as a symbol of its own, and the
rule is read with those. Where it is ill-typed, the search forks into each way to mend that. For
`A * B` with vectors of `m` and `n` elements there are three: `m` is `n`, `m` is 1, and `n` is 1.
A case is dropped only if no sizes could suit it. Any doubt ends the proof.
"""

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count, permutations
from typing import Any, NamedTuple

from eqsat.errors import Error, OutOfRangeError, ParseError, RuleError, ShapeError, SizeMismatch
from eqsat.ir import ELEMENTWISE, DType, Expr, Shape, Size, apply, const, postorder, var
from eqsat.ir.sizes import product
from eqsat.ir.walk import links
from eqsat.prove.tensor_proofs import unification
from eqsat.prove.tensor_proofs.symbolic_reading import (
    SymbolicReading,
    Undecided,
    any_function,
    symbolic_text,
)
from eqsat.prove.tensor_proofs.terms import NoProof
from eqsat.prove.tensor_proofs.unification import Substitution
from eqsat.rulefile import Rule, Variant
from eqsat.rulefile.attributes import BeyondAxis, Range
from eqsat.rulefile.guards import is_literal_name
from eqsat.rulefile.patterns import Leaf, Operator, Pattern, parts_of
from eqsat.rulefile.syntax import Phrase, asks_for_form
from eqsat.rulefile.views import ANY_FUNCTION, views


class Instance(NamedTuple):
    left: Expr
    right: Expr
    conditions: tuple[Expr, ...]


class Incomplete(NoProof):
    """The search has used up its steps, which says nothing against the lower ranks."""


@dataclass(frozen=True)
class _State:
    """Another state covers the case of 1 for a size in `long`, and of 0 for one in `filled`."""

    bound: dict[str, Any]
    long: tuple[Size, ...] = ()
    filled: tuple[Size, ...] = ()


class _Fork(Exception):
    """The search goes on from each of these states. With none, no match is of this form."""

    def __init__(self, states: Sequence[_State] = ()) -> None:
        self.states = states


class _Unsolved(NoProof):
    """Two sizes must be equal, but neither can be replaced by the other."""


def _postorder(pattern: Pattern) -> Iterator[Pattern]:
    for operand in pattern.operands if isinstance(pattern, Operator) else ():
        yield from _postorder(operand)
    yield pattern


def _origin(error: BaseException) -> BaseException:
    """Return the error that reading a phrase has turned into one about the rule's text."""
    while isinstance(error, RuleError | ParseError) and error.__suppress_context__:
        error = error.__context__ or Error()
    return error


def _names_in(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]


class Search:
    """The instances of one variant, for one dtype. `spend` is called for each step."""

    def __init__(
        self, rule: Rule, variant: Variant, dtype: DType, rank: int, spend: Callable[[], None]
    ) -> None:
        self._rule, self._variant, self._dtype = rule, variant, dtype
        self._rank, self._spend = rank, spend
        self._parts = [part for pattern in variant.patterns for part in _postorder(pattern)]
        self._tests = [test for test in rule.syntax.tests if not asks_for_form(test)]
        leaves = {part.name for part in self._parts if isinstance(part, Leaf) and part.name}
        self._names = {*leaves, *variant.attributes, *variant.lengths}
        if any(name.startswith("_") for name in self._names):
            raise NoProof  # Such names are those of sizes here.
        self._serials = count()
        self._needs: dict[int, list[str]] = {}
        self._terms: dict[Hashable, Expr] = {}

    def __iter__(self) -> Iterator[Instance]:
        pending, seen = [(_State({}), 0)], set()
        while pending:
            state, start = pending.pop()
            if (key := (frozenset(state.bound.items()), state.long, state.filled)) in seen:
                continue
            seen.add(key)
            self._spend()
            try:
                place, choices = self._advance(state, start)
                if place == len(self._parts):
                    yield self._guarded(state, self._instance)
                pending += [(each, place) for each in reversed(choices)]
            except _Fork as fork:
                pending += [(each, 0) for each in reversed(fork.states)]

    def _advance(self, state: _State, start: int) -> tuple[int, list[_State]]:
        """Check the parts of the pattern up to the first with an unbound name, and bind that."""
        for test in self._tests:
            if all(name in state.bound for name in self._needed(test.tree)):
                self._tolerating(state, lambda state: self._check_test(state, test))  # noqa: B023
        for place, part in list(enumerate(self._parts))[start:]:
            names = [part.name] if isinstance(part, Leaf) else part.names
            if any(name and name not in state.bound for name in names):
                choices = self._guarded(state, lambda state: list(self._choices(state, part)))  # noqa: B023
                return place, [replace(state, bound=each | state.bound) for each in choices]
            if isinstance(part, Operator) and part.tree is not None:
                self._tolerating(state, lambda state: self._check_operator(state, part))  # noqa: B023
        return len(self._parts), []

    def _needed(self, tree: ast.AST) -> list[str]:
        if id(tree) not in self._needs:
            self._needs[id(tree)] = [name for name in _names_in(tree) if name in self._names]
        return self._needs[id(tree)]

    def _tolerating(self, state: _State, check: Callable[[_State], object]) -> None:
        """A later part of the rule may settle an equation that cannot be solved yet."""
        try:
            self._guarded(state, check)
        except _Unsolved:
            return

    def _guarded(self, state: _State, action: Callable[[_State], Any]) -> Any:
        """Turn what keeps a rule from being read into the cases that are left."""
        try:
            return action(state)
        except Undecided as undecided:
            (size,) = undecided.args
            ways = self._states(state, unification.solutions(size, 1, self._size))
            raise _Fork([replace(state, long=(*state.long, size)), *ways]) from None
        except BeyondAxis:
            raise NoProof from None
        except RuleError as error:
            origin = _origin(error)
            if isinstance(origin.__cause__, SizeMismatch):
                raise self._agreeing(state, *origin.__cause__.args) from None
            if not isinstance(origin, RuleError | ShapeError | OutOfRangeError):
                self._require_failure_with_numbers(state, action)
            raise _Fork from None

    def _require_failure_with_numbers(self, state: _State, action: Callable[[_State], Any]) -> None:
        """Any other mistake must be one of types, and not the want of a literal."""
        symbols = (
            unification.symbol(k, is_size)
            for k in range(next(self._serials))
            for is_size in (True, False)
        )
        numbers: Substitution = {each: 2 if each.bounds[0] == 0 else 1 for each in symbols}
        try:
            bound = {name: unification.substituted(x, numbers) for name, x in state.bound.items()}
            action(_State(bound))
        except RuleError as error:
            if not isinstance(_origin(error), ShapeError | OutOfRangeError):
                return
        except (_Fork, Error):
            pass
        raise NoProof

    def _agreeing(self, state: _State, left: Shape, right: Shape, stretches: bool = False) -> _Fork:
        return _Fork(
            self._states(state, unification.ways_to_agree(left, right, stretches, self._size))
        )

    def _states(self, state: _State, ways: Sequence[Substitution] | None) -> list[_State]:
        if ways is None:
            raise _Unsolved
        states = []
        for way in ways:
            if not way:
                raise NoProof
            if any(x.bounds[0] == 0 and isinstance(n, int) and n < 0 for x, n in way.items()):
                continue
            try:
                bound = {name: unification.substituted(x, way) for name, x in state.bound.items()}
            except ShapeError:
                continue  # A size is negative.
            long, filled = unification.substituted((state.long, state.filled), way)
            if 1 not in long and 0 not in filled:
                states.append(_State(bound, long, filled))
        return states

    def _reading(self, state: _State) -> SymbolicReading:
        text = symbolic_text(self._rule, state.long)
        return SymbolicReading(text, self._dtype, self._variant, dict(state.bound))

    def _remembered(
        self, state: _State, owner: object, tree: ast.AST, read: Callable[[SymbolicReading], Expr]
    ) -> Expr:
        needed = self._needed(tree)
        names = state.bound if any(name in self._variant.lengths for name in needed) else needed
        key = id(owner), *((name, state.bound.get(name)) for name in names), state.long
        if key not in self._terms:
            self._terms[key] = read(self._reading(state))
        return self._terms[key]

    def _term(self, state: _State, pattern: Pattern) -> Expr | None:
        if isinstance(pattern, Leaf):
            return state.bound[pattern.name] if pattern.name else None
        if (tree := pattern.tree) is None:
            return None
        phrases = (self._rule.syntax.sides(self._variant.direction)[0], *self._rule.syntax.searched)

        def read(reading: SymbolicReading) -> Expr:
            phrase = next(each for each in phrases if tree in ast.walk(each.tree))
            return reading.pattern(phrase.part(tree), pattern.position)

        return self._remembered(state, pattern, tree, read)

    def _check_test(self, state: _State, test: Phrase) -> Expr:
        """Return a part of the guard. An equation in it that can be solved becomes a fork."""
        _require_plain_intersections(test.tree, state)
        condition = self._remembered(state, test, test.tree, lambda each: each.condition(test))
        parts = links("and", condition)
        if any(part is const(False) for part in parts):
            raise _Fork
        for part in parts:
            is_equation = part.op == "eq" and part.args[0].dtype is DType.INDEX
            is_on_sizes = is_equation and all(map(unification.is_symbol, part.vars.values()))
            if is_on_sizes and (way := unification.solution(*part.args)):
                raise _Fork(self._states(state, [way]))
        return condition

    def _check_operator(self, state: _State, operator: Operator) -> None:
        term = self._term(state, operator)
        assert term is not None
        self._check_match(state, operator, term)
        if operator.has_window:
            self._check_window(state, operator)

    def _check_match(self, state: _State, pattern: Pattern, term: Expr) -> None:
        operators = [part for part in parts_of(pattern) if isinstance(part, Operator)]
        diagonals = [each.operands[0] for each in operators if each.head.op == "diagonal"]
        if diagonals and not any(
            isinstance(x, Operator) and x.head.op == "slice" for x in diagonals
        ):
            # The diagonal of an oblong is read as that of a slice, which this pattern lacks.
            for node in postorder([term]):
                if node.op == "diagonal" and node.args[0].op == "slice":
                    *_, rows, columns = node.args[0].args[0].shape
                    raise self._agreeing(state, (rows,), (columns,))
        if not _may_match(pattern, term):
            raise _Fork

    def _check_window(self, state: _State, operator: Operator) -> None:
        """A window is read as leaving an axis of size 1 alone, so it must really do no more."""
        operand = self._term(state, operator.operands[0])
        if operand is None:
            raise NoProof
        window = state.bound[operator.names[0]]
        if len(window) != operand.ndim:
            raise _Fork
        for size, each in zip(operand.shape, window, strict=True):
            if size == 1 and each.count != 0 and each != Range(0, 1, 1):
                whole = self._agreeing(state, (each.start, each.step, each.count), (0, 1, 1))
                raise _Fork([*whole.states, *self._agreeing(state, (each.count,), (0,)).states])

    def _choices(self, state: _State, part: Pattern) -> Iterator[dict[str, Any]]:
        if isinstance(part, Leaf):
            assert part.name
            yield from ({part.name: each} for each in self._variables(part.name))
            return
        if part.head.op == "slice" and not part.has_window:
            # With a literal step that is positive, the ends of `A[a:b]` match no negative number.
            steps = getattr(dict(part.targets)[1], "elts", [])
            if not all(isinstance(step, ast.Constant) for step in steps):
                raise NoProof
            yield {name: self._size() for name in part.names}
            return
        for attrs in self._attributes(state, part):
            named = dict(reversed([*part.named(attrs)]))
            if named.keys() >= {*part.names}:
                yield named

    def _variables(self, name: str) -> Iterator[Expr]:
        dtype = DType.BOOL if symbolic_text(self._rule, ()).is_condition(name) else self._dtype
        if name in self._variant.subscripts:
            dtype = DType.INDEX if is_literal_name(name) else DType.INT64
        for rank in range(1 if is_literal_name(name) else self._rank + 1):
            yield var(name, dtype, self._shape(rank))

    def _size(self) -> Expr:
        return unification.symbol(next(self._serials), is_size=True)

    def _shape(self, rank: int) -> Shape:
        return tuple(self._size() for _ in range(rank))

    def _integers(self, rank: int) -> Shape:
        return tuple(unification.symbol(next(self._serials), is_size=False) for _ in range(rank))

    def _attributes(self, state: _State, operator: Operator) -> Iterator[tuple[Any, ...]]:
        head = operator.head
        if head.op in ("reshape", "broadcast_to"):
            target = operator.targets[0][1]
            written = [len(target.elts)] if isinstance(target, ast.Tuple | ast.List) else []
            yield from ((self._shape(rank),) for rank in written or range(self._rank + 1))
        elif head.op in ("ramp", "tril", "triu"):
            yield self._shape(1) if head.op == "ramp" else self._integers(1)
        elif head.op == "cast":
            yield from ((dtype,) for dtype in dict.fromkeys([self._dtype, *DType]))
        elif head.op == ANY_FUNCTION:
            yield (any_function(operator.names[0], len(operator.operands), self._dtype),)
        elif (operand := self._term(state, operator.operands[0])) is None:
            raise NoProof
        else:
            yield from self._along_axes(operator, range(operand.ndim))

    def _along_axes(self, operator: Operator, axes: range) -> Iterator[tuple[Any, ...]]:
        head, rank = operator.head, len(axes)
        if head.op == "transpose":
            yield from ((order,) for order in permutations(axes))
        elif head.op == "reduce":
            yield from ((*head.attrs, x) for k in axes for x in combinations(axes, k + 1))
        elif operator.has_window or head.op == "update_slice":
            window = self._integers(rank), self._integers(rank), self._shape(rank)
            yield window if head.op == "slice" else window[:2]
        elif head.op in ("scan", "argmin", "argmax", "concatenate", "take"):
            yield from ((*head.attrs, axis) for axis in axes)
        else:
            raise NoProof

    def _instance(self, state: _State) -> Instance:
        reading = self._reading(state)
        try:
            left = self._guarded(state, lambda state: self._reading(state).left)
            self._check_match(state, self._variant.patterns[0], left)
            self._check_operators(state)
        except _Unsolved:
            self._guarded(state, lambda state: self._reading(state).unchecked_right())
            raise
        conditions = [self._check_test(state, test) for test in self._tests]
        self._split_empty_windows(state)
        _require_plain_intersections(
            self._rule.syntax.sides(self._variant.direction)[1].tree, state
        )
        dtype = reading.text.dtype_of_match(self._variant, state.bound, left)
        if dtype is not self._dtype:
            # Only a rule without variables of its own dtype takes that of its left side.
            raise NoProof if self._variant.free - self._variant.subscripts else _Fork
        right = self._guarded(state, lambda state: self._right(state, self._reading(state)))
        self._check_plain_shapes(state, reading)
        for node in postorder([right]):
            if node.op == "reshape":
                counts = product(node.shape), product(node.args[0].shape)
                conditions += [apply("eq", *counts)] if counts[0] != counts[1] else []
        return Instance(left, right, tuple(each for each in conditions if each is not const(True)))

    def _check_operators(self, state: _State) -> None:
        for part in self._parts:
            if isinstance(part, Operator) and part.tree is not None:
                self._guarded(state, lambda state: self._check_operator(state, part))  # noqa: B023

    def _split_empty_windows(self, state: _State) -> None:
        """An empty window empties a stretched axis too, which matters except at the root."""
        values = state.bound.values()
        if not any(1 in getattr(x, "shape", x if isinstance(x, tuple) else ()) for x in values):
            return
        for part in self._parts:
            if isinstance(part, Operator) and part.has_window:
                inner = part is not self._variant.patterns[0]
                for each in state.bound[part.names[0]] if inner else ():
                    if isinstance(each.count, Expr) and each.count not in state.filled:
                        empty = self._agreeing(state, (each.count,), (0,)).states
                        raise _Fork([replace(state, filled=(*state.filled, each.count)), *empty])

    def _right(self, state: _State, reading: SymbolicReading) -> Expr:
        try:
            right = reading.right
        except RuleError:
            left, found = reading.left.shape, reading.unchecked_right().shape
            if self._rule.domain.broadcast and len(found) <= len(left):
                pairs = zip(reversed(left), reversed(found), strict=False)
                for wanted, size in pairs:
                    if size not in (1, wanted):
                        raise self._agreeing(state, (size,), (wanted,), wanted != 1) from None
            elif left != found:
                raise self._agreeing(state, left, found) from None
            raise
        if reading.bound.keys() != state.bound.keys():
            raise NoProof  # The pattern hides a name.
        return right

    def _check_plain_shapes(self, state: _State, reading: SymbolicReading) -> None:
        try:
            reading.require_plain_shapes()
        except RuleError:
            # The objection may be to sizes that differ, and then two of them must be made equal.
            nodes = postorder([reading.left, reading.right])
            pairs = dict.fromkeys(
                (arg.shape, node.shape)
                for node in nodes
                for arg in (node.args if node.op in ELEMENTWISE or node.op == "call" else ())
                if arg.shape != node.shape
            )
            states = [each for pair in pairs for each in self._agreeing(state, *pair).states]
            raise _Fork(states) from None


def _require_plain_intersections(tree: ast.AST, state: _State) -> None:
    """`&` on tuples compares items as they are written, which suits axes but not sizes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
            for name in _names_in(node):
                value = state.bound.get(name)
                has_sizes = isinstance(value, tuple) and any(type(x) is not int for x in value)
                if has_sizes or name in ("shape", "size", "len", "start", "step", "range"):
                    raise NoProof


def _may_match(pattern: Pattern, term: Expr) -> bool:
    """Whether a term has the pattern's operators, or could lose those that it has in excess."""
    is_view = term.op in ("slice", "reshape", "broadcast_to") and term.ndim == term.args[0].ndim
    if is_view and _may_match(pattern, term.args[0]):
        return True
    if isinstance(pattern, Leaf):
        return not pattern.name or term.op == "var" or term.dtype is DType.INDEX
    # For some sizes `A[0]` is a slice and not a load, and `eye(m, n)` is a `diag`.
    is_gather = term.op == "load" or (term.op == "reshape" and term.args[0].op == "load")
    if pattern.head.op == "take" or (pattern.head.op, term.op) == ("diag", "cast"):
        return True
    if is_gather and pattern.head.op in ("slice", "reshape"):
        return True
    if pattern.head.op == "load":
        loads = [node for node in postorder([term]) if node.op == "load"]
        return not loads or len(loads[-1].args) == len(pattern.operands)
    return bool(term.args) and any(
        head.kind(len(operands)) == pattern.kind
        and all(map(_may_match, pattern.operands, operands))
        for head, operands in views(term)
    )
