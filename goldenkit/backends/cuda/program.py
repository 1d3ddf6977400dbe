"""Launches a case's kernels, each after its shared memory is poisoned."""

import struct
from pathlib import Path

import cupy
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import synchronize
from goldenkit.backends.cuda.function import CUDA_ERRORS, Function
from goldenkit.backends.interface import Clue, KernelCall
from goldenkit.core.errors import LaunchError
from goldenkit.cudasrc.source import KernelSource


class SharedPoisoner:
    def __init__(self) -> None:
        self._function = Function(KernelSource.parse(Path(__file__).parent, "poison.cu", "poison_shared", ()))
        self._blocks = 2 * cupy.cuda.Device().attributes["MultiProcessorCount"]

    def enqueue(self, byte: int, stream: int | None = None) -> None:
        size, stream = self._function.most_shared, cupy.cuda.get_current_stream().ptr if stream is None else stream
        self._function.enqueue_on(stream, self._blocks, 1024, [bytes([byte] * 4), struct.pack("<i", size // 4)], size)


class CudaProgram:
    def __init__(self, source: KernelSource, poisoner: SharedPoisoner | None) -> None:
        self._function, self._poisoner = Function(source), poisoner
        self.parameters, self.notes = self._function.parameters, self._function.notes

    def launch(self, call: KernelCall) -> list[Clue]:
        name, most_shared = self._function.name, self._function.most_shared
        if call.shared_bytes > most_shared:
            raise LaunchError(
                f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({most_shared} bytes)."
            )
        self._function.variables.fill(call.variables)
        synchronize("a kernel")
        try:
            self._run(call)
        except CUDA_ERRORS as error:
            synchronize(name)
            raise LaunchError(
                f"{name} cannot be launched with grid {call.grid} and block {call.block}: {error}. "
                "Check its __launch_bounds__, cluster size and use of registers."
            ) from None
        return []

    def _run(self, call: KernelCall) -> None:
        """The poison and the kernel go as one graph. In any gap between them the GPU would turn to other processes,
        and it clears shared memory when it does."""
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                if self._poisoner:
                    self._poisoner.enqueue(call.conditions.shared_byte)
                self._function.enqueue_call(call)
            except (*CUDA_ERRORS, LaunchError):
                driver.cuStreamEndCapture(stream.ptr)
                raise
            graph = stream.end_capture()
            graph.launch(stream)
            synchronize(self._function.name)
