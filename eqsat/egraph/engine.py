"""The egglog side of an e-graph: it stores nodes, keeps them congruent and matches patterns.

Every node is a row of one table, with a code for its operator, so one egglog program serves all
dtypes and no user's name ever reaches it. Rows go in as packed integers, which a rule unpacks: that
is ten times faster than a command for each row, and no term is nested, so none can be too deep.

Even so a step takes egglog half a millisecond, however small the e-graph is. But variables and
literals are just classes to it, so `(8*i + j) // 8` and `(3*a + b) // 3` are the same rows. An
engine remembers its answers for small e-graphs, and does not work one out twice.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, TypeAlias

from eqsat.egraph.ownership import Owner, can_free
from eqsat.errors import LimitError

# A hole's number, or an operator and its operands.
Pattern: TypeAlias = "int | tuple[Any, ...]"
# The pairs of names that are one class, and each new match as its root and its holes.
Answer: TypeAlias = "tuple[list[tuple[int, int]], list[tuple[Query, list[int]]]]"

_FIELD = 21
_FIELD_MASK = (1 << _FIELD) - 1
_WIDTH = 4  # operands in a row; a node with more keeps the rest in a further node
_OVERFLOW = "more operands"
_ROWS_A_VECTOR = 32  # egglog checks the types in a vector in quadratic time
_HOLES_A_TABLE = 6  # Each table slows every step down, so shorter matches are padded to share one.
_VECTORS_A_LOAD = 256  # Ctrl-C has to wait for egglog, so it gets no long task
_MAX_REMEMBERED_ROWS = 24
_STEPS_A_LIFE = 4000  # egglog frees nothing, so an engine is replaced now and then
_NAMES_A_LIFE = 20_000  # and after any large graph


def _unpacked(word: str, position: int) -> str:
    return f"(& (>> {word} {position * _FIELD}) {_FIELD_MASK})"


# A row is two words, p and q, of three fields each.
_ROW = "(Rows rows) (Slot k) (= p (vec-get rows k)) (= q (vec-get rows (+ k 1)))"
_CODE = _unpacked("p", 0)
_RESULT, _FIRST = (f"(Class {_unpacked('p', position)})" for position in (1, 2))
_OTHERS = " ".join(f"(Class {_unpacked('q', position)})" for position in range(3))
_PRELUDE = [
    "(sort Term) (sort Words (Vec i64)) (ruleset load) (ruleset clear)",
    "(constructor Class (i64) Term) (constructor Node (i64 Term Term Term Term) Term)",
    "(relation Rows (Words)) (relation Slot (i64))",
    f"""(rule ({_ROW})
              ((union {_RESULT} (Node {_CODE} {_FIRST} {_OTHERS})) (delete (Rows rows)))
              :ruleset load :name "load")""",
    "(rule ((Class name)) ((delete (Class name))) :ruleset clear)",
    "(rule ((Node code a b c d)) ((delete (Node code a b c d))) :ruleset clear)",
    *[f"(Slot {2 * row})" for row in range(_ROWS_A_VECTOR)],
]


class Query:
    """Patterns that must all have a match, with the same class in the same hole."""

    __slots__ = ("holes", "operators", "patterns")

    @staticmethod
    @lru_cache(maxsize=8192)
    def of(patterns: tuple[Pattern, ...]) -> Query:
        """Equal patterns are one query, which an engine compiles once for all sets of rules."""
        return Query(patterns)

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = tuple(patterns)
        parts = [part for pattern in patterns for part in _subpatterns(pattern)]
        self.operators = frozenset(part[0] for part in parts if isinstance(part, tuple))
        self.holes = len({part for part in parts if isinstance(part, int)})


def _subpatterns(pattern: Pattern) -> Iterator[Pattern]:
    yield pattern
    if isinstance(pattern, tuple):
        for operand in pattern[1:]:
            yield from _subpatterns(operand)


class _Idle(threading.local):
    """egglog's objects may be used only by the thread that made them."""

    def __init__(self) -> None:
        self.engines: list[Engine] = []


_idle = _Idle()


