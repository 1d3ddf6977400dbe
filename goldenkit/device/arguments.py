"""Checks a kernel's arguments against its signature and packs them."""

import math
import struct
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.compile.signature import UNTYPED, Parameter
from goldenkit.compile.source import KernelSource
from goldenkit.core.dtypes import Scalar, is_torch_tensor, label, scalar
from goldenkit.core.errors import InvalidValueError, LaunchError
from goldenkit.core.words import counted
from goldenkit.device.buffer import Buffer, address_of, element_bits
from goldenkit.device.interface import Backend
from goldenkit.device.spans import Span

# No allocation lies this low, so a smaller number in a pointer's place is a count that slipped there.
_LOWEST_ADDRESS = 1 << 32


class Stream(Struct, frozen=True):
    """What `dev.stream` gives. `ptr` is its cudaStream_t, for a field of a struct."""

    ptr: int


class _RefusedError(Exception):
    """Completes the sentence "parameter 2 of k is float*, but ..."."""


def pack_arguments(
    source: KernelSource, parameters: Sequence[Parameter], arguments: Sequence[object], backend: Backend
) -> tuple[list[bytes], list[Span]]:
    """Returns the bytes of each argument, and the spans of those that are the backend's own arrays."""
    if len(arguments) != len(parameters):
        declared = source.parameter_declarations(len(parameters)) or map(str, parameters)
        raise LaunchError(
            f"{source.name}({', '.join(declared)}) takes {counted(len(parameters), 'argument')}, "
            f"but was given {len(arguments)}."
        )
    packed: list[bytes] = []
    arrays: list[Span] = []
    for position, (parameter, value) in enumerate(zip(parameters, arguments, strict=True)):
        try:
            if parameter.kind == "stream" and not parameter.pointer:
                packed.append(struct.pack("<Q", _stream_handle(value)))
                continue
            if parameter.kind == "tensor":
                packed.append(struct.pack("<Q", _tensor_handle(value)))
                continue
            if parameter.kind in UNTYPED:
                parameter = _as_given(parameter, value)
            if not parameter.pointer:
                packed.append(_by_value(parameter, value))
                continue
            if source.functions and isinstance(value, np.ndarray) and value.flags.c_contiguous:
                address = value.ctypes.data  # of host memory, which no kernel may touch
                _check_element(parameter, f"an array of {label(value.dtype)}", value.dtype)
            elif adopted := backend.adopt(value):
                address, size, dtype = adopted
                arrays.append(Span(f"argument {position + 1}", address, size, element_bits(dtype)))
                _check_element(parameter, f"an array of {label(dtype)}", dtype)
            else:
                address = _address(parameter, value)
            packed.append(struct.pack("<Q", address))
        except (_RefusedError, InvalidValueError) as refusal:
            names = source.parameter_declarations(len(parameters))
            named = f" (`{names[position]}`)" if names else ""
            raise LaunchError(
                f"parameter {position + 1}{named} of {source.name} is {parameter}, but {refusal}"
            ) from None
    return packed, arrays


def _tensor_handle(value: Any) -> int:
    """An at::Tensor is one pointer."""
    if not is_torch_tensor(value):
        raise _RefusedError(f"it was given a {type(value).__name__}. Pass a buffer or a tensor.")
    return int(value._cdata)


def _as_given(parameter: Parameter, value: object) -> Parameter:
    """PTX gives a parameter little more than a width, so the argument decides what it is."""
    size = parameter.size
    if size == 8 and (value is None or (hasattr(value, "shape") and not isinstance(value, np.generic))):
        return Parameter(True, "void", 0, 0)
    if parameter.kind == "bits" and size > 1 and isinstance(value, float | np.floating):
        return Parameter(False, "float", size, size)
    return Parameter(False, "int" if isinstance(value, int | np.integer) and value < 0 else "uint", size, size)


def _stream_handle(value: object) -> int:
    if isinstance(value, Stream):
        return value.ptr
    if value is None or (type(value) is int and (value == 0 or value >= _LOWEST_ADDRESS)):
        return value or 0
    raise _RefusedError(f"it was given {value!r}. Pass dev.stream, or None for the default stream.")


def _address(parameter: Parameter, value: object) -> int:
    if isinstance(value, Stream) and parameter.kind == "void":
        return value.ptr
    if isinstance(value, Buffer):
        _check_element(parameter, str(value), value.dtype)
        return address_of(value)
    if value is None:
        return 0
    if isinstance(value, int | np.integer) and (value == 0 or _LOWEST_ADDRESS <= value < 1 << 64):
        return int(value)
    if hasattr(value, "shape") and not isinstance(value, np.generic):
        raise _RefusedError(
            "it was given an array that is not contiguous device memory. Make it an input, or use dev.empty."
        )
    raise _RefusedError(f"it was given {value!r}. Pass a buffer, an address or None.")


def _check_element(parameter: Parameter, what: str, dtype: np.dtype[Any]) -> None:
    if not parameter.points_at(dtype):
        raise _RefusedError(f"it was given {what}. If the cast is meant, pass buffer.view(dtype).")


def _by_value(parameter: Parameter, value: object) -> bytes:
    if isinstance(value, Buffer):
        raise _RefusedError(f"it was given the buffer {value}. Check the order of the arguments.")
    lane = parameter.lane
    if isinstance(value, np.ndarray | np.void | bytes) and (lane is None or np.asarray(value).dtype.kind in "VS"):
        raw = value if isinstance(value, bytes) else value.tobytes()
        if len(raw) == parameter.size and (lane is None or isinstance(value, bytes) or value.dtype.names):
            return raw
    if lane is None:
        size = f" of {value.nbytes} bytes" if isinstance(value, np.ndarray | np.generic) else ""
        raise _RefusedError(f"it was given a {type(value).__name__}{size}. Pass a NumPy record of that size.")
    lanes = parameter.size // parameter.lane_size
    if isinstance(value, complex | np.complexfloating) and lanes == 2:
        value = (value.real, value.imag)
    values = (
        list(value.flat) if isinstance(value, np.ndarray) else value if isinstance(value, tuple | list) else [value]
    )
    if len(values) != lanes:
        raise _RefusedError(f"it was given {counted(len(values), 'value')}.")
    return b"".join(_number(lane, item) for item in values)


def _number(target: Scalar, value: object) -> bytes:
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, np.generic) and not value.dtype.names:
        if value.dtype == target.dtype:
            return value.tobytes()
        if scalar(value.dtype).inexact and not target.inexact:
            raise _RefusedError(f"it was given the {label(value.dtype)} {value}.")
        value = float(value) if scalar(value.dtype).kind == "float" else value.item()
    if not isinstance(value, int | float):
        raise _RefusedError(f"it was given {value!r}. Pass a number.")
    if not _fits(target, value):
        raise _RefusedError(f"{value!r} does not fit in it.")
    return np.array(float(value) if target.inexact else int(value)).astype(target.dtype).tobytes()


def _fits(target: Scalar, value: float) -> bool:
    if target.kind == "bool":
        return value in (0, 1)
    if not target.inexact:
        return target.limits.min <= value <= target.limits.max and value == int(value)
    if isinstance(value, int) and value.bit_length() > 1023:
        return False
    with np.errstate(all="ignore"):
        rounded = float(np.array(float(value)).astype(target.dtype))
    if not math.isfinite(value):
        return str(rounded) == str(float(value))
    # The types without Inf or NaN clamp, so an overflow shows only as a large error.
    return math.isfinite(rounded) and abs(rounded - value) <= abs(value) / 2
