"""Extrapolates a quantity from its values at three sizes, each twice the one before."""

import math
from collections.abc import Sequence
from fractions import Fraction

from msgspec import Struct

_POWERS = (1, 2, 3)
_SLACK = 0.15  # in the ratio of one increase to the one before


class Growth(Struct, frozen=True):
    """It stands for start + rate * size ** power."""

    start: Fraction
    rate: Fraction
    power: int

    @classmethod
    def fitted(cls, size: int, values: Sequence[float]) -> "Growth | None":
        """`size` is the first of the three. Returns None if the values follow no such law, as a hash's do not."""
        first, second, third = map(Fraction, values)
        if second == third:
            return cls(third, Fraction(0), 1)
        for power in _POWERS if first < second < third else ():
            if abs((third - second) / (second - first) / 2**power - 1) < _SLACK:
                rate = (third - second) / ((4 * size) ** power - (2 * size) ** power)
                return cls(third - rate * (4 * size) ** power, rate, power)
        return None

    def at(self, size: int) -> int:
        return math.ceil(self.start + self.rate * Fraction(size) ** self.power)

    def size_reaching(self, value: float) -> int:
        return math.ceil(math.pow((Fraction(value) - self.start) / self.rate, 1 / self.power))
