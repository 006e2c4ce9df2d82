"""Writes `popcount`, `log2` and `trailing_zeros` with operators that z3 and the samplers know.

If `c` has three bits, `log2(c)` is `where(c >= 4, 2, where(c >= 2, 1, 0))`.
"""

from eqsat.arith import Facts
from eqsat.ir import Expr, apply, const, make
from eqsat.prove.definedness import all_of, has_value, implies
from eqsat.rulefile.guards import BIT_COUNTS, COUNTED_BITS


class BitCounts:
    """The counts of one rule. It applies only where all have a value, as `premises` say."""

    def __init__(self) -> None:
        self.premises: list[Expr] = []
        self.theorems: list[Expr] = []
        self._populations: dict[Expr, Expr] = {}

    def written_out(self, name: str, operand: Expr) -> Expr:
        high, bits = Facts().bounds(operand)[1], COUNTED_BITS
        limits = [operand >= BIT_COUNTS[name].least]
        if high is None or high >> bits > 0:
            limits.append(operand < 1 << bits)
        else:
            bits = max(high, 1).bit_length()
        self.premises.append(all_of([has_value(operand, {}), *limits]))
        if name == "popcount":
            self._populations[count := _population(operand, bits)] = operand
            return count
        count = _highest(operand if name == "log2" else operand & -operand, bits)
        self.theorems += _theorems(name, operand, count)
        return count

    def shortened(self, node: Expr) -> Expr | None:
        """Write `popcount(c) == 1` as the test for which z3 has lemmas."""
        for count, one in (node.args, node.args[::-1]) if node.op == "eq" else ():
            if one is const(1) and count in self._populations:
                return _is_power(self._populations[count])
        return None


def _is_power(value: Expr) -> Expr:
    return all_of([value > 0, apply("eq", value & value - 1, 0)])


def _population(value: Expr, bits: int) -> Expr:
    """The sum is a balanced tree, as each addition widens a bit vector."""
    parts = [apply("where", apply("eq", value >> k & 1, 0), 0, 1) for k in range(bits)]
    while len(parts) > 1:
        parts = [*parts[2:], parts[0] + parts[1]]
    return parts[0]


def _highest(value: Expr, bits: int) -> Expr:
    place = const(0)
    for k in range(1, bits):
        place = make("where", [value >= 1 << k, const(k), place])
    return place


def _theorems(name: str, value: Expr, count: Expr) -> list[Expr]:
    """These always hold. On unbounded integers z3 could not derive them, as it has no powers."""
    power = 1 << count
    if name == "log2":
        facts = [power <= value, value < 2 * power]
    else:
        facts = [apply("eq", value & -value, power)]
    return [*facts, implies(_is_power(value), apply("eq", value, power))]
