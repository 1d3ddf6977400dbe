"""The function that is to be recorded: how the user names it, and how a suite reaches it."""

import keyword
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from goldenkit.attach.recording.calls import Call, Origin, Wish
from goldenkit.attach.recording.describing import is_taken, literal
from goldenkit.core.errors import InvalidValueError
from goldenkit.suite.imports import is_installed

_OPERATOR = re.compile(r"torch[.:]ops\.(\w+)[.:](\w+)(?:\.\w+)?|(\w+)::(\w+)(?:\.\w+)?")


def parse_target(text: str, most_calls: int, most_bytes: int) -> Wish:
    module, _, attribute = text.partition(":")
    operator = ""
    if found := _OPERATOR.fullmatch(text):
        space, name = filter(None, found.groups())
        module, attribute, operator = "torch", f"ops.{space}.{name}", f"{space}::{name}"
    parts = f"{module}.{attribute}".split(".")
    if (
        module == "__main__"
        or module.endswith(".py")
        or not all(p.isidentifier() and not keyword.iskeyword(p) for p in parts)
    ):
        raise InvalidValueError(
            f"{text!r} names no function that a suite could import. Give MODULE:FUNCTION ahead of the command, as in "
            "mylib.ops:rms_norm, or an operator, as in torch.ops.mylib.rms_norm."
        )
    return Wish(module, attribute, operator, most_calls, most_bytes)


def title_of(wish: Wish) -> str:
    return f"torch.{wish.attribute}" if wish.operator else f"{wish.module}:{wish.attribute}"


def default_name(wish: Wish) -> str:
    return wish.attribute.removesuffix(".apply").rpartition(".")[2].strip("_")


def way_to_call(wish: Wish, origin: Origin, home: Path) -> tuple[tuple[str, ...], str]:
    """Returns the statements that a suite in the folder `home` needs first, and the Python for the function."""
    if wish.operator:
        imports = [f"import {origin.definer}"] if origin.definer.partition(".")[0] not in ("", "torch") else []
        loads = (f"torch.ops.load_library(HERE / {literal(os.path.relpath(path, home))})" for path in origin.libraries)
        return ("import torch", *imports, *loads), title_of(wish)
    first, dot, rest = wish.attribute.partition(".")
    name = "function" if is_taken(first) else first
    statement = f"from {wish.module} import {first}" + (f" as {name}" if name != first else "")
    return (statement,), f"{name}{dot}{rest}{'.apply' * origin.is_autograd}"


def import_folders(calls: Sequence[Call]) -> list[Path]:
    """Lists the folders that only the recorded program had on its path, and those of the project itself."""
    found = {top: Path(folder).resolve() for call in calls for top, folder in call.folders.items()}
    own = (
        folder
        for top, folder in found.items()
        if not is_installed(folder) and (folder.is_relative_to(Path.cwd()) or not find_spec(top))
    )
    return list(dict.fromkeys(own))
