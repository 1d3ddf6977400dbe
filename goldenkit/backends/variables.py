"""The __constant__ and __device__ variables that host code would fill, and that `launch` fills in its place."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from goldenkit.backends.buffer import Buffer, bytes_of
from goldenkit.core.errors import LaunchError
from goldenkit.core.words import did_you_mean
from goldenkit.cudasrc.host_code import split_of
from goldenkit.cudasrc.source import KernelSource, without_comments
from goldenkit.formats.codec import encode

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


class Variable(Struct, frozen=True):
    name: str  # without its namespace
    size: int
    write: Callable[[bytes], object]


class Variables:
    """Sets the variables of one loaded kernel, and refuses a launch that leaves the host's ones unset."""

    def __init__(self, source: KernelSource, present: Iterable[Variable]) -> None:
        self._kernel, self._unlisted = source.name, present
        self._awaited = dict(_awaited(source))

    @cached_property
    def _present(self) -> list[Variable]:
        """Most kernels never need it."""
        return list(self._unlisted)

    def fill(self, values: Mapping[str, bytes]) -> None:
        for name, data in values.items():
            if variable := self._named(name):
                if len(data) > variable.size:
                    raise LaunchError(
                        f"{self._kernel}: the variable {name} has {variable.size} bytes, but was given {len(data)}. "
                        "Check the dtype and shape."
                    )
                variable.write(data)
        for name, place in self._awaited.items():
            if name not in values and self._named(name):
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
