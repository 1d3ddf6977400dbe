"""What was seen during one run of a test, or of a process."""

from collections.abc import Hashable, Sequence

from msgspec import Struct, field

from goldenkit.attach.command.callers import recordable_caller
from goldenkit.core.coverage import FileCoverage
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, Status
from goldenkit.device.conditions import Conditions

# These say that goldenkit could not judge, and nothing against a kernel.
_WITHOUT_VERDICT = (Kind.UNSUPPORTED, Kind.COMPILE, Kind.USAGE, Kind.WRITE)


def status_after(findings: Sequence[Finding]) -> Status:
    return Status.ERROR if all(each.kind in _WITHOUT_VERDICT for each in findings) else Status.FAIL


class Suspicion(Struct, frozen=True):
    """A way in which the run could as well have gone. It is a fault if the test then fails."""

    conditions: Conditions
    finding: Finding
    stands_alone: bool  # it is one too if there is no test to ask


class Observation(Struct):
    findings: list[Finding] = field(default_factory=list)
    too_large: str = ""
    lacks: set[str] = field(default_factory=set)  # the messages of those findings that name a feature
    launches: int = 0
    budget_used: float = 0.0
    unset_reads: dict[Hashable, Finding] = field(default_factory=dict)
    hints: list[Finding] = field(default_factory=list)  # the same of child processes
    suspicions: dict[Hashable, Suspicion] = field(default_factory=dict)
    races: dict[str, str] = field(default_factory=dict)  # those with no witness, by subject
    notes: dict[str, None] = field(default_factory=dict)
    coverage: list[FileCoverage] = field(default_factory=list)
    configurations: dict[str, bool] = field(default_factory=dict)
    callers: dict[str, str] = field(default_factory=dict)  # by kernel: what `record` would be given, or nothing

    def count_launch(self, kernel: str) -> None:
        self.launches += 1
        if kernel not in self.callers:
            self.callers[kernel] = recordable_caller()

    @property
    def harmless_races(self) -> list[str]:
        return [f"a race that changed no result: {words}" for words in self.races.values()]
