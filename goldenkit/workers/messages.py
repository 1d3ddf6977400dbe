"""All that crosses the boundary between the command and its workers. It is pickled, so it is plain data."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from msgspec import Struct

from goldenkit.core.results import CaseResult
from goldenkit.device.conditions import Conditions
from goldenkit.device.spans import Span

# Written into the worker's own output, so that the supervisor keeps what one launch printed and not all of them.
NEXT_LAUNCH = b"\x1e"
KEEP_THIS_LAUNCH = b"\x1f"


class Job(Protocol):
    """Some work for a worker process. It is pickled, so its class and its callables must be importable."""

    @property
    def name(self) -> str:
        """The id of its result."""

    @property
    def backend(self) -> str:
        """The name of the backend that it uses."""

    @property
    def timeout(self) -> float:
        """The seconds that each timed phase may take."""

    @property
    def time_up_signal(self) -> int | None:
        """The signal that makes the worker name the line that a kernel is stuck at, if there is one."""

    def environment(self, worker: int) -> Mapping[str, str]:
        """Returns the environment variables for the worker of that number."""

    def perform(self, send: Callable[[object], None]) -> "Done":
        """Does the work in the worker, and sends a Phase or a SoFar whenever it has one."""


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
