"""Single NumPy calls, where there is nothing to fuse and NumPy's own loops are the ones to beat."""

import numpy as np
from workloads import Workload

f32, f64, i64, u8 = np.float32, np.float64, np.int64, np.uint8
TABLE = 1000, 1000


def _call(function, dtype, *shapes, order="C"):
    def make_inputs(rng):
        arrays = (rng.uniform(1, 200, shape) for shape in shapes)
        return tuple((a > 199 if dtype is bool else a).astype(dtype, order=order) for a in arrays)

    return Workload(function, make_inputs, 1e-4, 0, "single")


WORKLOADS = {
    "argmax": _call(lambda x: x.argmax(), f64, 1_000_003),
    "argmax_rows": _call(lambda x: x.argmax(axis=1), f32, TABLE),
    "argmax_long_rows": _call(lambda x: x.argmax(axis=1), f32, (64, 50_257)),
    "argmax_small": _call(lambda x: x.argmax(), f32, 10_000),
    "any": _call(lambda x: x.any(), bool, 1_000_000),
    "any_rows": _call(lambda x: x.any(axis=1), bool, TABLE),
    "min_byte_rows": _call(lambda x: x.min(axis=1), u8, TABLE),
    "sum_short_rows": _call(lambda x: x.sum(axis=1), f64, (100_000, 7)),
    "sum_columns": _call(lambda x: x.sum(axis=0), f64, TABLE),
    "cumsum": _call(lambda x: np.cumsum(x), i64, 1_000_000),
    "matrix_vector": _call(lambda a, v: a @ v, f64, TABLE, 1000),
    "vector_matrix": _call(lambda v, a: v @ a, f64, 1000, TABLE),
    "flat_roll": _call(lambda x: np.roll(x, 7), f64, TABLE),
    "transpose": _call(lambda x: x.T.copy(), f64, TABLE),
    "add_fortran": _call(lambda x, y: x + y, f64, TABLE, TABLE, order="F"),
    "add_to_short_rows": _call(lambda x, y: x + y, f32, (100_000, 10), 10),
    "add_small": _call(lambda x, y: x + y, f64, 10_000, 10_000),
    "remainder": _call(lambda x, y: x % y, i64, 1_000_000, 1_000_000),
    "gather": _call(lambda table, at: table[at], i64, 200, 1_000_000),
}
