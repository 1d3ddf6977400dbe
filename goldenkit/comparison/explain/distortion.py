"""Recognises values that are in the right places but changed in one way."""

from collections.abc import Iterator

import numpy as np

from goldenkit.comparison.explain.evidence import Evidence
from goldenkit.comparison.rules.values import steps_apart, widen
from goldenkit.core.dtypes import TABLE, Array

_NARROW_TYPES = ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16", "float32")


def all_zeros(evidence: Evidence) -> str | None:
    if evidence.wrong.size < 2 or widen(evidence.output[evidence.wrong]).any():
        return None
    if not widen(evidence.output[evidence.everywhere]).any():
        return "all zeros"
    return "all zeros where it is wrong" if evidence.plentiful else None


def sign_flipped(evidence: Evidence) -> str | None:
    if evidence.type.kind in ("uint", "bool") or not evidence.plentiful:
        return None
    # A NaN that stays NaN shows nothing.
    if np.isnan(widen(evidence.golden[evidence.wrong])).any():
        return None

    def predict(positions: Array) -> Array:
        golden = evidence.golden[positions]
        return evidence.cast(-widen(golden)) if evidence.type.inexact else np.negative(golden)

    return "the golden with its sign flipped" if evidence.holds(predict, evidence.wrong) else None


def scaled(evidence: Evidence) -> str | None:
    if not evidence.plentiful or evidence.type.kind == "bool":
        return None
    got, wanted = widen(evidence.output[evidence.wrong]), widen(evidence.golden[evidence.wrong])
    usable = np.isfinite(got) & np.isfinite(wanted) & (wanted != 0)
    got, wanted = got[usable], wanted[usable]
    # Rounding makes one value of many scaled ones, so a constant such as poison would fit some small factor.
    if min(np.unique(np.abs(wanted)).size, np.unique(got).size) < 3:
        return None
    with np.errstate(all="ignore"):
        large = np.abs(wanted) >= np.median(np.abs(wanted))
        ratio = float(np.median((got[large] / wanted[large]).real))
        # Over a narrow range of values, a constant added looks like a factor.
        if (
            not np.isfinite(ratio)
            or np.abs(got - wanted - np.mean(got - wanted)).max() <= np.abs(got - ratio * wanted).max()
        ):
            return None
    # The shortest that fits, unless the ratio is itself short: 0.12 fits a coarse type that was scaled by 0.125.
    shortened = [float(f"{ratio:.{digits}g}") for digits in range(1, 10)]
    for factor in dict.fromkeys(([ratio] if ratio in shortened[:4] else []) + shortened):
        if factor not in (0, 1) and any(_scale_holds(evidence, factor, rounding) for rounding in _roundings(evidence)):
            return f"the golden scaled by {factor:.9g}"
    return None


def _roundings(evidence: Evidence) -> tuple[np.ufunc, ...]:
    return (np.positive,) if evidence.type.inexact else (np.trunc, np.rint, np.floor)


def _scale_holds(evidence: Evidence, factor: float, rounding: np.ufunc) -> bool:
    def predict(positions: Array) -> Array:
        with np.errstate(all="ignore"):
            return evidence.cast(rounding(widen(evidence.golden[positions]) * factor))

    return evidence.holds(predict, evidence.wrong)


def narrowed(evidence: Evidence) -> str | None:
    """Every value is one of a narrower type, and is the golden rounded to that type."""
    if not evidence.plentiful or evidence.type.kind in ("complex", "bool"):
        return None
    for name, digits, lowest_exponent in _narrower_formats(evidence):
        for rounding, words in ((np.rint, "rounded to"), (np.trunc, "truncated (rounded toward zero) to")):
            if all(
                _rounds_to(evidence, positions, digits, lowest_exponent, rounding)
                for positions in (evidence.sample, evidence.everywhere)
            ):
                return f"the golden {words} {name}"
    return None


def _narrower_formats(evidence: Evidence) -> Iterator[tuple[str, int, int]]:
    """Name, significand digits and the exponent of the smallest step."""
    for name in _NARROW_TYPES:
        if name != evidence.type.name and TABLE[name].bits <= evidence.type.bits:
            info = TABLE[name].limits
            yield name, int(info.nmant) + 1, int(info.minexp) - int(info.nmant)
    if evidence.type.kind == "float":
        if evidence.type.bits >= 32:
            yield "tf32", 11, -136
        yield "whole numbers", 64, 0


def _rounds_to(evidence: Evidence, positions: Array, digits: int, lowest_exponent: int, rounding: np.ufunc) -> bool:
    def rounded(values: Array) -> Array:
        exponent = np.maximum(np.frexp(values)[1] - digits, lowest_exponent)
        return np.asarray(np.ldexp(rounding(np.ldexp(values, -exponent)), exponent))

    got, wanted = (widen(side[positions], extended=True) for side in (evidence.output, evidence.golden))
    with np.errstate(all="ignore"):
        fits = (got == rounded(wanted)) | (np.isnan(got) & np.isnan(wanted))
        # The kernel's own rounding errors push a few values across a boundary of the narrow type.
        slack = np.abs(wanted) * evidence.type.eps
        borderline = (got == rounded(got)) & (got >= rounded(wanted - slack)) & (got <= rounded(wanted + slack))
    return bool((fits | borderline).all() and np.count_nonzero(fits) >= 0.9 * positions.size)


def truncated(evidence: Evidence) -> str | None:
    if evidence.type.kind != "float" or evidence.wrong.size < 24:
        return None
    got, wanted = evidence.output[evidence.wrong], evidence.golden[evidence.wrong]
    if (steps_apart(got, wanted) == 1).all() and (np.abs(widen(got)) < np.abs(widen(wanted))).all():
        return "one step nearer to zero wherever it is wrong, as a truncating cast would leave it"
    return None
