"""The phases of the work on a case, by which its supervisor knows when the clock runs."""

from typing import Literal

from msgspec import Struct


class Phase(Struct, frozen=True):
    """What the worker starts on. The clock runs only while the case's own code does."""

    name: Literal["preparing", "golden", "compiling", "launch", "check", "judging"]
    resumed: bool = False  # after compiling; otherwise the clock starts from zero
    details: tuple[str, ...] = ()  # for the finding, if the worker does not survive this launch

    @property
    def timed(self) -> bool:
        return self.name in ("golden", "launch", "check")
