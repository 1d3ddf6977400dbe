"""Heat maps and a histogram of a tensor's errors, drawn from consecutive chunks in bounded memory."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from goldenkit.comparison.rules.assess import Assessment
from goldenkit.comparison.rules.chunks import known_identical, spans
from goldenkit.comparison.rules.values import same_bits, steps_apart, widen
from goldenkit.core.dtypes import Array, DType, leaves, scalar
from goldenkit.core.results import Histogram, Picture, Plane

_MOST_ROWS, _MOST_COLUMNS, _WRAP = 64, 128, 64  # in cells
_FEWEST_SLICES, _MOST_SLICES = 3, 64
# Cells in one map, and in all maps of a tensor. Maps get coarser to make room for more wrong slices.
_FINEST, _COARSEST, _ALL_CELLS = 4096, 512, 16384
_ALL_CELLS_IF_RIGHT = 1024

_BINS_PER_DECADE, _LEAST_DECADE, _DECADES, _MOST_BINS = 4, -324, 633, 32  # float64's whole range

# An element's badness is one integer: the bits of its error, which sort as the errors do, under a bit for "wrong".
_WRONG, _NOT_COMPARED = np.int64(1 << 62), np.int64(-1)


class _Cells(Struct, frozen=True):
    """Columns of a table. Each row sums up some elements, and describes the worst of them."""

    wrong: Array
    compared: Array
    badness: Array
    position: Array
    output: Array
    golden: Array

    @classmethod
    def blank(cls, count: int, dtype: DType) -> "_Cells":
        wrong, compared, position = np.zeros((3, count), np.int64)
        return cls(wrong, compared, np.full(count, _NOT_COMPARED), position, *np.zeros((2, count), dtype))

    def __getitem__(self, rows: slice) -> "_Cells":
        return _Cells(*(column[rows] for column in astuple(self)))

    def absorb(self, other: "_Cells", places: Array) -> None:
        np.add.at(self.wrong, places, other.wrong)
        np.add.at(self.compared, places, other.compared)
        worse = np.flatnonzero(other.badness > self.badness[places])
        np.maximum.at(self.badness, places[worse], other.badness[worse])
        winners = worse[other.badness[worse] == self.badness[places[worse]]]
        winners = winners[np.argsort(other.position[winners], kind="stable")]  # a tie goes to the first
        taken, first = np.unique(places[winners], return_index=True)
        for name in ("position", "output", "golden"):
            getattr(self, name)[taken] = getattr(other, name)[winners[first]]


class _Layout(Struct, frozen=True):
    """Slices of `height` × `width` elements, in cells of `down` × `across`: powers of two, to line up with tiles."""

    slices: int
    height: int
    width: int
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, shape: Sequence[int]) -> "_Layout":
        axes, size = [length for length in shape if length > 1], max(math.prod(shape), 1)
        if len(axes) > 1:
            return cls(math.prod(axes[:-2]), *axes[-2:]).coarsened(_FINEST)
        across = 1 << (-(-size // _FINEST) - 1).bit_length()
        width = min(size, across * _WRAP)
        return cls(1, -(-size // width), width, 1, across)

    @property
    def rows(self) -> int:
        return -(-self.height // self.down)

    @property
    def columns(self) -> int:
        return -(-self.width // self.across)

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    def coarsened(self, most_cells: int, *, keep_rows: bool = False) -> "_Layout":
        layout = self
        while layout.rows > _MOST_ROWS:
            layout = replace(layout, down=layout.down * 2)
        while layout.columns > _MOST_COLUMNS or layout.cells > most_cells:
            if keep_rows or layout.columns > layout.rows:
                layout = replace(layout, across=layout.across * 2)
            else:
                layout = replace(layout, down=layout.down * 2)
        return layout

    def most_slices(self, all_cells: int) -> int:
        return min(_MOST_SLICES, all_cells // self.cells - 1)


class Painter:
    """Feed it every element of a tensor of one scalar dtype, in row-major order, then call `picture`."""

    def __init__(self, shape: Sequence[int], dtype: DType, field: str = "") -> None:
        self._shape, self._dtype, self._field = tuple(shape), dtype, field
        self._layout = _Layout.of(shape)
        self._overlay = _Cells.blank(self._layout.cells, dtype)
        self._slices: dict[int, _Cells] = {}  # the worst so far, and the one that is not yet complete
        self._wrong_slices, self._last_wrong_slice = 0, -1
        self._bins = np.zeros((2, _DECADES * _BINS_PER_DECADE + 2), np.int64)  # right, then wrong
        self._seen, self._differs = 0, False
        self._least = [math.inf, math.inf]  # above zero: wrong, then right

    def add(self, output: Array, golden: Array, wrong: Array, compared: Array | None = None) -> None:
        """Flat arrays of one length, which may be any length. Without `compared`, every element counts."""
        for span in spans(golden.size):
            counted = np.ones(golden[span].size, bool) if compared is None else compared[span]
            self._add_chunk(output[span], golden[span], wrong[span] & counted, counted)

    def picture(self) -> Picture | None:
        """None when the output is its golden."""
        if not self._differs:
            return None
        fine = self._layout
        in_all = _ALL_CELLS if self._wrong_slices else _ALL_CELLS_IF_RIGHT
        # Room for the overlay and every wrong slice, and for a few right ones to set them against.
        wanted = 2 if fine.slices == 1 else 1 + max(self._wrong_slices, min(fine.slices, _FEWEST_SLICES))
        per_map = max(in_all // wanted, _COARSEST if self._wrong_slices else 1)
        layout = fine.coarsened(per_map, keep_rows=sum(length > 1 for length in self._shape) < 2)
        maps: list[tuple[int | None, _Cells]] = [(None if layout.slices > 1 else 0, self._overlay)]
        maps += [(index, self._slices[index]) for index in sorted(self._worst(layout.most_slices(in_all)))]
        row, column = np.divmod(np.arange(fine.cells), fine.columns)
        places = row * fine.down // layout.down * layout.columns + column * fine.across // layout.across
        planes = []
        for index, cells in maps:
            merged = _Cells.blank(layout.cells, self._dtype)
            merged.absorb(cells, places)
            planes.append(Plane(index, _rows_of_text(merged, layout.columns)))
        sizes = (layout.height, layout.width), (layout.down, layout.across)
        least_wrong, least_right = (min(each, 1e300) if each < math.inf else None for each in self._least)
        picture = Picture(self._field, self._shape, *sizes, self._wrong_slices, tuple(planes), _histogram(self._bins))
        return replace(picture, least_wrong=least_wrong, least_right=least_right)

    def _add_chunk(self, output: Array, golden: Array, wrong: Array, compared: Array) -> None:
        badness = self._measure(output, golden, wrong, compared)
        starts, slices, places = self._runs(golden.size)
        worst = np.maximum.reduceat(badness, starts)
        as_bad = np.flatnonzero(badness == np.repeat(worst, np.diff(starts, append=golden.size)))
        at = as_bad[np.searchsorted(as_bad, starts)] if as_bad.size > starts.size else as_bad
        counts = (np.add.reduceat(mask, starts, dtype=np.int64) for mask in (wrong, compared))
        runs = _Cells(next(counts), next(counts), worst, at + self._seen, output[at], golden[at])
        self._seen += golden.size
        self._overlay.absorb(runs, places)
        self._add_slices(runs, slices, places)

    def _measure(self, output: Array, golden: Array, wrong: Array, compared: Array) -> Array:
        """Adds the errors to the histogram, and returns each element's badness."""
        differs = wrong | (compared & ~same_bits(output, golden))
        unlike = slice(None) if differs.all() else np.flatnonzero(differs)
        errors, failed = absolute_errors(output[unlike], golden[unlike]), wrong[unlike]
        self._differs |= bool(errors.size)
        self._bins[0, 0] += np.count_nonzero(compared) - errors.size
        for place, among in enumerate((failed, ~failed)):
            self._least[place] = float(errors[among & (errors > 0)].min(initial=self._least[place]))
        bins = _bin_of(errors)
        right = np.bincount(bins[~failed], minlength=self._bins.shape[1])
        self._bins += right, np.bincount(bins, minlength=right.size) - right
        bits = errors.view(np.int64)
        bits >>= 1
        np.bitwise_or(bits, _WRONG, out=bits, where=failed)
        if isinstance(unlike, slice):
            return bits
        badness = compared.astype(np.int64) + _NOT_COMPARED
        badness[unlike] = bits
        return badness

    def _runs(self, count: int) -> tuple[Array, Array, Array]:
        """Splits the next elements into runs that lie in one cell. Gives each run's start, slice and cell."""
        layout = self._layout
        first, last = (
            position // layout.width * layout.columns + position % layout.width // layout.across
            for position in (self._seen, self._seen + count - 1)
        )
        line, column = np.divmod(np.arange(first, last + 1), layout.columns)
        slices, row = np.divmod(line, layout.height)
        starts = np.maximum(line * layout.width + column * layout.across - self._seen, 0)
        return starts, slices, row // layout.down * layout.columns + column

    def _add_slices(self, runs: _Cells, slices: Array, places: Array) -> None:
        first, last, most = int(slices[0]), int(slices[-1]), self._layout.coarsened(_COARSEST).most_slices(_ALL_CELLS)
        edges = np.searchsorted(slices, np.arange(first, last + 2))
        wrong, badness = np.add.reduceat(runs.wrong, edges[:-1]), np.maximum.reduceat(runs.badness, edges[:-1])
        if (failing := np.flatnonzero(wrong) + first).size:
            self._wrong_slices += int(np.count_nonzero(failing > self._last_wrong_slice))
            self._last_wrong_slice = int(failing[-1])
        if self._layout.slices == 1:
            return
        # The first and the last may reach into other chunks, so this one cannot rank them.
        for offset in {0, last - first, *np.lexsort((-badness, -wrong))[: most + 2].tolist()}:
            span = slice(edges[offset], edges[offset + 1])
            if first + offset not in self._slices:
                self._slices[first + offset] = _Cells.blank(self._layout.cells, self._dtype)
            self._slices[first + offset].absorb(runs[span], places[span])
        self._slices = {index: self._slices[index] for index in (*self._worst(most), last)}

    def _worst(self, count: int) -> list[int]:
        ranked = sorted((-cells.wrong.sum(), -cells.badness.max(), index) for index, cells in self._slices.items())
        return [index for _, _, index in ranked[:count]]


