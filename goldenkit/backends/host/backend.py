"""Gives kernels host memory, and finds the buffer that a wild address came from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from goldenkit.backends.conditions import Conditions
from goldenkit.backends.host.memory import HostMapping
from goldenkit.backends.interface import FAR_AWAY, KernelFaultError
from goldenkit.backends.user_arrays import torch_address
from goldenkit.core.dtypes import DType, is_torch_tensor, resolve
from goldenkit.core.results import Finding


class HostBackend:
    reorders = True
    comparer = None
    notes: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._shifting, self._maps = False, 0

    def map(self, name: str, size: int) -> HostMapping:
        self._maps += 1
        return HostMapping(size, self._maps * self._shifting)

    def adopt(self, array: Any) -> tuple[int, int, DType] | None:
        if isinstance(array, np.ndarray) and array.flags.c_contiguous:
            return array.ctypes.data, array.nbytes, array.dtype
        if is_torch_tensor(array) and (address := torch_address(array, "cpu")) is not None:
            return address, array.nbytes, resolve(array.dtype)
        return None

    def begin(self, conditions: Conditions) -> None:
        """Does nothing, since shared memory is poisoned as each block starts."""

    def finish(self) -> None:
        """Kernels have ended when their call returns."""

    def locate(self, relaunch: Callable[[], object]) -> Finding | None:
        """Moves each buffer by a different amount. The address moves with the buffer that it was computed from."""
        faults = []
        self._shifting = True
        for _ in range(2):
            try:
                relaunch()
            except KernelFaultError as fault:
                faults.append(fault)
        self._shifting = False
        if len(faults) < 2:
            return None
        first, second = faults
        owners = [
            before
            for before, after in zip(first.buffers, second.buffers, strict=False)
            if first.address - before.address == second.address - after.address
        ]
        if len(owners) != 1:
            return None
        signed = owners[0].address + (first.address - owners[0].address + 2**63) % 2**64 - 2**63
        return replace(first.finding, message=first.finding.message.replace(FAR_AWAY, owners[0].describe(signed)))
