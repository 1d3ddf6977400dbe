"""One launch of one case under given conditions, and all that can be said about it alone."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from goldenkit.backends.buffer import Allocation
from goldenkit.backends.conditions import Conditions
from goldenkit.backends.interface import Clue
from goldenkit.core.dtypes import Array
from goldenkit.core.results import Finding
from goldenkit.formats.codec import encode
from goldenkit.judge.output import Judgement, judge_output
from goldenkit.rules.assess import Assessment, assess
from goldenkit.rules.expect import changed
from goldenkit.rules.tensors import Tensors
from goldenkit.rules.values import same_bits


class Trial(Struct, dict=True):
    conditions: Conditions
    tensors: Tensors
    before: dict[str, Array]  # what each output held ahead of the launch
    clues: tuple[Clue, ...]
    used_scratch: bool
    on_device: dict[str, Allocation]  # the outputs, until they are downloaded
    cleared: dict[str, float] | None = None  # the tolerance that each output used, if all passed on the device
    invariants: tuple[Finding, ...] = ()
    misconduct: tuple[Finding, ...] = ()  # wrong whatever the outputs hold: overruns, changed inputs

    @cached_property
    def outputs(self) -> dict[str, Array]:
        likes = {name: expect.array for name, expect in self.tensors.outputs.items()}
        return {name: self.on_device.pop(name).read(like.dtype, like.shape) for name, like in likes.items()}

    @cached_property
    def judgements(self) -> dict[str, Judgement]:
        inputs = self.tensors.inputs.copy
        return {
            name: judge_output(name, self.outputs[name], expect, inputs, self.before[name])
            for name, expect in self.tensors.outputs.items()
        }

    @property
    def assessments(self) -> dict[str, Assessment]:
        return {name: judgement.assessment for name, judgement in self.judgements.items()}

    def output_bytes(self, name: str) -> Array | Iterator[Array]:
        allocation = self.on_device.get(name)
        return allocation.pieces() if allocation and not allocation.striding else encode(self.outputs[name])

    @property
    def right(self) -> bool:
        """Whether the values that the kernel is meant to produce are right, whatever else it did."""
        if self.cleared:
            return True
        parts = (part for assessment in self.assessments.values() for part in assessment.parts)
        return not self.invariants and all(part.marks.ok for part in parts)

    @property
    def ok(self) -> bool:
        if self.misconduct or not self.right:
            return False
        return bool(self.cleared) or all(assessment.ok for assessment in self.assessments.values())

    def differs_from(self, other: "Trial", ignored: Callable[[str], Mapping[str, Array]] | None = None) -> bool:
        """Tells whether their results differ by more than the rules allow. `ignored` gives an output's masks."""
        for name, expect in self.tensors.outputs.items():
            where = np.array(self.assessments[name].compared)
            for mask in ignored(name).values() if ignored else ():
                where &= ~mask.any(axis=tuple(range(where.ndim, mask.ndim)))
            where &= ~same_bits(self.outputs[name], other.outputs[name])
            if where.any():
                against = changed(expect, array=self.outputs[name], where=where, untouched=None, start=None)
                if not assess(other.outputs[name], against).ok:
                    return True
        return self.right != other.right and not ignored
