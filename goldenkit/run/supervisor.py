"""Hands cases to workers and collects a result for each, whatever becomes of the workers."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from goldenkit.errors import GoldenkitError
from goldenkit.results import CaseResult, Finding, Status
from goldenkit.run.messages import Done, Job, RunOptions
from goldenkit.run.process import InterruptedRunError, WorkerProcess
from goldenkit.run.sanitizer import sanitize
from goldenkit.suite.case import Case


def run_cases(
    cases: Sequence[Case], options: RunOptions, jobs: int, on_result: Callable[[CaseResult], None]
) -> list[CaseResult]:
    """Results in the order of `cases`. After Ctrl-C, those that were not judged are errors."""
    results: dict[str, CaseResult] = {}
    waiting: SimpleQueue[Case] = SimpleQueue()
    finished: SimpleQueue[CaseResult | BaseException] = SimpleQueue()
    interrupted = threading.Event()
    for case in cases:
        if settled := _before_any_launch(case, options):
            finished.put(settled)
        else:
            waiting.put(case)
    threads = [
        threading.Thread(target=_Lane(options, interrupted).serve, args=(waiting, finished), daemon=True)
        for _ in range(min(jobs, waiting.qsize()))
    ]
    try:
        for thread in threads:
            thread.start()
        while len(results) < len(cases):
            # With a time limit, because a signal that another thread receives does not end an endless wait.
            with suppress(Empty):
                result = finished.get(timeout=0.1)
                if isinstance(result, BaseException):
                    raise result
                results[result.id] = result
                on_result(result)
    except KeyboardInterrupt:
        pass
    finally:
        interrupted.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
    unjudged = (Finding("interrupted", "the run was interrupted before this case was judged"),)
    return [results.get(case.id) or CaseResult(case.id, Status.ERROR, unjudged) for case in cases]


def _before_any_launch(case: Case, options: RunOptions) -> CaseResult | None:
    try:
        options.store.remove_outputs(case, options.out)
    except GoldenkitError as error:
        return CaseResult.of_error(case.id, error)
    if case.requires not in (None, options.backend):
        return CaseResult(case.id, Status.SKIP, (Finding("skipped", f"requires the {case.requires} backend"),))
    return None


class _Lane:
    """One thread's succession of workers."""

    def __init__(self, options: RunOptions, interrupted: threading.Event) -> None:
        self._options, self._interrupted = options, interrupted
        self._worker: WorkerProcess | None = None

    def serve(self, waiting: "SimpleQueue[Case]", finished: "SimpleQueue[CaseResult | BaseException]") -> None:
        try:
            while not self._interrupted.is_set():
                finished.put(self._run(waiting.get_nowait()))
        except (Empty, InterruptedRunError):
            pass
        except BaseException as error:
            finished.put(error)
        finally:
            if self._worker:
                self._worker.close()

    def _run(self, case: Case) -> CaseResult:
        started, job = time.monotonic(), Job(case.module.path, case.id, self._options)
        if not (self._worker and self._worker.alive):
            self._worker = WorkerProcess(self._interrupted)
        done = self._worker.perform(job, self._options.timeout)
        result = self._located(job, done) if done.unlocated else done.result
        if any(finding.kind == "timeout" for finding in result.findings):
            advice = f"if it is only slow, raise --timeout from {self._options.timeout:g}"
            result = replace(result, notes=(*result.notes, advice))
        elif self._options.sanitize and result.status is not Status.ERROR:
            result = sanitize(job, result, self._interrupted)
        return replace(result, seconds=time.monotonic() - started)

    def _located(self, job: Job, done: Done) -> CaseResult:
        with closing(WorkerProcess(self._interrupted)) as worker:
            answer = worker.perform(replace(job, task="locate", conditions=done.unlocated), self._options.timeout)
        named = [finding for finding in answer.result.findings if finding.kind == "out-of-bounds"]
        return replace(done.result, findings=(*done.result.findings[:-1], *named)) if named else done.result
