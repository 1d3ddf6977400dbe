"""The file that a report goes to."""

import os
import re
import tempfile
from pathlib import Path

from goldenkit.core.files import write_atomically, writing


def _is_step_summary(path: Path) -> bool:
    """Other commands of a GitHub step write to its summary too, so a report is added to it."""
    return os.environ.get("GITHUB_STEP_SUMMARY", "") != "" and path == Path(os.environ["GITHUB_STEP_SUMMARY"])


def would_lose_content(path: Path) -> bool:
    is_stream = _is_step_summary(path) or bool(re.match(r"/dev/(std|fd/)|/proc/", str(path)))
    return not is_stream and os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113 - never raises


class ReportFile:
    """It is made before the run, so that a bad path costs no run and an old report cannot pass for the new one."""

    def __init__(self, path: Path) -> None:
        self._path, self._direct = path.absolute(), True
        if _is_step_summary(path):
            return
        with writing(path):
            # /dev/stdout, pipes and links are written through, not replaced.
            self._direct = path.is_symlink() or (path.exists() and not path.is_file())
            if not self._direct:
                path.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=path.parent).close()
                path.unlink(missing_ok=True)
            elif would_lose_content(path):
                path.write_bytes(b"")

    def write(self, data: bytes) -> None:
        if self._direct:
            with writing(self._path), self._path.open("ab") as file:
                file.write(data)
        else:
            write_atomically(self._path, data)
