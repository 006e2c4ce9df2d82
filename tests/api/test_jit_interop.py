"""Jitted functions in other processes, and on arrays of other libraries."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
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

CACHED = """
import sys
import numpy as np
import eqsat

@eqsat.jit
def f(x):
    return np.sort(x * 2) + np.unique(x + 1).sum() + x[x > 0].max()

print(f(np.arange(2.0)), "eqsat.egraph.extension" in sys.modules)
"""

FORKING = """
import os, signal, sys, threading, time
import numpy as np
import eqsat

f = eqsat.jit(lambda x: x * 2)
threading.Thread(target=f, args=[np.ones(2)]).start()
while "llvmlite" not in sys.modules:
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(f(np.ones(2, int)).sum()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class ForeignBfloat16(Foreign):
    """NumPy cannot export bfloat16, so this changes the type code of an export of uint16."""

    def __dlpack__(self, **options):
        capsule = self._array.view(np.uint16).__dlpack__(**options)
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address_in = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
        name, offset = (
            (b"dltensor_versioned", 52) if options.get("max_version") else (b"dltensor", 20)
        )
        ctypes.c_uint8.from_address(address_in(capsule, name) + offset).value = 4
        return capsule


def output_of(script, **settings):
    command, env = [sys.executable, script], os.environ | settings
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_spawned_pool_runs_jitted_functions(tmp_path):
    (tmp_path / "main.py").write_text(SPAWNING, encoding="utf-8")
    assert output_of(tmp_path / "main.py") == "[0 3] [0 3 6]\n[1 2] [1 2 3]\n"


def test_a_second_process_runs_from_the_disk_cache_without_egglog(tmp_path):
    (tmp_path / "main.py").write_text(CACHED, encoding="utf-8")
    settings = {"EQSAT_CACHE_DIR": str(tmp_path / "cache"), "EQSAT_CACHE_MB": "8"}
    outputs = [output_of(tmp_path / "main.py", **settings) for _ in range(2)]
    assert outputs == ["[4. 6.] True\n", "[4. 6.] False\n"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_fork_during_another_threads_first_call_can_compile(tmp_path):
    (tmp_path / "main.py").write_text(FORKING, encoding="utf-8")
    assert output_of(tmp_path / "main.py") == "4\n"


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


def test_a_bfloat16_array_is_shared_through_dlpack():
    def double(x):
        x *= 2
        return x + 1

    x = np.arange(6).astype(ml_dtypes.bfloat16)
    assert_same(eqsat.jit(lambda x: x + 1)(ForeignBfloat16(x[::2])), x[::2] + 1)
    if not np.from_dlpack(np.ones(1)).flags.writeable:  # as in NumPy 2.0
        with pytest.raises(ValueError, match="read-only"):
            eqsat.jit(double)(ForeignBfloat16(x[::2]))
        return
    result = eqsat.jit(double)(ForeignBfloat16(x[::2]))
    assert_same(result, np.array([1, 5, 9], x.dtype))
    assert x.tolist() == [0, 1, 4, 3, 8, 5]


def test_an_array_that_dlpack_cannot_share_is_refused():
    with pytest.raises(eqsat.Error, match="Foreign cannot be read through DLPack"):
        eqsat.jit(lambda x: x + 1)(Foreign(np.array(["text"])))
