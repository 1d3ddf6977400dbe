"""The runtime's calls that launch kernels, and those that set or ask what a launch may take."""

import math
import re
from functools import lru_cache

from goldenkit.compile.source import KernelSource
from goldenkit.compile.symbols import demangled
from goldenkit.core.errors import LaunchError
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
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
)
from goldenkit.device.session import Session
from goldenkit.device.spans import Spans
from goldenkit.sim import card
from goldenkit.sim.runtime.registry import (
    CARVEOUT,
    LARGE_CLUSTERS,
    MOST_DYNAMIC_SHARED,
    NEEDS_CLUSTER,
    POLICY,
    Registered,
    RegisteringRuntime,
)
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.streams import Action

# Values of cudaLimit.
_STACK, _PRINTF, _HEAP, _PENDING_LAUNCHES, _L2_GRANULARITY, _PERSISTING_L2 = 0, 1, 2, 4, 5, 6
_LARGEST_STACK = 512 << 10
# Those of a launch that change nothing but its speed: its window in L2, its policies, its priority and its carveout.
_HINTS = (0, 1, 3, 5, 8, 9, 10, 11, 14)


class LaunchingRuntime(RegisteringRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._configurations: list[Configuration] = []
        self._limits = {
            _STACK: 1024,
            _PRINTF: 8 << 20,
            _HEAP: 8 << 20,
            _PENDING_LAUNCHES: 2048,
            _L2_GRANULARITY: 64,
            _PERSISTING_L2: 0,
        }
        self._has_heap = False  # which the first kernel that uses malloc() makes, for good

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
        found, session = self.registered(stub), self.session
        name, parameters = demangled(found.symbol), found.build.image.kernel.parameters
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
        kernel = found.kernel(session)
        self._has_heap |= found.build.uses_heap
        together, dependent = (bool(given.attributes.get(each, (0,))[0]) for each in (COOPERATIVE, DEPENDENT))
        largest_cluster = 16 if found.attributes.get(LARGE_CLUSTERS) else card.PORTABLE_CLUSTER
        limits = Limits(self._limits[_STACK], self._limits[_HEAP], largest_cluster)
        call = Launch(given.grid, given.block, given.shared_bytes, arguments, Spans(), session.conditions, {}, together)
        call = replace(call, cluster=cluster, dependent=dependent, limits=limits, name=name)
        call = replace(call, argument_names=_argument_names(found.build.lines.source, len(parameters)))

        def run(footprint: Footprint | None) -> None:
            try:
                session.launch(kernel, replace(call, freed=self.freed, footprint=footprint))
            except LaunchError as error:
                raise self.refusal(error) from None
            self.note_writes(name)

        return name, run

    @serves("cudaFuncSetAttribute")
    def _set_attribute(self, stub: int, attribute: int, value: int) -> int:
        found, attribute, value = self.registered(stub), int_of(attribute), int_of(value)
        if attribute == MOST_DYNAMIC_SHARED and not 0 <= value <= (most := card.MOST_SHARED - found.fit.static_shared):
            wish = f"{value} bytes of dynamic shared memory for {demangled(found.symbol)}"
            raise fault(Kind.LAUNCH, f"{self.caller} asked for {wish}, and a block can have {most}")
        is_known = MOST_DYNAMIC_SHARED <= attribute <= POLICY and attribute != NEEDS_CLUSTER
        if not is_known or (attribute == CARVEOUT and not -1 <= value <= 100):
            return Status.INVALID_VALUE
        found.attributes[attribute] = value
        return SUCCESS

    @serves("cudaFuncGetAttributes")
    def _attributes(self, out: int, stub: int) -> None:
        found = self.registered(stub)
        fit, given = found.fit, found.attributes
        sizes = found.fit.static_shared, 0, fit.resources.stack_frames.get(found.symbol, 0)
        versions = found.file.unit.ptx_version, int(card.ARCHITECTURE)
        numbers = (
            fit.most_threads,
            fit.resources.registers,
            *versions,
            0,
            found.allowed_dynamic,
            given.get(CARVEOUT, -1),
        )
        cluster = 0, *(fit.directive("reqnctapercluster") or found.cluster or (0, 0, 0))
        self.host.store(out, "3Q13i", *sizes, *numbers, *cluster, given.get(POLICY, 0), given.get(LARGE_CLUSTERS, 0))

    @serves("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
    def _occupancy(self, out: int, stub: int, threads: int, dynamic: int) -> int:
        if int_of(threads) <= 0:
            return Status.INVALID_VALUE
        self.host.store(out, "i", self._blocks_on_each(self.registered(stub), int_of(threads), dynamic))
        return SUCCESS

    @serves("cudaOccupancyMaxActiveClusters")
    def _cluster_occupancy(self, out: int, stub: int, configuration: int) -> None:
        found, given = self.registered(stub), Configuration.at(configuration, self.host)
        size = math.prod(
            given.attributes.get(CLUSTER) or found.fit.directive("reqnctapercluster") or found.cluster or (1,)
        )
        each = self._blocks_on_each(found, math.prod(given.block), given.shared_bytes)
        self.host.store(out, "i", sum(each * group // size for group in card.PROCESSING_CLUSTERS))

    @staticmethod
    def _blocks_on_each(found: Registered, threads: int, dynamic: int) -> int:
        fits = threads <= found.fit.most_threads and dynamic <= found.allowed_dynamic
        return found.fit.blocks_on_each(threads, dynamic) if fits else 0


@lru_cache(maxsize=256)
def _argument_names(source: KernelSource, count: int) -> tuple[str, ...]:
    declared = source.parameter_declarations(count) or ()
    return tuple(re.findall(r"\w+", re.sub(r"[=\[].*", "", each) or "?")[-1] for each in declared)
