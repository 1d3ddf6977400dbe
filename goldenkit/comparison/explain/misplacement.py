"""Recognises right values in the wrong places."""

import math

import numpy as np

from goldenkit.comparison.explain.evidence import Evidence
from goldenkit.comparison.rules.values import finite_part, widen
from goldenkit.core.dtypes import Array
from goldenkit.core.words import counted

_FURTHEST_SHIFT = 8192
_NEEDED_BITS = 24


def transposed(evidence: Evidence) -> str | None:
    if len(evidence.shape) < 2 or not evidence.plentiful:
        return None
    height, width = evidence.shape[-2:]
    # A matrix that is not square can be transposed from its own shape or into it.
    for rows, columns in ((height, width), (width, height)):

        def predict(positions: Array, rows: int = rows, columns: int = columns) -> Array:
            inner = positions % (rows * columns)
            return np.asarray(evidence.golden[positions - inner + inner % rows * columns + inner // rows])

        if evidence.holds(predict, evidence.everywhere):
            return "the golden transposed" + (" in its last two axes" if len(evidence.shape) > 2 else "")
    return None


def shifted(evidence: Evidence) -> str | None:
    shape = evidence.shape
    if not evidence.plentiful or evidence.surprise(evidence.wrong) < _NEEDED_BITS:
        return None
    axes = [(axis, math.prod(shape[axis + 1 :]), shape[axis]) for axis in range(len(shape))] if len(shape) > 1 else []
    span = _bounding_box(evidence)
    found: list[tuple[int, int, int | None, int]] = []
    for axis, stride, length in [*axes, (None, 1, evidence.golden.size)]:
        for shift in _likely_shifts(evidence, stride, length):
            explained = _explained_by_shift(evidence, span, stride, length, shift)
            if explained:
                found.append((-explained, len(found), axis, shift))
                break
    if not found:
        return None
    *_, axis, shift = min(found)
    source = f"i {'-' if shift > 0 else '+'} {abs(shift)}"
    if axis is None:
        return f"the golden shifted by {counted(abs(shift), 'element')}: output[i] is golden[{source}]"
    noun = {len(shape) - 1: "column", len(shape) - 2: "row"}.get(axis, "place")
    before = ":, " * axis
    return f"the golden shifted by {counted(abs(shift), noun)}: output[{before}i] is golden[{before}{source}]"


def _bounding_box(evidence: Evidence) -> Array:
    """The compared positions that lie between wrong ones, both flat and along every axis."""
    inside = np.zeros(evidence.shape, bool)
    inside[tuple(slice(axis.min(), axis.max() + 1) for axis in np.unravel_index(evidence.wrong, evidence.shape))] = True
    positions = np.flatnonzero(inside.reshape(-1) & evidence.compared)
    return np.compress((positions >= evidence.wrong[0]) & (positions <= evidence.wrong[-1]), positions)


def _sources(positions: Array, stride: int, length: int, shift: int | Array) -> tuple[Array, Array]:
    """Where a rotation along one axis takes each element from, and whether that wraps around."""
    along = positions // stride % length
    moved = (along - shift) % length
    return positions + (moved - along) * stride, moved != along - shift


def _likely_shifts(evidence: Evidence, stride: int, length: int) -> list[int]:
    sizes = np.arange(1, min(length // 2, _FURTHEST_SHIFT) + 1)
    shifts = np.stack([sizes, -sizes], axis=1).reshape(-1)
    votes = np.zeros(shifts.size, int)
    # The two ends first: they rule out most shifts, and few wrap around at both.
    ends, unseen = evidence.sample[[0, -1]], evidence.sample.size
    for positions in (ends, *np.array_split(evidence.sample[1:-1], 3)):
        sources, wraps = _sources(positions[:, None], stride, length, shifts)
        got = np.repeat(evidence.output[positions], shifts.size)
        fits = evidence.near(got, evidence.golden[sources.ravel()]).reshape(sources.shape)
        votes, unseen = votes + fits.sum(axis=0), unseen - positions.size
        alive = (fits | wraps).all(axis=0) & (votes + unseen >= evidence.sample.size // 3)
        shifts, votes = shifts[alive], votes[alive]
        if not shifts.size:
            break
    return [int(shift) for shift in shifts[np.argsort(-votes, kind="stable")[:4]]]


def _explained_by_shift(evidence: Evidence, span: Array, stride: int, length: int, shift: int) -> int:
    """How many elements it accounts for, or 0 if any contradicts it. Those shifted in may hold anything."""
    sources, wraps = _sources(span, stride, length, shift)
    fits = evidence.fits(lambda _: evidence.golden[sources], span)
    if not fits[wraps].all():
        fits &= ~wraps
    explained = span[fits & evidence.is_wrong[span]]
    if not (fits | wraps).all() or explained.size * 2 < evidence.wrong.size:
        return 0
    # One repeated value, such as zeros, matches some stretch of a sparse golden by chance.
    varied = np.unique(widen(evidence.output[span[fits]])).size > 1
    # The further the shift, the more were tried.
    convincing = evidence.surprise(explained) >= _NEEDED_BITS + math.log2(abs(shift))
    return int(np.count_nonzero(fits)) if varied and convincing else 0


def lines_permuted(evidence: Evidence) -> str | None:
    if len(evidence.shape) < 2 or min(evidence.shape[-1], evidence.golden.size // evidence.shape[-1]) < 2:
        return None
    if not evidence.plentiful or evidence.surprise(evidence.wrong) < _NEEDED_BITS:
        return None
    grid = np.arange(evidence.golden.size).reshape(-1, evidence.shape[-1])
    for noun, lines in (("row", grid), ("column", grid.T)):
        moved = np.flatnonzero(evidence.is_wrong[lines].any(axis=1))
        lines = lines[moved]
        lines = lines[:, evidence.compared[lines].all(axis=0)]
        if moved.size < 2 or lines.shape[1] < 2 or np.count_nonzero(evidence.is_wrong[lines]) < evidence.wrong.size:
            continue
        source = _pair_lines(evidence, lines)
        if evidence.fits(lambda _, taken=lines[source]: evidence.golden[taken.ravel()], lines.ravel()).all():  # type: ignore[misc]
            return f"the golden with its {noun}s permuted: {noun} {moved[0]} holds {noun} {moved[source[0]]}"
    return None


def _pair_lines(evidence: Evidence, lines: Array) -> Array:
    """For each output line the golden line that it most likely is, by sorting one projection of both."""
    weights = np.random.default_rng(0).uniform(1, 2, lines.shape[1]) / lines.shape[1]
    with np.errstate(all="ignore"):
        got, wanted = (
            np.argsort((finite_part(widen(values[lines])) * weights).sum(axis=1), kind="stable")
            for values in (evidence.output, evidence.golden)
        )
    source = np.empty_like(wanted)
    source[got] = wanted
    return source


def reordered(evidence: Evidence) -> str | None:
    # Many values of a coarse type, or many of any type within a tolerance, sort alike whatever they are.
    got, wanted = (np.sort(widen(values[evidence.wrong])) for values in (evidence.output, evidence.golden))
    if evidence.plentiful and np.unique(wanted).size >= 4 and np.array_equal(got, wanted, equal_nan=True):
        return "the right values in another order"
    return None
