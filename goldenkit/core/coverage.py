"""How many threads reached each line of a file of device code, and went each way at each branch."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Struct

_Threads: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
_Line: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class FileCoverage(Struct, frozen=True):
    path: str
    text: str
    lines: dict[_Line, _Threads]  # only those that have code
    branches: dict[_Line, dict[str, tuple[_Threads, _Threads]]]  # taken and not, by their place on the line

    @property
    def counted(self) -> dict[int, int]:
        """The lines in order, without those that lcov's comments exclude."""
        excluded, inside = set(), False
        for number, line in enumerate(self.text.split("\n"), 1):
            inside = (inside or "LCOV_EXCL_START" in line) and "LCOV_EXCL_STOP" not in line
            if inside or "LCOV_EXCL_" in line:
                excluded.add(number)
        return {number: threads for number, threads in sorted(self.lines.items()) if number not in excluded}

    @property
    def unreached(self) -> list[range]:
        """Each run of lines that no thread reached. It spans the lines without code between them."""
        runs, was_reached = list[range](), True
        for number, threads in self.counted.items():
            if not threads:
                runs.append(range(number if was_reached else runs.pop().start, number + 1))
            was_reached = bool(threads)
        return runs

    def quote(self, run: range) -> str:
        place = f"{run.start}-{run[-1]}" if len(run) > 1 else run.start
        first = "".join(self.text.split("\n")[run.start - 1 : run.start]).strip()
        return f"{self.path}:{place}: {first}" + (" ..." if len(run) > 1 else "")


def merged(parts: Iterable[FileCoverage]) -> tuple[FileCoverage, ...]:
    files: dict[str, FileCoverage] = {}
    for part in parts:
        whole = files.setdefault(part.path, FileCoverage(part.path, part.text, {}, {}))
        for number, threads in part.lines.items():
            whole.lines[number] = whole.lines.get(number, 0) + threads
        for number, branches in part.branches.items():
            totals = whole.branches.setdefault(number, {})
            for name, (taken, passed) in branches.items():
                before = totals.get(name, (0, 0))
                totals[name] = before[0] + taken, before[1] + passed
    return tuple(files[path] for path in sorted(files))
