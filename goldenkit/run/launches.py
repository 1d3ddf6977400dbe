"""The launches of one case, and the verdict on them all."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from goldenkit.backends.conditions import SHARED, STANDARD_LAUNCHES, Conditions
from goldenkit.backends.interface import KernelFaultError
from goldenkit.core.dtypes import label
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import write_atomically
from goldenkit.core.results import CaseResult, Finding, OutputResult, Status
from goldenkit.explain.diagnosis import diagnose, weaknesses
from goldenkit.rules.expect import compared_mask
from goldenkit.rules.values import count_marked
from goldenkit.run.causes import Inquiry, differ
from goldenkit.run.trial import Rig, Trial
from goldenkit.run.unwritten import Unwritten
from goldenkit.workers.messages import KEEP_THIS_LAUNCH, NEXT_LAUNCH, Done, SoFar


class CaseRun:
    def __init__(
        self,
        bench: Rig,
        output_paths: dict[str, Path],
        notes: tuple[str, ...],
        send: Callable[[SoFar], None],
        *,
        draw_passes: bool = False,
    ) -> None:
        self._bench, self._output_paths, self._notes, self._send = bench, output_paths, notes, send
        self._tensors, self._draw_passes = bench.tensors, draw_passes
        self._launches = self._failures = 0
        self._shown: Trial | None = None  # the first that failed, else the last
        self._failed = False
        self._varied = False  # some launch's result is unlike the shown one's
        self._unsteady = False  # launches under equal conditions got different verdicts
        self._verdicts: dict[Conditions, bool] = {}
        self._unwritten = Unwritten(self._tensors.outputs)
        self._misconduct: dict[str, Finding] = {}
        self._weaknesses: dict[str, Finding] = {}
        self._used = dict.fromkeys(self._tensors.outputs, 0.0)
        self._causes: list[Finding] = []
        self._diagnosis: tuple[Finding, ...] = ()  # of the shown launch; it can take seconds to work out

    def judge(self, repeat: int) -> Done:
        def launches() -> None:
            for _ in range(repeat):
                self._round()
            if self._shown and self._failed:
                self._explain(self._shown)
            else:
                self._write_outputs()

        return self._finishing(launches)

    def judge_once(self) -> Done:
        """For a sanitizer, which needs only one launch and makes it slow."""
        return self._finishing(lambda: self._judged(STANDARD_LAUNCHES[0]))

    def _finishing(self, work: Callable[[], object]) -> Done:
        try:
            work()
        except KernelFaultError as fault:
            result = self._result(fault.finding, Status.FAIL)
            return Done(result, True, self._bench.conditions if fault.unlocated else None, self._bench.buffers)
        except GoldenkitError as error:
            return Done(self._result(Finding.of(error), Status.ERROR))
        return Done(self._result(), buffers=self._bench.buffers)

    def _round(self) -> None:
        unwritten = Unwritten(self._tensors.outputs)
        for conditions in STANDARD_LAUNCHES:
            trial = self._judged(conditions)
            unwritten.add(trial)
        # Zero is the one value that no poison is below, when shared memory holds an unsigned minimum.
        if not self._failed and any(clue.kind == "unset-shared" for clue in trial.clues):
            trial = self._judged(replace(trial.conditions, zeroed=frozenset([SHARED])))
        if unwritten and not self._unwritten:
            self._unwritten, self._diagnosis = unwritten, ()
            self._fail(trial)

    def _judged(self, conditions: Conditions) -> Trial:
        os.write(1, NEXT_LAUNCH)
        trial = self._bench.launch(conditions)
        self._launches += 1
        self._failures += not trial.ok
        self._unsteady |= self._verdicts.setdefault(conditions, trial.ok) != trial.ok
        for finding in trial.misconduct:
            self._misconduct.setdefault(finding.message.partition(":")[0].partition("[")[0], finding)
        for name, used in (trial.cleared or {}).items():
            self._used[name] = max(self._used[name], used)
        for name, assessment in () if trial.cleared else trial.assessments.items():
            self._used[name] = max(self._used[name], assessment.used)
            if name not in self._weaknesses and (weakness := next(weaknesses(name, assessment), None)):
                self._weaknesses[name] = weakness
        if self._shown and (self._failed or not trial.ok):
            self._varied = self._varied or differ(self._shown, trial, self._tensors)
        if not self._failed:
            self._shown = trial
        if not trial.ok:
            self._fail(trial)
        return trial

    def _fail(self, trial: Trial) -> None:
        if not self._failed:
            self._failed, self._shown = True, trial
            os.write(1, KEEP_THIS_LAUNCH)
            self._send(SoFar(self._result()))
            self._write_outputs()

    def _explain(self, failed: Trial) -> None:
        tally = f"{self._failures} of {self._launches} launches failed"
        inquiry = Inquiry(self._bench.launch, self._tensors, failed, self._unwritten)
        if self._unsteady or (self._varied and inquiry.unsteady()):
            message = f"the failure comes and goes: {tally}, and launches under the same conditions differ"
            self._causes.append(Finding("race", message))
        elif not failed.right or self._unwritten:
            race = inquiry.order_dependence() if self._varied and self._bench.backend.reorders else None
            if race := race or inquiry.missing_barrier():
                self._causes.append(race)
            else:
                self._causes += inquiry.memory_dependence()
        if self._failures and self._failures < self._launches and not self._causes:
            self._notes += (tally,)

    def _write_outputs(self) -> None:
        if self._shown:
            for name, path in self._output_paths.items():
                write_atomically(path, self._shown.output_bytes(name))

    def _result(self, last: Finding | None = None, status: Status = Status.PASS) -> CaseResult:
        """`status` holds unless a launch failed. `last` is what cut the launches short."""
        self._diagnosis = self._diagnosis or tuple(self._diagnose())
        findings = [*self._misconduct.values(), *self._causes, *self._diagnosis, *([last] if last else [])]
        status = Status.FAIL if self._failed else status
        if status is Status.PASS:
            findings += self._weaknesses.values()
        outputs = tuple(self._outputs(status))
        return CaseResult(self._bench.case.id, status, tuple(findings), self._notes, outputs, self._launches)

    def _diagnose(self) -> Iterator[Finding]:
        if not (self._shown and self._failed):
            return
        inputs = {f"input {name}": array for name, array in self._tensors.inputs.items()}
        for name, expect in self._tensors.outputs.items():
            sources = inputs if expect.start is None else {"its start content": self._shown.before[name], **inputs}
            yield from diagnose(name, self._shown.assessments[name], sources, self._unwritten.of(name))
        yield from self._shown.invariants

    def _outputs(self, status: Status) -> Iterator[OutputResult]:
        if not (trial := self._shown):
            return
        for name, expect in self._tensors.outputs.items():
            form = name, label(expect.array.dtype), expect.array.shape, expect.rule
            wrong = 0 if trial.cleared else trial.assessments[name].wrong
            used = self._used[name] if status is Status.PASS else None
            may_differ = not trial.cleared or trial.cleared[name] > 0
            drawn = trial.drawn[name] if self._failed or (self._draw_passes and may_differ) else ()
            yield OutputResult(*form, count_marked(compared_mask(expect)), wrong, used, drawn)
