"""The driver that Triton is given on sim. It takes a kernel's PTX text, and leaves its machine code unread."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import triton

from goldenkit.attach.triton.launcher import Launcher
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.pytorch import torch_module
from goldenkit.device.session import Session
from goldenkit.device.tensor_maps import DATA_TYPES, SWIZZLES, TensorMap
from goldenkit.sim.card import ARCHITECTURE, MOST_SHARED, MULTIPROCESSORS
from goldenkit.sim.tensor_maps import encode

_MOST_SHARED = {"sm80": 163 * 1024, "sm90": MOST_SHARED}  # of an A100 and an H100
_MOST_THREADS, _REGISTERS, _REGISTERS_EACH = 1024, 64 * 1024, 32


class SimDriver:
    """Its methods and their names are Triton's. A device is the name of an architecture, to keep their caches apart."""

    def __init__(self, session: Session) -> None:
        # Triton keeps a kernel's launcher for good, which must not keep the session's buffers.
        self.utils, self.launcher_cls = self, partial(Launcher, weakref.proxy(session))
        self._ptx = ""

    @contextmanager
    def active(self) -> Iterator[None]:
        drivers, hooks = triton.runtime.driver, triton.knobs.runtime.kernel_load_start_hook
        previous = drivers._active
        hooks.add(self._read_ptx)
        drivers.set_active(self)
        try:
            yield
        finally:
            drivers.set_active(previous)
            hooks.remove(self._read_ptx)

    def require_active(self) -> None:
        if triton.runtime.driver._active is not self:
            raise AttributeError("it does not take sim's driver")

    def _read_ptx(self, module: object, function: object, name: str, files: Mapping[str, str], key: str) -> None:
        if not (found := [path for file, path in files.items() if file.endswith(".ptx")]):
            raise UnsupportedError(f"Triton kept no PTX of {name}. Unset TRITON_STORE_BINARY_ONLY.")
        self._ptx = Path(found[0]).read_text()

    def load_binary(self, *ignored: object) -> tuple[None, str, int, int, int]:
        """Returns no module, so that Triton loads the kernel again for each session, and the PTX as its function."""
        return None, self._ptx, _REGISTERS_EACH, 0, _MOST_THREADS

    def get_current_device(self) -> str:
        device = triton.knobs.runtime.override_arch or f"sm{ARCHITECTURE}"
        if device not in _MOST_SHARED:
            raise UnsupportedError(f"the sim backend cannot be {device}. Set TRITON_OVERRIDE_ARCH to sm80 or sm90.")
        return device

    def get_current_target(self) -> Any:
        return triton.backends.compiler.GPUTarget("cuda", int(self.get_current_device()[2:]), 32)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(int(self.get_current_device()[2:]), 10)

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": _MOST_SHARED[self.get_current_device()],
            "max_num_regs": _REGISTERS,
            "multiprocessor_count": MULTIPROCESSORS,
            "warpSize": 32,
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
        return 0

    def get_active_torch_device(self) -> Any:
        return torch_module().device("cpu")
