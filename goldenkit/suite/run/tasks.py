"""What a worker does with one case. Each function or class here is the task of a Job."""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from goldenkit.attach.cases import attached
from goldenkit.backends import BACKENDS
from goldenkit.check.cause import CauseSearch
from goldenkit.check.execution import Execution
from goldenkit.check.repeats import Repeats
from goldenkit.check.runner import Runner, Subject
from goldenkit.check.verdict import ResultBuilder
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.buffer import Allocation, Buffer
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Conditions
from goldenkit.device.dev import Device
from goldenkit.device.external import CaseFiles
from goldenkit.device.session import Session
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.limits import with_limits
from goldenkit.suite.goldens.remaking import AbsentSnapshotError
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.workers.messages import KEEP_THIS_LAUNCH, NEXT_LAUNCH, Done, SoFar


def remaking_snapshots(task: Callable[[TaskContext], Done], given: TaskContext) -> Done:
    """Does a command's first task for a case. If a snapshot is not committed, the kernel makes it again for that."""
    try:
        return task(given)
    except AbsentSnapshotError as absent:
        runner = runner_for(replace(given, set_up=None), absent.tensors)
    if (done := judge_and_explain(given, runner)).result.status is not Status.PASS:
        return done
    # What the kernel gives counts only if it has the digest in the manifest, so this records nothing new.
    notes = given.options.store.open(given.case, runner.tensors).notes
    done = task(given)
    return replace(done, result=replace(done.result, notes=tuple(dict.fromkeys([*notes, *done.result.notes]))))


def judge_fully(given: TaskContext) -> Done:
    """Judges a case on its golden files, writes the outputs, and finds out the cause of a failure."""
    return remaking_snapshots(_judge_fully, given)


def _judge_fully(given: TaskContext) -> Done:
    store, directory = given.options.store, CaseDirectory(given.options.out / given.case.id)
    files = store.open(given.case)
    notes = [*files.notes, *directory.clear_outputs(files.output_files.values())]

    def write_outputs(execution: Execution) -> None:
        directory.write_outputs((file, execution.output_bytes(name)) for name, file in files.output_files.items())

    done = judge_and_explain(given, runner_for(given, files.tensors), notes, write_outputs)
    if any(each.kind is Kind.MISMATCH and each.subject in files.tensors.snapshots for each in done.result.findings):
        note = f"its golden is a snapshot. If the kernel's new values are right: {store.acceptance(given.case)}"
        return replace(done, result=replace(done.result, notes=(*done.result.notes, note)))
    return done


def judge_and_explain(
    given: TaskContext,
    runner: Runner | None = None,
    notes: Sequence[str] = (),
    keep: Callable[[Execution], object] = id,
) -> Done:
    """Makes every launch, and finds out the cause of a failure. `keep` gets the launch that is reported.

    It answers whether a race has a witness, which is to say that two launches of the case ended differently.
    """
    builder = ResultBuilder(notes, draw_passes=given.options.draw_passes)

    def on_failure(repeats: Repeats, execution: Execution) -> None:
        given.send(SoFar(builder.result(repeats)))
        keep(execution)

    def work(repeats: Repeats) -> None:
        for _ in range(given.options.repeat):
            repeats.make_round()
        if repeats.shown and repeats.failed:
            builder.causes, remarks = CauseSearch(repeats, repeats.shown).explain()
            builder.notes += remarks
        elif repeats.shown:
            keep(repeats.shown)

    repeats = _marking_output(runner or runner_for(given), on_failure)
    done = _finished(repeats, builder, work)
    return replace(done, answer=bool(repeats.varied) or repeats.count > repeats.failures)


def judge_once(given: TaskContext) -> Done:
    """Makes one launch, which is all that a sanitizer needs and as much as it has time for."""
    repeats = _marking_output(runner_for(given))
    return _finished(repeats, ResultBuilder(), lambda repeats: repeats.make_only(STANDARD_LAUNCHES[0]))


