"""Decides the fate of each mutant of one suite, with as few compilations and launches as it can."""

import itertools
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from goldenkit.backends import BACKENDS
from goldenkit.compile.host_code import host_bytes
from goldenkit.compile.source import KernelSource
from goldenkit.core.files import shown
from goldenkit.core.hangs import seconds_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Fate, MutantResult, Status
from goldenkit.core.structs import replace
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.tools.audit.faults import OF_MEMORY_MODEL
from goldenkit.tools.audit.mutants import Edit, Mutant, read_file
from goldenkit.tools.audit.syntax import reachable
from goldenkit.tools.audit.tasks import Compile, Copy, RunMutant, Usage
from goldenkit.workers.pool import Worker

# Errors that a kernel can cause, unlike a full disk. `run` would not have passed.
_NOTICED = (Kind.SUITE, Kind.LAUNCH, Kind.TIMEOUT)


class Workspace:
    """Hands out folders whose names are equally long, since a file's name can end up in its machine code."""

    def __init__(self, root: Path) -> None:
        self._root, self._numbers = root, itertools.count()
        self.original = Copy(self._next_folder(), {})

    def _next_folder(self) -> Path:
        return self._root / f"{next(self._numbers):08}"

    def in_real_names(self, message: str) -> str:
        return message.replace(shown(self.original.folder), "").replace(f"{Path.cwd()}/", "")

    @contextmanager
    def edited(self, path: Path, text: str) -> Iterator[Copy]:
        folder = self._next_folder()
        try:
            yield Copy(folder, {path: text})
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class Campaign:
    def __init__(
        self, passed: Mapping[Case, Usage], skipped: Mapping[Case, Usage], options: RunOptions, workspace: Workspace
    ) -> None:
        self._passed, self._skipped, self._options, self._workspace = passed, skipped, options, workspace
        sources = [source for usage in (*passed.values(), *skipped.values()) for source in usage.kernels]
        self._texts = {path: text for source in sources for path, text in source.texts.items()}
        files = {path: read_file(path, text) for path, text in sorted(self._texts.items())}
        self._reach = {
            source: {
                definition
                for name in source.functions or [source.name]
                for definition in reachable([d for path in source.texts for d in files[path][0]], name, source.options)
            }
            for source in dict.fromkeys(sources)
        }
        libraries = {path for source in sources for path in source.library_headers}
        self.files = {
            path: self._texts[path]
            for path in files
            if path not in libraries or path.is_relative_to(options.cases_root)
        }
        self._host_bytes = {source: host_bytes(source) for source in self._reach}
        unseen = () if BACKENDS[options.backend].observes else OF_MEMORY_MODEL
        every = (mutant for path in self.files for mutant in files[path][1])
        self.mutants = [mutant for mutant in every if mutant.fault not in unseen and not self._is_on_host(mutant)]
        self._compile_seconds = max((use.compiling / max(len(use.kernels), 1) for use in passed.values()), default=0)
        self._killers: dict[tuple[Path, int], Case] = {}  # of a mutant on that line

    def _is_on_host(self, mutant: Mutant) -> bool:
        if mutant.in_launcher and not any(s.functions and mutant.path in s.texts for s in self._reach):
            return True
        stretches = (found.get(mutant.path, ()) for s, found in self._host_bytes.items() if mutant.path in s.texts)
        return all(any(mutant.edit.start in stretch for stretch in each) for each in stretches)

    def can_judge(self, mutant: Mutant) -> bool:
        """Tells whether some case can run the mutant, which is not so for code that only the skipped cases use."""
        if self._users(mutant, self._passed):
            return True
        return any(self._any_includer(mutant)) and not self._users(mutant, self._skipped)

    def judge(self, worker: Worker, mutant: Mutant) -> MutantResult:
        callers = self._users(mutant, self._passed)
        users = {
            c: used for c, used in callers.items() if not self._passed[c].cannot_reach(mutant.path, mutant.statement)
        }
        codes: dict[KernelSource, str] = {}
        raced: list[bool] = []
        with self._edited(mutant, mutant.edit) as copy:
            for case, kernels in self._in_order(mutant, users, codes) if users else self._any_includer(mutant):
                for source in kernels - codes.keys():
                    done = worker.perform(self._job(case, Compile(copy, source)))
                    if done.result.status is not Status.PASS:
                        return _ended_by(mutant, done.result)
                    codes[source] = done.answer
                usage = self._passed[case]
                if (callers and not users) or (
                    mutant.probe and all(codes[source] == usage.kernels[source] for source in kernels)
                ):
                    continue
                task = RunMutant(self._workspace.original, copy, frozenset(usage.kernels.keys() - kernels))
                done = worker.perform(self._job(case, task))
                if done.result.status is not Status.PASS:
                    self._killers[mutant.path, mutant.line] = case
                    return _ended_by(mutant, done.result)
                raced.append(done.answer)
        if not users:
            return outcome(mutant, Fate.SURVIVED, f"no chosen case {'reaches' if callers else 'uses'} this code")
        originals = {source: case for case, kernels in users.items() for source in kernels}
        if not mutant.probe or any(codes[s] != self._passed[case].kernels[s] for s, case in originals.items()):
            return outcome(mutant, Fate.SURVIVED, self._by_the_memory_model(mutant, any(raced)))
        return self._same_code(worker, mutant, mutant.probe, originals)

    def _by_the_memory_model(self, mutant: Mutant, has_race: bool) -> str:
        if mutant.fault not in ("barrier", *OF_MEMORY_MODEL) or not BACKENDS[self._options.backend].observes:
            return ""
        return "it has a race that changed no result" if has_race else "harmless in these cases: nothing races"

    def _same_code(
        self, worker: Worker, mutant: Mutant, probe: Edit, users: Mapping[KernelSource, Case]
    ) -> MutantResult:
        """The machine code is also the same when the fault lies in a branch that no case's templates take."""
        with self._edited(mutant, probe) as copy:
            for source, case in users.items():
                code = worker.perform(self._job(case, Compile(copy, source))).answer
                if code is None:
                    return outcome(mutant, Fate.SURVIVED)
                if code != self._passed[case].kernels[source]:
                    if mutant.generic:
                        return outcome(mutant, Fate.SURVIVED, "no chosen case's template arguments make it matter")
                    return outcome(mutant, Fate.SAME_CODE)
        if self._users(mutant, self._skipped):
            return self.left_out(mutant)
        return outcome(mutant, Fate.SURVIVED, "no chosen case compiles this code")

    def left_out(self, mutant: Mutant) -> MutantResult:
        return outcome(mutant, Fate.NOT_JUDGED, f"its cases cannot run on {self._options.backend}")

    def _users(self, mutant: Mutant, cases: Mapping[Case, Usage]) -> dict[Case, set[KernelSource]]:
        """Returns the cases that may reach the fault, and through which kernels."""
        reaching = {s for s, reach in self._reach.items() if mutant.path in s.texts and mutant.definition in reach}
        return {case: kernels for case, usage in cases.items() if (kernels := reaching & usage.kernels.keys())}

    def _in_order(
        self, mutant: Mutant, users: Mapping[Case, set[KernelSource]], compiled: Mapping[KernelSource, str]
    ) -> Iterator[tuple[Case, set[KernelSource]]]:
        """Yields the case that killed a neighbour, then always the cheapest, given what has been compiled by then."""

        def cost(case: Case) -> tuple[bool, float]:
            seconds = self._passed[case].running + self._compile_seconds * len(users[case] - compiled.keys())
            return case is not self._killers.get((mutant.path, mutant.line)), seconds

        waiting = dict(users)
        while waiting:
            case = min(waiting, key=cost)
            yield case, waiting.pop(case)

    def _any_includer(self, mutant: Mutant) -> Iterator[tuple[Case, set[KernelSource]]]:
        """Yields one case that includes the file, to learn whether a mutant that no case reaches compiles."""
        includers = ((c, {s}) for c, usage in self._passed.items() for s in usage.kernels if mutant.path in s.texts)
        return itertools.islice(includers, 1)

    def _edited(self, mutant: Mutant, edit: Edit) -> AbstractContextManager[Copy]:
        return self._workspace.edited(mutant.path, edit.applied(self._texts[mutant.path]))

    def _job(self, case: Case, task: Compile | RunMutant) -> Job:
        timeout = seconds_until_hang(self._passed[case].running)
        return Job(case.module.path, case.id, replace(self._options, timeout=timeout), task)


def outcome(mutant: Mutant, fate: Fate, reason: str = "") -> MutantResult:
    return MutantResult(shown(mutant.path), mutant.line, mutant.fault, mutant.before, mutant.after, fate, reason)


def _ended_by(mutant: Mutant, result: CaseResult) -> MutantResult:
    finding = result.findings[-1]
    if result.status is Status.FAIL or finding.kind in _NOTICED:
        return outcome(mutant, Fate.KILLED, f"{finding.kind} in {result.id}")
    if finding.kind is Kind.COMPILE:
        return outcome(mutant, Fate.NOT_COMPILING)
    return outcome(mutant, Fate.ERROR, finding.message)
