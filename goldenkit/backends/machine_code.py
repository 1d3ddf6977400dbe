"""Tells whether two sources compile to the same instructions and constants."""

import os

from goldenkit.core.files import digest
from goldenkit.cudasrc import elf
from goldenkit.cudasrc.source import KernelSource

_NOTE, _NO_BITS = 7, 8  # types of ELF section
_WRITABLE, _LOADED = 1, 2  # and their flags


def code_digest(backend: str, source: KernelSource) -> str:
    """Compiles the kernel. Lines and columns do not count, nor does a build folder whose name is as long."""
    if backend == "cpu":
        from goldenkit.backends.cpu.compiler import build_kernel

        # The sanitizers keep their source positions in writable data.
        sections = _loaded_sections(build_kernel(source).read_bytes(), ignored_flags=_WRITABLE)
    else:
        from goldenkit.backends.cuda.image import cubin_image

        sections = _loaded_sections(cubin_image(source), ignored_flags=0)
    folder = os.fsencode(source.build_folder or "")
    return digest(*(section.replace(folder, b"") for section in sections))


def _loaded_sections(image: bytes, ignored_flags: int) -> list[bytes]:
    """One without content, such as shared memory, is represented by its size."""
    contents = []
    for kind, flags, offset, size, _ in elf.sections(image):
        if kind == _NO_BITS:
            contents.append(b"%d" % size)
        elif flags & _LOADED and kind != _NOTE and not flags & ignored_flags:
            contents.append(image[offset : offset + size])
    return contents
