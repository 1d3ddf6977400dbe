"""What a worker does for `probe`. No data reaches a disk."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from msgspec import Struct

from goldenkit.backends import BACKENDS
from goldenkit.check.execution import Execution
from goldenkit.check.runner import Runner
from goldenkit.check.verdict import held_only_to_itself
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.values import is_finite, root_mean_square, same_bits, steps_apart, widen
from goldenkit.core.dtypes import leaves, scalar
from goldenkit.core.errors import SuiteError
from goldenkit.core.kinds import Kind
from goldenkit.core.pytorch import torch_module
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.buffer import Allocation, Buffer
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Conditions, Poison
from goldenkit.device.session import Session
from goldenkit.suite.goldens.generate import DEFAULT_SEED
from goldenkit.suite.goldens.limits import quietly
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import judge_and_explain, judge_quickly, remaking_snapshots, runner_for
from goldenkit.tools.probe.fields import Field, fields_to_vary
from goldenkit.tools.probe.gradients import LAYOUTS, Gradients
from goldenkit.tools.probe.padding import unused_parts
from goldenkit.tools.probe.values import ValueChange, changes_for, edits_as_class, layouts_for
from goldenkit.tools.probe.variation import InapplicableError, OwnError, SetUp, Variation
from goldenkit.tools.probe.waivers import Waivers
from goldenkit.tools.search.literal import suite_line
from goldenkit.workers.messages import Done


class Survey(Struct, frozen=True):
    """What there is to vary about a case that passes."""

    waivers: Waivers
    fields: list[Field]
    changes: list[ValueChange]
    elements: dict[str, int]  # the alignment of each buffer's elements, in bytes
    blocks: set[int]  # the lengths and sizes of its blocks
    errors: dict[str, OwnError]  # by output
    size: int  # of all its buffers, in bytes
    layouts: list[ValueChange]  # of the inputs that `launch` takes as tensors
    uses_torch: bool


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
    waivers, fields, as_tensors = Waivers.of(case), fields_to_vary(case), _noting_tensors(runner)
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
        errors[name] = OwnError(float(typical), largest, assessment.used)
        if golden.itemsize < 4 and part.rule.name in ("default", *PAIRS):
            one_step = int((steps_apart(output, golden) == 1).sum())
            errors[name] = replace(errors[name], compared=golden.size, one_step=one_step)
    arrays = {
        name: array
        for name, array in runner.tensors.arrays.items()
        if array.size and name not in runner.tensors.in_place
    }
    elements = {name: array.itemsize & -array.itemsize for name, array in arrays.items()}
    changes = changes_for({name: (array.dtype, array.shape) for name, array in runner.tensors.inputs.items()})
    blocks = {length for block in runner.blocks for length in (*block, math.prod(block)) if length > 1}
    inputs = runner.tensors.inputs
    dense = [name for name in inputs if name in as_tensors and name not in inputs.stridings]
    layouts = [change for name in dense for change in layouts_for(name, inputs[name].ndim)]
    size, uses_torch = runner.tensors.nbytes, bool(as_tensors)
    return replace(done, answer=Survey(waivers, fields, changes, elements, blocks, errors, size, layouts, uses_torch))


def _noting_tensors(runner: Runner) -> set[str]:
    """Returns a set that gets the name of each buffer which `launch` takes as a tensor."""
    names, own_launch = set[str](), runner.subject.launch

    def noting(name: str, as_tensor: Callable[[Any], Any], raw: Any) -> Any:
        names.add(name)
        return as_tensor(raw)

    def launch(session: Session, allocations: Mapping[str, Allocation], buffers: Mapping[str, Buffer]) -> None:
        for name, allocation in allocations.items():
            allocation.as_tensor = partial(noting, name, allocation.as_tensor)
        own_launch(session, allocations, buffers)

    runner.subject = replace(runner.subject, launch=launch)
    return names


class Trial(Struct, frozen=True):
    seconds: float  # of its launches; on the host that is processor time, which a busy machine does not stretch
    needed_auto: bool  # it broke the case's own rule, but only by rounding


class Try(Struct, frozen=True):
    """Judges a variation, and answers with a Trial."""

    only: Conditions | None = None  # one launch in place of the usual three

    def __call__(self, given: TaskContext) -> Done:
        def judged(runner: Runner) -> Done:
            return judge_quickly(runner, lambda each: each.make_only(self.only) if self.only else each.make_round())

        set_up, is_gpu = cast(SetUp, given.set_up), BACKENDS[given.options.backend].is_gpu
        strict, clock = set_up.strict(given), time.monotonic if is_gpu else time.process_time
        started = clock()
        done = judged(strict)
        seconds, needs_auto = clock() - started, done.result.has(Kind.MISMATCH) and not done.spent
        done = judged(set_up.allowing_for_rounding(given, strict)) if needs_auto else done
        if done.result.has(Kind.INVARIANT) and set_up.variation.edits and not _objection_stands(strict, is_gpu=is_gpu):
            raise InapplicableError("check() objects, but no reference says that it should hold for such values")
        return replace(done, answer=Trial(seconds, needs_auto))


def _objection_stands(runner: Runner, *, is_gpu: bool) -> bool:
    """Tells whether `check` is right to object to what changed values gave.

    Its tolerances and statistics were chosen for the case's own values, and a NaN may rightly pass through. So without
    a reference it counts only where neither can be the reason.
    """
    tensors = runner.tensors
    if not (names := [*runner.subject.without_golden, *tensors.snapshots]):
        return True
    first = STANDARD_LAUNCHES[0]
    one, other = (runner.launch(replace(first, poison=poison)).outputs for poison in (Poison.ONES, Poison.HIGH))
    floats = [name for name in names if any(scalar(leaf.dtype).inexact for _, leaf in leaves(one[name]))]
    if not floats or (all(map(is_finite, tensors.inputs.values())) and not all(is_finite(one[n]) for n in floats)):
        return True
    return not (is_gpu or all(same_bits(one[name], other[name]).all() for name in names))


def try_gradients(given: TaskContext) -> Done:
    """Answers with the fault or None for each layout of a gradient, if `launch` makes a backward pass."""
    runner, faults = cast(SetUp, given.set_up).unjudged(given), list[Finding]()

    def run() -> Finding | None:
        try:
            runner.launch(STANDARD_LAUNCHES[0])
        except KernelFaultError as fault:
            faults.append(fault.finding)
            return fault.finding
        except (SuiteError, InapplicableError):
            pass
        return None

    torch_module()
    gradients, found = Gradients(run), {}
    for layout in LAYOUTS if gradients.apply else ():
        found[layout] = gradients.fault_in(layout)
        if faults:
            break
    return Done(CaseResult(given.case.id, Status.PASS), spent=bool(faults), answer=found)


class FindPadding(Struct, frozen=True):
    """Answers with the edits that fill the unused elements of an input."""

    set_up: SetUp
    name: str

    def __call__(self, given: TaskContext) -> Done:
        tensors = self.set_up.tensors(given)
        with quietly():
            deadline = time.monotonic() + given.options.timeout
            # What has no reference depends on nothing, as far as anybody can tell.
            is_known = self.name in tensors.inputs and not (tensors.snapshots or given.case.left_to_check(tensors))
            edits = unused_parts(given.case, tensors, self.name, deadline) if is_known else []
        return Done(CaseResult(given.case.id, Status.PASS), answer=tuple(edits))


class WriteDown(Struct, frozen=True):
    """Answers with the lines that add a variation to its suite."""

    variation: Variation

    def __call__(self, given: TaskContext) -> Done:
        case, edits = self.variation(given.case), self.variation.edits
        subclass = f"{type(case.operation).__name__}_{case.name.rpartition('_')[2]}" if edits else ""
        lines = edits_as_class(edits, subclass, case, case.draw_inputs(DEFAULT_SEED).stridings) if edits else []
        return Done(CaseResult(case.id, Status.PASS), answer=(*lines, suite_line(case, given.case, subclass)))
