"""Says in words where the marked elements of an array lie. Every description covers all of them."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.words import listed, nth

_MOST_RUNS = 4
_MOST_STRAYS, _MOST_STRAYS_NAMED = 8, 3
_PATCH_PER_STRAY = 4  # elements
_MOST = 0.6  # the share of a region that is called most of it
_CHANCE = 1e-10  # a region that is only partly marked must be at most this likely to come from scattered noise


class Region(Struct, frozen=True):
    words: str
    size: int  # the elements in it that were looked at
    fitted: bool = False  # built from a list or a stride, which a few scattered elements would fit too


class _Cover(Struct, frozen=True):
    """Positions along one axis that include every marked one."""

    form: str  # "all", "range", "stride", "bands" or "list"
    positions: Array
    words: str


class Place(Struct, frozen=True):
    words: str  # "the last row", or "most of the last row" when some of it is not marked
    share: float = 1.0  # of the named region that is marked
    has_strays: bool = False
    is_last_resort: bool = False  # it lists runs of elements where axes would say more


def locate(marked: Array, considered: Array, axes: tuple[str, ...] = (), odd: Array | None = None) -> Place | None:
    """Returns None for scattered elements. `odd` says of each marked one whether it is unlike the rest, as a NaN is."""
    place = _as_one(marked, considered, axes)
    to_beat = max(place.share if place and not place.is_last_resort else 0, _MOST)
    if to_beat == 1:
        return place
    hits = np.flatnonzero(marked)
    for strays in (_isolated(marked, hits), *(() if odd is None else (hits[odd],))):
        if 0 < strays.size <= min(_MOST_STRAYS, (hits.size - strays.size) // _PATCH_PER_STRAY):
            patch = marked.copy()
            patch.flat[strays] = False
            # Leaving elements out helps only if the region then shrinks.
            if (rest := _as_one(patch, considered, axes)) and rest.share > to_beat:
                place = Place(f"{rest.words}, and {_strays_text(strays, marked.shape, axes)}", rest.share, True)
                to_beat = rest.share
    return place


def _isolated(marked: Array, hits: Array) -> Array:
    """Returns the marked positions with no marked neighbour in their row or column."""
    flat, alone, stride = marked.reshape(-1), np.ones(hits.size, bool), 1
    for length in [length for length in marked.shape if length > 1][:-3:-1]:
        along = hits // stride % length
        for step, inside in ((-stride, along > 0), (stride, along < length - 1)):
            alone[inside] &= ~flat[hits[inside] + step]
        stride *= length
    return np.asarray(hits[alone])


def _strays_text(strays: Array, shape: tuple[int, ...], axes: tuple[str, ...]) -> str:
    if strays.size == 1:
        return f"a stray element at {named_index(strays[0], shape, axes) if axes else index_text(strays[0], shape)}"
    if strays.size > _MOST_STRAYS_NAMED:
        return f"{strays.size} stray elements, the first at {index_text(strays[0], shape)}"
    return f"stray elements at {listed(index_text(stray, shape) for stray in strays)}"


def _as_one(marked: Array, considered: Array, axes: tuple[str, ...]) -> Place | None:
    count, total = int(np.count_nonzero(marked)), int(np.count_nonzero(considered))
    if count == total:
        return Place("every element" if total == marked.size else "every element that is compared")
    if count == 1:
        return Place(named_index(int(marked.argmax()), marked.shape, axes) if axes else _single(marked))
    # Nobody can tell from a flat position which head and row it lies in.
    by_index = marked.ndim > (1 if axes else 3)
    flat = _flat(marked.reshape(-1), considered.reshape(-1), marked.shape if by_index else (marked.size,))
    others = [_box(marked, considered), *_triangles(marked, considered)] if marked.ndim > 1 else []
    if axes:
        others[:1] = [_named_box(marked, considered, axes)]
    regions = [region for region in (*others, flat) if _convincing(region, count, total)]
    if not regions:
        return Place("nearly every element", count / total) if count > 0.95 * total else None
    best = min(regions, key=lambda region: region.size)
    words = best.words
    if count < best.size:
        words = f"{'most of' if count > _MOST * best.size else 'scattered within'} {words}"
    if others and flat in regions and others[0] in regions and best in (flat, others[0]):
        second = flat if best is others[0] else others[0]
        if (
            second.size == best.size
            and not (axes or by_index)
            and not _one_line(marked)
            and " and " not in second.words
        ):
            words = f"{words} ({second.words})"
        elif second is not flat and best.size < second.size <= best.size * 1.25:
            words = f"{words} (within {second.words})"
    return Place(words, count / best.size, is_last_resort=by_index and best is flat and flat.fitted)


def _convincing(region: Region, count: int, total: int) -> bool:
    if region.size == count:
        return count >= 4 or not region.fitted
    if count < 8 or (region.fitted and (count < 12 or count < 0.4 * region.size)):
        return False
    return (total - region.size) * math.log1p(-count / total) < math.log(_CHANCE) or (
        count * math.log(region.size / total) < math.log(_CHANCE)
    )


def _one_line(marked: Array) -> bool:
    """A single row or column is better named as that than by flat positions."""
    return len(_hits(marked, marked.ndim - 1)) == 1 or len(_hits(marked, marked.ndim - 2)) == 1


def _hits(marked: Array, axis: int) -> Array:
    return np.flatnonzero(marked.any(axis=tuple(other for other in range(marked.ndim) if other != axis)))


def _single(marked: Array) -> str:
    position = int(marked.argmax())
    if position in (0, marked.size - 1):
        return "the last element" if position else "the first element"
    return f"element {index_text(position, marked.shape)}"


def index_text(position: int | np.integer, shape: tuple[int, ...]) -> str:
    index = [int(coordinate) for coordinate in np.unravel_index(position, shape)] if shape else []
    return str(position) if len(shape) == 1 else f"({', '.join(map(str, index))})"


def axis_nouns(axes: tuple[str, ...], rank: int) -> list[str]:
    """Returns a name for each axis. A record's field may have more axes than the user has named."""
    return [*axes, *(f"axis-{axis} index" for axis in range(len(axes), rank))]


