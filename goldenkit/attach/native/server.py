"""The process that is the card of one program. client.cpp starts it at the program's first call to CUDA."""

import atexit
import os
import re
import select
import shlex
import signal
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from goldenkit.attach.command.exchange import settings, settings_file
from goldenkit.attach.command.process import outside_tests, record_of
from goldenkit.attach.command.session import TOO_LARGE
from goldenkit.attach.native.answering import answer, runtime_of
from goldenkit.attach.native.remote import ProgramEndedError, RemoteHost, receive
from goldenkit.core.files import locked
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.host import HostMapping

# client.cpp has these too.
_CALL, _ANSWER = struct.Struct("96s12Q"), struct.Struct("3Q")
_NONE, _FAILURE, _SKIP = 0, 1, 3
_DEVICE_ADDRESSES = range(0x20 << 40, 0x50 << 40)
# A program that makes no call for this long may be waiting for a callback, or for a flag in pinned memory.
_IDLE_SECONDS = 3


class Server:
    def __init__(self, calls: socket.socket, host: RemoteHost, program: int) -> None:
        command = os.fsdecode(Path(f"/proc/{program}/cmdline").read_bytes()).split("\0")[:-1]
        self._calls, self._command, self._process = calls, shlex.join(command), outside_tests()
        self._runtime = runtime_of(self._process.session, Path(command[0]).name)
        self._runtime.host, self._runtime.most_bytes = host, settings().memory
        self._reported: set[Finding] = set()
        self._process.turn_to(self._command, settings().budget)

    def serve(self) -> None:
        with suppress(ProgramEndedError, ConnectionError):
            while True:
                if not select.select([self._calls], [], [], _IDLE_SECONDS)[0]:
                    answer(self._runtime, "gk_idle", ())
                name, *words = _CALL.unpack(receive(self._calls, _CALL.size))
                value = self._answer(name := name.rstrip(b"\0").decode(), words)
                verdict, text = self._verdict(name)
                data = text.encode(errors="replace")
                self._calls.sendall(_ANSWER.pack(value, verdict, len(data)) + data)
        self._runtime.abandon()
        self._process.end()
        atexit.unregister(self._process.end)

    def _answer(self, name: str, words: Sequence[int]) -> int:
        if name == "gk_test":
            self._process.turn_to(
                f"{self._runtime.caller}::{'.'.join(map(self._runtime.host.text, words[:2]))}", settings().budget
            )
            self._reported.clear()
        elif name == "gk_ended":
            self._process.has_passed = not words[0]
            self._process.end()
        else:
            return answer(self._runtime, name, words)
        return 0

    def _verdict(self, call: str) -> tuple[int, str]:
        """Returns what is new since the last call, for gtest."""
        seen = self._process.session.observation
        if call.startswith(("gk_test", "__cudaRegister")) or not (seen.findings or seen.suspicions or seen.too_large):
            return _NONE, ""
        record = record_of("", seen)
        new = [each for each in record.result.findings if each not in self._reported] if record else []
        self._reported.update(new)
        if faults := [each for each in new if each.kind is not Kind.SKIPPED]:
            return _FAILURE, "\n".join(f"{each.kind}: {each}" for each in faults)
        # A skip ends the test by an exception, which must not come out of a destructor.
        skip = Finding(Kind.SKIPPED, TOO_LARGE)
        if seen.too_large and skip not in self._reported and not re.search("Free|Destroy", call):
            self._reported.add(skip)
            self._process.write()
            return _SKIP, f"{TOO_LARGE}: {seen.too_large}"
        return _NONE, ""


def main(calls: int, requests: int, shared_memory: int, program: int) -> None:
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Host addresses and device addresses must never be alike, or a copy's direction could not be told.
    HostMapping.confine_to(_DEVICE_ADDRESSES)
    with locked(settings_file()):
        Server(socket.socket(fileno=calls), RemoteHost(socket.socket(fileno=requests), shared_memory), program).serve()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
