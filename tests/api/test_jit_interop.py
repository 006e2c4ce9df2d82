"""Jitted functions in other processes, and on arrays of other libraries."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.tracing import assert_same

import eqsat

SPAWNING = """
import multiprocessing
import numpy as np
import eqsat

@eqsat.jit
def decorated(x, k=3):
    return x * k

def plain(x):
    return x + 1

if __name__ == "__main__":
    decorated(np.ones(2))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for function in (decorated, eqsat.jit(plain, fastmath=True)):
            print(*pool.map(function, [np.arange(2), np.arange(3)]))
"""


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def output_of(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_spawned_pool_runs_jitted_functions(tmp_path):
    (tmp_path / "main.py").write_text(SPAWNING, encoding="utf-8")
    assert output_of(tmp_path / "main.py") == "[0 3] [0 3 6]\n[1 2] [1 2 3]\n"


def test_dask_maps_one_over_blocks_on_a_cluster():
    example = Path(__file__).parents[2] / "examples" / "dask_blocks.py"
    assert "5 blocks agree" in output_of(example)


def test_dlpack_arrays_come_in_without_a_copy():
    jitted = eqsat.jit(lambda x, y: (x * y, x))
    for start in (0.0, 1.0):
        x = np.arange(start, start + 6).reshape(2, 3).T
        product, same = jitted(Foreign(x), x)
        assert_same(product, x * x)
        assert np.shares_memory(same, x)
    assert jitted.info().traces == 1


def test_an_array_that_dlpack_cannot_share_is_refused():
    with pytest.raises(eqsat.Error, match="x cannot be read through DLPack"):
        eqsat.jit(lambda x: x + 1)(Foreign(np.array(["text"])))
