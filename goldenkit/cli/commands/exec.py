"""`goldenkit exec`."""

import signal
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from goldenkit.attach.command.exchange import Settings
from goldenkit.backends import BACKENDS, SIM, choose_backend
from goldenkit.cli.outputs import Outputs, takes_outputs_and_coverage
from goldenkit.core.coverage import merged
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, ExitCode, Probe, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.report.console import Screen, one_line
from goldenkit.report.terminal import CasePrinter, print_coverage, tally
from goldenkit.report.wording import probe_cells
from goldenkit.tools.command import Ending, notes_on, run_command, usable_memory

DEFAULT_BUDGET = 10.0
_MOST_FEATURES = 5
PAST_THE_BUDGET = 77  # a program is ended with this, which many test runners take for a skip
PASSES_THE_REST_ON = {"allow_interspersed_args": False}


def takes_a_command(function: Callable[..., Any]) -> Callable[..., Any]:
    backend = click.option(
        "--backend",
        type=click.Choice([name for name, each in BACKENDS.items() if each.runs_ptx]),
        default=SIM,
        help="sim, also where there is a GPU; or cuda, the real card with poisoned and guarded tensors.",
    )
    return backend(click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)(function))


@click.command("exec", context_settings=PASSES_THE_REST_ON)
@takes_a_command
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_BUDGET,
    show_default=True,
    metavar="SECONDS",
    help="Of simulated work for one test. A test past it is skipped and counted.",
)
@click.option("--probe", is_flag=True, help="Also run each of pytest's test functions at sizes that it does not list.")
@click.option("--accept", is_flag=True, help="With --probe, write waivers for what it finds into pyproject.toml.")
@takes_outputs_and_coverage
def execute(command: tuple[str, ...], backend: str, budget: float, probe: bool, accept: bool, outputs: Outputs) -> int:
    """Run any command with a checked H100 in it, as in `goldenkit exec pytest tests/`.

    Options end at the first word of the command. The exit code is the command's own if that failed; else 1 after a
    finding, and 2 if pytest judged nothing.
    """
    outputs.claim()
    if "coverage" in outputs.paths and backend != SIM:
        raise click.UsageError("--coverage needs the sim backend.")
    if probe and backend != SIM:
        raise click.UsageError("--probe needs the sim backend.")
    if accept and not probe:
        raise click.UsageError("--accept waives what probing finds. Give --probe too.")
    settings = Settings(backend, budget, usable_memory(), covers="coverage" in outputs.paths, probes=probe)
    code = run_and_report(command, settings, outputs)
    if probe:
        _conclude_probing([*outputs.results.values()], accept=accept)
    return code


def _conclude_probing(results: list[CaseResult], *, accept: bool) -> None:
    from goldenkit.tools.probe.pytests.assumed import Assumed, function_of

    screen, probes = Screen(stderr=True), {each.id: each.probe for each in results if each.probe}
    tried = [each for probe in probes.values() for each in probe.variations]
    functions = counted(len({*map(function_of, probes)}), "test function")
    cells = probe_cells(Probe(0, tuple(tried)))
    words = "; ".join(f"{group}: {cell}" for group, cell in cells.items())
    screen.line(("goldenkit: ", "bold"), f"probed {functions}. ", words or "It varies the integers in `parametrize`.")
    if accept:
        assumed = Assumed.read()
        screen.line(f"Wrote {counted(assumed.accept(results), 'waiver')} into {shown(assumed.path)}.")
    elif any(probe.assumes for probe in probes.values()):
        screen.line(("To waive these findings and see only new ones, run it again with --probe --accept.", "dim"))


def run_and_report(command: tuple[str, ...], settings: Settings, outputs: Outputs) -> int:
    choice = choose_backend(settings.backend)
    if settings.backend == SIM:
        BACKENDS[SIM].open(sanitized=False)  # so that no test waits for its engine
    ending = run_command(
        command, settings, lambda line: Screen(stderr=True).line(("goldenkit: ", "bold"), one_line(line))
    )
    results = [record.result for record in ending.records]
    run = RunResult(choice.backend, choice.device, (), 0.0, command="exec", notes=tuple(notes_on(ending.records)))
    run = replace(run, coverage=merged(part for record in ending.records for part in record.coverage))
    outputs.results.update((result.id, result) for result in results)
    outputs.finish(run, partial(_summarise, ending))
    statuses = {result.status for result in results}
    if ending.code == PAST_THE_BUDGET and statuses == {Status.SKIP}:
        return ExitCode.NO_VERDICT
    if ending.code or Status.FAIL in statuses:
        return ending.exit_code or ExitCode.FAILED
    has_judged = Status.PASS in statuses or not (ending.ran_pytest or statuses)
    return (
        ExitCode.PASSED if has_judged and outputs.were_written and Status.ERROR not in statuses else ExitCode.NO_VERDICT
    )


def _summarise(ending: Ending, _: Screen, run: RunResult) -> None:
    """Standard output is the command's own."""
    screen, records = Screen(stderr=True), ending.records
    printer = CasePrinter(screen)
    for record in records:
        if not record.is_shown:
            printer(record.result)
    printer.close()
    print_coverage(screen, run)
    for note in run.notes:
        screen.line(("note: ", "bold"), one_line(note))
    reasons = (each.result.findings[0].message for each in records if each.is_unsupported)
    for reason, count in Counter(reasons).most_common(_MOST_FEATURES):
        screen.line((f"{count} skipped: ", "bold"), one_line(reason))
    for record in (each for each in records if each.is_too_large and not each.is_test):
        screen.line(
            ("skipped: ", "bold"), one_line(f"{record.result.id}: {record.result.findings[0].message}. Raise --budget.")
        )
    if ending.code < 0:
        screen.line(f"The command ended by a signal: {signal.strsignal(-ending.code)}.")
    elif (
        ending.code and records and not ending.ran_pytest and all(each.result.status is Status.PASS for each in records)
    ):
        screen.line(
            f"The command failed by itself, with exit code {ending.code}. goldenkit found no fault in its launches."
        )
    if not (records or ending.ran_pytest):
        return
    idle = sum(each.result.status is Status.PASS and not each.result.launches for each in records)
    large, launches = sum(each.is_too_large for each in records), sum(case.launches for case in run.cases)
    remarks = [f"{idle} of the passes launched no kernel of their own"] if idle else []
    remarks += [f"{large} of the skips {'was' if large == 1 else 'were'} for size"] if large else []
    totals = f" on {run.backend}, with {launches:,} launch{'' if launches == 1 else 'es'}"
    screen.line(("goldenkit: ", "bold"), *tally(run.cases), "; ".join([totals, *remarks]))
