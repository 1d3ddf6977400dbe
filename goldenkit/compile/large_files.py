"""Takes further kernels of a large file from the PTX that its first one was compiled into.

A file that instantiates hundreds of templates takes minutes, whichever of them is asked for. The compiler's front end
alone tells a name's symbol and parameters in seconds.
"""

import re
from collections.abc import Callable
from functools import partial

from goldenkit.compile.compile_log import ENTRY_FILE
from goldenkit.compile.cubin import Cubin, first_headers
from goldenkit.compile.host_code import compile_device_code
from goldenkit.compile.nvcc import Nvcc, find_nvcc
from goldenkit.compile.nvrtc import find_nvrtc, nvrtc_identity
from goldenkit.compile.signature import Parameter, read_signature, signature_in_ptx
from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import cached, recall, remember, scratch_folder
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.processes import run_tool
from goldenkit.core.structs import replace

_MANY_KERNELS, _LARGE_PTX = 16, 1 << 20
_OURS = re.compile(r"^\..*\bgk_(signature|entry)_\d+\b.*", re.MULTILINE)


def compile_once(source: KernelSource, compile_anew: Callable[[KernelSource], Cubin]) -> Cubin:
    # Nothing but the files' text tells whether the stored PTX still holds, so it must be all that they read.
    if not source.includes_known or source.options_starting("-isystem"):
        return compile_anew(source)
    key = ("large file", nvrtc_identity(), repr(source.unit), source.files_digest)
    name, whole = recall(key, source.build_folder) or (source.name, None)
    if whole and name != source.name and (taken := _taken_from(whole, source, key)):
        return taken
    cubin = compile_anew(source)
    if not whole and len(cubin.ptx) > _LARGE_PTX and cubin.ptx.count(".entry ") >= _MANY_KERNELS:
        remember(key, (name, replace(cubin, image=b"")), source.build_folder)
    return cubin


def _taken_from(whole: Cubin, source: KernelSource, key: tuple[str, ...]) -> Cubin | None:
    """Returns None if that PTX lacks the kernel, or if nvcc cannot say which it is."""

    def find() -> tuple[str, tuple[Parameter, ...]]:
        try:
            return compile_device_code(source, nvcc.identity, partial(_declaration, nvcc))[0]
        except (CompileError, UnsupportedError):
            return "", ()

    def assemble() -> bytes:
        with scratch_folder() as folder:
            return nvcc.assemble(source, ptx.encode(), symbol, folder)

    try:
        nvcc = find_nvcc(find_nvrtc()[0][0])
    except UnsupportedError:
        return None
    symbol, parameters = cached((*key, nvcc.identity, source.name), find, source.build_folder)
    if f".entry {symbol}(" not in whole.ptx:
        return None
    ptx = _OURS.sub(lambda found: signature_in_ptx(parameters) if found[1] == "signature" else "", whole.ptx)
    image = b"" if source.wants_ptx else cached((*key, nvcc.identity, "image", symbol), assemble, source.build_folder)
    return Cubin(symbol, image, ptx, whole.notes)


def _declaration(nvcc: Nvcc, source: KernelSource) -> tuple[str, tuple[Parameter, ...]]:
    entry = "".join(f'#include "{header}"\n' for header in first_headers(source)) + (
        f"gk_signature_of<decltype(&{source.name})> gk_signature{{}};\n"
        f'auto gk_kernel __attribute__((section("gk_entry"))) = &{source.name};\n'
    )
    with scratch_folder() as folder:
        (folder / ENTRY_FILE).write_text(entry, "utf-8", "surrogateescape")
        flags = ("-fdevice-syntax-only", "-static-global-template-stub=false")
        nvcc.compile(source, folder, *flags, "-c", "-o=host.o", ENTRY_FILE)
        relocations = run_tool("readelf", "-rW", folder / "host.o").stdout
        found = re.search(r"'\.relagk_entry'.*\n.*\n(?:\S+\s+){4}(\S+)", relocations)
        return found[1] if found else "", read_signature((folder / "host.o").read_bytes())
