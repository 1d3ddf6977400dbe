"""Tensors for a person to read: statistics, a slice, and an output beside its golden."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from goldenkit.core.dtypes import Array, label, leaves, scalar
from goldenkit.core.errors import InvalidValueError
from goldenkit.core.words import shape_text
from goldenkit.explain.regions import index_text
from goldenkit.report.console import Screen
from goldenkit.rules.assess import Assessment
from goldenkit.rules.values import value_text, widen

_PREVIEW = 16  # elements, where no slice is asked for
_PREVIEW_SIDE = 8


def print_statistics(screen: Screen, tensors: Mapping[str, Array]) -> None:
    rows = [["tensor", "dtype", "shape", "min", "max", "mean", "std", "zeros", "NaN", "Inf"]]
    for name, array in tensors.items():
        for field, leaf in leaves(array):
            title = f"{name}: {field}" if field else name
            rows.append([title, label(leaf.dtype), shape_text(leaf.shape), *_statistics(leaf.reshape(-1))])
    screen.table(rows, left=3)


def _statistics(values: Array) -> list[str]:
    """Of the finite values; of the modulus, for complex ones."""
    wide = widen(values, extended=scalar(values.dtype).bits >= 64)
    counts = [str(np.count_nonzero(mask)) for mask in (wide == 0, np.isnan(wide), np.isinf(wide))]
    values, wide = values[np.isfinite(wide)], wide[np.isfinite(wide)]
    if not values.size:
        return ["-"] * 4 + counts
    if scalar(values.dtype).kind == "complex":
        wide = np.abs(wide)
        values = wide.astype(np.float64)
    ends = [value_text(values[position, ...]) for position in (wide.argmin(), wide.argmax())]
    return [*ends, f"{wide.mean():.5g}", f"{wide.std():.5g}", *counts]


def print_values(screen: Screen, array: Array, key: tuple[Any, ...] | None) -> None:
    if key is None and array.ndim >= 2 and array.size:
        key = (*[0] * (array.ndim - 2), slice(_PREVIEW_SIDE), slice(_PREVIEW_SIDE))
    positions = _positions(array, key) if key else np.arange(min(array.size, _PREVIEW))
    flat = array.reshape(-1)
    if positions.ndim < 2 or not positions.size:
        rows = [["index", "value"]]
        rows += [[index_text(position, array.shape), _text(flat[position, ...])] for position in positions.flat]
    else:
        lines = positions.reshape(-1, positions.shape[-1])
        rows = [["row starts at", *[""] * lines.shape[1]]]
        rows += [[index_text(line[0], array.shape), *(_text(flat[at, ...]) for at in line)] for line in lines]
    screen.table(rows, left=1)
    _print_remainder(screen, positions.size, array.size)


def print_side_by_side(
    screen: Screen, output: Array, golden: Array, assessment: Assessment, key: tuple[Any, ...] | None
) -> None:
    """Without a slice, shows the elements around the first wrong one."""
    wrong, compared = assessment.wrong_mask.reshape(-1), assessment.compared.reshape(-1)
    first = max(0, int(wrong.argmax()) - _PREVIEW // 4) if wrong.size else 0
    positions = _positions(golden, key) if key else np.arange(first, min(golden.size, first + _PREVIEW))
    sides = output.reshape(-1), golden.reshape(-1)
    rows = [["index", "output", "golden", ""]]
    for position in positions.flat:
        mark = "<- wrong" if wrong[position] else "" if compared[position] else "not compared"
        rows.append([index_text(position, golden.shape), *(_text(side[position, ...]) for side in sides), mark])
    screen.table(rows, left=1)
    _print_remainder(screen, positions.size, golden.size)


def _positions(array: Array, key: tuple[Any, ...]) -> Array:
    try:
        return np.asarray(np.arange(array.size).reshape(array.shape)[key])
    except (IndexError, ValueError) as error:
        raise InvalidValueError(f"the slice does not fit shape {shape_text(array.shape)}: {error}.") from None


def _text(element: Array) -> str:
    if not element.dtype.names:
        return value_text(element)
    fields = ((field, leaf.reshape(-1)) for field, leaf in leaves(element))
    return " ".join(f"{field}={','.join(value_text(leaf[i, ...]) for i in range(leaf.size))}" for field, leaf in fields)


def _print_remainder(screen: Screen, shown: int, total: int) -> None:
    if shown < total:
        screen.line((f"{shown} of {total} elements; choose others with --slice, as in --slice 2:4,-8:", "dim"))
