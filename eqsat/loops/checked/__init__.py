"""The transformations as users call them: each keeps the result, or raises `ScheduleError`.

They check dependences, and then apply the steps of `eqsat.loops.transforms`. They take and give
functions in the form that `prepared` and `finished` return.
"""
