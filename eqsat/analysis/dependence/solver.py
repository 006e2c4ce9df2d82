"""Decides conditions on indices with isl, exactly where they are affine.

Every variable, and every term that is not affine, is a parameter of an isl set. Of a product with
a size it is also known that it grows with its other factor, which is enough for loops that were
split or flattened by symbolic sizes.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import islpy

from eqsat.ir import DType, Expr, const, make, postorder
from eqsat.ir.operators import LAZY

isl: Any = islpy

# Past these a term counts as unknown.
MAX_PIECES = 32
MAX_HEIGHT = 48
# Past these a question is undecided.
MAX_TERMS = 500
MAX_CASES = 2000
# isl's operations, which a solver gets at the start, and for each question on top of what is left.
FIRST_OPERATIONS, FURTHER_OPERATIONS = 200_000, 10_000
# Counting them is not enough: with many divisions and unrelated numbers each can take seconds.
MAX_DIFFICULTY = 3200

_BINARY = {"add": "add", "sub": "sub", "min": "min", "max": "max"}
_BINARY |= {op: f"{op}_set" for op in ("lt", "le", "gt", "ge", "eq", "ne")}

_SCALINGS = ("mul", "floordiv", "mod")


class _Product(NamedTuple):
    """`value` is `factor * size`."""

    size: Expr
    factor: Any
    value: Any


class Solver:
    """`varying` holds the variables that change within a call; all others count as sizes."""

    def __init__(self, varying: Collection[Expr]) -> None:
        self._varying = varying
        self._context = isl.Context()
        self._context.set_max_operations(FIRST_OPERATIONS)
        self._everything = isl.Set("{ : }", context=self._context)
        self._meanings: dict[Expr, Any] = {}
        self._heights: dict[Expr, int] = {}
        self._names: dict[Expr, str] = {}
        self._facts: dict[Expr, Any] = {}
        self._products: dict[Expr, _Product] = {}

    def example(
        self,
        conditions: Sequence[Expr],
        excluded: Sequence[Sequence[Expr]] = (),
        existential: Collection[Expr] = (),
    ) -> dict[Expr, int] | None:
        """Return values that may meet all the conditions, or None if there surely are none.

        They must meet no list in `excluded`, for any values of the variables in `existential`.
        The example is empty where a term was not affine, or the question was too hard.
        """
        self._context.set_max_operations(self._context.get_max_operations() + FURTHER_OPERATIONS)
        try:
            nodes = postorder([*conditions, *itertools.chain(*excluded)])
            if _difficulty(nodes) > MAX_DIFFICULTY:
                return {}
            sets = self._sets(conditions)
            choices = [each for each in sets if each.n_basic_set() > 1]
            points = self._common(each for each in sets if each.n_basic_set() <= 1)
            for tests in excluded:
                if points.is_empty():
                    return None
                points = points.subtract(self._for_some(tests, existential))
            found = self._refined(points, self._product_facts(nodes) + choices)
            return None if found is None else self._sample(found, postorder(conditions))
        except isl.Error:
            return {}

    def is_affine_in(self, tests: Sequence[Expr], variables: Collection[Expr]) -> bool:
        """Whether no unknown term depends on any of the variables."""
        try:
            self._translate(tests)
        except isl.Error:
            return False
        unknown = [node for node in postorder(tests) if node.args and node in self._names]
        return all(node not in variables for node in postorder(unknown))

    def _sets(self, tests: Sequence[Expr]) -> list[Any]:
        """Return a set for each test, and for what is known of each unknown term in them."""
        facts = [self._facts[node] for node in self._translate(tests) if node in self._facts]
        # Where the tests have a value, a division that they always make is not by zero.
        certain = postorder(tests, stop=lambda node: node.op in LAZY or not _is_transparent(node))
        divisors = {node.args[1]: None for node in certain if node in self._facts and node.args}
        facts += [self._meanings[each].ne_set(self._number(0)) for each in divisors]
        return [self._meanings[test] for test in dict.fromkeys(tests)] + facts

    def _common(self, sets: Iterable[Any]) -> Any:
        return reduce(isl.Set.intersect, sets, self._everything)

    def _for_some(self, tests: Sequence[Expr], variables: Collection[Expr]) -> Any:
        points = self._common(self._sets(tests))
        for node in postorder(tests):
            if node in variables and node in self._names:
                points = points.project_out_param_id(self._id(node))
        return points.coalesce()

    def _refined(self, points: Any, choices: list[Any]) -> Any:
        """Find a part of a set that lies in all the choices, each of which is a union of cases.

        Multiplying the unions out would take too long, so only one that a sample misses is opened.
        """
        pending = [points]
        for _ in range(MAX_CASES):
            if not pending:
                return None
            points = pending.pop()
            if points.is_empty():
                continue
            sample = isl.Set.from_point(points.sample_point())
            for choice in choices:
                sample = sample.intersect(choice)
                if sample.is_empty():
                    pending += [points.intersect(case) for case in choice.get_basic_sets()]
                    break
            else:
                return sample
        raise isl.Error("too many cases")

    def _product_facts(self, nodes: list[Expr]) -> list[Any]:
        products = [self._products[node] for node in nodes if node in self._products]
        facts, zero = [], self._number(0)
        for one, other in itertools.combinations(products, 2):
            if one.size is other.size:
                size = self._meanings[one.size]
                cases = one.factor.eq_set(other.factor) & one.value.eq_set(other.value)
                for low, high in ((one, other), (other, one)):
                    gap = low.value.add(size).le_set(high.value).union(size.lt_set(zero))
                    cases = cases.union(low.factor.lt_set(high.factor) & gap)
                facts.append(cases)
        for size, factor, value in products:
            is_signed = self._meanings[size].lt_set(zero).union(factor.lt_set(zero))
            facts.append(value.ge_set(zero).union(is_signed))
        return facts

    def _sample(self, points: Any, nodes: list[Expr]) -> dict[Expr, int]:
        if any(node.args and node in self._names for node in nodes):
            return {}
        point, names = points.sample_point(), points.get_var_names(isl.dim_type.param)
        if point.is_void():
            return {}
        return {
            node: point.get_coordinate_val(isl.dim_type.param, names.index(name)).to_python()
            for node in nodes
            if (name := self._names.get(node)) in names
        }

    def _translate(self, roots: Sequence[Expr]) -> list[Expr]:
        nodes = postorder(roots, stop=lambda node: not _is_transparent(node))
        if len(nodes) > MAX_TERMS:
            raise isl.Error("too many terms")
        for node in nodes:
            if node not in self._meanings:
                operands = node.args if _is_transparent(node) else ()
                self._heights[node] = 1 + max(map(self._heights.__getitem__, operands), default=0)
                is_open = _is_transparent(node) and self._heights[node] <= MAX_HEIGHT
                meaning = self._operation(node) if is_open else None
                if meaning is None or _piece_count(meaning) > MAX_PIECES:
                    meaning = self._unknown(node)
                self._meanings[node] = meaning
        return nodes

    def _id(self, node: Expr) -> Any:
        return isl.Id(self._names.setdefault(node, f"p{len(self._names)}"), context=self._context)

    def _symbol(self, node: Expr) -> Any:
        return isl.PwAff.param_on_domain_id(self._everything, self._id(node))

    def _value(self, number: int) -> Any:
        return isl.Val(str(number), context=self._context)

    def _number(self, number: int) -> Any:
        return isl.PwAff.val_on_domain(self._everything, self._value(number))

    def _unknown(self, node: Expr) -> Any:
        symbol = self._symbol(node)
        if node.dtype is DType.BOOL:
            return symbol.gt_set(self._number(0))
        if node.op == "var":
            low, high = node.bounds
            above = self._everything if low is None else symbol.ge_set(self._number(low))
            self._facts[node] = above if high is None else above & symbol.le_set(self._number(high))
        return symbol

    def _operation(self, node: Expr) -> Any:
        if node.op == "const":
            if node.dtype is DType.INDEX:
                return self._number(node.value)
            return self._everything if node.value else self._everything.complement()
        args = [self._meanings[arg] for arg in node.args]
        if node.args[-1].dtype is DType.BOOL:
            return _logical(node.op, args)
        if node.op in _BINARY:
            return getattr(args[0], _BINARY[node.op])(args[1]).coalesce()
        match node.op:
            case "neg":
                return args[0].neg()
            case "abs":
                return args[0].max(args[0].neg())
            case "where":
                return args[0].indicator_function().cond(args[1], args[2])
            case "wrap_index":
                is_negative = args[0].lt_set(self._number(0))
                return is_negative.indicator_function().cond(args[0].add(args[1]), args[0])
            case "mul":
                return self._product(node, *args)
        return self._division(node, *args) if len(args) == 2 else None

    def _is_size(self, expr: Expr) -> bool:
        return all(node not in self._varying for node in postorder([expr]))

    def _product(self, node: Expr, left: Any, right: Any) -> Any:
        if left.is_cst() or right.is_cst():
            return left.mul(right)
        factors = _factors(node)
        scale = math.prod(each.value for each in factors if each.op == "const")
        sizes = [each for each in factors if each.op != "const" and self._is_size(each)]
        others = [each for each in factors if not self._is_size(each)]
        if not sizes or not others:
            return None
        size, factor = _multiplied([const(scale), *sorted(sizes, key=str)]), _multiplied(others)
        self._translate([size, factor])
        return self._scaled(node, size, self._meanings[factor], self._symbol(node))

    def _scaled(self, node: Expr, size: Expr, factor: Any, value: Any) -> Any:
        self._products[node] = _Product(size, factor, value)
        return value

    def _division(self, node: Expr, dividend: Any, divisor: Any) -> Any:
        op, literal = node.op, node.args[1].value if node.args[1].op == "const" else None
        if op in ("lshift", "rshift") and literal is not None and 0 <= literal < 64:
            if op == "lshift":
                return dividend.mul(self._number(1 << literal))
            op, literal = "floordiv", 1 << literal
        if op == "bit_and" and literal and literal > 0 and not literal & (literal + 1):
            op, literal = "mod", literal + 1
        if op not in ("floordiv", "mod") or literal == 0:
            return None
        if literal is None:
            return self._symbolic_division(node, dividend, divisor)
        scaled = (dividend if literal > 0 else dividend.neg()).scale_down_val(
            self._value(abs(literal))
        )
        quotient = scaled.floor()
        return quotient if op == "floordiv" else dividend.sub(quotient.mul(self._number(literal)))

    def _symbolic_division(self, node: Expr, dividend: Any, divisor: Any) -> Any:
        quotient, remainder = (self._symbol(make(op, node.args)) for op in ("floordiv", "mod"))
        zero = self._number(0)
        within = remainder.ge_set(zero) & remainder.lt_set(divisor)
        natural = dividend.lt_set(zero) | quotient.ge_set(zero)
        self._facts[node] = (divisor.le_set(zero) | (within & natural)).coalesce()
        if self._is_size(node.args[1]) and not self._is_size(node.args[0]):
            self._scaled(node, node.args[1], quotient, dividend.sub(remainder))
        return quotient if node.op == "floordiv" else remainder


def _is_transparent(node: Expr) -> bool:
    whole = (DType.INDEX, DType.BOOL)
    if node.op in ("var", "load") or node.dtype not in whole or node.shape:
        return False
    return all(arg.dtype in whole for arg in node.args)


def _difficulty(nodes: list[Expr]) -> int:
    """Estimate how large isl's numbers get. The form and its constants are fitted to timings.

    Dividing one index in several ways is easy, and so are twos and factors that numbers share.
    """
    scalings = [node for node in nodes if node.op in _SCALINGS and _is_transparent(node)]
    divisions = {node for node in scalings if node.op != "mul" and node.args[1].op == "const"}
    if len(divisions) > MAX_TERMS:
        return len(divisions) ** 2
    below = {pair: postorder(pair) for pair in {node.args for node in divisions}}
    variables = sum(node.op == "var" for inside in below.values() for node in inside)
    innermost = {pair[0] for pair, inside in below.items() if divisions.isdisjoint(inside)}
    common = math.lcm(*(a.value or 1 for node in scalings for a in node.args if a.op == "const"))
    return (variables + 4) * (len(innermost) + 2) * (common // (common & -common)).bit_length()


def _logical(op: str, args: list[Any]) -> Any:
    match op:
        case "not":
            return args[0].complement()
        case "and":
            return args[0] & args[1]
        case "or":
            return args[0] | args[1]
        case "where":
            return (args[0] & args[1]) | args[2].subtract(args[0])
    return None


def _piece_count(meaning: Any) -> int:
    return int(meaning.n_basic_set() if isinstance(meaning, isl.Set) else meaning.n_piece())


def _factors(product: Expr) -> list[Expr]:
    """Open a product two levels deep, which is as far as a size and a tile take it."""
    return [each for arg in product.args for each in (arg.args if arg.op == "mul" else [arg])]


def _multiplied(factors: list[Expr]) -> Expr:
    kept = [each for each in factors if each is not const(1)]
    return reduce(lambda left, right: make("mul", [left, right]), kept)
