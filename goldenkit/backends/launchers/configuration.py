"""Reads a launch's configuration, in each of the ways that the CUDA runtime takes one."""

import ctypes
import struct

from msgspec import Struct, field

from goldenkit.backends.interface import Dim3
from goldenkit.backends.launchers.runtime import dim3_of

COOPERATIVE, CLUSTER, DEPENDENT = 2, 4, 6  # values of cudaLaunchAttributeID
_CONFIG, _ATTRIBUTE = struct.Struct("<6IQQQI"), struct.Struct("<I4x3I52x")


class Configuration(Struct, frozen=True):
    grid: Dim3
    block: Dim3
    shared_bytes: int
    stream: int
    attributes: dict[int, Dim3] = field(default_factory=dict)  # the first three numbers of each

    @classmethod
    def of_words(cls, *words: int) -> "Configuration":
        return cls(dim3_of(*words[:2]), dim3_of(*words[2:4]), words[4], words[5])

    @classmethod
    def at(cls, address: int) -> "Configuration":
        """Reads a cudaLaunchConfig_t."""
        x, y, z, *block, shared_bytes, stream, first, count = _CONFIG.unpack(ctypes.string_at(address, _CONFIG.size))
        entries = _ATTRIBUTE.iter_unpack(ctypes.string_at(first, count * _ATTRIBUTE.size)) if count else ()
        return cls((x, y, z), tuple(block), shared_bytes, stream, {key: tuple(value) for key, *value in entries})
