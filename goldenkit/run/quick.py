"""The verdict of `run` without its explanations, for commands that judge thousands of launches."""

from dataclasses import replace

from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.run.launches import CaseRun
from goldenkit.run.trial import Rig, Trial
from goldenkit.workers.messages import Done

# The cpu runtime stops a kernel for these before it has harmed the process.
_HARMLESS_ON_CPU = ("out-of-bounds", "misaligned", "barrier", "timeout")


class _FailedError(Exception):
    pass


class _QuickRun(CaseRun):
    def _fail(self, trial: Trial) -> None:
        mismatch = Finding("mismatch" if not trial.ok else "unwritten", "an output is wrong")
        raise _FailedError(next(iter((*trial.misconduct, *trial.invariants)), mismatch))


def judge_quickly(bench: Rig) -> Done:
    """Makes the launches of `run`, but ends with the first that fails, and writes no file."""
    try:
        done = _QuickRun(bench, {}, (), lambda so_far: None).judge(1)
    except _FailedError as failed:
        return Done(CaseResult(bench.case.id, Status.FAIL, failed.args))
    if done.spent and bench.backend.name == "cpu" and done.result.findings[-1].kind in _HARMLESS_ON_CPU:
        return replace(done, spent=False)
    return done
