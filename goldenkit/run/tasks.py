"""What a worker does with one case. Each function or class here is the task of a Job."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from goldenkit.backends.conditions import STANDARD_LAUNCHES, Conditions
from goldenkit.backends.interface import KernelFaultError
from goldenkit.backends.registry import BACKENDS
from goldenkit.casedir.directory import CaseDirectory
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.rules.tensors import Tensors
from goldenkit.run.causes import Inquiry
from goldenkit.run.launches import Launches
from goldenkit.run.result import ResultBuilder
from goldenkit.run.rig import Rig
from goldenkit.run.trial import Trial
from goldenkit.workers.messages import Assignment, Done, SoFar


def judge_fully(given: Assignment) -> Done:
    """Makes every launch, writes the outputs, and finds out the cause of a failure."""
    case, options = given.case, given.options
    files, directory = options.store.open(case), CaseDirectory(options.out / case.id)
    notes = [*files.notes, *directory.clear_outputs(files.output_files.values())]
    builder = ResultBuilder(notes, draw_passes=options.draw_passes)

    def write_outputs(trial: Trial) -> None:
        for name, file in files.output_files.items():
            directory.write_output(file, trial.output_bytes(name))

    def on_failure(launches: Launches, trial: Trial) -> None:
        given.send(SoFar(builder.result(launches)))
        write_outputs(trial)

    def work(launches: Launches) -> None:
        for _ in range(options.repeat):
            launches.make_round()
        if launches.shown and launches.failed:
            builder.causes, remarks = Inquiry(launches, launches.shown).explain()
            builder.notes += remarks
        elif launches.shown:
            write_outputs(launches.shown)

    return _finished(Launches(rig_for(given, files.tensors), on_failure), builder, work)


def judge_once(given: Assignment) -> Done:
    """Makes one launch, which is all that a sanitizer needs and as much as it has time for."""
    launches = Launches(rig_for(given), lambda *_: None)
    return _finished(launches, ResultBuilder(), lambda launches: launches.make(STANDARD_LAUNCHES[0]))


class _FailedError(Exception):
    pass


def judge_quickly(rig: Rig) -> Done:
    """Makes the launches of `run`, but ends with the first that fails, explains nothing and writes no file."""

    def stop(launches: Launches, trial: Trial) -> None:
        mismatch = Finding(Kind.UNWRITTEN if trial.ok else Kind.MISMATCH, "an output is wrong")
        raise _FailedError(next(iter((*trial.misconduct, *trial.invariants)), mismatch))

    try:
        done = _finished(Launches(rig, stop), ResultBuilder(), Launches.make_round)
    except _FailedError as failed:
        return Done(CaseResult(rig.case.id, Status.FAIL, failed.args))
    return replace(done, spent=done.spent and not done.result.has(*BACKENDS[rig.backend.name].harmless_faults))


@dataclass(frozen=True)
class Locate:
    """Repeats a launch that faulted, to learn which buffer it overran."""

    conditions: Conditions

    def __call__(self, given: Assignment) -> Done:
        rig = rig_for(given)
        finding = given.backend.locate(lambda: rig.launch(self.conditions))
        return Done(CaseResult(given.case.id, Status.FAIL, (finding,) if finding else ()), spent=True)


def rig_for(given: Assignment, tensors: Tensors | None = None) -> Rig:
    """Sets a case up on `tensors`, or else on its golden files."""
    case, options = given.case, given.options
    return Rig(
        case, case.to_judge(tensors or options.store.open(case).tensors, options.rule), given.backend, given.send
    )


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
