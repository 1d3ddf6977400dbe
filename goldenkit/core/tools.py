"""Runs another program to its end."""

import os
import subprocess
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
