"""Says what a wrong output looks like. A story is told only when the data bears it out."""

from collections.abc import Mapping

import numpy as np

from goldenkit.comparison.explain import distortion, misplacement
from goldenkit.comparison.explain.evidence import Evidence
from goldenkit.comparison.rules.assess import Part
from goldenkit.comparison.rules.values import widen
from goldenkit.core.dtypes import Array, scalar

# The first that holds is told, so the more specific story stands before the one that includes it.
_STORIES = (
    distortion.all_zeros,
    distortion.sign_flipped,
    misplacement.transposed,
    misplacement.shifted,
    misplacement.lines_permuted,
    distortion.narrowed,
    distortion.truncated,
    distortion.scaled,
    misplacement.reordered,
)


def stories(part: Part, wrong: Array, sources: Mapping[str, Array]) -> list[str]:
    """`sources` are arrays that the output may be a copy of, by what to call them: "input src0"."""
    evidence = Evidence(part, wrong)
    copied = next(filter(None, (_copy_of(evidence, name, values) for name, values in sources.items())), None)
    derived = next(filter(None, (story(evidence) for story in _STORIES)), None)
    return [story for story in (derived, copied) if story]


def _copy_of(evidence: Evidence, name: str, source: Array) -> str | None:
    if source.dtype.names or source.size != evidence.output.size:
        return None
    if source.dtype != evidence.output.dtype and {scalar(source.dtype).kind, evidence.type.kind} != {"float"}:
        return None
    values = source.reshape(-1)
    if source.dtype != evidence.output.dtype:
        values = evidence.cast(widen(values))

    def equal(positions: Array) -> bool:
        got, copy = (widen(side[positions], extended=True) for side in (evidence.output, values))
        return bool(np.array_equal(got, copy, equal_nan=True) and got.any())

    if not equal(evidence.sample) or not equal(evidence.wrong):
        return None
    if evidence.wrong.size >= 2 and equal(evidence.everywhere):
        return f"equal to {name}"
    return f"equal to {name} where it is wrong" if evidence.plentiful and evidence.type.kind != "bool" else None
