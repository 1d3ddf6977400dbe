"""Finds the elements of an input on which the golden does not depend, such as the unused slots of a page."""

import itertools
import time
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from goldenkit.comparison.rules.expect import compared_mask, form
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import same_bits
from goldenkit.core.dtypes import Array, scalar
from goldenkit.core.errors import GoldenkitError
from goldenkit.suite.case import Case
from goldenkit.tools.probe.values import InputEdit

_SAMPLES = 192
_MOST_BOXES = 48
_LARGE = 30000.0

_Box: TypeAlias = tuple[slice, ...]


def unused_parts(case: Case, tensors: Tensors, name: str, deadline: float) -> list[InputEdit]:
    """Returns statements that put NaN there. It tests a sample of elements, and grows each unused one into a box."""
    array, rng = tensors.inputs[name], np.random.default_rng(0)
    large = min(_LARGE, float(scalar(array.dtype).limits.max))

    # The loser of a top-k is no padding. It shows where all floats are equal, since it can win there.
    level = {each: np.ones_like(values) if _is_float(values) else values for each, values in tensors.inputs.items()}
    settings = [tensors]
    with suppress(GoldenkitError):
        settings.append(case.reference(tensors.inputs.with_values(level)))

    def is_unused(box: _Box) -> bool:
        # A comparison takes NaN for a small value or a large one, so those are tried too.
        tests = [(tensors, np.nan), *itertools.product(settings, (large, -large))]
        return all(_gives_the_same(case, setting, name, box, value) for setting, value in tests)

    if not array.size or is_unused(()):
        return [(name, "x[...] = np.nan")] if array.size else []
    found, boxes = np.zeros(array.shape, bool), list[_Box]()
    for sample in range(_SAMPLES if array.ndim else 0):
        index = [int(rng.integers(length)) for length in array.shape]
        # Padding lies at the end of an axis, where it may be too thin to be hit by chance.
        for axis in range(array.ndim) if sample < 1 else [sample // 2 % array.ndim] * (sample % 2):
            index[axis] = array.shape[axis] - 1
        box = tuple(slice(at, at + 1) for at in index)
        if time.monotonic() > deadline or len(boxes) == _MOST_BOXES:
            break
        if found[box].all() or not is_unused(box):
            continue
        for axis in reversed(range(array.ndim)):
            wider = ((*box[:axis], span, *box[axis + 1 :]) for span in (slice(None), slice(index[axis], None)))
            box = next(filter(is_unused, wider), box)
        found[box] = True
        boxes.append(box)
    # Each box is unused by itself. The two halves of a tie for a maximum are not, together.
    if len(boxes) > 1 and not _gives_the_same(case, tensors, name, found, np.nan):
        del boxes[1:]
    return [(name, f"x[{', '.join(map(_written, box))}] = np.nan") for box in boxes]


def _is_float(array: Array) -> bool:
    return not array.dtype.names and scalar(array.dtype).inexact


def _written(span: slice) -> str:
    return str(span.start) if span.stop else f"{span.start or ''}:"


def _gives_the_same(case: Case, tensors: Tensors, name: str, where: _Box | Array, value: float) -> bool:
    array = tensors.inputs[name].copy()
    array[where] = value
    try:
        outputs = case.reference(tensors.inputs.with_values({name: array})).outputs
    except GoldenkitError:
        return False
    for output, old in tensors.outputs.items():
        if output not in outputs or form(outputs[output].array) != form(old.array):
            return False
        compared = compared_mask(old)
        if (compared != compared_mask(outputs[output])).any() or (
            compared & ~same_bits(old.array, outputs[output].array)
        ).any():
            return False
    return True
