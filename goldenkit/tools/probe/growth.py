"""Extrapolates a quantity from its values at three sizes, each twice the one before."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from msgspec import Struct

_POWERS = (1, 2, 3)
_SLACK = 0.15  # in the ratio of one increase to the one before
_ABOUT_TWICE = (1.4, 2.9)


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
                return cls._through_last_two(size, second, third, power)
        return None

    @classmethod
    def of_random(cls, size: int, values: Sequence[float]) -> "Growth | None":
        """Fits the largest of some random draws, from a range that grows in step with the size."""
        low, high = _ABOUT_TWICE
        if not all(0 < low * less <= more <= high * less for less, more in pairwise(values)):
            return None
        return cls(Fraction(0), max(Fraction(value) / (size << step) for step, value in enumerate(values)), 1)

    @classmethod
    def bounding(cls, size: int, values: Sequence[float]) -> "Growth":
        """Fits a sum of several such laws by its steepest part."""
        first, second, third = map(Fraction, values)
        is_steep = first < second and third - second > 2 * (1 + _SLACK) * (second - first)
        return cls.fitted(size, values) or cls._through_last_two(size, min(second, third), third, 1 + is_steep)

    @classmethod
    def _through_last_two(cls, size: int, second: Fraction, third: Fraction, power: int) -> "Growth":
        rate = (third - second) / ((4 * size) ** power - (2 * size) ** power)
        return cls(third - rate * (4 * size) ** power, rate, power)

    def at(self, size: int) -> int:
        return math.ceil(self.start + self.rate * Fraction(size) ** self.power)

    def size_reaching(self, value: float) -> int:
        return math.ceil(math.pow(max(Fraction(value) - self.start, Fraction(0)) / self.rate, 1 / self.power))
