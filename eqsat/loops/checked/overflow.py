"""Tells whether a simpler form of an index could overflow 64 bits where the given one does not."""

from collections.abc import Sequence

from eqsat.ir import Expr, postorder, variables
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.statements import For, Function

_TOO_LARGE = 1 << 63
# How much regrouping a sum may add to its largest step, and still be the same arithmetic.
_SLACK = 256


class Magnitudes:
    """Upper bounds on the absolute values of the indices in one function."""

    def __init__(self, function: Function) -> None:
        sizes = (v for v in variables(function.params).values() if v not in function.params)
        self._known = dict.fromkeys(sizes, LARGEST_SIZE)

    def enter(self, loop: For) -> None:
        self._known[loop.var] = min(max(map(self._of, loop.reads)), _TOO_LARGE)

    def may_replace(self, old: Expr, new: Expr, *, is_subscript: bool) -> bool:
        """A value gets no new step that may overflow. A subscript may, if it had one as large.

        That keeps subscripts tidy in loops whose ends are arbitrary integers.
        """
        before = max(map(self._of, postorder([old])))
        room = before * _SLACK if is_subscript and before >= _TOO_LARGE else _TOO_LARGE
        return self.fit(new.args, beside=old, room=room)

    def fit(self, terms: Sequence[Expr], *, beside: Expr, room: int = _TOO_LARGE) -> bool:
        """Whether each step of some terms is small enough, or is taken by another term anyway."""
        added = set(postorder(terms)).difference(postorder([beside]))
        return all(self._of(node) < (room if node.args else _TOO_LARGE) for node in added)

    def _of(self, index: Expr) -> int:
        for node in postorder([index], stop=self._known.__contains__):
            if node not in self._known:
                self._known[node] = min(self._bound(node), _TOO_LARGE**8)
        return self._known[index]

    def _bound(self, node: Expr) -> int:
        sizes = [self._known[arg] for arg in node.args]
        match node.op:
            case "const" if isinstance(node.value, int):
                return abs(node.value)
            case "var" if None not in node.bounds:
                return max(abs(end or 0) for end in node.bounds)
            case "add" | "sub":
                return sum(sizes)
            case "neg" | "min" | "max":
                return max(sizes)
            case "mul":
                return sizes[0] * sizes[1]
            case "mod":
                return sizes[1]
            case "floordiv":
                return sizes[0] // max(sizes[1], 1) + 1 if node.args[1].op == "const" else sizes[0]
        return _TOO_LARGE
