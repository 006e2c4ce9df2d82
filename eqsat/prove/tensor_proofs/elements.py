"""Writes one element of a tensor as a term, and says when the tensor has a value.

Element `[i, j]` of `concatenate([A, B], 0).T` is `A(j, i) if j < m else B(j - m, i)`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, count
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.ir import ELEMENTWISE, DType, Expr, Shape, Size, apply, make, var
from eqsat.ir import fold as fold_constants
from eqsat.ir.matrices import definition, swapped
from eqsat.ir.operators import FACTORISING, can_fail
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.tensors import reduce
from eqsat.prove.definedness import REAL_DOMAINS, has_value
from eqsat.prove.smt.arithmetic import small_exponent
from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.folds import fold
from eqsat.prove.tensor_proofs.scalars import Scalars, sort_of
from eqsat.prove.tensor_proofs.terms import INT, ONE, TRUE, ZERO, NoProof, Term

Index = tuple[Term, ...]
_MAX_ELEMENTS = 20_000
STRUCTURES = ("symmetric", "lower_triangular", "upper_triangular")


class Source(NamedTuple):
    """What a read is from. `bounds` are those that its variable declares."""

    name: object
    dtype: DType | None = None
    bounds: tuple[int | None, int | None] = (None, None)


class Element(NamedTuple):
    """`is_real` says that no `1 / 0.0` under fastmath, and no failing variable, went into it."""

    value: Term
    is_real: Term = TRUE


def _combined(value: Term, *parts: Element) -> Element:
    return Element(value, terms.all_of(part.is_real for part in parts))


def _either(condition: Term, then: Element, otherwise: Element) -> Element:
    return Element(*map(partial(terms.choice, condition), then, otherwise))


class Elements:
    """`structure` has what is assumed of variables. `factorised` gives `inv` and the like."""

    def __init__(self, real: bool, factorised: Callable[[Expr, Index], Element]) -> None:
        self.scalars, self._factorised = Scalars(real), factorised
        self.structure: dict[Expr, list[str]] = {}
        self.fallible: list[Expr] = []  # variables of a rule that may match a term that fails
        self._known: dict[tuple[Expr, Index], Element] = {}
        self._serials = count()

    def fresh(self) -> Term:
        return terms.variable("index", next(self._serials))

    def size(self, size: Size) -> Term:
        return terms.number(size) if isinstance(size, int) else self.at(size, ()).value

    def sizes(self, shape: Shape) -> Index:
        return tuple(map(self.size, shape))

    def any_index(self, shape: Shape) -> tuple[Index, Term]:
        """Return new variables for the axes, and the condition that they are in range."""
        index = tuple(ZERO if size == 1 else self.fresh() for size in shape)
        return index, terms.all_of(map(terms.within, index, self.sizes(shape)))

    def at(self, node: Expr, index: Sequence[Term]) -> Element:
        """Return an element. The index lines up with the last axes, as in broadcasting."""
        pairs = zip(index[len(index) - node.ndim :], node.shape, strict=True)
        key = node, tuple(ZERO if size == 1 else position for position, size in pairs)
        if key not in self._known:
            if len(self._known) > _MAX_ELEMENTS:
                raise NoProof
            self._known[key] = self._element(*key)
        return self._known[key]

    def everywhere(self, shape: Shape, holds: Callable[[Index], Term]) -> Term:
        position, sizes = self.fresh(), self.sizes(shape)
        body = holds(tuple(terms.digits(position, sizes)))
        return fold("and", position, terms.product(sizes), body)

    def _element(self, node: Expr, index: Index) -> Element:
        if node.op in ELEMENTWISE or node.op == "call":
            return self._elementwise(node, [self.at(arg, index) for arg in node.args])
        if node in self.fallible:
            succeeds = terms.node("read", (), Source((node.name, "has a value")), terms.BOOL)
            return Element(self._var(node, index).value, succeeds)
        if node.op in FACTORISING:
            return self._factorised(node, index)
        if node.op not in _MEANINGS:
            raise NoProof
        return _MEANINGS[node.op](self, node, index)

    def _elementwise(self, node: Expr, operands: Sequence[Element]) -> Element:
        values = [operand.value for operand in operands]
        value = self.scalars.apply(node, values)
        if node.op == "where":
            return _combined(value, operands[0], _either(values[0], *operands[1:]))
        if node.op in ("and", "or") and not node.shape:
            goes_on = values[0] if node.op == "and" else terms.negation(values[0])
            return _combined(value, operands[0], _either(goes_on, operands[1], Element(values[1])))
        if self.scalars.real and node.args[0].dtype.is_float and node.dtype.is_float:
            operands = [*operands, Element(value, self._in_domain(node, values, real=True))]
        return _combined(value, *operands)

    def _in_domain(self, node: Expr, values: Sequence[Term], real: bool) -> Term:
        if real and node.op not in REAL_DOMAINS:
            return TRUE
        if node.op == "pow" and (small_exponent(node) or -1) > 0:
            return TRUE
        stand_ins = [
            arg if arg.op == "const" else var(f"x{k}", arg.dtype) for k, arg in enumerate(node.args)
        ]
        known = dict(zip(stand_ins, values, strict=True))

        def value(part: Expr) -> Term:
            if part.op == "const":
                return self.scalars.constant(part.value, part.dtype)
            return (
                known[part] if part in known else self.scalars.apply(part, [*map(value, part.args)])
            )

        return value(
            has_value(make(node.op, stand_ins, node.attrs), {}, real).rewrite(fold_constants)
        )

    def _const(self, node: Expr, index: Index) -> Element:
        return Element(self.scalars.constant(node.value, node.dtype))

    def _zero(self, node: Expr) -> Element:
        return Element(self.scalars.constant(0, node.dtype))

    def _var(self, node: Expr, index: Index) -> Element:
        source = Source(node.name, node.dtype, node.bounds)
        if node.dtype is DType.INDEX and not index:
            return Element(terms.node("symbol", (), source, INT))
        structure = self.structure.get(node, ())
        value = terms.node("read", index, source, sort_of(node.dtype))
        if not structure:
            return Element(value)
        *batch, row, column = index
        below, above = terms.nonnegative(row - column), terms.nonnegative(column - row)
        if "symmetric" in structure:
            value = terms.choice(below, value, terms.rebuilt(value, [*batch, column, row]))
        kept = [below] * ("lower_triangular" in structure) + [above] * (STRUCTURES[2] in structure)
        return _either(terms.all_of(kept), Element(value), self._zero(node))

    def _transpose(self, node: Expr, index: Index) -> Element:
        return self.at(node.args[0], [index[node.attrs[0].index(k)] for k in range(node.ndim)])

    def _reshape(self, node: Expr, index: Index) -> Element:
        """Axes are matched up in groups of equal size, which keeps most indices plain."""
        pairs = zip(index, self.sizes(node.shape), strict=True)
        given = [part for pair in pairs for part in terms.parts(*pair)]
        wanted, inner = self.sizes(node.args[0].shape), list[Term]()
        while wanted:
            have = list(accumulate([ONE, *(size for _, size in given)], Term.__mul__))
            needs = enumerate(accumulate(wanted, Term.__mul__), 1)
            cuts = ((have.index(size), k) for k, size in needs if size in have)
            used, made = next(cuts, (len(given), len(wanted)))
            group = given[:used]
            position = terms.flattened([x for x, _ in group], [size for _, size in group])
            inner += terms.digits(position, wanted[:made])
            given, wanted = given[used:], wanted[made:]
        return self.at(node.args[0], inner)

    def _slice(self, node: Expr, index: Index) -> Element:
        axes = zip(self.sizes(node.attrs[0]), self.sizes(node.attrs[1]), index, strict=True)
        return self.at(node.args[0], [start + step * i for start, step, i in axes])

    def _update_slice(self, node: Expr, index: Index) -> Element:
        whole, part = node.args
        inner, hits = [], []
        for i, start, step, size in zip(
            index, *map(self.sizes, (*node.attrs, part.shape)), strict=True
        ):
            inner.append(_divided(i - start, step))
            hits += [terms.within(inner[-1], size), terms.equal(start + step * inner[-1], i)]
        return _either(terms.all_of(hits), self.at(part, inner), self.at(whole, index))

    def _concatenate(self, node: Expr, index: Index) -> Element:
        (axis,) = node.attrs
        start, result = self.size(node.shape[axis]), None
        for part in reversed(node.args):
            end, start = start, start - self.size(part.shape[axis])
            element = self.at(part, (*index[:axis], index[axis] - start, *index[axis + 1 :]))
            is_here = terms.less(index[axis], end)
            result = element if result is None else _either(is_here, element, result)
        assert result is not None
        return result

    def _diag(self, node: Expr, index: Index) -> Element:
        return _either(terms.equal(*index), self.at(node.args[0], index), self._zero(node))

    def _triangle(self, node: Expr, index: Index) -> Element:
        gap = index[-1] - index[-2] - self.size(node.attrs[0])
        is_kept = terms.nonnegative(gap if node.op == "triu" else -gap)
        return _either(is_kept, self.at(node.args[0], index), self._zero(node))

    def _kron(self, node: Expr, index: Index) -> Element:
        shapes = zip(*(self.sizes(arg.shape) for arg in node.args), strict=True)
        places = zip(*map(terms.digits, index, shapes), strict=True)
        return self._product(node.dtype, *map(self.at, node.args, places))

    def _product(self, dtype: DType, left: Element, right: Element) -> Element:
        return self._elementwise(var("x", dtype) * var("y", dtype), [left, right])

    def _ramp(self, node: Expr, index: Index) -> Element:
        base, stride = (self.at(arg, ()) for arg in node.args)
        if self.scalars.is_coded(node.dtype):
            operands = [base.value, stride.value, index[0]]
            return Element(terms.call(f"ramp of {node.dtype}", operands, terms.REAL))
        steps = terms.as_real(index[0]) if node.dtype.is_float else index[0]
        return _combined(base.value + stride.value * steps, base, stride)

    def _load(self, node: Expr, index: Index) -> Element:
        source, *subscripts = node.args
        places = [self.at(each, index) for each in subscripts]
        inner = [
            x if x.op == "variable" else terms.choice(terms.nonnegative(x), x, x + size)
            for (x, _), size in zip(places, self.sizes(source.shape), strict=True)
        ]
        element = self.at(source, inner)
        return _combined(element.value, element, *places)

    def _fold(self, kind: str, position: Term, size: Term, body: Element) -> Element:
        if kind == "or":
            value = terms.negation(fold("and", position, size, terms.negation(body.value)))
        else:
            value = fold(kind, position, size, body.value)
        return Element(value, fold("and", position, size, body.is_real))

    def _kind(self, combiner: str, dtype: DType, is_scan: bool = False) -> str:
        if not self.scalars.is_coded(dtype):
            return combiner
        if combiner not in ("add", "mul"):
            return f"{combiner} float"
        is_free = combiner == "add" and not is_scan
        return f"total of {dtype}" if is_free else f"{combiner} in order, {dtype}, {is_scan}"

    def _operand(self, combiner: str, operand: Expr, index: Sequence[Term]) -> Element:
        value, is_real = self.at(operand, index)
        if combiner.startswith("arg") and operand.dtype is DType.BOOL:
            return Element(terms.choice(value, ONE, ZERO), is_real)
        is_ring = combiner in ("add", "mul")
        return Element(value if is_ring else self.scalars.exact(value, operand.dtype), is_real)

    def _reduce(self, node: Expr, index: Index) -> Element:
        (operand,) = node.args
        combiner, axes = node.attrs if node.op == "reduce" else (node.op, node.attrs)
        position, sizes = self.fresh(), self.sizes(tuple(operand.shape[k] for k in axes))
        reduced, kept = iter(terms.digits(position, sizes)), iter(index)
        inner = [next(reduced if k in axes else kept) for k in range(operand.ndim)]
        body = self._operand(combiner, operand, inner)
        return self._fold(self._kind(combiner, operand.dtype), position, terms.product(sizes), body)

    def _scan(self, node: Expr, index: Index) -> Element:
        (combiner, axis), position = node.attrs, self.fresh()
        body = self._operand(combiner, node.args[0], (*index[:axis], position, *index[axis + 1 :]))
        kind = self._kind(combiner, node.dtype, is_scan=True)
        return self._fold(kind, position, index[axis] + 1, body)

    def _matmul(self, node: Expr, index: Index) -> Element:
        (left, right), position = node.args, self.fresh()
        rows, columns = int(left.ndim > 1), int(right.ndim > 1)
        batch = index[: node.ndim - rows - columns]
        row, column = index[len(batch) :][:rows], index[node.ndim - columns :]
        first = self.at(left, (*batch, *row, position))
        second = self.at(right, (*batch, position, *column))
        size, kind = self.size(left.shape[-1]), self._kind("add", node.dtype)
        if self.scalars.is_coded(node.dtype) and node.dtype.bits == 16:
            kind = f"total of products of {node.dtype}"  # NumPy does not round each product.
            body = Element(terms.call(kind, [first.value, second.value], terms.REAL, True))
            return self._fold(kind, position, size, body)
        return self._fold(kind, position, size, self._product(node.dtype, first, second))

    def _structure(self, node: Expr, index: Index) -> Element:
        (matrix,) = node.args
        if node.op == "symmetric" and not self.scalars.is_coded(matrix.dtype):
            return self.at(reduce("and", apply("eq", matrix, swapped(matrix))), ())
        return self.at(definition(node), ())

    def requirements(self, node: Expr) -> Iterator[tuple[Shape, Callable[[Index], Term]]]:
        """Yield what must hold at each index of a shape, or else this node raises an error."""
        if node.op == "load":
            for subscript, size in zip(node.args[1:], node.args[0].shape, strict=True):
                yield subscript.shape, partial(self._is_subscript, subscript, self.size(size))
        elif node.op in ELEMENTWISE and can_fail(node):
            yield node.shape, partial(self._succeeds, node)
        elif node.shape or node.args:
            condition = terms.all_of(self._on_sizes(node))
            yield (), lambda index: condition

    def _is_subscript(self, subscript: Expr, size: Term, index: Index) -> Term:
        return terms.within(self.at(subscript, index).value + size, size * 2)

    def _succeeds(self, node: Expr, index: Index) -> Term:
        return self._in_domain(node, [self.at(arg, index).value for arg in node.args], real=False)

    def _on_sizes(self, node: Expr) -> Iterator[Term]:
        if node.op in ("var", "slice", "reshape", "broadcast_to", "ramp"):
            yield from map(terms.nonnegative, self.sizes(node.shape))
        outer = self.sizes(node.args[0].shape) if node.args else ()
        if node.op in ("slice", "update_slice"):
            counts = node.shape if node.op == "slice" else node.args[1].shape
            yield from map(_stays_inside, outer, *map(self.sizes, (*node.attrs[:2], counts)))
        elif node.op == "reshape":
            yield terms.equal(terms.product(outer), terms.product(self.sizes(node.shape)))
        elif node.op in ("argmin", "argmax"):
            yield terms.less(ZERO, outer[node.attrs[0]])
        elif node.op == "reduce" and node.attrs[0] in ("min", "max"):
            yield from (terms.less(ZERO, outer[axis]) for axis in node.attrs[1])

    def limits(self, node: Expr) -> Iterator[Term]:
        """No array has a longer axis."""
        for size in self.sizes(node.shape):
            yield terms.nonnegative(terms.number(LARGEST_SIZE) - size)


def _divided(offset: Term, step: Term) -> Term:
    """Return a quotient, which needs to be right only if there is no remainder."""
    whole, rest = poly.divide(terms.polynomial(offset), terms.polynomial(step), terms.by_order)
    return terms.quotient(offset, step) if rest else terms.from_polynomial(whole, INT)


def _stays_inside(size: Term, start: Term, step: Term, length: Term) -> Term:
    ends = [terms.within(end, size) for end in (start, start + (length - 1) * step)]
    moves = terms.negation(terms.equal(step, 0))
    return terms.all_of([moves, terms.any_of([terms.equal(length, 0), terms.all_of(ends)])])


_MEANINGS: dict[str, Callable[[Elements, Expr, Index], Element]] = {
    "const": Elements._const,
    "var": Elements._var,
    "transpose": Elements._transpose,
    "reshape": Elements._reshape,
    "broadcast_to": lambda self, node, index: self.at(node.args[0], index),
    "slice": Elements._slice,
    "update_slice": Elements._update_slice,
    "concatenate": Elements._concatenate,
    "diagonal": lambda self, node, index: self.at(node.args[0], (*index, index[-1])),
    "diag": Elements._diag,
    **dict.fromkeys(["tril", "triu"], Elements._triangle),
    "kron": Elements._kron,
    "ramp": Elements._ramp,
    "load": Elements._load,
    **dict.fromkeys(["reduce", "argmin", "argmax"], Elements._reduce),
    "scan": Elements._scan,
    "matmul": Elements._matmul,
    **dict.fromkeys(STRUCTURES, Elements._structure),
}
