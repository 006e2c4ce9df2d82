"""Finds counterexamples to tensor rules with NumPy and `eval`. It imports nothing from eqsat.

A name gets its value when the left side first uses it. In `transpose(A, p)`, `A` becomes a random
array, and `p` a `Hole`, which `transpose` fills with an order that suits `A`. A draw counts if both
sides then evaluate and the guard holds. Empty axes, lists of terms and dtypes are beyond it.
"""

import ast
import itertools
import math
import random
import re
from dataclasses import dataclass

import numpy as np

DRAWS, ENOUGH, MOST_ELEMENTS = 600, 80, 20_000
LONG = (5, 8, 9, 16, 17, 33, 64, 65, 70, 130)
# For each function, the places of the arguments that are not terms.
ATTRIBUTES = {
    **dict.fromkeys(["eye", "arange", "zeros", "ones"], 0),
    **dict.fromkeys(["transpose", "reshape", "broadcast_to", "concatenate", "tril", "triu"], 1),
    "take": 2,
}
METHODS = ("subscript", "diagonal", "trace")
FOLDS = ("sum", "prod", "min", "max", "all", "any", "mean", "var")
ALONG_ONE_AXIS = {
    "argmin": np.argmin, "argmax": np.argmax, "cumsum": np.cumsum, "cumprod": np.cumprod,
    "cummin": np.minimum.accumulate, "cummax": np.maximum.accumulate,
}  # fmt: skip


class Unfit(Exception):
    """The rule does not speak of this draw."""


@dataclass
class Hole:
    name: str


class Items(tuple):
    """A shape, some axes or a window."""

    def __and__(self, other):
        return Items(item for item in self if item in other)


@dataclass(frozen=True)
class Positions:
    """What a slice takes from one axis."""

    taken: range

    def __add__(self, offset):
        return Positions(
            range(self.taken.start + offset, self.taken.stop + offset, self.taken.step)
        )

    def __sub__(self, offset):
        return self + -offset

    def __len__(self):
        return len(self.taken)


def limit(elements):
    if elements > MOST_ELEMENTS:
        raise Unfit


def items(value):
    return Items(value if isinstance(value, tuple | list) else [value])


def shape(value):
    return Items(map(len, value) if isinstance(value, tuple) else np.shape(value))


def without(values, places):
    dropped = [range(len(values))[place] for place in items(places)]
    return Items(value for place, value in enumerate(values) if place not in dropped)


def put(values, place, value):
    changed = list(values)
    changed[place] = value
    return Items(changed)


def find(values, wanted):
    if isinstance(wanted, tuple):
        return Items(values.index(each) for each in wanted if each in values)
    return values.index(wanted)


def long(value):
    sizes = value if isinstance(value, tuple) else np.shape(value)
    return Items(axis for axis, size in enumerate(sizes) if size != 1)


def along(array, key, axis):
    if isinstance(key, slice):
        return array[(slice(None),) * (axis % array.ndim) + (key,)]
    if not key.taken or min(key.taken) < 0:
        raise Unfit
    return np.take(array, list(key.taken), axis)


def invertible(function):
    def guarded(matrix, *others):
        if np.linalg.cond(matrix).max() > 1e4:
            raise Unfit
        return function(matrix, *others)

    return guarded


def of_matrices(function):
    def guarded(*operands):
        if len({np.ndim(each) for each in operands}) > 1 or np.ndim(operands[0]) not in (1, 2):
            raise Unfit
        limit(math.prod(np.size(each) for each in operands))
        return function(*operands)

    return guarded


