"""Finds nvcc and runs it on a kernel's file."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.compile_log import ENTRY_FILE, compile_error
from goldenkit.compile.cubin import common_options, first_headers
from goldenkit.compile.headers import INCLUDE
from goldenkit.compile.source import KernelSource
from goldenkit.core.digests import file_digest
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.processes import run_tool

REAL_NVCC = "GOLDENKIT_REAL_NVCC"  # is set where `nvcc` on the PATH is the wrapper of our toolkit
_WHEEL = "nvidia-cuda-nvcc"
_ENVIRONMENT = (
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "LIBRARY_PATH",
)
_PREPROCESSOR_OPTIONS = ("-I", "-D", "-U")
# These say what the machine or the options lack, and nothing about the code.
_NO_VERDICT = re.compile(r"No such file|file not found|^nvcc fatal|unsupported \w+ version", re.MULTILINE)


class Nvcc(Struct, frozen=True, dict=True):
    path: Path
    version: str

    @cached_property
    def identity(self) -> str:
        """All that decides its output, other than the files and options that it is given."""
        host = os.environ.get("NVCC_CCBIN") or "gcc"
        host_version = run_tool(host, "--version").stdout if shutil.which(host) else ""
        # Each of these may come in a wheel of its own.
        parts = (self.path.parent / name for name in ("ptxas", "cudafe++", "../nvvm/bin/cicc"))
        sizes = [part.stat().st_size for part in parts if part.exists()]
        return repr((self, host_version, sizes, [os.environ.get(name) for name in _ENVIRONMENT]))

    def translate(self, source: KernelSource, entry: str, folder: Path, *action: str) -> str:
        """Runs `action`, such as -ptx, on the kernel's file followed by `entry`, and returns what it prints."""
        included = (word for header in ("cuda_runtime.h", *first_headers(source)) for word in ("-include", header))
        (folder / ENTRY_FILE).write_text(entry, "utf-8")
        return self.compile(source, folder, *action, ENTRY_FILE, first=included)

    def compile(self, source: KernelSource, folder: Path, *arguments: str, first: Iterable[str] = ()) -> str:
        """Runs it in `folder` with the source's options. `first` are more for the preprocessor."""
        # nvcc hands its options to a shell and splits them at commas, so paths and macros go by a file.
        words = [option for option in common_options(source) if option.startswith(_PREPROCESSOR_OPTIONS)]
        quoted = (re.sub(r"""[\s'"\\]""", r"\\\g<0>", word) for word in (*words, f"-I{INCLUDE}", *first))
        (folder / "options").write_text("\n".join(quoted), "utf-8", "surrogateescape")
        printed = self._run(source, folder, "-Xcompiler=@options", "--expt-relaxed-constexpr", *arguments)
        source.require_unchanged()
        return printed

    def assemble(self, source: KernelSource, ptx: bytes, symbol: str, folder: Path) -> bytes:
        """Returns a cubin that holds only the kernel `symbol`."""
        (folder / "kernel.ptx").write_bytes(ptx)
        self._run(source, folder, "-cubin", f"--entries={symbol}", "kernel.ptx")
        return (folder / "kernel.cubin").read_bytes()

    def _run(self, source: KernelSource, folder: Path, *arguments: str) -> str:
        options = [option for option in common_options(source) if not option.startswith(_PREPROCESSOR_OPTIONS)]
        # With -arch=sm_90a, nvcc compiles an object for plain sm_90 too, which has no wgmma.
        if special := re.fullmatch(r"sm_(\d+[af])", source.architecture or ""):
            options[0] = f"-gencode=arch=compute_{special[1]},code={special[0]}"
            options += [f"-gencode=arch=compute_{special[1]},code=compute_{special[1]}"] if "-c" in arguments else []
        result = run_tool(self.path, *options, *arguments, folder=folder)
        if result.returncode:
            error = compile_error(source, result.stderr + result.stdout)
            raise UnsupportedError(*error.args, subject=error.subject) if _NO_VERDICT.search(result.stderr) else error
        return result.stdout


def headers_read(rules: Path) -> list[Path]:
    """Returns the paths in a file that -MD wrote."""
    lines = rules.read_bytes().strip().splitlines()[1:]
    return [Path(os.fsdecode(line.strip(b" \\").replace(b"\\ ", b" "))) for line in lines]


class FilesRead(Struct, frozen=True):
    """The files that a build turned out to read, such as the system's headers, with the digest that each had."""

    digests: dict[Path, str]

    @classmethod
    def of(cls, paths: Iterable[Path], source: KernelSource) -> "FilesRead":
        """Leaves out the user's own files, which are in the build's key, and the temporary ones."""
        return cls({path: file_digest(path) for path in paths if path.is_absolute() and path not in source.texts})

    def are_unchanged(self) -> bool:
        return all(file_digest(path) == old for path, old in self.digests.items())


@cache
def find_nvcc(cuda: int) -> Nvcc:
    """Returns the first nvcc of this major version of CUDA. The driver might not load what a newer one makes."""
    others = []
    for path in filter(Path.is_file, _candidates()):
        if found := re.search(r", V((\d+)\.[\d.]+)", run_tool(path, "--version").stdout):
            if int(found[2]) == cuda:
                return Nvcc(path, found[1])
            others.append(f"; {path} is {found[1]}")
    raise UnsupportedError(f"no nvcc of CUDA {cuda} was found{''.join(dict.fromkeys(others))}")


def _candidates() -> Iterator[Path]:
    for wheel in metadata.distributions(name=_WHEEL):
        yield from (Path(file.locate()) for file in wheel.files or () if file.name == "nvcc")
    # Under `goldenkit exec`, the later ones lead to the toolkit.
    yield from map(Path, filter(None, [os.environ.get(REAL_NVCC)]))
    yield from (Path(home, "bin/nvcc") for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name)))
    if on_path := shutil.which("nvcc"):
        yield Path(on_path).absolute()
    yield Path("/usr/local/cuda/bin/nvcc")
