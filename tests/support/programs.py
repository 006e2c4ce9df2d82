"""A Hypothesis strategy for Python functions in which lists and arrays alias each other."""

import linecache

import numpy as np
from hypothesis import strategies as st

HELPERS = """\
def bump(items, k):
    if len(items) > 5:
        return items
    items.append(k)
    return items[1:] if k % 2 else items

def halves(array):
    return array[: len(array) // 2], array[len(array) // 2 :]

def find(array, least):
    for k in range(len(array)):
        if array[k] > least:
            return k
    return -1

def fill(array, k):
    if k > 0:
        array[k % len(array)] += k
        fill(array, k // 2)

def square(k):
    return k * k % 11

def negate(k):
    return -k
"""

START = """\
def program(a, b, p, q, m, n):
    r, c, t, f, w = [1, n], np.zeros(4, np.int64), (m, 2), square, 0
"""
END = "    return m, n, w, t, r, p, c, a[0]\n"

INTS, LISTS, ARRAYS = ("m", "n"), ("p", "q", "r"), ("a", "b", "c")


class _Writer:
    def __init__(self, draw):
        self.draw = draw
        self.counters = []

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def small(self):
        return self.pick(0, 1, 2, 3, -1, -2)

    def fill(self, template, depth=2):
        """Replace each capital letter by a random part of the sort that it stands for."""
        parts = {
            "I": lambda: self.integer(depth - 1),
            "C": lambda: self.condition(depth - 1),
            "K": lambda: str(self.small()),
            "S": lambda: self.pick("0", "-1", "1", *self.counters, "m % 3", "n % 2 - 1"),
            "V": lambda: self.pick(*INTS),
            "L": lambda: self.pick(*LISTS),
            "A": lambda: self.pick(*ARRAYS),
        }
        return "".join(parts[letter]() if letter in parts else letter for letter in template)

    def integer(self, depth):
        if depth <= 0:
            return self.pick(*INTS, *self.counters, "1", "2", "5", "-3")
        return self.fill(self.pick(*_INTEGERS), depth)

    def condition(self, depth):
        return self.fill(self.pick(*_CONDITIONS[: 4 if depth <= 0 else None]), depth)

    def block(self, depth, in_loop):
        count = self.draw(st.integers(1, 3) if depth < 2 else st.integers(3, 7))
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kind = self.pick(*["simple"] * 4, *["if", "for", "jump", "while"] * (depth > 0))
        if kind == "if":
            lines = [self.fill("if C:"), *self.block(depth - 1, in_loop)]
            return lines + (["else:", *self.block(depth - 1, in_loop)] if self.pick(0, 1) else [])
        if kind == "jump":
            jump = self.pick("break", "continue") if in_loop else END.strip()
            return [self.fill("if C:"), f"    {jump}"]
        return (
            self.fill(self.pick(*_STATEMENTS)).split("; ")
            if kind == "simple"
            else self.loop(kind, depth)
        )

    def loop(self, kind, depth):
        name = f"i{depth}"
        if kind == "for":
            header = [f"for {name} in {self.fill(self.pick(*_ITERABLES))}:"]
        else:
            header = [f"{name} = -1", self.fill(f"while {name} < K:"), f"    {name} += 1"]
        self.counters.append(name)
        body = self.block(depth - 1, in_loop=True)
        self.counters.pop()
        return header + body


_INTEGERS = (
    "V", "(I + I)", "(I - I)", "I * K", "I // 2", "I % 3", "min(I, I)", "max(I, K)", "abs(I)",
    "len(L)", "len(A)", "L[S]", "int(A[S])", "t[0]", "t[V % 2]", "sum(L)", "int(A.sum())", "f(I)",
    "find(A, I)", "(I if C else I)", "A.shape[0] // 2", "A.ndim",
)  # fmt: skip
_CONDITIONS = ("I < I", "I == I", "A[S] > K", "len(L) > 2", "(C and C)", "(C or not C)", "I in L")
_ITERABLES = ("range(2)", "range(V % 3)", "range(len(A))", "range(2, -1, -1)", "L[:3]", "(1, 0)")
_STATEMENTS = (
    "V = I % 50", "V += K", "m, n = n, m", "w += A[S] / 2", "w = I", "t = (I, t[0])", "m, n = t",
    "L.append(I)", "L[S] = I", "L.insert(K, I)", "V = L.pop()", "L = L", "L = [I, I]",
    "L = L[:2] + L[-1:]", "L = [k + V for k in L if k != 1]", "L = bump(L, I)", "p, r = r, p",
    "A[S] = I", "A[S] += A[S]", "A = A", "A = A[::-1]", "A = A[1:]", "A = A + I", "A += K",
    "A = A.copy()", "A[:2] = A[-2:]", "A[:] = I", "a, c = c, a", "b, c = halves(A)", "fill(A, 3)",
    "c = np.full(3, I); c *= 2", "f = negate", "f = square if C else negate",
)  # fmt: skip


@st.composite
def programs(draw):
    """The source of a module whose function `program` takes what `arguments` makes."""
    lines = _Writer(draw).block(2, in_loop=False)
    return f"{HELPERS}\n{START}" + "".join(f"{line}\n" for line in lines) + END


@st.composite
def arguments(draw):
    """A function that makes fresh arguments, some of which may be the same memory."""
    numbers = st.integers(-4, 9)
    values, items = (
        draw(st.lists(numbers, min_size=8, max_size=8)),
        draw(st.lists(numbers, min_size=3, max_size=3)),
    )
    second = draw(st.sampled_from([slice(4, 8), slice(0, 4), slice(2, 6), slice(5, 1, -1)]))
    same_list, m, n = draw(st.booleans()), draw(numbers), draw(numbers)

    def make():
        memory, first = np.array(values), list(items)
        return memory[:4], memory[second], first, first if same_list else list(items), m, n

    return make


def function_from(source, name="program"):
    """Run a module's source so that its functions' source can be found."""
    filename = f"<generated {hash(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"np": np, "__name__": "generated"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]
