"""The whole of sim's runtime. This last part answers questions about the device, and refuses what no part answers."""

import ctypes
import re

from goldenkit.compile.nvrtc import find_nvrtc
from goldenkit.core.errors import LackingError, UnsupportedError
from goldenkit.device.launchers.runtime import SUCCESS, int_of, serves, status_name
from goldenkit.device.session import Session
from goldenkit.sim.runtime.graphs import GraphingRuntime
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.tensor_maps import ENCODE_TILED, NOT_SUPPORTED, encode_tiled

_CLOSED = re.compile(r"(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)\w+")


class SimRuntime(GraphingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._flags = self._failed_with = 0
        self._failure, self._texts = "", dict[str, int]()

    def lacking(self, name: str) -> UnsupportedError:
        if closed := _CLOSED.fullmatch(name):
            cause = f"{name}, and the sim backend cannot run NVIDIA's library {closed[1]}"
        elif re.match(r"cu[A-Z]", name):
            cause = f"{name}, and the sim backend has no driver API"
        elif re.match(r"_*cuda[A-Z]", name):
            cause = f"{name}, which the sim backend lacks"
        else:
            return super().lacking(name)
        return LackingError(f"{self.caller} calls {cause}. Run it on a GPU{self.session.how_to_skip}.")

    def fail(self, error: BaseException, words: str) -> int:
        """Returns the status for a call that cannot be abandoned. As on a card, the work that waits is lost."""
        self.abandon()
        status = Status.NOT_SUPPORTED if isinstance(error, UnsupportedError) else Status.LAUNCH_FAILURE
        self.last_error, self._failed_with, self._failure = status, status, words
        return status

    @serves("gk_unknown_attribute")
    def _unknown_attribute(self, attribute: int) -> None:
        raise self.lacking(f"cudaDeviceGetAttribute for attribute {int_of(attribute)}")

    @serves("gk_closed")
    def _closed(self, name: int) -> None:
        raise self.lacking(self.host.text(name))

    @serves(
        *("cudaFuncSetCacheConfig", "cudaDeviceSetCacheConfig", "cudaProfilerStart", "cudaProfilerStop"),
        *("cudaCtxResetPersistingL2Cache", "cudaStreamSetAttribute", "cudaDeviceGraphMemTrim"),
    )
    def _nothing(self) -> None:
        """These change nothing but speed."""

    @serves("cuTensorMapEncodeTiled")
    def _encode_tensor_map(self, *words: int) -> int:
        if (status := encode_tiled(self.host, *words)) == NOT_SUPPORTED:
            raise self.lacking("cuTensorMapEncodeTiled with an interleave, or with that type or swizzle")
        return status

    @serves("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion")
    def _entry_point(self, name: int, out: int, a: int, b: int, c: int) -> None:
        if self.host.text(name) != "cuTensorMapEncodeTiled":
            raise self.lacking(self.host.text(name))
        self.host.store(out, "Q", self.host.tensor_map_encoder(ctypes.cast(ENCODE_TILED, ctypes.c_void_p).value or 0))
        if status := c if self.called.endswith("Version") else b:
            self.host.store(status, "i", 0)

    @serves("cudaGetDevice")
    def _device(self, out: int) -> None:
        self.host.store(out, "i", 0)

    @serves("cudaGetDeviceCount")
    def _device_count(self, out: int) -> None:
        self.host.store(out, "i", 1)

    @serves("cudaSetDevice", "cudaInitDevice")
    def _choose_device(self, number: int) -> int:
        return Status.INVALID_DEVICE if int_of(number) else SUCCESS

    @serves("cudaDriverGetVersion", "cudaRuntimeGetVersion")
    def _version(self, out: int) -> None:
        (major, minor), _ = find_nvrtc()
        self.host.store(out, "i", 1000 * major + 10 * minor)

    @serves("cudaSetDeviceFlags")
    def _set_flags(self, flags: int) -> None:
        self._flags = int_of(flags)

    @serves("cudaGetDeviceFlags")
    def _get_flags(self, out: int) -> None:
        self.host.store(out, "I", self._flags)

    @serves("cudaGetErrorName", "cudaGetErrorString")
    def _error_text(self, status: int) -> int:
        is_ours = int_of(status) == self._failed_with and self.called == "cudaGetErrorString"
        text = self._failure if is_ours else status_name(int_of(status))
        if text not in self._texts:
            self._texts[text] = self.host.keep(text.encode(errors="replace") + b"\0")
        return self._texts[text]

    @serves("cudaDeviceCanAccessPeer")
    def _has_peer(self, out: int, device: int, peer: int) -> int:
        self.host.store(out, "i", 0)
        return Status.INVALID_DEVICE if int_of(device) or int_of(peer) else SUCCESS
