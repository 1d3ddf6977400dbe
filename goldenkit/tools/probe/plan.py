"""Takes one case through every variation, the cheap and fruitful ones first."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from goldenkit.core.digests import digest
from goldenkit.core.results import CaseResult, Finding, Status, Tried
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.tools.probe.attempts import Attempt, Attempts, Numbers, inapplicable
from goldenkit.tools.probe.budget import BudgetSpentError, Stage
from goldenkit.tools.probe.failures import Failures, Rank, line_of
from goldenkit.tools.probe.fields import Field, FieldPath, Number, listed_values
from goldenkit.tools.probe.measuring import CaseScaling
from goldenkit.tools.probe.overflow import OverflowSearch, first_sample_size
from goldenkit.tools.probe.shrinking import Combinations, with_fewest_edits
from goldenkit.tools.probe.sizes import Sizes
from goldenkit.tools.probe.tasks import try_gradients
from goldenkit.tools.probe.values import NON_FINITE, ValueChange
from goldenkit.tools.probe.variation import Variation
from goldenkit.tools.probe.waivers import Waivers
from goldenkit.workers.pool import InterruptedRunError

_SEEDS, _FIRST_SEEDS = 8, 2
_MOST_ALIGNMENT = 128
_LARGEST_SEARCHED = 2100  # past it, sums of many equal values lose more than any rule allows
# The first of the samples for an overflow stays within these.
_SAMPLE_BYTES, _SAMPLE_SECONDS, _SHARE_OF_MEMORY = 1 << 20, 0.5, 1 / 128
_UNUSUAL = (*NON_FINITE, "subnormal", "scaled-up", "scaled-down", "-0")


class Plan:
    def __init__(self, attempts: Attempts, tell: Callable[[Finding], None]) -> None:
        self._attempts, self._survey = attempts, attempts.survey
        self.failures, self._sizes = Failures(tell), Sizes(attempts, lambda: self._known, self._report_field)
        self.notes = self._sizes.notes
        self.excuses: list[tuple[int, str]] = []  # for overflows, each with the bytes that it needs
        self.tolerance_by_seed: list[float | None] = []
        self.alignments: dict[str, int] = {}  # of the buffers that need more than their elements' own
        self.need_dense: list[str] = []  # the inputs that a wrapper gets wrong as views
        self._harmless: list[ValueChange] = []

    @property
    def _known(self) -> Waivers:
        """What the operation assumes, and what has failed already. Later variations keep clear of both."""
        return self._survey.waivers.including(self.failures.waivers)

    def carry_out(self, seconds: float) -> None:
        fields, sizes, changes = self._survey.fields, self._sizes, self._survey.changes
        first_of_kind = [*{change.name: change for change in reversed(changes)}.values()][::-1]
        growing = [field for field in fields if field.is_size]
        stages: list[Stage] = [("seeds", partial(self._seeds, range(_FIRST_SEEDS)))]
        stages += [(each.name, partial(sizes.try_values, each, each.first_values)) for each in fields]
        stages += [("layouts of gradients", self._gradients)] if self._survey.uses_torch else []
        if self._attempts.options.observer:
            stages += [(f"overflow in {each.name}", partial(self._overflow, each)) for each in growing]
        stages += [("values", partial(self._values, [each for each in changes if each in first_of_kind]))]
        stages += [(each.name, partial(sizes.try_values, each, each.values(self._survey.blocks))) for each in growing]
        stages += [(f"large {each.name}", partial(sizes.try_large, each)) for each in growing]
        stages += [
            ("values", partial(self._values, [each for each in changes if each not in first_of_kind])),
            ("padding", self._padding),
            ("seeds", partial(self._seeds, range(_FIRST_SEEDS, _SEEDS))),
            *([("layouts of inputs", self._layouts)] if self._survey.layouts else []),
            ("placement", self._placement),
            *([("combinations", partial(self._combinations, seconds))] if seconds else []),
        ]
        self.notes += self._attempts.budget.spend_on(stages)

    def _report(
        self,
        cause: Hashable,
        variation: str,
        waivers: list[str],
        found: Attempt,
        shrink: Callable[[], Attempt],
        rank: Rank,
    ) -> None:
        """The failure is on record before it is shrunk and explained, so that it survives an interruption."""
        cause = line_of(found.fault) or (cause, found.fault.kind, rank)
        if not (failure := self.failures.add_counterexample(cause, rank, variation, waivers, found.fault)):
            return
        with suppress(InterruptedRunError):
            with suppress(BudgetSpentError):
                found = shrink()
            diagnosis, written = self._attempts.diagnose(found), self._attempts.written(found.variation)
            lines = ("The smallest such case, to add to the suite:", *(f"  {line}" for line in written))
            failure.headline, failure.diagnosis = replace(failure.headline, details=lines), diagnosis.findings
            self.notes += diagnosis.notes
            failure.outputs = diagnosis.outputs

    def _report_field(
        self, field: Field, values: Sequence[Number], waivers: list[str], found: Attempt, shrinks: bool
    ) -> None:
        is_unusual = field.is_unusual(values)
        shrink = partial(self._shrunk, found, None, {field.place: values[:1]}) if shrinks else lambda: found
        rank = Rank.of(found.fault.kind, is_unusual=is_unusual)
        self._report("empty" if is_unusual else field.place, listed_values(field, values), waivers, found, shrink, rank)

    def _seeds(self, draws: Iterable[int]) -> None:
        """The first draws also show how long the case takes, so they are made even where seeds are assumed."""
        attempts, is_assumed = self._attempts, self._survey.waivers.cover("seeds")
        for draw in (draw for draw in draws if draw < _FIRST_SEEDS or not is_assumed):
            attempt = attempts.make({}, draw=-draw, patient=True)
            attempts.usual = min(attempts.usual, attempt.seconds or attempts.longest)
            if is_assumed:
                attempts.tried["seeds", "seeds"] = Tried("seeds", "seeds", assumed=1)
                continue
            attempts.count("seeds", "seeds", attempt)
            if attempt.held or attempt.failed:
                self.tolerance_by_seed.append(None if attempt.needed_auto else attempt.result.tolerance_used)
            if attempt.failed and not self._known.cover("seeds"):
                rank = Rank.of(attempt.fault.kind)
                self._report(
                    "seeds", "other seeds", ["seeds"], attempt, partial(with_fewest_edits, attempts, attempt), rank
                )

    def _overflow(self, field: Field) -> None:
        attempts, options = self._attempts, self._attempts.options
        room = min(_SAMPLE_BYTES, _SHARE_OF_MEMORY * options.memory) / max(self._survey.size, 1)
        size = first_sample_size(field, min(room, _SAMPLE_SECONDS / attempts.usual))
        search = OverflowSearch(
            scaling := CaseScaling(attempts, field), field, size, self._survey.waivers, options.reach
        )
        if search.is_assumed:
            return attempts.count("overflow", field.name, None)
        found = search.run()
        self.excuses += search.excuses
        verdict = CaseResult("", Status.FAIL if found else Status.PASS)
        result = inapplicable(search.obstacle) if search.obstacle and not found else verdict
        attempts.count("overflow", field.name, Attempt(Variation(), result))
        if found and (failure := self.failures.add_finding(found.finding, found.waiver)):
            failure.headline = replace(found.finding, details=(*found.finding.details, *scaling.on_gpu(found.shown_at)))
        return None

    def _gradients(self) -> None:
        attempts = self._attempts
        if self._survey.waivers.cover("layouts"):
            return attempts.count("layouts", "gradients", None)
        done = attempts.perform(attempts.job(Variation(name="probe_gradients"), try_gradients, attempts.longest))
        for layout, fault in (done.answer or {}).items():
            result = CaseResult("", Status.FAIL if fault else Status.PASS)
            attempts.count("layouts", f"{layout} gradient", Attempt(Variation(), result))
            if fault:
                self.failures.add_finding(fault, "layouts")
        return None

    def _layouts(self) -> None:
        """Many wrappers ask for dense inputs without checking, so a failure here is only a warning."""
        for change in self._survey.layouts:
            attempt = None if self._survey.waivers.cover_change(change) else self._attempts.make({}, change)
            if attempt and attempt.failed:
                self.need_dense += change.inputs
                attempt = replace(attempt, result=inapplicable("it needs a dense tensor, and does not say so"))
            self._attempts.count("layouts", change.inputs[0], attempt)

    def _values(self, changes: Iterable[ValueChange]) -> None:
        for change in changes:
            if self._survey.waivers.cover_change(change):
                self._attempts.count("values", change.name, None)
            elif not self._known.cover_change(change):
                self._attempts.count("values", change.name, attempt := self._attempts.make({}, change))
                if attempt.held:
                    self._harmless.append(change)
                if attempt.failed:
                    rank = Rank.of(attempt.fault.kind, is_unusual=not {change.kind, *change.also}.isdisjoint(_UNUSUAL))
                    # NaN and the infinities mostly fail for one cause.
                    cause = change.kind in NON_FINITE or change.kind
                    self._report(
                        cause, change.name, [change.name], attempt, partial(self._shrunk, attempt, change), rank
                    )

    def _padding(self) -> None:
        """Which elements are unused depends on the sizes, and on any factor or choice."""
        fields, usable = self._survey.fields, self._sizes.usable
        ragged = {
            field.place: next((size for size in usable(field) if size > field.value), field.value)
            for field in fields
            if field.is_size
        }
        others = ({field.place: value} for field in fields if not field.is_size for value in usable(field))
        settings: list[Numbers] = [{}, *others, *([ragged] if ragged else [])]
        for name in dict.fromkeys(change.inputs[0] for change in self._survey.changes if change.kind == "nan"):
            change = ValueChange("padding", (name,), "")
            if self._survey.waivers.cover_change(change):
                self._attempts.count("padding", change.name, None)
                continue
            for numbers in settings:
                self._attempts.count("padding", change.name, attempt := self._attempts.make(numbers, change))
                if attempt.failed:
                    what = f"NaN in elements of {name} on which the golden does not depend"
                    shrink = partial(self._shrunk, attempt, change)
                    self._report("padding", what, [change.name], attempt, shrink, Rank.of(attempt.fault.kind))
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
        known = self._known
        if known.cover("combinations"):
            return self._attempts.count("combinations", "combinations", None)
        self._attempts.budget.require_some()
        axes: dict[FieldPath, Sequence[Number]] = {}
        for field in self._survey.fields:
            sizes = range(min(max(2 * int(field.value), 300), _LARGEST_SEARCHED) + 1) if field.is_size else ()
            usable = [size for size in sizes if field.allows(size) and not known.cover_number(field, size)]
            own = [field.value, *self._sizes.usable(field)]
            axes[field.place] = sorted({*usable, field.value}) if field.is_size else own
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
            fields = {field.place: field for field in self._survey.fields}
            parts = [listed_values(fields[place], [value]) for place, value in attempt.variation.numbers]
            what = listed([*parts, *([change.name] if change else [])] or ["other random inputs"])
            shrink = partial(with_fewest_edits, self._attempts, attempt)
            self._report("combinations", what, ["combinations"], attempt, shrink, Rank.of(attempt.fault.kind))
        return None

    def _shrunk(
        self, failure: Attempt, change: ValueChange | None, fixed: Mapping[FieldPath, Sequence[Number]] | None = None
    ) -> Attempt:
        """Makes the sizes smaller, but not empty, and only to values that held alone, so that the cause stays."""
        numbers = dict(failure.variation.numbers)
        axes: dict[FieldPath, Sequence[Number]] = {}
        for field in self._survey.fields:
            now = numbers.get(field.place, field.value)
            axes[field.place] = sorted({now, *(filter(None, self._sizes.usable(field)) if field.is_size else ())})
        smallest = Combinations(self._attempts, axes | dict(fixed or {}), [change]).shrunk(failure)
        return with_fewest_edits(self._attempts, smallest)
