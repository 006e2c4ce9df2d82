"""Inverses, solves, Cholesky factors and determinants.

Without fastmath each is an unknown function of its operands. With it, `inv(M)` is a new tensor `X`
with `M @ X == X @ M == eye(n)`, `solve(M, B)` is `X @ B`, and `M` is invertible if `det(M) != 0`.
Of `det`, only the laws in `_laws` are known.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from eqsat.ir import DType, Expr, Shape, const, make
from eqsat.ir.expr import intern
from eqsat.ir.matrices import eye, swapped
from eqsat.ir.sizes import canonical
from eqsat.ir.tensors import broadcast_to, reduce, strided_slice, transpose
from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.contraction import relation
from eqsat.prove.tensor_proofs.elements import Element, Index
from eqsat.prove.tensor_proofs.tensors import Tensors
from eqsat.prove.tensor_proofs.terms import REAL, Term


def unknown(name: str, dtype: DType, shape: Shape) -> Expr:
    """Return a variable whose name has a space, so that it is none of the user's."""
    attrs = name, dtype, shape, (None, None)
    return intern(("var", (), attrs), (), attrs, dtype, shape, weak=False)


def _identity(matrix: Expr) -> Expr:
    return broadcast_to(eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def _mirrored(matrix: Expr) -> Expr:
    """Return the matrix that `cholesky` sees, as it reads only the lower triangle."""
    return make("tril", [matrix], (0,)) + swapped(make("tril", [matrix], (-1,)))


def _is_square(matrix: Expr) -> bool:
    return matrix.ndim > 1 and matrix.shape[-1] == matrix.shape[-2]


class Matrices:
    """No law of determinants is used for the matrices in `lawless`."""

    def __init__(self, real: bool, session: Session) -> None:
        self.tensors = Tensors(real, session, self._element)
        self.lawless: list[Expr] = []
        self._at = self.tensors.elements.at
        self._results: dict[tuple[str, tuple[Expr, ...]], Expr] = {}
        self._inverses: dict[Expr, Expr] = {}
        self._serials = count()
        self._factored: list[Expr] = []
        self._described: set[Expr] = set()

    def _unknown(self, op: str, *operands: Expr) -> Expr:
        """Return a variable for the result of an operator. Equal operands give the same one."""
        if (op, operands) not in self._results:
            equal = (
                result
                for (other, args), result in list(self._results.items())
                if other == op and [x.shape for x in args] == [x.shape for x in operands]
                if all(map(self.tensors.same, args, operands))
            )
            found, node = next(equal, None), make(op, operands)
            new = unknown(f"{op} {next(self._serials)}", node.dtype, node.shape)
            self._results[op, operands] = new if found is None else found
        return self._results[op, operands]

    def _inverse(self, matrix: Expr) -> Expr:
        known = self._inverses.get(matrix)
        return self._unknown("inv", matrix) if known is None else known

    def _element(self, node: Expr, index: Index) -> Element:
        matrix, op = node.args[0], node.op
        if not self.tensors.real or op in ("cholesky", "positive_definite"):
            value = self._at(self._unknown(op, *node.args), index).value
        elif op == "inv":
            value = self._at(self._inverse(matrix), index).value
        elif op == "solve":
            value = self._at(self._inverse(matrix) @ node.args[1], index).value
        else:
            value = self._determinant(matrix, index) if op == "det" else self._invertible(matrix)
        return Element(value, terms.all_of(map(self.tensors.is_real, node.args)))

    def _invertible(self, matrix: Expr) -> Term:
        return self.tensors.elements.everywhere(
            matrix.shape[:-2], lambda index: self._is_regular(matrix, index)
        )

    def _is_regular(self, matrix: Expr, index: Index) -> Term:
        return terms.negation(terms.equal(self._determinant(matrix, index), 0))

    def assume_defined(self, op: str, matrix: Expr) -> None:
        """Take it that `inv`, or `cholesky`, has a value for a matrix."""
        tensors = self.tensors
        if not tensors.real or not tensors.comparer.shows(tensors.is_real(matrix)):
            return
        if op == "cholesky":
            factor = self._unknown(op, matrix)
            self._factored.append(matrix)
            self._relate(factor @ swapped(factor), _mirrored(matrix))
            tensors.assume(self._at(reduce("and", make("diagonal", [matrix]) > 0), ()).value)
        elif matrix not in self._inverses:
            if not self._find_inverse(matrix):
                inverse = self._inverses[matrix] = self._unknown("inv", matrix)
                self._relate(matrix @ inverse, _identity(matrix))
                self._relate(inverse @ matrix, _identity(matrix))
            self._assume_unit(matrix @ self._inverses[matrix])

    def _assume_unit(self, identity: Expr) -> None:
        """The determinant of a product that is the identity is that of the identity."""

        def is_one(index: Index) -> Term:
            return terms.equal(self._determinant(identity, index), 1)

        self.tensors.assume(self.tensors.elements.everywhere(identity.shape[:-2], is_one))

    def _find_inverse(self, matrix: Expr) -> bool:
        """Try the inverses that are known, and their transposes, against the definition."""
        known = [each for each in self._inverses.values() if each.shape == matrix.shape]
        for candidate in (*known, *map(swapped, known)):
            if self.tensors.same(matrix @ candidate, _identity(matrix)):
                self._inverses[matrix] = candidate
                return True
        return False

    def _relate(self, left: Expr, right: Expr) -> None:
        comparer = self.tensors.comparer
        index, scope = self.tensors.elements.any_index(left.shape)
        gap = self._at(left, index).value - self._at(right, index).value
        zero = comparer.expansion("add", given=scope).summands(gap)
        if zero and (found := relation(scope, zero)):
            comparer.relations.append(found)

    def is_defined(self, node: Expr, earlier: Sequence[Expr]) -> bool:
        """Whether `inv`, `solve` or `cholesky` has a value, given that those `earlier` have."""
        matrix, same = node.args[0], self.tensors.same
        alike = [x.args[0] for x in earlier if (x.op == "cholesky") == (node.op == "cholesky")]
        if any(same(matrix, other) for other in alike):
            return True
        if not self.tensors.real or node.op == "cholesky":
            return any(same(matrix, other) for other in self._factored)
        return self.tensors.throughout(
            matrix.shape[:-2], lambda index: self._is_regular(matrix, index)
        )

    def by_definition(self, node: Expr, other: Expr) -> bool:
        """Show `inv(M) == X` by `M @ X == eye(n)`, and the like. `node` must have a value."""
        while node.op == "transpose":
            order = node.attrs[0]
            node, other = node.args[0], transpose(other, [*map(order.index, range(node.ndim))])
        if not self.tensors.real or node.op not in ("inv", "solve", "cholesky"):
            return False
        matrix, same = node.args[0], self.tensors.same
        parts = terms.all_of(map(self.tensors.is_real, (*node.args, other)))
        if node.shape != other.shape or not self.tensors.comparer.shows(parts):
            return False
        if node.op == "cholesky":
            is_positive = self._at(reduce("and", make("diagonal", [other]) > 0), ()).value
            return (
                same(make("tril", [other], (0,)), other)
                and self.tensors.comparer.shows(is_positive)
                and same(other @ swapped(other), _mirrored(matrix))
            )
        if node.op == "solve" and node.args[1].ndim == 1 and matrix.ndim > 2:
            return False  # `@` would take this stack of vectors for a matrix.
        sides = node.args[1] if node.op == "solve" else _identity(matrix)
        return same(matrix @ other, broadcast_to(sides, node.shape))

    def _determinant(self, matrix: Expr, index: Index) -> Term:
        if matrix not in self._described:
            self._described.add(matrix)
            for law in () if matrix in self.lawless else self._laws(matrix):
                everywhere = self.tensors.elements.everywhere(matrix.shape[:-2], law)
                self.tensors.assume(terms.implies(self.tensors.is_real(matrix), everywhere))
        return self._bare_determinant(matrix, index)

    def _bare_determinant(self, matrix: Expr, index: Index) -> Term:
        return self._at(self._unknown("det", matrix), index).value

    def _laws(self, matrix: Expr) -> Iterator[Callable[[Index], Term]]:
        def law(
            *factors: Expr, of: Callable[..., Term] = lambda *xs: terms.product(xs)
        ) -> Callable[[Index], Term]:
            return lambda index: terms.equal(
                self._bare_determinant(matrix, index),
                of(*(self._determinant(factor, index) for factor in factors)),
            )

        op, args, size = matrix.op, matrix.args, self.tensors.elements.size
        if op == "matmul" and all(map(_is_square, args)):
            yield law(*args)
        if op == "transpose" and swapped(args[0]) is matrix:
            yield law(*args)
        if matrix.ndim > 2:
            return
        if self._is_triangular(matrix):
            diagonal = self._at(reduce("mul", make("diagonal", [matrix])), ())
            yield law(of=lambda: diagonal.value)
        if op == "kron" and all(map(_is_square, args)):
            m, n = (size(arg.shape[0]) for arg in args)
            yield law(*args, of=lambda a, b: _power(a, n) * _power(b, m))
        if op == "concatenate" and (blocks := self._diagonal_blocks(matrix)):
            yield law(*blocks)
        if op in ("add", "sub") and args[1].op == "matmul" and args[1].shape == matrix.shape:
            yield from self._low_rank(matrix)

    def _is_triangular(self, matrix: Expr) -> bool:
        if matrix.op == "var":
            return any("triangular" in x for x in self.tensors.elements.structure.get(matrix, ()))
        offset = matrix.attrs[0] if matrix.op in ("tril", "triu") else None
        return matrix.op == "diag" or offset == 0

    def _diagonal_blocks(self, matrix: Expr) -> list[Expr]:
        """Return the two blocks on the diagonal, if one of the others is zero."""
        cut = matrix.args[0].shape[matrix.attrs[0]]
        halves = (0, cut), (cut, canonical(matrix.shape[0] - cut))
        first, upper, lower, last = (
            strided_slice(matrix, (row, column), (1, 1), (height, width))
            for row, height in halves
            for column, width in halves
        )
        zero = const(0, matrix.dtype)
        is_split = any(self.tensors.same(x, broadcast_to(zero, x.shape)) for x in (upper, lower))
        return [first, last] if is_split else []

    def _low_rank(self, matrix: Expr) -> Iterator[Callable[[Index], Term]]:
        """Sylvester: `det(x*I + U @ V) == x**(n - k) * det(x*I + V @ U)`, if `U` is n by k <= n."""
        diagonal, (tall, wide) = matrix.args[0], matrix.args[1].args
        filled = diagonal.args[0] if diagonal.op == "diag" else diagonal
        if diagonal.op != "diag" or filled.op != "broadcast_to" or filled.args[0].shape:
            return
        if diagonal.shape == matrix.shape and tall.ndim == wide.ndim == 2:
            scale, (n, k) = filled.args[0], self.tensors.elements.sizes(tall.shape)
            small = make(matrix.op, [scale * eye(tall.shape[1], dtype=matrix.dtype), wide @ tall])
            value = _power(self._at(scale, ()).value, n - k) * self._bare_determinant(small, ())
            holds = terms.equal(self._bare_determinant(matrix, ()), value)
            yield lambda index: terms.implies(terms.nonnegative(n - k), holds)


def _power(base: Term, exponent: Term) -> Term:
    return terms.call("power", [base, exponent], REAL)
