"""What a worker does for `probe`. No data reaches a disk."""

import math
import time
from typing import cast

import numpy as np
from msgspec import Struct

from goldenkit.check.execution import Execution
from goldenkit.check.runner import Runner
from goldenkit.check.verdict import held_only_to_itself
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.values import root_mean_square, steps_apart, widen
from goldenkit.core.dtypes import scalar
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.device.conditions import Conditions
from goldenkit.suite.goldens.generate import DEFAULT_SEED
from goldenkit.suite.goldens.limits import quietly
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import judge_and_explain, judge_quickly, remaking_snapshots, runner_for
from goldenkit.tools.probe.fields import Field, fields_to_vary
from goldenkit.tools.probe.padding import unused_parts
from goldenkit.tools.probe.values import ValueChange, changes_for, edits_as_class
from goldenkit.tools.probe.variation import OwnError, SetUp, Variation
from goldenkit.tools.probe.waivers import Waivers
from goldenkit.tools.search.literal import suite_line
from goldenkit.workers.messages import Done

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

    def __call__(self, given: TaskContext) -> Runner:
        tensors = given.case.reference(given.case.draw_inputs(self.seed))
        return runner_for(replace(given, set_up=None), None if tensors.snapshots else tensors)


def survey_case(given: TaskContext) -> Done:
    """Judges the case as `run` does. If it passes, it answers with a Survey."""
    return remaking_snapshots(_survey, given)


def _survey(given: TaskContext) -> Done:
    case, runner, kept = given.case, runner_for(given), list[Execution]()
    waivers, fields = Waivers.of(case), fields_to_vary(case)
    done = judge_and_explain(given, runner, keep=kept.append)
    if done.result.status is not Status.PASS:
        return done
    notes = (*done.result.notes, *map(held_only_to_itself, sorted(runner.tensors.snapshots)))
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
        name: array
        for name, array in runner.tensors.arrays.items()
        if array.size and name not in runner.tensors.in_place
    }
    elements = {name: array.itemsize & -array.itemsize for name, array in arrays.items()}
    changes = changes_for({name: (array.dtype, array.shape) for name, array in runner.tensors.inputs.items()})
    blocks = {length for block in runner.blocks for length in (*block, math.prod(block)) if length > 1}
    return replace(done, answer=Survey(waivers, fields, changes, elements, blocks, errors, runner.tensors.nbytes))


class Try(Struct, frozen=True):
    """Judges a variation. It answers whether that broke the case's own rule, but only by rounding."""

    only: Conditions | None = None  # one launch in place of the usual three

    def __call__(self, given: TaskContext) -> Done:
        def judged(runner: Runner) -> Done:
            return judge_quickly(runner, lambda each: each.make_only(self.only) if self.only else each.make_round())

        set_up = cast(SetUp, given.set_up)
        done = judged(strict := set_up.strict(given))
        if not done.result.has(Kind.MISMATCH) or done.spent:
            return done
        return replace(judged(set_up.allowing_for_rounding(given, strict)), answer=True)


class FindPadding(Struct, frozen=True):
    """Answers with the edits that fill the unused elements of an input."""

    set_up: SetUp
    name: str

    def __call__(self, given: TaskContext) -> Done:
        tensors = self.set_up.tensors(given)
        with quietly():
            deadline = time.monotonic() + given.options.timeout
            edits = unused_parts(given.case, tensors, self.name, deadline) if self.name in tensors.inputs else []
        return Done(CaseResult(given.case.id, Status.PASS), answer=tuple(edits))


class WriteDown(Struct, frozen=True):
    """Answers with the lines that add a variation to its suite."""

    variation: Variation

    def __call__(self, given: TaskContext) -> Done:
        case, edits = self.variation(given.case), self.variation.edits
        subclass = f"{type(case.operation).__name__}_{case.name.rpartition('_')[2]}" if edits else ""
        lines = edits_as_class(edits, subclass, case, case.draw_inputs(DEFAULT_SEED).stridings) if edits else []
        return Done(CaseResult(case.id, Status.PASS), answer=(*lines, suite_line(case, given.case, subclass)))
