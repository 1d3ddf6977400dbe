"""`goldenkit run --watch`: one round of the cases that are due after another.

Python cannot unload what a suite has imported, nor a process every library. So the command itself imports no suite. It
forks a process for each round, which starts workers of its own.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import click
from msgspec import Struct

from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.cli.running import finish_run, run_showing_progress
from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, ExitCode, RunResult, Status
from goldenkit.core.words import counted, listed
from goldenkit.report.console import Screen, one_line
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.mark import RunMark
from goldenkit.suite.case import Case
from goldenkit.suite.journal import keep_journal, read_journal
from goldenkit.suite.run.history import History
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.tools.watch import Ledger
from goldenkit.workers.pool import open_workers

_LISTING = "listing"  # the journal of the round's own process; a case's id holds a dot
_MOST_NAMED = 3
_ENDING = (signal.SIGINT, signal.SIGTERM)


class Round(Struct):
    """What one round is given, and what it hands back."""

    ledger: Ledger
    journals: Path
    failures: set[str]  # the ids that --failed meant when the command began
    code: int = ExitCode.NO_VERDICT
    problem: str = ""  # why no case could run
    saved: Sequence[Path] = ()  # during the round
    was_interrupted: bool = False

    def run(
        self, cases: list[Case], blank: RunResult, options: RunOptions, jobs: int, project: Project, outputs: Outputs
    ) -> int:
        """Runs the cases that have no result. It sums up only if nothing was saved meanwhile."""
        assert outputs.tree
        ledger, broken = self.ledger, dict[str, CaseResult](outputs.results)
        ledger.note_read(read_journal(self.journals / _LISTING))
        # A skip may be decided here, with no worker to keep a journal.
        settled = {case_id for case_id, result in ledger.results.items() if result.status is not Status.SKIP}
        ledger.keep_only(case.id for case in cases if case.id in settled)
        due = [case for case in cases if case.id not in settled]
        outputs.screen.line(f"Running {len(due)} of {counted(len(cases), 'case')}.")
        outputs.tree.start(due, whole=False)
        ledger.note_goldens(path for case in due for path in CaseDirectory(project.golden / case.id).given_files())
        with open_workers(jobs) as workers:
            run_showing_progress(due, options, workers, project, outputs)
            self.was_interrupted = workers[0].interrupted.is_set()
        done = [case for case in due if case.id in outputs.results]
        for case in done:
            read, goldens = read_journal(self.journals / case.id), CaseDirectory(project.golden / case.id).given_files()
            ledger.note_result(outputs.results[case.id], case.module.directory, read, goldens)
        History(project.cases).record(outputs.results[case.id] for case in done)
        self.saved, products = ledger.end_round()
        if products:
            outputs.screen.line(
                ("note: ", "bold"), f"{_some(products)} changed during two runs in a row, and starts no third"
            )
        if self.saved and not self.was_interrupted:
            return ExitCode.NO_VERDICT
        outputs.results = broken | ledger.results
        return finish_run(cases, blank, project, outputs)


def keep_watching(context: click.Context, project: Project, reports: Sequence[Path]) -> int:
    """Performs the command once for each round, and returns the exit code of the last."""
    screen, ledger, failures, is_first = Screen(), Ledger(), History(project.cases).failures(), True
    with scratch_folder() as journals:
        while True:
            ledger.start_round(project.cases, [project.golden, *reports])
            last = _in_new_process(Round(ledger, journals, failures), context)
            if last.was_interrupted:
                return last.code
            if last.problem and is_first:
                raise GoldenkitError(last.problem)
            ledger, is_first = last.ledger, False
            if last.problem:
                ledger.note_read(read_journal(journals / _LISTING))
                RunMark(project.golden).set_if_used()
                Screen(stderr=True).line(("error: ", "bold red"), last.problem)
            try:
                if not last.saved:
                    screen.line(("Waiting for a save. Ctrl-C ends this.", "dim"))
                screen.line("\n", ("Changed: ", "bold"), _some(last.saved or ledger.await_save()))
            except KeyboardInterrupt:
                return last.code


def _in_new_process(given: Round, context: click.Context) -> Round:
    """Ctrl-C is passed on to the process, and its answer is still awaited."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_perform, args=(given, context, theirs))
    with closing(theirs):
        process.start()
    try:
        ours.poll(None)
    except KeyboardInterrupt:
        given.was_interrupted = True
        process.terminate()
    try:
        answer: Round = ours.recv()
    except (EOFError, OSError):
        answer = given
        answer.problem = "a suite ended the process that imported it. `goldenkit list` shows how."
    process.join()
    answer.was_interrupted |= given.was_interrupted
    return answer


def _perform(given: Round, context: click.Context, connection: "Connection[Round, object]") -> None:
    for number in _ENDING:
        signal.signal(number, _interrupt_once)
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    keep_journal(given.journals / _LISTING)
    context.obj = given
    try:
        given.code = context.command.invoke(context)
    except KeyboardInterrupt:
        given.was_interrupted = True
    except (GoldenkitError, click.ClickException, OSError) as error:
        given.problem = error.format_message() if isinstance(error, click.ClickException) else str(error)
    with suppress(KeyboardInterrupt, OSError):
        sys.stdout.flush()
        connection.send(given)
    # A thread that a suite started must not keep the process alive.
    os._exit(0)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes both from the terminal and from the command, and the second must not cut the clean-up short."""
    for number in _ENDING:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _end_with_the_command() -> None:
    if command := multiprocessing.parent_process():
        command.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _some(paths: Sequence[Path]) -> str:
    names = [one_line(shown(path)) for path in paths[:_MOST_NAMED]]
    return listed([*names, f"{len(paths) - _MOST_NAMED} more"] if len(paths) > _MOST_NAMED else names)
