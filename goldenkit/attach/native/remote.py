"""The memory and the functions of a program in another process. client.cpp answers these requests."""

import os
import socket
import struct
from enum import IntEnum

import numpy as np

from goldenkit.core.errors import UnsupportedError
from goldenkit.device.host import HostMapping
from goldenkit.device.launchers.runtime import Host


class _Request(IntEnum):
    READ, WRITE, TEXT, CALL, SHARE, UNSHARE, KEEP, ENTRY_POINT = range(8)


class ProgramEndedError(BaseException):
    """The program has gone, as by a signal, and so there is nobody to answer."""


def receive(channel: socket.socket, size: int) -> bytes:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (count := channel.recv_into(rest)):
            raise ProgramEndedError
        rest = rest[count:]
    return bytes(data)


class RemoteHost(Host):
    def __init__(self, channel: socket.socket, shared_memory: int) -> None:
        self._channel, self._shared_memory, self._shared_bytes = channel, shared_memory, 0

    def _ask(self, request: _Request, *words: int, data: bytes = b"") -> int:
        try:
            self._channel.sendall(struct.pack("5Q", request, *words, *[0] * (4 - len(words))))
            self._channel.sendall(data)
            return int.from_bytes(receive(self._channel, 8), "little")
        except ConnectionError:
            raise ProgramEndedError from None

    def read(self, address: int, size: int) -> bytes:
        self._ask(_Request.READ, address, size)
        return receive(self._channel, size)

    def write(self, address: int, data: bytes) -> None:
        self._ask(_Request.WRITE, address, len(data), data=data)

    def text(self, address: int) -> str:
        return receive(self._channel, self._ask(_Request.TEXT, address)).decode(errors="replace")

    def call(self, function: int, *words: int) -> None:
        self._ask(_Request.CALL, function, *words)

    def keep(self, data: bytes) -> int:
        return self._ask(_Request.KEEP, 0, len(data), data=data)

    def tensor_map_encoder(self, own: int) -> int:
        return self._ask(_Request.ENTRY_POINT)

    def share(self, mapping: HostMapping) -> None:
        content, offset = np.asarray(mapping).copy(), self._shared_bytes
        self._shared_bytes += mapping.size
        os.ftruncate(self._shared_memory, self._shared_bytes)
        mapping.back_with(self._shared_memory, offset)
        mapping.write(0, content)
        if self._ask(_Request.SHARE, mapping.address, mapping.size, offset) != mapping.address:
            raise UnsupportedError("the program has mapped the addresses that sim keeps for pinned memory.")

    def unshare(self, mapping: HostMapping) -> None:
        self._ask(_Request.UNSHARE, mapping.address, mapping.size)
