"""Python runs this at the start of each process under `goldenkit exec`. It waits for certain imports."""

import os
import sys
from functools import partial
from importlib import import_module, util
from importlib.machinery import PathFinder
from typing import Any

_HERE = os.path.dirname(__file__)  # noqa: PTH120 - importing pathlib would slow every process


def _loaded(spec: Any) -> Any:
    spec.loader.exec_module(module := util.module_from_spec(spec))
    return module


def _arrive(library: str) -> None:
    if not util.find_spec("goldenkit"):
        if library == "unittest":
            return
        raise ImportError(f"under `goldenkit exec`, {sys.executable} needs goldenkit too. Install it beside {library}.")
    import_module("goldenkit.attach.command.arrivals").arrive(library)


if os.environ.get("GOLDENKIT_EXEC"):
    _imports = _loaded(util.spec_from_file_location("_goldenkit_imports", f"{_HERE}/../imports.py"))
    for _library in ("torch", "triton", "unittest", "torch.utils.cpp_extension"):
        _imports.after_import(_library, partial(_arrive, _library))
if _calls := os.environ.get("GOLDENKIT_RECORD"):
    _awaiting = _loaded(util.spec_from_file_location("_goldenkit_awaiting", f"{_HERE}/../recording/awaiting.py"))
    _awaiting.await_function(_calls)
# This file hides any other of its name.
if _hidden := PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != _HERE]):
    _loaded(_hidden)
