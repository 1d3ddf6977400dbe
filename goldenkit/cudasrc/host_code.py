"""Lets a file with launchers, a main() or Python bindings compile, by leaving those out of a copy.

A file is first compiled as it is. Only if that fails, and it shows signs of host code, is the copy made.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from goldenkit.core.errors import CompileError, StoreError, UnsupportedError
from goldenkit.core.files import cache_directory, digest, write_atomically
from goldenkit.cudasrc.source import KernelSource

if TYPE_CHECKING:
    from goldenkit.cudasrc.split import Split

Built = TypeVar("Built")


def compile_device_code(source: KernelSource, backend: str, build: Callable[[KernelSource], Built]) -> Built:
    folder = source.build_folder or cache_directory("device-code")
    contents = (part for path, text in source.texts.items() for part in (str(path), text))
    # Spares later runs the attempt that is known to fail.
    marker = folder / f"{digest(backend, repr(source), *contents)}.has-host-code"
    if not marker.exists():
        try:
            return build(source)
        except (CompileError, UnsupportedError):
            if not _shows_host_code(source):
                raise
    built = build(_without_host_code(source, folder))
    if source.includes_known and not marker.exists():
        with suppress(StoreError):
            write_atomically(marker, b"")
    return built


def host_bytes(source: KernelSource) -> dict[Path, list[range]]:
    """The stretches of each file that only the host uses, its macros included."""
    if not _shows_host_code(source):
        return {}
    split = split_of(source)

    def in_bytes(path: Path, *offsets: int) -> range:
        return range(*(len(source.texts[path][:at].encode(errors="surrogateescape")) for at in offsets))

    return {
        path: [in_bytes(path, part.start, part.end) for part in (*split.host_parts(path), *split.host_macros(path))]
        for path in split.outlines
    }


def split_of(source: KernelSource) -> "Split":
    """Imported late, as host_names is: most kernels need neither, and their patterns take time to compile."""
    from goldenkit.cudasrc.split import Split

    return Split(source)


def _shows_host_code(source: KernelSource) -> bool:
    from goldenkit.cudasrc.host_names import has_host_code

    return any(map(has_host_code, source.texts.values()))


def _without_host_code(source: KernelSource, folder: Path) -> KernelSource:
    split, edits = split_of(source), {}
    for path, text in source.texts.items():
        quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
        edits[path] = f'#line 1 "{quoted}"\n{split.device_text(path) if path in split.outlines else text}'
    copy = source.copied(folder / digest(*(part for item in edits.items() for part in map(str, item))), edits)
    return replace(copy, build_folder=source.build_folder, original=source)
