"""Scores suites by the share of their mutants that they kill."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TypeAlias

from msgspec import Struct

from goldenkit.compile.tree import first_unparsed_line
from goldenkit.core.cache import scratch_folder
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Fate, Finding, MutantResult, Mutation, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.suite.run.supervisor import skipped
from goldenkit.tools.audit.campaign import Campaign, Workspace, outcome
from goldenkit.tools.audit.mutants import Mutant
from goldenkit.tools.audit.tasks import RunOriginal, name_kernels
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker, in_parallel, open_workers

# Given a number of steps and their name, yields the function to call after each, with the news so far.
Progress: TypeAlias = Callable[[int, str], AbstractContextManager[Callable[[str], None]]]

_MOST_NAMED = 5


class MutationOptions(Struct, frozen=True):
    run: RunOptions
    jobs: int
    limit: int | None  # mutants to try in each suite
    min_score: float  # percent


def score_suites(cases: Sequence[Case], options: MutationOptions, progress: Progress) -> Iterator[CaseResult]:
    """Yields one result for each suite, under its name. After Ctrl-C, those that were not finished are errors."""
    with scratch_folder() as scratch, open_workers(options.jobs) as workers:
        workspace = Workspace(scratch)
        for suite in dict.fromkeys(case.suite for case in cases):
            started = time.monotonic()
            result = CaseResult.interrupted(suite)
            with suppress(KeyboardInterrupt):
                if not workers[0].interrupted.is_set():
                    chosen = [case for case in cases if case.suite == suite]
                    result = _SuiteScorer(chosen, options, workspace, workers, progress).score()
            yield replace(result, seconds=time.monotonic() - started)


class _SuiteScorer(Struct, frozen=True):
    cases: Sequence[Case]
    options: MutationOptions
    workspace: Workspace
    workers: Sequence[Worker]
    progress: Progress

    @property
    def suite(self) -> str:
        return self.cases[0].suite

    def score(self) -> CaseResult:
        if all(skips := [skipped(case, self.options.run.backend) for case in self.cases]) and skips[0]:
            return replace(skips[0], id=self.suite)
        originals = self._run_originals()
        if failed := [done.result for done in originals.values() if done.answer is None]:
            return self._refusal(failed)
        passed, left_out = (
            {case: originals[case].answer for case in self.cases if originals[case].result.status is status}
            for status in (Status.PASS, Status.SKIP)
        )
        campaign = Campaign(passed, left_out, self.options.run, self.workspace)
        chosen = candidates = [mutant for mutant in campaign.mutants if campaign.can_judge(mutant)]
        notes = list(self._blind_spots(campaign))
        if self.options.limit and self.options.limit < len(candidates):
            sample = set(random.Random(0).sample(candidates, self.options.limit))
            chosen = [mutant for mutant in candidates if mutant in sample]
            notes.append(f"--limit chose {len(chosen)} of {len(candidates)} mutants")
        fates = self._judge(campaign, chosen)
        fates += [campaign.left_out(mutant) for mutant in campaign.mutants if not campaign.can_judge(mutant)]
        return _verdict(self.suite, Mutation.of(fates), notes, self.options.min_score)

    def _run_originals(self) -> dict[Case, Done]:
        originals: dict[Case, Done] = {}

        def run(worker: Worker, case: Case) -> None:
            task = name_kernels if skipped(case, self.options.run.backend) else RunOriginal(self.workspace.original)
            originals[case] = worker.perform(Job(case.module.path, case.id, self.options.run, task))

        with self.progress(len(self.cases), f"{self.suite}: unmutated cases") as advance:
            in_parallel(self.workers, self.cases, run, lambda _: advance(""))
        return originals

    def _judge(self, campaign: Campaign, mutants: Sequence[Mutant]) -> list[MutantResult]:
        fates: dict[Mutant, MutantResult] = {}
        tally: Counter[Fate] = Counter()
        with suppress(KeyboardInterrupt), self.progress(len(mutants), f"{self.suite}: mutants") as advance:

            def record(pair: tuple[Mutant, MutantResult]) -> None:
                fates.update([pair])
                tally[pair[1].fate] += 1
                advance(f"{tally[Fate.KILLED]} killed, {tally[Fate.SURVIVED]} survived")

            in_parallel(self.workers, mutants, lambda worker, mutant: (mutant, campaign.judge(worker, mutant)), record)
        return [fates.get(mutant) or outcome(mutant, Fate.ERROR, "the run was interrupted") for mutant in mutants]

    def _refusal(self, failed: Sequence[CaseResult]) -> CaseResult:
        message = (
            f"there is no score, because {counted(len(failed), 'case')} did not pass on the unmutated kernels. "
            "`goldenkit run` says why; fix them or leave them out."
        )
        causes = sorted(f"{result.id}: {result.findings[-1].kind}: {result.findings[-1].message}" for result in failed)
        details = tuple(self.workspace.in_real_names(cause.partition("\n")[0]) for cause in causes[:_MOST_NAMED])
        return CaseResult(self.suite, Status.ERROR, (Finding(Kind.UNMUTATED, message, details),))

    def _blind_spots(self, campaign: Campaign) -> Iterator[str]:
        for path, text in campaign.files.items():
            if line := first_unparsed_line(text):
                yield f"{shown(path)}:{line} is beyond the parser, so code there may have no mutants"
        for path in sorted(self.cases[0].module.directory.glob("[!.]*")):
            if path.suffix in (".cu", ".cuh") and path.resolve() not in campaign.files:
                yield f"{shown(path)} is not judged: no chosen case compiles it"


def _verdict(suite: str, mutation: Mutation, notes: list[str], min_score: float) -> CaseResult:
    """Survivors are findings whether or not the suite passes."""
    by_fate = {fate: [mutant for mutant in mutation.mutants if mutant.fate is fate] for fate in Fate}
    findings, status = [Finding(Kind.SURVIVOR, str(mutant)) for mutant in by_fate[Fate.SURVIVED]], Status.PASS
    for (file, reason), count in Counter((m.file, m.reason) for m in by_fate[Fate.NOT_JUDGED]).items():
        notes.append(f"{counted(count, 'mutant')} of {file} not judged: {reason}")
    if errors := by_fate[Fate.ERROR]:
        message = f"the score leaves out {counted(len(errors), 'mutant')} with no verdict: {errors[0].reason}"
        findings, status = [Finding(Kind.NO_SCORE, message), *findings], Status.ERROR
    elif mutation.score is None:
        message = "no mutant counts. Mutants are made of the files that launch() gives to dev.kernel()."
        findings, status = [Finding(Kind.NO_SCORE, message)], Status.ERROR
    elif 100 * mutation.killed < min_score * (mutation.killed + mutation.survived):
        message = f"{mutation}, below --min-score {min_score:g}. Add cases that the survivors would fail."
        findings, status = [Finding(Kind.WEAK, message), *findings], Status.FAIL
    return CaseResult(suite, status, tuple(findings), tuple(notes), mutation=mutation)
