"""Says why a library with CUDA code cannot be loaded on sim, where the loader's own error would mislead."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from goldenkit.compile.elf import section_names
from goldenkit.compile.symbols import demangled
from goldenkit.core.files import shown
from goldenkit.core.processes import run_tool

HOW_TO_BUILD = "Delete what was built, and build it again under `goldenkit exec`"


def explain_failed_loads(torch: Any) -> None:
    """A package may go on without its extension, so the error keeps its type."""
    create, load = ExtensionFileLoader.create_module, type(torch.ops).load_library

    def create_module(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        with _explaining(loader.path):
            return create(loader, spec)

    def load_library(ops: object, path: str) -> None:
        with _explaining(path):
            load(ops, path)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign, assignment]
    type(torch.ops).load_library = load_library


@contextmanager
def _explaining(library: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:
        if cause := _why_not_loaded(library, error.__cause__ or error):
            raise (ImportError if isinstance(error, ImportError) else OSError)(cause) from None
        raise


def _why_not_loaded(library: str, error: BaseException) -> str | None:
    """Returns None if CUDA has no part in it."""
    names = section_names(Path(library))
    if ".nv_fatbin" in names and ".goldenkit" not in names:
        return f"{shown(library)} was built for a GPU, and sim cannot run it. {HOW_TO_BUILD}. ({error})"
    if ".goldenkit" not in names or "undefined symbol" not in str(error):
        return None
    # The loader names only the first, and each round of mending costs a build.
    folder = Path(sys.modules["torch"].__path__[0], "lib") if "torch" in sys.modules else ""
    report = run_tool("env", f"LD_LIBRARY_PATH={folder}", "ldd", "-r", library).stdout
    missing = [name for name in re.findall(r"undefined symbol: (\S+)", report) if not re.match("_?Py", name)]
    return f"{shown(library)} needs what neither it nor sim defines: {', '.join(map(demangled, missing)) or error}"
