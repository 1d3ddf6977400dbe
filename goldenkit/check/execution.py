"""One execution of some work under given conditions, and what several show of the elements that it never writes."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from goldenkit.comparison.judge import Judgement, judge_output
from goldenkit.comparison.rules.assess import Assessment, assess
from goldenkit.comparison.rules.expect import Expect, changed
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import same_bits
from goldenkit.core.codec import encode
from goldenkit.core.dtypes import Array, leaves
from goldenkit.core.results import Finding
from goldenkit.device.buffer import Allocation
from goldenkit.device.clues import Clue
from goldenkit.device.conditions import Conditions


class Execution(Struct, dict=True):
    conditions: Conditions
    tensors: Tensors
    before: dict[str, Array]  # what each output held ahead of the launch
    clues: tuple[Clue, ...]
    used_scratch: bool
    on_device: dict[str, Allocation]  # the outputs, until they are downloaded
    cleared: dict[str, float] | None = None  # the tolerance that each output used, if all passed on the device
    invariants: tuple[Finding, ...] = ()
    faults: tuple[Finding, ...] = ()  # wrong whatever the outputs hold: overruns, changed inputs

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
        if self.faults or not self.right:
            return False
        return bool(self.cleared) or all(assessment.ok for assessment in self.assessments.values())

    def differs_from(self, other: "Execution", ignored: Callable[[str], Mapping[str, Array]] | None = None) -> bool:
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


class Unwritten:
    """An element is unwritten when it comes back holding its poison in each launch, though the poison differs."""

    def __init__(self, outputs: dict[str, Expect], *, masked_too: bool = False) -> None:
        self._outputs, self._masked_too = outputs, masked_too
        self._poisons = 0
        self._wrong: set[str] = set()
        self._masks: dict[str, dict[str, Array]] = {}

    def add(self, execution: Execution) -> None:
        # No value passes for every poison, so a launch that was not cleared will show what this one left unwritten.
        if execution.cleared:
            return
        self._poisons += 1
        for name, expect in self._outputs.items():
            if expect.start is not None:
                continue
            assessment, masks = execution.assessments[name], self._masks.setdefault(name, {})
            if not assessment.ok:
                self._wrong.add(name)
            for part, (field, poison) in zip(assessment.parts, leaves(execution.before[name]), strict=True):
                suspects = masks.get(field, np.True_ if self._masked_too else part.compared)
                if suspects.any():
                    masks[field] = np.asarray(suspects & same_bits(part.output, poison))

    def of(self, name: str) -> dict[str, Array]:
        """Returns a mask of the unwritten elements for each field that has some. That takes two launches to tell."""
        # Values that may come in any order can land on each launch's poison by chance.
        by_chance = self._outputs[name].groups is not None and name not in self._wrong
        masks = {} if self._poisons < 2 or by_chance else self._masks.get(name, {})
        return {field: mask for field, mask in masks.items() if mask.any()}

    @property
    def has_suspects(self) -> bool:
        """Whether some element has held its poison in each launch so far."""
        return any(mask.any() for masks in self._masks.values() for mask in masks.values())

    def __bool__(self) -> bool:
        return any(self.of(name) for name in self._outputs)
