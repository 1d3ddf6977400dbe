"""All that crosses the boundary between the command and its workers. It is pickled, so it is plain data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from goldenkit.backends.conditions import Conditions
from goldenkit.backends.interface import Backend, Span
from goldenkit.core.results import CaseResult
from goldenkit.goldens.store import GoldenStore
from goldenkit.suite.case import Case

DEFAULT_TIMEOUT = 60.0

# Written into the worker's own output, so that the supervisor keeps what one launch printed and not all of them.
NEXT_LAUNCH = b"\x1e"
KEEP_THIS_LAUNCH = b"\x1f"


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
    """Its callables must be importable: a module's function, or an instance of a module's class."""

    suite_path: Path
    case_id: str
    options: RunOptions
    task: "Callable[[Assignment], Done]"
    variant: Callable[[Case], Case] | None = None  # makes the case to work on from the suite's
    set_up: "Callable[[Assignment], Any] | None" = None  # makes the rig, for a case that has no golden files
    sanitized: bool = False  # the worker runs under compute-sanitizer


class Phase(Struct, frozen=True):
    """What the worker starts on. The clock runs only while the case's own code does."""

    name: Literal["preparing", "golden", "compiling", "launch", "check", "judging"]
    resumed: bool = False  # after compiling; otherwise the clock starts from zero
    details: tuple[str, ...] = ()  # for the finding, if the worker does not survive this launch

    @property
    def timed(self) -> bool:
        return self.name in ("golden", "launch", "check")


class Compiling(Struct, frozen=True):
    """Says that another library's compiler has started or ended. The clock stands still in between."""

    is_running: bool


class SoFar(Struct, frozen=True):
    """A failure that stands even if the worker does not survive the remaining launches."""

    result: CaseResult


class Done(Struct, frozen=True):
    result: CaseResult
    spent: bool = False  # the worker must be replaced
    unlocated: Conditions | None = None  # the last finding is an overrun of an unnamed buffer, in this launch
    buffers: tuple[Span, ...] = ()  # for naming the addresses in a sanitizer's report
    answer: Any = None  # what the task found out, beside the result


class Assignment(Struct, frozen=True):
    """What a task is given in the worker. It alone does not cross the boundary."""

    case: Case
    options: RunOptions
    open_backend: Callable[[], Backend]
    send: Callable[[Phase | SoFar], None]
    set_up: "Callable[[Assignment], Any] | None"

    @property
    def backend(self) -> Backend:
        """The worker's backend. It is opened on first use, so a case's files are dealt with first."""
        return self.open_backend()
