"""Finds the elements that a kernel never writes, whatever the golden or the rule says about them."""

import numpy as np

from goldenkit.core.dtypes import Array, leaves
from goldenkit.rules.expect import Expect
from goldenkit.rules.values import same_bits
from goldenkit.run.trial import Trial


class Unwritten:
    """An element is unwritten when it comes back holding its poison in each launch, though the poison differs."""

    def __init__(self, outputs: dict[str, Expect], *, masked_too: bool = False) -> None:
        self._outputs, self._masked_too = outputs, masked_too
        self._poisons = 0
        self._wrong: set[str] = set()
        self._masks: dict[str, dict[str, Array]] = {}

    def add(self, trial: Trial) -> None:
        # No value passes for every poison, so a launch that was not cleared will show what this one left unwritten.
        if trial.cleared:
            return
        self._poisons += 1
        for name, expect in self._outputs.items():
            if expect.start is not None:
                continue
            assessment, masks = trial.assessments[name], self._masks.setdefault(name, {})
            if not assessment.ok:
                self._wrong.add(name)
            for part, (field, poison) in zip(assessment.parts, leaves(trial.before[name]), strict=True):
                suspects = masks.get(field, np.True_ if self._masked_too else part.compared)
                if suspects.any():
                    masks[field] = np.asarray(suspects & same_bits(part.output, poison))

    def of(self, name: str) -> dict[str, Array]:
        """Returns a mask of the unwritten elements for each field that has some. That takes two launches to tell."""
        # Values that may come in any order can land on each launch's poison by chance.
        by_chance = self._outputs[name].groups is not None and name not in self._wrong
        masks = {} if self._poisons < 2 or by_chance else self._masks.get(name, {})
        return {field: mask for field, mask in masks.items() if mask.any()}

    def __bool__(self) -> bool:
        return any(self.of(name) for name in self._outputs)