PLAIN = {
    **{name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{name: getattr(np, name) for name in ("where", "clip", "outer", "expand_dims")},
    "abs": np.abs,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "diag": of_matrices(np.diag),
    "kron": of_matrices(np.kron),
    "det": np.linalg.det,
    "inv": invertible(np.linalg.inv),
    "solve": invertible(np.linalg.solve),
    "shape": shape,
    "size": lambda value, axis: shape(value)[axis],
    "ndim": lambda value: len(shape(value)),
    "axes": lambda value: Items(range(len(shape(value)))),
    "len": len,
    "long": long,
    "without": without,
    "put": put,
    "find": find,
    "range": lambda *ends: Positions(range(*ends)),
    "start": lambda positions: positions.taken.start,
    "step": lambda positions: positions.taken.step,
    "padded": lambda x, rank: np.reshape(x, (1,) * (rank - np.ndim(x)) + np.shape(x)),
    "defined": lambda term: True,
}


class Draw(dict):
    """The scope of `eval` for one draw. `sorts` says which names are not plain terms."""

    def __init__(self, rule, rng, data):
        super().__init__(PLAIN)
        self.rule, self.rng, self.data = rule, rng, data
        self.is_open = True
        self.dtype = np.float64 if rule.has_floats else np.int64
        self.rank = rng.choice([1, 2, 2, 2, 3])
        self.sizes = [rng.randint(2, 4) for _ in range(rng.choice([1, 1, 2, 3]))]
        self.sizes += [1] * (rule.broadcasts and rng.random() < 0.2)
        if rng.random() < 0.2:
            self.rank, self.sizes[0] = min(self.rank, 2), rng.choice(LONG)
        self.update({name: self.fold(getattr(np, name)) for name in FOLDS})
        self.update({name: self.scan(function) for name, function in ALONG_ONE_AXIS.items()})
        self.update({name: getattr(self, name) for name in [*ATTRIBUTES, *METHODS]})
        for names, rows in rule.families:
            self.update(zip(names, [self[member] for member in rng.choice(rows)], strict=True))

    def __missing__(self, name):
        if not self.is_open:
            raise Unfit
        if name in self.rule.attributes:
            return Hole(name)
        rank = 2 if name[0].isupper() else 1
        if self.rule.broadcasts:
            rank = self.rank if self.rng.random() < 0.6 else self.rng.randint(0, 2)
        whole = self.data.integers(-9, 10, self.some_sizes(rank))
        value = whole + self.data.random(whole.shape) if self.rule.has_floats else whole
        self[name] = np.asarray(abs(value) if self.rule.wants_positive else value)
        return self[name]

    def some_sizes(self, count):
        return tuple(self.rng.choices(self.sizes, k=count))

    def filled(self, value, draw):
        if isinstance(value, Hole):
            self[value.name] = self.get(value.name, draw())
            return self[value.name]
        if isinstance(value, tuple):
            return tuple(self.filled(each, lambda: self.rng.choice(self.sizes)) for each in value)
        return value

    def axis(self, axis, array):
        return self.filled(axis, lambda: self.rng.randrange(np.ndim(array)))

    def fold(self, function):
        def reduce(array, *other, axis=None, keepdims=False):
            if isinstance(array, Positions):
                return {np.min: min, np.max: max}[function](array.taken)
            if other:
                return {np.min: np.minimum, np.max: np.maximum}[function](array, *other)
            rank = np.ndim(array)
            count = self.rng.randint(1, max(rank, 1))
            axis = self.filled(axis, lambda: Items(sorted(self.rng.sample(range(rank), count))))
            return function(array, axis=axis, keepdims=keepdims)

        return reduce

    def scan(self, function):
        return lambda array, axis: function(array, axis=self.axis(axis, array))

    def eye(self, size):
        return np.eye(self.filled((size,), None)[0], dtype=self.dtype)

    def arange(self, size):
        return np.arange(self.filled((size,), None)[0])

    def zeros(self, sizes):
        return np.zeros(self.filled(sizes, lambda: Items(self.some_sizes(2))), self.dtype)

    def ones(self, sizes):
        return self.zeros(sizes) + 1

    def transpose(self, array, order):
        def shuffled():
            return Items(self.rng.choice([*itertools.permutations(range(array.ndim))][1:]))

        return np.transpose(array, self.filled(order, shuffled))

    def reshape(self, array, sizes):
        def regrouped():
            new = [*array.shape] if self.rng.random() < 0.6 else [array.size]
            new.insert(self.rng.randint(0, len(new)), 1)
            return Items(new if self.rng.random() < 0.7 else new[::-1])

        return np.reshape(array, self.filled(sizes, regrouped))

    def broadcast_to(self, array, sizes):
        wider = Items(self.some_sizes(self.rng.randint(1, 2)) + np.shape(array))
        limit(math.prod(wider))
        return np.broadcast_to(array, self.filled(sizes, lambda: wider))

    def concatenate(self, parts, axis=0):
        return np.concatenate(parts, self.axis(axis, parts[0]))

    def diagonal(self, matrix, *place):
        if self.is_open and matrix.shape[-1] != matrix.shape[-2]:
            raise Unfit  # A pattern matches the diagonal of a square only.
        return np.diagonal(matrix, *place)

    def trace(self, matrix):
        return self.diagonal(matrix).sum(axis=-1)

    def tril(self, matrix, offset=0):
        return matrix * self.triangle(matrix, offset, np.greater_equal)

    def triu(self, matrix, offset=0):
        return matrix * self.triangle(matrix, offset, np.less_equal)

    def triangle(self, matrix, offset, keeps):
        rows, columns = np.shape(matrix)[-2:]
        offset = self.filled(offset, lambda: self.rng.randint(-2, 2))
        return keeps(np.arange(rows)[:, None] + offset, np.arange(columns))

    def take(self, array, key, axis):
        axis = self.axis(axis, array)
        if not isinstance(key, tuple | Positions):
            return np.take(array, self.integers(key, array.shape[axis]), axis)
        for each, place in zip(items(key), items(axis), strict=True):
            array = along(array, each, place)
        return array

    def integers(self, key, size):
        sizes = self.some_sizes(self.rng.choice([0, 1, 1, 1, 2]))
        return self.filled(key, lambda: self.data.integers(-size, size, sizes))

    def window(self, sizes):
        def positions(size):
            first = self.rng.choice([0, 0, self.rng.randrange(size)])
            taken = range(first, size, self.rng.choice([1, 1, 1, 2]))
            return Positions(taken[: self.rng.choice([1, size, size, self.rng.randint(1, size)])])

        window = Items(map(positions, sizes))
        if shape(window) == sizes:
            raise Unfit  # No slice is left for the pattern to match.
        return window

    def subscript(self, value, key):
        if isinstance(key, Hole) and key.name in self.rule.windows:
            key = self.filled(key, lambda: self.window(np.shape(value)))
        parts = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, Positions) for part in parts):
            if isinstance(value, tuple):
                picked = [value[k] for k in key] if isinstance(key, tuple) else value[key]
                return Items(picked) if isinstance(key, tuple | slice) else picked
            if len(parts) < np.ndim(value) and len(parts) > 1 and self.is_open:
                raise Unfit  # A pattern with several subscripts has one for each axis.
            sizes = itertools.chain(np.shape(value), itertools.repeat(1))
            return value[tuple(map(self.integers, parts, sizes))]
        if isinstance(value, tuple):
            pairs = zip(value, parts, strict=True)
            return Items(
                Positions(a.taken[b.taken.start :: b.taken.step][: len(b)]) for a, b in pairs
            )
        if len(parts) < np.ndim(value):
            raise Unfit
        for axis in range(-np.ndim(value), 0):
            value = value if value.shape[axis] == 1 else along(value, parts[axis], axis)
        return value


