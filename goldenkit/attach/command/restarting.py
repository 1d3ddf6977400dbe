"""Keeps pytest going after a test has killed its process.

The process forks before it has loaded any test. If the child dies in a test, another takes over, and passes on the
reports that are there without running those tests again.
"""

import ctypes
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from goldenkit.attach.command.exchange import folder

_PARENT_DEATH_SIGNAL = 1
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGKILL)


class Progress:
    """The reports of the tests that have run. None stands for a test that has begun and has no reports."""

    def __init__(self) -> None:
        self._path = folder() / f"{os.getpid()}.progress"
        self.earlier: dict[str, Any] = {}
        self.causes: dict[str, str] = {}  # by test

    def note(self, test: str, reports: Any) -> None:
        with self._path.open("ab") as file:
            pickle.dump((test, reports), file)

    def supervise(self) -> None:
        """Returns only in a child."""
        while child := _forked():
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child too
            signal.signal(signal.SIGTERM, lambda number, _, child=child: os.kill(child, number))  # type: ignore[misc]
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            known, self.earlier = len(self.earlier), _read(self._path)
            if -code not in _CRASHES or len(self.earlier) == known:
                _end_alike(code)
            self.causes.setdefault([*self.earlier][-1], signal.strsignal(-code) or "")
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def start_over() -> NoReturn:
    """Ends a process that can no longer use its card."""
    sys.stdout.flush()
    os.kill(os.getpid(), signal.SIGKILL)
    raise SystemExit


def _forked() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    return os.fork()


def _read(path: Path) -> dict[str, Any]:
    entries = []
    with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        while True:
            entries.append(pickle.load(file))
    return dict(entries)


def _end_alike(code: int) -> NoReturn:
    os._exit(code if code >= 0 else 128 - code)
