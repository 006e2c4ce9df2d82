"""Upper bounds on a function's integers, as float expressions of its parameters and sizes.

They let a call find out, before it writes anything, that no integer can pass 64 bits.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce

from eqsat.ir import DType, Expr, apply, make, postorder, variables
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.statements import For, Function, Let, Stmt, Store, is_primitive, walk

Bound = float | Expr

ANY = 2.0**63
# A processor that does nothing else takes most of a year to count this far.
_MOST_STEPS = 2.0**56
_MAX_DEPTH = 40
_CHOICES = ("min", "max", "where")
_MAY_GROW = ("add", "sub", "mul", "neg", "abs", "lshift", "pow", "gcd", "lcm")


def largest(bounds: Iterable[Bound]) -> Bound:
    return reduce(partial(_combined, "max"), dict.fromkeys([0.0, *bounds]))


def _combined(op: str, left: Bound, right: Bound) -> Bound:
    known = [each for each in (left, right) if isinstance(each, float)]
    if len(known) == 2:
        return min((max if op == "max" else getattr(operator, op))(*known), ANY)
    if known == [0.0]:
        return 0.0 if op == "mul" else right if isinstance(left, float) else left
    return ANY if known == [ANY] else apply("min", apply(op, left, right), ANY)


def may_overflow(node: Expr) -> bool:
    """Whether an operator can pass 64 bits although its operands do not."""
    if node.dtype is not DType.INDEX:
        return False
    if node.op == "const":
        return bool(abs(node.value) >= ANY)
    if node.op == "cast":
        return node.args[0].dtype.is_float or node.args[0].dtype is DType.UINT64
    if node.op in ("floordiv", "trunc_div"):
        return node.args[1].op != "const" or node.args[1].value == -1
    return node.op in _MAY_GROW


class Magnitudes:
    """An analysis of a function with unique names, which ignores the order of its statements."""

    def __init__(self, function: Function) -> None:
        given = (v for v in variables(function.params).values() if v.dtype is DType.INDEX)
        self._known: dict[Expr, Bound] = {
            each: abs(make("cast", [each], (DType.FLOAT64,))) for each in given if not each.shape
        }
        self._binders: dict[Expr, Stmt] = {}
        self._stored: dict[Expr, list[Store]] = defaultdict(list)
        self._depth = 0
        for stmt in walk(function.body):
            self._binders.update(dict.fromkeys(stmt.binds, stmt))
            if isinstance(stmt, Store):
                self._stored[stmt.buffer].append(stmt)

    def of(self, root: Expr) -> Bound:
        """Return what the absolute value of an index cannot exceed."""
        if self._depth > _MAX_DEPTH:
            return ANY
        self._depth += 1
        for node in postorder([root], stop=lambda each: each in self._known or each.op == "load"):
            if node.dtype is DType.INDEX and node not in self._known:
                self._known[node] = ANY  # This is what a cycle finds.
                self._known[node] = self._of_node(node)
        self._depth -= 1
        return self._known[root]

    def _of_node(self, node: Expr) -> Bound:
        if node.op == "const":
            return float(min(abs(node.value), ANY))
        if node.op == "var":
            return self._of_variable(node)
        if node.op == "load":
            return ANY if node.args[0].shape else self._of_cell(node)
        source = node.args[0].dtype
        if node.op == "cast" and source is not DType.INDEX:
            return ANY if source.is_float else min(2.0**source.bits, ANY)
        operands = [self._known[arg] for arg in node.args if arg.dtype is DType.INDEX]
        match node.op:
            case "add" | "sub" | "bit_or" | "bit_xor":
                return _combined("add", *operands)
            case "bit_and" if masks := [a for a in node.args if a.op == "const" and a.value >= 0]:
                return self._known[masks[0]]
            case "mul" | "lcm":
                return _combined("mul", *operands)
            case "mod" | "trunc_mod" | "wrap_index":
                return operands[1]
            case "floordiv" | "trunc_div" | "rshift" | "neg" | "abs":
                return operands[0]
            case "pow" if node.args[1].op == "const" and 0 < node.args[1].value < 64:
                return reduce(partial(_combined, "mul"), operands[:1] * int(node.args[1].value))
            case "lshift" if isinstance(operands[1], float) and operands[1] < 64:
                return _combined("mul", operands[0], math.exp2(operands[1]))
        return largest(operands) if node.op in (*_CHOICES, "gcd") else ANY

    def _of_variable(self, variable: Expr) -> Bound:
        match binder := self._binders.get(variable):
            case Let(_, value):
                return self.of(value)
            case For(_, start, stop):
                return largest([self.of(start), self.of(stop)])
        return float(LARGEST_SIZE) if is_primitive(binder, "list_len", "array_open") else ANY

    def _of_cell(self, load: Expr) -> Bound:
        """A mutable scalar holds what it was given, and as many steps more as time allows."""
        stores = self._stored[load.args[0]]
        if any(store.combine for store in stores):
            return ANY
        parts = [self._beyond(load, store.value, _MAX_DEPTH // 8) for store in stores]
        step = largest(bound for carries, bound in parts if carries)
        start = largest(bound for carries, bound in parts if not carries)
        return _combined("add", start, _combined("mul", step, _MOST_STEPS))

    def _beyond(self, load: Expr, value: Expr, depth: int) -> tuple[bool, Bound]:
        """Return whether a value may have `load` as a term, and a bound on the rest of it."""
        binder = self._binders.get(value)
        if value is load:
            return True, 0.0
        if depth and isinstance(binder, Let):
            return self._beyond(load, binder.value, depth - 1)
        if depth and value.op in ("add", "sub", *_CHOICES):
            parts = [self._beyond(load, each, depth - 1) for each in value.args[-2:]]
            carrying, bounds = zip(*parts, strict=True)
            if value.op in _CHOICES:
                return any(carrying), largest(bounds)
            return any(carrying), ANY if all(carrying) else _combined("add", *bounds)
        return False, self.of(value)
