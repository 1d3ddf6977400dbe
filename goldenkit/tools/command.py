"""Runs a command with a checked card in it, and gathers what its processes have recorded."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

import goldenkit.attach
from goldenkit.attach.command import exchange
from goldenkit.attach.command.exchange import Record, Settings
from goldenkit.backends import SIM
from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, listed

_SHARE_OF_MEMORY = 0.6
_MOST_NOTES = 8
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


def run_command(command: Sequence[str], settings: Settings) -> Ending:
    with scratch_folder() as home:
        exchange.write_settings(home, settings)
        os.environ[exchange.FOLDER] = str(home)
        try:
            process = subprocess.Popen(command, env=_environment(settings), close_fds=False)
        except OSError as error:
            raise GoldenkitError(f"cannot run {command[0]}: {error.strerror}.") from None
        # The terminal sends Ctrl-C to the command too, which then says how it ends.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
        code = process.wait()
        records = [_with_suspicions(each) if code else each for each in exchange.records_in(home)]
        return Ending(code, records, exchange.marker("pytest ran").exists())


def _environment(settings: Settings) -> Mapping[str, str]:
    def first(variable: str, item: object, separator: str = os.pathsep) -> dict[str, str]:
        return {variable: separator.join(filter(None, (str(item), os.environ.get(variable))))}

    return {
        **os.environ,
        **first("PYTHONPATH", Path(goldenkit.attach.__path__[0], "site")),
        **first("PYTEST_PLUGINS", "goldenkit.attach.command.pytest_plugin", ","),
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
    free = [1024 * int(re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0])]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            free.append(int(Path(limit).read_text()))
    return int(_SHARE_OF_MEMORY * min(free))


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
