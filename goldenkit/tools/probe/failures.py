"""Gathers the failures of one case or test. Those of one cause become one, and the worst come first."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum

from msgspec import Struct

from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, OutputResult
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.tools.probe.fields import Field, Number
from goldenkit.tools.probe.waivers import preconditions

_OF_MEMORY = (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.UNINITIALISED, Kind.RACE, Kind.BARRIER, Kind.OVERWRITTEN)
_LOUD = (Kind.LAUNCH, Kind.SUITE, Kind.CRASH)


class Rank(IntEnum):
    MEMORY_FAULT, WRONG_VALUES, OVERFLOW, LOUD, LIKELY_PRECONDITION = range(5)

    @classmethod
    def of(cls, kind: Kind, *, is_unusual: bool = False) -> "Rank":
        """`is_unusual` says that the variation is one for which few kernels promise anything, such as a size of 0."""
        if kind in _OF_MEMORY:
            return cls.MEMORY_FAULT
        if is_unusual:
            return cls.LIKELY_PRECONDITION
        return cls.LOUD if kind in _LOUD else cls.OVERFLOW if kind is Kind.OVERFLOW else cls.WRONG_VALUES


class Failure(Struct):
    rank: Rank
    headline: Finding  # a counterexample's message is made from `variations`
    variations: list[str]  # such as "rows = 0"
    waivers: list[str]
    diagnosis: Sequence[Finding] = ()
    outputs: Sequence[OutputResult] = ()

    def with_that_of(self, other: "Failure") -> "Failure":
        variations, waivers = [*self.variations, *other.variations], [*dict.fromkeys([*self.waivers, *other.waivers])]
        return replace(self, rank=min(self.rank, other.rank), variations=variations, waivers=waivers)

    @property
    def message(self) -> str:
        if self.headline.kind is not Kind.COUNTEREXAMPLE:
            return self.headline.message
        remark = ", which may be a precondition" if self.rank is Rank.LIKELY_PRECONDITION else ""
        has_lists = any("," in each for each in self.variations)
        return f"it fails for {'; for '.join(self.variations) if has_lists else listed(self.variations)}{remark}"


def line_of(fault: Finding) -> Hashable:
    """Returns what two faults of a kernel share if they lie on one line, or else None."""
    return (fault.kind, fault.details[0]) if fault.kind in _OF_MEMORY and fault.details else None


def by_cause(
    field: Field, held: Sequence[Number], faults: Mapping[Number, Finding]
) -> list[tuple[list[Number], list[str]]]:
    """Sorts the failing values of a field into those that seem to have one cause, each with its waivers."""
    groups: dict[Hashable, tuple[list[Number], list[str]]] = {}
    for waiver, values in preconditions(field, held, sorted(faults)).items():
        fault = faults[values[0]]
        cause = line_of(fault) or (fault.kind, field.is_unusual(values))
        known, waivers = groups.get(cause, ([], []))
        groups[cause] = sorted([*known, *values]), [*waivers, waiver]
    return [*groups.values()]


class Failures:
    def __init__(self, tell: Callable[[Finding], None]) -> None:
        """`tell` hears of each new cause at once."""
        self._tell, self._by_cause = tell, dict[Hashable, Failure]()

    def __bool__(self) -> bool:
        return bool(self._by_cause)

    @property
    def in_order(self) -> list[Failure]:
        """Failures whose causes only their diagnosis has shown are joined here."""
        joined: dict[Hashable, Failure] = {}
        for cause, failure in self._by_cause.items():
            first = next((each for each in failure.diagnosis if each.kind in _OF_MEMORY), None)
            if first:
                failure = replace(failure, rank=Rank.MEMORY_FAULT)
            key = line_of(first) or first.message if first else cause
            joined[key] = joined[key].with_that_of(failure) if key in joined else failure
        return sorted(joined.values(), key=lambda failure: failure.rank)

    @property
    def waivers(self) -> list[str]:
        return [entry for failure in self.in_order for entry in failure.waivers]

    def add_counterexample(
        self, cause: Hashable, rank: Rank, variation: str, waivers: Iterable[str], fault: Finding
    ) -> Failure | None:
        """Returns the failure if its cause is new, for the caller to shrink and explain."""
        return self._add(cause, Failure(rank, Finding(Kind.COUNTEREXAMPLE, ""), [variation], [*waivers], (fault,)))

    def add_finding(self, finding: Finding, waiver: str) -> Failure | None:
        """Takes a finding that speaks for itself, and whose subject is its cause."""
        return self._add(finding.subject, Failure(Rank.of(finding.kind), finding, [], [waiver]))

    def _add(self, cause: Hashable, new: Failure) -> Failure | None:
        if (known := self._by_cause.setdefault(cause, new)) is new:
            self._tell(Finding(new.headline.kind, new.message))
            return new
        self._by_cause[cause] = known.with_that_of(new)
        return None
