"""Tells atomics that round differently in each order from a race."""

import math
import re

import numpy as np

from goldenkit.check.execution import Execution
from goldenkit.check.runner import Runner
from goldenkit.comparison.rules.values import finite_part, same_bits, widen
from goldenkit.core.dtypes import leaves, scalar
from goldenkit.device.clues import ClueKind

_ATOMIC = re.compile(r"atomic_?(add|sub|cas)|fetch_(add|sub)|\b(atom|red)\.\S*(add|cas)", re.IGNORECASE)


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
