"""Tests a guess about what a wrong output holds against the data."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from goldenkit.comparison.rules.assess import Part
from goldenkit.comparison.rules.elements import BoundRule
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.comparison.rules.values import root_mean_square, widen
from goldenkit.core.dtypes import Array, scalar

# The values that a guess predicts at some flat positions, in the output's dtype.
Prediction: TypeAlias = Callable[[Array], Array]

_SAMPLE = 48
_PAIRS = 2048


class Evidence:
    """A failed part, flattened."""

    def __init__(self, part: Part, wrong: Array) -> None:
        self.shape = part.golden.shape
        self.type = scalar(part.golden.dtype)
        self.output, self.golden = part.output.reshape(-1), part.golden.reshape(-1)
        self.compared, self.is_wrong = part.compared.reshape(-1), wrong.reshape(-1)
        self.wrong = np.flatnonzero(self.is_wrong)
        self.sample = np.unique(self.wrong[np.linspace(0, self.wrong.size - 1, _SAMPLE).astype(np.intp)])
        # Twice the default: a misplaced value still carries the kernel's rounding, and the guess adds its own.
        # The smaller side sets the scale, or any tiny output would be near any tiny prediction.
        smaller = min(part.picked(part.golden), part.picked(part.output), key=root_mean_square)
        self._rule = BoundRule.of(parse_rule(f"default:eps={2 * self.type.eps}"), smaller)

    @cached_property
    def everywhere(self) -> Array:
        return np.flatnonzero(self.compared)

    @property
    def plentiful(self) -> bool:
        """Enough wrong elements that a guess will not fit them all by chance."""
        return self.wrong.size >= (4 if self.type.bits > 8 else 8)

    def surprise(self, positions: Array) -> float:
        """Roughly how many bits of coincidence it would take for these elements to match other golden values."""
        return positions.size * self._bits_per_match

    @cached_property
    def _bits_per_match(self) -> float:
        one, other = self.golden[np.random.default_rng(0).integers(0, self.golden.size, (2, _PAIRS))]
        return -math.log2((np.count_nonzero(self.near(one, other)) + 1) / (_PAIRS + 1))

    def near(self, got: Array, predicted: Array) -> Array:
        return ~self._rule.wrong_pairs(got, predicted, np.broadcast_to(0.0, got.shape))

    def fits(self, predict: Prediction, positions: Array) -> Array:
        """Where the output is the prediction; a wrong element must also be far nearer to it than to the golden."""
        got, predicted = self.output[positions], predict(positions)
        fits = self.near(got, predicted)
        if self.type.eps:
            with np.errstate(all="ignore"):
                residue = np.abs(widen(got) - widen(predicted))
                error = np.abs(widen(got) - widen(self.golden[positions]))
            fits &= ~(self.is_wrong[positions] & (residue * 2 > error))
        return fits

    def holds(self, predict: Prediction, positions: Array) -> bool:
        return bool(self.fits(predict, self.sample).all() and self.fits(predict, positions).all())

    def cast(self, wide: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.type.bits == 4 and not self.type.inexact:
                wide = wide.astype(np.int8)
            return wide.astype(self.golden.dtype)
