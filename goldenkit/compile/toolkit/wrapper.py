"""The toolkit's `nvcc`. It runs the real one for sim's architecture, within the memory, and caches its objects."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from goldenkit.compile.nvcc import headers_read
from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.command_line import CommandLine
from goldenkit.compile.toolkit.fatbinary import ORIGINS
from goldenkit.compile.toolkit.folder import RUNTIME, closed_headers, toolkit_nvcc
from goldenkit.compile.toolkit.origin import written_origin
from goldenkit.compile.turns import compiling
from goldenkit.core.cache import recall, remember, scratch_folder
from goldenkit.core.digests import file_digest
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown

_WITH_MORE_OUTPUTS = ("-v", "-keep", "--keep", "-save-temps", "--save-temps", "-dryrun", "--dryrun", "-MMD", "-MP")


def main() -> None:
    """Its first argument is the toolkit's folder."""
    if not os.environ.get(RUNTIME):
        sys.exit("This build was set up under `goldenkit exec`. Run it under that, or set it up in another folder.")
    try:
        sys.exit(_run(f"{sys.argv[1]}/bin/real-nvcc", CommandLine.parse(sys.argv[2:])))
    except (GoldenkitError, OSError) as error:
        sys.exit(f"nvcc, under goldenkit exec: {error}")


def _run(nvcc: str, given: CommandLine) -> int:
    if given.makes_no_object or not all(map(Path.exists, given.inputs)):
        return subprocess.call([nvcc, *(word.replace("-arch=native", "-arch=sm_90") for word in given.words)])
    line = given.for_sim
    if "-dlink" in line.words:
        # sim links device code when it runs, so the device linker's object is an empty one.
        kept = [word for word in line.words if word.startswith(("-ccbin", "-allow-unsupported", "--allow-unsupported"))]
        return subprocess.call([nvcc, *kept, "-c", "-x=c++", os.devnull, f"-o={line.value('-o') or 'a_dlink.o'}"])
    if not (sources := line.sources):
        return subprocess.call([nvcc, *line.words])
    line = CommandLine((*closed_headers(sources), *line.words))
    is_one_object = len(line.inputs) == 1 and line.value("-o") and {"-c", "-dc"} & {*line.words}
    if is_one_object and not any(word.startswith(_WITH_MORE_OUTPUTS) for word in line.words):
        return _compile_cached(nvcc, line, sources[0])
    return _compile(nvcc, line, sources)


def _compile(nvcc: str, line: CommandLine, sources: Sequence[KernelSource]) -> int:
    with scratch_folder() as folder, compiling(shown(sources[0].path)):
        for number, source in enumerate(sources):
            (folder / f"{number:06}").write_bytes(written_origin(source))
        return subprocess.call([nvcc, *line.words], env={**os.environ, ORIGINS: str(folder)})


def _compile_cached(nvcc: str, line: CommandLine, source: KernelSource) -> int:
    """The key has every file that the preprocessor reads now, so a header that newly hides another one counts."""
    words = [word for word in line.without("-o=", "-MF=", "-MT=") if word != "-MD"]
    target = Path(line.value("-o") or "")
    with scratch_folder() as folder:
        asking = [nvcc, *(word for word in words if word not in ("-c", "-dc")), "-M", f"-MF={folder / 'rule'}"]
        rule = f"-MT={line.value('-MT') or target}"
        if subprocess.run([*asking, rule], capture_output=True, check=False).returncode:
            return _compile(nvcc, line, [source])
        read, rules = headers_read(folder / "rule"), (folder / "rule").read_bytes()

    def key() -> list[str | bytes]:
        files = (f"{path}\0{file_digest(path)}" for path in (source.path, *read))
        return [toolkit_nvcc().identity, str(Path.cwd()), *words, written_origin(source), *files]

    if image := recall(before := key()):
        target.write_bytes(image)
        if "-MD" in line.words:
            Path(line.value("-MF") or target.with_suffix(".d")).write_bytes(rules)
        return 0
    if not (code := _compile(nvcc, line, [source])) and key() == before:
        remember(before, target.read_bytes())
    return code
