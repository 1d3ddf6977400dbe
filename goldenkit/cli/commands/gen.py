"""`goldenkit gen`."""

from contextlib import closing
from functools import cached_property

import click
from msgspec import Struct

from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, timeout_option
from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.cli.rerunning import renewal_notes, stale_among
from goldenkit.core.errors import GoldenkitError, StaleGoldenError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.report.console import Screen
from goldenkit.report.terminal import print_notes
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import Catalog, discover
from goldenkit.suite.goldens.generate import DEFAULT_SEED, UnrecordedError, generate, stored_seed
from goldenkit.suite.goldens.pruning import orphans
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, Job, RunOptions
from goldenkit.suite.selection import Selection
from goldenkit.workers.pool import Worker


@click.command()
@takes_cases
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help=f"Seed for the inputs.  [default: the case's stored one, else {DEFAULT_SEED}]",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if the suite no longer reproduces what is stored.")
@click.option("--accept", is_flag=True, help="Replace a snapshot even if the kernel now differs beyond its rule.")
@click.option("--foreign-names", is_flag=True, help="Name the files after the operation's aliases.")
@click.option("--prune", is_flag=True, help="Remove what goldenkit wrote for cases that no longer exist.")
@backend_option
@timeout_option(DEFAULT_TIMEOUT)
def gen(
    request: Request,
    seed: int | None,
    check: bool,
    accept: bool,
    foreign_names: bool,
    prune: bool,
    backend: str,
    timeout: float,
) -> int:
    """Write the inputs and goldens of cases.

    Only a case with a snapshot is launched. With no CASE, --prune generates nothing.
    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    if check and (accept or foreign_names):
        raise click.UsageError(
            f"--check writes nothing, so --{'accept' if accept else 'foreign-names'} has no meaning with it."
        )
    only_prunes = prune and not request.everything and request.selection == Selection()
    outputs, project = Outputs({}), request.project
    catalog = discover(project.cases) if prune else None
    cases, broken = request.resolve(default_to_all=prune, catalog=catalog)
    unwanted, spared = _to_prune(request, catalog, cases) if catalog else ([], ())
    outputs.add(*broken)
    cases = [] if only_prunes else cases
    with closing(Worker()) as worker, outputs.screen.progress(len(cases), "") as advance:
        generator = _Generator(project, seed, accept, foreign_names, backend, timeout, worker, outputs.screen)
        for case in cases:
            outputs.add(generator.check(case) if check else generator.write(case))
            advance(case.id)
    outputs.add(*(_orphaned(directory) if check else _pruned(directory) for directory in unwanted))

    def summarise(screen: Screen, run: RunResult) -> None:
        print_notes(screen, run)
        pruned = sum(outputs.results[directory.path.name].status is Status.PASS for directory in unwanted)
        counts = {
            "out of date" if check else "failed and not recorded": run.count(Status.FAIL),
            "not checked" if check else "not generated": run.count(Status.ERROR),
            "skipped": run.count(Status.SKIP),
            "written": generator.written,
            "reproduced" if check else "unchanged": run.count(Status.PASS) - generator.written - pruned,
            "pruned": pruned,
        }
        tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        screen.line(tally or "nothing to prune", f" in {shown(project.golden)}")

    notes = renewal_notes(stale_among(cases, outputs.results), project)
    code = outputs.finish(RunResult("", "", (), 0.0, command="gen", notes=(*spared, *notes)), summarise)
    return code if outputs.results else 0


class _Generator(Struct, dict=True):
    project: Project
    seed: int | None
    accept: bool
    foreign_names: bool
    backend: str
    timeout: float
    worker: Worker
    screen: Screen
    written: int = 0

    def check(self, case: Case) -> CaseResult:
        try:
            self.project.store.check(case, self.seed)
        except StaleGoldenError as error:
            return CaseResult(case.id, Status.FAIL, (Finding.of(error),))
        except GoldenkitError as error:
            return CaseResult.of_error(case.id, error)
        return CaseResult(case.id, Status.PASS)

    def write(self, case: Case) -> CaseResult:
        directory = CaseDirectory(self.project.golden / case.id)
        try:
            try:
                changed, notes = generate(case, directory, self.seed, foreign_names=self.foreign_names)
            except UnrecordedError:
                return self._record(case, stored_seed(directory) if self.seed is None else self.seed)
        except GoldenkitError as error:
            return CaseResult.of_error(case.id, error)
        self.written += changed
        return CaseResult(case.id, Status.PASS, notes=tuple(notes))

    def _record(self, case: Case, seed: int) -> CaseResult:
        # Most projects have no snapshot, and need not wait for these to load.
        from goldenkit.suite.run.recording import Record
        from goldenkit.suite.run.supervisor import located, skipped
        from goldenkit.suite.run.tasks import FreshData

        if skip := skipped(case, self._launching.backend):
            return skip
        job = Job(case.module.path, case.id, self._launching, Record(seed, self.foreign_names, self.accept))
        done = self.worker.perform(job)
        self.written += bool(done.answer)
        return located(self.worker, replace(job, set_up=FreshData(seed)), done)

    @cached_property
    def _launching(self) -> RunOptions:
        project, backend = self.project, announce_backend(self.screen, self.backend).backend
        return RunOptions(backend, project.cases, project.store, project.golden, timeout=self.timeout)


def _to_prune(request: Request, catalog: Catalog, cases: list[Case]) -> tuple[list[CaseDirectory], tuple[str, ...]]:
    """Keeps to the chosen suites, unless those are all there are. Also returns a note on what that spares."""
    found = orphans(request.project.golden, catalog)
    if request.selection != Selection() or request.project.may_share_golden:
        reason = "no chosen case is theirs"
    elif catalog.empty_folders:
        reason = f"{shown(catalog.empty_folders[0])} is empty, and may be their suite's. Fill it or remove it"
    else:
        return found, ()
    suites = {directory: directory.path.name.partition(".")[0] for directory in found}
    others = sorted({*suites.values()} - {case.suite for case in cases})
    notes = (f"the directories of {listed(others)} were not pruned, as {reason}",) if others else ()
    return [directory for directory in found if suites[directory] not in others], notes


def _orphaned(directory: CaseDirectory) -> CaseResult:
    message = f"{shown(directory.path)} belongs to no case. Without --check, --prune removes it."
    return CaseResult(directory.path.name, Status.FAIL, (Finding(Kind.STALE, message),))


def _pruned(directory: CaseDirectory) -> CaseResult:
    try:
        kept = directory.prune()
    except GoldenkitError as error:
        return CaseResult.of_error(directory.path.name, error)
    note = f"pruned, but for {listed(kept)}, which goldenkit did not write" if kept else "pruned, as the case is gone"
    return CaseResult(directory.path.name, Status.PASS, notes=(note,))
