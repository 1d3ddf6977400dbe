"""The supervisor's handle on one worker process: it starts it, times it, and leaves nothing of it behind."""

import os
import re
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from goldenkit.backends.registry import BACKENDS
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.workers.child import start_child
from goldenkit.workers.messages import KEEP_THIS_LAUNCH, NEXT_LAUNCH, Compiling, Done, Job, Phase, SoFar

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
            part[:_MOST_PRINTED].decode(errors="replace") + "\n[the rest is cut]\n" * (len(part) > _MOST_PRINTED)
            for part in self._parts
        )


class WorkerProcess:
    def __init__(self, interrupted: threading.Event, wrapper: Sequence[str], environment: Mapping[str, str]) -> None:
        self._interrupted, self._child, self.alive = interrupted, start_child(wrapper, environment), True
        self._process, self._connection, self._output = self._child.process, self._child.connection, self._child.output
        self._is_compiling = False

    def perform(self, job: Job, timeout: float) -> Done:
        printed = _Printed()
        done = self._await(job, timeout, printed)
        self._read_output(printed)
        if done.spent and not job.sanitized:
            self.close()
        return replace(done, result=replace(done.result, printed=str(printed)))

    def _await(self, job: Job, timeout: float, printed: _Printed) -> Done:
        phase, so_far = Phase("preparing"), CaseResult(job.case_id, Status.ERROR)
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
                spent, since = spent + (now - since) * (phase.timed and not self._is_compiling), now
                if has_message:
                    message = self._connection.recv()
                    if isinstance(message, Done):
                        return message
                    if isinstance(message, SoFar):
                        so_far = message.result
                    elif isinstance(message, Compiling):
                        self._is_compiling = message.is_running
                    else:
                        goes_on = message.resumed or message.name == "compiling"
                        phase = replace(message, details=message.details or phase.details * goes_on)
                        spent *= goes_on
                elif phase.timed and spent > timeout:
                    time_up = BACKENDS[job.options.backend].time_up_signal
                    if time_up is None or spent > timeout + _GRACE:
                        return _cut_short(so_far, _timed_out(phase, timeout), phase)
                    self._process.send_signal(time_up)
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
            self._child.kill()


def _timed_out(phase: Phase, timeout: float) -> Finding:
    return Finding(Kind.TIMEOUT, f"{phase.name}() did not finish within {timeout:g} s")


def _cut_short(so_far: CaseResult, finding: Finding, phase: Phase) -> Done:
    status = Status.FAIL if phase.name == "launch" else so_far.status
    return Done(replace(so_far, status=status, findings=(*so_far.findings, finding.led_by(phase.details))), spent=True)
