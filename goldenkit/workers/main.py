"""The worker process.

It receives Jobs. For each it imports the suite and does the task, sending Phase and SoFar on the way and Done at
the end. A kernel may crash or hang it at any point; the supervisor then gives the verdict.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec.structs import replace

from goldenkit.backends.interface import Backend
from goldenkit.backends.registry import BACKENDS
from goldenkit.core.errors import GoldenkitError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.pytorch import has_spoilt_gpu
from goldenkit.core.results import CaseResult, Status
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.journal import keep_journal
from goldenkit.workers.compilers import report_compiling
from goldenkit.workers.messages import Assignment, Compiling, Done, Job


@cache
def _backend(name: str, sanitized: bool) -> Backend:
    return BACKENDS[name].open(sanitized=sanitized)


@cache
def _cases(suite_path: Path, root: Path) -> dict[str, Case]:
    return {case.id: case for case in cases_in(suite_path, root)}


def perform(job: Job, send: Callable[[object], None]) -> Done:
    options = job.options
    if options.journals:
        keep_journal(options.journals / job.case_id)
    case = _cases(job.suite_path, options.cases_root).get(job.case_id)
    if case is None:
        raise SuiteError(f"{shown(job.suite_path)} has no {job.case_id} on a second import. Make its names repeatable.")
    case = job.variant(case) if job.variant else case
    return job.task(Assignment(case, options, partial(_backend, options.backend, job.sanitized), send, job.set_up))


def _die_with_the_supervisor(lifeline: int) -> None:
    """The pipe closes when the supervisor ends, however it ends."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _unless_from_cuda(unraisable: "sys.UnraisableHookArgs") -> None:
    """After a kernel's fault each of CuPy's destructors fails too, which would bury what the kernel printed."""
    if not unraisable.exc_type.__module__.startswith("cupy"):
        sys.__unraisablehook__(unraisable)


def serve(connection_fd: int, lifeline_fd: int, likely_backend: str) -> None:
    for descriptor in (connection_fd, lifeline_fd):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with_the_supervisor, args=(lifeline_fd,), daemon=True).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = _unless_from_cuda
    connection: Connection[object, object] = Connection(connection_fd)
    worker, sending = os.getpid(), threading.Lock()

    def send(message: object) -> None:
        if os.getpid() != worker:  # the suite has forked, and its child must not answer for the case
            os._exit(0)
        with sending:
            connection.send(message)

    report_compiling(lambda is_running: send(Compiling(is_running)))
    if likely_backend == "cuda" and not connection.poll():
        with suppress(Exception):  # the first case will meet it again
            _backend(likely_backend, False)
    while isinstance(job := connection.recv(), Job):
        try:
            done = perform(job, send)
        except GoldenkitError as error:
            done = Done(CaseResult.of_error(job.case_id, error))
        # The next case's kernel would be blamed for it.
        done = replace(done, spent=done.spent or has_spoilt_gpu())
        sys.stdout.flush()
        send(done)
        if done.spent:
            os._exit(0)
        # A launch that raised leaves its buffers in a reference cycle.
        if done.result.status is not Status.PASS:
            gc.collect()
