"""Starting other programs and Python processes."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def run_tool(*command: str | Path, feed: str = "", folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        input=feed,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        check=False,
    )


def python_environment() -> dict[str, str]:
    """Returns the environment for a Python process that imports what this one would, and that keeps its asserts."""
    folders = dict.fromkeys([*filter(None, sys.path), __file__.rsplit("/", 3)[0]])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders), "PYTHONOPTIMIZE": "", "GOLDENKIT_EXEC": ""}


_MOST_DEFAULT_JOBS = 8


def usable_cores() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)


def machine_memory(field: str = "MemTotal") -> int:
    """Returns the bytes of a field of /proc/meminfo, or the limit of the process's container if that is less."""
    sizes = [1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/meminfo").read_text())[0])]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)
