"""Starts worker processes, times them, replaces those that are used up, and leaves nothing of them behind."""

import os
import re
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from socket import socketpair
from typing import TypeVar

from goldenkit.core.kinds import Kind
from goldenkit.core.phases import Phase
from goldenkit.core.processes import python_environment
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.workers.messages import KEEP_THIS_LAUNCH, NEXT_LAUNCH, Compiling, Done, Job, SoFar

_MOST_WORKERS = 256
_LEAD = 0.15  # seconds. A few small cases are done by the first worker before another could start.
_POLL = 0.02  # seconds
_GRACE = 1.0
_MOST_PRINTED = 32 * 1024  # bytes, before the launches and again within one


class InterruptedRunError(Exception):
    pass


class _Printed:
    """What the suite printed while preparing, and what the launch that is reported printed."""

    def __init__(self) -> None:
        self._parts = [bytearray()]
        self._kept = False

    def feed(self, data: bytes) -> None:
        for piece in re.split(b"([%s%s])" % (NEXT_LAUNCH, KEEP_THIS_LAUNCH), data):
            if piece == KEEP_THIS_LAUNCH:
                self._kept = True
            if self._kept:
                return
            if piece == NEXT_LAUNCH:
                self._parts[1:] = [bytearray()]
            else:
                self._parts[-1] += piece[: _MOST_PRINTED + 1 - len(self._parts[-1])]

    def __str__(self) -> str:
        return "".join(
            part[:_MOST_PRINTED].decode(errors="replace")
            + ("\n[the rest is cut]\n" if len(part) > _MOST_PRINTED else "")
            for part in self._parts
        )


