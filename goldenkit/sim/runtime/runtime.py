"""The runtime's calls that register and launch kernels, and those that ask about the device."""

import ctypes
import re
from functools import partial

from msgspec import Struct

from goldenkit.compile.nvrtc import find_nvrtc, status_name
from goldenkit.compile.symbols import demangled
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.device.launch import Launch
from goldenkit.device.launchers.runtime import (
    CLUSTER,
    COOPERATIVE,
    DEPENDENT,
    Configuration,
    fault,
    int_of,
    serves,
    store,
    text_at,
)
from goldenkit.device.session import Session
from goldenkit.device.spans import Spans
from goldenkit.sim import card
from goldenkit.sim.runtime.library import SimLibrary
from goldenkit.sim.runtime.streams import Footprint
from goldenkit.sim.runtime.transfers import TransferringRuntime
from goldenkit.sim.tensor_maps import ENCODE_TILED, NOT_SUPPORTED, encode_tiled

_INVALID_DEVICE = 101
_MOST_DYNAMIC_SHARED = 8  # a value of cudaFuncAttribute
_REGISTERS = 32  # for each thread; PTX does not say how many the assembler will use
_CLOSED = re.compile(r"(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)\w+")
_texts: dict[int, ctypes.Array[ctypes.c_char]] = {}


class _Registered(Struct):
    library: SimLibrary
    unit: int
    symbol: str
    most_dynamic: int | None = None  # bytes of shared memory, if host code has asked for more than is usual

    @property
    def static_shared(self) -> int:
        return self.library.optimised(self.unit, self.symbol).image.static_shared

    @property
    def allowed_dynamic(self) -> int:
        return card.USUAL_SHARED - self.static_shared if self.most_dynamic is None else self.most_dynamic


