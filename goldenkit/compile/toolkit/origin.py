"""What an object says of the file that it was compiled from, so that sim can show its lines and build it with -G."""

import json
from pathlib import Path

from goldenkit.compile.source import KernelSource


def written_origin(source: KernelSource) -> bytes:
    """Returns one line."""
    fields = str(source.path), source.options, source.architecture, [*map(str, source.pre_included)]
    return json.dumps([*fields, source.files_digest]).encode()


def read_origin(line: str) -> tuple[KernelSource, str]:
    """Returns the source, and the digest that its files had."""
    path, options, architecture, pre_included, files_digest = json.loads(line)
    return KernelSource(Path(path), "", tuple(options), architecture, tuple(map(Path, pre_included))), files_digest