class WorkerProcess:
    """One process that performs jobs. `wrapper` is a command to run it under."""

    def __init__(self, interrupted: threading.Event, wrapper: Sequence[str], environment: Mapping[str, str]) -> None:
        self._interrupted, self._is_wrapped = interrupted, bool(wrapper)
        self.alive, self._is_compiling = True, False
        self.compiling_seconds = 0.0  # of the latest job
        ours, theirs = socketpair()
        lifeline, self._lifeline = os.pipe()
        self._output, output = os.pipe()
        os.set_blocking(self._output, False)
        self._process = subprocess.Popen(
            [*wrapper, sys.executable, "-uPm", "goldenkit.workers", str(theirs.fileno()), str(lifeline)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=(theirs.fileno(), lifeline),
            env=python_environment() | dict(environment),
            start_new_session=True,  # a process group of its own, to be ended as one
        )
        theirs.close()
        os.close(lifeline)
        os.close(output)
        self._connection: Connection[Job, Done | SoFar | Compiling | Phase] = Connection(ours.detach())

    def perform(self, job: Job) -> Done:
        printed, self.compiling_seconds = _Printed(), 0.0
        done = self._await(job, printed)
        self._read_output(printed)
        if done.spent and not self._is_wrapped:  # a wrapper has yet to write its report
            self.close()
        return replace(done, result=replace(done.result, printed=str(printed)))

    def _await(self, job: Job, printed: _Printed) -> Done:
        phase, so_far = Phase("preparing"), CaseResult(job.name, Status.ERROR)
        spent, since = 0.0, time.monotonic()
        with selectors.PollSelector() as selector, suppress(EOFError, OSError):
            self._connection.send(job)
            selector.register(self._connection, selectors.EVENT_READ)
            selector.register(self._output, selectors.EVENT_READ)
            while self._process.poll() is None or self._connection.poll():
                has_message = any(key.fileobj is self._connection for key, _ in selector.select(_POLL))
                self._read_output(printed)
                if self._interrupted.is_set():
                    self._stop_gently()
                    raise InterruptedRunError
                now = time.monotonic()
                if self._is_compiling or phase.name == "compiling":
                    self.compiling_seconds += now - since
                elif phase.timed:
                    spent += now - since
                since = now
                if has_message:
                    message = self._connection.recv()
                    if isinstance(message, Done):
                        return message
                    if isinstance(message, SoFar):
                        so_far = message.result
                    elif isinstance(message, Compiling):
                        self._is_compiling = message.is_running
                    elif message.resumed or message.name == "compiling":
                        phase = replace(message, details=message.details or phase.details)
                    else:
                        phase, spent = message, 0.0
                elif phase.timed and spent > job.timeout:
                    if job.time_up_signal is None or spent > job.timeout + _GRACE:
                        return _cut_short(so_far, _timed_out(phase, job.timeout), phase)
                    self._process.send_signal(job.time_up_signal)
        return _cut_short(so_far, self._crashed(phase), phase)

    def _crashed(self, phase: Phase) -> Finding:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        code = self._process.returncode
        how = f"by signal {-code} ({signal.strsignal(-code)})" if code and code < 0 else f"with exit status {code}"
        during = f"during {phase.name}()" if phase.timed else f"while {phase.name}"
        return Finding(Kind.CRASH, f"the worker process ended {how} {during}")

    def _read_output(self, printed: _Printed) -> None:
        """One read takes all that a pipe can hold."""
        with suppress(BlockingIOError):
            printed.feed(os.read(self._output, 1 << 20))

    def _stop_gently(self) -> None:
        """Lets a worker that is writing files clean up."""
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self._process.pid, signal.SIGINT)
            self._process.wait(_GRACE / 2)

    def finish(self, timeout: float) -> None:
        """Lets it end by itself, so that its wrapper can write a report."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._connection.close()
            self._process.wait(timeout)

    def close(self) -> None:
        if self.alive:
            self.alive = False
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._connection.close()
            os.close(self._lifeline)
            os.close(self._output)


def _timed_out(phase: Phase, timeout: float) -> Finding:
    return Finding(Kind.TIMEOUT, f"{phase.name}() did not finish within {timeout:g} s")


def _cut_short(so_far: CaseResult, finding: Finding, phase: Phase) -> Done:
    status = Status.FAIL if phase.name == "launch" else so_far.status
    return Done(replace(so_far, status=status, findings=(*so_far.findings, finding.led_by(phase.details))), spent=True)


_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Worker:
    """A worker, for one thread at a time. It starts a new process whenever the last one is used up.

    Each backend gets a process of its own, since sim changes PyTorch and Triton for good.
    """

    def __init__(self, interrupted: threading.Event | None = None, number: int = 0) -> None:
        self.interrupted, self._number = interrupted or threading.Event(), number
        self._processes: dict[str, WorkerProcess] = {}  # by backend
        self.compiling_seconds = 0.0  # of all its jobs

    @property
    def is_warm(self) -> bool:
        return any(process.alive for process in self._processes.values())

    def perform(self, job: Job) -> Done:
        process = self._processes.get(job.backend)
        if not (process and process.alive):
            process = self._processes[job.backend] = self.new_process(job)
        done = process.perform(job)
        self.compiling_seconds += process.compiling_seconds
        return done

    def new_process(self, job: Job, wrapper: Sequence[str] = ()) -> WorkerProcess:
        return WorkerProcess(self.interrupted, wrapper, job.environment(self._number))

    def close(self) -> None:
        """Ends its processes. The next job, if there is one, gets a new one."""
        for process in self._processes.values():
            process.close()


@contextmanager
def open_workers(count: int, interrupted: threading.Event | None = None) -> Iterator[list[Worker]]:
    interrupted = interrupted or threading.Event()
    workers = [Worker(interrupted, number) for number in range(min(count, _MOST_WORKERS))]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.close()


def in_parallel(
    workers: Sequence[Worker],
    items: Sequence[_Item],
    work: Callable[[Worker, _Item], _Result],
    on_result: Callable[[_Result], None],
) -> None:
    """`work` runs in a thread for each worker and `on_result` in the caller's. Any exception stops them all."""
    waiting: SimpleQueue[_Item] = SimpleQueue()
    finished: SimpleQueue[_Result | BaseException] = SimpleQueue()
    ended = threading.Event()
    for item in items:
        waiting.put(item)

    def serve(worker: Worker) -> None:
        if worker is not workers[0] and not worker.is_warm:
            ended.wait(_LEAD)
        try:
            while not worker.interrupted.is_set():
                finished.put(work(worker, waiting.get_nowait()))
        except (Empty, InterruptedRunError):
            pass
        except BaseException as error:
            finished.put(error)

    threads = [threading.Thread(target=serve, args=(worker,), daemon=True) for worker in workers[: len(items)]]
    remaining = len(items)
    try:
        for thread in threads:
            thread.start()
        while remaining:
            # With a time limit, because a signal that another thread receives does not end an endless wait.
            with suppress(Empty):
                result = finished.get(timeout=0.1)
                if isinstance(result, BaseException):
                    raise result
                remaining -= 1
                on_result(result)
    except BaseException:
        for worker in workers:
            worker.interrupted.set()
        raise
    finally:
        ended.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
