"""What this machine has of each part that a backend needs, and how to get what it lacks."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.nvcc import find_nvcc
from goldenkit.core.cache import entries_folder
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.words import listed
from goldenkit.cuda.gpus import Gpus, driver_release, find_gpus

_OLDEST_CUDA = 12
_PIP = (sys.executable, "-m", "pip")
_DRIVER = "NVIDIA driver 525 or later"


class Check(Struct, frozen=True):
    subject: str
    text: str
    ok: bool = True
    fix: str = ""  # empty when the text gives it, or another check's fix comes first


def check_machine() -> list[Check]:
    gpus: Gpus | None = None
    try:
        gpus = find_gpus()
        gpu = Check("GPU", f"{len(gpus.selectors)} × {gpus.name}, sm_{gpus.capability}")
    except UnsupportedError as error:
        gpu = _no_gpu(error)
    return [gpu, _driver(gpus), _cupy(gpus), _nvrtc(gpus), _nvcc(gpus), _compiler(), _cache()]


def _no_gpu(error: UnsupportedError) -> Check:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and "answers" in str(error):
        return Check("GPU", f"{error}, with CUDA_VISIBLE_DEVICES={visible!r}", False, "unset CUDA_VISIBLE_DEVICES")
    fix = f"if there is one, install {_DRIVER} and see that nvidia-smi lists it. Start a container with --gpus all."
    return Check("GPU", str(error), False, fix)


def _driver(gpus: Gpus | None) -> Check:
    release = driver_release()
    if gpus is None:
        return Check("driver", f"{release}, with no usable GPU" if release else "none answers", False)
    text = f"{release or 'installed'}, for CUDA up to {gpus.cuda[0]}.{gpus.cuda[1]}"
    if gpus.cuda[0] < _OLDEST_CUDA:
        return Check("driver", f"{text}; goldenkit needs CUDA {_OLDEST_CUDA}", False, f"install {_DRIVER}.")
    return Check("driver", text)


def _cupy(gpus: Gpus | None) -> Check:
    """Checks CuPy by its packages' names, since only a worker imports it."""
    packages = {name: metadata.version(name) for name in metadata.packages_distributions().get("cupy", ())}
    if not find_spec("cupy"):
        return Check("CuPy", "not installed", False, _installing(gpus))
    text = listed(f"{name} {version}" for name, version in sorted(packages.items())) if packages else "installed"
    built_for = max((int(match[1]) for name in packages if (match := re.search(r"cuda(\d\d)", name))), default=0)
    if len(packages) > 1:
        return Check("CuPy", f"{text} overwrite each other", False, _installing(gpus, *sorted(packages)))
    if gpus and not _suits(built_for, gpus):
        return Check("CuPy", f"{text} is too new for this GPU or its driver", False, _installing(gpus, *packages))
    return Check("CuPy", text)


def _nvrtc(gpus: Gpus | None) -> Check:
    try:
        from goldenkit.compile.nvrtc import find_nvrtc, include_folders

        (major, minor), path = find_nvrtc()
        include_folders()
    except ImportError:
        return Check("NVRTC", "cuda-bindings, which loads it, is not installed", False, _compilers_fix(gpus))
    except GoldenkitError as error:
        return Check("NVRTC", str(error).partition(" `goldenkit doctor`")[0], False, _compilers_fix(gpus))
    if gpus and not _suits(major, gpus):
        return Check("NVRTC", f"{major}.{minor} is too new for this GPU or its driver", False, _compilers_fix(gpus))
    return Check("NVRTC", f"{major}.{minor}, {path}")


def _nvcc(gpus: Gpus | None) -> Check:
    cuda = int((gpus.extra if gpus else "cuda13").removeprefix("cuda"))
    with suppress(ImportError, GoldenkitError):
        from goldenkit.compile.nvrtc import find_nvrtc

        (cuda, _), _ = find_nvrtc()
    try:
        nvcc = find_nvcc(cuda)
    except UnsupportedError as error:
        # The wheels of CUDA 12 hold no nvcc.
        fix = _compilers_fix(gpus) if cuda > _OLDEST_CUDA else f"install the CUDA {cuda} toolkit, and set CUDA_HOME."
        return Check("nvcc", f"{error}, so files that NVRTC refuses lose their host code", False, fix)
    if not (os.environ.get("NVCC_CCBIN") or shutil.which("gcc")):
        return Check("nvcc", f"{nvcc.version}, but the gcc that it needs is not on PATH", False, "install g++.")
    return Check("nvcc", f"{nvcc.version}, {nvcc.path}")


def _suits(cuda: int, gpus: Gpus) -> bool:
    return cuda <= int(gpus.extra.removeprefix("cuda"))


def _compiler() -> Check:
    try:
        toolchain = find_toolchain()
    except UnsupportedError as error:
        return Check("compiler", str(error), False)
    return Check("compiler", f"{toolchain.version}, {shlex.join(toolchain.command)}")


def _cache() -> Check:
    try:
        return Check("cache", str(entries_folder().parent))
    except GoldenkitError as error:
        return Check("cache", str(error), False)


def _compilers_fix(gpus: Gpus | None) -> str:
    return _installing(gpus) if gpus else f"for sim: {shlex.join([*_PIP, 'install', *_requirements('sim')])}"


def _installing(gpus: Gpus | None, *unwanted: str) -> str:
    """Returns a shell command. It names the extra's packages, since goldenkit itself is on no index."""
    commands = [[*_PIP, "uninstall", "-y", *unwanted]] if unwanted else []
    commands.append([*_PIP, "install", *_requirements(gpus.extra if gpus else "cuda13")])
    return ("" if gpus else "for a GPU with driver 580 or later: ") + " && ".join(map(shlex.join, commands))


def _requirements(extra: str) -> list[str]:
    checkout = Path(__file__).parents[2] / "pyproject.toml"
    try:
        entries = (entry.partition(";") for entry in metadata.requires("goldenkit") or ())
    except metadata.PackageNotFoundError:  # it runs from a checkout, by PYTHONPATH
        return list(tomllib.loads(checkout.read_text("utf-8"))["project"]["optional-dependencies"][extra])
    return [requirement.strip() for requirement, _, marker in entries if extra in marker]
