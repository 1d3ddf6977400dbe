"""Gives PyTorch the simulated card, once for a process, and passes what its C++ side says to the current session."""

import math
import sys
from collections.abc import Sequence
from functools import cache

from goldenkit.attach import current
from goldenkit.attach.pytorch.library import Device, load_device, untested
from goldenkit.attach.pytorch.tensors import SimTensors
from goldenkit.core.errors import UnsupportedError
from goldenkit.device.launchers.bridge import WORDS, Hook
from goldenkit.device.session import Session
from goldenkit.sim.card import MEMORY_BYTES


def attach(session: Session) -> None:
    """Where the device cannot be built, it says so only if the session comes to need it."""
    device = _taken_over()
    if isinstance(device, UnsupportedError):
        session.lacks_tensors = device
    else:
        session.tensors = SimTensors(session, device)


@cache
def _taken_over() -> Device | UnsupportedError:
    try:
        device = load_device()
    except UnsupportedError as error:
        return error
    state = device.state
    state.hook, state.card_bytes, state.seconds_left, state.most_resident_bytes = _hook, MEMORY_BYTES, math.inf, 2**63
    device.library.gk_take_over()
    try:
        from goldenkit.attach.pytorch import cuda_module, graphs, operators

        cuda_module.install(device)
        graphs.install()
        operators.install()
    except (AttributeError, ImportError, TypeError, RuntimeError) as error:
        return untested(f"{type(error).__name__}: {error}")
    # Then a backward pass runs where it was called, and a finding can name the line.
    sys.modules["torch"].autograd.set_multithreading_enabled(False)
    return device


def _hear(name: bytes, words: Sequence[int]) -> int:
    """An exception cannot pass through C++, so that throws one of its own."""
    session = current.session()
    if not (session and isinstance(session.tensors, SimTensors)):
        return 0
    try:
        session.tensors.hear(name.decode(), words[:WORDS])
    except BaseException as error:
        load_device().state.refusal = str(session.stopped_by(error)).encode(errors="replace")[:511]
        return -1
    return 0


_hook = Hook(_hear)
