"""Answers one call from C++. No exception can pass through that, so the session keeps it and the call fails."""

import traceback
from collections.abc import Sequence
from typing import cast

from goldenkit.core.errors import GoldenkitError
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import Order
from goldenkit.device.launchers.function import launchers_of
from goldenkit.device.session import Session
from goldenkit.sim.runtime.runtime import SimRuntime


def runtime_of(session: Session, caller: str) -> SimRuntime:
    """Without PyTorch, work runs as late as it may, so that host code which does not wait for it gets stale data."""
    runtime = cast(SimRuntime, launchers_of(session).runtime)
    runtime.caller, session.ran_host_code = caller, True
    if not runtime.races_fail:
        runtime.streams.order, runtime.races_fail = Order.REVERSE, True
    return runtime


def answer(runtime: SimRuntime, name: str, words: Sequence[int]) -> int:
    session = runtime.session
    with session.lock:
        try:
            return runtime.serve(name, words)
        except (KernelFaultError, GoldenkitError) as error:
            return runtime.fail(error, f"KernelError: {session.stopped_by(error)}")
        except Exception as error:
            own = GoldenkitError(f"goldenkit failed to answer {name}. Please report this:\n{traceback.format_exc()}")
            return runtime.fail(error, f"KernelError: {session.stopped_by(own)}")
