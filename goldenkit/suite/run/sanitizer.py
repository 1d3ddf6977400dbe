"""Runs cases under compute-sanitizer and turns its reports into findings."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from goldenkit.backends import BACKENDS
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.spans import Span
from goldenkit.suite.run.jobs import Job
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker

TOOLS = {
    # Padding keeps an overrun of one allocation out of the next. CUDA calls that libraries expect to fail are no news.
    "memcheck": ("--padding", "4096", "--report-api-errors", "no"),
    "racecheck": (),
}
MOST_SHARING = 32  # cases in one process, which takes seconds to start
_JUDGED = (Status.PASS, Status.FAIL)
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


def sanitize(worker: Worker, jobs: Sequence[Job], results: Sequence[CaseResult]) -> list[CaseResult]:
    """Adds what the tools find to the result of each job. Cases that passed without them share a process."""
    checked = list(results)
    due = [n for n, each in enumerate(results) if each.status in _JUDGED and not each.has(Kind.TIMEOUT)]
    if due and BACKENDS[jobs[0].options.backend].is_exclusive():
        worker.close()
    for tool in TOOLS:
        passed = [n for n in due if checked[n].status is Status.PASS]
        for group in filter(None, [passed, *([n] for n in due if n not in passed)]):
            started = time.monotonic()
            verdicts = _check(worker, tool, [jobs[n] for n in group], [checked[n] for n in group])
            share = (time.monotonic() - started) / len(group)
            for n, verdict in zip(group, verdicts, strict=True):
                checked[n] = replace(verdict, seconds=verdict.seconds + share)
    return checked


def _check(worker: Worker, tool: str, jobs: list[Job], results: list[CaseResult]) -> list[CaseResult]:
    """A log does not say which case a report is about. So unless all is well, each case is run again by itself."""
    log, dones = _under(tool, worker, jobs)
    together = [
        merged(plain, tool, log, done.result, done.buffers) for plain, done in zip(results, dones, strict=False)
    ]
    if len(jobs) == 1 or together == results:
        return together
    alone = [_check(worker, tool, [job], [plain])[0] for job, plain in zip(jobs, results, strict=True)]
    summary = _SUMMARY.search(log)
    has_report = bool(parse_log(tool, log)) or (summary is not None and summary[1] != "0")
    # What did not come again still counts, unless the shared process merely failed to reach its end.
    if alone != results or not (has_report or together[-1].status is Status.FAIL):
        return alone
    if has_report:
        message = f"{tool} made a report while {len(dones)} cases shared a process, and none on any of them alone"
        doubt = Finding(Kind.NONDETERMINISTIC, message, tuple(log.splitlines()[:12]))
        together = [replace(plain, status=Status.ERROR, findings=(*plain.findings, doubt)) for plain in results]
    return [*together[: len(dones)], *alone[len(dones) :]]


def _under(tool: str, worker: Worker, jobs: list[Job]) -> tuple[str, list[Done]]:
    """Does the jobs in one process under the tool, up to the first that does not pass, and returns the log too."""
    with tempfile.TemporaryDirectory() as scratch:
        log, dones = Path(scratch, "log"), []
        wrapper = [find_sanitizer(), "--tool", tool, *TOOLS[tool], "--show-backtrace", "no", "--log-file", str(log)]
        with closing(worker.new_process(jobs[0], wrapper)) as process:
            for job in jobs:
                patient = replace(job.options, timeout=job.timeout * _SLOWDOWN)
                done = process.perform(replace(job, options=patient, sanitized=True))
                dones.append(done)
                if done.result.status is not Status.PASS:
                    break
            process.finish(0 if done.result.has(Kind.TIMEOUT) else 30)
        return log.read_text(errors="replace") if log.exists() else "", dones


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
