"""What happened, as frozen plain data. Every report reads these and nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from goldenkit.errors import GoldenkitError


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"  # the kernel's or the data's fault
    ERROR = "error"  # no verdict was reached
    SKIP = "skip"


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    NO_VERDICT = 2  # nothing failed, but something was not judged, nothing ran, or the call was wrong


@dataclass(frozen=True)
class Finding:
    kind: str  # docs/reports.md lists them
    message: str
    details: tuple[str, ...] = ()  # preformatted lines: tables, maps, logs

    @classmethod
    def of(cls, error: GoldenkitError) -> "Finding":
        return cls(error.kind, str(error))

    def __str__(self) -> str:
        return "\n".join([self.message, *(f"  {line}" for line in self.details)])


@dataclass(frozen=True)
class OutputResult:
    name: str
    dtype: str
    shape: tuple[int, ...]
    rule: str | dict[str, str]
    compared: int  # elements
    wrong: int  # elements, in the launch that the output file holds
    tolerance_used: float | None  # the largest error over its limit in any launch; None unless the case passed


@dataclass(frozen=True)
class CaseResult:
    id: str
    status: Status
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()  # facts that are nobody's fault, such as "generated its files"
    outputs: tuple[OutputResult, ...] = ()
    launches: int = 0  # those judged, not those made to explain a failure
    printed: str = ""  # by the kernel and the suite's code
    seconds: float = 0.0
    rerun: str | None = None  # a shell command

    @classmethod
    def of_error(cls, case_id: str, error: GoldenkitError) -> "CaseResult":
        return cls(case_id, Status.ERROR, (Finding.of(error),))

    @property
    def tolerance_used(self) -> float | None:
        if self.status is not Status.PASS:
            return None
        return max((output.tolerance_used or 0.0 for output in self.outputs), default=0.0)


@dataclass(frozen=True)
class RunResult:
    backend: str
    device: str
    cases: tuple[CaseResult, ...]
    seconds: float
    rule: str | None = None  # set when --rule replaced every output's rule
    sanitized: bool = False

    def count(self, status: Status) -> int:
        return sum(case.status is status for case in self.cases)


def exit_code(statuses: Iterable[Status]) -> ExitCode:
    seen = set(statuses)
    if Status.FAIL in seen:
        return ExitCode.FAILED
    return ExitCode.PASSED if Status.PASS in seen and Status.ERROR not in seen else ExitCode.NO_VERDICT
