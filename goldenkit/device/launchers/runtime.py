"""What every backend does about a launcher's calls: it guards its memory, checks its launches, and words its end."""

import ctypes
import inspect
import re
import signal
import struct
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from msgspec import Struct, field

from goldenkit.compile.symbols import demangled
from goldenkit.core.errors import REFUSED, LaunchError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.words import counted
from goldenkit.device.buffer import Allocation
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.geometry import Dim3, checked_geometry
from goldenkit.device.host import HostMapping
from goldenkit.device.interface import Library
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans

SUCCESS, OUT_OF_MEMORY = 0, 2
_LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
PER_THREAD_SUFFIXES = ("_ptsz", "_ptds")
_ALIGNMENT, _PITCH = 256, 512
_LARGEST_ALLOCATION = 1 << 37
_MOST_RETIRED = 256

_kept: dict[bytes, ctypes.Array[ctypes.c_char]] = {}
_Method = TypeVar("_Method", bound=Callable[..., int | None])


def serves(*names: str) -> Callable[[_Method], _Method]:
    """Marks a method as the answer to those calls. It gets their arguments as words, and None stands for success."""

    def mark(method: _Method) -> _Method:
        vars(method)["serves"] = names
        return method

    return mark


def fault(kind: Kind, message: str, subject: str = "") -> KernelFaultError:
    return KernelFaultError(Finding(kind, message, subject=subject))


class Host:
    """The process whose code calls the runtime. This class is for the case that it is the runtime's own."""

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(address, size)

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def text(self, address: int) -> str:
        return ctypes.string_at(address).decode(errors="replace")

    def call(self, function: int, *words: int) -> None:
        ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(words))(function)(*words)

    def keep(self, data: bytes) -> int:
        """Returns the address of a copy that is never freed."""
        return ctypes.addressof(_kept.setdefault(data, ctypes.create_string_buffer(data)))

    def tensor_map_encoder(self, own: int) -> int:
        """Returns the address at which host code can call that function of this process."""
        return own

    def share(self, mapping: HostMapping) -> None:
        """Lets host code use that memory, at the same address."""

    def unshare(self, mapping: HostMapping) -> None: ...

    def load(self, address: int, layout: str) -> tuple[Any, ...]:
        """Reads values in a layout of the `struct` module, with C's alignment."""
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def store(self, address: int, layout: str, *values: object) -> None:
        self.write(address, struct.pack(layout, *values))


def int_of(word: int) -> int:
    """The upper half of a word that carries an int may hold anything."""
    return ctypes.c_int32(word).value


def dim3_of(low: int, high: int) -> Dim3:
    return low % 2**32, low >> 32, high % 2**32


