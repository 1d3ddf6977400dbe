"""Turns one of Triton's launches into a call of the sim backend."""

import math
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
import triton

from goldenkit.attach.triton.pointers import arrays_in
from goldenkit.compile.emitted import EmittedSource
from goldenkit.core.dtypes import is_torch_tensor, resolve
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.geometry import checked_geometry
from goldenkit.device.launch import Launch
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans
from goldenkit.sim.kernel import EmittedProgram

_FLOATS = {"fp16": "float16", "fp32": "float32", "fp64": "float64"}
_BEFORE_ARGUMENTS = 4  # two kinds of metadata and two hooks
_SCRATCH_POINTERS = (0, 0)  # after the arguments


class Launcher:
    def __init__(self, session: Session, source: Any, metadata: Any) -> None:
        self._session, self._types, self._metadata = session, source.signature, metadata

    def __call__(self, x: int, y: int, z: int, stream: int, ptx: str, *rest: Any) -> None:
        session, metadata, name = self._session, self._metadata, self._metadata.name
        arguments = dict(zip(self._types, rest[_BEFORE_ARGUMENTS:], strict=True))
        grid, block = checked_geometry(name, (x * metadata.num_ctas, y, z), 32 * metadata.num_warps, fewest_blocks=0)
        if not math.prod(grid):
            return
        if metadata.global_scratch_size or metadata.profile_scratch_size:
            raise UnsupportedError(
                f"the sim backend cannot give {name} memory from Triton's allocator, as tl.make_tensor_descriptor "
                "needs on sm_90. Pass it a TensorDescriptor, or set TRITON_OVERRIDE_ARCH=sm80."
            )
        program = cast(EmittedProgram, session.compile(EmittedSource.of(name, ptx, Path(triton.__file__).parent)))
        layouts = iter(metadata.tensordesc_meta or ())
        values = [*_flattened((*self._types.values(),), (*arguments.values(),), layouts), *_SCRATCH_POINTERS]
        if len(values) != len(program.sizes):
            raise TypeError(f"{name} has {len(program.sizes)} parameters in its PTX, where {len(values)} were expected")
        packed, spans = [*map(_packed, values, program.sizes)], self._other_memory(arguments)
        call = Launch(grid, block, metadata.shared, packed, Spans(spans), session.conditions, {})
        cooperative, cluster = metadata.launch_cooperative_grid, (metadata.num_ctas, 1, 1)
        session.run(program, replace(call, cooperative=cooperative, cluster=cluster, dependent=metadata.launch_pdl))

    def _other_memory(self, arguments: Mapping[str, Any]) -> list[Span]:
        """Returns the memory of the arguments that are no buffers, each under its parameter's name."""
        spans = []
        for name, value in arguments.items():
            for array, address in arrays_in([value] if self._types[name] != "constexpr" else []):
                if is_torch_tensor(array) and not array.is_cpu:
                    raise LaunchError(
                        f"{self._metadata.name}: {name} is on {array.device}, and on sim, tensors are on the CPU. "
                        "Pass buffer.torch, and make other tensors on its device."
                    )
                if address and not self._session.holds(address):
                    spans.append(Span(name, *_extent(array), 8 * array.dtype.itemsize))
        return _joined(spans)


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
    if is_torch_tensor(array):
        return array.untyped_storage().data_ptr(), array.untyped_storage().nbytes()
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
