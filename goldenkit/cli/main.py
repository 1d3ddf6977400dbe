"""The `goldenkit` command, and the one place where errors become messages and exit codes."""

import os
import signal
import sys
from contextlib import ExitStack
from importlib import import_module

import click

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.starting import lasting_imports
from goldenkit.core.version import VERSION

# Each is a module in commands/. It loads only when it runs, so that --help need not wait for NumPy.
_COMMANDS = {
    "new": "Write a small working suite to start from.",
    "list": "List the cases.",
    "gen": "Write the inputs and goldens of cases.",
    "run": "Launch the kernels of cases and judge their outputs.",
    "show": "Print a tensor, with golden and output side by side.",
    "diff": "Compare files, or the trees that runs leave.",
    "report": "Merge JSON reports and render them in any format.",
    "audit": "Find cases that are too weak to fail.",
    "probe": "Try cases at the sizes and on the values that break kernels.",
    "sweep": "Search for the input that breaks a kernel.",
    "bench": "Time kernels that pass their cases.",
    "doctor": "Say which backends work here, and how to fix the others.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        members = vars(import_module(f"goldenkit.cli.commands.{cmd_name}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from goldenkit.core.words import did_you_mean

            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="goldenkit")
def goldenkit() -> None:
    """Test GPU kernels against golden files.

    Exit codes: 0 all passed; 1 something failed; 2 nothing failed, but something could not be judged, nothing ran,
    or the call was wrong.
    """


def main() -> None:
    # A closed stream is None, and the first file to be opened would take its number.
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "w" if number else "r"))
    # A cancelled CI job then cleans up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            # Each session of --watch starts its own.
            if sys.argv[1:2] == ["run"] and "--watch" not in sys.argv:
                from goldenkit.workers.child import one_started_early

                stack.enter_context(one_started_early())
            with lasting_imports():
                for name in _COMMANDS.keys() & sys.argv[1:2]:
                    import_module(f"goldenkit.cli.commands.{name}")
            sys.exit(goldenkit.main(prog_name="goldenkit", standalone_mode=False))
    except (click.ClickException, click.Abort, KeyboardInterrupt, GoldenkitError, OSError) as error:
        sys.exit(_explained(error))


def _explained(error: BaseException) -> int:
    from goldenkit.core.results import ExitCode
    from goldenkit.report.console import Screen

    if isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, click.Abort | KeyboardInterrupt):
        Screen(stderr=True).line("Interrupted. Each case directory is either as it was or complete.")
    else:
        Screen(stderr=True).line(("error: ", "bold red"), str(error))
    return ExitCode.NO_VERDICT
