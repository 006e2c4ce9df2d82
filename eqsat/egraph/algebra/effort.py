"""How much work the search for plans may still do. It counts steps, so results never vary."""

# A unit is the pricing of one pair of partial products. These are what other steps count as.
PER_FACTOR, PER_NODE = 20, 20
_FREE, _FOR_EACH_NODE = 60_000, 400


class Effort:
    """Once it is spent, what has been begun is finished greedily, and nothing else is begun."""

    def __init__(self, nodes: int) -> None:
        self._left = self._granted = _FREE + _FOR_EACH_NODE * nodes

    def spend(self, units: int) -> None:
        self._left -= units

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    @property
    def is_overdrawn(self) -> bool:
        """Whether finishing has taken as much again, so that the rest must keep its form."""
        return self._left <= -self._granted
