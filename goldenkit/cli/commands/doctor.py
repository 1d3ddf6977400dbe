"""`goldenkit doctor`."""

import platform
from collections.abc import Sequence
from contextlib import closing

import click

from goldenkit.backends import BACKENDS, Choice, choose_backend
from goldenkit.cli.checkup import Check, check_machine
from goldenkit.cli.project import configured_backends
from goldenkit.cli.starter import write_starter
from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.results import CaseResult, ExitCode, Status
from goldenkit.core.version import VERSION
from goldenkit.core.words import listed
from goldenkit.report.console import Screen
from goldenkit.report.wording import case_lines
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.suite.run.jobs import Job, RunOptions, TaskContext
from goldenkit.suite.run.supervisor import run_case
from goldenkit.suite.run.tasks import judge_fully
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker

_INDENT = 13  # of a check's text


@click.command()
def doctor() -> int:
    """Say which backends work here, and how to fix the others.

    A backend works if it compiles and runs a small kernel, and the result is right. The exit code is 0 if any does.
    """
    screen = Screen()
    screen.line((f"goldenkit {VERSION}", "bold"), f", Python {platform.python_version()}")
    checks = check_machine()
    for check in checks:
        _print(screen, check)
    screen.line()
    working = []
    for backend in BACKENDS:
        check = _try(backend, checks)
        _print(screen, check)
        if check.ok:
            working.append(backend)
    if not working:
        screen.line(("No backend works.", "bold red"), " Any one is enough.")
        return ExitCode.NO_VERDICT
    try:
        choice = choose_backend("auto", configured_backends)
    except UnsupportedError:
        choice = Choice((configured_backends() or [*BACKENDS])[-1], "")
    second = f", and checks what passes there on {choice.second} too" if choice.second else ""
    advice = "" if choice.backend in working else f" Until that works, give --backend {working[0]}."
    screen.line(f"`goldenkit run` takes {choice.backend}{second}.{advice}")
    return ExitCode.PASSED


def _print(screen: Screen, check: Check) -> None:
    first, *rest = check.text.splitlines()
    screen.line(("ok  ", "green") if check.ok else ("no  ", "bold yellow"), (f"{check.subject:<9}", "bold"), first)
    for line in rest:
        screen.line(line, indent=_INDENT)
    if check.fix:
        screen.line(("fix: ", "bold"), check.fix, indent=_INDENT)


def _try(backend: str, checks: Sequence[Check]) -> Check:
    lacking = [check.subject for check in checks if check.subject in BACKENDS[backend].needs and not check.ok]
    see_above = f"cannot run; see {listed(lacking)} above" if lacking else ""
    try:
        # What the checks object to may work all the same, so only what `run` would refuse goes untried.
        choose_backend(backend)
        result = _run_starter(backend)
    except GoldenkitError as error:
        return Check(backend, see_above if see_above and isinstance(error, UnsupportedError) else str(error), False)
    if result.status is Status.PASS:
        return Check(backend, "compiled and ran a kernel, and its result was right")
    lines = [see_above or "a small kernel did not pass", *case_lines(result), *result.printed.splitlines()[-10:]]
    return Check(backend, "\n".join(lines), False)


def _run_starter(backend: str) -> CaseResult:
    # A cached kernel would prove no compiler, and one in a new folder is never found in the cache.
    with scratch_folder() as root, closing(Worker()) as worker:
        suite, _ = write_starter(root / "cases", "Doctor")
        case = cases_in(suite, suite.parent)[-1]
        store = GoldenStore(root / "golden")
        options = RunOptions(backend, suite.parent, store, store.root)
        return run_case(worker, case, options, Job(suite, case.id, options, _judge_with_all_libraries))


def _judge_with_all_libraries(given: TaskContext) -> Done:
    BACKENDS[given.options.backend].load_arrays()
    return judge_fully(given)