class Engine:
    """An egglog e-graph with numbered classes. Loading rules is slow, so it is reused."""

    @staticmethod
    def acquire() -> Engine:
        return _idle.engines.pop() if _idle.engines else Engine()

    def __init__(self) -> None:
        self._owner = Owner()
        self._graph = self._owner.graph
        self._codes: dict[Hashable, int] = {}
        self._queries: list[Query] = []
        self._numbers: dict[Query, int] = {}
        self._searches: dict[tuple[Query, ...], list[Any]] = {}
        self._match_tables: dict[int, str] = {}
        self._answers: dict[Hashable, Answer] = {}
        self._history: tuple[Any, ...] = ()  # The queries of each step, and how many words it had.
        self._words: list[int] = []
        self._loaded = 0
        self._names = count(1)  # 0 fills the unused operands of a row
        self._steps = 0
        for command in _PRELUDE:
            self._run(command)
        self._clear = self._graph.parse_program("(run clear 1)")

    def release(self) -> None:
        """Empty the e-graph, and keep the engine for this thread's next use."""
        is_young = self._steps < _STEPS_A_LIFE and next(self._names) < _NAMES_A_LIFE
        if is_young or not can_free():
            if self._loaded:
                self._graph.run_program(*self._clear)
            self._names, self._history, self._words, self._loaded = count(1), (), [], 0
            _idle.engines.append(self)

    def _run(self, program: str) -> None:
        self._graph.run_program(*self._graph.parse_program(program))

    def _code(self, operator: Hashable) -> int:
        return self._codes.get(operator) or self._codes.setdefault(operator, len(self._codes) + 1)

    def new_name(self) -> int:
        name = next(self._names)
        if name > _FIELD_MASK:
            raise LimitError(f"an e-graph cannot hold more than {_FIELD_MASK:,} classes")
        return name

    def add(self, result: int, operator: Hashable, operands: list[int]) -> None:
        """Put a node in the class `result`, at the next step."""
        while len(operands) > _WIDTH:
            rest = self.new_name()
            self.add(rest, _OVERFLOW, operands[-_WIDTH:])
            operands = [*operands[:-_WIDTH], rest]
        a, b, c, d = operands + [0] * (_WIDTH - len(operands))
        head = self._code(operator) | result << _FIELD | a << 2 * _FIELD
        self._words += head, b | c << _FIELD | d << 2 * _FIELD

    def union(self, left: int, right: int) -> None:
        """Put one node, whose code no operator has, in both classes. Congruence joins them."""
        for name in (left, right):
            self._words += name << _FIELD | right << 2 * _FIELD, 0

    def step(self, queries: tuple[Query, ...]) -> Answer:
        """Load what was added, restore congruence, and search. An old match may come again."""
        if len(self._words) > 2 * _MAX_REMEMBERED_ROWS:
            return self._ask(queries)
        self._history += queries, len(self._words)
        answer = self._answers.get(key := (self._history, *self._words))
        return answer or self._answers.setdefault(key, self._ask(queries))

    def _ask(self, queries: tuple[Query, ...]) -> Answer:
        self._steps += 1
        search = self._searches.get(queries) or self._new_search(queries)
        words, size = self._words, 2 * _ROWS_A_VECTOR
        chunks = [words[start : start + size] for start in range(self._loaded, len(words), size)]
        self._loaded = len(words)
        for number, chunk in enumerate(chunks, 1):
            self._run(f"(Rows (vec-of {' '.join(map(str, chunk))}))")
            if number % _VECTORS_A_LOAD == 0:
                self._run("(run load 1)")
        self._graph.run_program(*search)
        return self._read()

    def _read(self) -> Answer:
        tables, number = self._graph.freeze().functions, self._graph.value_to_i64
        names: dict[Any, int] = {}
        equal = []
        for row in tables["Class"].rows:
            name = number(row.inputs[0])
            if (other := names.setdefault(row.output, name)) != name:
                equal.append((other, name))
        matches = []
        for table in self._match_tables.values():
            for row in tables[table].rows:
                query = self._queries[number((values := row.inputs)[0])]
                found = [names.get(value, 0) for value in values[1 : query.holes + 2]]
                # egglog 13 lets a pattern with a repeated variable match rows that were deleted.
                if all(found):
                    matches.append((query, found))
        return equal, matches

    def _new_search(self, queries: tuple[Query, ...]) -> list[Any]:
        name = f"search{len(self._searches)}"
        rulesets = " ".join(f"query{self._number(query)}" for query in queries)
        self._run(
            f"(unstable-combined-ruleset {name} {rulesets})" if queries else f"(ruleset {name})"
        )
        self._searches[queries] = self._graph.parse_program(f"(run load 1) (run {name} 1)")
        return self._searches[queries]

    def _number(self, query: Query) -> int:
        """Return a query's number, compiling it to an egglog rule when it is first needed."""
        if query not in self._numbers:
            number = self._numbers[query] = len(self._queries)
            self._queries.append(query)
            root, *others = [
                self._spelled(pattern, count(0), k) for k, pattern in enumerate(query.patterns)
            ]
            width = query.holes + -query.holes % _HOLES_A_TABLE
            holes = _variables(range(query.holes)) + " root" * (width - query.holes)
            self._run(
                f"""(ruleset query{number})
                    (rule ((= root {root}) {" ".join(others)})
                          (({self._match_table(width)} {number} root {holes}))
                          :ruleset query{number} :name "q{number}")"""
            )
        return self._numbers[query]

    def _spelled(self, pattern: Pattern, unused: Iterator[int], which: int) -> str:
        if isinstance(pattern, int):
            return _variables([pattern])
        operator, *operands = pattern
        while len(operands) > _WIDTH:
            operands = [*operands[:-_WIDTH], (_OVERFLOW, *operands[-_WIDTH:])]
        parts = [self._spelled(operand, unused, which) for operand in operands]
        parts += [f"unused{which}x{next(unused)}" for _ in range(_WIDTH - len(operands))]
        return f"(Node {self._code(operator)} {' '.join(parts)})"

    def _match_table(self, holes: int) -> str:
        if holes not in self._match_tables:
            name = self._match_tables[holes] = f"Match{holes}"
            row = f"({name} query root {_variables(range(holes))})"
            self._run(f"(relation {name} (i64 Term{' Term' * holes}))")
            for ruleset in ("load", "clear"):
                self._run(f"(rule ({row}) ((delete {row})) :ruleset {ruleset})")
        return self._match_tables[holes]


def _variables(holes: Iterable[int]) -> str:
    return " ".join(f"hole{hole}" for hole in holes)
