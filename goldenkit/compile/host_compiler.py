"""Finds the host's C++ compiler."""

import os
import re
import shlex
import shutil
import sys
from functools import cache

from msgspec import Struct

from goldenkit.core.errors import UnsupportedError
from goldenkit.core.processes import run_tool

_INSTALL = "Install g++ (apt install g++, or dnf install gcc-c++), or set CXX to a GCC or Clang."


class Toolchain(Struct, frozen=True):
    command: tuple[str, ...]
    version: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    @property
    def is_gcc_for_x86(self) -> bool:
        return not self.is_clang and os.uname().machine == "x86_64"

    @property
    def newer_flags(self) -> tuple[str, ...]:
        """The flags that keep an endless loop endless and fill unset local variables, if it is new enough for them.

        Without the second a sum may start from a lucky zero, and clang takes a variable that one lane sets and all
        lanes shuffle to be set by all.
        """
        found = re.search(r"(?:\)|version) (\d+)\.", self.version)
        oldest = {"-fno-finite-loops": (10, 12), "-ftrivial-auto-var-init=pattern": (12, 8)}  # GCC, Clang
        return tuple(flag for flag, since in oldest.items() if found and int(found[1]) >= since[self.is_clang])


@cache
def find_toolchain() -> Toolchain:
    if sys.platform != "linux":
        raise UnsupportedError("running kernels without a GPU needs Linux. Use WSL or a container.")
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["clang++"], ["c++"]]:
        if (path := shutil.which(command[0])) and (version := run_tool(path, *command[1:], "--version").stdout):
            return Toolchain((os.path.abspath(path), *command[1:]), version.splitlines()[0])  # noqa: PTH100
    found = f"CXX={shlex.join(chosen)} does not run" if chosen else "none is on PATH"
    raise UnsupportedError(f"running kernels without a GPU needs a C++ compiler, and {found}. {_INSTALL}")