def pictures(assessment: Assessment, before: Array | None = None) -> tuple[Picture, ...]:
    """Of each field that differs. An element that should have been left alone is set against its value `before`."""
    drawn = []
    earlier = dict(leaves(before)) if before is not None and assessment.overwritten.any() else {}
    for part in assessment.parts:
        golden, wrong, compared = part.golden, part.marks.wrong, part.compared
        if earlier:
            marked = assessment.overwritten[(..., *[None] * (golden.ndim - assessment.overwritten.ndim))]
            changed = marked & ~same_bits(part.output, earlier[part.field])
            golden, wrong, compared = golden.copy(), wrong | changed, compared | changed
            np.copyto(golden, earlier[part.field], where=changed)
        if known_identical(part.output, golden) and not (part.marks.count or earlier):
            continue
        painter = Painter(golden.shape, golden.dtype, part.field)
        painter.add(*(array.reshape(-1) for array in (part.output, golden, wrong, compared)))
        drawn.append(painter.picture())
    return tuple(picture for picture in drawn if picture)


def absolute_errors(output: Array, golden: Array) -> Array:
    """Returns them as float64. They are infinite exactly where a NaN or Inf faces something else."""
    if not scalar(golden.dtype).inexact:
        return steps_apart(output, golden).astype(np.float64)
    got, wanted = widen(output), widen(golden)
    with np.errstate(all="ignore"):
        errors: Array = np.abs(got - wanted)
    if (odd := np.flatnonzero(~np.isfinite(errors))).size:
        got, wanted = got[odd], wanted[odd]
        alike = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        errors[odd] = np.select([alike, np.isfinite(got) & np.isfinite(wanted)], [0, np.finfo(float).max], np.inf)
    return errors


