"""Runs a command with a checked card in it, and gathers what its processes have recorded."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

import goldenkit.attach
from goldenkit.attach.command import exchange
from goldenkit.attach.command.exchange import Record, Settings
from goldenkit.backends import SIM
from goldenkit.compile.toolkit.folder import native_library, toolkit_environment
from goldenkit.compile.turns import PROGRESS
from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.files import locked
from goldenkit.core.processes import machine_memory
from goldenkit.core.results import Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, listed

_SHARE_OF_MEMORY = 0.6
_MOST_NOTES, _MOST_WAITS = 8, 100
_PLUGINS = ("goldenkit.attach.command.pytest_plugin", "goldenkit.tools.probe.pytests.plugin")
# torch.compile would launch through the real driver, and compile in processes that each load PyTorch.
_ON_SIM = {
    "CUDA_VISIBLE_DEVICES": "",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Ending(Struct, frozen=True):
    code: int  # the command's own; negative after a signal
    records: list[Record]
    ran_pytest: bool

    @property
    def exit_code(self) -> int:
        return self.code if self.code >= 0 else 128 - self.code


def run_command(command: Sequence[str], settings: Settings, say: Callable[[str], object] = str) -> Ending:
    """`say` shows a line on work that takes long."""
    with scratch_folder() as home:
        exchange.write_settings(home, settings)
        (progress := home / "progress").touch()
        os.environ.update({exchange.FOLDER: str(home), PROGRESS: str(progress)})
        try:
            process = subprocess.Popen(command, env=_environment(settings), close_fds=False)
        except OSError as error:
            raise GoldenkitError(f"cannot run {command[0]}: {error.strerror}.") from None
        # The terminal sends Ctrl-C to the command too, which then says how it ends.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
        with progress.open(errors="replace") as lines:
            while process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                for line in lines.readlines():
                    say(line.rstrip())
        code = process.returncode
        _await_servers()
        records = [_with_suspicions(each) if code else each for each in exchange.records_in(home)]
        return Ending(code, records, exchange.marker("pytest ran").exists())


def _await_servers() -> None:
    """The server of a program that crashed has yet to write its record."""
    for _ in range(_MOST_WAITS):
        with locked(exchange.settings_file(), fcntl.LOCK_EX | fcntl.LOCK_NB) as are_gone:
            if are_gone:
                return
        time.sleep(0.05)


def _environment(settings: Settings) -> Mapping[str, str]:
    def first(variable: str, item: object, separator: str = os.pathsep) -> dict[str, str]:
        return {variable: separator.join(filter(None, (str(item), os.environ.get(variable))))}

    for_cpp = {}
    # Triton needs no nvcc. A build that does will say that it finds none.
    with suppress(UnsupportedError):
        if settings.backend == SIM:
            for_cpp = {**toolkit_environment(), "GOLDENKIT_SERVER": sys.executable}
            # The loader splits this variable at spaces too.
            if not re.search(r"[\s:]", guard := str(native_library("foreign"))):
                for_cpp |= first("LD_PRELOAD", guard) | first("ASAN_OPTIONS", "verify_asan_link_order=0")
    return {
        # The command is no worker of a pytest that may have started this one.
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST_")},
        **for_cpp,
        **first("PYTHONPATH", Path(goldenkit.attach.__path__[0], "site")),
        **first("PYTEST_PLUGINS", ",".join(_PLUGINS[: 1 + settings.probes]), ","),
        # That loads it before the plugins that are installed, which may import PyTorch or start threads.
        **first("PYTEST_ADDOPTS", f"-p {_PLUGINS[0]}", " "),
        **(_ON_SIM if settings.backend == SIM else {}),
        exchange.PARENT_TEST: "",
        "TRITON_INTERPRET": "0",
    }


def _with_suspicions(record: Record) -> Record:
    if not record.suspicions or record.result.status is Status.SKIP:
        return record
    findings = (*record.result.findings, *record.suspicions)
    return replace(record, result=replace(record.result, status=Status.FAIL, findings=findings))


def usable_memory() -> int:
    """Returns the bytes that the command may take, of what the machine or its container has free."""
    return int(_SHARE_OF_MEMORY * machine_memory("MemAvailable"))


def notes_on(records: Sequence[Record]) -> Iterator[str]:
    """Says each thing once, though its numbers differ from test to test."""
    notes = {re.sub(r"(?<![:\d])\d[\d,]*", "", note): note for each in reversed(records) for note in each.result.notes}
    yield from [*notes.values()][:_MOST_NOTES]
    if len(notes) > _MOST_NOTES:
        yield f"and {counted(len(notes) - _MOST_NOTES, 'more note')}, which the reports have"
    tried = {choice for each in records for choice, is_tried in each.configurations.items() if is_tried}
    untried: dict[str, dict[str, None]] = {}
    for choice in (choice for each in records for choice in each.configurations if choice not in tried):
        kernel, _, configuration = choice.partition(" with ")
        untried.setdefault(kernel, {})[f"({configuration})"] = None
    for kernel, configurations in untried.items():
        yield f"{counted(len(configurations), 'configuration')} of {kernel} never ran: {listed(configurations)}"
