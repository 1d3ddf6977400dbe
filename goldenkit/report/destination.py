"""The file that a report goes to."""

import os
import tempfile
from pathlib import Path

from goldenkit.core.files import write_atomically, writing


class ReportFile:
    """Made before the run, so that a bad path costs no run and an old report cannot pass for the new one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # Other commands of a GitHub step write to its summary too.
        if (summary := os.environ.get("GITHUB_STEP_SUMMARY")) and path == Path(summary):
            self._direct = True
            return
        with writing(path):
            # /dev/stdout, pipes and links are written through, not replaced.
            self._direct = path.is_symlink() or (path.exists() and not path.is_file())
            if not self._direct:
                path.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=path.parent).close()
                path.unlink(missing_ok=True)
            elif path.is_file() and not path.is_relative_to("/dev"):
                path.write_bytes(b"")

    def write(self, data: bytes) -> None:
        if self._direct:
            with writing(self._path), self._path.open("ab") as file:
                file.write(data)
        else:
            write_atomically(self._path, data)
