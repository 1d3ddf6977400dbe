"""The simulated card, an H100, and the launches that it refuses."""

import math
import re

from goldenkit.backends.interface import KernelCall
from goldenkit.backends.sim.linking import RESERVED_SHARED, Image
from goldenkit.core.errors import LaunchError

ARCHITECTURE = "90"
MULTIPROCESSORS, WARPS_EACH, _BLOCKS_EACH = 132, 64, 32
_MOST_SHARED = 227 * 1024


def resident_blocks(name: str, image: Image, call: KernelCall) -> int:
    """Returns how many blocks the card holds at once, or raises LaunchError if it would refuse the launch."""
    threads, static = math.prod(call.block), image.static_shared
    if call.shared_bytes + static > _MOST_SHARED:
        raise LaunchError(
            f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({_MOST_SHARED - static} bytes)."
        )
    for kind, numbers in re.findall(r"\.(maxntid|reqntid)([\d,\s]+)", image.kernel.directives):
        bound = (*map(int, numbers.split(",")), 1, 1)[:3]
        if threads > math.prod(bound) or (kind == "reqntid" and call.block != bound):
            raise LaunchError(
                f"{name} cannot be launched with block {call.block}: its __launch_bounds__ are for "
                f"{math.prod(bound)} threads."
            )
    by_shared = (_MOST_SHARED + RESERVED_SHARED) // (call.shared_bytes + static + RESERVED_SHARED)
    most = MULTIPROCESSORS * min(_BLOCKS_EACH, WARPS_EACH // -(-threads // 32), by_shared)
    if call.cooperative and math.prod(call.grid) > most:
        raise call.too_many_blocks(name, most)
    return most
