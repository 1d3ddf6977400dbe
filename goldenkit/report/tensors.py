"""Tensors for a person to read: statistics, a slice, and an output beside its golden."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from goldenkit.comparison.explain.regions import index_text
from goldenkit.comparison.rules.values import value_text, widen
from goldenkit.core.dtypes import Array, label, leaves, scalar
from goldenkit.core.errors import InvalidValueError
from goldenkit.core.words import shape_text
from goldenkit.report.console import Screen
from goldenkit.tools.diff.blocks import Operands, Source
from goldenkit.tools.diff.streaming import element_marks

_PREVIEW = 16  # elements, where no slice is asked for
_PREVIEW_SIDE = 8
_PIECE_BYTES = 1 << 20


def print_statistics(screen: Screen, tensors: Mapping[str, Source]) -> None:
    rows = [["tensor", "dtype", "shape", "min", "max", "mean", "std", "zeros", "NaN", "Inf"]]
    for name, tensor in tensors.items():
        fields = {field: (leaf, _Statistics()) for field, leaf in leaves(np.zeros((), tensor.dtype))}
        size, step = math.prod(tensor.shape), max(2, _PIECE_BYTES // tensor.dtype.itemsize)
        with tensor.open() as read:
            for start in range(0, size, step):
                for field, leaf in leaves(read(start, min(step, size - start))):
                    fields[field][1].add(leaf.reshape(-1))
        for field, (leaf, statistics) in fields.items():
            form = label(leaf.dtype), shape_text(tensor.shape + leaf.shape)
            rows.append([f"{name}: {field}" if field else name, *form, *statistics.cells()])
    screen.table(rows, left=3)


class _Statistics:
    """Sums up the finite values of a tensor, piece by piece. Of complex ones it takes the modulus."""

    def __init__(self) -> None:
        self._special = np.zeros(3, np.int64)  # zeros, NaNs and infinities
        self._ends: list[tuple[Any, str]] = []  # each piece's smallest and largest value, with its text
        self._moments: list[tuple[int, Any, Any]] = []  # each piece's size, mean and variance

    def add(self, values: Array) -> None:
        wide = widen(values, extended=scalar(values.dtype).bits >= 64)
        self._special += [np.count_nonzero(mask) for mask in (wide == 0, np.isnan(wide), np.isinf(wide))]
        values, wide = values[np.isfinite(wide)], wide[np.isfinite(wide)]
        if scalar(values.dtype).kind == "complex":
            wide = np.abs(wide)
            values = wide.astype(np.float64)
        if values.size:
            self._ends += [(wide[at], value_text(values[at, ...])) for at in (wide.argmin(), wide.argmax())]
            self._moments.append((values.size, wide.mean(), wide.var()))

    def cells(self) -> list[str]:
        if not self._moments:
            return ["-"] * 4 + [*map(str, self._special)]
        sizes, means, variances = np.array(self._moments, np.longdouble).T
        mean = np.average(means, weights=sizes)
        deviation = np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
        return [min(self._ends)[1], max(self._ends)[1], f"{mean:.5g}", f"{deviation:.5g}", *map(str, self._special)]


def print_values(screen: Screen, tensor: Source, key: tuple[Any, ...] | None) -> None:
    shape, size = tensor.shape, math.prod(tensor.shape)
    if key is None and len(shape) >= 2 and size:
        key = (*[0] * (len(shape) - 2), slice(_PREVIEW_SIDE), slice(_PREVIEW_SIDE))
    positions = _positions(shape, key) if key else np.arange(min(size, _PREVIEW))
    texts = _texts(tensor, positions)
    if positions.ndim < 2 or not positions.size:
        rows = [["index", "value"], *([index_text(at, shape), texts[at]] for at in positions.flat)]
    else:
        lines = positions.reshape(-1, positions.shape[-1])
        rows = [["row starts at", *[""] * lines.shape[1]]]
        rows += [[index_text(line[0], shape), *(texts[at] for at in line)] for line in lines]
    screen.table(rows, left=1)
    _print_remainder(screen, positions.size, size)


def print_side_by_side(screen: Screen, operands: Operands, key: tuple[Any, ...] | None) -> None:
    """Without a slice, it shows the elements around the first wrong one."""
    shape, size = operands.golden.shape, math.prod(operands.golden.shape)
    if key:
        positions = _positions(shape, key)
    else:
        found = (start + int(wrong.argmax()) for start, wrong, _ in element_marks(operands) if wrong.any())
        first = max(0, next(found, 0) - _PREVIEW // 4)
        positions = np.arange(first, min(size, first + _PREVIEW))
    marks = {}
    for start, wrong, compared in element_marks(operands):
        for at in positions[(start <= positions) & (positions < start + wrong.size)]:
            marks[at] = "<- wrong" if wrong[at - start] else "" if compared[at - start] else "not compared"
        if len(marks) == positions.size:
            break
    output, golden = _texts(operands.output, positions), _texts(operands.golden, positions)
    rows = [[index_text(at, shape), output[at], golden[at], marks[at]] for at in positions.flat]
    screen.table([["index", "output", "golden", ""], *rows], left=1)
    _print_remainder(screen, positions.size, size)


def _positions(shape: tuple[int, ...], key: tuple[Any, ...]) -> Array:
    """Returns the flat positions that a slice picks, in its shape, without an array as large as the tensor."""
    try:
        np.broadcast_to(False, shape)[key]
    except (IndexError, ValueError) as error:
        raise InvalidValueError(f"the slice does not fit shape {shape_text(shape)}: {error}.") from None
    at = key.index(...) if ... in key else len(key)
    rest = key[at + 1 :]
    positions = np.zeros((), np.int64)
    for length, item in zip(shape, (*key[:at], *[slice(None)] * (len(shape) - at - len(rest)), *rest), strict=True):
        positions = np.asarray(np.add.outer(positions * length, np.array(range(length)[item], np.int64)))
    return positions


def _texts(tensor: Source, positions: Array) -> dict[Any, str]:
    with tensor.open() as read:
        return {at: _text(read(at, 1)[0, ...]) for at in sorted(map(int, positions.flat))}


def _text(element: Array) -> str:
    if not element.dtype.names:
        return value_text(element)
    fields = ((field, leaf.reshape(-1)) for field, leaf in leaves(element))
    return " ".join(f"{field}={','.join(value_text(leaf[i, ...]) for i in range(leaf.size))}" for field, leaf in fields)


def _print_remainder(screen: Screen, shown: int, total: int) -> None:
    if shown < total:
        screen.line((f"{shown} of {total} elements; choose others with --slice, as in --slice 2:4,-8:", "dim"))
