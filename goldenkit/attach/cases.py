"""Has the PyTorch and Triton calls of a case's `launch` run in its session."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from goldenkit.attach import current
from goldenkit.attach.imports import after_import
from goldenkit.attach.pytorch.extensions import use_the_toolkit
from goldenkit.backends import BACKENDS, SIM
from goldenkit.core.errors import GoldenkitError
from goldenkit.device.session import Session


@contextmanager
def attached(session: Session) -> Iterator[None]:
    """Goes around `launch`, in the middle of which either library may first be imported."""
    with current.within(session):
        _await_libraries()
        _attach_torch()
        _attach_triton()
        try:
            yield
        except GoldenkitError:
            # A fault has to cross PyTorch as an exception of its own.
            if not (session.tensors and session.tensors.fault):
                raise
        if session.tensors:
            session.tensors.finish()


@cache
def prepare_worker(backend: str) -> None:
    """Comes before any suite is imported, since a real card's allocator must be chosen before PyTorch uses it."""
    if BACKENDS[backend].is_gpu:
        after_import("torch", _guard_tensors)
    elif backend == SIM:
        after_import("torch", _allow_extensions)
        after_import("torch.utils.cpp_extension", use_the_toolkit)


def _allow_extensions() -> None:
    """Lets a case call an extension that was built under `goldenkit exec`."""
    from goldenkit.compile.toolkit.folder import RUNTIME, native_library

    os.environ[RUNTIME] = str(native_library("client"))


def _guard_tensors() -> None:
    from goldenkit.attach.pytorch.guarded import guard_tensors

    guard_tensors()


@cache
def _await_libraries() -> None:
    after_import("torch", _attach_torch)
    after_import("triton", _attach_triton)


def _attach_torch() -> None:
    session = current.session()
    if not (session and sys.modules.get("torch")) or session.tensors:
        return
    if session.backend.name == SIM:
        from goldenkit.attach.pytorch.takeover import attach

        attach(session)
    elif BACKENDS[session.backend.name].is_gpu:
        from goldenkit.attach.pytorch.guarded import attach as attach_guarded

        attach_guarded(session)


def _attach_triton() -> None:
    if (session := current.session()) and sys.modules.get("triton"):
        from goldenkit.attach.triton.wrappers import wrap_triton

        wrap_triton(session.backend.name)
