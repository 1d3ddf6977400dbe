"""The options of the commands that launch kernels."""

import math
from collections.abc import Callable
from typing import TypeAlias

import click

from goldenkit.backends import BACKENDS, Choice, choose_backend, observing_backend, obstacle_to
from goldenkit.cli.project import configured_backends
from goldenkit.report.console import Screen

_Command: TypeAlias = Callable[..., int]


backend_option = click.option(
    "--backend",
    type=click.Choice(["auto", *BACKENDS]),
    default="auto",
    help="auto takes a GPU, with sim as a second check; else sim; else cpu.",
)
rule_option = click.option("--rule", metavar="RULE", help="Replace every output's rule, as in close:atol=1e-5.")


shard_option = click.option("--shard", "share", metavar="I/N", help="Only the I-th of N equal shares, counting from 1.")
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes.  [default: one for each GPU, else the cores, up to 8]",
)


def positive_seconds(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("give a number of seconds above 0.")
    return value


def timeout_option(default: float) -> Callable[[_Command], _Command]:
    return click.option(
        "--timeout",
        default=default,
        callback=positive_seconds,
        show_default=True,
        metavar="SECONDS",
        help="For each launch, compiling excluded.",
    )


def require_observer(requested: str, option: str) -> str:
    if not (backend := observing_backend(requested, configured_backends)):
        raise click.UsageError(
            f"{option} needs the sim backend. Give --backend sim, or add it to the setting `backends`."
        )
    return backend


def observer_beside(backend: str) -> str | None:
    """Returns the backend that watches indices for `probe`. A GPU gets the help of sim, if that can run."""
    observer = observing_backend("auto" if BACKENDS[backend].is_gpu else backend, configured_backends)
    return observer if observer and not obstacle_to(observer) else None


def announce_backend(screen: Screen, requested: str) -> Choice:
    choice = choose_backend(requested, configured_backends)
    reason = f", as {choice.reason}" if choice.reason else ""
    screen.line(("Backend: ", "bold"), f"{choice.backend} ({choice.device})", reason)
    return choice
