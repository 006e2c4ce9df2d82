"""Evaluates expressions, in one pass and without branches.

Both sides of a `where` are computed. What is only needed on one side cannot be allowed to fail
there and then, so it carries a status for each lane, and the `where` keeps the chosen side's.
"""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.errors import TypeCheckError
from eqsat.ir import ELEMENTWISE, DType, Expr, Size, postorder
from eqsat.ir.operators import LAZY
from eqsat.ir.sizes import size_expr
from eqsat.lazy import cached_property
from eqsat.llvm.codegen.arithmetic import (
    RING_OPERATORS,
    Linear,
    Term,
    lane_indices,
    number,
    term_of,
)
from eqsat.llvm.codegen.buffers import Buffer
from eqsat.llvm.codegen.elementwise import Failure, Result, Value
from eqsat.llvm.codegen.explicit_vectors import explicit_lanes, vector_operation
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.loads import is_inside, load
from eqsat.llvm.codegen.ranges import ANY
from eqsat.llvm.codegen.stores import flush
from eqsat.llvm.codegen.vectors import blend
from eqsat.llvm.codegen.writer import Placed


def evaluate(frame: Frame, values: Sequence[Expr], subscripts: Sequence[Expr] = ()) -> list[Term]:
    """The values, and then the subscripts, whose sums and products need no overflow check."""
    return _Evaluation(frame, values, subscripts).run()


def evaluate_sizes(frame: Frame, sizes: Sequence[Size]) -> list[Linear]:
    indices = evaluate(frame, [size_expr(size) for size in sizes])
    return [index for index in indices if isinstance(index, Linear)]


def evaluate_regardless(frame: Frame, expr: Expr) -> Term:
    """A value that is arbitrary, and no error, where the expression has none."""
    return _Evaluation(frame, [expr], (), strict=False).run()[0]


