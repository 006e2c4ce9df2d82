"""Gives each call the kernel whose plan suits its sizes.

For `A @ B @ C`, the cheaper grouping depends on the shapes. Calls whose symbolic sizes lie between
the same powers of two form a *bucket*. The first call in a bucket has the terms simplified for the
middle of that bucket. Most often that gives a plan which has a kernel already, or one that is
hardly better. Later calls only look their bucket up.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from eqsat.api.blueprint import CALL_COST, Blueprint, Plan, Sizes
from eqsat.api.kernel import Kernel
from eqsat.errors import LimitError
from eqsat.ir import Expr, variables
from eqsat.ir.interpreter.binding import bind

MAX_KERNELS = 16
MAX_BUCKETS = 4096
PROMPT_SEARCHES = 32
"""After this many, a bucket gets its search only once its calls have cost as much as that does."""
SEARCH_COST = 2e8
LEAST_GAIN = 1.2
"""How many times cheaper than every known plan a new one must be, to be worth compiling."""

_Bucket = tuple[int, ...]


class Planner:
    """The kernels of one blueprint. `entry` is called as theirs are, and picks one."""

    def __init__(
        self,
        blueprint: Blueprint,
        values: Sequence[Any] | None = None,
        kernels: dict[Plan, Kernel] | None = None,
    ) -> None:
        """Unless there are `kernels` already, the first is made for these arguments."""
        self.blueprint, self._sizes = blueprint, blueprint.deciding_sizes()
        self._places = [_place_of(size, blueprint.params) for size in self._sizes]
        self._kernels, self._searches = kernels or {}, 0
        self._chosen: dict[_Bucket, tuple[Kernel, Callable[..., Any]]] = {}
        self._waiting: dict[_Bucket, tuple[Kernel, int]] = {}  # It counts the calls to go.
        self._locks: dict[int, threading.RLock] = {}  # By process: a fork may copy a held lock.
        if not self._places:
            self.latest = blueprint.only_kernel()
        elif values is not None:
            self.latest = self._kernel_in(self._bucket(values))
        else:
            self.latest = next(iter(self._kernels.values()), None) or self._searched(())
        self.entry: Callable[..., Any] = self._dispatch if self._places else self.latest.entry

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.blueprint, None, dict(self._kernels))

    @property
    def kernel_count(self) -> int:
        return len(self._kernels) or 1

    def kernel_for(self, values: Sequence[Any]) -> Kernel:
        """The kernel for arguments that may still need converting. Wrong ones get any kernel."""
        if not self._places:
            return self.latest
        params = self.blueprint.params
        try:
            bound = bind(variables(params), dict(zip(params, values, strict=True)))
        except ValueError:
            return self.latest
        self.latest = kernel = self._kernel_in(self._bucket([bound[each] for each in params]))
        return kernel

    def _bucket(self, values: Sequence[Any]) -> _Bucket:
        bucket: _Bucket = ()
        for position, axis in self._places:
            value = values[position]
            bucket += ((int(value) if axis is None else value.shape[axis]).bit_length(),)
        return bucket

    def _dispatch(self, *values: Any) -> Any:
        try:
            bucket = self._bucket(values)
        except (AttributeError, IndexError, TypeError, ValueError, OverflowError):
            return NotImplemented
        chosen = self._chosen.get(bucket)
        if chosen is None:
            if bucket not in self._waiting and not self.blueprint.accepts(values):
                return NotImplemented
            kernel = self._kernel_in(bucket)
            chosen = kernel, kernel.entry
        self.latest, entry = chosen
        return entry(*values)

    def _kernel_in(self, bucket: _Bucket) -> Kernel:
        kernel, calls = self._waiting.get(bucket, (None, 0))
        if kernel is not None and calls > 1:
            self._waiting[bucket] = kernel, calls - 1
            return kernel
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            chosen = self._chosen.get(bucket)
            return chosen[0] if chosen else self._choose(bucket, has_waited=kernel is not None)

    def _choose(self, bucket: _Bucket, has_waited: bool) -> Kernel:
        if len(self._chosen) + len(self._waiting) >= MAX_BUCKETS:
            self._chosen, self._waiting = {}, {}
        middles = [3 << bits >> 2 for bits in bucket]
        sizes = tuple(zip(self._sizes, middles, strict=True))
        if self._searches >= PROMPT_SEARCHES and not has_waited:
            kernel, cost = self._cheapest(sizes)
            if calls := int(SEARCH_COST // (cost + CALL_COST)):
                self._waiting[bucket] = kernel, calls
                return kernel
        kernel = self._searched(sizes)
        self._chosen[bucket] = kernel, kernel.entry
        self._waiting.pop(bucket, None)
        return kernel

    def _searched(self, sizes: Sizes) -> Kernel:
        self._searches += 1
        if not self._kernels:
            return self._compiled(self.blueprint.plan(sizes))
        kernel, cost = self._cheapest(sizes)
        if len(self._kernels) < MAX_KERNELS:
            with suppress(LimitError):  # The plan at hand is right for any sizes.
                plan = self.blueprint.plan(sizes)
                if LEAST_GAIN * self.blueprint.cost(plan, sizes) < cost:
                    return self._compiled(plan)
        return kernel

    def _compiled(self, plan: Plan) -> Kernel:
        return self._kernels.setdefault(plan, self.blueprint.kernel(plan))

    def _cheapest(self, sizes: Sizes) -> tuple[Kernel, float]:
        costs = {self._kernels[plan]: self.blueprint.cost(plan, sizes) for plan in self._kernels}
        return min(costs.items(), key=lambda pair: pair[1])


def _place_of(size: Expr, params: Sequence[Expr]) -> tuple[int, int | None]:
    """The position of the argument that gives a size, and its axis unless it is the size itself."""
    if size in params:
        return params.index(size), None
    return next((k, each.shape.index(size)) for k, each in enumerate(params) if size in each.shape)
