"""A float32 matrix product, scheduled by hand the way that a BLAS is written.

python examples/matmul.py
"""

import numpy as np

import eqsat


@eqsat.script(fastmath=True)
def matmul(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def blocked(a, b, c, rows=4, columns=16):
    """Keep a block of `c` in registers, and stream a packed panel of `b` through it."""
    return (
        eqsat.schedule(matmul, a, b, c)
        .split("i", rows, names=("io", "ii"))
        .split("j", columns, names=("jo", "ji"))
        .reorder("jo", "io", "ji", "ii")
        .cache_read("b", "io", name="panel")
        .cache_write("c", "ii", name="block")
        .reorder("k", "ii")
        .unroll("ii_before")
        .unroll("ii")
        .unroll("block_out0")
        .vectorize("panel_1")
        .vectorize("ji", columns)
        .parallel("jo")
    )


def main():
    a, b = np.random.default_rng(0).random((2, 1024, 1024), np.float32)
    c = np.empty_like(a)
    schedule = blocked(a, b, c)
    print(schedule)
    schedule.compile()(a, b, c)
    print("Close to NumPy:", np.allclose(c, a @ b, rtol=1e-4))


if __name__ == "__main__":
    main()
