"""Makes the plans and the kernels for some terms, and keeps them in memory and on disk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from eqsat.api.assumptions import Assumption, with_checks
from eqsat.api.kernel import Kernel
from eqsat.api.simplify import Request
from eqsat.arith import ContradictionError
from eqsat.ir import DType, Expr, postorder, variables
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.operators import FACTORISING, Trait, having
from eqsat.ir.statements import Function, Layout
from eqsat.locks import COMPILER_LOCK

T = TypeVar("T")
Sizes = tuple[tuple[Expr, int], ...]
"""An estimate for each symbolic size."""

CALL_COST = 1e4
"""About what a call from Python costs, however little it computes."""

_DEAR_SHARE = 0.25
_VIEWS = having(Trait.MOVES_NO_DATA)
_PRODUCTS = frozenset(["matmul", "kron", *FACTORISING])
_SELECTIONS = frozenset(["load", "slice", "diagonal"])
_OUTER_GROWTH = 8  # A tensor this much larger than any that it is made from is an outer product.


class Lowering(Protocol):
    def __call__(self, terms: Sequence[Expr], /, *, assume: Sequence[Expr]) -> Function: ...


class Plan(NamedTuple):
    """Simplified terms, what they and their lowering rely on, and what their kernel has to test."""

    terms: tuple[Expr, ...]
    assumed: tuple[Assumption, ...]
    checked: tuple[Assumption, ...]


@dataclass(eq=False)
class Blueprint:
    """All that decides a kernel, apart from the values of symbolic sizes.

    `identity` says the same in plain values. The caller vouches for `facts`, and the kernel tests
    `assumptions`. With `may_contradict`, conditions that cannot all hold give a kernel whose tests
    always fail, and else an error.
    """

    identity: object
    request: Request
    params: Sequence[Expr]
    assumptions: Sequence[Assumption]
    lower: Lowering
    layouts: Mapping[Expr, Layout] = field(default_factory=dict)
    facts: Sequence[Expr] = ()
    may_contradict: bool = False
    _plans: dict[Sizes, Plan] = field(default_factory=dict, init=False)
    _kernels: dict[Plan | None, Kernel] = field(default_factory=dict, init=False)

    def deciding_sizes(self) -> list[Expr]:
        """The symbolic sizes that the best plan may depend on. Most terms have none."""
        nodes = postorder(self.request.terms)
        sizes = [n for node in nodes for n in node.shape if isinstance(n, Expr)]
        if not sizes or not _has_choice(nodes, self.request):
            return []
        unknowns = variables(dict.fromkeys(sizes)).values()
        return [each for each in unknowns if each.dtype is DType.INDEX and not each.shape]

    def only_kernel(self) -> Kernel:
        """The kernel of terms that have no `deciding_sizes`. It takes one read from the disk."""
        return self._kept(self._kernels, None, lambda: self._compiled(self._search(())))

    def plan(self, sizes: Sizes) -> Plan:
        return self._kept(self._plans, sizes, lambda: self._search(sizes))

    def kernel(self, plan: Plan) -> Kernel:
        return self._kept(self._kernels, plan, lambda: self._compiled(plan))

    def cost(self, plan: Plan, sizes: Sizes) -> float:
        tests = [test for each in plan.checked for test in each.tests()]
        return self.request.costs_at(dict(sizes)).of([*plan.terms, *tests])

    def accepts(self, values: Sequence[Any]) -> bool:
        """Whether the arrays among these arguments are as the kernels take them."""
        sizes: dict[Expr, int] = {}
        return all(
            isinstance(value, np.ndarray)
            and (value.dtype, value.ndim) == (param.dtype.numpy, param.ndim)
            and _lies_as(value, self.layouts.get(param) or Layout.c_order(param.ndim))
            and all(
                actual == (size if isinstance(size, int) else sizes.setdefault(size, actual))
                for size, actual in zip(param.shape, value.shape, strict=True)
            )
            for param, value in zip(self.params, values, strict=True)
            if param.shape
        )

    def _kept(self, known: dict[Any, T], key: object, build: Callable[[], T]) -> T:
        if key not in known:
            with COMPILER_LOCK:
                from eqsat.llvm import cached

                known.setdefault(key, cached((self.identity, key), build))
        return known[key]

    def _search(self, sizes: Sizes) -> Plan:
        parts = tuple(part for each in self.assumptions for part in each.parts())
        try:
            plan = self._plan_with(parts, sizes)
        except ContradictionError:
            if not self.may_contradict:
                raise
            return Plan(tuple(self.request.terms), parts, parts)
        return self._with_fewest_tests(plan, sizes)

    def _plan_with(self, assumed: tuple[Assumption, ...], sizes: Sizes) -> Plan:
        terms = self.request.for_kernel(self._conditions(assumed), dict(sizes))
        return Plan(terms, assumed, assumed)

    def _with_fewest_tests(self, plan: Plan, sizes: Sizes) -> Plan:
        """A test of a tensor reads all of it, so do without those that gain less than that."""
        on_scalars = tuple(each for each in plan.assumed if not each.reads_tensors)
        if on_scalars == plan.assumed:
            return plan
        plan, bare = self._with_least_definiteness(plan, sizes), self._plan_with(on_scalars, sizes)
        if bare.terms == plan.terms and self._lowered(bare) == self._lowered(plan):
            return bare
        # The costs do not show what a better routine gains, so a test stays unless it is dear.
        if any(node.op in FACTORISING for node in postorder(bare.terms)):
            return plan
        cost = self.cost(plan, sizes)
        tests = cost - self.cost(plan._replace(checked=()), sizes)
        is_dear = tests > max(CALL_COST, _DEAR_SHARE * cost)
        return bare if is_dear and self.cost(bare, sizes) < cost else plan

    def _with_least_definiteness(self, plan: Plan, sizes: Sizes) -> Plan:
        """A test for it costs a factorisation, and only a rewrite that relies on it needs one.

        A Cholesky factorisation among the terms, or in a solve, finds out by itself.
        """
        weakened = tuple(each.without_definiteness() for each in plan.assumed)
        factorised = {node.args for node in postorder(plan.terms) if node.op == "cholesky"}
        checked = tuple(
            weaker if each.condition.args in factorised else each
            for each, weaker in zip(plan.assumed, weakened, strict=True)
        )
        plans = [plan._replace(checked=checked)]
        if checked != weakened:
            plans.insert(0, self._plan_with(weakened, sizes)._replace(assumed=plan.assumed))
        return min(plans, key=lambda each: self.cost(each, sizes))

    def _conditions(self, assumed: Sequence[Assumption]) -> list[Expr]:
        return [*self.facts, *(each.condition for each in assumed)]

    def _lowered(self, plan: Plan) -> Function:
        return self.lower(plan.terms, assume=self._conditions(plan.assumed))

    def _compiled(self, plan: Plan) -> Kernel:
        plain = with_checks(self._lowered(plan), plan.checked)
        return Kernel(plain, self.request.for_subscripts(), fastmath=self.request.fastmath)


def _has_choice(nodes: Sequence[Expr], request: Request) -> bool:
    """Whether there is a product that may be regrouped, distributed or computed only in part."""
    work = [node for node in nodes if node.args and node.op not in _VIEWS]
    largest: dict[Expr, int] = {}  # The elements of the largest variable under each node.
    products = []
    for node in nodes:
        below = [largest[arg] for arg in node.args] or [DEFAULT_COSTS.elements(node.shape)]
        largest[node] = max(below)
        if node.op == "reduce":
            if DEFAULT_COSTS.elements(node.args[0].shape) > _OUTER_GROWTH * largest[node]:
                products.append(node)
        elif node.op in _PRODUCTS and max(arg.ndim for arg in node.args) > 1:
            products.append(node)
    selects = any(node.op in _SELECTIONS and node.args[0].args for node in nodes)
    is_algebra = request.fastmath or not all(node.dtype.is_float for node in products)
    return bool(products) and (selects or (len(work) > 1 and (is_algebra or request.has_rules)))


def _lies_as(array: np.ndarray[Any, Any], layout: Layout) -> bool:
    packed = array.itemsize
    for axis in layout.order[::-1][: layout.dense]:
        if array.shape[axis] > 1 and array.strides[axis] != packed:
            return array.size == 0
        packed *= array.shape[axis]
    return True
