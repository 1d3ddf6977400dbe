"""What commands know about the cuda backend."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from goldenkit.core.errors import UnsupportedError
from goldenkit.core.version import installed_version
from goldenkit.cuda.arrays import load_cupy
from goldenkit.cuda.gpus import driver_release, find_gpus
from goldenkit.device.provider import Provider

if TYPE_CHECKING:
    from goldenkit.device.interface import Backend

_PACKAGES = ("cupy-cuda12x", "cupy-cuda13x", "cuda-bindings", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12")


class CudaProvider(Provider):
    name = "cuda"
    needs = ("GPU", "driver", "CuPy", "NVRTC")
    blind_spots = "a GPU shows a missing barrier or fence only by luck"
    is_gpu = True

    def device(self) -> str:
        gpus = find_gpus()
        if not (find_spec("cupy") and find_spec("cuda") and find_spec("cuda.bindings")):
            raise UnsupportedError(
                "there is a GPU, but no CuPy or cuda-bindings; `goldenkit doctor` says how to install them"
            )
        return gpus.name

    def open(self, *, sanitized: bool) -> "Backend":
        try:
            from goldenkit.cuda.backend import CudaBackend
        except ImportError as error:
            raise UnsupportedError(f"cuda-bindings cannot be loaded: {error}. Run `goldenkit doctor`.") from None
        return CudaBackend(sanitized=sanitized)

    def load_arrays(self) -> None:
        load_cupy()

    def capability(self) -> int:
        return find_gpus().capability

    def is_exclusive(self) -> bool:
        return find_gpus().exclusive

    def default_jobs(self) -> int:
        return len(find_gpus().selectors)

    def environment(self, worker: int) -> dict[str, str]:
        gpus = find_gpus().selectors
        chosen = {"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if len(gpus) > 1 else {}
        return super().environment(worker) | chosen

    def versions(self) -> dict[str, str]:
        found = {name: version for name in _PACKAGES if (version := installed_version(name))}
        return super().versions() | found | ({"driver": release} if (release := driver_release()) else {})
