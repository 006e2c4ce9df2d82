"""More everyday NumPy: the same kinds of work as workloads.py, on other axes, shapes and dtypes."""

import numpy as np
from workloads import Workload


def softmax_columns(x):
    e = np.exp(x - x.max(axis=0))
    return e / e.sum(axis=0)


def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_probs[np.arange(len(labels)), labels].mean()


def batchnorm(x, gamma):
    mean = x.mean(axis=(0, 2, 3), keepdims=True)
    var = x.var(axis=(0, 2, 3), keepdims=True)
    return (x - mean) / np.sqrt(var + 1e-5) * gamma[:, None, None]


def groupnorm(x):
    groups = x.reshape(x.shape[0], 8, -1)
    centred = groups - groups.mean(axis=2, keepdims=True)
    return (centred / np.sqrt((centred**2).mean(axis=2, keepdims=True) + 1e-5)).reshape(x.shape)


def unit_vectors(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def cosine_rows(a, b):
    return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))


def correlation(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    return (dx * dy).sum() / np.sqrt((dx**2).sum() * (dy**2).sum())


def nearest_centre(points, centres):
    return ((points[:, None, :] - centres[None]) ** 2).sum(axis=2).argmin(axis=1)


def kernel_density(grid, samples):
    return np.exp(-0.5 * ((grid[:, None] - samples) / 0.2) ** 2).mean(axis=1)


def max_pool(x):
    n, c, h, w = x.shape
    return x.reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))


def box_blur(image):
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3


def sobel(image):
    p = np.pad(image, 1)
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.sqrt(gx**2 + gy**2)


def game_of_life(board):
    shifts = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    neighbours = sum(np.roll(board, shift, axis=(0, 1)) for shift in shifts)
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)


def rotary_embedding(x, cos, sin):
    even, odd = x[..., 0::2], x[..., 1::2]
    return np.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1).reshape(x.shape)


def channels_first(image, mean):
    return (image.astype(np.float32) / 255 - mean).transpose(2, 0, 1).copy()


def symmetrise(a):
    return (a + a.T) / 2


def running_total(x):
    return np.cumsum(x * x, axis=0)


def hash_mix(h):
    h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
    h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35)
    return h ^ (h >> 16)


def dense_layers(x, w1, b1, w2):
    return np.tanh(np.maximum(x @ w1 + b1, 0) @ w2)


def _normal(dtype, *shapes):
    return lambda rng: tuple(rng.standard_normal(shape).astype(dtype) for shape in shapes)


def _integers(dtype, stop, shape):
    return lambda rng: (rng.integers(0, stop, shape, dtype=dtype),)


def _labelled(rng):
    return rng.standard_normal((4096, 500), dtype=np.float32), rng.integers(0, 500, 4096)


def _photo_and_mean(rng):
    return rng.integers(0, 256, (1080, 1920, 3), dtype=np.uint8), rng.random(3, dtype=np.float32)


f32, f64 = np.float32, np.float64
_SEQUENCES = _normal(f32, (32, 512, 128), (512, 64), (512, 64))
_NETWORK = _normal(f64, (512, 256), (256, 512), 512, (512, 64))

WORKLOADS: dict[str, Workload] = {
    function.__name__: Workload(function, make_inputs, rtol, atol, kind)
    for function, make_inputs, rtol, atol, kind in [
        (softmax_columns, _normal(f32, (1000, 2048)), 1e-5, 1e-9, "reduction"),
        (cross_entropy, _labelled, 1e-5, 0, "reduction"),
        (batchnorm, _normal(f32, (16, 64, 56, 56), 64), 1e-5, 1e-5, "reduction"),
        (groupnorm, _normal(f32, (8, 64, 64, 64)), 1e-5, 1e-5, "reduction"),
        (unit_vectors, _normal(f64, (500_000, 3)), 1e-12, 0, "reduction"),
        (cosine_rows, _normal(f32, (50_000, 48), (50_000, 48)), 1e-5, 1e-6, "reduction"),
        (correlation, _normal(f64, 2_000_000, 2_000_000), 1e-9, 1e-13, "reduction"),
        (nearest_centre, _normal(f64, (50_000, 8), (12, 8)), 0, 0, "broadcast"),
        (kernel_density, _normal(f64, 500, 4000), 1e-11, 0, "broadcast"),
        (max_pool, _normal(f32, (8, 32, 112, 112)), 0, 0, "stencil"),
        (box_blur, _normal(f32, (1500, 2000)), 1e-5, 1e-6, "stencil"),
        (sobel, _normal(f32, (1080, 1920)), 1e-5, 1e-5, "stencil"),
        (game_of_life, _integers(np.uint8, 2, (2000, 2000)), 0, 0, "stencil"),
        (rotary_embedding, _SEQUENCES, 1e-5, 1e-6, "layout"),
        (channels_first, _photo_and_mean, 1e-6, 1e-6, "layout"),
        (symmetrise, _normal(f64, (1400, 1400)), 1e-15, 0, "layout"),
        (running_total, _normal(f64, (1500, 1200)), 1e-12, 0, "reduction"),
        (hash_mix, _integers(np.uint32, 2**32, 3_000_000), 0, 0, "integer"),
        (dense_layers, _NETWORK, 1e-9, 1e-9, "external"),
    ]
}  # fmt: skip
