"""What a worker does for `audit --mutate`. Kernels are compiled from copies, never from the user's files."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from msgspec import Struct, field

from goldenkit.backends import BACKENDS
from goldenkit.check.buffers import Layout
from goldenkit.check.repeats import Repeats
from goldenkit.check.runner import Runner
from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.source import KernelSource
from goldenkit.core.digests import digest
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.device.arguments import Stream
from goldenkit.device.clues import Clue, KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.device.dev import Device
from goldenkit.device.interface import Backend, Library
from goldenkit.device.launch import Program
from goldenkit.device.session import Session
from goldenkit.suite.run.covering import lines_reached
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import judge_quickly, remaking_snapshots, runner_for
from goldenkit.workers.messages import Done


class Usage(Struct, frozen=True):
    """What one unmutated case compiles and costs."""

    kernels: dict[KernelSource, str]  # with the digest of each one's machine code, if it was compiled
    compiling: float = 0.0  # seconds
    running: float = 0.0
    lines: dict[Path, dict[int, int]] = field(default_factory=dict)  # the threads that reach each, where known

    def cannot_reach(self, path: Path, lines: range) -> bool:
        counts = [threads for line in lines if (threads := self.lines.get(path, {}).get(line)) is not None]
        return bool(counts) and not any(counts)


class Copy(Struct, frozen=True):
    folder: Path
    edits: Mapping[Path, str]

    def of(self, source: KernelSource) -> KernelSource:
        return source.copied(self.folder, self.edits)

    def original_of(self, path: Path) -> Path:
        return Path("/", path.resolve().relative_to(self.folder.resolve()))


class _Redirected:
    """A backend with another way to compile."""

    def __init__(self, backend: Backend, compile: Callable[[KernelSource], Program | Library]) -> None:
        self._backend, self._compile = backend, compile

    def compile(self, source: KernelSource) -> Program | Library:
        """Leaves Triton's kernels as they are, since only C++ is mutated."""
        return (self._backend.compile if isinstance(source, EmittedSource) else self._compile)(source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


def _runner(given: TaskContext, compile: Callable[[KernelSource], Program | Library]) -> Runner:
    return runner_for(replace(given, open_backend=lambda: cast(Backend, _Redirected(given.backend, compile))))


def _code_digest(backend: Backend, source: KernelSource) -> str:
    """Tells two kernels apart by their instructions and constants, wherever each was built."""
    folder = os.fsencode(source.build_folder or "")
    return digest(*(section.replace(folder, b"") for section in backend.machine_code(source)))


class RunOriginal(Struct, frozen=True):
    """Runs a case on its unmutated kernels, and answers with a Usage."""

    original: Copy

    def __call__(self, given: TaskContext) -> Done:
        return remaking_snapshots(self._run, given)

    def _run(self, given: TaskContext) -> Done:
        seconds: dict[KernelSource, float] = {}

        def compile(source: KernelSource) -> Program | Library:
            started = time.monotonic()
            program = given.backend.compile(self.original.of(source))
            seconds[source] = time.monotonic() - started
            return program

        runner = _runner(given, compile)
        started = time.monotonic()
        done = judge_quickly(runner)
        elapsed, compiling = time.monotonic() - started, sum(seconds.values())
        if done.result.status is not Status.PASS:
            return done
        kernels = {source: _code_digest(given.backend, self.original.of(source)) for source in seconds}
        lines = {}
        if BACKENDS[given.backend.name].observes:
            with suppress(UnsupportedError, KernelFaultError):
                files = lines_reached(runner, Watch.LINES_OF_KERNELS)
                lines = {
                    self.original.original_of(Path(file.path)): file.lines
                    for file in files
                    if not file.path.endswith(".py")
                }
        return replace(done, answer=Usage(kernels, compiling, elapsed - compiling, lines))


def name_kernels(given: TaskContext) -> Done:
    """Answers with the Usage of a case that this backend skips, from a `launch` whose kernels do nothing."""
    kernels: dict[KernelSource, str] = {}
    directory = given.case.module.directory

    class Listener(Device):
        def load_kernel(self, source: KernelSource) -> Any:
            kernels[source] = ""
            return lambda *arguments, **keywords: None

        def function(self, file: str | Path, name: str, options: str | Sequence[str] = ()) -> Any:
            kernels[KernelSource.of_function(directory, file, name, options)] = ""
            return lambda *arguments: None

        stream = Stream(0)

    tensors = given.options.store.open(given.case).tensors
    session = Session(given.backend, STANDARD_LAUNCHES[0], given.backend.compile)
    _, buffers = Layout.of(tensors).allocate(session)
    # It may well need the other backend for more than its kernels.
    with suppress(GoldenkitError):
        given.case.launch(Listener(session, directory), buffers)
    return Done(CaseResult(given.case.id, Status.SKIP), answer=Usage(kernels))


class Compile(Struct, frozen=True):
    """Answers with the digest of the kernel's machine code."""

    copy: Copy
    source: KernelSource

    def __call__(self, given: TaskContext) -> Done:
        code = _code_digest(given.backend, self.copy.of(self.source))
        return Done(CaseResult(given.case.id, Status.PASS), answer=code)


class RunMutant(Struct, frozen=True):
    """Answers with whether any two accesses raced."""

    original: Copy
    mutant: Copy
    spared: frozenset[KernelSource]  # these cannot reach the fault, and are compiled already

    def __call__(self, given: TaskContext) -> Done:
        def compile(source: KernelSource) -> Program | Library:
            return given.backend.compile((self.original if source in self.spared else self.mutant).of(source))

        races: list[Clue] = []

        def work(repeats: Repeats) -> None:
            repeats.make_round()
            races.extend(clue for clue in repeats.conflicts.values() if clue.is_race)

        return replace(judge_quickly(_runner(given, compile), work), answer=bool(races))
