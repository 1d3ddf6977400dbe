"""What `dev.function` returns, and the libraries behind the functions of one launch."""

import ctypes
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Protocol, cast

import numpy as np
from msgspec import Struct

from goldenkit.compile.signature import Parameter
from goldenkit.compile.source import KernelSource
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.device.arguments import Stream, pack_arguments
from goldenkit.device.buffer import Buffer
from goldenkit.device.interface import Library
from goldenkit.device.launchers.bridge import LoadedLibrary
from goldenkit.device.launchers.runtime import Runtime, fault, status_name
from goldenkit.device.session import Session, StartOverError

_ALIGNMENT = 256  # of any argument
# The functions of a file that were asked for in one launch, by the first of them.
_asked_together: dict[KernelSource, tuple[str, ...]] = {}


class RunsHostCode(Protocol):
    """The part of a backend that `dev.function` needs."""

    def runtime(self, session: Session) -> Runtime:
        """Returns what answers the calls to CUDA that host functions make in that session."""


class _File(Struct):
    first: KernelSource
    library: Library
    loaded: LoadedLibrary | None = None


class Launchers:
    def __init__(self, session: Session) -> None:
        self._session, self._files = session, dict[KernelSource, _File]()
        self.runtime = cast(RunsHostCode, session.backend).runtime(session)

    def function(self, source: KernelSource) -> "Function":
        key = replace(source, name="", functions=())
        file = self._files.get(key)
        first = file.first if file else source
        names = _asked_together.get(first, first.functions)
        if not file or source.name not in names:
            names = tuple(dict.fromkeys((*names, source.name)))
            library = cast(Library, self._session.compile(replace(source, name=names[-1], functions=names)))
            _asked_together[first] = names
            if file and file.loaded:
                raise StartOverError
            self._files[key] = _File(first, library)
        return Function(self, source, key, names.index(source.name))

    def call(self, source: KernelSource, key: KernelSource, number: int, arguments: tuple[object, ...]) -> object:
        file, runtime, session = self._files[key], self.runtime, self._session
        runtime.caller, runtime.library, session.ran_host_code = source.name, file.library, True
        if file.library.uses_pytorch:
            import_module("torch")
            if session.tensors:
                session.tensors.meet_host_code()
        loaded = file.loaded = file.loaded or LoadedLibrary(file.library.image, source.name, runtime.serve)
        result, *parameters = loaded.signature(number)
        kinds = (*(each.kind for each in parameters), *[""] * len(arguments))
        arguments = tuple(
            each.torch if kind == "tensor" and isinstance(each, Buffer) else each
            for each, kind in zip(arguments, kinds, strict=False)
        )
        packed, _ = pack_arguments(source, parameters, arguments, session.backend)
        places = [_aligned(data) for data in (bytes(8 if result.pointer else result.size), *packed)]
        on_stream = any(isinstance(argument, Stream) for argument in arguments)
        runtime.call(partial(loaded.call, number, [place.ctypes.data for place in places]), on_stream=on_stream)
        for parameter, argument, place in zip(parameters, arguments, places[1:], strict=True):
            if parameter.reference and isinstance(argument, np.ndarray) and argument.flags.writeable:
                argument[...] = place.view(parameter.lane.dtype if parameter.lane else argument.dtype).reshape(
                    argument.shape
                )
        return _returned(source.name, result, places[0].tobytes())

    def settle(self) -> None:
        self.runtime.settle()

    def begin(self) -> None:
        self.runtime.last_error = 0
        self.runtime.abandon()

    def close(self) -> None:
        self.unload()
        self.runtime.note_leaks()

    def unload(self) -> None:
        with ExitStack() as stack:
            for file in self._files.values():
                if loaded := file.loaded:
                    file.loaded = None
                    stack.callback(loaded.unload)


def launchers_of(session: Session) -> Launchers:
    if not session.host_code:
        session.host_code = Launchers(session)
    return cast(Launchers, session.host_code)


class Function:
    def __init__(self, launchers: Launchers, source: KernelSource, key: KernelSource, number: int) -> None:
        self._call = partial(launchers.call, source, key, number)

    def __call__(self, *arguments: object) -> object:
        """Calls the function, waits for its work, and returns its result. A struct comes back as bytes."""
        return self._call(arguments)


def _aligned(data: bytes) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
    room = np.zeros(len(data) + _ALIGNMENT, np.uint8)
    place = room[-room.ctypes.data % _ALIGNMENT :][: len(data)]
    ctypes.memmove(place.ctypes.data, data, len(data))
    return place


def _returned(name: str, result: Parameter, data: bytes) -> object:
    if result.kind == "tensor":
        as_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
        return import_module("torch")._C._wrap_tensor_impl(as_capsule(int.from_bytes(data, "little"), None, None))
    if result.pointer or result.kind in ("status", "stream"):
        number = int.from_bytes(data, "little")
        if number and result.kind == "status":
            raise fault(Kind.LAUNCH, f"{name} returned {status_name(number)}")
        return number
    if result.lane is None:
        return data or None
    values = np.frombuffer(data, result.lane.dtype).tolist()
    return values[0] if len(values) == 1 else tuple(values)
