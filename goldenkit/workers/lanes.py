"""Spreads work over worker processes, and replaces those that it uses up."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from goldenkit.backends.registry import BACKENDS
from goldenkit.workers.messages import Done, Job
from goldenkit.workers.process import InterruptedRunError, WorkerProcess

_MOST_LANES = 256
_LEAD = 0.15  # seconds. A few small cases are done in the first lane before another worker could start.
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Lane:
    """A succession of workers, for one thread at a time."""

    def __init__(self, interrupted: threading.Event | None = None, number: int = 0) -> None:
        self.interrupted, self._number = interrupted or threading.Event(), number
        self._worker: WorkerProcess | None = None

    @property
    def is_warm(self) -> bool:
        return bool(self._worker and self._worker.alive)

    def perform(self, job: Job) -> Done:
        if not (self._worker and self.is_warm):
            self._worker = self.new_worker(job)
        return self._worker.perform(job, job.options.timeout)

    def new_worker(self, job: Job, wrapper: Sequence[str] = ()) -> WorkerProcess:
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if job.options.hides_gpus else {}
        return WorkerProcess(
            self.interrupted, wrapper, BACKENDS[job.options.backend].environment(self._number) | hidden
        )

    def close(self) -> None:
        """Ends the worker. The next job, if there is one, gets a new one."""
        if self._worker:
            self._worker.close()


@contextmanager
def open_lanes(count: int, interrupted: threading.Event | None = None) -> Iterator[list[Lane]]:
    interrupted = interrupted or threading.Event()
    lanes = [Lane(interrupted, number) for number in range(min(count, _MOST_LANES))]
    try:
        yield lanes
    finally:
        for lane in lanes:
            lane.close()


def in_parallel(
    lanes: Sequence[Lane],
    items: Sequence[_Item],
    work: Callable[[Lane, _Item], _Result],
    on_result: Callable[[_Result], None],
) -> None:
    """`work` runs in each lane's thread and `on_result` in the caller's. Any exception, Ctrl-C too, stops them all."""
    waiting: SimpleQueue[_Item] = SimpleQueue()
    finished: SimpleQueue[_Result | BaseException] = SimpleQueue()
    ended = threading.Event()
    for item in items:
        waiting.put(item)

    def serve(lane: Lane) -> None:
        if lane is not lanes[0] and not lane.is_warm:
            ended.wait(_LEAD)
        try:
            while not lane.interrupted.is_set():
                finished.put(work(lane, waiting.get_nowait()))
        except (Empty, InterruptedRunError):
            pass
        except BaseException as error:
            finished.put(error)

    threads = [threading.Thread(target=serve, args=(lane,), daemon=True) for lane in lanes[: len(items)]]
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
        for lane in lanes:
            lane.interrupted.set()
        raise
    finally:
        ended.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
