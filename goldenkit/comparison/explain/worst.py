"""The wrong elements that a person wants to see first, and the count of those that are no numbers."""

from collections import Counter

import numpy as np

from goldenkit.comparison.explain.regions import index_text
from goldenkit.comparison.rules.values import codes, steps_apart, value_text, widen
from goldenkit.core.dtypes import Array, scalar

_WORST_SHOWN = 5
_STRETCH = 4096  # elements
_PLAIN = (np.float32, np.float64)  # NumPy works on these as they are, which saves a copy


@np.errstate(all="ignore")
def special_counts(output: Array, golden: Array) -> Counter[str]:
    got, wanted = (side if side.dtype in _PLAIN else widen(side) for side in (output, golden))
    masks = {
        "NaN in the output": np.isnan(got),
        "Inf in the output": np.isinf(got) & ~np.isnan(got),
        "finite where the golden is NaN": np.isfinite(got) & np.isnan(wanted),
        "finite where the golden is Inf": np.isfinite(got) & np.isinf(wanted) & ~np.isnan(wanted),
    }
    return Counter({words: int(np.count_nonzero(mask)) for words, mask in masks.items()})


def counts_text(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {words}" for words, count in counts.items() if count)


@np.errstate(all="ignore")
def worst_pairs(output: Array, golden: Array) -> tuple[Array, Array]:
    """Their places and errors: the largest finite ones, then the first NaN or Inf, which would otherwise hide them."""
    errors = _errors(output, golden)
    finite, special = np.flatnonzero(np.isfinite(errors)), np.flatnonzero(~np.isfinite(errors))
    if finite.size > _WORST_SHOWN:
        finite = finite[errors[finite] >= np.partition(errors[finite], -_WORST_SHOWN)[-_WORST_SHOWN]]
    largest = finite[np.argsort(-errors[finite], kind="stable")[:_WORST_SHOWN]]
    chosen = np.concatenate([largest, special[: max(2, _WORST_SHOWN - largest.size)]])
    return chosen, errors[chosen]


def error_to_beat(errors: Array) -> np.floating:
    """Given the errors from `worst_pairs`, returns what that of a later pair must exceed to join them."""
    finite = errors[np.isfinite(errors)]
    return finite.min() if finite.size == _WORST_SHOWN else np.float64(-1)


@np.errstate(all="ignore")
def contenders(output: Array, golden: Array, wrong: Array, to_beat: np.floating) -> tuple[Array, Counter[str]]:
    """Returns the places of the few wrong pairs that `worst_pairs` might choose, and the `special_counts` of all."""
    errors = _errors(output, golden)
    if errors.max() <= to_beat:
        return np.zeros(0, np.intp), Counter()
    special = wrong & ~np.isfinite(errors)
    counts, firsts = Counter[str](), np.zeros(0, np.intp)
    if special.any():
        pick = slice(None) if special.all() else special
        counts, wrong = special_counts(output[pick], golden[pick]), wrong & ~special
        head = special[: int(special.argmax()) + _STRETCH]
        firsts = np.flatnonzero(head if np.count_nonzero(head) >= _WORST_SHOWN else special)[:_WORST_SHOWN]
    if not wrong.any():
        return firsts, counts
    errors = errors if wrong.all() else np.where(wrong, errors, -1)
    # Where errors grow along the array, every pair beats the earlier ones, but few reach this block's own best.
    peaks = np.sort(np.maximum.reduceat(errors, np.arange(0, errors.size, _STRETCH)))
    among_best = errors >= peaks[-_WORST_SHOWN] if peaks.size >= _WORST_SHOWN else True
    return np.sort(np.concatenate([firsts, np.flatnonzero((errors > to_beat) & among_best)])), counts


def _errors(output: Array, golden: Array) -> Array:
    extended = scalar(golden.dtype).bits >= 64
    errors = widen(output, extended=extended)
    errors -= golden if golden.dtype in _PLAIN else widen(golden, extended=extended)
    return np.abs(errors) if errors.dtype.kind == "c" else np.abs(errors, out=errors)


@np.errstate(all="ignore")
def worst_table(output: Array, golden: Array, positions: Array, shape: tuple[int, ...]) -> list[str]:
    """Of some wrong pairs, which lie at flat `positions` in an array of `shape`."""
    rows = [["index", "output", "golden", "abs error", "rel error", "ULP"]]
    for chosen, error in zip(*worst_pairs(output, golden), strict=True):
        pair = output[chosen : chosen + 1], golden[chosen : chosen + 1]
        rows.append([index_text(positions[chosen], shape), *_cells(*pair, error)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def _cells(output: Array, golden: Array, error: np.floating) -> list[str]:
    row = scalar(golden.dtype)
    values = [value_text(side.reshape(())) for side in (output, golden)]
    if values[0] == values[1] and row.kind != "complex":
        values = [f"{text} ({int(codes(side)[0]):#x})" for text, side in zip(values, (output, golden), strict=True)]
    if not np.isfinite(error):
        return [*values, "-", "-", "-"]
    size = np.abs(widen(golden, extended=True)[0])
    return [
        *values,
        f"{error:.3g}" if row.inexact else str(int(error)),
        f"{error / size:.3g}" if size else "-",
        str(steps_apart(output, golden)[0]),
    ]
