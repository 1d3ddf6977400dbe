"""Asks ptxas what a kernel needs of a GPU. Only what it prints is read."""

import re
import shutil
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import cached, scratch_folder
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.processes import run_tool

_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-nvcc-cu12", "triton")


class Resources(Struct, frozen=True):
    registers: int  # of each thread
    stack_frames: dict[str, int]  # bytes, by the symbol of a function
    heeds_setmaxnreg: bool


@lru_cache(maxsize=256)
def resources_of(source: KernelSource, ptx: str, kernel: str) -> Resources:
    """`kernel` is a symbol. It is assembled for an H100, with those of the source's options that concern ptxas."""
    is_special = bool(re.search(r"^\s*\.target\s+sm_90a", ptx, re.MULTILINE))
    options = ["-v", f"-arch=sm_{'90a' if is_special else '90'}", f"--entry={kernel}"]
    options += ["--compile-only"] if source.is_relocatable else []
    options += source.options_starting("-maxrregcount", "--maxrregcount")
    for option in source.options_starting("-Xptxas=", "--ptxas-options="):
        options += option.partition("=")[2].split(",")

    def assemble() -> Resources:
        logs = []
        with scratch_folder() as folder:
            (folder / "kernel.ptx").write_text(ptx)
            # One that is older than the compiler refuses its PTX.
            for assembler in _assemblers():
                result = run_tool(assembler, *options, "kernel.ptx", folder=folder)
                if not result.returncode:
                    return _read(result.stderr + result.stdout)
                logs.append(result.stderr)
        if not logs:
            raise UnsupportedError(f"counting the registers of {source.name} needs ptxas. See `goldenkit doctor`.")
        raise CompileError(f"{source.name} cannot be assembled for a GPU: {logs[0].strip()[:1000]}")

    return cached(["resources", *map(str, _assemblers()), *options, ptx], assemble, source.build_folder)


def _read(log: str) -> Resources:
    frames = re.findall(r"Function properties for (\S+)\s+(\d+) bytes stack frame", log)
    registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
    return Resources(registers, {name: int(size) for name, size in frames}, "'setmaxnreg' ignored" not in log)


@cache
def _assemblers() -> list[Path]:
    files = (file for name in _WHEELS for wheel in metadata.distributions(name=name) for file in wheel.files or ())
    in_wheels = [Path(file.locate()) for file in files if file.name == "ptxas"]
    installed = filter(None, (shutil.which("ptxas"), shutil.which("/usr/local/cuda/bin/ptxas")))
    return [*dict.fromkeys([*in_wheels, *map(Path, installed)])]
