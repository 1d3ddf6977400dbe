"""`goldenkit run --watch`: one round of the cases that are due after another."""

import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.casedir.mark import RunMark
from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.cli.running import finish_run, run_showing_progress
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import cache_directory, shown, staged
from goldenkit.core.results import CaseResult, ExitCode, RunResult, Status
from goldenkit.core.words import counted, listed
from goldenkit.report.console import Screen, one_line
from goldenkit.run.history import History
from goldenkit.run.tree import RunTree
from goldenkit.suite.case import Case
from goldenkit.suite.journal import ABSENT, Entry, Use, keep_journal, read_journal, stamp_of
from goldenkit.watch.ledger import Changes, Ledger
from goldenkit.watch.sessions import SessionProcess
from goldenkit.watch.waiting import await_changes
from goldenkit.workers.lanes import Lane, open_lanes
from goldenkit.workers.messages import RunOptions

_LISTING = "listing"  # the journal of the session itself; a case's id holds a dot
_MOST_NAMED = 3


class _State(Struct):
    """What one session hands to the next."""

    ledger: Ledger
    journals: Path
    code: int = ExitCode.NO_VERDICT
    is_first: bool = True
    is_over: bool = False


def keep_watching(context: click.Context, project: Project, failures: set[str]) -> int:
    """Has one session after another perform the command, and returns the exit code of the last round."""

    def work(state: _State) -> _State:
        return Session(state, failures).perform(context, project)

    with staged(cache_directory("watch") / "journals", folder=True) as journals:
        state, standby = _State(Ledger(), journals), SessionProcess(work)
        try:
            while not state.is_over:
                with closing(standby) as session:
                    standby = SessionProcess(work)
                    answer = session.perform(state)
                if session.was_interrupted:
                    return answer.code if answer else ExitCode.NO_VERDICT
                state = replace(answer or _after_crash(state, project), is_first=False)
        finally:
            standby.close()
    return state.code


def _after_crash(state: _State, project: Project) -> _State:
    ledger = Ledger()
    ledger.open(project.cases, [project.golden])
    ledger.note_listing(read_journal(state.journals / _LISTING))
    _await_mending(ledger, project, "a suite ended the process that imported it. `goldenkit list` shows how.")
    return _State(ledger, state.journals)


def _await_mending(ledger: Ledger, project: Project, problem: str) -> None:
    RunMark(project.golden).set_if_used()
    Screen(stderr=True).line(("error: ", "bold red"), problem)
    _await(ledger)


def _await(ledger: Ledger) -> Changes:
    Screen().line(("Waiting for a save. Ctrl-C ends this.", "dim"))
    return _announced(await_changes(ledger))


def _announced(changes: Changes) -> Changes:
    screen = Screen()
    if changes.ignored:
        screen.line(
            ("note: ", "bold"), f"{_some(changes.ignored)} changed during two runs in a row, and starts no third"
        )
    if changes.paths:
        screen.line("\n", ("Changed: ", "bold"), _some(changes.paths))
    return changes


def _some(paths: Sequence[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return listed([*(one_line(shown(path)) for path in paths[:_MOST_NAMED]), *[f"{more} more"] * (more > 0)])


class Session:
    """Performs the command from its start, and then goes on with the same suites and workers for as long as it can."""

    def __init__(self, state: _State, failures: set[str]) -> None:
        self._state, self._ledger = replace(state, code=ExitCode.NO_VERDICT), state.ledger
        self.failures = failures  # the ids that --failed meant when the command began

    def perform(self, context: click.Context, project: Project) -> _State:
        state, self._project, context.obj = self._state, project, self
        keep_journal(state.journals / _LISTING, project.cases, project.cases)
        with suppress(KeyboardInterrupt):
            try:
                context.command.invoke(context)
            except (GoldenkitError, click.ClickException, OSError) as error:
                state.code = ExitCode.NO_VERDICT
                problem = error.format_message() if isinstance(error, click.ClickException) else str(error)
                if state.is_first:
                    state.is_over = True
                    Screen(stderr=True).line(("error: ", "bold red"), problem)
                else:
                    self._ledger.note_listing(read_journal(state.journals / _LISTING))
                    _await_mending(self._ledger, self._project, problem)
            sys.stdout.flush()
            return state
        return replace(state, is_over=True)

    def open(self, project: Project, outputs: Outputs) -> None:
        """Comes before the suites are imported, so that no save goes unseen."""
        self._project, self._outputs = project, outputs
        self._ledger.open(project.cases, [project.golden, *outputs.paths.values()])

    def run(self, cases: list[Case], broken: list[CaseResult], blank: RunResult, options: RunOptions, jobs: int) -> int:
        ledger, state = self._ledger, self._state
        ledger.note_listing(read_journal(state.journals / _LISTING))
        # A skip may be decided here, with no worker to keep a journal.
        ledger.keep_only({key for key, result in ledger.results.items() if result.status is not Status.SKIP})
        ledger.keep_only({case.id for case in cases})
        options, outputs = replace(options, journals=state.journals), self._outputs
        with open_lanes(jobs) as lanes:
            while True:
                state.code = ExitCode.NO_VERDICT
                outputs.tree = RunTree(self._project.golden, blank)
                outputs.add(*broken)
                self._run_due(cases, options, lanes, outputs)
                interrupted = lanes[0].interrupted.is_set()
                changes = _announced(ledger.settle(after_run=True))
                # What was saved meanwhile is run first, so that no summary or report holds a pass of the old files.
                if interrupted or not changes.paths:
                    outputs.results = {suite.id: suite for suite in broken} | ledger.results
                    state.code = finish_run(cases, blank, self._project, outputs)
                    if interrupted:
                        raise KeyboardInterrupt
                    changes = _await(ledger)
                else:
                    # A kernel that was saved while it was compiled may be remembered under its old text.
                    changes = replace(changes, outdates_processes=True)
                state.code, outputs = ExitCode.NO_VERDICT, Outputs(outputs.paths, verbose=outputs.verbose)
                outputs.claim()
                if changes.outdates_processes:
                    return state.code

    def _run_due(self, cases: list[Case], options: RunOptions, lanes: list[Lane], outputs: Outputs) -> None:
        assert outputs.tree
        due = [case for case in cases if case.id not in self._ledger.results]
        outputs.screen.line(f"Running {len(due)} of {counted(len(cases), 'case')}.")
        outputs.tree.start(due, whole=False)
        before = {case.id: self._goldens(case) for case in due}
        run_showing_progress(due, options, lanes, self._project, outputs)
        done = [case for case in due if case.id in outputs.results]
        for case in done:
            # Of two stamps the first counts. The run may have generated the files that were absent.
            goldens = [*(entry for entry in before[case.id] if entry.stamp != ABSENT), *self._goldens(case)]
            entries = [*goldens, *read_journal(self._state.journals / case.id)]
            self._ledger.note(outputs.results[case.id], case.module.directory, entries)
        History(self._project.cases).record(outputs.results[case.id] for case in done)

    def _goldens(self, case: Case) -> list[Entry]:
        paths = map(str, CaseDirectory(self._project.golden / case.id).given_files())
        return [Entry(Use.READ, path, stamp_of(path)) for path in paths]
