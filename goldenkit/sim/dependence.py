"""Lets a dependent kernel, until it waits, see buffers as they were before the previous kernel."""

import ctypes
from collections.abc import Iterator
from functools import partial

import numpy as np

from goldenkit.core.dtypes import Array
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.launch import Launch
from goldenkit.device.spans import Span
from goldenkit.sim.engine.abi import Event
from goldenkit.sim.lines import Lines
from goldenkit.sim.narration import Narrator

_SUBJECT = "a read before the wait of "


class Dependence:
    """Make one before a launch, and ask for its clues afterwards."""

    def __init__(self, narrator: Narrator) -> None:
        self._narrator, call = narrator, narrator.call
        self._subject = _SUBJECT + narrator.lines.source.name
        self._previous = call.readings.last_written if call.dependent else {}
        self._copies = _copies(call)
        for span, (_, before) in self._previous.items():
            held = before if self._subject in call.conditions.stale else None
            is_it = narrator.regions["address"] == span.address
            narrator.regions["earlier"][is_it] = span.address if held is None else held.ctypes.data

    def clues(self) -> Iterator[Clue]:
        narrator, launch = self._narrator, self._narrator.launch
        narrator.call.readings.last_written = {
            span: (partial(_writer, narrator.lines, instruction), self._copies.get(span))
            for span, instruction in narrator.written.items()
            if narrator.call.buffers.near(span.address)
        }
        if (read := launch.early_read).happened:
            words = (
                f"{narrator.who(read)} read {narrator.place(read)}{narrator.lines.at(read)} before its wait, and the "
                f"previous kernel, {self._previous[narrator.nearest(read.address)][0]()}, wrote that buffer. "
                "Missing: cudaGridDependencySynchronize()"
            )
            yield Clue(ClueKind.CONFLICT, self._subject, partial(str, words))


def _writer(lines: Lines, instruction: int) -> str:
    return lines.source.name + lines.at(Event(instruction=instruction))


def _copies(call: Launch) -> dict[Span, Array]:
    if not any(subject.startswith(_SUBJECT) for subject in call.conditions.stale):
        return {}
    return {span: np.frombuffer(ctypes.string_at(span.address, span.size), np.uint8) for span in call.buffers}
