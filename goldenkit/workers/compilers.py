"""Notices when another library's compiler is at work, so that its time does not count toward a time limit.

It looks at the main thread's stack now and then. Wrapping each compiler's entry points would have to follow their
every release.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable

_SECONDS_BETWEEN_LOOKS = 0.05
_COMPILERS = (
    "/triton/compiler/",
    "/triton/runtime/build.py",
    "/torch/utils/cpp_extension.py",
    "/goldenkit/attach/pytorch/library.py",
    "/goldenkit/attach/triton/compiling.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/compile_fx.py",
    "/goldenkit/compile/launcher.py",  # for an extension's build with -G
    "/cupy/cuda/compiler.py",
    "/cupy/__init__.py",  # no compiler, but importing it takes seconds
    "/numba/core/compiler.py",
    "/jax/_src/compiler.py",
)
# Triton's launches pass through its compiler's folder.
_NOT_COMPILING = ("runner", "__getitem__")


def report_compiling(tell: Callable[[bool], None]) -> None:
    """Calls `tell`, from another thread, each time that the main thread enters or leaves a compiler."""

    def keep_looking() -> None:
        was_compiling = False
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if _is_compiling() != was_compiling:
                tell(was_compiling := not was_compiling)

    threading.Thread(target=keep_looking, daemon=True).start()


def _is_compiling() -> bool:
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    codes = [frame.f_code for frame, _ in traceback.walk_stack(innermost)]
    return any(part in code.co_filename and code.co_name not in _NOT_COMPILING for code in codes for part in _COMPILERS)
