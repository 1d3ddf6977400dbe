"""Tries one field of a case at a time: near its own value, and then far above it."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from goldenkit.core.hangs import seconds_until_hang
from goldenkit.core.structs import replace
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.tools.probe.attempts import Attempt, Attempts, Numbers, inapplicable
from goldenkit.tools.probe.budget import BudgetSpentError
from goldenkit.tools.probe.failures import by_cause
from goldenkit.tools.probe.fields import LARGE, Field, FieldPath, Number, round_sizes_above
from goldenkit.tools.probe.variation import Variation
from goldenkit.tools.probe.waivers import Waivers

# It takes a field, its failing values, their waivers, the first one's attempt, and whether to shrink.
Report: TypeAlias = Callable[[Field, Sequence[Number], list[str], Attempt, bool], None]

_SECONDS_TO_BISECT = 20
_SECONDS_TO_COMPILE = 8  # past them, a kernel's code grows with the size, and the next rung would take minutes


class Sizes:
    def __init__(self, attempts: Attempts, known: Callable[[], Waivers], report: Report) -> None:
        """`known` returns what the operation assumes, and what has failed already."""
        self._attempts, self._survey, self._known, self._report = attempts, attempts.survey, known, report
        self._held: dict[FieldPath, list[Number]] = {field.place: [] for field in self._survey.fields}
        self._tried: set[tuple[FieldPath, Number]] = set()
        self.notes: list[str] = []

    def usable(self, field: Field) -> list[Number]:
        known = self._known()
        return sorted(value for value in self._held[field.place] if not known.cover_number(field, value))

    def try_values(self, field: Field, values: Iterable[Number]) -> None:
        """After a failure it tries all of the field's values, since only those show what the failing ones share."""
        failed: dict[Number, Attempt] = {}
        try:
            self._try(field, values, failed)
            if failed:
                self._try(field, field.values(self._survey.blocks), failed)
            if failed and field.is_size and max(failed) > max([field.value, *self._held[field.place]]):
                self._try(field, round_sizes_above(int(max(failed))), failed)
        finally:
            faults = {value: attempt.fault for value, attempt in failed.items()}
            for sizes, waivers in by_cause(field, self._held[field.place], faults):
                self._report(field, sizes, waivers, failed[sizes[0]], True)

    def _try(self, field: Field, values: Iterable[Number], failed: dict[Number, Attempt]) -> None:
        for value in values:
            if (field.place, value) in self._tried:
                continue
            self._tried.add((field.place, value))
            is_assumed = self._survey.waivers.cover_number(field, value)
            attempt = None if is_assumed else self._attempts.make({field.place: value})
            self._attempts.count("choices" if field.options else "sizes", field.name, attempt)
            if attempt and attempt.held:
                self._held[field.place].append(value)
            elif attempt and attempt.failed:
                failed[value] = attempt

    def try_large(self, field: Field) -> None:
        others = {other.place: self._small(other) for other in self._survey.fields if other.is_size and other != field}
        largest, worker = int(max([field.value, *self._held[field.place]])), self._attempts.worker
        for rung in (rung for rung in LARGE if rung > largest):
            compiling, allowed = worker.compiling_seconds, self._attempts.longest
            size, attempt = self._past(field, rung, others)
            if attempt and attempt.is_late:
                largest, size, attempt = self._hang_or_slowness(field, largest, size, attempt, allowed)
            if attempt or self._survey.waivers.cover_number(field, size):
                self._attempts.count("sizes", field.name, attempt)
            if attempt and attempt.failed:
                self._report_large(field, largest, size, attempt)
            if not (attempt and attempt.held) or rung == LARGE[-1]:
                return
            is_slow = 4 * attempt.seconds > self._attempts.longest
            if is_slow or (worker.compiling_seconds - compiling > _SECONDS_TO_COMPILE and rung != LARGE[0]):
                cause = "run" if is_slow else "compile"
                self.notes.append(f"{field.name} past {size} was not checked, since it takes too long to {cause}")
                return
            largest = size

    def _hang_or_slowness(
        self, field: Field, good: int, bad: int, late: Attempt, allowed: float
    ) -> tuple[int, int, Attempt]:
        """Doubles the size from one that held. Slow work takes longer step by step, but a hang comes all at once.

        Returns the largest size that held, and the next with its attempt. `late` was `allowed` that many seconds.
        """
        others = dict(late.variation.numbers)
        self._past(field, max(good, 1), others)  # the worker is new, and its first launch loads the kernel
        size, attempt = self._past(field, max(good, 1), others)
        while attempt and attempt.held:
            if seconds_until_hang(attempt.seconds, spare=0) > min(allowed, self._attempts.longest):
                break
            good = size
            size, attempt = (bad, late) if 2 * size >= bad else self._past(field, 2 * size, others)
            if attempt and attempt.failed:
                return good, size, attempt
        reason = f"{field.name} = {bad} was not checked, since it takes too long to run"
        self.notes.append(reason)
        return good, bad, replace(late, result=inapplicable(reason))

    def _past(self, field: Field, rung: int, others: Numbers) -> tuple[int, Attempt | None]:
        """Tries the least round size from `rung` on that the operation takes. None means that all are waived."""
        steps, known = (1, *(2**power for power in range(1, 11)), max(int(field.value), 1)), self._known()
        rounded = dict.fromkeys(-(-rung // step) * step for step in steps)
        if not (sizes := [size for size in rounded if not known.cover_number(field, size)]):
            return rung, None
        if not (allowed := [size for size in sizes if field.allows(size)]):
            return rung, Attempt(Variation(), inapplicable(f"its ranges leave out that {field.name}"))
        for rest, size in itertools.product((others, {}), allowed):
            attempt = self._once(field, size, rest)
            if attempt.held or attempt.failed or not attempt.was_refused:
                break
        return size, attempt

    def _once(self, field: Field, size: int, others: Mapping[FieldPath, Number]) -> Attempt:
        return self._attempts.make({**others, field.place: size}, only=STANDARD_LAUNCHES[0], patient=True)

    def _small(self, field: Field) -> Number:
        return min((value for value in (field.value, *self.usable(field)) if value >= 2), default=field.value)

    def _report_large(self, field: Field, good: int, bad: int, attempt: Attempt) -> None:
        known, others = self._known(), dict(attempt.variation.numbers)
        sizes = [size for size in range(good + 1, bad) if field.allows(size) and not known.cover_number(field, size)]
        deadline = time.monotonic() + min(_SECONDS_TO_BISECT, self._attempts.budget.left / 4)
        try:
            with suppress(BudgetSpentError):
                while sizes and time.monotonic() < deadline:
                    made = self._once(field, sizes[middle := len(sizes) // 2], others)
                    if made.failed:
                        attempt, bad, sizes = made, sizes[middle], sizes[:middle]
                    else:
                        good, sizes = sizes[middle] if made.held else good, sizes[middle + 1 :]
        finally:
            self._report(field, [bad], [f"{field.name} > {good}"], attempt, False)
