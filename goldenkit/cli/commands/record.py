"""`goldenkit record`."""

import os
import shlex
import signal
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from goldenkit.attach.command.exchange import Settings
from goldenkit.attach.recording.calls import FOLDER, Call, Exchange, Origin, Wish
from goldenkit.cli.adding import add_git_lines, require_free
from goldenkit.cli.choosing import cases_option, golden_option
from goldenkit.cli.commands.exec import DEFAULT_BUDGET, PASSES_THE_REST_ON, run_and_report, takes_a_command
from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, ExitCode, Status
from goldenkit.core.words import counted
from goldenkit.report.console import Screen, one_line
from goldenkit.report.terminal import CasePrinter
from goldenkit.suite.module import SUITE_FILE
from goldenkit.tools.command import usable_memory
from goldenkit.tools.record.keeping import Destination, Keeping
from goldenkit.tools.record.target import default_name, parse_target, title_of

_MOST_NAMED = 3
_SECONDS = click.FloatRange(min=0, min_open=True)


class _FunctionThenCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may also follow the function, and end only at the first word of the command."""
        valued = {flag for each in self.params if isinstance(each, click.Option) for flag in each.opts}
        options, words, rest = list[str](), list[str](), list(args)
        while rest and len(words) < 2 and rest[0] != "--":
            count = 2 if rest[0] in valued else 1
            (options if rest[0].startswith("-") else words).extend(rest[:count])
            del rest[:count]
        if len(words) < 2:
            rest = rest[1:]
        return super().parse_args(ctx, [*options, *(["--"] if words or rest else []), *words, *rest])


@click.command(cls=_FunctionThenCommand, context_settings=PASSES_THE_REST_ON)
@click.argument("function", metavar="MODULE:FUNCTION")
@takes_a_command
@click.option("--name", help="Of the suite; the function's by default.")
@click.option("--calls", type=click.IntRange(min=1), default=8, show_default=True, help="The most calls to keep.")
@click.option("--mib", type=click.IntRange(min=1), default=64, show_default=True, help="The most data to keep, in MiB.")
@click.option("--budget", type=_SECONDS, default=DEFAULT_BUDGET, metavar="SECONDS", help="For each test, as in exec.")
@cases_option
@golden_option
def record(
    function: str,
    command: tuple[str, ...],
    backend: str,
    name: str | None,
    calls: int,
    mib: int,
    budget: float,
    cases: Path | None,
    golden: Path | None,
) -> int:
    """Turn the calls that a command makes of a function into cases.

    \b
    goldenkit record mylib.ops:rms_norm python generate.py

    It runs the command as exec does, keeps one call for each set of shapes, dtypes, strides and options, and writes a
    suite and its golden files. Nothing is overwritten.
    """
    wish, project = parse_target(function, calls, mib << 20), Project.locate(cases, golden)
    destination = Destination(default_name(wish) if name is None else name, project.cases, project.store)
    try:
        require_free(destination.name, project)
    except GoldenkitError as error:
        raise GoldenkitError(f"{error} --name gives one.") from None
    destination.require_empty()
    with scratch_folder() as folder:
        (exchange := Exchange(folder)).send(wish)
        code = _run(command, Settings(backend, budget, usable_memory()), exchange)
        origin, screen, results = exchange.receive(Origin), Screen(stderr=True), list[CaseResult]()
        if not origin or origin.problem or not (found := exchange.calls()):
            screen.line(("error: ", "bold red"), origin.problem if origin and origin.problem else _unseen(wish, origin))
            return ExitCode.NO_VERDICT if origin and origin.problem else code or ExitCode.NO_VERDICT
        keeping, printer = Keeping(exchange, wish, origin, command, backend, destination), CasePrinter(screen)
        if candidates := [call for call in found if not call.left_out]:
            screen.line(f"Trying {counted(len(candidates), 'call')} of {title_of(wish)} as cases.")
            found = [*keeping.tried(candidates, results.append), *(call for call in found if call.left_out)]
        for result in results:
            printer(result)
        printer.close()
        _print_left_out(screen, found)
        if kept := [call for call in found if not call.left_out]:
            _print_written(screen, project, destination, keeping.write(kept), has_failed=bool(code))
        else:
            screen.line(("error: ", "bold red"), "no call could be kept, so nothing was written.")
    if any(result.status is Status.FAIL for result in results):
        return code or ExitCode.FAILED
    return code or (ExitCode.PASSED if kept and not results else ExitCode.NO_VERDICT)


def _run(command: tuple[str, ...], settings: Settings, exchange: Exchange) -> int:
    """Leaves this process's environment and signals as they were, for the workers that come next."""
    environment, handlers = dict(os.environ), {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}
    os.environ[FOLDER] = str(exchange.folder)
    try:
        return run_and_report(command, settings, Outputs({}))
    finally:
        os.environ.clear()
        os.environ.update(environment)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _unseen(wish: Wish, origin: Origin | None) -> str:
    if origin:
        return f"the command made no call of {title_of(wish)} from Python, outside torch.compile and CUDA graphs."
    return (
        f"the command never imported {wish.module}. Name the module as the program does. A script that is run is no "
        "module: move its function into a file that it imports."
    )


def _print_left_out(screen: Screen, calls: Sequence[Call]) -> None:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for call in calls:
        if call.left_out:
            by_reason[call.left_out].append(call.summary)
    for reason, summaries in by_reason.items():
        # Calls that could not be described cannot be told apart either.
        amount = counted(len(summaries), "distinct call") if any(summaries) else "calls"
        screen.line((f"Left out {amount}: ", "bold yellow"), one_line(reason))
        for summary in filter(None, summaries[:_MOST_NAMED]):
            screen.line((one_line(summary), "dim"), indent=2)
        if summaries[_MOST_NAMED:]:
            screen.line((f"and {len(summaries) - _MOST_NAMED} more", "dim"), indent=2)


def _print_written(
    screen: Screen, project: Project, destination: Destination, notes: dict[str, list[str]], *, has_failed: bool
) -> None:
    screen.line(f"Wrote {shown(destination.home / SUITE_FILE)}, and {counted(len(notes), 'case')}:")
    for case_id, remarks in notes.items():
        screen.line(shown(project.golden / case_id), (f"  {one_line('; '.join(remarks))}".rstrip(), "dim"), indent=2)
    add_git_lines(project, screen)
    if has_failed:
        screen.line(("note: ", "bold"), "the command did not pass, so these snapshots may be wrong. Add a reference.")
    screen.line(("Next: ", "bold"), shlex.join(project.command("run", destination.name)))
