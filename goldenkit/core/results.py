"""What happened, as frozen plain data. Every report reads these and nothing else."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Struct, field

from goldenkit.core.coverage import FileCoverage
from goldenkit.core.digests import digest
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.core.version import VERSION

RuleSpec: TypeAlias = str | dict[str, str]  # a dict gives a record's rules by field
# The bounds hold for what is read from a file.
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Real: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
# The findings of a review, which `diff --accept` lets pass.
NEEDS_CONSENT = (Kind.GOLDEN_MOVED, Kind.RULE_LOOSENED, Kind.UNMEASURED)


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"  # the kernel's or the data's fault
    ERROR = "error"  # no verdict was reached
    SKIP = "skip"


class Change(StrEnum):
    """What became of a case between two trees, the most urgent first."""

    NEWLY_FAILING = "newly-failing"
    REMOVED = "removed"
    STILL_FAILING = "still-failing"
    GOLDEN_CHANGED = "golden-changed"  # or its inputs
    DRIFTED = "drifted"
    FIXED = "fixed"
    ADDED = "added"
    IDENTICAL = "identical"


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    NO_VERDICT = 2  # nothing failed, but something was not judged, nothing ran, or the call was wrong


class Finding(Struct, frozen=True):
    kind: Kind
    message: str
    details: tuple[str, ...] = ()  # preformatted lines: tables, maps, logs
    subject: str = ""  # the buffer, or the place and cause of a compile error; empty where none is known

    @classmethod
    def of(cls, error: GoldenkitError) -> "Finding":
        return cls(error.kind, str(error), subject=error.subject)

    def led_by(self, details: tuple[str, ...]) -> "Finding":
        return replace(self, details=(*details, *self.details))

    def __str__(self) -> str:
        return "\n".join([self.message, *(f"  {line}" for line in self.details)])


class Plane(Struct, frozen=True):
    """One heat map. Its cells are text, which takes a tenth of the memory that objects would."""

    index: Count | None  # of the slice, counting through the leading axes; None for all slices laid over each other
    # Cells are joined by ";". Each is "WRONG COMPARED POSITION ERROR OUTPUT GOLDEN": two counts, then the flat position
    # and values of its worst element. A cell in which nothing was compared is empty.
    rows: tuple[str, ...]


class Histogram(Struct, frozen=True):
    """Counts by absolute error. The first bin is for no difference, and the last for a NaN or Inf."""

    start: Real  # log10 of the second bin's lower edge
    step: Real  # decades from one edge to the next
    right: tuple[Count, ...]
    wrong: tuple[Count, ...]


class Picture(Struct, frozen=True):
    """Where a tensor's errors are and how large, in a size that does not grow with the tensor."""

    field: str  # of a record; otherwise empty
    shape: tuple[Count, ...]
    slice_shape: tuple[Count, Count]  # the last two axes longer than 1; a lone axis is wrapped into rows
    cell_shape: tuple[Count, Count]  # in elements
    wrong_slices: Count
    planes: tuple[Plane, ...]  # of the worst slices; none when a large report had no room for them
    histogram: Histogram
    # The smallest errors above zero, which no cell of several elements shows. Earlier releases did not keep them.
    least_wrong: Real | None = None
    least_right: Real | None = None


class Drift(Struct, frozen=True):
    """How an output differs from the first tree's. In its pictures that is the golden, and "wrong" means changed."""

    compared: Count
    changed: Count
    pictures: tuple[Picture, ...] = ()


