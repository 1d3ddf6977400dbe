"""Tells atomics that round differently in each order from a race."""

import math
import re

import numpy as np

from goldenkit.core.dtypes import leaves, scalar
from goldenkit.rules.values import finite_part, same_bits, widen
from goldenkit.run.rig import Rig
from goldenkit.run.trial import Trial

_ATOMIC = re.compile(r"atomic_?(add|sub|cas)|fetch_(add|sub)|\b(atom|red)\.\S*(add|cas)", re.IGNORECASE)


def only_rounds_differently(rig: Rig, one: Trial, other: Trial) -> bool:
    """Tells whether the kernel adds atomically, was not seen to race, and gave floats that are close in both launches.

    Close is twice the square root of the coarsest float's step, relative to the case's largest value. That is about
    what a million additions lose in float32, or a few thousand in bfloat16.
    """
    if any(clue.kind in ("missing-barrier", "conflict") for clue in (*one.clues, *other.clues)):
        return False
    if rig.sources and not any(_ATOMIC.search(text) for source in rig.sources for text in source.texts.values()):
        return False
    floats = [leaf for array in rig.tensors.arrays.values() for _, leaf in leaves(array) if scalar(leaf.dtype).eps]
    step = max((float(scalar(leaf.dtype).limits.eps) for leaf in floats), default=0.0)
    largest = max((float(np.abs(finite_part(widen(leaf))).max(initial=0)) for leaf in floats), default=0.0)
    parts = ((one.assessments[name].parts, other.assessments[name].parts) for name in rig.tensors.outputs)
    for ours, theirs in (pair for both in parts for pair in zip(*both, strict=True)):
        unlike = ours.compared & ~same_bits(ours.output, theirs.output)
        with np.errstate(all="ignore"):
            gap = np.abs(widen(ours.output[unlike]) - widen(theirs.output[unlike])).max(initial=0)
        if unlike.any() and not (scalar(ours.golden.dtype).inexact and gap <= 2 * math.sqrt(step) * largest):
            return False
    return True
