"""The wrong elements that a person wants to see first, and the count of those that are no numbers."""

from collections import Counter

import numpy as np

from goldenkit.core.dtypes import Array, scalar
from goldenkit.explain.regions import index_text
from goldenkit.rules.values import codes, steps_apart, value_text, widen

_WORST_SHOWN = 5


@np.errstate(all="ignore")
def special_counts(output: Array, golden: Array) -> Counter[str]:
    got, wanted = widen(output), widen(golden)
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
    extended = scalar(golden.dtype).bits >= 64
    errors = np.abs(widen(output, extended=extended) - widen(golden, extended=extended))
    finite, special = np.flatnonzero(np.isfinite(errors)), np.flatnonzero(~np.isfinite(errors))
    if finite.size > _WORST_SHOWN:
        finite = finite[errors[finite] >= np.partition(errors[finite], -_WORST_SHOWN)[-_WORST_SHOWN]]
    largest = finite[np.argsort(-errors[finite], kind="stable")[:_WORST_SHOWN]]
    chosen = np.concatenate([largest, special[: max(2, _WORST_SHOWN - largest.size)]])
    return chosen, errors[chosen]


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
