"""The `dev` that `launch` receives."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import entry_folder
from goldenkit.core.dtypes import DType, resolve
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.files import write_unless_there
from goldenkit.core.structs import replace
from goldenkit.device.arguments import Stream, pack_arguments
from goldenkit.device.buffer import Buffer, address_of
from goldenkit.device.external import CaseFiles, run_program
from goldenkit.device.geometry import Extent, checked_geometry, dim3, whole_numbers
from goldenkit.device.launch import Launch, Program
from goldenkit.device.launchers.function import Function, launchers_of
from goldenkit.device.session import Session
from goldenkit.device.spans import Spans
from goldenkit.device.tensor_maps import DATA_TYPES, TensorMap
from goldenkit.device.variables import pack_variables


class Kernel:
    def __init__(self, session: Session, source: KernelSource) -> None:
        self._session, self._source, self._program = session, source, cast(Program, session.compile(source))

    def __call__(
        self,
        grid: Extent,
        block: Extent,
        args: Sequence[object] = (),
        shared_mem: int = 0,
        *,
        variables: Mapping[str, object] | None = None,
        cooperative: bool = False,
        cluster: Extent | None = None,
        dependent: bool = False,
    ) -> None:
        """Runs the kernel and waits for it. A grid with no blocks runs nothing.

        `variables` are copied to the __constant__ or __device__ variables of those names first.
        A `cooperative` launch runs all blocks at once, as grid.sync() needs. `cluster` counts the blocks of a cluster.
        A `dependent` launch may start before the previous kernel has ended, and must wait for it by itself.
        """
        session, name = self._session, self._source.name
        blocks, threads = checked_geometry(name, grid, block, fewest_blocks=0)
        (shared_bytes, _, _) = dim3(name, "shared_mem", [shared_mem], 0)
        if not isinstance(args, tuple | list):
            raise LaunchError(f"{name}: give the arguments as a tuple: kernel(grid, block, (a, b)).")
        packed, arrays = pack_arguments(self._source, self._program.parameters, args, session.backend)
        values = {} if variables is None else pack_variables(name, variables)
        if not math.prod(blocks):
            session.notes.append(f"{name} had a grid of no blocks, and ran nothing. From C++, that launch would fail")
            return
        call = Launch(blocks, threads, shared_bytes, packed, Spans(arrays), session.conditions, values, cooperative)
        call = replace(call, name=name, file_variables=session.file_variables[self._source.unit])
        clusters = None if cluster is None else dim3(name, "cluster", cluster, 1)
        session.run(self._program, replace(call, cluster=clusters, dependent=dependent))


class Device:
    def __init__(self, session: Session, suite_directory: Path, files: CaseFiles | None = None) -> None:
        self._session, self._directory, self._files = session, suite_directory, files

    @property
    def backend(self) -> str:
        return self._session.backend.name

    def kernel(
        self, file: str | Path = "", name: str = "", options: str | Sequence[str] = (), *, source: str | None = None
    ) -> Kernel:
        """`file` is CUDA C++ or PTX, relative to the suite. `source` is such text, in place of a file.

        `name` is a C++ name: template, plain or extern "C".
        """
        if source is not None and not name:
            file, name = "", str(file)
        if not name or bool(file) == (source is not None):
            raise LaunchError('give dev.kernel a file and a name, or source="..." and a name.')
        path = file if source is None else _saved(source)
        return self.load_kernel(KernelSource.parse(self._directory, path, name, options))

    def load_kernel(self, source: KernelSource) -> Kernel:
        return Kernel(self._session, source)

    def function(self, file: str | Path, name: str, options: str | Sequence[str] = ()) -> Function:
        """Returns a C++ host function. `options` may also name more source files, and libraries."""
        return launchers_of(self._session).function(KernelSource.of_function(self._directory, file, name, options))

    @property
    def stream(self) -> Stream:
        """A stream to pass to a host function. It does not wait for the default stream."""
        return Stream(launchers_of(self._session).runtime.stream)

    def tensor_map(
        self, buffer: Buffer, box: Sequence[int], *, swizzle: int = 0, steps: Sequence[int] = (), nan: bool = False
    ) -> bytes:
        """Returns a CUtensorMap for copies of a `box` of a buffer, whose axes are in the buffer's order.

        `swizzle` is 0, 32, 64 or 128. With `nan`, what lies outside the buffer reads as NaN and not as zero.
        """
        names, size, shape = [name for name, _ in DATA_TYPES], buffer.dtype.itemsize, buffer.shape[::-1]
        name = buffer.dtype.name if buffer.dtype.name in names else f"uint{8 * size}"
        if name not in names or not len(box) == len(steps or box) == buffer.ndim:
            raise LaunchError(
                f"dev.tensor_map needs elements of up to 8 bytes, and a length for each axis of {buffer}."
            )
        strides = [size * math.prod(shape[:axis]) for axis in range(1, buffer.ndim)]
        layout = shape, strides, box[::-1], steps[::-1] or [1] * len(box)
        made = TensorMap(names.index(name), address_of(buffer), *layout, swizzle, nan)
        if made.flaw:
            raise LaunchError(f"there can be no tensor map of {buffer} with box {tuple(box)}: {made.flaw}.")
        return self._session.backend.encode(made)

    def program(self, argv: Sequence[object], *, env: Mapping[str, str] | None = None) -> None:
        """Runs an executable in a fresh directory with the case's files, and takes the outputs that it writes there."""
        if not self._files:
            raise UnsupportedError("dev.program runs only where a case is judged; it cannot be timed.")
        self._session.ran_host_code = True
        run_program(argv, env or {}, self._directory, self._files)

    def empty(self, shape: Extent, dtype: object) -> Buffer:
        """Returns poisoned scratch memory."""
        return self._scratch(shape, resolve(dtype), self._session.conditions.scratch_byte(resolve(dtype)))

    def zeros(self, shape: Extent, dtype: object) -> Buffer:
        return self._scratch(shape, resolve(dtype), 0)

    def _scratch(self, extent: Extent, dtype: DType, byte: int) -> Buffer:
        shape = whole_numbers(extent)
        if shape is None or min(shape, default=0) < 0:
            raise LaunchError(f"{extent!r} is not a shape. Give whole numbers, 0 or more.")
        self._session.scratch_buffers += 1
        name = f"scratch{self._session.scratch_buffers}"
        return Buffer(self._session.allocate(name, dtype, shape, byte), dtype, shape)


def _saved(source: str) -> Path:
    """Returns a file in the cache with that text, for compilers to read and for findings to name."""
    is_ptx = re.search(r"^\s*\.version\b", source, re.MULTILINE)
    path = entry_folder(["source", source]) / ("source.ptx" if is_ptx else "source.cu")
    write_unless_there(path, source.encode(errors="surrogateescape"))
    return path
