"""What a worker is sent for one case. It is pickled, so it is plain data and importable functions."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from goldenkit.attach.cases import prepare_worker
from goldenkit.backends import BACKENDS
from goldenkit.check.runner import Runner
from goldenkit.core.errors import SuiteError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.phases import Phase
from goldenkit.device.interface import Backend
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.suite.journal import keep_journal
from goldenkit.workers.messages import Done, SoFar

DEFAULT_TIMEOUT = 60.0


class RunOptions(Struct, frozen=True):
    backend: str
    cases_root: Path
    store: GoldenStore
    out: Path  # where the outputs' case folders are
    rule: str | None = None
    timeout: float = DEFAULT_TIMEOUT  # seconds for each launch
    repeat: int = 1
    sanitize: bool = False
    draw_passes: bool = False  # passing cases get pictures too
    strict_races: bool = False  # a race fails a case with no witness too
    coverage: bool = False
    second_backend: str | None = None  # it also checks each case that passes
    hides_gpus: bool = False  # from the suite's own libraries
    journals: Path | None = None  # a folder in which to list, under each case's id, the files that it rests on


class Job(Struct, frozen=True):
    """One task for one case. Each callable must be a module's function, or an instance of a module's class."""

    suite_path: Path
    case_id: str
    options: RunOptions
    task: "Callable[[TaskContext], Done]"
    variant: Callable[[Case], Case] | None = None  # makes the case to work on from the suite's
    set_up: "Callable[[TaskContext], Runner] | None" = None  # makes the runner, for a case that has no golden files
    sanitized: bool = False  # the worker runs under compute-sanitizer

    @property
    def name(self) -> str:
        return self.case_id

    @property
    def backend(self) -> str:
        return self.options.backend

    @property
    def timeout(self) -> float:
        return self.options.timeout

    @property
    def time_up_signal(self) -> int | None:
        return BACKENDS[self.options.backend].time_up_signal

    def environment(self, worker: int) -> dict[str, str]:
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if self.options.hides_gpus else {}
        return BACKENDS[self.options.backend].environment(worker) | hidden

    def perform(self, send: Callable[[object], None]) -> Done:
        options = self.options
        prepare_worker(options.backend)
        if options.journals:
            keep_journal(options.journals / self.case_id)
        case = _cases(self.suite_path, options.cases_root).get(self.case_id)
        if case is None:
            raise SuiteError(
                f"{shown(self.suite_path)} has no {self.case_id} on a second import. Make its names repeatable."
            )
        case = self.variant(case) if self.variant else case
        return self.task(
            TaskContext(case, options, partial(_backend, options.backend, self.sanitized), send, self.set_up)
        )


class TaskContext(Struct, frozen=True):
    """What a task is given in the worker. It alone does not cross the boundary."""

    case: Case
    options: RunOptions
    open_backend: Callable[[], Backend]
    send: Callable[[Phase | SoFar], None]
    set_up: "Callable[[TaskContext], Runner] | None"

    @property
    def backend(self) -> Backend:
        """The worker's backend. It is opened on first use, so a case's files are dealt with first."""
        return self.open_backend()


def _backend(name: str, sanitized: bool) -> Backend:
    if isinstance(opened := _opened(name, sanitized), UnsupportedError):
        raise opened
    return opened


@cache
def _opened(name: str, sanitized: bool) -> Backend | UnsupportedError:
    """A failure is kept too, since it may be that of a long build."""
    try:
        return BACKENDS[name].open(sanitized=sanitized)
    except UnsupportedError as error:
        return error


@cache
def _cases(suite_path: Path, root: Path) -> dict[str, Case]:
    return {case.id: case for case in cases_in(suite_path, root)}
