"""Random programs of views and writes through them, against NumPy."""

import random

import numpy as np
import pytest
from support.tracing import Interpreted, assert_same

import eqsat

LAYOUTS = ["a[:12].reshape(3, 4)", "a[:12].reshape(4, 3).T", "a.reshape(3, 8)[::-1, ::2]"]
VIEWS = [
    "{}.T", "{}[::-1]", "{}[1:]", "{}[:-1]", "{}[..., ::2]", "{}[..., 1:]", "{}[None]",
    "{}[0, ...]", "{}[..., -1]", "{}.ravel()", "{}.reshape(-1)", "{}.reshape(2, -1)",
    "{}.reshape(-1, 3)", "{}.squeeze()", "{}.copy()", "np.copy({})", "{}.astype(np.int64)",
    "np.ascontiguousarray({})", "{} * 3", "np.roll({}, 1)", "{}.cumsum(0)", "{} - {}",
    "np.where({} % 2, {}, 1)",
]  # fmt: skip
WRITES = [
    "{} += {}", "{}[...] = {}", "{} *= 2", "{}[0] = 7", "{}[1:] -= {}[:-1]", "{} += {}.sum()",
    "{0}[{0} % 3 == 0] = 5", "np.subtract({}, {}, out={})", "{}[..., -1] = {}[..., 0]",
]  # fmt: skip


def arguments(layout):
    return eval(layout, {"a": np.arange(24) ** 2}), np.arange(12).reshape(3, 4) - 5


def random_program(rng, layout):
    """Each statement is tried on real arrays first, and dropped if NumPy rejects it."""
    scope = {"np": np, **dict(zip(["v0", "v1"], arguments(layout), strict=True))}
    names, lines = ["v0", "v1"], []
    while len(lines) < 9:
        is_view = rng.random() < 0.55
        form = rng.choice(VIEWS if is_view else WRITES)
        line = form.format(*rng.choices(names, range(1, len(names) + 1), k=3))
        line = f"v{len(names)} = {line}" if is_view else line
        try:
            exec(line, scope)
        except (ValueError, IndexError, TypeError):
            continue
        lines.append(line)
        names += [f"v{len(names)}"] * is_view
    results = rng.sample(names, 2)
    return "def f(v0, v1):\n    " + "\n    ".join(
        [*lines, "return {} + 0, {} + 0".format(*results)]
    )


def check(wrap, seed):
    layout = LAYOUTS[seed % len(LAYOUTS)]
    source, scope = random_program(random.Random(seed), layout), {"np": np}
    print(layout, source, sep="\n")
    exec(source, scope)
    ours, theirs = arguments(layout), arguments(layout)
    assert_same((wrap(scope["f"])(*ours), ours), (scope["f"](*theirs), theirs))


@pytest.mark.parametrize("seed", range(150))
def test_traced_terms_give_numpys_results(seed):
    check(Interpreted, seed)


@pytest.mark.parametrize("seed", range(30))
def test_kernels_give_numpys_results(seed):
    check(eqsat.jit, seed)
