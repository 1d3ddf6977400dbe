"""`gk.Snapshot`."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from goldenkit.comparison.rules.auto import needs_limits
from goldenkit.comparison.rules.expect import Expect
from goldenkit.core.dtypes import resolve
from goldenkit.core.errors import InvalidValueError


class Snapshot:
    """A golden that `gen` records from the kernel itself, once every other check has passed.

    `options` are those of `Expect`, such as `start`, `where` and `axes`.
    """

    def __init__(
        self, shape: int | Sequence[int], dtype: object, rule: str | Mapping[str, str] | None = None, **options: Any
    ) -> None:
        element = resolve(dtype)
        try:
            zeros = np.zeros([*map(operator.index, shape if isinstance(shape, Sequence) else [shape])], element)
        except (TypeError, ValueError):
            raise InvalidValueError("gk.Snapshot takes a shape first, as in gk.Snapshot(x.shape, x.dtype).") from None
        self.placeholder = Expect(zeros, rule=rule, **options)
        if needs_limits(self.placeholder) or options.get("baseline") is not None:
            raise InvalidValueError(
                "the rules auto and fitted, and baseline=, need a reference, and a snapshot has none. Give an atol."
            )
