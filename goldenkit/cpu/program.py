"""Launches one compiled kernel through the runtime."""

import ctypes
from functools import cache

import numpy as np

from goldenkit.compile.elf import data_symbols
from goldenkit.compile.host_code import split_of
from goldenkit.compile.signature import read_signature
from goldenkit.compile.source import KernelSource
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import CompileError, LaunchError
from goldenkit.core.files import shown
from goldenkit.cpu import abi
from goldenkit.cpu.compiler import build_kernel, build_runtime, gpu_only
from goldenkit.cpu.library import KernelLibrary, load
from goldenkit.cpu.narration import Narrator
from goldenkit.cpu.options import flushes_subnormals
from goldenkit.device.clues import Clue
from goldenkit.device.conditions import Order
from goldenkit.device.launch import Launch
from goldenkit.device.spans import Span
from goldenkit.device.variables import Variables

# The limits of an H100.
_MOST_STATIC_SHARED = 48 * 1024
_MOST_SHARED = 227 * 1024
_MOST_CONSTANT = 64 * 1024
_ARGUMENT_ALIGNMENT = 128


@cache
def _runtime() -> ctypes.CDLL:
    runtime = load(build_runtime())
    runtime.gk_dynamic_shared.restype = ctypes.c_uint64
    return runtime


class CpuProgram:
    def __init__(self, source: KernelSource) -> None:
        self._source, self._runtime = source, _runtime()
        path, self.notes = build_kernel(source)
        image = path.read_bytes()
        self.parameters = read_signature(image)
        self._library = KernelLibrary(path)
        self._variables = Variables(source, self._library.writable_variables(image))
        self._static_shared = sum(span.size for span in self._library.shared_arrays)
        _require_constants_fit(source, image)
        if self._static_shared > _MOST_STATIC_SHARED:
            raise CompileError(
                f"{shown(source.path)}: {source.name} declares {self._static_shared} bytes of shared memory, and CUDA "
                f"allows {_MOST_STATIC_SHARED}. Use extern __shared__ with shared_mem=."
            )
        # What earlier launches saw threads compete for. The interleaved launch switches threads there.
        self._contended: set[int] = set()
        self._lead_blocks = (0, 0)

    def launch(self, call: Launch) -> list[Clue]:
        if call.cooperative:
            raise gpu_only("a cooperative launch")
        if call.shared_bytes + self._static_shared > _MOST_SHARED:
            raise LaunchError(
                f"{self._source.name}: shared_mem={call.shared_bytes} is more than a block can have "
                f"({_MOST_SHARED - self._static_shared} bytes)."
            )
        self._variables.prepare(call)
        library = self._library
        dynamic = Span("dynamic shared memory", self._runtime.gk_dynamic_shared(), call.shared_bytes)
        shared = [*library.shared_arrays, dynamic]
        block, pointers = _lay_out(call)
        others = [
            *(abi.Region(span.address, span.size, abi.Space.SHARED) for span in shared),
            *(abi.Region(span.address, span.size, abi.Space.CONSTANT) for span in library.construction_flags),
            abi.Region(library.begin, library.end - library.begin, abi.Space.GLOBAL),
            *(abi.Region(array.ctypes.data, array.nbytes, abi.Space.CONSTANT) for array in (block, pointers)),
        ]
        regions = np.zeros(len(call.buffers) + len(others), abi.Region)
        buffers, table = regions[: len(call.buffers)], call.buffers.table
        buffers["begin"], buffers["size"] = table[:, 0], table[:, 1]
        buffers["space"] = np.where(table[:, 2], abi.Space.INPUT, abi.Space.GLOBAL)
        regions[len(call.buffers) :] = np.frombuffer(b"".join(map(bytes, others)), abi.Region)
        request = abi.Launch(
            entry=library.entry,
            arguments=pointers.ctypes.data_as(ctypes.POINTER(ctypes.c_uint64)),
            module_begin=library.begin,
            module_end=library.end,
            grid=call.grid,
            block=call.block,
            regions=regions.ctypes.data_as(ctypes.POINTER(abi.Region)),
            region_count=len(regions),
            shared_poison=call.conditions.shared_byte,
            flush_subnormals=flushes_subnormals(self._source),
            order=list(Order).index(call.conditions.order),
            contended=(ctypes.c_uint64 * len(self._contended))(*self._contended),
            contended_count=len(self._contended),
            lead_blocks=self._lead_blocks,
        )
        self._runtime.gk_launch(ctypes.byref(request))

        narrator = Narrator(self._source.name, library, call, shared)
        if request.stop:
            raise narrator.fault(request)
        for conflict in request.conflicts[: request.conflict_count]:
            self._contended |= {conflict.earlier.code, conflict.later.code}
            if self._lead_blocks == (0, 0) and conflict.earlier.block != conflict.later.block:
                self._lead_blocks = (conflict.earlier.block, conflict.later.block)
        return list(narrator.clues(request, buffers["first_write"]))


def _require_constants_fit(source: KernelSource, image: bytes) -> None:
    variables = list(data_symbols(image))
    if sum(variable.size for variable in variables) <= _MOST_CONSTANT:
        return
    split = split_of(source)
    constants = (part for file in split.outlines.values() for part in file.declarations if split.is_constant(part))
    names = {name for part in constants for name in part.names}
    if (size := sum(variable.size for variable in variables if variable.name in names)) > _MOST_CONSTANT:
        raise CompileError(
            f"{shown(source.path)}: {source.name} uses {size} bytes of constant memory, and CUDA allows "
            f"{_MOST_CONSTANT}. Make a table __device__, or pass it as a buffer."
        )


def _lay_out(call: Launch) -> tuple[Array, Array]:
    """Returns the arguments in one block of memory, and the address of each."""
    block = np.zeros(sum(len(data) + _ARGUMENT_ALIGNMENT for data in call.arguments), np.uint8)
    pointers, offset = [], 0
    for data in call.arguments:
        offset += -(block.ctypes.data + offset) % _ARGUMENT_ALIGNMENT
        block[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
        pointers.append(block.ctypes.data + offset)
        offset += len(data)
    return block, np.array(pointers, np.uint64)