class OutputResult(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[Count, ...]
    rule: RuleSpec
    compared: Count  # elements
    wrong: Count  # elements, in the launch that the output file holds
    tolerance_used: Real | None  # the largest error over its limit in any launch; None unless the case passed
    pictures: tuple[Picture, ...] = ()  # one for each field that differs from its golden
    axes: tuple[str, ...] | None = None  # the names of the axes of `shape`
    drift: Drift | None = None  # set by a diff of two trees
    counterexample: Count | None = None  # set by probe: which of the case's it comes from, counting from 1

    @property
    def all_pictures(self) -> tuple[Picture, ...]:
        return (*self.pictures, *(self.drift.pictures if self.drift else ()))


class Revision(Struct, frozen=True):
    """What became of an output's golden and rule between two trees. Its pictures set the new golden against the old."""

    name: str
    rule_before: str  # in words, with the options that widen it
    rule: str
    compared: Count = 0  # 0 where the goldens are the same, or could not be compared
    moved: Count = 0
    beyond: Count = 0  # the old rule
    furthest: Real | None = None  # the largest move over its old limit; None where that is infinite
    pictures: tuple[Picture, ...] = ()
    axes: tuple[str, ...] | None = None


class Fate(StrEnum):
    """What became of a mutant. Only the first two count towards a score."""

    KILLED = "killed"
    SURVIVED = "survived"
    NOT_COMPILING = "not-compiling"
    SAME_CODE = "same-code"
    NOT_JUDGED = "not-judged"  # only skipped cases use its code
    ERROR = "error"


class MutantResult(Struct, frozen=True):
    file: str
    line: Count
    fault: str  # docs/audit.md lists them
    before: str  # the source around the fault
    after: str
    fate: Fate
    reason: str = ""  # for a killed one, the finding's kind and the case

    def __str__(self) -> str:
        remark = f"{self.fault}; {self.reason}" if self.reason else self.fault
        after = self.after if self.after.strip(";") else "nothing"
        return f"{self.file}:{self.line}: {self.before}  =>  {after}  ({remark})"


class Mutation(Struct, frozen=True):
    killed: Count
    survived: Count
    score: Real | None  # the percentage killed; None when no mutant counts
    mutants: tuple[MutantResult, ...]

    @classmethod
    def of(cls, mutants: Iterable[MutantResult]) -> "Mutation":
        mutants = tuple(mutants)
        killed, survived = (sum(each.fate is fate for each in mutants) for fate in (Fate.KILLED, Fate.SURVIVED))
        return cls(killed, survived, 100 * killed / (killed + survived) if killed + survived else None, mutants)

    def __str__(self) -> str:
        # Rounded down, so that a score just short of a minimum does not read as reaching it.
        counted = self.killed + self.survived
        return f"{self.killed} of {counted} mutants killed ({1000 * self.killed // max(counted, 1) / 10:g}%)"


class Sweep(Struct, frozen=True):
    seed: Count
    examples: Count  # those run, up to the first that failed
    refused: Count  # combinations of values that made no case
    line: str | None = None  # the smallest failing case, as an entry for its suite
    directory: str | None = None  # where that case is saved


GROUPS = (
    "sizes",
    "choices",
    "values",
    "padding",
    "layouts",
    "placement",
    "rounding",
    "seeds",
    "combinations",
    "overflow",
)


class Tried(Struct, frozen=True):
    """Counts what became of the variations of one name, such as "rows" or "nan in x"."""

    group: str  # one of GROUPS
    name: str
    held: Count = 0
    failed: Count = 0
    assumed: Count = 0
    inapplicable: Count = 0
    reason: str = ""  # why the first that did not apply did not


class Probe(Struct, frozen=True):
    seed: Count
    variations: tuple[Tried, ...]
    tolerance_by_seed: tuple[Real | None, ...] = ()  # None where the case's own rule was broken
    assumes: str | None = None  # the line that would waive every failure


class Timing(Struct, frozen=True):
    median: Real  # seconds for one launch
    spread: Real  # seconds between the quartiles
    samples: Count
    bytes_moved: Count
    copy_speed: Real  # bytes per second, read and written, of a copy on the same device
    workload: str  # a digest of the dtypes and shapes
    baseline: Real | None = None  # the median in --baseline

    @property
    def speed(self) -> float:
        return self.bytes_moved / self.median if self.median else 0.0


class CaseResult(Struct, frozen=True):
    id: str
    status: Status
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()  # facts that are nobody's fault, such as "generated its files"
    outputs: tuple[OutputResult, ...] = ()
    launches: Count = 0  # those judged, not those made to explain a failure
    printed: str = ""  # by the kernel and the suite's code
    seconds: Real = 0.0
    rerun: str | None = None  # a shell command
    change: Change | None = None  # this and the next two are set by a diff of two trees
    status_before: Status | None = None
    tolerance_before: Real | None = None
    mutation: Mutation | None = None  # set by audit --mutate, whose results are suites
    sweep: Sweep | None = None  # set by sweep, whose results are operations
    timing: Timing | None = None  # set by bench
    probe: Probe | None = None  # set by probe
    checked_on_sim: bool | None = None  # set for a case that passed on a GPU, if sim was to check it too
    revisions: tuple[Revision, ...] = ()  # set by a diff of two trees
    kernels: tuple[str, ...] = ()  # the names of those that it launched

    @classmethod
    def of_error(cls, case_id: str, error: GoldenkitError) -> "CaseResult":
        return cls(case_id, Status.ERROR, (Finding.of(error),))

    @classmethod
    def interrupted(cls, case_id: str) -> "CaseResult":
        return cls(
            case_id, Status.ERROR, (Finding(Kind.INTERRUPTED, "the run was interrupted before this was judged"),)
        )

    def has(self, *kinds: Kind) -> bool:
        return any(finding.kind in kinds for finding in self.findings)

    @property
    def all_pictures(self) -> tuple[Picture, ...]:
        of_outputs = (picture for output in self.outputs for picture in output.all_pictures)
        return (*of_outputs, *(picture for revision in self.revisions for picture in revision.pictures))

    @property
    def is_broken_suite(self) -> bool:
        """Tells whether this stands for a suite that did not load, whose id is its file's path."""
        return self.status is Status.ERROR and self.id.endswith("suite.py")

    @property
    def tolerance_used(self) -> float | None:
        if self.status is not Status.PASS:
            return None
        return max((output.tolerance_used or 0.0 for output in self.outputs), default=0.0)


class Shard(Struct, frozen=True):
    index: Count  # from 1
    count: Count
    selection: str  # a digest of the ids of all shards' cases

    @classmethod
    def of(cls, index: int, count: int, all_ids: Iterable[str]) -> "Shard":
        return cls(index, count, digest(ascii(sorted(all_ids))))


class RunResult(Struct, frozen=True):
    backend: str  # empty for files of unknown origin
    device: str
    cases: tuple[CaseResult, ...]
    seconds: Real
    rule: str | None = None  # set when --rule replaced every output's rule
    sanitized: bool = False
    command: str = "run"
    compared: tuple[str, ...] = ()  # the paths that diff was given
    notes: tuple[str, ...] = ()  # about the whole run, such as a change of device between two trees
    shard: Shard | None = None
    versions: dict[str, str] = field(default_factory=dict)  # of libraries, by name
    goldenkit: str = VERSION
    coverage: tuple[FileCoverage, ...] = ()
    goldens_only: bool = False  # a diff that judged no output
    accepted: bool = False  # a diff was given --accept

    def count(self, status: Status) -> int:
        return sum(case.status is status for case in self.cases)

    @property
    def objections(self) -> dict[Kind, int]:
        """Counts the changes to goldens and rules that need consent, whether or not they have it."""
        counts = Counter(finding.kind for case in self.cases for finding in case.findings)
        return {kind: counts[kind] for kind in NEEDS_CONSENT if counts[kind]}


def exit_code(statuses: Iterable[Status]) -> ExitCode:
    seen = set(statuses)
    if Status.FAIL in seen:
        return ExitCode.FAILED
    return ExitCode.PASSED if Status.PASS in seen and Status.ERROR not in seen else ExitCode.NO_VERDICT
