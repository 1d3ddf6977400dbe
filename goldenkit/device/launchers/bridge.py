"""Loads a launcher's library, and passes the calls that come out of it to a function. bridge.cpp is the other side."""

import _ctypes
import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias

from goldenkit.compile.signature import Parameter, read_signature
from goldenkit.core.errors import CompileError

CALL_THE_REAL_ONE = -1
_ABANDON = -(2**63)
WORDS = 12
_SIGNATURE_HEAD, _SIGNATURE_ENTRY = 28, 16  # bytes

Server: TypeAlias = Callable[[str, Sequence[int]], int]
_serving: list[tuple[Server, list[BaseException]]] = []


def _answer(name: bytes, words: Sequence[int]) -> int:
    """An exception cannot pass through C++, so it is kept until the host code has been abandoned."""
    if not _serving:
        return _ABANDON
    serve, errors = _serving[-1]
    try:
        return serve(name.decode(), words[:WORDS])
    except BaseException as error:
        errors.append(error)
        return _ABANDON


Hook = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
_hook = Hook(_answer)


@contextmanager
def _served_by(serve: Server) -> Iterator[None]:
    _serving.append((serve, errors := list[BaseException]()))
    try:
        yield
    finally:
        _serving.pop()
    if errors:
        raise errors[0]


class LoadedLibrary:
    """Each is a new copy, so its static and __device__ variables start afresh."""

    def __init__(self, image: bytes, name: str, serve: Server) -> None:
        os.putenv("GOLDENKIT_HOOK", str(ctypes.cast(_hook, ctypes.c_void_p).value))
        self._serve, self._file = serve, os.memfd_create("launcher")
        self._path = f"/proc/self/fd/{self._file}"
        os.write(self._file, image)
        try:
            with _served_by(serve):
                self._library = ctypes.CDLL(self._path)
        except OSError as error:
            cause = str(error).removeprefix(f"{self._path}: ")
            raise CompileError(
                f"{name} cannot be loaded: {cause}. Add the file or library that has it to options."
            ) from None

    def signature(self, number: int) -> tuple[Parameter, ...]:
        """Returns a function's result, and then its parameters."""
        start = ctypes.addressof(ctypes.c_char.in_dll(self._library, f"gk_signature_{number}"))
        count = ctypes.c_uint32.from_address(start + _SIGNATURE_HEAD - 4).value
        return read_signature(ctypes.string_at(start, _SIGNATURE_HEAD + count * _SIGNATURE_ENTRY))

    def call(self, number: int, places: Sequence[int]) -> None:
        """`places` are the addresses of the result and of each argument."""
        with _served_by(self._serve):
            self._library.gk_guarded(self._library[f"gk_call_{number}"], (ctypes.c_uint64 * len(places))(*places))

    def unload(self) -> None:
        with _served_by(self._serve):
            _ctypes.dlclose(self._library._handle)
        with suppress(OSError):
            ctypes.CDLL(self._path, os.RTLD_NOLOAD)
            return  # it has stayed, so its path must never be used again
        os.close(self._file)
