"""The driver that Triton is given on sim. It takes a kernel's PTX text, and leaves its machine code unread."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import triton

from goldenkit.attach import current
from goldenkit.attach.imports import after_import
from goldenkit.attach.triton.launcher import Launcher
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.pytorch import torch_module
from goldenkit.device.tensor_maps import DATA_TYPES, SWIZZLES, TensorMap
from goldenkit.sim.card import ARCHITECTURE, MOST_SHARED, MULTIPROCESSORS
from goldenkit.sim.tensor_maps import encode

_MOST_SHARED = {"sm80": 163 * 1024, "sm90": MOST_SHARED}  # of an A100 and an H100
_INDUCTORS_BENCHMARKS = "torch._inductor.runtime.benchmarking"
_MOST_THREADS, _REGISTERS, _REGISTERS_EACH = 1024, 64 * 1024, 32


class SimDriver:
    """Its methods and their names are Triton's."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = self, Launcher
        self._ptx = ""

    def activate(self) -> None:
        triton.knobs.runtime.kernel_load_start_hook.add(self._read_ptx)
        triton.runtime.driver.set_active(self)
        # torch.compile replaces a driver of any other class.
        triton.backends.backends["nvidia"].driver.register(SimDriver)
        triton.testing.do_bench = triton.testing.do_bench_cudagraph = time_once
        after_import(_INDUCTORS_BENCHMARKS, _time_once_in_inductor)

    def require_active(self) -> None:
        if triton.runtime.driver._active is not self:
            raise AttributeError("it does not take sim's driver")

    def _read_ptx(self, module: object, function: object, name: str, files: Mapping[str, str], key: str) -> None:
        if not (found := [path for file, path in files.items() if file.endswith(".ptx")]):
            raise UnsupportedError(f"Triton kept no PTX of {name}. Unset TRITON_STORE_BINARY_ONLY.")
        self._ptx = Path(found[0]).read_text()

    def load_binary(self, *ignored: object) -> tuple[int, str, int, int, int]:
        """Returns the PTX in place of a function's handle."""
        return 0, self._ptx, _REGISTERS_EACH, 0, _MOST_THREADS

    def unload_module(self, module: int) -> None: ...

    def get_current_device(self) -> int | str:
        """Triton keeps its kernels by device, so another architecture goes by another name than PyTorch's 0."""
        return 0 if _architecture() == f"sm{ARCHITECTURE}" else _architecture()

    def set_current_device(self, device: object) -> None: ...

    def get_current_target(self) -> Any:
        return triton.backends.compiler.GPUTarget("cuda", int(_architecture()[2:]), 32)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(int(_architecture()[2:]), 10)

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": _MOST_SHARED[_architecture()],
            "max_num_regs": _REGISTERS,
            "multiprocessor_count": MULTIPROCESSORS,
            "warpSize": 32,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }

    def fill_tma_descriptor_tiled(self, address: int, swizzle: int, size: int, data_type: int, *layout: Any) -> bytes:
        """Returns a tensor map. Triton has the outer axis first, and counts strides in elements."""
        if data_type >= len(DATA_TYPES):
            raise UnsupportedError("the sim backend has no descriptors that round to tf32. Run this case on a GPU.")
        box, shape, strides = (list(lengths)[::-1] for lengths in layout[:3])
        apart, steps = [size * stride for stride in strides[1:]], [1] * len(box)
        made = TensorMap(data_type, address, shape, apart, box, steps, SWIZZLES[swizzle], bool(layout[3]))
        if made.flaw:
            raise LaunchError(f"there can be no TensorDescriptor of shape {layout[1]}: {made.flaw}.")
        return encode(made)

    fill_tma_descriptor = fill_tma_descriptor_tiled  # its name in Triton 3.6

    def get_current_stream(self, device: object = None) -> int:
        raw_stream = getattr(sys.modules.get("torch._C"), "_cuda_getCurrentRawStream", None)
        return int(raw_stream(0)) if raw_stream and (session := current.session()) and session.tensors else 0

    def get_active_torch_device(self) -> Any:
        return torch_module().device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch_module().cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return time_once


def time_once(function: Callable[[], object], *_: object, quantiles: Sequence[float] = (), **options: object) -> Any:
    """Stands in for a benchmark, whose times would mean nothing here."""
    started = time.perf_counter()
    function()
    milliseconds = 1e3 * (time.perf_counter() - started)
    count = len(quantiles or ())
    return [milliseconds] * max(count, 1) if count > 1 or options.get("return_mode") == "all" else milliseconds


def _time_once_in_inductor() -> None:
    benchmarker = type(sys.modules[_INDUCTORS_BENCHMARKS].benchmarker)
    benchmarker.benchmark_gpu = lambda _, function, *rest, **options: time_once(function, **options)


def _architecture() -> str:
    name = triton.knobs.runtime.override_arch or f"sm{ARCHITECTURE}"
    if name not in _MOST_SHARED:
        raise UnsupportedError(f"the sim backend cannot be {name}. Set TRITON_OVERRIDE_ARCH to sm80 or sm90.")
    return name
