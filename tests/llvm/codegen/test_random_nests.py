"""Seeded random loop nests, whose native results must be the interpreter's."""

import random

import numpy as np
import pytest
from support.native import assert_agrees

DTYPES = ["int32", "uint8", "int64", "float32"]


class Nest:
    """Writes a vector loop over `i` whose lanes never write what another lane reads."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(DTYPES)
        self.size = self.random.choice(["n", "n", "37", "64"])
        self.indices, self.values, self.names = ["i", "k"], [], 0

    def text(self):
        dtype, size = self.dtype, self.size
        layout = self.random.choice(["", "", " @ layout((0, 1), dense=0)"])
        lines = [
            f"def f(x: {dtype}[{size}, 3]{layout}, y: {dtype}[m], out: {dtype}[{size}, 3], "
            "sums: int32[5], k: index):",
            f"    for i in vector({self.random.choice([0, 0, 2])}, {size}):",
            f"        own = allocate({dtype})",
            "        own[()] = x[i, 0]",
            *self.block(2),
            "        out[i, 2] = own[()]",
        ]
        return "\n".join(lines)

    def block(self, depth):
        indices, values = list(self.indices), list(self.values)
        lines = [line for _ in range(self.random.randint(1, 4)) for line in self.statement(depth)]
        self.indices, self.values = indices, values
        return lines

    def statement(self, depth):
        pad, kind = "    " * depth, self.random.randrange(9 if depth < 4 else 6)
        self.names += 1
        name = f"v{self.names}"
        if kind == 0:
            line = f"{name}: {self.dtype} = {self.value(2)}"
            self.values.append(name)
        elif kind == 1:
            line = f"{name}: index = {self.index(2)}"
            self.indices.append(name)
        elif kind in (2, 3):
            line = f"out[i, {self.random.randrange(3)}] = {self.value(2)}"
        elif kind == 4:
            line = f"own[()] = {self.value(2)}"
        elif kind == 5:
            line = f"reduce_add(sums[({self.index(1)}) % 5], int32({self.index(2)}))"
        elif kind == 6:
            head = f"{pad}if {self.condition()}:"
            return [head, *self.block(depth + 1), f"{pad}else:", *self.block(depth + 1)]
        else:
            header = self.random.choice(
                ["range(k)", "range(2)", "unrolled(3)", "range(i % 2, i % 5)"]
            )
            self.indices.append(name)
            lines = [f"{pad}for {name} in {header}:", *self.block(depth + 1)]
            if self.random.random() < 0.4:
                jump = "break" if header.startswith("range") and self.names % 2 else "continue"
                lines += [
                    f"{pad}    if {self.condition()}:",
                    f"{pad}        {jump}",
                    *self.block(depth + 1),
                ]
            self.indices.remove(name)
            return lines
        return [pad + line]

    def index(self, depth):
        if depth == 0:
            return self.random.choice([*self.indices, "i", str(self.random.randint(-3, 9))])
        a, b = self.index(depth - 1), self.index(self.random.randrange(depth))
        forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} // 3)", f"({a} % -4)"]
        forms += [
            f"min({a}, {b})",
            f"where({b} != 0, ({a} + i) % ({b} + k - k), {a})",
            f"({a} & 6)",
            a,
        ]
        return self.random.choice(forms)

    def condition(self):
        if self.random.random() < 0.5:
            return f"{self.index(1)} < {self.index(1)} + k"
        return f"{self.value(0)} > {self.value(0)}"

    def value(self, depth):
        index, column = self.index(1), self.random.randrange(3)
        if depth == 0:
            leaves = [f"x[i, {column}]", f"x[{self.size} - 1 - i, {column}]", f"out[i, {column}]"]
            leaves += ["own[()]", f"y[{index} % m]", "y[i]", f"{self.dtype}({index} + k)"]
            guarded = f"where(0 <= {index} and {index} < m, y[{index}], x[i, 1])"
            return self.random.choice([*leaves, guarded, *self.values])
        a, b = self.value(depth - 1), self.value(0)
        forms = [f"({a} + {b})", f"max({a}, {b})", f"where({self.condition()}, {a}, {b})", a]
        return self.random.choice(forms)

    def arguments(self, length):
        rng, rows = np.random.default_rng(length), length if self.size == "n" else int(self.size)
        x, y, out = (
            rng.integers(0, 9, s).astype(self.dtype) for s in [(rows, 3), rows + 1, (rows, 3)]
        )
        return x, y, out, np.zeros(5, "i4"), length % 3


@pytest.mark.parametrize("seed", range(20))
def test_random_nests(seed):
    nest = Nest(seed)
    assert_agrees(nest.text(), nest.arguments(3), nest.arguments(41), optimize=seed % 10 == 0)
