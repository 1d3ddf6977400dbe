"""Starts a worker process. It imports little, so that the first worker can load while the command itself does."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from socket import socketpair

from goldenkit.backends.head_start import FOR_GPU, likely_backend
from goldenkit.core.starting import python_environment

_started_early: list["Child"] = []


class Child:
    def __init__(self, wrapper: Sequence[str], environment: Mapping[str, str], backend: str = "") -> None:
        """`wrapper` is a command to run the worker under. It loads `backend` while it waits for a job."""
        self.environment = environment
        ours, theirs = socketpair()
        lifeline, self._lifeline = os.pipe()
        self.output, output = os.pipe()
        os.set_blocking(self.output, False)
        self.process = subprocess.Popen(
            [*wrapper, sys.executable, "-uPm", "goldenkit.workers", str(theirs.fileno()), str(lifeline), backend],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=(theirs.fileno(), lifeline),
            env=environment,
            start_new_session=True,  # a process group of its own, to be ended as one
        )
        theirs.close()
        os.close(lifeline)
        os.close(output)
        from multiprocessing.connection import Connection  # only now, since it takes time

        self.connection = Connection(ours.detach())

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.connection.close()
        os.close(self._lifeline)
        os.close(self.output)


@contextmanager
def one_started_early() -> Iterator[None]:
    backend = likely_backend(sys.argv)
    _started_early.append(Child((), _environment(FOR_GPU if backend == "cuda" else {}), backend))
    try:
        yield
    finally:
        while _started_early:
            _started_early.pop().kill()


def start_child(wrapper: Sequence[str], more_environment: Mapping[str, str]) -> Child:
    environment = _environment(more_environment)
    with suppress(IndexError):
        early = _started_early.pop()
        if not wrapper and early.environment == environment:
            return early
        early.kill()
    return Child(wrapper, environment)


def _environment(more: Mapping[str, str]) -> dict[str, str]:
    return python_environment() | dict(more)
