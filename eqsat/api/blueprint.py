"""Makes the plans and the kernels for some terms, and keeps them in memory and on disk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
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

_VIEWS = having(Trait.MOVES_NO_DATA)
_PRODUCTS = frozenset(["matmul", "kron", *FACTORISING])
_SELECTIONS = frozenset(["load", "slice", "diagonal"])
_OUTER_GROWTH = 8  # A tensor this much larger than any that it is made from is an outer product.


class Lowering(Protocol):
    def __call__(self, terms: Sequence[Expr], /, *, assume: Sequence[Expr]) -> Function: ...


class Plan(NamedTuple):
    """Simplified terms, and the assumptions that their kernel has to test."""

    terms: tuple[Expr, ...]
    checked: tuple[Assumption, ...]


@dataclass(eq=False)
class Blueprint:
    """All that decides a kernel, apart from the values of symbolic sizes.

    `identity` says the same in plain values. The caller vouches for each condition of the request
    that is not among the `assumptions`. With `may_contradict`, conditions that cannot all hold
    give a kernel whose tests always fail, and else an error.
    """

    identity: object
    request: Request
    params: Sequence[Expr]
    assumptions: Sequence[Assumption]
    lower: Lowering
    layouts: Mapping[Expr, Layout] = field(default_factory=dict)
    may_contradict: bool = False
    _plans: dict[Sizes, Plan] = field(default_factory=dict, init=False)
    _kernels: dict[Plan | None, Kernel] = field(default_factory=dict, init=False)

    @cached_property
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
        try:
            terms = self.request.for_kernel(self.request.assume, dict(sizes))
        except ContradictionError:
            if not self.may_contradict:
                raise
            return Plan(tuple(self.request.terms), tuple(self.assumptions))
        return Plan(terms, tuple(self._relied_on(terms, dict(sizes))))

    def _relied_on(self, terms: tuple[Expr, ...], sizes: Mapping[Expr, int]) -> list[Assumption]:
        """A test of a tensor reads all of it, so find out whether fewer assumptions would do."""
        given = {each.condition for each in self.assumptions}
        facts = [each for each in self.request.assume if each not in given]
        parts = [part for each in self.assumptions for part in each.parts()]
        on_scalars = [each for each in parts if not each.reads_tensors]
        if on_scalars == parts:
            return list(self.assumptions)

        def conditions(fewer: list[Assumption]) -> list[Expr]:
            return [*facts, *(each.condition for each in fewer)]

        def suffice(fewer: list[Assumption]) -> bool:
            return self.request.for_kernel(conditions(fewer), sizes) == terms

        # A Cholesky factorisation fails or falls back by itself if its matrix is not definite.
        symmetric = [each.without_definiteness() for each in parts]
        if suffice(on_scalars):
            informed = self.lower(terms, assume=self.request.assume)
            is_alike = informed == self.lower(terms, assume=conditions(on_scalars))
            return on_scalars if is_alike else symmetric
        factorised = {node.args for node in postorder(terms) if node.op == "cholesky"}
        needed = [
            weaker if each.condition.args in factorised else each
            for each, weaker in zip(parts, symmetric, strict=True)
        ]
        return symmetric if needed == symmetric or suffice(symmetric) else needed

    def _compiled(self, plan: Plan) -> Kernel:
        request = self.request
        plain = self.lower(plan.terms, assume=request.assume)
        plain = with_checks(plain, plan.checked) if plan.checked else plain
        return Kernel(plain, request.for_subscripts(), fastmath=request.fastmath)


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
