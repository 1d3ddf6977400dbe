"""The diagnosis of a tensor that is seen one block at a time. It says less than `diagnose`, in bounded memory."""

import math
from collections import Counter

import numpy as np

from goldenkit.comparison.explain.likeness import stories
from goldenkit.comparison.explain.regions import axis_nouns, index_text, named_index
from goldenkit.comparison.explain.worst import contenders, counts_text, error_to_beat, worst_pairs, worst_table
from goldenkit.comparison.rules.assess import Part
from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.core.words import counted

_STORY_SPAN = 1 << 16  # elements


def mismatch_text(title: str, count: int, compared: int, rule: str, reason: str, place: str, special: str) -> str:
    """How every message about wrong values begins."""
    return (
        f"{title}: {count} of {counted(compared, 'element')} {'is' if count == 1 else 'are'} wrong"
        f" under rule {rule}{f' ({reason})' if reason else ''}. Where: {place}."
        f"{f' Among them: {special}.' if special else ''}"
    )


class Extent:
    """Where the marked elements of an array lie."""

    def __init__(self, shape: tuple[int, ...], axes: tuple[str, ...] = ()) -> None:
        self.shape, self._axes, self.count, self.seen = shape, axes, 0, 0
        self._first = self._last = 0
        self._low, self._high = list(shape), [0] * len(shape)

    def add(self, marked: Array) -> int:
        """Takes the next flat block, and returns how many of its elements are marked."""
        start, count = self.seen, int(np.count_nonzero(marked))
        self.seen += marked.size
        if not count:
            return 0
        first, last = start + int(marked.argmax()), start + marked.tobytes().rindex(1)
        self._first, self._last, self.count = self._first if self.count else first, last, self.count + count
        for axis, length in enumerate(self.shape):
            if (self._low[axis], self._high[axis]) != (0, length - 1):
                stride = math.prod(self.shape[axis + 1 :])
                # Unless the block wraps around this axis, its first and last marks are the extremes.
                wraps = first // (stride * length) != last // (stride * length)
                along = (np.flatnonzero(marked) + start if wraps else np.array([first, last])) // stride % length
                self._low[axis] = min(self._low[axis], int(along.min()))
                self._high[axis] = max(self._high[axis], int(along.max()))
        return count

    def __str__(self) -> str:
        first, last = index_text(self._first, self.shape), index_text(self._last, self.shape)
        if self.count == math.prod(self.shape):
            return "every element"
        if self.count == 1:
            return named_index(self._first, self.shape, self._axes) if self._axes else f"element {first}"
        box = math.prod(high - low + 1 for low, high in zip(self._low, self._high, strict=True))
        if self.count == box:
            return self._box()
        if self.count == self._last - self._first + 1:
            return f"everything from element {first} to {last}"
        within = f"within {self._box()}, " if box < math.prod(self.shape) and len(self.shape) > 1 else ""
        return f"{within}the first at {first} and the last at {last}"

    def _box(self) -> str:
        rank = len(self.shape)
        nouns = [f"axis-{axis} position" for axis in range(rank - 2)] + (["row", "column"] if rank > 1 else ["element"])
        nouns, plural = (axis_nouns(self._axes, rank), "") if self._axes else (nouns, "s")
        return ", ".join(
            f"{noun} {low}" if low == high else f"{noun}{plural} {low}-{high}"
            for noun, low, high, length in zip(nouns, self._low, self._high, self.shape, strict=True)
            if high - low + 1 < length
        )


class Mismatch:
    """The wrong elements of one part."""

    def __init__(self, shape: tuple[int, ...], axes: tuple[str, ...] = ()) -> None:
        self._extent = Extent(shape, axes)
        self._special: Counter[str] = Counter()
        self._worst: list[Array] = []  # outputs, goldens and positions
        self._to_beat = error_to_beat(np.zeros(0))
        self._story = ""

    def add(self, part: Part, wrong: Array) -> None:
        """`wrong` is flat."""
        start = self._extent.seen
        if not self._extent.add(wrong):
            return
        if not self._worst:
            self._tell(part, wrong, start)
        output, golden = part.output.reshape(-1), part.golden.reshape(-1)
        pick, special = contenders(output, golden, wrong, self._to_beat)
        self._special.update(special)
        columns = [output[pick], golden[pick], pick + start]
        if self._worst:
            columns = [np.concatenate(pair) for pair in zip(self._worst, columns, strict=True)]
        chosen, errors = worst_pairs(*columns[:2])
        self._worst, self._to_beat = [column[np.sort(chosen)] for column in columns], error_to_beat(errors)

    @np.errstate(all="ignore")
    def _tell(self, part: Part, wrong: Array, start: int) -> None:
        first = int(wrong.argmax())
        span = slice(first, min(first + _STORY_SPAN, wrong.size))
        arrays = {name: getattr(part, name).reshape(-1)[span] for name in ("output", "golden", "atol", "compared")}
        if told := stories(replace(part, **arrays), wrong[span], {}):
            ends = (index_text(start + position, self._extent.shape) for position in (span.start, span.stop - 1))
            self._story = f" Taken alone and flat, elements {' to '.join(ends)} look like: {'; '.join(told)}."

    def finding(self, title: str, compared: int, rule: str, reason: str) -> Finding:
        count, special = self._extent.count, counts_text(self._special)
        place = "every element that is compared" if count == compared < self._extent.seen else self._extent
        message = mismatch_text(title, count, compared, rule, reason, str(place), special) + self._story
        output, golden, positions = self._worst
        return Finding(Kind.MISMATCH, message, tuple(worst_table(output, golden, positions, self._extent.shape)))
