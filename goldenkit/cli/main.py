"""The `goldenkit` command, and the one place where errors become messages and exit codes."""

import signal
import sys

import click

from goldenkit.cli.gen import gen
from goldenkit.cli.list import list_cases
from goldenkit.cli.run import run
from goldenkit.cli.show import show
from goldenkit.errors import GoldenkitError
from goldenkit.report.console import Screen
from goldenkit.results import ExitCode
from goldenkit.version import VERSION


@click.group(commands=[list_cases, gen, run, show], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="goldenkit")
def goldenkit() -> None:
    """Test GPU kernels against golden files.

    Exit codes: 0 all passed; 1 something failed; 2 nothing failed, but something could not be judged, nothing ran,
    or the call was wrong.
    """


def main() -> None:
    # A cancelled CI job then cleans up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(goldenkit.main(prog_name="goldenkit", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        Screen(stderr=True).line("Interrupted. Each case directory is either as it was or complete.")
    except (GoldenkitError, OSError) as error:
        Screen(stderr=True).line(("error: ", "bold red"), str(error))
    sys.exit(ExitCode.NO_VERDICT)
