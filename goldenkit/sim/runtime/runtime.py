"""The runtime's calls that register and launch kernels, and those that ask about the device."""

import ctypes
import math
import re
from functools import partial
from typing import cast

from msgspec import Struct, field

from goldenkit.compile.nvrtc import find_nvrtc
from goldenkit.compile.symbols import demangled
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.device.geometry import Dim3
from goldenkit.device.launch import Footprint, Launch, Limits
from goldenkit.device.launchers.runtime import (
    CLUSTER,
    COOPERATIVE,
    DEPENDENT,
    SUCCESS,
    Configuration,
    fault,
    int_of,
    serves,
    status_name,
)
from goldenkit.device.session import Session
from goldenkit.device.spans import Spans
from goldenkit.sim import card
from goldenkit.sim.runtime.library import SimLibrary
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.streams import Action
from goldenkit.sim.runtime.transfers import TransferringRuntime
from goldenkit.sim.tensor_maps import ENCODE_TILED, NOT_SUPPORTED, encode_tiled

# Values of cudaFuncAttribute and of cudaLimit.
_MOST_DYNAMIC_SHARED, _CARVEOUT, _NEEDS_CLUSTER, _CLUSTER_X, _CLUSTER_Y, _CLUSTER_Z, _LARGE_CLUSTERS, _POLICY = range(
    8, 16
)
_STACK, _PRINTF, _HEAP, _PENDING_LAUNCHES, _L2_GRANULARITY, _PERSISTING_L2 = 0, 1, 2, 4, 5, 6
_LARGEST_STACK = 512 << 10
# Those of a launch that change nothing but its speed: its window in L2, its policies, its priority and its carveout.
_HINTS = (0, 1, 3, 5, 8, 9, 10, 11, 14)
_CLOSED = re.compile(r"(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)\w+")
_texts: dict[int, ctypes.Array[ctypes.c_char]] = {}


class _Registered(Struct):
    library: SimLibrary
    unit: int
    symbol: str
    attributes: dict[int, int] = field(default_factory=dict)  # those that host code has set

    @property
    def static_shared(self) -> int:
        return self.fit.static_shared

    @property
    def fit(self) -> card.Fit:
        return self.library.optimised(self.unit, self.symbol).fit

    @property
    def allowed_dynamic(self) -> int:
        return self.attributes.get(_MOST_DYNAMIC_SHARED, card.USUAL_SHARED - self.static_shared)

    @property
    def cluster(self) -> Dim3 | None:
        x, y, z = (self.attributes.get(axis, 0) for axis in (_CLUSTER_X, _CLUSTER_Y, _CLUSTER_Z))
        return (x, y, z) if x or y or z else None


