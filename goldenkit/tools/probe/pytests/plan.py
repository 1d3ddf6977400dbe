"""Takes one test through its variations, the cheap and fruitful ones first."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pytest

from goldenkit.attach.command.exchange import settings
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, Tried
from goldenkit.core.structs import replace
from goldenkit.device.launch import Readings
from goldenkit.sim.card import MEMORY_BYTES
from goldenkit.tools.probe.budget import Budget, Stage
from goldenkit.tools.probe.failures import Failures, Rank, by_cause, line_of
from goldenkit.tools.probe.fields import LARGE, Field, FieldPath, Number, listed_values, round_sizes_above
from goldenkit.tools.probe.overflow import DryRun, OverflowSearch, first_sample_size
from goldenkit.tools.probe.pytests.child import Child, Lost
from goldenkit.tools.probe.pytests.choosing import fields_of
from goldenkit.tools.probe.pytests.trials import Numbers, Trials, Verdict, parameters
from goldenkit.tools.probe.waivers import Waivers

_QUICK = 0.7  # seconds for the case from which variations set out
_CAPS = (256, 64, 16, 4)  # on its sizes, until it is that quick
_SAMPLE_SECONDS = 0.3
_COMPILING_SHARE = 4  # times the budget, since a kernel may be compiled anew for every size
_SHARE_FOR_ONE, _LEAST_SECONDS = 0.2, 2.0
_LARGE_SHARE = 8  # times the latest rung's seconds, which the next may be expected to take


class TestPlan:
    __test__ = False

    def __init__(
        self, item: pytest.Function, waivers: Waivers, seconds: float, tell: Callable[[Finding], None]
    ) -> None:
        self._item, self._waivers = item, waivers
        self._fields = fields_of(item) if hasattr(item, "callspec") else []
        self._child = child = Child(lambda: Trials(item, self._start))
        most_compiling = _COMPILING_SHARE * seconds
        self._budget = Budget(seconds, lambda: min(child.compiling_seconds, most_compiling))
        self._usual = _QUICK
        self._verdicts: dict[FieldPath, dict[Number, Verdict | None]] = {field.place: {} for field in self._fields}
        self.failures, self.notes = Failures(tell), list[str]()
        self.tried: dict[tuple[str, str], Tried] = {}

    @property
    def _start(self) -> Numbers:
        return {field.place: field.value for field in self._fields}

    def carry_out(self, own_seconds: float | None, *, is_thorough: bool) -> None:
        """`own_seconds` went into the test's own case, unless it was too large. A function's first `is_thorough`."""

        def for_each(words: str, stage: Callable[[int], object]) -> list[Stage]:
            return [(f"{words}{field.name}", partial(stage, number)) for number, field in enumerate(self._fields)]

        stages: list[Stage] = for_each("", lambda at: self._try_values(self._fields[at], self._fields[at].first_values))
        if is_thorough:
            stages += [("layouts of gradients", self._gradients), *for_each("overflow in ", self._overflow)]
            stages += for_each("", lambda at: self._try_values(self._fields[at], self._fields[at].further_values))
            stages += for_each("large ", self._large)
        try:
            self.notes += self._budget.spend_on([("a small case", partial(self._set_out, own_seconds)), *stages])
        except _NoStartError as error:
            self.notes.append(f"it was probed no further, since {error}")
        finally:
            self._child.close()

    def _set_out(self, own_seconds: float | None) -> None:
        """Makes the case smaller until it is quick, and keeps the alignment of its sizes as far as it can."""
        own, reason, best = self._fields, "it is too large", None
        caps, own_sizes = _CAPS[1:] if own_seconds is None else _CAPS, tuple(self._start.values())
        capped = dict.fromkeys(tuple(_capped(field, cap, self._waivers) for field in own) for cap in caps)
        starts = [sizes for sizes in capped if sizes != own_sizes]
        if own_seconds is not None:
            if own_seconds > _QUICK:
                best, self._usual = self._start, own_seconds  # it has passed, and a second run would waste the budget
            else:
                starts.insert(0, own_sizes)
        for sizes in starts:
            numbers = dict(zip(self._start, sizes, strict=True))
            verdict = self._judge(numbers, settings().budget if best is None else None)
            if verdict.faults and (changed := [each for each in own if numbers[each.place] != each.value]):
                words = ", ".join(listed_values(field, [numbers[field.place]]) for field in changed)
                self._report("start", words, [f"{each.name} < {each.value}" for each in changed], numbers, verdict)
                break
            if verdict.held:
                best, self._usual = numbers, self._child.seconds
                if self._usual < _QUICK:
                    break
            reason = verdict.refusal or "it does not pass a second time"
        if best is None:
            raise _NoStartError("it fails at the first size that is small enough" if self.failures else reason)
        if best != self._start:
            self._fields = [replace(field, value=best[field.place]) for field in own]
            self._child.ask(settings().budget, "set_out_from", best)

    def _ask(self, method: str, numbers: Numbers, *more: object, seconds: float | None = None) -> Any:
        self._budget.require_some()
        seconds = seconds or max(_SHARE_FOR_ONE * self._budget.left, _LEAST_SECONDS, 4 * self._usual)
        return self._child.ask(seconds, method, {**self._start, **numbers}, seconds, *more)

    def _judge(self, numbers: Numbers, seconds: float | None = None) -> Verdict:
        answer: Verdict | Lost = self._ask("judge", numbers, seconds=seconds)
        if isinstance(answer, Lost):
            return Verdict((Finding(Kind.CRASH, answer.reason),)) if answer.crashed else Verdict(refusal=answer.reason)
        return answer

    def _count(self, group: str, name: str, verdict: Verdict | None) -> None:
        old = self.tried.get((group, name), Tried(group, name))
        column = (
            "assumed" if not verdict else "held" if verdict.held else "failed" if verdict.faults else "inapplicable"
        )
        reason = old.reason or (verdict.refusal if verdict else "")
        self.tried[group, name] = replace(old, reason=reason, **{column: getattr(old, column) + 1})

    def _report(
        self,
        cause: object,
        words: str,
        waivers: list[str],
        numbers: Numbers,
        verdict: Verdict,
        rank: Rank | None = None,
    ) -> None:
        fault = verdict.faults[0]
        rank = Rank.of(fault.kind) if rank is None else rank
        if failure := self.failures.add_counterexample(line_of(fault) or (cause, rank), rank, words, waivers, fault):
            given = parameters(self._item, {**self._start, **numbers})
            line = ", ".join(f"{name}={_literal(value)}" for name, value in given.items())
            failure.headline = replace(failure.headline, details=("To add to its `parametrize`:", f"  {line}"))
            failure.diagnosis = verdict.faults

    def _held(self, field: Field) -> list[Number]:
        return [size for size, verdict in self._verdicts[field.place].items() if verdict and verdict.held]

    def _try_values(self, field: Field, values: Iterable[Number]) -> None:
        failed: dict[Number, Verdict] = {}
        try:
            self._try(field, values, failed)
            if failed:
                own = int(field.value)
                # They show the alignment that it needs, and whether larger sizes hold.
                multiples = [(own // step + 1 | 1) * step for step in (2, 4, 8, 16, 32, 64, 128)]
                self._try(field, [*field.further_values, *multiples], failed)
                self._try(field, round_sizes_above(int(max(failed)))[: max(failed) > own], failed)
        finally:
            faults = {size: verdict.faults[0] for size, verdict in failed.items()}
            for sizes, waivers in by_cause(field, self._held(field), faults):
                is_unusual, verdict = field.is_unusual(sizes), failed[size := next(filter(None, sizes), 0)]
                rank = Rank.of(verdict.faults[0].kind, is_unusual=is_unusual)
                cause = "empty" if is_unusual else field.place
                self._report(cause, listed_values(field, sizes), waivers, {field.place: size}, verdict, rank)

    def _try(self, field: Field, sizes: Iterable[Number], failed: dict[Number, Verdict]) -> None:
        verdicts = self._verdicts[field.place]
        for size in (size for size in sizes if size not in verdicts and field.allows(size)):
            verdict = None if self._waivers.cover_number(field, size) else self._judge({field.place: size})
            verdicts[size] = verdict
            self._count("sizes", field.name, verdict)
            if verdict and verdict.faults:
                failed[size] = verdict

    def _large(self, number: int) -> None:
        field, known = self._fields[number], self._waivers.including(self.failures.waivers)
        others = {
            other.place: min(
                (size for size in self._held(other) if size >= 2 and not known.cover_number(other, size)),
                default=other.value,
            )
            for other in self._fields
        }
        largest = int(max([field.value, *self._held(field)]))
        for rung in (rung for rung in LARGE[:-1] if rung > largest):
            sizes = [-(-rung // step) * step for step in (1, int(field.value), 1024)]
            if not (allowed := [each for each in sizes if field.allows(each) and not known.cover_number(field, each)]):
                return
            compiling = self._child.compiling_seconds
            for rest, size in ((others, allowed[0]), ({}, allowed[-1])):
                if not (verdict := self._judge(numbers := {**rest, field.place: size})).refusal:
                    break
                if self._child.seconds > _LEAST_SECONDS or self._child.compiling_seconds - compiling > _LARGE_SHARE:
                    break
            self._count("sizes", field.name, verdict)
            if verdict.faults:
                self._report(field.place, listed_values(field, [size]), [f"{field.name} > {largest}"], numbers, verdict)
            is_slow = _LARGE_SHARE * self._child.seconds > self._budget.left / 2
            if not verdict.held or is_slow or self._child.compiling_seconds - compiling > _LARGE_SHARE:
                return
            largest = size

    def _overflow(self, number: int) -> None:
        field = self._fields[number]
        size = first_sample_size(field, _SAMPLE_SECONDS / self._usual)
        search = OverflowSearch(_Scaling(self, field), field, size, self._waivers, MEMORY_BYTES)
        if search.is_assumed:
            return self._count("overflow", field.name, None)
        if not field.allows(4 * size):
            return None
        if found := search.run():
            self.failures.add_finding(found.finding, found.waiver)
        self._count("overflow", field.name, Verdict((found.finding,)) if found else Verdict(refusal=search.obstacle))
        return None

    def _gradients(self) -> None:
        if self._waivers.cover("layouts"):
            return self._count("layouts", "gradients", None)
        answer = self._ask("gradients", {}, seconds=max(settings().budget, 8 * self._usual))
        for layout, fault in () if isinstance(answer, Lost) else answer.items():
            self._count("layouts", f"{layout} gradient", Verdict((fault,) if fault else ()))
            if fault:
                self.failures.add_finding(fault, "layouts")
        return None


class _NoStartError(Exception):
    pass


class _Scaling:
    def __init__(self, plan: TestPlan, field: Field) -> None:
        self._ask, self._judge, self._place = plan._ask, plan._judge, field.place
        self._first: dict[int, Readings] = {}

    def sample(self, size: int, draw: int) -> Readings | str:
        answer: Readings | str | Lost = self._ask("sample", {self._place: size}, draw)
        if isinstance(answer, Readings) and self._first.setdefault(size, answer) == answer and draw:
            return "the test sets its own seed"
        return answer.reason if isinstance(answer, Lost) else answer

    def dry_run(self, size: int) -> DryRun:
        answer: DryRun | Lost = self._ask("dry_run", {self._place: size})
        return DryRun(Readings(), refusal=answer.reason) if isinstance(answer, Lost) else answer

    def holds(self, size: int) -> bool | None:
        if size > LARGE[-1]:
            return None
        verdict = self._judge({self._place: size})
        return None if verdict.refusal else verdict.held


def _capped(field: Field, cap: int, waivers: Waivers) -> Number:
    size = int(field.value)
    while size > cap and field.allows(half := size // 2 | size % 2) and not waivers.cover_number(field, half):
        size = half
    return size


def _literal(value: object) -> str:
    return str(getattr(value, "__qualname__", None) or repr(value))
