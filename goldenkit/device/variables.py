"""The __constant__ and __device__ variables that a file's kernels share, which `launch` fills for host code."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from goldenkit.compile.host_code import split_of
from goldenkit.compile.source import KernelSource, without_comments
from goldenkit.core.codec import encode
from goldenkit.core.errors import LaunchError
from goldenkit.core.words import did_you_mean
from goldenkit.device.buffer import Buffer, bytes_of
from goldenkit.device.launch import Launch, Variable

_FILLED = re.compile(r"\bcuda(?:MemcpyToSymbol\w*\s*\(|GetSymbolAddress\s*\([^,]*,)[\s&]*(?:\w*::)*(\w+)")


def pack_variables(kernel: str, values: object) -> dict[str, bytes]:
    if not isinstance(values, Mapping):
        raise LaunchError(f"{kernel}: give variables as a dict from name to buffer or NumPy array.")
    packed = {}
    for name, value in values.items():
        if isinstance(value, Buffer):
            packed[str(name)] = bytes_of(value)
        elif isinstance(value, np.ndarray | np.generic):
            packed[str(name)] = encode(np.asarray(value)).tobytes()
        else:
            raise LaunchError(
                f"{kernel}: the variable {name} was given a {type(value).__name__}. "
                "Pass a buffer, or a NumPy array or scalar of the variable's type."
            )
    return packed


class Variables:
    """Sets the variables of one loaded kernel, and refuses a launch that leaves the host's ones unset."""

    def __init__(self, source: KernelSource, present: Iterable[Variable]) -> None:
        self._kernel, self._awaited = source.name, dict(_awaited(source))
        self._present = [each for each in present if each.size and not each.name.startswith("gk_")]

    def prepare(self, call: Launch) -> None:
        """Gives each variable the value that the file's last kernel left, or else its first, and then the call's."""
        shared, values = call.file_variables, call.variables
        for variable in self._present:
            if (latest := shared.latest.get(variable.symbol)) is not variable:
                _take_over(variable, latest)
                shared.latest[variable.symbol] = variable
        shared.filled.update(name for name in values if self._named(name))
        for name, data in values.items():
            if target := self._named(name):
                if len(data) > target.size:
                    raise LaunchError(
                        f"{self._kernel}: the variable {name} has {target.size} bytes, but was given {len(data)}. "
                        "Check the dtype and shape."
                    )
                target.write(data)
        for name, place in self._awaited.items():
            if name not in shared.filled and self._named(name):
                raise LaunchError(
                    f"{place}: {self._kernel} uses {name}, which host code fills, and host code is not run. "
                    f'Set it in launch(): kernel(grid, block, args, variables={{"{name}": array}}).'
                )

    def _named(self, name: str) -> Variable | None:
        """Returns None if the source has the variable but the compiler found no use for it."""
        matches = [variable for variable in self._present if variable.name == name]
        if len(matches) > 1:
            raise LaunchError(f"{self._kernel}: several variables are called {name}. Rename one.")
        if not matches and name not in self._awaited:
            hint = did_you_mean(name, {variable.name for variable in self._present})
            raise LaunchError(
                f"{self._kernel} uses no __constant__ or __device__ variable {name} that can be set.{hint}"
            )
        return matches[0] if matches else None


def _take_over(variable: Variable, latest: Variable | None) -> None:
    """A value that no kernel has changed is not copied, since it may be an address in the other kernel's module."""
    value = variable.initial
    if latest and (left := latest.read()) != latest.initial:
        value = left
    if variable.read() != value:
        variable.write(value)


def _awaited(source: KernelSource) -> Iterator[tuple[str, str]]:
    """Yields the host-filled variables that the kernel may use, each with the line that shows it to be the host's."""
    texts = {path: text for path, text in source.texts.items() if "__constant__" in text or "Symbol" in text}
    if not texts:
        return

    split = split_of(source)
    for path, file in split.outlines.items():
        for part in file.declarations:
            # With no initialiser a constant is zero until the host fills it, which it may do from another file.
            if split.is_constant(part) and not re.search(r"=|\} ;$", part.code):
                yield from ((name, source.place(path, part.start)) for name in sorted(part.names & split.kernel_words))
    for path, text in texts.items():
        filled = set(_FILLED.findall(without_comments(text))) & split.kernel_words
        yield from ((call[1], source.place(path, call.start())) for call in _FILLED.finditer(text) if call[1] in filled)
