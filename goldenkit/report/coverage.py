"""The coverage of device code, as an lcov tracefile and in words."""

from collections.abc import Iterator, Sequence

from goldenkit.core.coverage import FileCoverage
from goldenkit.core.results import RunResult
from goldenkit.report.console import one_line


def lcov(run: RunResult) -> bytes:
    lines = ["TN:", *(line for file in run.coverage for line in _record(file))]
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def _record(file: FileCoverage) -> Iterator[str]:
    counted, ways = file.counted, list(_ways(file))
    yield f"SF:{one_line(file.path)}"
    yield from (f"BRDA:{line},0,{way},{threads if counted[line] else '-'}" for line, way, threads in ways)
    yield from (f"BRF:{len(ways)}", f"BRH:{sum(threads > 0 for *_, threads in ways)}")
    yield from (f"DA:{line},{threads}" for line, threads in counted.items())
    yield from (f"LF:{len(counted)}", f"LH:{sum(map(bool, counted.values()))}", "end_of_record")


def _ways(file: FileCoverage) -> Iterator[tuple[int, int, int]]:
    """Yields each way out of each branch: its line, its number on that line, and the threads that took it."""
    for line in file.counted:
        ways = (threads for _, both in sorted(file.branches.get(line, {}).items()) for threads in both)
        yield from ((line, way, threads) for way, threads in enumerate(ways))


def coverage_text(files: Sequence[FileCoverage]) -> str:
    lines = [threads for file in files for threads in file.counted.values()]
    ways = [threads for file in files for *_, threads in _ways(file)]
    return f"{sum(map(bool, lines))} of {len(lines)} lines, {sum(map(bool, ways))} of {len(ways)} branches"


def marked_lines(file: FileCoverage) -> Iterator[tuple[str, str, str]]:
    """Yields each line of the source with its mark and its count. "partly" means that a branch went one way only."""
    counted, one_way = file.counted, {line for line, _, threads in _ways(file) if not threads}
    for number, text in enumerate(file.text.removesuffix("\n").split("\n"), 1):
        threads = counted.get(number)
        mark = "" if threads is None else "unreached" if not threads else "partly" if number in one_way else "reached"
        yield text.removesuffix("\r"), mark, "" if threads is None else f"{threads:,}"
