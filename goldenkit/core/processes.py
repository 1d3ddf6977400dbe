"""Starting other programs and Python processes."""

import os
import subprocess
import sys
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
