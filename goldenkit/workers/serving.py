"""The worker process.

It performs each Job that it receives, and answers with Done. A kernel may crash or hang it at any point; the
supervisor then gives the verdict.
"""

import gc
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import cast

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.pytorch import has_spoilt_gpu
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.workers.compilers import report_compiling
from goldenkit.workers.messages import Compiling, Done, Job

_MANY_OBJECTS = 100_000


def _die_with_the_supervisor(lifeline: int) -> None:
    """The pipe closes when the supervisor ends, however it ends."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _unless_from_cuda(unraisable: "sys.UnraisableHookArgs") -> None:
    """After a kernel's fault each of CuPy's destructors fails too, which would bury what the kernel printed."""
    if not unraisable.exc_type.__module__.startswith("cupy"):
        sys.__unraisablehook__(unraisable)


def serve(connection_fd: int, lifeline_fd: int) -> None:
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
    while True:
        job = cast(Job, connection.recv())
        try:
            done = job.perform(send)
        except GoldenkitError as error:
            done = Done(CaseResult.of_error(job.name, error))
        # The next case's kernel would be blamed for it.
        done = replace(done, spent=done.spent or has_spoilt_gpu())
        sys.stdout.flush()
        send(done)
        if done.spent:
            os._exit(0)
        # A launch that raised leaves its buffers in a reference cycle.
        if done.result.status is not Status.PASS:
            gc.collect()
            # Going through all that PyTorch has imported takes longer than a small case does.
            if len(gc.get_objects()) > _MANY_OBJECTS:
                gc.freeze()
