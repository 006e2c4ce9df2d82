"""The transformations as users call them: each keeps the result, or raises `ScheduleError`.

They check dependences, and then apply the steps of `eqsat.loops.transforms`. Start with `forms`,
which gives the form that a function has between steps, and `legality`, which words the refusals.
The steps are in `ranges`, `nests`, `fission`, `kinds`, `reductions`, `buffers` and `fusion`.
"""
