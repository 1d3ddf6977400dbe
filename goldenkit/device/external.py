"""Runs another harness's test program on a case's files."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.cache import scratch_folder
from goldenkit.core.codec import encode
from goldenkit.core.errors import LaunchError
from goldenkit.core.files import shown, writing
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.words import counted, listed
from goldenkit.device.buffer import Allocation
from goldenkit.device.clues import KernelFaultError
from goldenkit.store.names import data_file, golden_name


class CaseFiles(Struct, frozen=True):
    case_id: str
    tensors: Tensors
    allocations: Mapping[str, Allocation]  # by the name of an input or an output
    aliases: Callable[[str], list[str]]

    def names(self, name: str) -> list[str]:
        return self.aliases(name) or [data_file(name)]


def run_program(argv: Sequence[object], env: Mapping[str, str], suite: Path, files: CaseFiles) -> None:
    if isinstance(argv, str | bytes | Path) or not argv:
        raise LaunchError('dev.program takes a list, as in dev.program(["build/test", "--size", 64]).')
    for strided in files.tensors.inputs.stridings:
        raise LaunchError(f"dev.program passes row-major files, so input {strided} cannot be a gk.Strided.")
    name, *rest = map(str, argv)
    if not (executable := shutil.which(suite / name) or shutil.which(name)):
        raise LaunchError(f"{shown(suite / name)} is no executable file, and {name} is not on PATH. Build it first.")
    with scratch_folder() as parent:
        # Such tests often look for ../Suite.case/src0.bin.
        folder = parent / files.case_id
        _write_files(folder, files)
        sys.stdout.flush()
        try:
            command = [str(Path(executable).absolute()), *rest]
            code = subprocess.call(command, cwd=folder, env={**os.environ, **env}, stdin=subprocess.DEVNULL)
        except OSError as error:
            raise LaunchError(f"{shown(executable)} cannot be run: {error.strerror}.") from None
        if code:
            how = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with exit status {code}"
            raise KernelFaultError(Finding(Kind.CRASH, f"{name} ended {how}"))
        for output in files.tensors.outputs:
            _take_output(name, folder, output, files)


def _write_files(folder: Path, files: CaseFiles) -> None:
    with writing(folder):
        folder.mkdir()
        for name in files.tensors.inputs:
            with (folder / files.names(name)[0]).open("wb") as file:
                file.writelines(piece.data for piece in files.allocations[name].pieces())
        for name, expect in files.tensors.outputs.items():
            (folder / files.names(golden_name(name))[0]).write_bytes(encode(expect.array).data)
            if isinstance(expect.start, np.ndarray):
                (folder / files.names(name)[0]).write_bytes(encode(expect.start).data)


def _take_output(program: str, folder: Path, output: str, files: CaseFiles) -> None:
    allocation, names = files.allocations[output], files.names(output)
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if not path:
        there = listed(sorted(each.name for each in folder.iterdir())[:12])
        message = f"{program} wrote no {listed(names, 'or')}. Its directory holds {there}; `aliases` can name another."
        raise KernelFaultError(Finding(Kind.UNWRITTEN, message, subject=output))
    if (size := path.stat().st_size) != allocation.span.size:
        kind, sizes = Kind.UNWRITTEN if size < allocation.span.size else Kind.MISMATCH, counted(size, "byte")
        message = f"{program} wrote {sizes} to {path.name}, but {output} has {allocation.span.size}"
        raise KernelFaultError(Finding(kind, message, subject=output))
    allocation.mapping.write(allocation.offset, np.fromfile(path, np.uint8))
