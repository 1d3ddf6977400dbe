"""The session in which other libraries' work runs. They are changed once for a process, and then ask here."""

from collections.abc import Iterator
from contextlib import contextmanager

from goldenkit.device.session import Session

_sessions: list[Session] = []


def session() -> Session | None:
    return _sessions[-1] if _sessions else None


def enter(entered: Session) -> None:
    _sessions.append(entered)


@contextmanager
def within(entered: Session) -> Iterator[None]:
    enter(entered)
    try:
        yield
    finally:
        _sessions.pop()
