"""Words for what the engine saw: which thread touched which buffer, at which line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from goldenkit.backends.interface import FAR_AWAY, NEAR, Clue, KernelCall, KernelFaultError, Span, index_text
from goldenkit.backends.sim.abi import LOCAL_WINDOW, SHARED_WINDOW, Action, Conflict, Event, Launch, Stop
from goldenkit.backends.sim.linking import Image
from goldenkit.backends.sim.ptx import Statement
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.cudasrc.source import KernelSource

_VERBS = ("read", "wrote", "atomically updated")
_KINDS = {
    Stop.BAD_INDEX: Kind.OUT_OF_BOUNDS,
    Stop.BARRIER: Kind.BARRIER,
    Stop.CRASH: Kind.CRASH,
    Stop.TIMEOUT: Kind.TIMEOUT,
}


@dataclass(frozen=True)
class Lines:
    """Finds the line of the user's own that an instruction came from."""

    source: KernelSource
    image: Image

    def of(self, event: Event) -> tuple[str, str] | None:
        """Returns its place and its text. In a library's code, that is the last line of the user's on the way."""
        statements = self.image.statements
        numbers = (event.instruction, *(caller - 1 for caller in event.callers if caller))
        return self._first(chain.from_iterable(_leading_to(statements, number) for number in numbers))

    def refusal(self, statement: Statement, operand: str) -> UnsupportedError:
        line = self._first(iter([statement, *reversed(self.image.statements)]))
        place = f"{self.source.name} at {line[0]}" if line else self.source.name
        instruction = statement.form + f" with {operand}" * bool(operand)
        cause = f"the sim backend cannot run the instruction {instruction} ({place})"
        advice = 'Run this case on a GPU; requires = "cuda" on its operation skips it here.'
        return UnsupportedError(f"{cause}. {advice}", subject=cause)

    def _first(self, statements: Iterator[Statement]) -> tuple[str, str] | None:
        paths = {number: Path(name).resolve() for number, name in self.image.module.files.items()}
        for file, number in (place for statement in statements for place in statement.place):
            if number and (text := self.source.texts.get(paths.get(file, Path()))):
                return f"{shown(paths[file])}:{number}", "".join(text.split("\n")[number - 1 : number]).strip()
        return None


def _leading_to(statements: Sequence[Statement], number: int) -> Iterator[Statement]:
    """Yields a statement, and those before it in its function."""
    function = statements[number].scope.maps[-2:][0]
    while number >= 0 and statements[number].scope.maps[-2:][0] is function:
        yield statements[number]
        number -= 1


@dataclass(frozen=True)
class Narrator:
    lines: Lines
    call: KernelCall
    launch: Launch
    spans: Sequence[Span]  # in the order of the launch's regions

    def fault(self) -> KernelFaultError:
        launch, text = self.launch, self.launch.text.decode(errors="replace")
        kind, deed = (_KINDS[launch.stop], text) if launch.stop in _KINDS else self._bad_access(text)
        message, line = f"{self.lines.source.name}: {self._who(launch.fault)} {deed}", self.lines.of(launch.fault)
        details = [": ".join(line)] if line else []
        # Poison that serves as an index or a loop bound is a common way to get here.
        details += [f"earlier, {self._unset_read()}"] if launch.unset_shared.happened else []
        if launch.unoptimised and kind is Kind.OUT_OF_BOUNDS:
            details.append("this was seen without optimisation, which may hide it on a GPU")
        finding = Finding(kind, f"{message}, at {line[0]}" if line else message, tuple(details))
        unlocated = deed.endswith(FAR_AWAY)
        return KernelFaultError(finding, unlocated=unlocated, address=launch.fault.address, buffers=self.call.buffers)

    def clues(self) -> Iterator[Clue]:
        launch = self.launch
        for conflict in launch.conflicts[: launch.conflict_count]:
            actions, describe = {conflict.earlier.action, conflict.later.action}, partial(self._conflict, conflict)
            if Action.WRITE not in actions:
                yield Clue("read-of-atomic", "", describe)
            # A plain load and a plain store of shared memory with nothing between is a race whatever the algorithm.
            elif Action.READ in actions and conflict.later.address >= SHARED_WINDOW:
                yield Clue("missing-barrier", "", describe)
            else:
                yield Clue("conflict", "", describe)
        if launch.unset_shared.happened:
            yield Clue("unset-shared", "", self._unset_read)
        if launch.absent_lane.happened:
            yield Clue("absent-lane", "", self._absent_read)
        for span, region in zip(self.spans, launch.regions, strict=False):
            if span.is_input and region.first_write:
                yield Clue("input-write", span.name, partial(self._input_write, region.first_write - 1))

    def unnamed_lane(self) -> str:
        at = self._at(self.launch.unnamed_lane)
        return f"a shuffle{at} reads a lane outside its mask. That is undefined; it gave 0, as an H100 does"

    def unset_local(self) -> str:
        store = self.launch.unset_local
        return f"{self._who(store)} stored a value that depends on an unset local variable{self._at(store)}"

    def _bad_access(self, size: str) -> tuple[Kind, str]:
        address, verb = self.launch.fault.address, _VERBS[self.launch.fault.action]
        if 0 <= address - SHARED_WINDOW < 2**32:
            address -= 2**32 * (address - SHARED_WINDOW >= 2**31)
        span = self._nearest(address)
        if self.launch.stop == Stop.MISALIGNED:
            place = f", byte {address - span.address} of {span.name}" * (not span.distance(address))
            return Kind.MISALIGNED, f"used a misaligned {size}-byte pointer{place}"
        if address < NEAR:
            return Kind.CRASH, f"{verb} through a null pointer"
        if -(2**32) < address - LOCAL_WINDOW < 2**60:
            return Kind.OUT_OF_BOUNDS, f"{verb} outside a local array"
        if 0 <= address - span.address <= span.size - int(size):
            return Kind.OUT_OF_BOUNDS, f"{verb} {span.element(address)} as if it were global memory"
        is_near = span.distance(address) < (2**32 if span.address >= SHARED_WINDOW else NEAR)
        return Kind.OUT_OF_BOUNDS, f"{verb} {span.describe(address) if is_near else FAR_AWAY}"

    def _conflict(self, conflict: Conflict) -> str:
        first, second = conflict.earlier, conflict.later
        between = "no barrier between" if first.block == second.block else "nothing to order the two blocks"
        return (
            f"{self._who(first)} {_VERBS[first.action]} {self._place(first)}{self._at(first)}, and "
            f"{self._who(second)} {_VERBS[second.action]} it{self._at(second)}, with {between}"
        )

    def _unset_read(self) -> str:
        read = self.launch.unset_shared
        return f"{self._who(read)} read {self._place(read)}{self._at(read)} before anything wrote it"

    def _absent_read(self) -> str:
        read = self.launch.absent_lane
        lane = f"lane {read.address}{self._at(read)}"
        return f"{self._who(read)} shuffled from {lane}, which had exited or was never launched"

    def _input_write(self, instruction: int) -> str:
        return f"by {self.lines.source.name}{self._at(Event(instruction=instruction))}"

    def _nearest(self, address: int) -> Span:
        return min(self.spans, key=lambda span: (span.distance(address), not span.size))

    def _place(self, event: Event) -> str:
        return self._nearest(event.address).element(event.address)

    def _at(self, event: Event) -> str:
        line = self.lines.of(event)
        return f" at {line[0]}" if line else ""

    def _who(self, event: Event) -> str:
        return f"thread {index_text(event.thread, self.call.block)} of block {index_text(event.block, self.call.grid)}"
