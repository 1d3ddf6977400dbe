"""The simulated card, an H100, and the launches that it refuses."""

import math
import re

from goldenkit.backends.interface import KernelCall
from goldenkit.backends.sim.linking import RESERVED_SHARED, Image
from goldenkit.backends.sim.ptx import Function
from goldenkit.core.errors import LaunchError

ARCHITECTURE = "90"
MULTIPROCESSORS, WARPS_EACH, _BLOCKS_EACH = 132, 64, 32
MOST_SHARED, USUAL_SHARED = 227 * 1024, 48 * 1024


def resident_blocks(name: str, image: Image, call: KernelCall) -> int:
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


def blocks_on_each(threads: int, shared_bytes: int) -> int:
    by_shared = (MOST_SHARED + RESERVED_SHARED) // (shared_bytes + RESERVED_SHARED)
    return min(_BLOCKS_EACH, WARPS_EACH // -(-threads // 32), by_shared)


def most_threads(kernel: Function) -> int:
    return min((math.prod(bound) for _, bound in _bounds(kernel)), default=1024)


def _bounds(kernel: Function) -> list[tuple[str, tuple[int, ...]]]:
    found = re.findall(r"\.(maxntid|reqntid)([\d,\s]+)", kernel.directives)
    return [(kind, (*map(int, numbers.split(",")), 1, 1)[:3]) for kind, numbers in found]
