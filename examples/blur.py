"""A two-stage 3 x 3 blur, tiled and fused so that its intermediate never leaves the cache.

python examples/blur.py
"""

import numpy as np

import eqsat


@eqsat.script
def blur(image, out):
    height, width = out.shape
    tmp = np.empty((height + 2, width), image.dtype)
    for y in range(height + 2):
        for x in range(width):
            tmp[y, x] = (image[y, x] + image[y, x + 1] + image[y, x + 2]) / 3
    for y in range(height):
        for x in range(width):
            out[y, x] = (tmp[y, x] + tmp[y + 1, x] + tmp[y + 2, x]) / 3


def tiled(image, out, rows=32, columns=256):
    """Threads share strips of rows. Each tile computes the part of `tmp` that it reads."""
    return (
        eqsat.schedule(blur, image, out)
        .tile(("out.y", "out.x"), (rows, columns))
        .fuse_into("tmp", "xo")
        .vectorize("tmp.x")
        .vectorize("xi")
        .parallel("yo")
    )


def main():
    image = np.random.default_rng(0).random((1002, 1502), np.float32)
    out = np.empty((1000, 1500), np.float32)
    schedule = tiled(image, out)
    print(schedule)
    schedule.compile()(image, out)
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    print("Same bits as NumPy:", np.array_equal(out, (rows[:-2] + rows[1:-1] + rows[2:]) / 3))


if __name__ == "__main__":
    main()
