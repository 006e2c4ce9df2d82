"""Random terms keep their value. `support/random_terms.py` says how to check more of them."""

import pytest
from support.random_terms import RandomTerm, check


@pytest.mark.parametrize("seed", range(30))
def test_simplifying_and_writing_source(seed):
    term = RandomTerm(seed)
    for way in ("simplify", "fastmath", "source", "fastmath-source"):
        check(term, way)


@pytest.mark.parametrize("seed", range(100, 109))
def test_kernels(seed):
    check(RandomTerm(seed), "fastmath-kernel" if seed % 3 else "kernel")
