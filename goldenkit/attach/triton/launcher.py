"""Turns one of Triton's launches into a call of the sim backend."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
import triton

from goldenkit.attach import current
from goldenkit.attach.pytorch.tensors import SimTensors
from goldenkit.attach.triton.pointers import arrays_in
from goldenkit.compile.emitted import EmittedSource
from goldenkit.core.dtypes import is_torch_tensor, resolve
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.geometry import Dim3, checked_geometry
from goldenkit.device.launch import Footprint, Launch
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans
from goldenkit.sim.kernel import EmittedProgram

_FLOATS = {"fp16": "float16", "fp32": "float32", "fp64": "float64"}
_BEFORE_ARGUMENTS = 4  # two kinds of metadata and two hooks


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._types, self._metadata, self._source = source.signature, metadata, cast(EmittedSource | None, None)

    def __call__(self, x: int, y: int, z: int, stream: int, ptx: str, *rest: Any) -> None:
        if not (session := current.session()):
            raise UnsupportedError("on sim, Triton's kernels run only within launch()")
        with session.watching():
            self._launch(session, (x * self._metadata.num_ctas, y, z), stream, ptx, rest[_BEFORE_ARGUMENTS:])

    def _launch(self, session: Session, extent: Dim3, stream: int, ptx: str, given: Sequence[Any]) -> None:
        metadata, name = self._metadata, self._metadata.name
        arguments = dict(zip(self._types, given, strict=True))
        spans = self._other_memory(session, arguments)
        grid, block = checked_geometry(name, extent, 32 * metadata.num_warps, fewest_blocks=0)
        if not math.prod(grid):
            return
        self._source = self._source or EmittedSource.of(name, ptx, Path(triton.__file__).parent)
        program, layouts = cast(EmittedProgram, session.compile(self._source)), iter(metadata.tensordesc_meta or ())
        values = [
            (argument, value)
            for argument, kind in self._types.items()
            for value in _flattened(kind, arguments[argument], layouts)
        ]
        scratch = self._scratch(math.prod(grid), stream)
        values += [("Triton's scratch", 0 if scratch is None else scratch.data_ptr()), ("", 0)]
        if len(values) != len(program.sizes):
            raise TypeError(f"{name} has {len(program.sizes)} parameters in its PTX, where {len(values)} were expected")
        packed = [_packed(value, size) for (_, value), size in zip(values, program.sizes, strict=True)]
        call = Launch(grid, block, metadata.shared, packed, Spans(spans), session.conditions, {}, name=name)
        call = replace(call, cooperative=metadata.launch_cooperative_grid, cluster=(metadata.num_ctas, 1, 1))
        call = replace(call, dependent=metadata.launch_pdl, argument_names=[str(each) for each, _ in values])
        if isinstance(session.tensors, SimTensors):
            session.tensors.streams.run(stream, name, partial(_launch_now, session, program, call))
        else:
            session.run(program, call)

    def _scratch(self, blocks: int, stream: int) -> Any:
        """Returns memory from the allocator that the user has given Triton, if the kernel needs any."""
        if not (size := blocks * self._metadata.global_scratch_size):
            return None
        allocate = import_module("triton.runtime._allocation")._allocator.get()
        return allocate(size, self._metadata.global_scratch_align, stream)

    def _other_memory(self, session: Session, arguments: Mapping[str, Any]) -> list[Span]:
        """Returns the memory of the NumPy arrays that are no buffers, each under its parameter's name."""
        spans = []
        for number, (name, value) in enumerate(arguments.items()):
            for array, address in arrays_in([value] if self._types[name] != "constexpr" else []):
                if not address or session.holds(address):
                    continue
                if not is_torch_tensor(array):
                    spans.append(Span(name, *_extent(array), 8 * array.dtype.itemsize))
                elif not (array.is_cuda or array.is_pinned()):
                    raise ValueError(f"Pointer argument (at {number}) cannot be accessed from Triton (cpu tensor?)")
        return _joined(spans)


def _launch_now(session: Session, program: EmittedProgram, call: Launch, footprint: Footprint | None) -> None:
    session.launch(program, replace(call, footprint=footprint))


def _flattened(kind: Any, value: Any, layouts: Iterator[object]) -> Iterator[int | bytes]:
    """Yields the parameters of the PTX that an argument becomes. `layouts` has one for each descriptor on sm_90."""
    if isinstance(kind, tuple):
        for each, item in zip(kind, value, strict=True):
            yield from _flattened(each, item, layouts)
    elif kind.startswith("*"):
        yield value.data_ptr() if hasattr(value, "data_ptr") else value or 0
    elif kind == "bf16":
        yield np.float32(value).tobytes()[2:]  # Triton's own launcher cuts it
    elif kind in _FLOATS:
        yield np.array(float(value)).astype(resolve(_FLOATS[kind])).tobytes()
    elif re.fullmatch(r"[iu]\d+", kind):
        yield int(value)
    elif kind.startswith("tensordesc"):
        expand = import_module("triton.backends.nvidia.driver").make_tensordesc_arg
        # Its third parameter, which is new in Triton 3.8, is not used.
        parts = expand(*(value, next(layouts, None), None)[: expand.__code__.co_argcount])
        yield from (part.data_ptr() if hasattr(part, "data_ptr") else part for part in parts)
    elif kind != "constexpr":
        raise TypeError(f"a kernel has a parameter of type {kind}")


def _packed(value: int | bytes, size: int) -> bytes:
    return value if isinstance(value, bytes) else (int(value) % 256**size).to_bytes(size, "little")


def _extent(array: Any) -> tuple[int, int]:
    """Returns the address and the size of all the memory that an array is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    low, high = np.lib.array_utils.byte_bounds(array)
    return low, high - low


def _joined(spans: list[Span]) -> list[Span]:
    """The engine takes no two spans that overlap."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.address):
        if joined and span.address < joined[-1].address + joined[-1].size:
            joined[-1] = replace(joined[-1], size=max(joined[-1].size, span.address + span.size - joined[-1].address))
        else:
            joined.append(span)
    return joined