def named_index(position: int, shape: tuple[int, ...], axes: tuple[str, ...]) -> str:
    index = np.unravel_index(position, shape)
    return ", ".join(f"{noun} {at}" for noun, at in zip(axis_nouns(axes, len(shape)), index, strict=True))


def _flat(marked: Array, considered: Array, shape: tuple[int, ...]) -> Region:
    """Describes flat masks, and writes positions as indices of `shape`."""
    hits, text = np.flatnonzero(marked), partial(index_text, shape=shape)
    cover = _cover(hits, marked.size, "element", text=text)
    words, positions = cover.words, cover.positions
    # A few elements at the very end that are right by chance do not change where the fault starts.
    if cover.form == "range" and hits[0] and not considered[hits[-1] + 1 :].any():
        words = f"everything from element {text(hits[0])} on"
    elif cover.form == "range" and hits[0] and marked.size - 1 - hits[-1] <= np.diff(hits).max() - 1:
        words, positions = f"everything from element {text(hits[0])} on", np.arange(hits[0], marked.size)
    return Region(words, int(np.count_nonzero(considered[positions])), cover.form not in ("all", "range"))


def _box(marked: Array, considered: Array) -> Region:
    nouns = [f"axis-{axis} index" for axis in range(marked.ndim - 2)] + ["row", "column"]
    covers = [_cover(_hits(marked, axis), marked.shape[axis], noun) for axis, noun in enumerate(nouns)]
    *outer, rows, columns = covers
    pieces = [cover.words for cover in outer if cover.form != "all"]
    if columns.form == "all":
        pieces += [rows.words] if rows.form != "all" else []
    elif rows.form == "all":
        pieces.append(f"{columns.words} of every row" if marked.shape[-2] > 1 else columns.words)
    else:
        pieces.append(_tile(rows, columns, marked.shape[-2:]) or f"{rows.words}, {columns.words}")
    size = int(np.count_nonzero(considered[np.ix_(*(cover.positions for cover in covers))]))
    return Region(", ".join(pieces), size, any(cover.form not in ("all", "range") for cover in covers))


