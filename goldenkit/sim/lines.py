"""Finds the line of the user's own that an instruction came from."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import LackingError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.sim.engine.abi import Event
from goldenkit.sim.ptx.linking import Image
from goldenkit.sim.ptx.parser import Statement


class Lines(Struct, frozen=True, dict=True):
    source: KernelSource
    image: Image

    @cached_property
    def paths(self) -> dict[int, Path]:
        """The user's files, by their numbers in the PTX."""
        resolved = ((number, Path(name).resolve()) for number, name in self.image.module.files.items())
        return {number: path for number, path in resolved if path in self.source.texts}

    def of(self, event: Event) -> tuple[str, str] | None:
        """Returns its place and its text. In a library's code, that is the last line of the user's on the way."""
        numbers = (event.instruction, *(caller - 1 for caller in event.callers if caller))
        return self._first(chain.from_iterable(map(self._leading_to, numbers)))

    def at(self, event: Event) -> str:
        line = self.of(event)
        return f" at {line[0]}" if line else ""

    def refusal(self, statement: Statement, operand: str) -> UnsupportedError:
        line = self._first(iter([statement, *reversed(self.image.statements)]))
        place = f"{self.source.name} at {line[0]}" if line else self.source.name
        instruction = statement.form + (f" with {operand}" if operand else "")
        cause = f"the sim backend cannot run the instruction {instruction} ({place})"
        if re.match(r"_*cuda(CDP|[A-Z])", operand):
            cause = f"the sim backend cannot run dynamic parallelism, or any call to CUDA from a kernel ({place})"
        advice = 'Run it on a GPU. In a suite, requires = "cuda" on its operation skips it here.'
        return LackingError(f"{cause}. {advice}", subject=cause)

    def _first(self, statements: Iterator[Statement]) -> tuple[str, str] | None:
        for file, number in (place for statement in statements for place in statement.place):
            if number and (path := self.paths.get(file)):
                text = "".join(self.source.texts[path].split("\n")[number - 1 : number])
                return f"{shown(path)}:{number}", text.strip()
        return None

    def _leading_to(self, number: int) -> Iterator[Statement]:
        """Yields a statement, and those before it in its function."""
        function = self.image.owners[number]
        while number >= 0 and self.image.owners[number] is function:
            yield self.image.statements[number]
            number -= 1
