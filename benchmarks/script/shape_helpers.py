"""Shape computations in the manner of PyTorch's, and what the passes leave of them.

Run it to print the counts before and after the full pipeline.
"""

import math

import numpy as np

import eqsat

COUNTED = ("ifs", "loops", "calls", "list_ops", "tuple_ops")


def ntuple(value, count):
    if isinstance(value, list | tuple):
        if len(value) != count:
            raise ValueError(f"expected {count} values, not {len(value)}")
        return list(value)
    return [value for _ in range(count)]


def interpolated_shape(x, size=None, scale_factor=None, mode="nearest"):
    spatial = x.ndim - 2
    if size is not None and scale_factor is not None:
        raise ValueError("only one of size and scale_factor may be given")
    if mode == "bilinear" and x.ndim != 4:
        raise ValueError("bilinear interpolation needs four dimensions")
    if mode != "nearest" and x.dtype != np.float32 and x.dtype != np.float64:
        raise TypeError("only nearest interpolation takes integers")
    shape = [x.shape[0], x.shape[1]]
    if size is not None:
        shape.extend(ntuple(size, spatial))
    else:
        factors = ntuple(scale_factor, spatial)
        for i in range(spatial):
            shape.append(math.floor(x.shape[i + 2] * factors[i]))
    for extent in shape:
        assert extent > 0, "every size must be positive"
    return shape


def unpooled_shape(x, kernel, stride, padding, wanted=None):
    default = []
    for d in range(len(kernel)):
        default.append((x.shape[-len(kernel) + d] - 1) * stride[d] + kernel[d] - 2 * padding[d])
    if wanted is None:
        return default
    if len(wanted) == len(kernel) + 2:
        wanted = wanted[2:]
    for d, (asked, usual) in enumerate(zip(wanted, default, strict=True)):
        if not usual - stride[d] < asked < usual + stride[d]:
            raise ValueError(f"the output size {asked} is too far from {usual}")
    return wanted


def pooling_windows(extent, count):
    return [(k * extent // count, -(-(k + 1) * extent // count)) for k in range(count)]


def with_defaults(sizes, defaults):
    filled = []
    for size, default in zip(sizes, defaults[-len(sizes) :], strict=True):
        filled.append(default if size is None else size)
    return filled


def interpolate(x):
    return np.empty(interpolated_shape(x, scale_factor=[2.0, 1.5], mode="bilinear"), x.dtype)


def upsample(x):
    n, c, *spatial = interpolated_shape(x, size=16)
    while len(spatial) < 3:
        spatial.insert(0, 1)
    return n, c, spatial


def max_unpool(x):
    kernel, stride, padding = ntuple(2, 2), ntuple((2, 2), 2), ntuple(0, 2)
    height, width = unpooled_shape(x, kernel, stride, padding, [2, 3, 17, 24])
    return np.empty((*x.shape[:2], height, width), x.dtype)


def adaptive_pool(x):
    height, width = with_defaults((3, None), x.shape)
    largest = max(stop - start for start, stop in pooling_windows(x.shape[-2], height))
    return height, width, largest


HELPERS = (interpolate, upsample, max_unpool, adaptive_pool)
INPUT = np.zeros((2, 3, 8, 12), np.float32)


def table():
    lines = [f"| function | {' | '.join(COUNTED)} |", "|---" * (len(COUNTED) + 1) + "|"]
    for function in HELPERS:
        scripted = eqsat.script(function)
        before, after = scripted.ir(INPUT, passes="").stats(), scripted.ir(INPUT).stats()
        cells = (f"{before[name]} → {after[name]}" for name in COUNTED)
        lines.append(f"| `{function.__name__}` | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
