"""Gives PyTorch's tensors poison and guards on a real card."""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from ctypes import POINTER, c_int64, c_uint32, c_uint64
from functools import cache
from pathlib import Path
from typing import Any

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.core.cache import cached_library
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.processes import run_tool
from goldenkit.core.results import Finding
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.launch import Launch
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans

SOURCE = Path(__file__).with_name("guarded_allocator.cpp")
_FIRST_NUMBER = 2  # of a check after a launch


class _Overrun(ctypes.Structure):
    _fields_ = (*((name, c_uint64) for name in ("check", "address", "size")), ("offset", c_int64))


class _State(ctypes.Structure):
    _fields_ = (
        ("overrun", POINTER(_Overrun)),
        *((name, c_uint64) for name in ("bytes", "most_bytes", "serial")),
        ("poison", c_uint32),
    )


def attach(session: Session) -> None:
    if isinstance(library := guard_tensors(), str):
        session.notes += [f"PyTorch's own tensors have no poison or guards, since {library}"] if library else []
    else:
        session.tensors = GuardedTensors(session, library)


@cache
def guard_tensors() -> ctypes.CDLL | str:
    """Replaces PyTorch's allocator, or returns the reason why it cannot. That is empty if PyTorch has no card."""
    torch = sys.modules["torch"]
    if not hasattr(torch._C, "_cuda_customAllocator"):
        return ""
    if torch.cuda.is_initialized():
        return "it had used the card before goldenkit could choose its allocator"
    try:
        library = ctypes.CDLL(str(cached_library((repr(find_toolchain()), SOURCE.read_bytes()), "guards.so", _build)))
    except UnsupportedError as error:
        return str(error)
    library.gk_check.argtypes = (c_uint64,) * 3
    allocate, free, record_stream = (
        ctypes.cast(getattr(library, f"gk_{name}"), ctypes.c_void_p).value
        for name in ("allocate", "free", "record_stream")
    )
    allocator = torch._C._cuda_customAllocator(allocate, free)
    allocator.set_record_stream_fn(record_stream)
    torch._C._cuda_changeCurrentAllocator(allocator)
    # PyTorch keeps no statistics for an allocator that is not its own.
    state = _State.in_dll(library, "gk_state")
    torch._C._cuda_memoryStats = lambda _: memory_statistics(state.bytes, state.most_bytes)
    torch._C._cuda_resetPeakMemoryStats = lambda _: setattr(state, "most_bytes", state.bytes)
    torch._C._cuda_resetAccumulatedMemoryStats = lambda _: None
    return library


def memory_statistics(now: int, most: int) -> dict[str, Any]:
    """Returns those of torch.cuda.memory_stats that an allocator with no cache has."""
    figures = {"all": {"current": now, "peak": most, "allocated": most, "freed": most - now}}
    names = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
    return defaultdict(int, dict.fromkeys(names, figures), num_alloc_retries=0, num_ooms=0)


def _build(library: Path) -> None:
    flags = ("-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden")
    if (result := run_tool(*find_toolchain().command, *flags, SOURCE, "-ldl", "-o", library)).returncode:
        raise UnsupportedError(f"its allocator does not compile: {result.stderr[:300]}")


class GuardedTensors:
    """PyTorch's side of a session on a real card, where only a write into a guard shows."""

    fault: BaseException | None = None
    updated_in_place = True

    def __init__(self, session: Session, library: ctypes.CDLL) -> None:
        self._session, self._library, self._state = session, library, _State.in_dll(library, "gk_state")
        self._checks: list[tuple[str, str, tuple[str, ...]]] = []  # the kernel, the tensor and the details of each
        self.begin()

    def begin(self) -> None:
        self._state.poison, self._first_serial = self._session.conditions.tensor_poison, self._state.serial
        self._checks.clear()

    def check_guards(self, kernel: str, tensors: Mapping[int, str]) -> None:
        stream, details = sys.modules["torch"].cuda.current_stream().cuda_stream, self._session.circumstances()
        for address, name in tensors.items():
            self._library.gk_check(address, _FIRST_NUMBER + len(self._checks), stream)
            self._checks.append((kernel, name, details))

    def finish(self) -> None:
        self._session.made_tensors = self._state.serial != self._first_serial
        if not self._state.overrun:
            return
        self._library.gk_check_all()
        self._session.wait_for(sys.modules["torch"].cuda.synchronize)
        if not (found := self._state.overrun.contents).check:
            return
        is_known = 0 <= found.check - _FIRST_NUMBER < len(self._checks)
        kernel, name, details = self._checks[found.check - _FIRST_NUMBER] if is_known else ("a kernel", "a tensor", ())
        found.check, place = 0, Span(name, found.address, found.size).describe(found.address + found.offset)
        raise KernelFaultError(Finding(Kind.OUT_OF_BOUNDS, f"{kernel} wrote {place}", details))

    def over(self, raw: Any) -> Any:
        return raw

    def launch(self, call: Launch, make: Callable[[Launch], None]) -> None:
        make(call)

    def reachable(self, words: Iterable[int]) -> Spans:
        return Spans()

    def quietly(self) -> AbstractContextManager[object]:
        return nullcontext()

    def meet_host_code(self) -> None:
        """The card orders their work."""

    def is_kept(self, address: int, kernel: str) -> bool:
        """A card does not say who wrote what."""
        return False

    def poison(self, address: int) -> None: ...
