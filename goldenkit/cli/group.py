"""The list of commands, and the one place where errors become messages and exit codes."""

from importlib import import_module

import click

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.version import VERSION

# Each is a module in commands/. It loads only when it runs, so that --help need not wait for NumPy.
COMMANDS = {
    "exec": "Run the tests or programs that you have, with a checked GPU in them.",
    "record": "Turn the calls that a command makes of a function into cases.",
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
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"goldenkit.cli.commands.{cmd_name}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from goldenkit.core.words import did_you_mean

            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="goldenkit")
def goldenkit() -> None:
    """Test GPU kernels against golden files.

    Exit codes: 0 all passed; 1 something failed; 2 nothing failed, but something could not be judged, nothing ran,
    or the call was wrong.
    """


EXPLAINED = (click.ClickException, click.Abort, KeyboardInterrupt, GoldenkitError, OSError)


def explain(error: BaseException) -> int:
    from goldenkit.core.results import ExitCode
    from goldenkit.report.console import Screen

    if isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, click.Abort | KeyboardInterrupt):
        Screen(stderr=True).line("Interrupted. Each case directory is either as it was or complete.")
    else:
        Screen(stderr=True).line(("error: ", "bold red"), str(error))
    return ExitCode.NO_VERDICT
