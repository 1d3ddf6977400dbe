"""Keeps what has been read and decoded for a worker's later cases, since that can take longer than a launch."""

from functools import lru_cache

from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.linking import Globals
from goldenkit.backends.sim.ptx import Module
from goldenkit.cudasrc.source import KernelSource

module_of = lru_cache(maxsize=32)(Module)


@lru_cache(maxsize=64)
def executable(
    source: KernelSource, files_digest: str, module: Module, symbol: str, sharing: Globals | Executable | None
) -> Executable:
    """With nothing to share, the kernel gets variables of its own."""
    return Executable(source, module, symbol, sharing or Globals(module))
