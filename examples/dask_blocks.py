"""Run a jitted function over the blocks of a Dask array, on a cluster of processes.

    pip install "dask[array,distributed]"
    python examples/dask_blocks.py

Dask already gives each core a block, so a kernel should not start threads of its own: set
EQSAT_NUM_THREADS=1 for the workers. Kernels release the GIL, so one worker for each machine with a
thread for each core works as well as many workers, and compiles once instead of once a worker.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import eqsat


@eqsat.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def main():
    scores = np.random.default_rng(0).normal(size=(4100, 256)).astype(np.float32)
    blocks = da.from_array(scores, chunks=(1000, -1))  # Whole rows; the last block is shorter.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        env={"EQSAT_NUM_THREADS": "1"},
    )
    with cluster, Client(cluster):
        # Without meta, Dask would first compile the function for a made-up block.
        result = blocks.map_blocks(softmax, meta=scores[:0]).compute()
    np.testing.assert_allclose(result, softmax.__wrapped__(scores), rtol=1e-5)
    print(f"{blocks.npartitions} blocks agree with NumPy")


if __name__ == "__main__":
    main()
