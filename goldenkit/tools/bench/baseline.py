"""Holds timings to those of an earlier `bench --json`."""

from pathlib import Path

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status, Timing
from goldenkit.core.structs import replace
from goldenkit.core.words import duration
from goldenkit.store.formats.report import read_report

# The spread within one run leaves out what differs between runs: clocks, temperature, where the buffers land.
_SHARE_OF_NOISE = 0.05
_TIMER_STEP = 0.5e-6  # seconds


class Baseline(Struct, frozen=True):
    name: str
    device: str
    timings: dict[str, Timing]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        run = read_report(path)
        timings = {case.id: case.timing for case in run.cases if case.timing}
        if not timings:
            raise GoldenkitError(f"{shown(path)} holds no timings. Give a file that `goldenkit bench --json` wrote.")
        return cls(shown(path), run.device, timings)

    def require(self, device: str, case_ids: list[str]) -> None:
        if device != self.device:
            raise GoldenkitError(
                f"{self.name} was measured on {self.device}, but this is {device}. Record a baseline here with --json."
            )
        if self.timings.keys().isdisjoint(case_ids):
            raise GoldenkitError(f"{self.name} has none of these cases. Record a baseline of them with --json.")

    def judge(self, result: CaseResult) -> CaseResult:
        now, before = result.timing, self.timings.get(result.id)
        if not now:
            return result
        if not before:
            return replace(result, notes=(*result.notes, "is not in the baseline"))
        if now.workload != before.workload:
            message = f"its dtypes or shapes are not those in {self.name}. Record a new baseline with --json."
            return replace(result, status=Status.ERROR, findings=(Finding(Kind.STALE, message), *result.findings))
        result = replace(result, timing=replace(now, baseline=before.median))
        noise = max(_SHARE_OF_NOISE * before.median, now.spread + before.spread, _TIMER_STEP)
        if now.median - before.median <= noise:
            return result
        message = (
            f"it takes {duration(now.median)}, but {duration(before.median)} in {self.name}; "
            f"noise would explain {duration(noise)}"
        )
        return replace(result, status=Status.FAIL, findings=(Finding(Kind.SLOWER, message), *result.findings))