class Runtime:
    """There is one for each launch of a case that calls a host function."""

    stream: int  # the handle of dev.stream
    _methods: ClassVar[dict[str, str]]

    def __init__(self, session: Session) -> None:
        self.session, self.caller = session, "the launcher"
        self.library: Library | None = None  # the one that is being loaded or called
        self.host = Host()
        self.called = ""  # the latest call that it served
        self.heap: dict[int, Allocation] = {}  # by address
        self.freed = Spans()
        self._retired: list[Allocation] = []  # the latest are kept, so that no later one gets their addresses
        self._allocations = self._default_stream = self.last_error = 0

    def __init_subclass__(cls) -> None:
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        cls._methods = {call: name for name, member in members for call in getattr(member, "serves", ())}

    def serve(self, name: str, words: Sequence[int]) -> int:
        name, suffix = re.subn(f"({'|'.join(PER_THREAD_SUFFIXES)})$", "", name)
        self._default_stream = PER_THREAD_STREAM if suffix else 0
        if name not in self._methods:
            raise self.lacking(name)
        method = getattr(self, self._methods[name])
        self.called = name
        takes_all = method.__code__.co_flags & inspect.CO_VARARGS
        return method(*(words if takes_all else words[: method.__code__.co_argcount - 1])) or SUCCESS

    def stream_meant(self, handle: int) -> int:
        """Returns 0 for the default stream, unless the call was compiled to have one for each thread."""
        return 0 if handle == _LEGACY_STREAM else handle or self._default_stream

    def lacking(self, name: str) -> UnsupportedError:
        others = [demangled(each) for each in (self.library.missing if self.library else ()) if each != name]
        return UnsupportedError(
            f"{self.caller} calls {demangled(name)}, which nothing defines. Add its source file or library to options."
            + (f" It may also need: {', '.join(others)}." if others else "")
        )

    def call(self, function: Callable[[], None], *, on_stream: bool) -> None:
        """Calls a host function, and waits for its work. With `on_stream`, it was given dev.stream."""
        raise NotImplementedError

    def settle(self) -> None:
        """Waits for all work, before a kernel is launched by other means."""

    def abandon(self) -> None:
        """Drops the work that has yet to run."""

    def note_leaks(self) -> None:
        if self.heap:
            size = counted(sum(each.span.size for each in self.heap.values()), "byte")
            self.session.notes.append(f"host code did not free {counted(len(self.heap), 'allocation')}, of {size}")

    def allocate(self, out: int, size: int) -> int:
        if size > _LARGEST_ALLOCATION:
            return OUT_OF_MEMORY
        allocation = self.new_block(size) if size else None
        self.host.store(out, "Q", allocation.span.address if allocation else 0)
        return SUCCESS

    def new_block(self, size: int) -> Allocation:
        self._allocations += 1
        name, dtype = f"{self.called}'s block {self._allocations}", np.dtype(np.int8)
        self.session.scratch_buffers += 1
        conditions = self.session.conditions
        poison = conditions.scratch_byte(dtype) if self.session.has_buffers else conditions.tensor_poison
        allocation = self.session.allocate(name, dtype, (size,), poison, alignment=_ALIGNMENT, poison_unit=4)
        self.heap[allocation.span.address] = allocation
        return allocation

    def pitched_size(self, pitch_out: int, width: int, height: int) -> int:
        self.host.store(pitch_out, "Q", pitch := -(-width // _PITCH) * _PITCH)
        return pitch * height

    def release(self, address: int) -> bool:
        """Frees a block of the heap. Returns False for memory that it knows nothing of."""
        if allocation := self.heap.pop(address, None):
            if not self.session.conditions.dry_run and (overrun := allocation.overrun(self.session.backend.comparer)):
                raise KernelFaultError(overrun)
            self.session.allocations.remove(allocation)
            self.session.spans = self.session.spans.without(allocation.span)
            self.freed += Spans([allocation.span])
            self._retired.append(allocation)
            allocation.mapping.retire()
            if len(self._retired) > _MOST_RETIRED:
                self.freed = self.freed.without(self._retired.pop(0).span)
        elif span := self.span_at(address):
            again = "a second time" if self.is_freed(span) else "which is no allocation of its own"
            raise fault(Kind.CRASH, f"{self.caller} freed {span.element(address)}, {again}")
        return bool(allocation) or not address

    def span_at(self, address: int) -> Span | None:
        return (self.session.spans + self.freed).near(address)

    def is_freed(self, span: Span) -> bool:
        return self.freed.near(span.address) is span

    def check_launch(self, kernel: str, grid: Dim3, block: Dim3) -> None:
        try:
            checked_geometry(kernel, grid, block, fewest_blocks=1)
        except LaunchError as error:
            raise self.refusal(error) from None
        self.session.blocks.add(block)

    def refusal(self, error: Exception | str) -> KernelFaultError:
        return fault(Kind.LAUNCH, f"{self.caller} made a launch that fails: {error}")

    @serves("exited")
    def _exited(self, status: int) -> None:
        raise fault(Kind.CRASH, f"{self.caller} called exit({int_of(status)})")

    @serves("threw")
    def _threw(self, message: int) -> None:
        raise fault(Kind.CRASH, f"{self.caller} threw an exception: {self.host.text(message)}", REFUSED)

    @serves("failed_assert")
    def _failed_assert(self, condition: int, file: int, line: int) -> None:
        raise fault(
            Kind.CRASH,
            f"{self.caller} failed assert({self.host.text(condition)}), at {shown(self.host.text(file))}:{line}",
            REFUSED,
        )

    @serves("crashed")
    def _crashed(self, number: int, address: int) -> None:
        if number == signal.SIGSEGV and (span := self.span_at(address)):
            deed = "after it was freed" if self.is_freed(span) else "which is device memory. Copy it with cudaMemcpy"
            raise fault(Kind.CRASH, f"the host code of {self.caller} touched {span.element(address)}, {deed}")
        raise fault(Kind.CRASH, f"the host code of {self.caller} crashed: {signal.strsignal(number)}")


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
    def at(cls, address: int, host: Host) -> "Configuration":
        """Reads a cudaLaunchConfig_t."""
        x, y, z, *block, shared_bytes, stream, first, count = _CONFIG.unpack(host.read(address, _CONFIG.size))
        entries = _ATTRIBUTE.iter_unpack(host.read(first, count * _ATTRIBUTE.size)) if count else ()
        return cls((x, y, z), tuple(block), shared_bytes, stream, {key: tuple(value) for key, *value in entries})


def status_name(status: int) -> str:
    """Returns the name of a cudaError_t."""
    from cuda.bindings.runtime import cudaError_t

    return next((str(each.name) for each in cudaError_t if each == status), f"error {status}")
