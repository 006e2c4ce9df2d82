"""Six loop kernels that tracing cannot express, and their inputs."""

import numpy as np


def mandelbrot(counts, limit):
    height, width = counts.shape
    for y in range(height):
        for x in range(width):
            cr = -2.0 + 3.0 * x / width
            ci = -1.2 + 2.4 * y / height
            zr = zi = 0.0
            n = 0
            while n < limit and zr * zr + zi * zi <= 4.0:
                zr, zi = zr * zr - zi * zi + cr, 2.0 * zr * zi + ci
                n += 1
            counts[y, x] = n
    return counts


def jacobi(grid, steps):
    old, new = grid.copy(), grid.copy()
    rows, columns = grid.shape
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
        old, new = new, old
    return old


def histogram(values, low, high, bins):
    counts = np.zeros(bins, np.int64)
    scale = bins / (high - low)
    for value in values:
        if low <= value < high:
            counts[int((value - low) * scale)] += 1
    return counts


def edit_distance(a, b):
    previous = np.arange(len(b) + 1)
    current = np.empty_like(previous)
    for i in range(1, len(a) + 1):
        current[0] = i
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
        previous, current = current, previous
    return previous[len(b)]


def convolution(image, weights):
    height = image.shape[0] - weights.shape[0] + 1
    width = image.shape[1] - weights.shape[1] + 1
    out = np.empty((height, width), image.dtype)
    for y in range(height):
        for x in range(width):
            total = 0.0
            for i in range(weights.shape[0]):
                for j in range(weights.shape[1]):
                    total += image[y + i, x + j] * weights[i, j]
            out[y, x] = total
    return out


def prefix_scan(values):
    out = np.empty_like(values)
    total = 0
    for i in range(len(values)):
        total += values[i]
        out[i] = total
    return out


def cases(rng):
    """Return each kernel with its arguments."""
    return {
        mandelbrot: (np.empty((400, 600), np.int32), 100),
        jacobi: (rng.random((400, 400)), 50),
        histogram: (rng.normal(size=2_000_000), -4.0, 4.0, 256),
        edit_distance: tuple(rng.integers(0, 4, (2, 2000), np.uint8)),
        convolution: (rng.random((800, 800)), rng.random((5, 5))),
        prefix_scan: (rng.random(2_000_000),),
    }
