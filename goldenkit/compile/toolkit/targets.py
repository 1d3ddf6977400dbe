"""Chooses, of the architectures that a build asks for, the one whose code an H100 would run."""

import re
from collections.abc import Sequence

from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.structs import replace

H100 = 90
TARGET_OPTIONS = ("-gencode=", "--generate-code=", "-arch=", "--gpu-architecture=", "-code=", "--gpu-code=")


def chosen_target(options: Sequence[str]) -> str | None:
    """Takes options of one word each, and returns such as "sm_90a", or None if they leave it to the compiler."""
    asked = [option for option in options if option.startswith(TARGET_OPTIONS)]
    if any(re.search(r"=(native|all)", option) for option in asked):
        return f"sm_{H100}"
    ranked = []
    for option in (each for each in asked if not each.startswith(("-code=", "--gpu-code="))):
        if not (found := re.search(r"(?:compute|sm|lto)_((\d+)([af]?))", option)):
            raise UnsupportedError(f"{option} names no architecture. Give one such as -arch=sm_{H100}.")
        has_ptx = "code=" not in option or "compute_" in option.rpartition("code=")[2]
        # Machine code for older cards alone would not load. But such a build is meant for them, and is still checked.
        ranked.append(
            (int(found[2]) <= H100, int(found[2]) == H100, has_ptx or bool(found[3]), int(found[2]), found[1])
        )
    if ranked and not max(ranked)[0]:
        raise UnsupportedError(
            f"sim is an H100, and the build is only for newer cards: {' '.join(asked)}. Add sm_{H100} to it."
        )
    special = [each for each in ranked if each[4] == f"{H100}a"]
    return f"sm_{max(special or ranked)[4]}" if ranked else None


def for_an_h100(source: KernelSource) -> KernelSource:
    """Returns the source with one architecture in place of its list of them."""
    if not (listed := source.options_starting(*TARGET_OPTIONS)):
        return source
    target = chosen_target([*listed, *([f"-arch={source.architecture}"] if source.architecture else [])])
    return replace(source, architecture=target, options=tuple(each for each in source.options if each not in listed))