def _named_box(marked: Array, considered: Array, axes: tuple[str, ...]) -> Region:
    # A user's name may have no plural, as "k" has none.
    nouns = enumerate(axis_nouns(axes, marked.ndim))
    covers = [_cover(_hits(marked, axis), marked.shape[axis], noun, noun) for axis, noun in nouns]
    size = int(np.count_nonzero(considered[np.ix_(*(cover.positions for cover in covers))]))
    words = ", ".join(cover.words for cover in covers if cover.form != "all")
    return Region(words, size, any(cover.form not in ("all", "range") for cover in covers))


def _tile(rows: _Cover, columns: _Cover, shape: tuple[int, ...]) -> str | None:
    if rows.form != "range" or columns.form != "range":
        return None
    (top, left), (height, width) = zip(*((int(c.positions[0]), c.positions.size) for c in (rows, columns)), strict=True)
    if min(height, width) < 2 or top % height or left % width or height == shape[0] or width == shape[1]:
        return None
    extent = f"rows {top}-{top + height - 1}, columns {left}-{left + width - 1}"
    return f"the {height}×{width} tile at ({top // height}, {left // width}) ({extent})"


def _triangles(marked: Array, considered: Array) -> Iterator[Region]:
    height, width = marked.shape[-2:]
    if min(height, width) < 4:
        return
    row, column = np.ogrid[:height, :width]
    anywhere = marked.reshape(-1, height, width).any(axis=0)
    for words, test in (
        ("the diagonal", np.equal),
        ("everything above the diagonal", np.less),
        ("everything below the diagonal", np.greater),
        ("everything on and above the diagonal", np.less_equal),
        ("everything on and below the diagonal", np.greater_equal),
    ):
        inside = test(row, column)
        if not (anywhere & ~inside).any():
            yield Region(words, int(np.count_nonzero(considered & inside)), fitted=True)


def _cover(hits: Array, length: int, noun: str, plural: str = "", text: Callable[[int], str] = str) -> _Cover:
    def between(start: int, end: int) -> str:
        return text(start) if start == end else ("-" if text(start).isdigit() else " to ").join(map(text, (start, end)))

    first, last = int(hits[0]), int(hits[-1])
    nouns = plural or noun.replace("index", "indice") + "s"
    if hits.size == length:
        return _Cover("all", hits, f"every {noun}")
    breaks = np.flatnonzero(np.diff(hits) > 1)
    starts, ends = hits[np.r_[0, breaks + 1]], hits[np.r_[breaks, hits.size - 1]]
    if starts.size >= 3 and (periodic := _periodic(hits, starts, length, noun, nouns, text)):
        return periodic
    # Short gaps inside a long range are elements that came out right by chance.
    loose = noun == "element" and hits.size < 4 * starts.size  # any few scattered elements make such a list
    if 1 < starts.size <= _MOST_RUNS and not loose and (last - first + 1 - hits.size) * 4 > hits.size:
        return _Cover("list", hits, f"{nouns} {listed(map(between, starts, ends))}")
    span = np.arange(first, last + 1)
    if span.size == length:
        return _Cover("all", span, f"every {noun}")
    if first < last:
        return _Cover("range", span, f"{nouns} {between(first, last)}")
    if first in (0, length - 1) and noun in ("row", "column"):
        return _Cover("range", span, f"the {'last' if first else 'first'} {noun}")
    return _Cover("range", span, f"{noun} {first}")


def _periodic(
    hits: Array, starts: Array, length: int, noun: str, nouns: str, text: Callable[[int], str]
) -> _Cover | None:
    stride = int(np.gcd.reduce(np.diff(hits)))
    if stride > 1:
        positions = np.arange(hits[0] % stride, length, stride)
        if hits.size >= 0.4 * positions.size and (hits.size == positions.size or hits.size >= 8):
            offset = f" from {text(positions[0])} on" if positions[0] else ""
            return _Cover("stride", positions, f"every {nth(stride)} {noun}{offset}")
        return None
    period = int(np.median(np.diff(starts)))
    phases = hits % period
    low, high = int(phases.min()), int(phases.max())
    if high - low + 1 == period or starts.size < 0.75 * (length // period):
        return None
    every = np.arange(length)
    positions = every[(every % period >= low) & (every % period <= high)]
    if hits.size < 0.9 * positions.size:
        return None
    return _Cover("bands", positions, f"{nouns} {low}-{high} of every {period}")
