"""A kernel's cubin for the GPU in use."""

import cupy

from goldenkit.cudasrc.nvrtc import compile_cubin
from goldenkit.cudasrc.source import KernelSource


def cubin_image(source: KernelSource) -> bytes:
    return compile_cubin(source, cupy.cuda.Device().compute_capability).image
