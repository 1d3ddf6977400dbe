"""Words for what the engine saw: which thread touched which buffer, at which line."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from goldenkit.backends.interface import KernelCall, KernelFaultError, Span, index_text
from goldenkit.backends.sim.engine import LOCAL_WINDOW, SHARED_WINDOW, Launch, Stop
from goldenkit.backends.sim.ptx import Module, Statement
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.cudasrc.source import KernelSource

_VERBS = ("read", "wrote", "atomically updated")
_KINDS = {Stop.BARRIER: Kind.BARRIER, Stop.CRASH: Kind.CRASH, Stop.TIMEOUT: Kind.TIMEOUT}
# Further from a buffer than this, an address may be near it only by chance.
_NEAR = 1 << 29


@dataclass(frozen=True)
class Narrator:
    source: KernelSource
    module: Module

    def refusal(self, statement: Statement, operand: str) -> UnsupportedError:
        return UnsupportedError(
            f"the sim backend cannot run the instruction {statement.form}{f' with {operand}' * bool(operand)} "
            f'({self.source.name}{self.at(statement)}). Run this case on a GPU; requires = "cuda" on its operation '
            "skips it here."
        )

    def fault(self, launch: Launch, statement: Statement, call: KernelCall, spans: Sequence[Span]) -> KernelFaultError:
        text = launch.text.decode(errors="replace")
        kind, deed = (_KINDS[launch.stop], text) if launch.stop in _KINDS else _bad_access(launch, text, spans)
        who = f"thread {index_text(launch.thread, call.block)} of block {index_text(launch.block_number, call.grid)}"
        message, line = f"{self.source.name}: {who} {deed}", self._line(statement)
        finding = Finding(kind, f"{message}, at {line[0]}", (": ".join(line),)) if line else Finding(kind, message)
        return KernelFaultError(finding)

    def at(self, statement: Statement) -> str:
        line = self._line(statement)
        return f" at {line[0]}" if line else ""

    def _line(self, statement: Statement) -> tuple[str, str] | None:
        """Returns the innermost line of the user's own that the statement came from, and its text."""
        for file, number in statement.place:
            path = Path(self.module.files.get(file, "")).resolve()
            if number and path in self.source.texts:
                return f"{shown(path)}:{number}", "".join(
                    self.source.texts[path].split("\n")[number - 1 : number]
                ).strip()
        return None


def _bad_access(launch: Launch, size: str, spans: Sequence[Span]) -> tuple[Kind, str]:
    address, verb = launch.address, _VERBS[launch.action]
    if 0 <= address - SHARED_WINDOW < 2**32:
        address -= 2**32 * (address - SHARED_WINDOW >= 2**31)
    span = min(spans, key=lambda span: span.distance(address))
    is_near = span.distance(address) < _NEAR
    if launch.stop == Stop.MISALIGNED:
        place = f", byte {address - span.address} of {span.name}" * is_near
        return Kind.MISALIGNED, f"used a misaligned {size}-byte pointer{place}"
    if address < 16 * 1024:
        return Kind.CRASH, f"{verb} through a null pointer"
    if abs(address - LOCAL_WINDOW) < 2**32:
        return Kind.OUT_OF_BOUNDS, f"{verb} outside its local variables"
    return Kind.OUT_OF_BOUNDS, f"{verb} {span.describe(address) if is_near else 'an address far from every buffer'}"
