"""What a worker does for `probe`. No data reaches a disk."""

import math
import time

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from goldenkit.backends.conditions import Conditions
from goldenkit.core.dtypes import scalar
from goldenkit.core.results import CaseResult, Status
from goldenkit.goldens.generate import DEFAULT_SEED
from goldenkit.goldens.limits import quietly
from goldenkit.probe.fields import Field, fields_to_vary
from goldenkit.probe.padding import unused_parts
from goldenkit.probe.values import ValueChange, changes_for, edits_as_class
from goldenkit.probe.variation import OwnError, SetUp, Variation
from goldenkit.probe.waivers import Waivers
from goldenkit.rules.auto import PAIRS
from goldenkit.rules.values import root_mean_square, steps_apart, widen
from goldenkit.run.result import held_only_to_itself
from goldenkit.run.rig import Rig
from goldenkit.run.tasks import judge_and_explain, judge_quickly, remaking_snapshots, rig_for
from goldenkit.run.trial import Trial
from goldenkit.search.literal import suite_line
from goldenkit.workers.messages import Assignment, Done

_SIZEABLE = 512  # elements


class Survey(Struct, frozen=True):
    """What there is to vary about a case that passes."""

    waivers: Waivers
    fields: list[Field]
    changes: list[ValueChange]
    elements: dict[str, int]  # the alignment of each buffer's elements, in bytes
    blocks: set[int]  # the lengths and sizes of its blocks
    errors: dict[str, OwnError]  # by output
    size: int  # of all its buffers, in bytes


class OwnData(Struct, frozen=True):
    """Sets the case itself up, on the inputs that `run` draws. Only a snapshot takes its files."""

    seed: int

    def __call__(self, given: Assignment) -> Rig:
        tensors = given.case.reference(given.case.draw_inputs(self.seed))
        return rig_for(replace(given, set_up=None), None if tensors.snapshots else tensors)


def survey_case(given: Assignment) -> Done:
    """Judges the case as `run` does. If it passes, it answers with a Survey."""
    return remaking_snapshots(_survey, given)


def _survey(given: Assignment) -> Done:
    case, rig, kept = given.case, rig_for(given), list[Trial]()
    waivers, fields = Waivers.of(case), fields_to_vary(case)
    done = judge_and_explain(given, rig, keep=kept.append)
    if done.result.status is not Status.PASS:
        return done
    notes = (*done.result.notes, *map(held_only_to_itself, sorted(rig.tensors.snapshots)))
    done = replace(done, result=replace(done.result, notes=notes))
    errors = {}
    for name, assessment in kept[0].assessments.items():
        part = assessment.parts[0]
        if part.field or not scalar(part.golden.dtype).eps or not part.compared.any():
            continue
        finite = part.compared & np.isfinite(part.golden) & np.isfinite(part.output)
        output, golden = part.output[finite], part.golden[finite]
        typical = root_mean_square(golden)
        largest = float(abs(widen(output) - widen(golden)).max() / typical) if typical else 0.0
        telling = golden.itemsize == 2 and golden.size >= _SIZEABLE and part.rule.name in ("default", *PAIRS)
        errors[name] = OwnError(
            float(typical), largest, float((steps_apart(output, golden) == 1).mean()) if telling else None
        )
    arrays = {
        name: array for name, array in rig.tensors.arrays.items() if array.size and name not in rig.tensors.in_place
    }
    elements = {name: array.itemsize & -array.itemsize for name, array in arrays.items()}
    changes = changes_for({name: (array.dtype, array.shape) for name, array in rig.tensors.inputs.items()})
    blocks = {length for block in rig.blocks for length in (*block, math.prod(block)) if length > 1}
    return replace(done, answer=Survey(waivers, fields, changes, elements, blocks, errors, rig.tensors.nbytes))


class Try(Struct, frozen=True):
    """Judges a variation. It answers whether that passed only by the second opinion of `auto`."""

    only: Conditions | None = None  # one launch in place of the usual three

    def __call__(self, given: Assignment) -> Done:
        rig, only = rig_for(given), self.only
        done = judge_quickly(rig, lambda launches: launches.make_only(only) if only else launches.make_round())
        return replace(done, answer=rig.second_opinion is None)


class FindPadding(Struct, frozen=True):
    """Answers with the edits that fill the unused elements of an input."""

    set_up: SetUp
    name: str

    def __call__(self, given: Assignment) -> Done:
        tensors = self.set_up.tensors(given)
        with quietly():
            deadline = time.monotonic() + given.options.timeout
            edits = unused_parts(given.case, tensors, self.name, deadline) if self.name in tensors.inputs else []
        return Done(CaseResult(given.case.id, Status.PASS), answer=tuple(edits))


class WriteDown(Struct, frozen=True):
    """Answers with the lines that add a variation to its suite."""

    variation: Variation

    def __call__(self, given: Assignment) -> Done:
        case, edits = self.variation(given.case), self.variation.edits
        subclass = f"{type(case.operation).__name__}_{case.name.rpartition('_')[2]}" if edits else ""
        lines = edits_as_class(edits, subclass, case, case.draw_inputs(DEFAULT_SEED).stridings) if edits else []
        return Done(CaseResult(case.id, Status.PASS), answer=(*lines, suite_line(case, given.case, subclass)))
