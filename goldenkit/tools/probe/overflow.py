"""Finds the size at which a 32-bit index wraps, host code narrows a size, or a grid passes its limit.

Three small sizes show how indices and buffers grow with one field. Dry runs then look at the sizes where something is
due to wrap, and at the largest that fits the card. A dry run needs no memory, and runs only the corners of each grid.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.geometry import LARGEST_GRID
from goldenkit.device.launch import Peak, Readings
from goldenkit.tools.probe.fields import Field
from goldenkit.tools.probe.growth import Growth
from goldenkit.tools.probe.waivers import Waivers

# Sampling starts where a field is this large, so that whole blocks hardly count.
_TELLING_SIZE = 1024
_FEWEST_TO_HALVE = 32
# A proof is made this far past the limit, where the last lap of a loop is no longer all that wraps.
_MARGIN = 1.125
_MOST_PROOFS, _MOST_BISECTIONS, _MOST_OTHER_PLACES = 4, 8, 5
_DRAWS, _GROWN = 6, 1.3
_MOST_ELEMENTS_IN_A_BYTE = 8
_SLACK = 1 << 22  # of an argument that is extrapolated
_GIB = 1 << 30
_WORTH_A_NOTE = 512 * _GIB


class DryRun(Struct, frozen=True):
    readings: Readings
    failure: Finding | None = None  # a launch that a card would turn down, or the end of the process
    refusal: str = ""  # why the user's code did not get to its end


class Scaling(Protocol):
    """Some work in which one field can grow."""

    def sample(self, size: int, draw: int) -> Readings | str:
        """Runs it while indices are watched, or says why it cannot. Each `draw` has other random inputs."""

    def dry_run(self, size: int) -> DryRun: ...

    def holds(self, size: int) -> bool | None:
        """Really runs and judges it, unless it is too large for that."""


class Overflow(Struct, frozen=True):
    finding: Finding  # its subject is the same for all of one cause
    waiver: str
    shown_at: int  # the size of the dry run


class _Limit(Struct, frozen=True):
    """Something that would wrap, or pass its limit, if the field grew."""

    step: str  # its name in the readings
    peak: Peak | None  # None for a grid
    growth: Growth
    size: int  # of the field
    proof_size: int


def first_sample_size(field: Field, factor: float) -> int:
    """Returns a size that keeps the field's alignment. `factor` says how much larger the work may get."""
    own = size = max(int(field.value), 1)
    while size < _TELLING_SIZE and size < factor * own:
        size *= 2
    while size > 2 * factor * own and size % _FEWEST_TO_HALVE == 0:
        size //= 2
    return size


