"""Waits for the function to be defined. A new process loads this file by its path, so it imports none of ours yet."""

import json
import sys
from importlib import _bootstrap, import_module
from importlib.machinery import ModuleSpec
from typing import Any


def await_function(folder: str) -> None:
    """It stands below the finders, so that it also sees pytest's modules, and what an extension does as it loads."""
    try:
        with open(f"{folder}/wish.json", "rb") as file:  # noqa: PTH123 - importing pathlib would slow every process
            wish = json.load(file)
    except FileNotFoundError:  # this process has outlived the command
        return
    machinery: Any = _bootstrap
    load, definers = machinery._load_unlocked, list[str]()

    def has_operator() -> bool:
        ask = getattr(sys.modules.get("torch._C"), "_jit_get_schemas_for_operator", None)
        return bool(wish["operator"] and ask and ask(wish["operator"]))

    def load_and_look(spec: ModuleSpec) -> object:
        is_awaited = not (definers or has_operator())
        module = load(spec)
        if is_awaited and not definers and has_operator():
            definers.append(spec.name)
        if spec.name == wish["module"]:
            import_module("goldenkit.attach.recording.recorder").start(module, definers)
        return module

    machinery._load_unlocked = load_and_look
