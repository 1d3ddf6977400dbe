"""Runs a case under compute-sanitizer and turns its reports into findings."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from goldenkit.backends.interface import Span
from goldenkit.backends.registry import BACKENDS
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.run.tasks import judge_once
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import Job

TOOLS = {
    # Padding keeps an overrun of one allocation out of the next. CUDA calls that libraries expect to fail are no news.
    "memcheck": ("--padding", "4096", "--report-api-errors", "no"),
    "racecheck": (),
}
_SLOWDOWN = 20
_PREFIX = "========="
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+) ")
_MEMORY_REPORT = re.compile(
    r"Invalid __|Misaligned|Out-of-range|Stack overflow|Illegal|Hardware exception|Trace/b|.*assert", re.I
)
_RACE_REPORT = re.compile(r"(?:Error|Warning): (?:\(.*?\) )?(?:Race reported|Potential .* hazard)")


# Another block's shared memory was used with no cluster barrier to say that the block is there.
_CLUSTER_REPORT = re.compile(r"Potential invalid __shared__|might (not )?have (entered|already exited)|target block")


def find_sanitizer() -> str:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    path = os.pathsep.join([os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes if home)])
    if found := shutil.which("compute-sanitizer", path=path):
        return found
    raise UnsupportedError("--sanitize needs compute-sanitizer, which the CUDA toolkit has. Put it on PATH.")


def sanitize(job: Job, result: CaseResult, lane: Lane) -> CaseResult:
    """Adds what the tools find. Each gets a process of its own, so that no report meets the wrong case."""
    if BACKENDS[job.options.backend].is_exclusive():
        lane.close()
    for tool, flags in TOOLS.items():
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log")
            wrapper = [find_sanitizer(), "--tool", tool, *flags, "--show-backtrace", "no", "--log-file", str(log)]
            with closing(lane.new_worker(job, wrapper)) as worker:
                done = worker.perform(replace(job, task=judge_once, sanitized=True), job.options.timeout * _SLOWDOWN)
                worker.finish(0 if done.result.has(Kind.TIMEOUT) else 30)
            text = log.read_text(errors="replace") if log.exists() else ""
        result = merged(result, tool, text, done.result, done.buffers)
    return result


def merged(plain: CaseResult, tool: str, log: str, sanitized: CaseResult, buffers: Sequence[Span]) -> CaseResult:
    if found := parse_log(tool, log, buffers):
        return replace(plain, status=Status.FAIL, findings=(*plain.findings, *found))
    summary = _SUMMARY.search(log)
    clean = summary is not None and summary[1] == "0"
    if plain.status is not Status.PASS or (clean and sanitized.status is Status.PASS):
        return plain
    if clean and sanitized.status is Status.FAIL:
        return replace(
            plain, status=Status.FAIL, findings=sanitized.findings, notes=(*plain.notes, f"failed only under {tool}")
        )
    lines = [*(finding.message for finding in sanitized.findings), *log.splitlines(), *sanitized.printed.splitlines()]
    unjudged = Finding(Kind.UNSUPPORTED, f"{tool} did not check this case to its end", tuple(lines[:12]))
    return replace(plain, status=Status.ERROR, findings=(*plain.findings, unjudged))


def parse_log(tool: str, log: str, buffers: Sequence[Span] = ()) -> list[Finding]:
    """Returns one finding for each place in the source, where the tool makes one report for each thread."""
    reports: list[list[str]] = []
    for line in log.splitlines():
        text = line.removeprefix(_PREFIX).rstrip()
        if text.startswith("  ") and reports:
            reports[-1].append(text.strip())
        elif text:
            reports.append([text.strip()])
    findings: dict[str, Finding] = {}
    for report in reports:
        head, *body = (re.sub(r"\+0x[0-9a-f]+ in ", " in ", line) for line in report)
        if _RACE_REPORT.match(head):
            message = re.sub(r" \[[\d,]+ hazards?\]", "", " ".join([head, *body]))
            findings.setdefault(message, Finding(Kind.RACE, f"{tool}: {message}"))
        elif _CLUSTER_REPORT.search(" ".join(report)):
            place = " ".join([head, *body[:1]])
            findings.setdefault(place, Finding(Kind.RACE, f"{tool}: {place}", tuple(body[1:])))
        elif _MEMORY_REPORT.match(head):
            whole = "\n".join(report)
            kind = Kind.MISALIGNED if "isaligned" in whole else Kind.OUT_OF_BOUNDS if "__ " in head else Kind.CRASH
            place = " ".join([head, *body[:1]])
            findings.setdefault(place, Finding(kind, f"{tool}: {place}{_buffer(whole, buffers)}", tuple(body[1:])))
    return list(findings.values())


def _buffer(report: str, buffers: Sequence[Span]) -> str:
    match = re.search(r"(?:Address|Access (?:at|to)) (0x[0-9a-f]+) is out of bounds", report)
    if not match or not buffers or "__global__" not in report:
        return ""
    address = int(match[1], 16)
    nearest = min(buffers, key=lambda span: span.distance(address))
    # Plain allocations lie close together, so only the padding around one is surely its own.
    return f": {nearest.describe(address)}" if nearest.distance(address) < 2048 else ""