class _Evaluation:
    def __init__(
        self, frame: Frame, values: Sequence[Expr], subscripts: Sequence[Expr], strict: bool = True
    ) -> None:
        self.frame = frame
        self.roots = [*values, *subscripts]
        self.nodes = postorder(self.roots)
        self.terms: dict[int, Term] = {}
        self.statuses: dict[int, Value] = {}
        # Nodes are told apart by identity, since a constant equals the number that it holds.
        # `needed` are evaluated whichever way conditions go; `exact` are more than addresses.
        self.needed = {id(root) for root in self.roots} if strict else set()
        self.exact = {id(value) for value in values}
        for node in reversed(self.nodes):
            if id(node) in self.needed:
                self.needed.update(map(id, node.args[:1] if node.op in LAZY else node.args))
            wraps = node.op in RING_OPERATORS and node.dtype is DType.INDEX
            if id(node) in self.exact if wraps else node.op != "load":
                self.exact.update(map(id, node.args))

    def run(self) -> list[Term]:
        for node in self.nodes:
            if node.args or _is_too_large(node):
                self.terms[id(node)] = self._operation(node)
        return [self._term(root) for root in self.roots]

    def _term(self, node: Expr) -> Term:
        if node.args:
            return self.terms[id(node)]
        if node.op == "const":
            return self._constant(node)
        bound = self.frame.names[node]
        if not isinstance(bound, Buffer):
            return bound
        indices = [lane_indices(explicit_lanes(node))] if node.shape else []
        return self._load(bound, indices, speculative=False)

    def _constant(self, node: Expr) -> Term:
        if node.dtype is not DType.INDEX:
            return Placed(self.frame.writer.constant(node.value, node.dtype))
        return number(DType.INT64.wrap(node.value))

    def _operation(self, node: Expr) -> Term:
        explicit_lanes(node)
        status = self._inherited_status(node)
        term, fallible = self._compute(node)
        if id(node) not in self.needed:
            for failure, lanes in fallible.failures if fallible else ():
                code = self._status(self.frame.program.statuses.of_operator(failure))
                status = self._earlier(status, blend(lanes, code, self._status(0)))
            if status is not None:
                self.statuses[id(node)] = status
            return term
        if status is not None:
            self._check_status(status)
        if fallible:
            self._check(fallible)
        return term

    def _compute(self, node: Expr) -> tuple[Term, Result | None]:
        frame, arithmetic = self.frame, self.frame.arithmetic
        if node.op == "const":
            always = frame.writer.constant(True, DType.BOOL)
            return self._constant(node), Result(always, ((Failure.OVERFLOW, always),))
        if node.op == "load":
            return self._subscript(node), None
        if node.op == "call":
            raise TypeCheckError(f"{node.attrs[0].name} has no definition to compile")
        operands = [self._term(arg) for arg in node.args]
        if node.op not in ELEMENTWISE:
            return vector_operation(frame, node, operands)
        if node.op in ("cast", "float") and node.args[0].dtype is node.dtype:
            return operands[0], None
        if node.op in RING_OPERATORS and node.dtype is DType.INDEX and id(node) not in self.exact:
            return arithmetic.wrapping(node.op, *operands), None
        return arithmetic.apply(node.op, operands, [arg.dtype for arg in node.args], node.dtype)

    def _subscript(self, node: Expr) -> Term:
        buffer = self.frame.names.get(node.args[0])
        if not isinstance(buffer, Buffer):
            raise TypeCheckError(f"only a buffer can be subscripted, and {node.args[0]} is not")
        indices = [self._term(index) for index in node.args[1:]]
        return self._load(buffer, indices, speculative=not self._is_safe(node, buffer, indices))

    def _is_safe(self, node: Expr, buffer: Buffer, indices: Sequence[Term]) -> bool:
        """Whether a load stays inside its buffer in all active lanes, whichever way `where`s go."""
        if id(node) in self.needed:
            return True
        if any(id(index) in self.statuses for index in node.args):
            return False
        is_read_anyway = buffer.packed and _place(node) in self.places_read
        return is_read_anyway or is_inside(self.frame, buffer, indices)

    @cached_property
    def places_read(self) -> set[tuple[object, ...]]:
        loads = (node for node in self.nodes if node.op == "load" and id(node) in self.needed)
        return {_place(node) for node in loads}

    def _load(self, buffer: Buffer, indices: Sequence[Term], *, speculative: bool) -> Term:
        flush(self.frame, buffer)
        return term_of(load(self.frame, buffer, indices, speculative=speculative))

    def _check(self, fallible: Result) -> None:
        """Test an operator's failures, unless they have been tested on the way here."""
        writer, mask = self.frame.writer, self.frame.mask
        key = ("checked", fallible.failures[0][1].ref, fallible.value.ref, mask is None or mask.ref)
        writer.once(key, writer.depth, lambda: self.frame.checked(fallible))

    def _check_status(self, status: Value) -> None:
        mask = self.frame.mask
        if status.lanes > 1:
            status = status if mask is None else blend(mask, status, self._status(0))
            status = self.frame.fold(status, "max")
        self.frame.writer.leave_on_failure(status.ref)

    def _inherited_status(self, node: Expr) -> Value | None:
        if not self.statuses:
            return None
        statuses = [self.statuses.get(id(arg)) for arg in node.args]
        if node.op in LAZY and any(each is not None for each in statuses[1:]):
            condition = self.frame.arithmetic.value(self._term(node.args[0]))
            sides = [self._status(0) if each is None else each for each in statuses[1:]]
            if node.op != "where":
                sides.insert(node.op == "and", self._status(0))
            statuses = [statuses[0], blend(condition, *sides)]
        status = None
        for each in statuses:
            status = status if each is None or each is status else self._earlier(status, each)
        return status

    def _earlier(self, first: Value | None, second: Value) -> Value:
        return second if first is None else blend(first.ne(0), first, second)

    def _status(self, code: int) -> Value:
        return self.frame.writer.constant(code, DType.INT32)


def _is_too_large(node: Expr) -> bool:
    is_index = node.op == "const" and node.dtype is DType.INDEX
    return is_index and not ANY.low <= node.value <= ANY.high


def _place(load: Expr) -> tuple[object, ...]:
    return load.args[0].shape, load.args[1:]


def with_bounds(term: Term, variable: Expr) -> Term:
    """A variable's value, with what its declared bounds add."""
    if variable.dtype is not DType.INDEX or variable.bounds == (None, None):
        return term
    range = term.range.clipped(*variable.bounds)
    return replace(term, range=range) if isinstance(term, Linear) else term._replace(range=range)
