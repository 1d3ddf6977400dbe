"""What a worker does with one case. Each function or class here is the task of a Job."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from goldenkit.backends.conditions import STANDARD_LAUNCHES, Conditions
from goldenkit.backends.interface import KernelFaultError
from goldenkit.backends.registry import BACKENDS
from goldenkit.casedir.directory import CaseDirectory
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.goldens.limits import with_limits
from goldenkit.goldens.remaking import AbsentSnapshotError
from goldenkit.rules.tensors import Tensors
from goldenkit.run.causes import Inquiry
from goldenkit.run.launches import Launches
from goldenkit.run.result import ResultBuilder
from goldenkit.run.rig import Rig
from goldenkit.run.trial import Trial
from goldenkit.workers.messages import Assignment, Done, SoFar


def remaking_snapshots(task: Callable[[Assignment], Done], given: Assignment) -> Done:
    """Does a command's first task for a case. If a snapshot is not committed, the kernel makes it again for that."""
    try:
        return task(given)
    except AbsentSnapshotError as absent:
        rig = rig_for(replace(given, set_up=None), absent.tensors)
    if (done := judge_and_explain(given, rig)).result.status is not Status.PASS:
        return done
    # What the kernel gives counts only if it has the digest in the manifest, so this records nothing new.
    notes = given.options.store.open(given.case, rig.tensors).notes
    done = task(given)
    return replace(done, result=replace(done.result, notes=tuple(dict.fromkeys([*notes, *done.result.notes]))))


def judge_fully(given: Assignment) -> Done:
    """Judges a case on its golden files, writes the outputs, and finds out the cause of a failure."""
    return remaking_snapshots(_judge_fully, given)


def _judge_fully(given: Assignment) -> Done:
    store, directory = given.options.store, CaseDirectory(given.options.out / given.case.id)
    files = store.open(given.case)
    notes = [*files.notes, *directory.clear_outputs(files.output_files.values())]

    def write_outputs(trial: Trial) -> None:
        directory.write_outputs((file, trial.output_bytes(name)) for name, file in files.output_files.items())

    done = judge_and_explain(given, rig_for(given, files.tensors), notes, write_outputs)
    if any(each.kind is Kind.MISMATCH and each.subject in files.tensors.snapshots for each in done.result.findings):
        note = f"its golden is a snapshot. If the kernel's new values are right: {store.acceptance(given.case)}"
        return replace(done, result=replace(done.result, notes=(*done.result.notes, note)))
    return done


def judge_and_explain(
    given: Assignment, rig: Rig | None = None, notes: Sequence[str] = (), keep: Callable[[Trial], object] = id
) -> Done:
    """Makes every launch, and finds out the cause of a failure. `keep` gets the launch that is reported.

    It answers whether a race has a witness, which is to say that two launches of the case ended differently.
    """
    builder = ResultBuilder(notes, draw_passes=given.options.draw_passes)

    def on_failure(launches: Launches, trial: Trial) -> None:
        given.send(SoFar(builder.result(launches)))
        keep(trial)

    def work(launches: Launches) -> None:
        for _ in range(given.options.repeat):
            launches.make_round()
        if launches.shown and launches.failed:
            builder.causes, remarks = Inquiry(launches, launches.shown).explain()
            builder.notes += remarks
        elif launches.shown:
            keep(launches.shown)

    launches = Launches(rig or rig_for(given), on_failure)
    done = _finished(launches, builder, work)
    return replace(done, answer=bool(launches.varied) or launches.count > launches.failures)


def judge_once(given: Assignment) -> Done:
    """Makes one launch, which is all that a sanitizer needs and as much as it has time for."""
    launches = Launches(rig_for(given), lambda *_: None)
    return _finished(launches, ResultBuilder(), lambda launches: launches.make_only(STANDARD_LAUNCHES[0]))


class _FailedError(Exception):
    pass


def judge_quickly(rig: Rig, work: Callable[[Launches], object] = Launches.make_round) -> Done:
    """Makes the launches of `run` or of `work`, up to the first that fails. It explains and writes nothing."""

    def stop(launches: Launches, trial: Trial) -> None:
        mismatch = Finding(Kind.UNWRITTEN if trial.ok else Kind.MISMATCH, "an output is wrong")
        raise _FailedError(next(iter((*trial.misconduct, *trial.invariants)), mismatch))

    try:
        done = _finished(Launches(rig, stop), ResultBuilder(), work)
    except _FailedError as failed:
        return Done(CaseResult(rig.case.id, Status.FAIL, failed.args))
    return replace(done, spent=done.spent and not done.result.has(*BACKENDS[rig.backend.name].harmless_faults))


class Locate(Struct, frozen=True):
    """Repeats a launch that faulted, to learn which buffer it overran."""

    conditions: Conditions

    def __call__(self, given: Assignment) -> Done:
        rig = rig_for(given)
        finding = given.backend.locate(lambda: rig.launch(self.conditions))
        findings = (finding.led_by(rig.configuration),) if finding else ()
        return Done(CaseResult(given.case.id, Status.FAIL, findings), spent=True)


class FreshData(Struct, frozen=True):
    """Sets a case up on what its suite gives for a seed, with no files."""

    seed: int

    def __call__(self, given: Assignment) -> Rig:
        return rig_for(replace(given, set_up=None), given.case.reference(given.case.draw_inputs(self.seed)))


def rig_for(given: Assignment, tensors: Tensors | None = None) -> Rig:
    """Sets a case up as its job says, or else on `tensors`, or else on its golden files."""
    if given.set_up:
        rig: Rig = given.set_up(given)
        return rig
    case, options = given.case, given.options
    tensors = case.to_judge(tensors or options.store.open(case).tensors, options.rule)
    rig = Rig(case, with_limits(case, tensors), given.backend, given.send)
    rig.races_fail = options.strict_races
    return rig


def _finished(launches: Launches, builder: ResultBuilder, work: Callable[[Launches], object]) -> Done:
    rig = launches.rig
    try:
        work(launches)
    except KernelFaultError as fault:
        result = builder.result(launches, fault.finding, Status.FAIL)
        return Done(result, True, rig.conditions if fault.unlocated else None, rig.buffers)
    except GoldenkitError as error:
        return Done(builder.result(launches, Finding.of(error), Status.ERROR))
    return Done(builder.result(launches), buffers=rig.buffers)