class SimRuntime(TransferringRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._units: dict[int, tuple[SimLibrary, int]] = {}  # by handle
        self._kernels: dict[int, _Registered] = {}  # by the address of the host's stub
        self._configurations: list[Configuration] = []

    def lacking(self, name: str) -> UnsupportedError:
        if closed := _CLOSED.fullmatch(name):
            cause = f"{name}, and the sim backend cannot run NVIDIA's library {closed[1]}"
        elif re.match(r"_*cu(da)?[A-Z]", name):
            cause = f"{name}, which the sim backend lacks"
        else:
            return super().lacking(name)
        return UnsupportedError(f'{self.caller} calls {cause}. Run it on a GPU; requires = "cuda" skips it here.')

    @serves("gk_unknown_attribute")
    def _unknown_attribute(self, attribute: int) -> None:
        raise self.lacking(f"cudaDeviceGetAttribute for attribute {int_of(attribute)}")

    @serves("__cudaRegisterFatBinary")
    def _register_unit(self) -> int:
        unit = sum(library is self.current for library, _ in self._units.values())
        for shared in self.current.globals[unit : unit + 1]:
            shared.reset()
        self._units[handle := next(self.handles)] = self.current, unit
        return handle

    @serves("__cudaRegisterFunction")
    def _register_kernel(self, handle: int, stub: int, symbol: int) -> None:
        self._kernels[stub] = _Registered(*self._units[handle], text_at(symbol))

    @serves("__cudaRegisterVar")
    def _register_variable(self, handle: int, stand_in: int, symbol: int) -> None:
        library, unit = self._units[handle]
        self.symbols[stand_in] = partial(library.variable, unit, text_at(symbol))

    @serves(
        *("__cudaRegisterFatBinaryEnd", "__cudaUnregisterFatBinary", "cudaGetLastError", "cudaPeekAtLastError"),
        *("cudaFuncSetCacheConfig", "cudaDeviceSetCacheConfig", "cudaDeviceSetLimit", "cudaMemAdvise"),
        *("cudaMemPrefetchAsync", "cudaProfilerStart", "cudaProfilerStop"),
    )
    def _nothing(self) -> None:
        """There is never a last error, since each has ended the case."""

    @serves("__cudaGetKernel", "cudaGetKernel")
    def _kernel_handle(self, out: int, stub: int) -> None:
        store(out, stub)

    @serves("__cudaPushCallConfiguration")
    def _push(self, xy: int, z: int, block_xy: int, block_z: int, shared_bytes: int, stream: int) -> None:
        self._configurations.append(Configuration.of_words(xy, z, block_xy, block_z, shared_bytes, stream))

    @serves("__cudaPopCallConfiguration")
    def _pop(self, grid: int, block: int, shared_bytes: int, stream: int) -> None:
        given = self._configurations.pop()
        for address, extent in ((grid, given.grid), (block, given.block)):
            (ctypes.c_uint32 * 3).from_address(address)[:] = [*extent]
        store(shared_bytes, given.shared_bytes)
        store(stream, given.stream)

    @serves("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
    def _launch_plainly(self, stub: int, a: int, b: int, c: int, d: int, places: int, shared: int, stream: int) -> None:
        attributes = {COOPERATIVE: (1, 0, 0)} if "Cooperative" in self.called else {}
        self._launch(stub, replace(Configuration.of_words(a, b, c, d, shared, stream), attributes=attributes), places)

    @serves("cudaLaunchKernelExC")
    def _launch_configured(self, configuration: int, stub: int, places: int) -> None:
        self._launch(stub, Configuration.at(configuration), places)

    def _launch(self, stub: int, given: Configuration, places: int) -> None:
        found, session = self._registered(stub), self.session
        name, parameters = demangled(found.symbol), found.library.function(found.unit, found.symbol).parameters
        self.check_launch(name, given.grid, given.block)
        if given.shared_bytes > (most := found.allowed_dynamic):
            limit = f"{name}: {given.shared_bytes} bytes of dynamic shared memory are more than its {most}"
            raise self.refusal(f"{limit}. cudaFuncSetAttribute can raise that.")
        addresses = (ctypes.c_uint64 * len(parameters)).from_address(places) if parameters else ()
        arguments = [ctypes.string_at(at, each.size) for at, each in zip(addresses, parameters, strict=True)]
        kernel = found.library.kernel(found.unit, found.symbol)
        together, dependent = (bool(given.attributes.get(each, (0,))[0]) for each in (COOPERATIVE, DEPENDENT))
        call = Launch(given.grid, given.block, given.shared_bytes, arguments, Spans(), session.conditions, {}, together)
        call = replace(call, cluster=given.attributes.get(CLUSTER), dependent=dependent)

        def run(footprint: Footprint | None) -> None:
            try:
                session.clues += kernel.launch(
                    replace(
                        call, buffers=session.spans, readings=session.readings, freed=self.freed, footprint=footprint
                    )
                )
            except LaunchError as error:
                raise self.refusal(error) from None

        self.streams.enqueue(self.known_stream(given.stream), name, run)

    def _registered(self, stub: int) -> _Registered:
        if stub not in self._kernels:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} something that is no kernel")
        return self._kernels[stub]

    @serves("cudaFuncSetAttribute")
    def _set_attribute(self, stub: int, attribute: int, value: int) -> None:
        found = self._registered(stub)
        if int_of(attribute) != _MOST_DYNAMIC_SHARED:
            return
        if not 0 <= int_of(value) <= (most := card.MOST_SHARED - found.static_shared):
            wish = f"{int_of(value)} bytes of dynamic shared memory for {demangled(found.symbol)}"
            raise fault(Kind.LAUNCH, f"{self.caller} asked for {wish}, and a block can have {most}")
        found.most_dynamic = int_of(value)

    @serves("cudaFuncGetAttributes")
    def _attributes(self, out: int, stub: int) -> None:
        found, version = self._registered(stub), int(card.ARCHITECTURE)
        most_threads = card.most_threads(found.library.function(found.unit, found.symbol))
        (ctypes.c_uint64 * 3).from_address(out)[:] = [found.static_shared, 0, 0]
        numbers = most_threads, _REGISTERS, version, version, 0, found.allowed_dynamic, -1
        (ctypes.c_int32 * len(numbers)).from_address(out + 24)[:] = [*numbers]

    @serves("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
    def _occupancy(self, out: int, stub: int, threads: int, dynamic: int) -> None:
        found = self._registered(stub)
        fits = 0 < int_of(threads) <= card.most_threads(found.library.function(found.unit, found.symbol))
        blocks = fits and card.blocks_on_each(int_of(threads), found.static_shared + dynamic)
        store(out, blocks if dynamic <= found.allowed_dynamic else 0, ctypes.c_int32)

    @serves("cuTensorMapEncodeTiled")
    def _encode_tensor_map(self, *words: int) -> int:
        if (status := encode_tiled(*words)) == NOT_SUPPORTED:
            raise self.lacking("cuTensorMapEncodeTiled with an interleave, or with that type or swizzle")
        return status

    @serves("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion")
    def _entry_point(self, name: int, out: int, a: int, b: int, c: int) -> None:
        if text_at(name) != "cuTensorMapEncodeTiled":
            raise self.lacking(text_at(name))
        store(out, ctypes.cast(ENCODE_TILED, ctypes.c_void_p).value or 0)
        if status := c if self.called.endswith("Version") else b:
            store(status, 0, ctypes.c_int32)

    @serves("cudaGetDevice")
    def _device(self, out: int) -> None:
        store(out, 0, ctypes.c_int32)

    @serves("cudaGetDeviceCount")
    def _device_count(self, out: int) -> None:
        store(out, 1, ctypes.c_int32)

    @serves("cudaSetDevice")
    def _choose_device(self, number: int) -> int:
        return _INVALID_DEVICE if int_of(number) else 0

    @serves("cudaDriverGetVersion", "cudaRuntimeGetVersion")
    def _version(self, out: int) -> None:
        (major, minor), _ = find_nvrtc()
        store(out, 1000 * major + 10 * minor, ctypes.c_int32)

    @serves("cudaDeviceGetStreamPriorityRange")
    def _priorities(self, least: int, greatest: int) -> None:
        for out in filter(None, (least, greatest)):
            store(out, 0, ctypes.c_int32)

    @serves("cudaGetErrorName", "cudaGetErrorString")
    def _error_text(self, status: int) -> int:
        text = ctypes.create_string_buffer(status_name(int_of(status)).encode())
        return ctypes.addressof(_texts.setdefault(int_of(status), text))