class _Subscripts(ast.NodeTransformer):
    def visit_Subscript(self, node):
        self.generic_visit(node)
        key = ast.Subscript(ast.Name("key"), node.slice)
        return ast.Call(ast.Name("subscript"), [node.value, key], [])


class _Key:
    def __getitem__(self, key):
        return key


class TensorRule:
    """A rule file of one rule on one line, whose sides and guard stand in parentheses."""

    def __init__(self, text):
        *declarations, heading, rule = text.splitlines()
        words = set(re.findall(r"\w+", heading))
        self.broadcasts = "broadcast" in words
        self.has_floats = not words & {"int", "int64"} or bool(words & {"float", "float64"})
        self.families, self.attributes, self.windows = [], set(), set()
        for line in declarations:
            names, members = re.fullmatch(r"for (.*) in (.*)", line).groups()
            rows = [row.split(", ") for row in re.findall(r"\((.*?)\)", members)]
            self.families += [(names.split(", "), rows)] * bool(rows)
            self.attributes |= {names} if members in ("windows", "subscripts") else set()
            self.windows |= {names} if members == "windows" else set()
        left, rest = re.split(r"<?=>", rule.partition(":")[2])
        right, _, guard = rest.partition(") if (")
        parts = [left, right + ")", "(" + guard] if guard else [left, right, "True"]
        trees = [ast.parse(part.strip(), mode="eval") for part in parts]
        members = {
            name: member
            for names, rows in self.families
            for name, member in zip(names, rows[0], strict=True)
        }
        self.attributes |= set(_attributes_in(trees[0], members))
        self.wants_positive = bool(re.search(r"\b(log\w*|sqrt)\b", text))
        known = {*PLAIN, *FOLDS, *ALONG_ONE_AXIS, *ATTRIBUTES, *METHODS}
        known.update(name for names, _ in self.families for name in names)
        self.is_understood = known.issuperset(re.findall(r"\b(?!if|and|or|not|in)(\w+)\(", rule))
        self.left, self.right, self.guard = (
            compile(ast.unparse(_Subscripts().visit(tree)), "<rule>", "eval") for tree in trees
        )

    def holds_at(self, draw):
        """Raises if the rule does not apply."""
        outer = {"__builtins__": {}}
        draw["key"] = _Key()
        left = np.asarray(eval(self.left, outer, draw))
        draw.is_open = False
        if not (left.size and np.isfinite(left).all() and eval(self.guard, outer, draw)):
            raise Unfit
        right = np.asarray(eval(self.right, outer, draw))
        right = np.broadcast_to(right, left.shape) if self.broadcasts else right
        if (right.shape, right.dtype) != (left.shape, left.dtype) or np.isinf(right).any():
            raise Unfit
        if left.dtype.kind != "f":
            return np.array_equal(left, right)
        return np.allclose(left, right, rtol=1e-5, atol=1e-6 * (1 + abs(left).max()))


def _attributes_in(tree, members):
    """`members` has a function for each name of a family."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            first = ATTRIBUTES.get(members.get(call.func.id, call.func.id), math.inf)
            places = [arg for k, arg in enumerate(call.args) if k >= first]
            for place in [*places, *(keyword.value for keyword in call.keywords)]:
                parts = place.elts if isinstance(place, ast.Tuple) else [place]
                yield from (part.id for part in parts if isinstance(part, ast.Name))


def counterexample(text):
    """The shapes and attributes at which NumPy finds a rule false, or None."""
    rule, rng, data = TensorRule(text), random.Random(0), np.random.default_rng(0)
    usable = 0
    for _ in range(DRAWS if rule.is_understood else 0):
        draw = Draw(rule, rng, data)
        try:
            with np.errstate(all="ignore"):
                holds = rule.holds_at(draw)
        except (Unfit, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            continue
        if not holds:
            named = {name: x for name, x in draw.items() if not callable(x) and name != "key"}
            return {name: getattr(x, "shape", x) for name, x in named.items()}
        if (usable := usable + 1) == ENOUGH:
            break
    return None
