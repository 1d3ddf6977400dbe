"""Tries each kept call as a case, and writes those that hold."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from goldenkit.attach.recording.calls import Call, Exchange, Origin, Wish
from goldenkit.comparison.judge import judge_output
from goldenkit.comparison.rules.expect import Expect
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown, write_atomically, writing
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.goldens.generate import DEFAULT_SEED, Draft
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.suite.module import SUITE_FILE
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.suite.run.recording import suspicions
from goldenkit.suite.run.supervisor import located
from goldenkit.tools.record.outputs import Output, outputs_of, rule_for
from goldenkit.tools.record.replay import Replay
from goldenkit.tools.record.source import Frame, Recorded, case_names, suite_source
from goldenkit.tools.record.target import import_folders, title_of, way_to_call
from goldenkit.workers.pool import Worker

_UNREPEATABLE = (
    "it gives other values when it is called again, so it depends on more than its arguments, such as on a global "
    "variable or setting"
)


class Destination(Struct, frozen=True):
    name: str
    cases: Path
    store: GoldenStore

    @property
    def home(self) -> Path:
        return self.cases / self.name

    def require_empty(self) -> None:
        if taken := next((p for p in (self.home, *self.store.root.glob(f"{self.name}.*")) if os.path.lexists(p)), None):
            raise GoldenkitError(f"{shown(taken)} already exists. Give --name for another suite, or remove it.")


class Keeping(Struct, frozen=True):
    exchange: Exchange
    wish: Wish
    origin: Origin
    command: Sequence[str]
    backend: str
    destination: Destination

    def tried(self, calls: Sequence[Call], on_failure: Callable[[CaseResult], None]) -> list[Call]:
        """Returns the calls, with a reason on each that must be left out."""
        trial = replace(self.destination, cases=self.exchange.folder / "trial")
        cases = self._cases(calls, with_gradients=False)
        write_atomically(path := trial.home / SUITE_FILE, self._source(trial, cases))
        options, tried = RunOptions(self.backend, trial.cases, trial.store, trial.cases), []
        with closing(Worker()) as worker:
            for case in cases:
                job = Job(path, f"{trial.name}.{case.name}", options, replay := Replay(self.exchange, case.call))
                result = located(worker, replace(job, set_up=replay.set_up), worker.perform(job))
                reason = "it had a finding" if result.status is Status.FAIL else "it could not be run as a case"
                if result.status is Status.PASS:
                    result = self._held_to_the_real_run(result, case)
                    reason = "" if result.status is Status.PASS else _UNREPEATABLE
                if reason:
                    on_failure(result)
                tried.append(replace(case.call, left_out=reason))
        return tried

    def write(self, calls: Sequence[Call]) -> dict[str, list[str]]:
        """Writes all or nothing, and returns the notes on each case by its id."""
        destination, cases, notes = self.destination, self._cases(calls, with_gradients=True), {}
        destination.require_empty()
        with ExitStack() as undo:
            with writing(destination.home):
                destination.home.mkdir(parents=True)
            undo.callback(shutil.rmtree, destination.home)
            write_atomically(path := destination.home / SUITE_FILE, self._source(destination, cases))
            loaded = {case.name: case for case in cases_in(path, destination.cases)}
            for each in cases:
                case, goldens = loaded[each.name], {o.name: self._golden(each.call, o) for o in outputs_of(each.call)}
                directory = CaseDirectory(destination.store.root / case.id)
                tensors = Replay(self.exchange, each.call).tensors(case).with_recordings(goldens)
                undo.callback(shutil.rmtree, directory.path, ignore_errors=True)
                Draft(case, directory, None, DEFAULT_SEED, tensors, []).write(
                    foreign_names=False, recorded_on=self.backend
                )
                if destination.store.remakes:  # the project has git ignore the data that a suite can make again
                    lines = "".join(f"!/{file}\n" for file in directory.manifest().files)
                    write_atomically(directory.path / ".gitignore", lines.encode())
                notes[case.id] = [note for name in goldens for note in suspicions(name, tensors)]
                notes[case.id] += (
                    f"result{path} is no plain tensor, and is not compared" for path in each.call.uncompared
                )
            undo.pop_all()
        return notes

    def _cases(self, calls: Sequence[Call], *, with_gradients: bool) -> list[Recorded]:
        """Gradients are known only once the calls have been tried."""

        def rule(call: Call, output: Output) -> str:
            is_known = with_gradients or output.role != "gradient"
            return rule_for(call, output, self._golden(call, output) if is_known else None)

        return [
            Recorded(name, call, {output.name: rule(call, output) for output in outputs_of(call)})
            for name, call in zip(case_names(calls), calls, strict=True)
        ]

    def _golden(self, call: Call, output: Output) -> Array:
        """In the real run, an input's gradient is the sum of those of all its uses. So it comes from the trial."""
        return (
            self._of_trial(call, output) if output.role == "gradient" else self.exchange.read(call.key, output.tensor)
        )

    def _of_trial(self, call: Call, output: Output) -> Array:
        return self.exchange.read(call.key, replace(output.tensor, name=output.name))

    def _held_to_the_real_run(self, result: CaseResult, case: Recorded) -> CaseResult:
        for output in outputs_of(case.call):
            expect = Expect(self._golden(case.call, output), rule=case.rules[output.name])
            if not (judgement := judge_output(output.name, self._of_trial(case.call, output), expect)).ok:
                return replace(result, status=Status.FAIL, findings=judgement.findings())
        return result

    def _source(self, destination: Destination, cases: Sequence[Recorded]) -> bytes:
        home = destination.home.resolve()
        folders = tuple(os.path.relpath(folder, home) for folder in import_folders([case.call for case in cases]))
        golden, command = os.path.relpath(destination.store.root, home), shlex.join(self.command)
        reach = way_to_call(self.wish, self.origin, home)
        return suite_source(
            Frame(destination.name, title_of(self.wish), command, golden, folders, *reach), cases
        ).encode()