def _bin_of(errors: Array) -> Array:
    with np.errstate(divide="ignore"):
        steps = np.log10(errors)
    steps -= _LEAST_DECADE
    steps *= _BINS_PER_DECADE
    steps += 1
    return np.asarray(steps.clip(0, _DECADES * _BINS_PER_DECADE + 1, out=steps).astype(np.intp))


def _histogram(bins: Array) -> Histogram:
    """Leaves out the empty ends, and widens the bins until few are left."""
    finite = bins[:, 1:-1]
    used = np.flatnonzero(finite.any(axis=0))
    if not used.size:
        return Histogram(0.0, 1.0, *(tuple(counts) for counts in bins[:, [0, -1]].tolist()))
    width = 1
    while used[-1] // width - used[0] // width >= _MOST_BINS:
        width *= 2
    edges = np.arange(used[0] // width * width, used[-1] + 1, width)
    right, wrong = np.hstack([bins[:, :1], np.add.reduceat(finite, edges, axis=1), bins[:, -1:]]).tolist()
    start = int(edges[0]) / _BINS_PER_DECADE + _LEAST_DECADE
    return Histogram(start, width / _BINS_PER_DECADE, tuple(right), tuple(wrong))


def _rows_of_text(cells: _Cells, columns: int) -> tuple[str, ...]:
    numbers = (column.tolist() for column in (cells.wrong, cells.compared, cells.position))
    values = absolute_errors(cells.output, cells.golden).tolist(), _texts(cells.output), _texts(cells.golden)
    texts = [
        f"{wrong} {compared} {position} {error:.3g} {output} {golden}" if compared else ""
        for wrong, compared, position, error, output, golden in zip(*numbers, *values, strict=True)
    ]
    return tuple(";".join(texts[start : start + columns]) for start in range(0, len(texts), columns))


def _texts(values: Array) -> list[str]:
    """What `value_text` gives for each, many times faster."""
    row = scalar(values.dtype)
    if row.kind == "bool":
        return [str(bool(value)) for value in widen(values).tolist()]
    if row.bits >= 32:
        return list(map(str, values))
    return [f"{value:.{5 if row.inexact and row.bits == 16 else 6}g}" for value in widen(values).tolist()]
