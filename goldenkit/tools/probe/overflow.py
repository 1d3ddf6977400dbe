"""Finds the size at which a 32-bit index wraps, from how indices grow at small sizes, and then tries to prove it."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from goldenkit.backends import BACKENDS
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.launch import Peak, Readings
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.tools.probe.attempts import Attempt, Attempts, inapplicable
from goldenkit.tools.probe.fields import Field
from goldenkit.tools.probe.growth import Growth
from goldenkit.tools.probe.measuring import LaunchLarge, Sample, take_sample
from goldenkit.tools.probe.variation import Variation
from goldenkit.tools.probe.waivers import Waivers
from goldenkit.workers.messages import Done

# Sampling starts where a field is this large, so that whole blocks hardly count, or where buffers take this many bytes.
_TELLING_SIZE, _TELLING_BYTES = 1024, 1 << 20
# The proof is made this far past the limit, where the last lap of a loop is no longer all that wraps.
_MARGIN = 1.125
_MOST_PROOFS = 3
_GIB = 1 << 30


class Limit(Struct, frozen=True):
    """A step that would wrap if one field grew."""

    field: Field
    step: str
    peak: Peak
    size: int  # of the field
    needs: int  # bytes of buffers at that size
    proof_size: int

    def __str__(self) -> str:
        return (
            f"a 32-bit index at {self.peak.place} wraps from about {self.field.name} = {self.size:,}, "
            f"with {self.needs / _GIB:,.1f} GiB of buffers"
        )


class Overflows:
    def __init__(self, attempts: Attempts, observer: str, waivers: Waivers) -> None:
        self._attempts, self._observer, self._waivers = attempts, observer, waivers
        self.findings: list[Finding] = []
        self.entries: list[str] = []  # of `assumes`, that would waive them
        self._excused: list[tuple[Limit, str]] = []  # with the reason why each is no failure
        self._places: set[str] = set()

    @property
    def notes(self) -> list[str]:
        nearest = sorted(self._excused, key=lambda each: each[0].needs)[: not self.findings]
        return [f"{limit}. That is no failure, since {reason}" for limit, reason in nearest]

    def look(self, field: Field) -> None:
        size = max(int(field.value), 1)
        while size < _TELLING_SIZE and self._attempts.survey.size * size < _TELLING_BYTES * max(field.value, 1):
            size *= 2
        if self._waivers.cover("overflow") or self._waivers.cover_number(field, 4 * size):
            self._attempts.count("overflow", field.name, None)
            return
        samples: list[Sample] = []
        for each in (size, 2 * size, 4 * size):
            done = self._perform(field, each, take_sample, self._observer)
            if not done.answer:
                self._count(field, inapplicable(done.result.findings[-1].message))
                return
            samples.append(done.answer)
        limits = sorted(_limits(field, size, samples), key=lambda limit: limit.size)
        distinct = {limit.proof_size: limit for limit in reversed(limits)}
        failed = any(self._fails(distinct[each], size, samples) for each in sorted(distinct)[:_MOST_PROOFS])
        self._count(field, CaseResult("", Status.FAIL if failed else Status.PASS))

    def _fails(self, limit: Limit, size: int, samples: list[Sample]) -> bool:
        if self._waivers.cover_number(limit.field, limit.size) or not limit.field.allows(limit.proof_size):
            return self._excuse(limit, "the operation assumes otherwise")
        if limit.needs > self._attempts.options.reach:
            return self._excuse(limit, "it lies beyond --reach")
        if not (launch := _large_launch(limit, size, samples)):
            return self._excuse(limit, "its buffers at that size cannot be foreseen, or `launch` would fill them")
        done = self._perform(limit.field, limit.proof_size, launch, self._observer)
        if done.answer is None or done.result.has(Kind.LAUNCH):
            cause = done.result.findings[-1].message.partition("\n")[0].removesuffix(".")
            return self._excuse(limit, f"no launch can be that large: {cause}")
        readings: Readings = done.answer
        at_size = f"{limit.field.name} = {limit.proof_size:,}"
        if wrapped := [peak for peak in readings.peaks.values() if peak.wrapped_in]:
            peak = next((each for each in wrapped if each.place == limit.peak.place), wrapped[0])
            limit = replace(limit, peak=peak)
            evidence = [f"shown at {at_size}, by running the grid's first and last blocks: {peak}"]
            evidence += [f"then {finding.message}" for finding in done.result.findings]
        elif limit.step in readings.peaks and (readings.cut_short or limit.peak.depends_on_data):
            obstacle = "its blocks run too long" if readings.cut_short else "it depends on the inputs' values"
            evidence = [f"that is extrapolated: a launch at {at_size} is accepted, but {obstacle}"]
        else:
            return False
        self._report(limit, [*evidence, *self._on_gpu(limit, launch)])
        return True

    def _on_gpu(self, limit: Limit, launch: LaunchLarge) -> Iterator[str]:
        backend = self._attempts.options.run.backend
        if BACKENDS[backend].is_gpu and limit.peak.place not in self._places:
            result = self._perform(limit.field, limit.proof_size, launch, backend).result
            verdict = {Status.FAIL: "confirmed on the GPU", Status.ERROR: "not tried on the GPU"}.get(result.status)
            yield f"{verdict}: {result.findings[-1].message}" if verdict else "on the GPU it stays within its buffers"

    def _report(self, limit: Limit, evidence: list[str]) -> None:
        safe = 1 << (int(0.98 * limit.size).bit_length() - 1)
        self.entries.append(f"{limit.field.name} > {safe}")
        if limit.peak.place not in self._places:
            self._places.add(limit.peak.place)
            advice = "Compute it in 64 bits. If the kernel does not promise that size, say so on the operation:"
            waiver = f"  {self._attempts.survey.waivers.including(self.entries[-1:])}"
            details = (f"{limit.peak.place}: {limit.peak.text}", *evidence, advice, waiver)
            self.findings.append(Finding(Kind.OVERFLOW, str(limit), details))

    def _excuse(self, limit: Limit, reason: str) -> bool:
        self._excused.append((limit, reason))
        return False

    def _count(self, field: Field, result: CaseResult) -> None:
        self._attempts.count("overflow", field.name, Attempt(Variation(), result))

    def _perform(self, field: Field, size: int, task: Callable[[TaskContext], Done], backend: str) -> Done:
        job = self._attempts.job(Variation(((field.place, size),), name="probe_overflow"), task)
        return self._attempts.worker.perform(replace(job, options=replace(job.options, backend=backend)))


def _limits(field: Field, size: int, samples: list[Sample]) -> Iterator[Limit]:
    needs = Growth.fitted(size, [sample.size for sample in samples])
    for step, peak in samples[-1].readings.peaks.items():
        peaks = [sample.readings.peaks.get(step) for sample in samples]
        # What wraps at a size that passes does so on purpose.
        values = [each.value for each in peaks if each and not each.wrapped_in]
        if needs and len(values) == len(samples) and (growth := Growth.fitted(size, values)) and growth.rate:
            first, beyond = (growth.size_reaching(share * 2**peak.bits) for share in (1, _MARGIN))
            yield Limit(field, step, peak, first, needs.at(first), -(-beyond // size) * size)


def _large_launch(limit: Limit, size: int, samples: list[Sample]) -> LaunchLarge | None:
    def grown(sampled: Iterable[tuple[int, ...]]) -> tuple[int, ...] | None:
        growths = [Growth.fitted(size, numbers) for numbers in zip(*sampled, strict=False)]
        return tuple(growth.at(limit.proof_size) for growth in growths if growth) if all(growths) else None

    layouts = [sample.layout for sample in samples]
    layout, shapes, stridings = layouts[-1], {}, {}
    if samples[-1].touches_buffers or any(
        each.dtypes != layout.dtypes or each.stridings.keys() != layout.stridings.keys() for each in layouts
    ):
        return None
    for name in layout.shapes:
        if (shape := grown(each.shapes[name] for each in layouts)) is None:
            return None
        shapes[name] = shape
    for name, striding in layout.stridings.items():
        if (strides := grown(each.stridings[name].strides for each in layouts)) is None:
            return None
        stridings[name] = replace(striding, strides=strides)
    return LaunchLarge(
        replace(layout, shapes=shapes, stridings=stridings), int(limit.needs * limit.proof_size / limit.size)
    )
