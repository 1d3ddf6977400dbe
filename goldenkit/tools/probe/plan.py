"""Takes one case through every variation, and gathers the failures with the entries that would waive them."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from goldenkit.core.digests import digest
from goldenkit.core.hangs import seconds_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Tried
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.tools.probe.attempts import Attempt, Attempts, Numbers, inapplicable
from goldenkit.tools.probe.fields import LARGE, Field, FieldPath, Number
from goldenkit.tools.probe.shrinking import Combinations, with_fewest_edits
from goldenkit.tools.probe.values import NON_FINITE, ValueChange
from goldenkit.tools.probe.variation import Variation
from goldenkit.tools.probe.waivers import Waivers, preconditions

_SEEDS = 8
_MOST_ALIGNMENT = 128
_LARGEST_SEARCHED = 2100  # past it, sums of many equal values lose more than any rule allows
_SECONDS_TO_BISECT = 20


class Failure(Struct, frozen=True):
    what: str  # "rows = 0 fails"
    smallest: Attempt
    waivers: tuple[str, ...]


class Plan:
    def __init__(self, attempts: Attempts) -> None:
        self._attempts, self._survey = attempts, attempts.survey
        self.failures: list[Failure] = []
        self.notes: list[str] = []
        self.tolerance_by_seed: list[float | None] = []
        self.alignments: dict[str, int] = {}  # of the buffers that need more than their elements' own
        self._held: dict[FieldPath, list[Number]] = {field.place: [] for field in self._survey.fields}
        self._harmless: list[ValueChange] = []

    @property
    def known(self) -> Waivers:
        """What the operation assumes, and what has failed already. Later variations keep clear of both."""
        return self._survey.waivers.including(entry for failure in self.failures for entry in failure.waivers)

    def carry_out(self, seconds: float) -> None:
        self._seeds()
        failed = [self._one_field(field) for field in self._survey.fields]
        for field, attempts in zip(self._survey.fields, failed, strict=True):
            self._report_field(field, attempts)
        for field in (field for field in self._survey.fields if field.is_size):
            self._large(field)
        self._padding()
        self._values()
        self._placement()
        if seconds:
            self._combinations(seconds)

    def _seeds(self) -> None:
        if self._survey.waivers.cover("seeds"):
            return self._attempts.count("seeds", "seeds", None)
        made = [self._attempts.make({}, draw=-draw) for draw in range(_SEEDS)]
        self._attempts.expect(min(attempt.seconds for attempt in made))
        for attempt in made:
            self._attempts.count("seeds", "seeds", attempt)
            if attempt.held or attempt.failed:
                self.tolerance_by_seed.append(None if attempt.needed_auto else attempt.result.tolerance_used)
        if failed := [attempt for attempt in made if attempt.failed]:
            self.failures.append(Failure(f"{len(failed)} of {_SEEDS} other seeds fail", failed[0], ("seeds",)))
        return None

    def _one_field(self, field: Field) -> dict[Number, Attempt]:
        failed = {}
        for value in field.values(self._survey.blocks):
            attempt = (
                None if self._survey.waivers.cover_number(field, value) else self._attempts.make({field.place: value})
            )
            self._attempts.count("sizes", field.name, attempt)
            if attempt and attempt.held:
                self._held[field.place].append(value)
            elif attempt and attempt.failed:
                failed[value] = attempt
        return failed

    def _report_field(self, field: Field, failed: dict[Number, Attempt]) -> None:
        for waiver, values in preconditions(field, self._held[field.place], list(failed)).items():
            shown = ", ".join(f"{value:g}" for value in values[:6]) + (
                f" and {len(values) - 6} more" if len(values) > 6 else ""
            )
            smallest = self._shrunk(failed[values[0]], None, {field.place: values[:1]})
            self.failures.append(Failure(f"it fails for {field.name} = {shown}", smallest, (waiver,)))

    def _large(self, field: Field) -> None:
        others = {other.place: self._small(other) for other in self._survey.fields if other.is_size and other != field}
        largest = int(max([field.value, *self._held[field.place]]))
        for rung in (rung for rung in LARGE if rung > largest):
            size, attempt = self._past(field, rung, others)
            if attempt and attempt.result.has(Kind.TIMEOUT):
                largest, size, attempt = self._hang_or_slowness(field, largest, size, attempt)
            if attempt or self._survey.waivers.cover_number(field, size):
                self._attempts.count("sizes", field.name, attempt)
            if attempt and attempt.failed:
                self._report_large(field, largest, size, attempt)
            if not (attempt and attempt.held):
                return
            largest = size

    def _hang_or_slowness(self, field: Field, good: int, bad: int, late: Attempt) -> tuple[int, int, Attempt]:
        """Doubles the size from one that held. Slow work takes longer step by step, but a hang comes all at once.

        Returns the largest size that held, and the next with its attempt.
        """
        others, timeout = dict(late.variation.numbers), self._attempts.options.run.timeout
        size, attempt = self._past(field, max(good, 1), others)
        while attempt and attempt.held and seconds_until_hang(attempt.seconds, spare=0) <= timeout:
            good = size
            size, attempt = (bad, late) if 2 * size >= bad else self._past(field, 2 * size, others)
            if attempt and attempt.failed:
                return good, size, attempt
        reason = f"{field.name} = {bad} was not checked, since it is slow and takes longer than --timeout"
        self.notes.append(reason)
        return good, bad, replace(late, result=inapplicable(reason))

    def _past(self, field: Field, rung: int, others: Numbers) -> tuple[int, Attempt | None]:
        """Tries the least round size from `rung` on that the operation takes. None means that all are waived."""
        steps = (1, *(2**power for power in range(1, 11)), max(int(field.value), 1))
        sizes = [
            size
            for size in dict.fromkeys(-(-rung // step) * step for step in steps)
            if not self.known.cover_number(field, size)
        ]
        if not (allowed := [size for size in sizes if field.allows(size)]):
            return rung, Attempt(
                Variation(), inapplicable(f"its ranges leave out that {field.name}")
            ) if sizes else None
        for rest, size in itertools.product((others, {}), allowed):
            attempt = self._attempts.make({**rest, field.place: size}, only=STANDARD_LAUNCHES[0], patient=True)
            if attempt.held or attempt.failed or not attempt.was_refused:
                break
        return size, attempt

    def _small(self, field: Field) -> Number:
        return min((value for value in (field.value, *self._usable(field)) if value >= 2), default=field.value)

    def _usable(self, field: Field) -> list[Number]:
        return [value for value in self._held[field.place] if not self.known.cover_number(field, value)]

    def _report_large(self, field: Field, good: int, bad: int, attempt: Attempt) -> None:
        sizes = [
            size for size in range(good + 1, bad) if field.allows(size) and not self.known.cover_number(field, size)
        ]
        deadline, others = time.monotonic() + _SECONDS_TO_BISECT, dict(attempt.variation.numbers)
        while sizes and time.monotonic() < deadline:
            middle = len(sizes) // 2
            made = self._attempts.make(others | {field.place: sizes[middle]}, only=STANDARD_LAUNCHES[0], patient=True)
            if made.failed:
                attempt, bad, sizes = made, sizes[middle], sizes[:middle]
            else:
                good, sizes = sizes[middle] if made.held else good, sizes[middle + 1 :]
        self.failures.append(Failure(f"it fails for {field.name} = {bad}", attempt, (f"{field.name} > {good}",)))

    def _values(self) -> None:
        groups: dict[object, dict[ValueChange, Attempt]] = defaultdict(dict)
        inputs: dict[str, set[str]] = defaultdict(set)  # that have each kind of change
        failed: list[str] = []
        for change in self._survey.changes:
            inputs[change.kind].update(change.inputs)
            if self._survey.waivers.cover_change(change):
                self._attempts.count("values", change.name, None)
            elif not self.known.including(failed).cover_change(change):
                self._attempts.count("values", change.name, attempt := self._attempts.make({}, change))
                if attempt.held:
                    self._harmless.append(change)
                if attempt.failed:
                    failed.append(change.name)
                    # NaN and the infinities mostly fail for one cause.
                    groups[change.kind in NON_FINITE or change.kind][change] = attempt
        for group in groups.values():
            counts = Counter(change.kind for change in group)
            waivers = (each.kind if counts[each.kind] >= len(inputs[each.kind]) else each.name for each in group)
            what, (change, attempt) = f"it fails for {listed(each.name for each in group)}", next(iter(group.items()))
            self.failures.append(Failure(what, self._shrunk(attempt, change), tuple(dict.fromkeys(waivers))))

    def _padding(self) -> None:
        """Padding may appear only with a ragged size, or with a factor of 0."""
        ragged = {
            field.place: next((size for size in self._usable(field) if size > field.value), field.value)
            for field in self._survey.fields
            if field.is_size
        }
        factors = (
            {field.place: 0.0} for field in self._survey.fields if not field.is_size and 0 in self._usable(field)
        )
        settings: list[Numbers] = [{}, *factors, *([ragged] if ragged else [])]
        for name in dict.fromkeys(change.inputs[0] for change in self._survey.changes if change.kind == "nan"):
            change = ValueChange("padding", (name,), "")
            if self._survey.waivers.cover_change(change):
                self._attempts.count("padding", change.name, None)
                continue
            for numbers in settings:
                self._attempts.count("padding", change.name, attempt := self._attempts.make(numbers, change))
                if attempt.failed:
                    what = f"it fails for NaN in elements of {name} on which the golden does not depend"
                    self.failures.append(Failure(what, self._shrunk(attempt, change), (change.name,)))
                    break
                if attempt.held:
                    self._harmless.append(change)

    def _placement(self) -> None:
        for name, element in self._survey.elements.items():
            if self._survey.waivers.cover("placement"):
                self._attempts.count("placement", name, None)
                continue
            for shift in (element << doubling for doubling in itertools.count()):
                conditions = replace(STANDARD_LAUNCHES[0], shifted=frozenset([(name, shift)]))
                attempt = self._attempts.make({}, only=conditions)
                if attempt.held or shift >= _MOST_ALIGNMENT or not (attempt.failed or attempt.was_refused):
                    break
            if attempt.held and shift > element:
                self.alignments[name] = shift
            self._attempts.count(
                "placement",
                name,
                attempt if attempt.held else replace(attempt, result=inapplicable(f"no placement of {name} passed")),
            )

    def _combinations(self, seconds: float) -> None:
        known = self.known
        if known.cover("combinations"):
            return self._attempts.count("combinations", "combinations", None)
        axes: dict[FieldPath, Sequence[Number]] = {}
        for field in self._survey.fields:
            sizes = range(min(max(2 * int(field.value), 300), _LARGEST_SEARCHED) + 1) if field.is_size else ()
            usable = [size for size in sizes if field.allows(size) and not known.cover_number(field, size)]
            axes[field.place] = sorted({*usable, field.value}) if field.is_size else [field.value, *self._usable(field)]
        changes = [change for change in dict.fromkeys(self._harmless) if not known.cover_change(change)]
        # Half of the examples vary the sizes alone.
        combinations = Combinations(self._attempts, axes, [None] * max(len(changes), 1) + [*changes])
        found = combinations.search(seconds, int(digest(f"{self._attempts.options.seed} {self._attempts.case.id}"), 16))
        failed, refused = len(combinations.failures), combinations.refusals
        reason = next(iter(refused), "")
        self._attempts.tried["combinations", ""] = Tried(
            "combinations", "combinations", combinations.judged - failed, failed, 0, refused.total(), reason
        )
        if found:
            attempt, change = found
            names = {field.place: field.name for field in self._survey.fields}
            parts = [f"{names[place]} = {value:g}" for place, value in attempt.variation.numbers] + (
                [change.name] if change else []
            )
            what = f"it fails for {listed(parts or ['other random inputs'])}"
            self.failures.append(Failure(what, with_fewest_edits(self._attempts, attempt), ("combinations",)))
        return None

    def _shrunk(
        self, failure: Attempt, change: ValueChange | None, fixed: Mapping[FieldPath, Sequence[Number]] | None = None
    ) -> Attempt:
        """Makes the sizes smaller, but not empty, and only to values that held alone, so that the cause stays."""
        numbers = dict(failure.variation.numbers)
        axes: dict[FieldPath, Sequence[Number]] = {}
        for field in self._survey.fields:
            now = numbers.get(field.place, field.value)
            axes[field.place] = sorted({now, *(filter(None, self._usable(field)) if field.is_size else ())})
        smallest = Combinations(self._attempts, axes | dict(fixed or {}), [change]).shrunk(failure)
        return with_fewest_edits(self._attempts, smallest)
