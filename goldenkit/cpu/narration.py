"""Words for what the runtime saw: which thread touched which buffer, at which line."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.errors import LaunchError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.cpu import abi
from goldenkit.cpu.compiler import gpu_only
from goldenkit.cpu.library import KernelLibrary
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError
from goldenkit.device.geometry import index_text
from goldenkit.device.launch import Launch
from goldenkit.device.spans import FAR_AWAY, NEAR, Span

_VERBS = {abi.Action.READ: "read", abi.Action.WRITE: "wrote", abi.Action.ATOMIC: "atomically updated"}
_KINDS = {
    abi.Stop.BAD_INDEX: Kind.OUT_OF_BOUNDS,
    abi.Stop.BARRIER: Kind.BARRIER,
    abi.Stop.CRASH: Kind.CRASH,
    abi.Stop.TIMEOUT: Kind.TIMEOUT,
}


class Narrator(Struct, frozen=True):
    kernel: str
    library: KernelLibrary
    call: Launch
    shared: Sequence[Span]

    def fault(self, request: abi.Launch) -> BaseException:
        error = self._error(request)
        # Poison that serves as an index or a loop bound is a common way to get here.
        if isinstance(error, KernelFaultError) and request.unset_read.size:
            earlier = f"earlier, {self._unset_read(request.unset_read)}"
            error.finding = replace(error.finding, details=(*error.finding.details, earlier))
        return error

    def _error(self, request: abi.Launch) -> BaseException:
        access, text = request.fault, request.text.decode(errors="replace").replace(f"{Path.cwd()}/", "")
        if request.stop == abi.Stop.UNSUPPORTED:
            return gpu_only(f"{text} ({self.kernel}{self._at(access.code)})")
        if request.stop == abi.Stop.LAUNCH_BOUNDS:
            return LaunchError(f"{self.kernel} cannot be launched with block {self.call.block}: {text}.")
        if request.stop == abi.Stop.OUT_OF_BOUNDS:
            return self._overrun(access)
        if request.stop == abi.Stop.MISALIGNED:
            span = self._nearest(access.address)
            place = f", byte {access.address - span.address} of {span.name}" if span else ""
            return KernelFaultError(self._finding(Kind.MISALIGNED, access, f"used a misaligned {text} pointer{place}"))
        return KernelFaultError(self._finding(_KINDS[request.stop], access, text))

    def clues(self, request: abi.Launch, first_writes: Array) -> Iterator[Clue]:
        for conflict in request.conflicts[: request.conflict_count]:
            actions = {conflict.earlier.action, conflict.later.action}
            lines = partial(self._lines, conflict.earlier, conflict.later)
            clue = partial(Clue, subject="", describe=partial(self._conflict, conflict), lines=lines)
            if abi.Action.WRITE not in actions:
                yield clue(ClueKind.READ_OF_ATOMIC)
            # A plain load and a plain store of shared memory with nothing between is a race whatever the algorithm.
            elif abi.Action.READ in actions and self._nearest(conflict.later.address) in self.shared:
                yield clue(ClueKind.MISSING_BARRIER)
            else:
                yield clue(ClueKind.CONFLICT)
        if request.unset_read.size:
            yield Clue(
                ClueKind.UNSET_SHARED,
                "",
                partial(self._unset_read, request.unset_read),
                lines=partial(self._lines, request.unset_read),
            )
        if request.absent_read.size:
            yield Clue(
                ClueKind.ABSENT_LANE,
                "",
                partial(self._absent_read, request.absent_read),
                lines=partial(self._lines, request.absent_read),
            )
        for number in first_writes.nonzero()[0]:
            write = partial(self._input_write, int(first_writes[number]))
            yield Clue(ClueKind.INPUT_WRITE, self.call.buffers[number].name, write)

    def _overrun(self, access: abi.Access) -> KernelFaultError:
        verb = _VERBS[access.action]
        if span := self._nearest(access.address):
            return KernelFaultError(
                self._finding(Kind.OUT_OF_BOUNDS, access, f"{verb} {span.describe(access.address)}")
            )
        if access.address < NEAR:
            return KernelFaultError(self._finding(Kind.CRASH, access, f"{verb} through a null pointer"))

        def worded(place: str) -> Finding:
            return self._finding(Kind.OUT_OF_BOUNDS, access, f"{verb} {place}")

        return KernelFaultError(worded(FAR_AWAY), reworded=worded, address=access.address, buffers=self.call.buffers)

    def _finding(self, kind: Kind, access: abi.Access, deed: str) -> Finding:
        line = self.library.source_line(access.code)
        message = f"{self.kernel}: {self._who(access)} {deed}"
        return Finding(kind, f"{message}, at {line[0]}", (": ".join(line),)) if line else Finding(kind, message)

    def _conflict(self, conflict: abi.Conflict) -> str:
        first, second = conflict.earlier, conflict.later
        between = "no barrier between" if first.block == second.block else "nothing to order the two blocks"
        return (
            f"{self._who(first)} {_VERBS[first.action]} {self._place(first.address)}{self._at(first.code)}, and "
            f"{self._who(second)} {_VERBS[second.action]} it{self._at(second.code)}, with {between}"
        )

    def _unset_read(self, access: abi.Access) -> str:
        return f"{self._who(access)} read {self._place(access.address)}{self._at(access.code)} before anything wrote it"

    def _absent_read(self, access: abi.Access) -> str:
        lane = f"lane {access.address}{self._at(access.code)}"
        return f"{self._who(access)} shuffled from {lane}, which had exited, was never launched or is not in the mask"

    def _input_write(self, code: int) -> str:
        return f"by {self.kernel}{self._at(code)}"

    def _nearest(self, address: int) -> Span | None:
        spans = [*self.call.buffers, *self.shared, *self.library.variables]
        nearest = min(spans, key=lambda span: span.distance(address))
        return nearest if nearest.distance(address) < NEAR else None

    def _place(self, address: int) -> str:
        span = self._nearest(address)
        return span.element(address) if span else "memory"

    def _lines(self, *accesses: abi.Access) -> frozenset[str]:
        return frozenset(self._at(access.code) for access in accesses)

    def _at(self, code: int) -> str:
        line = self.library.source_line(code)
        return f" at {line[0]}" if line else ""

    def _who(self, access: abi.Access) -> str:
        return (
            f"thread {index_text(access.thread, self.call.block)} of block {index_text(access.block, self.call.grid)}"
        )
