"""The cuda backend's side of the interface."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver

from goldenkit.compile.elf import loaded_sections
from goldenkit.compile.source import KernelSource
from goldenkit.core.dtypes import DType, is_torch_tensor, resolve
from goldenkit.core.pytorch import torch_address
from goldenkit.core.results import Finding
from goldenkit.cuda.arrays import is_cupy_array
from goldenkit.cuda.comparer import CudaComparer
from goldenkit.cuda.driver import ILLEGAL_ADDRESS, checked, encode_tensor_map, primary_context, synchronize
from goldenkit.cuda.function import cubin_for_this_gpu
from goldenkit.cuda.memory import WIDEST_GUARD, DeviceMapping, ExactMapping, GuardedMapping
from goldenkit.cuda.program import CudaProgram, SharedPoisoner
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import Conditions
from goldenkit.device.interface import Library
from goldenkit.device.launch import Program
from goldenkit.device.tensor_maps import TensorMap

if TYPE_CHECKING:
    from goldenkit.device.launchers.runtime import Runtime
    from goldenkit.device.session import Session


class CudaBackend:
    """It imports what host functions need only when a case calls one."""

    name = "cuda"
    reorders = False
    notes: tuple[str, ...] = ()

    def __init__(self, *, sanitized: bool) -> None:
        self._sanitized = sanitized
        self._mapped: dict[str, None] = {}
        self._locating = False
        self._freed_suspect = ""
        self._suspect: tuple[str, bool, bool] | None = None  # buffer, the guard after it?, leave that readable?
        context = primary_context(0)
        checked(driver.cuCtxSetCurrent(context))
        self._poisoner = None if sanitized else SharedPoisoner()
        # A sanitizer should spend its time on the user's kernels.
        self.comparer = None if sanitized else CudaComparer()

    def map(self, name: str, size: int) -> DeviceMapping:
        if self._sanitized:
            return ExactMapping(size)
        mapping = GuardedMapping(size)
        if mapping.guard < WIDEST_GUARD:
            self.notes = (f"addresses are scarce, so an overrun by more than {mapping.guard >> 20} MiB may go unseen",)
        if self._locating:
            self._mapped[name] = None
            mapping.stays_usable = name != self._freed_suspect
            for after in (True, False):
                if self._suspect != (name, after, False):
                    mapping.open_guard(after=after, writable=self._suspect != (name, after, True))
        return mapping

    def compile(self, source: KernelSource) -> Program | Library:
        if not source.functions:
            return CudaProgram(source, self._poisoner)
        from goldenkit.cuda.launchers import CudaLibrary

        return CudaLibrary(source)

    def runtime(self, session: "Session") -> "Runtime":
        from goldenkit.cuda.launchers import CudaRuntime

        return CudaRuntime(session, self._poisoner)

    def encode(self, tensor_map: TensorMap) -> bytes:
        return encode_tensor_map(tensor_map)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        if not source.functions:
            return list(loaded_sections(cubin_for_this_gpu(source).image))
        from goldenkit.cuda.launchers import build

        return list(loaded_sections(build(source).image))

    def adopt(self, array: Any) -> tuple[int, int, DType] | None:
        if is_cupy_array(array):
            return (array.data.ptr, array.nbytes, array.dtype) if array.flags.c_contiguous else None
        if is_torch_tensor(array) and (address := torch_address(array)) is not None:
            return address, array.nbytes, resolve(array.dtype)
        return None

    def begin(self, conditions: Conditions) -> None:
        if self._poisoner:
            self._poisoner.enqueue(conditions.shared_byte)
        synchronize("a kernel")

    def finish(self) -> None:
        synchronize("a kernel")

    def locate(self, relaunch: Callable[[], object]) -> Finding | None:
        """A GPU does not say which address faulted, and its first fault ends the process's use of it.

        So every guard is opened, and then one at a time is made read-only and then closed, until the fault returns.
        """
        self._locating = True
        try:
            relaunch()
            for name in list(self._mapped):
                self._freed_suspect = name
                relaunch()
            self._freed_suspect = ""
            for name in list(self._mapped):
                for self._suspect in ((name, after, readable) for after in (True, False) for readable in (True, False)):
                    relaunch()
        except KernelFaultError as fault:
            if not fault.reworded:
                return None
            deed = f"{ILLEGAL_ADDRESS} that is near no buffer: a null or wild pointer, or an overrun of shared memory"
            if self._suspect:
                name, after, readable = self._suspect
                deed = f"{'wrote' if readable else 'read'} {'past the end' if after else 'before the start'} of {name}"
            elif self._freed_suspect:
                deed = f"used {self._freed_suspect} after it was freed"
            return fault.reworded(f"{deed}. --sanitize or --backend sim gives the source line.")
        return None
