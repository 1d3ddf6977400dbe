"""Tells when rounding explains a failure: that of atomics in each order, or that of TF32."""

import math
import re

import numpy as np

from goldenkit.check.execution import Execution
from goldenkit.check.runner import Runner
from goldenkit.comparison.rules.values import finite_part, root_mean_square, same_bits, widen
from goldenkit.compile.emitted import EmittedSource
from goldenkit.core.dtypes import leaves, scalar
from goldenkit.core.words import listed
from goldenkit.device.clues import ClueKind

_ATOMIC = re.compile(r"atomic_?(add|sub|cas)|fetch_(add|sub)|\b(atom|red)\.\S*(add|cas)", re.IGNORECASE)
_MOST_FROM_TF32 = 2.0**-6  # of an element's size or the typical one: 16 of its steps, for a chain of products


def only_rounds_differently(runner: Runner, one: Execution, other: Execution) -> bool:
    """Tells whether the kernel adds atomically, was not seen to race, and gave floats that are close in both launches.

    Close is twice the square root of the coarsest float's step, relative to the case's largest value. That is about
    what a million additions lose in float32, or a few thousand in bfloat16.
    """
    if any(clue.kind in (ClueKind.MISSING_BARRIER, ClueKind.CONFLICT) for clue in (*one.clues, *other.clues)):
        return False
    if runner.sources and not any(_ATOMIC.search(text) for source in runner.sources for text in source.texts.values()):
        return False
    floats = [leaf for array in runner.tensors.arrays.values() for _, leaf in leaves(array) if scalar(leaf.dtype).eps]
    step = max((float(scalar(leaf.dtype).limits.eps) for leaf in floats), default=0.0)
    largest = max((float(np.abs(finite_part(widen(leaf))).max(initial=0)) for leaf in floats), default=0.0)
    parts = ((one.assessments[name].parts, other.assessments[name].parts) for name in runner.tensors.outputs)
    for ours, theirs in (pair for both in parts for pair in zip(*both, strict=True)):
        unlike = ours.compared & ~same_bits(ours.output, theirs.output)
        with np.errstate(all="ignore"):
            gap = np.abs(widen(ours.output[unlike]) - widen(theirs.output[unlike])).max(initial=0)
        if unlike.any() and not (scalar(ours.golden.dtype).inexact and gap <= 2 * math.sqrt(step) * largest):
            return False
    return True


def notes_on_tf32(runner: Runner, failed: Execution) -> list[str]:
    """Names the Triton kernels that use TF32, of which their source says nothing, if that may be all that is wrong."""
    emitted = (source for source in runner.sources if isinstance(source, EmittedSource))
    if not (kernels := dict.fromkeys(source.name for source in emitted if ".tf32.tf32" in source.ptx)):
        return []
    parts = [part for assessment in failed.assessments.values() for part in assessment.parts if not part.marks.ok]
    for part in parts:
        got, wanted = widen(part.output[part.marks.wrong]), widen(part.golden[part.marks.wrong])
        scale = np.maximum(abs(wanted), root_mean_square(part.picked(part.golden)))
        with np.errstate(all="ignore"):
            if not (scalar(part.golden.dtype).inexact and (abs(got - wanted) <= _MOST_FROM_TF32 * scale).all()):
                return []
    note = (
        f"TF32 could explain errors of this size. It has three digits, and tl.dot uses it for float32 in "
        f'{listed(kernels)}. Pass input_precision="ieee", or give the golden a `baseline` if TF32 is meant'
    )
    return [note] if parts else []
