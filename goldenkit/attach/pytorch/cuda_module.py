"""Has `torch.cuda` answer as it does with an H100. PyTorch's own Python stays, over our answers to its C calls."""

import ctypes
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import torch

from goldenkit.attach import current
from goldenkit.attach.pytorch.guarded import memory_statistics
from goldenkit.attach.pytorch.library import Device
from goldenkit.compile.nvrtc import find_nvrtc
from goldenkit.sim import card

_CUDA = 1  # as a DeviceType
_PROPERTIES = SimpleNamespace(
    name=card.NAME,
    gcnArchName=card.NAME,
    major=9,
    minor=0,
    multi_processor_count=card.MULTIPROCESSORS,
    total_memory=card.MEMORY_BYTES,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=32 * card.WARPS_EACH,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=card.USUAL_SHARED,
    shared_memory_per_block_optin=card.MOST_SHARED,
    shared_memory_per_multiprocessor=card.MOST_SHARED + 1024,
    L2_cache_size=50 << 20,
    clock_rate=1_980_000,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    uuid=UUID(int=0),
    **dict.fromkeys(("is_integrated", "is_multi_gpu_board", "pci_bus_id", "pci_device_id", "pci_domain_id"), 0),
)


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: Any = None, priority: int = 0, **identity: int) -> "Stream":
        made: Stream = super().__new__(cls, **identity) if identity else super().__new__(cls, _card(device))
        made.priority = priority
        return made

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.cuda_stream)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -5

    def wait_event(self, event: Any) -> None:
        event.wait(self)

    def record_event(self, event: Any = None) -> Any:
        (event := event or Event()).record(self)
        return event


class ExternalStream(Stream):
    def __new__(cls, stream_ptr: int, device: Any = None) -> Any:
        return super().__new__(cls, stream_id=stream_ptr, device_index=0, device_type=_CUDA)


class Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, enable_timing: bool = False, *ignored: bool, **also_ignored: bool) -> Any:
        return super().__new__(cls, "cuda", enable_timing=enable_timing)

    def record(self, stream: Any = None) -> None:
        super().record(stream)
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """The base class refuses an event of a subclass."""
        return 1e3 * (end_event._recorded - self._recorded)


def _card(device: Any) -> Any:
    return torch.device("cuda", torch.cuda._get_device_index(device, optional=True))


def _choose_device(index: int | None) -> int:
    if index and index > 0:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return 0 if index == 0 else -1


def _distinct(function: Callable[..., object]) -> Callable[..., object]:
    """torch.compile tells PyTorch's functions apart by their identity."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def install(device: Device) -> None:
    cuda, state, library = torch.cuda, device.state, device.library
    had_a_card, cuda_version = cuda.is_available(), torch.version.cuda

    def nothing(*_: object) -> None:
        """There is no cache to empty, and no time that could pass on the card."""

    def reset_peak(_: int) -> None:
        state.most_bytes = state.bytes

    answers: dict[str, Callable[..., object]] = {
        "getDeviceCount": lambda: 1,
        "getDevice": lambda: 0,
        **dict.fromkeys(("setDevice", "exchangeDevice", "maybeExchangeDevice"), _choose_device),
        "getArchFlags": lambda: "sm_90",
        "getCompiledVersion": lambda: 1000 * int(torch.version.cuda.partition(".")[0]),
        "getCurrentRawStream": lambda _: library.gk_current_stream(),
        "getCurrentStream": lambda _: (library.gk_current_stream(), 0, _CUDA),
        "getDefaultStream": lambda _: (0, 0, _CUDA),
        "getStreamFromExternal": lambda handle, _: (handle, 0, _CUDA),
        "setStream": lambda **identity: torch.accelerator.set_stream(torch.Stream(**identity)),
        "synchronize": torch.accelerator.synchronize,
        "isCurrentStreamCapturing": lambda: bool(state.is_capturing),
        "cudaCachingAllocator_is_enabled": lambda: True,
        "hasPrimaryContext": lambda _: True,
        "getAllocatorBackend": lambda: "native",
        "memoryStats": lambda _: memory_statistics(state.bytes, state.most_bytes),
        "resetPeakMemoryStats": reset_peak,
        "get_sync_debug_mode": lambda: 0,
        **dict.fromkeys(("init", "emptyCache", "resetAccumulatedMemoryStats", "ipc_collect", "sleep"), nothing),
        **dict.fromkeys(("setMemoryFraction", "set_sync_debug_mode", "clearCublasWorkspaces"), nothing),
    }
    for name, answer in answers.items():
        setattr(torch._C, f"_cuda_{name}", _distinct(answer))
    torch._C._has_cuda, torch._C._host_emptyCache = True, nothing
    torch.version.cuda = cuda_version or "{}.{}".format(*find_nvrtc()[0])
    torch._C._dynamo.guards._empty_strided_cuda = lambda size, stride, dtype: torch.empty_strided(
        size, stride, dtype=dtype, device="cuda"
    )
    torch.backends.cudnn.version = lambda: 91000
    torch.backends.cudnn.is_acceptable = lambda _: False

    library.gk_make_default((generator := torch.Generator("cuda"))._cdata)
    generator.manual_seed(torch.initial_seed())
    cuda._initialized, cuda.default_generators = True, (generator,)
    cuda._is_in_bad_fork = lambda: False
    # A suite's reference must not depend on the backend that runs beside it.
    cuda.is_available = lambda: bool(current.session()) or had_a_card
    # Other modules have imported device_count by its name, and on a build for CUDA that asks the real driver.
    cuda._device_count_nvml, cuda._cached_device_count = lambda: 1, 1
    cuda._get_device_properties = lambda _: _PROPERTIES
    cuda._exchange_device, cuda._maybe_exchange_device = _distinct(_choose_device), _distinct(_choose_device)
    cuda.graphs._cuda_isCurrentStreamCapturing = answers["isCurrentStreamCapturing"]
    cuda.nvtx._nvtx = SimpleNamespace(
        **dict.fromkeys(("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA"), nothing)
    )
    cuda._cudart = SimpleNamespace(
        cudaMemGetInfo=lambda _: (card.MEMORY_BYTES - state.bytes, card.MEMORY_BYTES),
        cudaProfilerStart=lambda: 0,
        cudaProfilerStop=lambda: 0,
        cudaError=SimpleNamespace(success=0),
    )
    for kind in (Stream, ExternalStream, Event):
        kind.__module__ = "torch.cuda.streams"
        for module in (cuda, cuda.streams):
            setattr(module, kind.__name__, kind)
