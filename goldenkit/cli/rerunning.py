"""The commands that are suggested when cases did not pass."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from goldenkit.cli.project import Project
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, RunOptions

if TYPE_CHECKING:
    from goldenkit.tools.probe.attempts import ProbeOptions


def with_rerun(result: CaseResult, project: Project, options: RunOptions) -> CaseResult:
    if result.status in (Status.PASS, Status.SKIP):
        return result
    if result.checked_on_sim and options.second_backend:
        options = replace(options, backend=options.second_backend)
    return replace(result, rerun=shlex.join([*project.command("run", result.id), *_flags(options)]))


def with_probe_rerun(result: CaseResult, project: Project, options: "ProbeOptions", seconds: float) -> CaseResult:
    if result.status in (Status.PASS, Status.SKIP):
        return result
    values = {"--seed": options.seed, "--seconds": f"{seconds:.3g}", "--memory": options.memory >> 20}
    values |= {"--budget": f"{options.budget:g}"}
    values |= {"--reach": options.reach >> 30} if options.observer else {}
    flags = [*_flags(options.run), *(word for flag, value in values.items() for word in (flag, str(value)))]
    return replace(result, rerun=shlex.join([*project.command("probe", result.id), *flags]))


def stale_among(cases: Iterable[Case], results: Mapping[str, CaseResult]) -> list[Case]:
    return [case for case in cases if case.id in results and results[case.id].has(Kind.STALE)]


def renewal_notes(stale: Sequence[Case], project: Project) -> tuple[str, ...]:
    """Where several goldens are stale, returns a note with the one command that renews those and no others."""
    if len(stale) < 2:
        return ()
    return (f"{len(stale)} goldens are stale. To renew them all: {project.store.renewal(stale)}",)


def _flags(options: RunOptions) -> list[str]:
    """Returns the flags that bear on a case's result. With --out, a rerun would replace the evidence of the failure."""
    values = {
        "--backend": options.backend,
        "--rule": options.rule,
        "--races": options.strict_races and "strict",
        "--repeat": options.repeat > 1 and options.repeat,
        "--timeout": options.timeout != DEFAULT_TIMEOUT and f"{options.timeout:g}",
    }
    flags = [word for flag, value in values.items() if value for word in (flag, str(value))]
    return [*flags, "--sanitize"] if options.sanitize else flags
