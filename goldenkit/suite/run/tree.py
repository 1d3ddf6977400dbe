"""The tree that a run writes into. From a run's start until it ends well, `diff` cannot pass it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.record import Data, Record
from goldenkit.store.mark import RunMark
from goldenkit.suite.case import Case

_UNFINISHED = Finding(Kind.INTERRUPTED, "the run ended before this case was judged")


class RunTree:
    """The golden folder, in which a case's directory gets its outputs, and a record unless those show its pass."""

    def __init__(self, root: Path, run: RunResult) -> None:
        """`run` has no cases."""
        self.root, self._run = root, run
        self._mark = RunMark(root, f"{run.shard.index}/{run.shard.count}" if run.shard else None)
        self._cases: dict[str, Case] = {}
        self._notes: dict[str, list[str]] = {}
        self._recorded: set[str] = set()
        self._whole = False

    def start(self, cases: Sequence[Case], *, whole: bool) -> None:
        """`whole` says that these are all the cases there are."""
        self._whole = whole
        self._mark.set()
        for case in cases:
            self.prepare(case)

    def prepare(self, case: Case) -> None:
        """Clears what earlier runs left of a case, and leaves a record that stands if this one is killed."""
        self._cases[case.id] = case
        # Where this fails, so will the worker, which then says why.
        with suppress(StoreError):
            self._notes[case.id] = self._clear(self._directory(case.id))
            self._write_record(CaseResult(case.id, Status.ERROR, (_UNFINISHED,)), {})

    def add(self, result: CaseResult) -> CaseResult:
        """Stores a result, and returns it with any error or note that came of that."""
        if result.id not in self._cases:
            return result
        result = replace(result, notes=(*self._notes.pop(result.id, ()), *result.notes))
        try:
            self._store(self._cases[result.id], result)
        except GoldenkitError as error:
            if not result.has(Kind.WRITE):
                status = Status.FAIL if result.status is Status.FAIL else Status.ERROR
                result = replace(result, status=status, findings=(*result.findings, Finding.of(error)))
            with suppress(StoreError):
                self._write_record(result, {})
                self._recorded.add(result.id)
        return result

    def finish(self, results: Sequence[CaseResult], errors: Sequence[Finding] = ()) -> None:
        """Takes the mark away, unless something went wrong that no record tells of."""
        wrong = (each for each in results if each.status in (Status.FAIL, Status.ERROR))
        if untold := [*errors, *(each.findings[0] for each in wrong if each.id not in self._recorded)]:
            self._mark.set(*untold[:10])
        else:
            self._mark.clear(of_all_shards=self._whole)

    def write_report(self, run: RunResult) -> None:
        """The golden folder gets none."""

    def _directory(self, case_id: str) -> CaseDirectory:
        return CaseDirectory(self.root / case_id)

    def _clear(self, directory: CaseDirectory) -> list[str]:
        return directory.clear_outputs()

    def _store(self, case: Case, result: CaseResult) -> None:
        directory = self._directory(case.id)
        if result.status in (Status.FAIL, Status.ERROR) and directory.holds_data:
            self._write_record(result, directory.output_digests())
            self._recorded.add(case.id)
        elif result.status is Status.PASS and _rests_on_check(result):
            self._write_record(result, directory.output_digests())
        else:
            directory.remove_record()

    def _write_record(self, result: CaseResult, digests: dict[str, str]) -> None:
        record = Record(replace(self._run, cases=(result,)), digests, self._data(result))
        self._directory(result.id).write_record(record)

    def _data(self, result: CaseResult) -> Data:
        return "original"


def _rests_on_check(result: CaseResult) -> bool:
    """Tells whether no value was compared, so that `diff` could not reach the verdict from the files."""
    return not any(each.compared for each in result.outputs) and any(0 not in each.shape for each in result.outputs)
