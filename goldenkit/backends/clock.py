"""Lets a backend do slow work of its own in the middle of a case's `launch`, without that counting toward --timeout."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

_Pause: TypeAlias = Callable[[], AbstractContextManager[None]]
_pauses: list[_Pause] = [nullcontext]


@contextmanager
def pausing_by(pause: _Pause) -> Iterator[None]:
    """Goes around a launch that is timed. Within `pause`, its clock stands still."""
    _pauses.append(pause)
    try:
        yield
    finally:
        _pauses.pop()


def paused() -> AbstractContextManager[None]:
    return _pauses[-1]()