class OverflowSearch:
    def __init__(self, scaling: Scaling, field: Field, size: int, waivers: Waivers, reach: int) -> None:
        """`size` is that of the first sample, and `reach` is in bytes. The waivers are the user's own."""
        self._scaling, self._field, self._size, self._waivers, self._reach = scaling, field, size, waivers, reach
        self._samples: list[Readings] = []
        self.obstacle = ""  # why there was no search
        self.excuses: list[tuple[int, str]] = []  # notes on limits that are no failure, each with its bytes

    @property
    def is_assumed(self) -> bool:
        return self._waivers.cover("overflow") or self._waivers.cover_number(self._field, 4 * self._size)

    def run(self) -> Overflow | None:
        if not self._take_samples():
            return None
        totals = [max((each.total_bytes for each in sample.kernels.values()), default=0) for sample in self._samples]
        self._needs = Growth.bounding(self._size, totals)
        if not self._needs.rate:
            return None
        self._limits = sorted(self._foreseen(), key=lambda limit: limit.size)
        due = [limit for limit in self._limits if not self._is_excused(limit)]
        sizes: list[int] = []
        for limit in due:
            sizes += [limit.proof_size] if not sizes or limit.proof_size > _MARGIN * sizes[-1] else []
        del sizes[_MOST_PROOFS:]
        self._top, accepted = self._largest_size(), 4 * self._size
        for size in [*sizes, *([self._top] if self._top > max([accepted, *sizes]) else [])]:
            run = self._scaling.dry_run(size)
            # Host code may refuse a size with abort(). That is a fault only where a mere grid is what it lacks.
            if run.failure and run.failure.kind is Kind.CRASH and not self._grids_between(accepted, size):
                run = DryRun(run.readings, refusal=run.failure.message)
            if found := self._wrap(run, size, due) or self._failed_launch(run, accepted, size):
                return found
            if run.refusal:
                for limit in [limit for limit in due if limit.size > accepted][:1]:
                    self._excuse(limit, f"no launch could be made at that size: {run.refusal}")
            # Once kernels have run, the error may as well come from the zeros that they left.
            if run.refusal and not run.readings.kernels:
                break
            accepted = size
        return None

    def _take_samples(self) -> bool:
        for number in range(3):
            if isinstance(sample := self._scaling.sample(self._size << number, 0), str):
                self.obstacle = sample
                return False
            self._samples.append(sample)
        for draw in range(_DRAWS):
            # The largest of a few random indices says little about their range.
            drawn = [values for _, peak, values in self._series() if peak.depends_on_data and len({*values}) > 1]
            if all(draw and (Growth.of_random(self._size, each) or each[2] < _GROWN * each[0]) for each in drawn):
                break
            if not self._draw_again(draw + 1):
                break
        first, _, last = (sample.kernels for sample in self._samples)
        if any(last[name].instructions > 1.5 * first[name].instructions for name in first.keys() & last.keys()):
            self.obstacle = f"a kernel's code grows with {self._field.name}, and would take too long to compile"
            return False
        return True

    def _draw_again(self, draw: int) -> bool:
        for number, known in enumerate(self._samples):
            if isinstance(sample := self._scaling.sample(self._size << number, draw), str):
                return False
            known.peaks |= {
                step: peak for step, peak in sample.peaks.items() if peak.value > known.peaks.get(step, peak).value
            }
        return True

    def _series(self) -> Iterator[tuple[str, Peak, list[float]]]:
        """Yields the values of each step, and of each line, since a loop's laps may run other copies at other sizes."""
        lines: dict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0.0] * 3)
        steps = {step: peak for step, peak in self._samples[-1].peaks.items() if not self._wraps_on_purpose(step)}
        for number, sample in enumerate(self._samples):
            for step, peak in sample.peaks.items():
                if not self._wraps_on_purpose(step):
                    line = lines[peak.kernel, peak.place, peak.bits]
                    line[number] = max(line[number], peak.value)
        for step, peak in steps.items():
            own = [sample.peaks[step].value if step in sample.peaks else 0.0 for sample in self._samples]
            line = lines[peak.kernel, peak.place, peak.bits]
            yield step, peak, line if own[-1] == line[-1] and not all(own) else own

    def _wraps_on_purpose(self, step: str) -> bool:
        """What wraps at a size that passes is a hash."""
        return any(step in sample.peaks and sample.peaks[step].wrapped_in for sample in self._samples)

    def _law(self, values: Sequence[float]) -> Growth | None:
        return Growth.fitted(self._size, values)

    def _foreseen(self) -> Iterator[_Limit]:
        def limit(step: str, peak: Peak | None, growth: Growth | None, bound: int) -> Iterator[_Limit]:
            if growth and growth.rate:
                first, beyond = (growth.size_reaching(share * bound) for share in (1, _MARGIN))
                yield _Limit(step, peak, growth, first, self._aligned(beyond))

        for step, peak, values in self._series():
            random = Growth.of_random(self._size, values) if peak.depends_on_data else None
            # Random values may happen to follow a law, but not over such a range.
            if not peak.depends_on_data or random or values[2] > 8 * values[0] > 0:
                yield from limit(step, peak, random or self._law(values), 2**peak.bits)
        for step, peak in self._samples[-1].arguments.items():
            values = [sample.arguments[step].value for sample in self._samples if step in sample.arguments]
            if len(values) == 3 and max(values) < 2**31:
                yield from limit(step, peak, self._law(values), 2**peak.bits)
        for kernel in self._samples[-1].kernels:
            grids = [sample.kernels[kernel].grid for sample in self._samples if kernel in sample.kernels]
            for lengths, most in zip(zip(*grids, strict=True), LARGEST_GRID, strict=True) if len(grids) == 3 else ():
                yield from limit(kernel, None, self._law(lengths), most + 1)

    def _aligned(self, size: int) -> int:
        return -(-size // self._size) * self._size

    def _is_allowed(self, size: int) -> bool:
        return self._field.allows(size) and not self._waivers.cover_number(self._field, size)

    def _largest_size(self) -> int:
        size = self._needs.size_reaching(self._reach) // self._size * self._size
        while size > self._size and not self._is_allowed(size):
            size = self._aligned(size // 2)
        return size

    def _is_excused(self, limit: _Limit) -> bool:
        if self._needs.at(limit.size) > self._reach:
            return self._excuse(limit, "its buffers lie beyond --reach")
        if not self._is_allowed(self._aligned(limit.size)):
            return self._excuse(limit, "the operation assumes otherwise")
        return False

    def _excuse(self, limit: _Limit, reason: str) -> bool:
        if limit.peak and limit.step in self._samples[-1].peaks and self._needs.at(limit.size) < _WORTH_A_NOTE:
            words = self._worded(f"a 32-bit index at {limit.peak.place} wraps", limit.size)
            self.excuses.append((self._needs.at(limit.size), f"{words}. That is no failure, since {reason}"))
        return True

    def _wrap(self, run: DryRun, size: int, due: Sequence[_Limit]) -> Overflow | None:
        if not (found := self._wraps(run, size, due)):
            return None
        first, peak, what, evidence = found[0]
        if self._top > size:
            found += self._wraps(self._scaling.dry_run(self._top), self._top, due)
        places = [*dict.fromkeys(each.place for _, each, _, _ in found)][1:]
        more = f" and {len(places) - _MOST_OTHER_PLACES} more" if places[_MOST_OTHER_PLACES:] else ""
        others = [f"at larger sizes, so do: {', '.join(places[:_MOST_OTHER_PLACES])}{more}"] if places else []
        details = (f"{peak.place}: {peak.text}", evidence, *others)
        return self._overflow(Finding(Kind.OVERFLOW, self._worded(what, first), details, peak.place), first, size)

    def _wraps(self, run: DryRun, size: int, due: Sequence[_Limit]) -> list[tuple[int, Peak, str, str]]:
        """Lists what wraps in a dry run, the earliest first: size, place, words and evidence."""
        readings, at_size, found = run.readings, f"{self._field.name} = {size:,}", []
        passed = {limit.step: limit for limit in due if limit.proof_size <= _MARGIN * size and limit.size < size}
        for step, limit in passed.items():
            if argument := self._narrowed(step, limit.growth.at(size), readings):
                given = int(argument.value) - (2**32 if argument.value >= 2**argument.bits else 0)
                evidence = f"shown at {at_size}: the kernel reads {given:,} in place of {limit.growth.at(size):,}"
                # PTX looks the same whether host code has narrowed a struct's field, or the kernel reads half of it.
                what = f"an argument is narrowed to 32 bits on its way to {argument.place}, so it wraps"
                found.append((limit.size, argument, what, evidence))
        for step, peak in readings.peaks.items():
            is_foreseen = step in passed or not (peak.depends_on_data or self._wraps_on_purpose(step))
            if peak.wrapped_in and is_foreseen and self._does_harm(peak, readings, size):
                same = [each.size for each in passed.values() if each.peak and each.peak.place == peak.place]
                first = min(same, default=max(math.ceil(size * 2**peak.bits / peak.value), 4 * self._size))
                evidence = f"shown at {at_size}, by running the grid's first and last blocks: {peak}"
                found.append((first, peak, f"a 32-bit index at {peak.place} wraps", evidence))
        for limit in passed.values():
            if limit.peak and (obstacle := self._unseen(limit.step, limit.peak, run)):
                evidence = f"that is extrapolated: a launch at {at_size} is accepted, but {obstacle}"
                found.append((limit.size, limit.peak, f"a 32-bit index at {limit.peak.place} wraps", evidence))
        return sorted(found, key=lambda each: each[0])

    def _narrowed(self, step: str, meant: int, readings: Readings) -> Peak | None:
        """A wrapper may turn to a kernel with wide indices for large sizes, and still give it a narrow argument."""
        if own := readings.arguments.get(step):
            is_negative = own.bits == 31 and min(own.value, meant) >= 2**31
            return own if is_negative or _is_low_half(own, meant) else None
        if step not in self._samples[-1].arguments:
            return None
        others = (each for each in readings.arguments.values() if each.kernel not in self._samples[-1].kernels)
        return next((each for each in others if each.value > _SLACK and _is_low_half(each, meant)), None)

    def _does_harm(self, peak: Peak, readings: Readings, size: int) -> bool:
        """A lane that is masked off may wrap before any buffer is that large, and a hash goes far beyond them all."""
        demands = readings.kernels[peak.kernel]
        is_an_offset = max(2**peak.bits, peak.value / _MOST_ELEMENTS_IN_A_BYTE) <= demands.largest_bytes
        return demands.overran or is_an_offset or self._scaling.holds(size) is False

    def _unseen(self, step: str, peak: Peak, run: DryRun) -> str:
        """Says why a dry run could not show the wrap of a step that is still in 32 bits, if that is so."""
        kernels, data = run.readings.kernels, "it depends on the inputs' values"
        if step not in self._samples[-1].peaks:
            return ""
        if not (demands := kernels.get(peak.kernel)):
            return data if peak.depends_on_data and self._is_left_out(peak, run) else ""
        if step not in run.readings.peaks or demands.most_elements < 2**peak.bits:
            return ""
        if peak.depends_on_data:
            return data
        return "its blocks run too long" if demands.cut_short and peak.is_in_loop else ""

    def _is_left_out(self, peak: Peak, run: DryRun) -> bool:
        """Tells whether the wrapper went past a kernel, as it may when zeros say that there is no work for it."""
        usual, ran = [*self._samples[-1].kernels], run.readings.kernels
        # A kernel that the samples did not have may be the one for large sizes.
        if run.failure or not ran.keys() <= {*usual}:
            return False
        went_on = not run.refusal or any(name in ran for name in usual[usual.index(peak.kernel) :])
        return went_on and any(each.most_elements >= 2**peak.bits for each in ran.values())

    def _grids_between(self, good: int, bad: int) -> list[_Limit]:
        return [limit for limit in self._limits if not limit.peak and good < limit.size <= bad]

    def _failed_launch(self, run: DryRun, good: int, bad: int) -> Overflow | None:
        if not (failure := run.failure):
            return None
        shown_at = bad
        if not (grids := self._grids_between(good, bad)):
            for _ in range(_MOST_BISECTIONS):
                if (middle := self._aligned(math.isqrt(good * bad))) < bad:
                    good, bad = (good, middle) if self._scaling.dry_run(middle).failure else (middle, bad)
        # Whichever field has grown, one limit of one kernel gives the same words.
        first, cause = grids[0].size if grids else bad, re.sub(r"\b\d[\d,]*", "", failure.message)
        details = (f"shown at {self._field.name} = {shown_at:,}: {failure.message}", *failure.details)
        finding = Finding(Kind.LAUNCH, self._worded("a launch fails", first), details, f"launch of {cause}")
        return self._overflow(finding, first if grids else good + 1, shown_at)

    def _worded(self, what: str, size: int) -> str:
        needs = self._needs.at(size)
        amount = f"{needs / _GIB:,.1f} GiB" if needs >= _GIB else f"{math.ceil(needs / 2**20):,} MiB"
        return f"{what} from about {self._field.name} = {size:,}, with {amount} of buffers"

    def _overflow(self, finding: Finding, size: int, shown_at: int) -> Overflow:
        safe = 1 << (max(int(0.98 * size), 1).bit_length() - 1)
        return Overflow(finding, f"{self._field.name} > {safe}", shown_at)


def _is_low_half(argument: Peak, meant: int) -> bool:
    return meant >= 2**argument.bits and abs(argument.value - meant % 2**32) < _SLACK
