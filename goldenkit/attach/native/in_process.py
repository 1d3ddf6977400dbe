"""Serves the extensions and libraries of a Python process. client.cpp has this installed at their first call."""

import _thread
import atexit
import ctypes
import os
from collections.abc import Sequence

from goldenkit.attach import current
from goldenkit.attach.command.exchange import FOLDER
from goldenkit.attach.command.process import outside_tests
from goldenkit.attach.native.answering import answer, runtime_of
from goldenkit.attach.pytorch.tensors import SimTensors
from goldenkit.compile.toolkit.folder import RUNTIME
from goldenkit.device.launchers.bridge import WORDS, Hook
from goldenkit.sim.runtime.statuses import Status


def install() -> None:
    if os.environ.get(FOLDER):
        outside_tests()
    ctypes.c_void_p.in_dll(ctypes.CDLL(os.environ[RUNTIME]), "gk_hook").value = ctypes.cast(
        _hook, ctypes.c_void_p
    ).value
    atexit.register(_ended.append, True)


def _answer(name: bytes, words: Sequence[int]) -> int:
    if _ended or not (session := current.session()):
        return Status.UNLOADING
    try:
        runtime = runtime_of(session, "C++ code")
        if isinstance(session.tensors, SimTensors):
            session.tensors.streams.before(name.decode())
        return answer(runtime, name.decode(), words[:WORDS])
    except KeyboardInterrupt:
        _thread.interrupt_main()
    except BaseException as error:
        session.stopped_by(error)
    return Status.LAUNCH_FAILURE


_ended: list[bool] = []
_hook = Hook(_answer)