class SimRuntime(TransferringRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._units: dict[int, tuple[SimLibrary, int]] = {}  # by handle
        self._kernels: dict[int, _Registered] = {}  # by the address of the host's stub
        self._configurations: list[Configuration] = []
        self._limits = {
            _STACK: 1024,
            _PRINTF: 8 << 20,
            _HEAP: 8 << 20,
            _PENDING_LAUNCHES: 2048,
            _L2_GRANULARITY: 64,
            _PERSISTING_L2: 0,
        }
        self._flags = 0
        self._has_heap = False  # which the first kernel that uses malloc() makes, for good

    @property
    def current(self) -> SimLibrary:
        return cast(SimLibrary, self.library)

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
        self._kernels[stub] = _Registered(*self._units[handle], self.host.text(symbol))

    @serves("__cudaRegisterVar")
    def _register_variable(self, handle: int, stand_in: int, symbol: int) -> None:
        library, unit = self._units[handle]
        self.symbols[stand_in] = partial(library.variable, unit, self.host.text(symbol))

    @serves(
        *("__cudaRegisterFatBinaryEnd", "__cudaUnregisterFatBinary", "cudaFuncSetCacheConfig"),
        *("cudaDeviceSetCacheConfig", "cudaProfilerStart", "cudaProfilerStop", "cudaCtxResetPersistingL2Cache"),
    )
    def _nothing(self) -> None:
        """These change nothing but speed, or need no answer."""

    @serves("cudaDeviceSetLimit")
    def _set_limit(self, limit: int, value: int) -> int:
        if int_of(limit) not in self._limits:
            return Status.UNSUPPORTED_LIMIT
        if (int_of(limit) == _STACK and value > _LARGEST_STACK) or (int_of(limit) == _HEAP and self._has_heap):
            return Status.INVALID_VALUE
        self._limits[int_of(limit)] = value
        return SUCCESS

    @serves("cudaDeviceGetLimit")
    def _limit(self, out: int, limit: int) -> int:
        if int_of(limit) not in self._limits:
            return Status.UNSUPPORTED_LIMIT
        self.host.store(out, "Q", self._limits[int_of(limit)])
        return SUCCESS

    @serves("__cudaGetKernel", "cudaGetKernel")
    def _kernel_handle(self, out: int, stub: int) -> None:
        self.host.store(out, "Q", stub)

    @serves("__cudaPushCallConfiguration")
    def _push(self, xy: int, z: int, block_xy: int, block_z: int, shared_bytes: int, stream: int) -> None:
        self._configurations.append(Configuration.of_words(xy, z, block_xy, block_z, shared_bytes, stream))

    @serves("__cudaPopCallConfiguration")
    def _pop(self, grid: int, block: int, shared_bytes: int, stream: int) -> None:
        given = self._configurations.pop()
        for address, extent in ((grid, given.grid), (block, given.block)):
            self.host.store(address, "3I", *extent)
        self.host.store(shared_bytes, "Q", given.shared_bytes)
        self.host.store(stream, "Q", given.stream)

    @serves("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
    def _launch_plainly(self, stub: int, a: int, b: int, c: int, d: int, places: int, shared: int, stream: int) -> None:
        attributes = {COOPERATIVE: (1, 0, 0)} if "Cooperative" in self.called else {}
        self._launch(stub, replace(Configuration.of_words(a, b, c, d, shared, stream), attributes=attributes), places)

    @serves("cudaLaunchKernelExC")
    def _launch_configured(self, configuration: int, stub: int, places: int) -> None:
        self._launch(stub, Configuration.at(configuration, self.host), places)

    def _launch(self, stub: int, given: Configuration, places: int) -> None:
        self.enqueue(given.stream, *self.launching(stub, given, places))

    def launching(self, stub: int, given: Configuration, places: int) -> tuple[str, Action]:
        """Checks a launch and takes its arguments. Returns the kernel's name, and what makes the launch."""
        found, session = self._registered(stub), self.session
        name, parameters = demangled(found.symbol), found.library.function(found.unit, found.symbol).parameters
        self.check_launch(name, given.grid, given.block)
        if unknown := given.attributes.keys() - {COOPERATIVE, CLUSTER, DEPENDENT, *_HINTS}:
            raise self.lacking(f"cudaLaunchKernelEx with attribute {min(unknown)}")
        if given.shared_bytes > (most := found.allowed_dynamic):
            limit = f"{name}: {given.shared_bytes} bytes of dynamic shared memory are more than its {most}"
            raise self.refusal(f"{limit}. cudaFuncSetAttribute can raise that.")
        cluster = given.attributes.get(CLUSTER) or found.cluster
        if cluster and (0 in cluster or found.cluster not in (None, cluster)):
            raise self.refusal(
                f"{name}: its attributes ask for clusters of {found.cluster}, and it was given {cluster}."
            )
        addresses = self.host.load(places, f"{len(parameters)}Q") if parameters else ()
        arguments = [self.host.read(at, each.size) for at, each in zip(addresses, parameters, strict=True)]
        kernel = found.library.kernel(found.unit, found.symbol)
        self._has_heap |= found.library.optimised(found.unit, found.symbol).uses_heap
        together, dependent = (bool(given.attributes.get(each, (0,))[0]) for each in (COOPERATIVE, DEPENDENT))
        largest_cluster = 16 if found.attributes.get(_LARGE_CLUSTERS) else card.PORTABLE_CLUSTER
        limits = Limits(self._limits[_STACK], self._limits[_HEAP], largest_cluster)
        call = Launch(given.grid, given.block, given.shared_bytes, arguments, Spans(), session.conditions, {}, together)
        call = replace(call, cluster=cluster, dependent=dependent, limits=limits)

        def run(footprint: Footprint | None) -> None:
            try:
                session.launch(kernel, replace(call, freed=self.freed, footprint=footprint))
            except LaunchError as error:
                raise self.refusal(error) from None

        return name, run

    def _registered(self, stub: int) -> _Registered:
        if stub not in self._kernels:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} something that is no kernel")
        return self._kernels[stub]

    @serves("cudaFuncSetAttribute")
    def _set_attribute(self, stub: int, attribute: int, value: int) -> int:
        found, attribute, value = self._registered(stub), int_of(attribute), int_of(value)
        if attribute == _MOST_DYNAMIC_SHARED and not 0 <= value <= (most := card.MOST_SHARED - found.static_shared):
            wish = f"{value} bytes of dynamic shared memory for {demangled(found.symbol)}"
            raise fault(Kind.LAUNCH, f"{self.caller} asked for {wish}, and a block can have {most}")
        is_known = _MOST_DYNAMIC_SHARED <= attribute <= _POLICY and attribute != _NEEDS_CLUSTER
        if not is_known or (attribute == _CARVEOUT and not -1 <= value <= 100):
            return Status.INVALID_VALUE
        found.attributes[attribute] = value
        return SUCCESS

    @serves("cudaFuncGetAttributes")
    def _attributes(self, out: int, stub: int) -> None:
        found = self._registered(stub)
        fit, given = found.fit, found.attributes
        sizes = found.static_shared, 0, fit.resources.stack_frames.get(found.symbol, 0)
        versions = found.library.ptx_version(found.unit), int(card.ARCHITECTURE)
        numbers = (
            fit.most_threads,
            fit.resources.registers,
            *versions,
            0,
            found.allowed_dynamic,
            given.get(_CARVEOUT, -1),
        )
        cluster = 0, *(fit.directive("reqnctapercluster") or found.cluster or (0, 0, 0))
        self.host.store(out, "3Q13i", *sizes, *numbers, *cluster, given.get(_POLICY, 0), given.get(_LARGE_CLUSTERS, 0))

    @serves("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
    def _occupancy(self, out: int, stub: int, threads: int, dynamic: int) -> int:
        if int_of(threads) <= 0:
            return Status.INVALID_VALUE
        self.host.store(out, "i", self._blocks_on_each(self._registered(stub), int_of(threads), dynamic))
        return SUCCESS

    @serves("cudaOccupancyMaxActiveClusters")
    def _cluster_occupancy(self, out: int, stub: int, configuration: int) -> None:
        found, given = self._registered(stub), Configuration.at(configuration, self.host)
        size = math.prod(
            given.attributes.get(CLUSTER) or found.fit.directive("reqnctapercluster") or found.cluster or (1,)
        )
        each = self._blocks_on_each(found, math.prod(given.block), given.shared_bytes)
        self.host.store(out, "i", sum(each * group // size for group in card.PROCESSING_CLUSTERS))

    @staticmethod
    def _blocks_on_each(found: _Registered, threads: int, dynamic: int) -> int:
        fits = threads <= found.fit.most_threads and dynamic <= found.allowed_dynamic
        return found.fit.blocks_on_each(threads, dynamic) if fits else 0

    @serves("cuTensorMapEncodeTiled")
    def _encode_tensor_map(self, *words: int) -> int:
        if (status := encode_tiled(self.host, *words)) == NOT_SUPPORTED:
            raise self.lacking("cuTensorMapEncodeTiled with an interleave, or with that type or swizzle")
        return status

    @serves("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion")
    def _entry_point(self, name: int, out: int, a: int, b: int, c: int) -> None:
        if self.host.text(name) != "cuTensorMapEncodeTiled":
            raise self.lacking(self.host.text(name))
        self.host.store(out, "Q", ctypes.cast(ENCODE_TILED, ctypes.c_void_p).value or 0)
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
        text = ctypes.create_string_buffer(status_name(int_of(status)).encode())
        return ctypes.addressof(_texts.setdefault(int_of(status), text))
