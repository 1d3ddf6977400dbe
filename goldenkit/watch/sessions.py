"""Runs the sessions of a watch, each in a process of its own.

Python cannot unload what a suite has imported, and some modules cannot be imported twice. So the command itself
imports no suite. It forks a session, which imports them and keeps its workers until a file that they hold is saved.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from typing import Generic, TypeVar

from goldenkit.workers.child import one_started_early

_Given = TypeVar("_Given")
_Answer = TypeVar("_Answer")
_ENDING = (signal.SIGINT, signal.SIGTERM)


class SessionProcess(Generic[_Given, _Answer]):
    """It starts a worker at once, and its work only when asked, so one can stand by while another is at work."""

    def __init__(self, work: Callable[[_Given], _Answer]) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=(work, theirs))
        with closing(theirs):
            self._process.start()
        self.was_interrupted = False

    def perform(self, given: _Given) -> _Answer | None:
        """Returns None if the process died. Ctrl-C is passed on, and the answer is still awaited."""
        try:
            with suppress(OSError):
                self._connection.send(given)
            wait([self._connection, self._process.sentinel])
        except KeyboardInterrupt:
            self.was_interrupted = True
            self._process.terminate()
        with suppress(EOFError, OSError):
            answer: _Answer = self._connection.recv()
            return answer
        return None

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
        self._connection.close()


def _serve(work: Callable[[_Given], _Answer], connection: "Connection[_Answer, _Given]") -> None:
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _on_ending(_interrupt_once)
        threading.Thread(target=_end_with_the_command, daemon=True).start()
        with one_started_early():
            answer = work(connection.recv())
            _on_ending(lambda *_: None)
        connection.send(answer)
    # A thread that a suite started must not keep the process alive.
    os._exit(0)


def _on_ending(handler: Callable[..., None]) -> None:
    for number in _ENDING:
        signal.signal(number, handler)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes both from the terminal and from the command, and the second must not cut the clean-up short."""
    _on_ending(lambda *_: None)
    raise KeyboardInterrupt


def _end_with_the_command() -> None:
    if command := multiprocessing.parent_process():
        command.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
