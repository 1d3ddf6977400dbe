"""The simulated card, an H100, and the launches that it refuses."""

import math
import re
from functools import cached_property

from goldenkit.compile.resources import Resources, resources_of
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import LaunchError
from goldenkit.device.geometry import Dim3
from goldenkit.device.launch import Launch
from goldenkit.sim.ptx.linking import RESERVED_SHARED, Image, aligned

NAME, ARCHITECTURE = "NVIDIA H100 (simulated)", "90"
MULTIPROCESSORS, WARPS_EACH, _BLOCKS_EACH = 132, 64, 32
MOST_SHARED, USUAL_SHARED, _SHARED_STEP = 227 * 1024, 48 * 1024, 128
MEMORY_BYTES = 80 << 30
PORTABLE_CLUSTER = 8
PROCESSING_CLUSTERS = (18, 18, 16, 16, 16, 16, 16, 16)  # multiprocessors; a cluster of blocks lies within one
# A multiprocessor has four register files, and a thread gets its registers eight at a time.
_REGISTER_FILES, _REGISTERS_EACH, _REGISTER_STEP = 4, 16384, 8
_ALWAYS_FITTING = 256  # threads, even with 255 registers each


class Fit:
    """How one kernel fits on the card. Counting its registers takes a run of ptxas, so that waits until they matter."""

    def __init__(self, source: KernelSource, image: Image) -> None:
        self._source, self._image, self._name = source, image, source.name
        self.static_shared = image.static_shared

    @cached_property
    def resources(self) -> Resources:
        return resources_of(self._source, self._image.module.text, self._image.kernel.name)

    def directive(self, name: str) -> Dim3 | None:
        """Returns the numbers of one of the kernel's directives, such as maxntid."""
        found = re.search(rf"\.{name}([\d,\s]+)", self._image.kernel.directives)
        x, y, z, *_ = (*map(int, found[1].split(",")), 1, 1) if found else (0, 0, 0)
        return (x, y, z) if found else None

    @property
    def most_threads(self) -> int:
        bound = self.directive("reqntid") or self.directive("maxntid") or (1024, 1, 1)
        return min(math.prod(bound), 32 * self._warps_by_registers)

    @property
    def _warps_by_registers(self) -> int:
        return _REGISTER_FILES * (_REGISTERS_EACH // (32 * aligned(self.resources.registers, _REGISTER_STEP)))

    def blocks_on_each(self, threads: int, dynamic_shared: int, *, counting_registers: bool = True) -> int:
        """Returns how many blocks one multiprocessor holds at once."""
        shared = aligned(self.static_shared + dynamic_shared + RESERVED_SHARED, _SHARED_STEP)
        warps = min(WARPS_EACH, self._warps_by_registers) if counting_registers else WARPS_EACH
        return min(_BLOCKS_EACH, warps // -(-threads // 32), (MOST_SHARED + RESERVED_SHARED) // shared)

    def resident_blocks(self, call: Launch, *, may_wait: bool) -> int:
        """Returns how many blocks the card holds at once, or raises LaunchError if it would refuse the launch."""
        name, threads, blocks = self._name, math.prod(call.block), math.prod(call.grid)
        if self.static_shared > USUAL_SHARED:
            raise LaunchError(
                f"{name} has {self.static_shared} bytes of static shared memory, and may have {USUAL_SHARED}. "
                "Make it dynamic."
            )
        if call.shared_bytes > (most := MOST_SHARED - self.static_shared):
            raise LaunchError(f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({most} bytes).")
        required, bound = self.directive("reqntid"), self.directive("reqntid") or self.directive("maxntid")
        if bound and (threads > math.prod(bound) or required not in (None, call.block)):
            raise LaunchError(
                f"{name} cannot be launched with block {call.block}: its __launch_bounds__ are for "
                f"{math.prod(bound)} threads."
            )
        if not bound and threads > _ALWAYS_FITTING and threads > self.most_threads:
            raise LaunchError(
                f"{name} cannot be launched with block {call.block}: too many resources. With "
                f"{self.resources.registers} registers for each thread, a block can have {self.most_threads} threads. "
                f"Launch fewer, or give it __launch_bounds__({threads})."
            )
        is_tight = blocks > MULTIPROCESSORS and (call.cooperative or may_wait)
        most = MULTIPROCESSORS * self.blocks_on_each(threads, call.shared_bytes, counting_registers=is_tight)
        if call.cooperative and blocks > most:
            raise call.too_many_blocks(name, most)
        return most

    def cluster(self, call: Launch) -> Dim3:
        """Returns the size of a cluster, or raises LaunchError if the card would refuse it."""
        name, size = self._name, self.directive("reqnctapercluster") or call.cluster or (1, 1, 1)
        if call.cluster not in (None, size):
            raise LaunchError(f"{name} has __cluster_dims__ of {size}, and cannot have clusters of {call.cluster}.")
        most = min(call.limits.largest_cluster, (self.directive("maxclusterrank") or (16,))[0])
        if math.prod(size) > most or any(length % side for length, side in zip(call.grid, size, strict=True)):
            may_rise = most == PORTABLE_CLUSTER < math.prod(size)
            raise LaunchError(
                f"{name}: a cluster of {size} must divide the grid {call.grid}, and have at most {most} blocks."
                + (" cudaFuncAttributeNonPortableClusterSizeAllowed raises that to 16." if may_rise else "")
            )
        return size
