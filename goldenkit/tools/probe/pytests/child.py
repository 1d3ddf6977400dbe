"""A copy of pytest's process, in which variations can crash, hang and leave things behind."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import pytest
from msgspec import Struct

from goldenkit.core.hangs import seconds_until_hang
from goldenkit.workers.compilers import report_compiling
from goldenkit.workers.messages import Compiling

TOO_SLOW = "it takes too long to run"

_PARENT_DEATH_SIGNAL = 1
_POLL, _GRACE = 0.05, seconds_until_hang(0)
_MOST_SECONDS_TO_COMPILE = 60  # at a stretch; a kernel whose code grows with a size may take hours
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


class Lost(Struct, frozen=True):
    """Stands for the answer of a child that has ended."""

    reason: str
    crashed: bool = False  # by a fault of its own, and not for want of time or memory


class Child:
    def __init__(self, prepare: Callable[[], object]) -> None:
        """`prepare` runs in each new child, and returns the object whose methods `ask` calls."""
        self._prepare, self._process = prepare, 0
        self.compiling_seconds = 0.0
        self.seconds = 0.0  # of the latest answer, compiling apart

    def ask(self, seconds: float, method: str, *arguments: object) -> Any:
        """Returns the method's result, or Lost. After `seconds`, the test that is running is skipped."""
        if not self._process:
            self._start()
        self.seconds, compiling, is_compiling, is_told = 0.0, 0.0, False, False
        with suppress(EOFError, OSError):
            self._connection.send((method, arguments))
            while self.seconds < seconds + _GRACE and compiling < _MOST_SECONDS_TO_COMPILE:
                since, message = time.monotonic(), self._connection.recv() if self._connection.poll(_POLL) else None
                passed = time.monotonic() - since
                compiling = compiling + passed if is_compiling else 0.0
                self.compiling_seconds += passed * is_compiling
                self.seconds += passed * (not is_compiling)
                if isinstance(message, tuple):
                    return message[0]
                is_compiling = message.is_running if message else is_compiling
                if self.seconds > seconds and not (is_told or is_compiling):
                    os.kill(self._process, signal.SIGUSR1)
                    is_told = True
            self.close()
            return Lost("it takes too long to compile" if is_compiling else TOO_SLOW)
        code = self.close()
        how = f"by a signal: {signal.strsignal(-code)}" if code < 0 else f"with exit code {code}"
        return Lost(f"the test's process ended {how}", -code in _CRASHES)

    def close(self) -> int:
        """Ends the child, and returns its exit code. The next question gets a new one."""
        process, self._process = self._process, 0
        if not process:
            return 0
        self._connection.close()
        os.kill(process, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        self._process = os.fork()
        if not self._process:
            try:
                self._connection.close()
                self._serve(theirs)
            except EOFError:
                pass
            except BaseException as error:
                theirs.send((Lost(f"goldenkit could not run it: {error!r}"),))
            finally:
                os._exit(0)
        theirs.close()

    def _serve(self, connection: "Connection[Any, Any]") -> NoReturn:
        sending, is_busy = threading.Lock(), False

        def send(message: object) -> None:
            with sending:
                connection.send(message)

        def time_up(*_: object) -> None:
            if is_busy:
                pytest.skip(TOO_SLOW)

        ctypes.CDLL(None).prctl(_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, time_up)
        # An import that is stopped halfway would spoil every later run.
        report_compiling(lambda is_running: send(Compiling(is_running)), also=["importlib._bootstrap"])
        server = self._prepare()
        while True:
            method, arguments = connection.recv()
            is_busy = True
            answer = getattr(server, method)(*arguments)
            is_busy = False
            send((answer,))