class _FailedError(Exception):
    pass


def judge_quickly(runner: Runner, work: Callable[[Repeats], object] = Repeats.make_round) -> Done:
    """Makes the launches of `run` or of `work`, up to the first that fails. It explains and writes nothing."""

    def stop(repeats: Repeats, execution: Execution) -> None:
        mismatch = Finding(Kind.UNWRITTEN if execution.ok else Kind.MISMATCH, "an output is wrong")
        raise _FailedError(next(iter((*execution.faults, *execution.invariants)), mismatch))

    try:
        done = _finished(_marking_output(runner, stop), ResultBuilder(), work)
    except _FailedError as failed:
        return Done(CaseResult(runner.subject.name, Status.FAIL, failed.args))
    return replace(done, spent=done.spent and not done.result.has(*BACKENDS[runner.backend.name].harmless_faults))


class Locate(Struct, frozen=True):
    """Repeats a launch that faulted, to learn which buffer it overran."""

    conditions: Conditions

    def __call__(self, given: TaskContext) -> Done:
        runner = runner_for(given)
        finding = given.backend.locate(lambda: runner.launch(self.conditions))
        findings = (finding.led_by(runner.configuration),) if finding else ()
        return Done(CaseResult(given.case.id, Status.FAIL, findings), spent=True)


class FreshData(Struct, frozen=True):
    """Sets a case up on what its suite gives for a seed, with no files."""

    seed: int

    def __call__(self, given: TaskContext) -> Runner:
        return runner_for(replace(given, set_up=None), given.case.reference(given.case.draw_inputs(self.seed)))


def runner_for(given: TaskContext, tensors: Tensors | None = None) -> Runner:
    """Sets a case up as its job says, or else on `tensors`, or else on its golden files."""
    if given.set_up:
        return given.set_up(given)
    case, options = given.case, given.options
    tensors = case.to_judge(tensors or options.store.open(case).tensors, options.rule)
    subject = replace(subject_of(case, with_limits(case, tensors)), races_fail=options.strict_races)
    return Runner(subject, given.backend, given.send)


def subject_of(case: Case, tensors: Tensors) -> Subject:
    def launch(session: Session, allocations: Mapping[str, Allocation], buffers: Mapping[str, Buffer]) -> None:
        launch_case(case, session, buffers, CaseFiles(case.id, tensors, allocations, case.aliases))

    check = case.broken_invariants if hasattr(case.operation, "check") else None
    return Subject(case.id, tensors, launch, check, case.has_golden, case.left_to_check(tensors), case.is_deterministic)


def launch_case(case: Case, session: Session, buffers: Mapping[str, Buffer], files: CaseFiles | None = None) -> None:
    """Calls the operation's `launch`, with its kernels in that session."""
    with attached(session):
        case.launch(Device(session, case.module.directory, files), buffers)


def _marking_output(runner: Runner, on_failure: Callable[[Repeats, Execution], object] = lambda *_: None) -> Repeats:
    """Marks each launch in the worker's output, so that the supervisor keeps what the reported one printed."""

    def mark_and_tell(repeats: Repeats, execution: Execution) -> None:
        os.write(1, KEEP_THIS_LAUNCH)
        on_failure(repeats, execution)

    return Repeats(runner, mark_and_tell, lambda: os.write(1, NEXT_LAUNCH))


def _finished(repeats: Repeats, builder: ResultBuilder, work: Callable[[Repeats], object]) -> Done:
    runner = repeats.runner
    try:
        work(repeats)
    except KernelFaultError as fault:
        result = builder.result(repeats, fault.finding, Status.FAIL)
        return Done(result, True, runner.conditions if fault.reworded else None, runner.buffers)
    except GoldenkitError as error:
        return Done(builder.result(repeats, Finding.of(error), Status.ERROR))
    return Done(builder.result(repeats), buffers=runner.buffers)
