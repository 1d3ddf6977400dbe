"""Picks a backend without loading it, and loads it in the worker."""

import platform
import threading
from dataclasses import dataclass
from importlib.util import find_spec

from goldenkit.backends.cpu.toolchain import find_toolchain
from goldenkit.backends.cuda.gpus import find_gpus, open_context
from goldenkit.backends.interface import Backend
from goldenkit.core.errors import UnsupportedError


@dataclass(frozen=True)
class Choice:
    backend: str
    device: str
    reason: str = ""  # why `auto` did not take a GPU


def choose_backend(requested: str) -> Choice:
    reason = ""
    if requested != "cpu":
        try:
            return Choice("cuda", require_gpu())
        except UnsupportedError as error:
            if requested == "cuda":
                raise UnsupportedError(f"the cuda backend cannot run: {error}. --backend cpu needs no GPU.") from None
            reason = str(error)
    return Choice("cpu", f"{platform.machine()}, {find_toolchain().version}", reason)


def require_gpu() -> str:
    """Returns its name."""
    gpus = find_gpus()
    if not (find_spec("cupy") and find_spec("cuda") and find_spec("cuda.bindings")):
        raise UnsupportedError(
            "there is a GPU, but no CuPy or cuda-bindings; `goldenkit doctor` says how to install them"
        )
    return gpus.name


def unmet(requirement: str | None, backend: str) -> str | None:
    """Why a case that `requires` this cannot run here."""
    if requirement is None or requirement == backend:
        return None
    if not requirement.startswith("sm_"):
        return f"requires the {requirement} backend"
    # As to the compiler, sm_90a means features of that one architecture.
    exact, needed = requirement.endswith("a"), int(requirement.strip("sm_a"))
    words = f"requires a GPU of sm_{needed}" + ("" if exact else " or later")
    if backend != "cuda":
        return words
    found = find_gpus().capability
    return None if found == needed or (found > needed and not exact) else f"{words}; this one is sm_{found}"


def open_backend(name: str, *, sanitized: bool = False) -> Backend:
    if name == "cpu":
        from goldenkit.backends.cpu.backend import CpuBackend

        return CpuBackend()
    # Opening the context takes about as long as importing CuPy, and needs no interpreter.
    threading.Thread(target=open_context, daemon=True).start()
    try:
        from goldenkit.backends.cuda.backend import CudaBackend
    except ImportError as error:
        raise UnsupportedError(f"CuPy cannot be loaded: {error}. Reinstall it, or use --backend cpu.") from None
    return CudaBackend(sanitized=sanitized)
