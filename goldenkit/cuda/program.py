"""Launches a case's kernels, each after its shared memory is poisoned."""

import struct
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from cuda.bindings import driver

from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import LaunchError
from goldenkit.cuda.driver import attribute, checked, new_stream, synchronize
from goldenkit.cuda.function import Function
from goldenkit.device.clues import Clue
from goldenkit.device.launch import Launch

_own_stream = cache(new_stream)


class SharedPoisoner:
    def __init__(self) -> None:
        self._function = Function(KernelSource.parse(Path(__file__).parent, "poison.cu", "poison_shared", ()))
        self._blocks = 2 * attribute("MULTIPROCESSOR_COUNT")

    def enqueue(self, byte: int, stream: int = 0) -> None:
        size = self._function.most_shared
        self._function.enqueue(stream, self._blocks, 1024, [bytes([byte] * 4), struct.pack("<i", size // 4)], size)


class CudaProgram:
    def __init__(self, source: KernelSource, poisoner: SharedPoisoner | None) -> None:
        self._function, self._poisoner = Function(source), poisoner
        self.parameters, self.notes = self._function.parameters, self._function.notes

    def launch(self, call: Launch) -> list[Clue]:
        name, most_shared = self._function.name, self._function.most_shared
        if call.shared_bytes > most_shared:
            raise LaunchError(
                f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({most_shared} bytes)."
            )
        self._function.variables.prepare(call)
        synchronize("a kernel")
        self._run(call)
        return []

    def _run(self, call: Launch) -> None:
        """The poison and the kernel go as one graph. In any gap between them the GPU would turn to other processes,
        and it clears shared memory when it does."""
        stream = _own_stream()
        checked(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            if self._poisoner:
                self._poisoner.enqueue(call.conditions.shared_byte, stream)
            self._function.enqueue_call(stream, call)
        finally:
            captured = driver.cuStreamEndCapture(stream)
        with ExitStack() as cleanup:
            cleanup.callback(driver.cuGraphDestroy, graph := checked(captured))
            status, ready = driver.cuGraphInstantiate(graph, 0)
            if not status.value:
                cleanup.callback(driver.cuGraphExecDestroy, ready)
                (status,) = driver.cuGraphLaunch(ready, stream)
            synchronize(self._function.name)
        if status.value:
            raise self._function.refusal(call, status)
