"""Lets a file with launchers, a main() or Python bindings compile, by leaving those out of a copy.

A file is first compiled as it is. Only if that fails, and it shows signs of host code, is the copy made.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import recall, remember
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace
from goldenkit.core.words import listed

if TYPE_CHECKING:
    from goldenkit.compile.split import Split

Built = TypeVar("Built")

# What the user hides from NVRTC is host code to nvcc too, which does not define that macro.
_HOST_GUARD = re.compile(r"(ifndef\s+|!\s*defined\s*\(?\s*)__CUDACC_RTC__\b")


def compile_device_code(
    source: KernelSource, compiler: str, build: Callable[[KernelSource], Built], *, announce: bool = False
) -> tuple[Built, tuple[str, ...]]:
    """Returns what `build` made, and notes on anything left out that the kernel may have meant to use.

    With `announce`, a note also says why host code had to be left out at all.
    """
    # Spares later runs the attempt that is known to fail.
    key = ("has host code", compiler, repr(source), source.files_digest)
    if (cause := recall(key, source.build_folder)) is None:
        try:
            return build(source), ()
        except (CompileError, UnsupportedError) as error:
            if not _shows_host_code(source):
                raise
            cause = error.subject or str(error)
    split = split_of(source)
    built = build(_without_host_code(source, split))
    if source.includes_known:
        remember(key, cause, source.build_folder)
    notes = [f"the host code of {shown(source.path)} was left out, since it does not compile: {cause}"]
    return built, (
        *notes * announce,
        *(
            f"{source.place(path, part.start)}: {listed(sorted(part.names))} was left out as host code, "
            "and the kernel was built with another of that name"
            for path, part in split.dropped_rivals()
        ),
    )


def host_bytes(source: KernelSource) -> dict[Path, list[range]]:
    """Returns the stretches of each file that only the host uses, its macros included."""
    if source.functions or not _shows_host_code(source):
        return {}
    split = split_of(source)

    def in_bytes(path: Path, *offsets: int) -> range:
        return range(*(len(source.texts[path][:at].encode(errors="surrogateescape")) for at in offsets))

    return {
        path: [in_bytes(path, part.start, part.end) for part in (*split.host_parts(path), *split.host_macros(path))]
        for path in split.outlines
    }


def split_of(source: KernelSource) -> "Split":
    """Imports `Split` late, like host_names: most kernels need neither, and their patterns take time to compile."""
    from goldenkit.compile.split import Split

    return Split(source)


def _shows_host_code(source: KernelSource) -> bool:
    from goldenkit.compile.host_names import has_host_code

    return any(map(has_host_code, source.texts.values()))


def _without_host_code(source: KernelSource, split: "Split") -> KernelSource:
    edits = {path: _HOST_GUARD.sub(r"\1__CUDACC__", split.device_text(path)) for path in split.outlines}
    return replace(source.edited(edits), original=source)
