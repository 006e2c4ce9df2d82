"""Times the scheduled examples beside the same blur in Halide, and beside NumPy's BLAS.

    python benchmarks/schedule/compare.py [--rounds 7]

The two sides take turns in one process, with a pause between them in which idle threads go to
sleep. Each figure is the least time of all rounds.
"""

import argparse
import os
import runpy
import time
from pathlib import Path

# These would tie OpenBLAS to an older CPU than it finds, and must go before NumPy loads it.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import halide as hl  # noqa: E402
import numpy as np  # noqa: E402

EXAMPLES = Path(__file__).parents[2] / "examples"
SECONDS_A_TURN = 0.25
PAUSE_SECONDS = 0.15


def halide_blur(image, out, rows, columns):
    """The schedule of examples/blur.py, with the same constant sizes."""
    source, x, y = hl.Buffer(image), hl.Var("x"), hl.Var("y")
    xo, yo, xi, yi = (hl.Var(name) for name in ("xo", "yo", "xi", "yi"))
    tmp, blurred = hl.Func("tmp"), hl.Func("blurred")
    tmp[x, y] = (source[x, y] + source[x + 1, y] + source[x + 2, y]) / 3
    blurred[x, y] = (tmp[x, y] + tmp[x, y + 1] + tmp[x, y + 2]) / 3
    lanes = hl.get_host_target().natural_vector_size(hl.Float(32))
    blurred.bound(x, 0, out.shape[1]).bound(y, 0, out.shape[0])
    blurred.tile(x, y, xo, yo, xi, yi, columns, rows).vectorize(xi, lanes).parallel(yo)
    tmp.compute_at(blurred, xo).vectorize(x, lanes)
    run, target = blurred.compile_to_callable([]), hl.Buffer(out)
    return lambda: run(target)


def blur_case(height, width, rows=32, columns=256):
    image = np.random.default_rng(0).random((height + 2, width + 2), np.float32)
    ours, theirs = np.empty((2, height, width), np.float32)
    kernel = runpy.run_path(EXAMPLES / "blur.py")["tiled"](image, ours, rows, columns).compile()
    peer = halide_blur(image, theirs, rows, columns)
    title = f"blur {height} x {width}, tiles of {rows} x {columns}"
    return title, "Halide", (lambda: kernel(image, ours), peer), (ours, theirs)


def matmul_case(size):
    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    ours, theirs = np.empty((2, size, size), np.float32)
    kernel = runpy.run_path(EXAMPLES / "matmul.py")["blocked"](a, b, ours).compile()
    calls = lambda: kernel(a, b, ours), lambda: np.matmul(a, b, out=theirs)
    return f"float32 matmul {size}", "NumPy's BLAS", calls, (ours, theirs)


def least_time(call):
    time.sleep(PAUSE_SECONDS)
    times, deadline = [], time.perf_counter() + SECONDS_A_TURN
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    cases = [blur_case(2048, 2048), blur_case(1000, 1500), blur_case(4800, 6400), matmul_case(1024)]
    print("| case | eqsat, ms | peer | peer, ms | eqsat's time / peer's |\n|---|--:|---|--:|--:|")
    for title, peer, calls, results in cases:
        turns = [[least_time(call) for call in calls] for _ in range(rounds)]
        np.testing.assert_allclose(*results, rtol=1e-4)
        ours, theirs = np.min(turns, axis=0) * 1e3
        print(f"| {title} | {ours:.2f} | {peer} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
