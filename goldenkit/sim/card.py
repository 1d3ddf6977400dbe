"""The simulated card, an H100, and the launches that it refuses."""

import math
import re

from goldenkit.core.errors import LaunchError
from goldenkit.device.geometry import Dim3
from goldenkit.device.launch import Launch
from goldenkit.sim.ptx.linking import RESERVED_SHARED, Image
from goldenkit.sim.ptx.parser import Function

ARCHITECTURE = "90"
MULTIPROCESSORS, WARPS_EACH, _BLOCKS_EACH = 132, 64, 32
_LARGEST_CLUSTER = 16
MOST_SHARED, USUAL_SHARED = 227 * 1024, 48 * 1024


def resident_blocks(name: str, image: Image, call: Launch) -> int:
    """Returns how many blocks the card holds at once, or raises LaunchError if it would refuse the launch."""
    threads, static = math.prod(call.block), image.static_shared
    if call.shared_bytes + static > MOST_SHARED:
        raise LaunchError(
            f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({MOST_SHARED - static} bytes)."
        )
    for kind, bound in _bounds(image.kernel):
        if threads > math.prod(bound) or (kind == "reqntid" and call.block != bound):
            raise LaunchError(
                f"{name} cannot be launched with block {call.block}: its __launch_bounds__ are for "
                f"{math.prod(bound)} threads."
            )
    most = MULTIPROCESSORS * blocks_on_each(threads, call.shared_bytes + static)
    if call.cooperative and math.prod(call.grid) > most:
        raise call.too_many_blocks(name, most)
    return most


def cluster_of(name: str, kernel: Function, call: Launch) -> Dim3:
    """Returns the size of a cluster, or raises LaunchError if the card would refuse it."""
    found = re.search(r"\.reqnctapercluster([\d,\s]+)", kernel.directives)
    x, y, z, *_ = (*map(int, found[1].split(",")), 1, 1) if found else call.cluster or (1, 1, 1)
    if call.cluster not in (None, (x, y, z)):
        raise LaunchError(f"{name} has __cluster_dims__ of {(x, y, z)}, and cannot have clusters of {call.cluster}.")
    if x * y * z > _LARGEST_CLUSTER or any(length % size for length, size in zip(call.grid, (x, y, z), strict=True)):
        raise LaunchError(
            f"{name}: a cluster of {(x, y, z)} must divide the grid {call.grid}, and have at most 16 blocks."
        )
    return x, y, z


def blocks_on_each(threads: int, shared_bytes: int) -> int:
    by_shared = (MOST_SHARED + RESERVED_SHARED) // (shared_bytes + RESERVED_SHARED)
    return min(_BLOCKS_EACH, WARPS_EACH // -(-threads // 32), by_shared)


def most_threads(kernel: Function) -> int:
    return min((math.prod(bound) for _, bound in _bounds(kernel)), default=1024)


def _bounds(kernel: Function) -> list[tuple[str, tuple[int, ...]]]:
    found = re.findall(r"\.(maxntid|reqntid)([\d,\s]+)", kernel.directives)
    return [(kind, (*map(int, numbers.split(",")), 1, 1)[:3]) for kind, numbers in found]
