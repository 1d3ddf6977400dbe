"""Notices when another library's compiler is at work, so that its time does not count toward a time limit.

It looks at the main thread's stack now and then. Wrapping each compiler's entry points would have to follow their
every release.
"""

import faulthandler
import os
import re
import threading
import time
from collections.abc import Callable, Sequence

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


def report_compiling(tell: Callable[[bool], None], also: Sequence[str] = ()) -> None:
    """Calls `tell`, from another thread, each time that the main thread enters or leaves a compiler.

    `also` has parts of the paths of other code that is to count as one.
    """

    def keep_looking() -> None:
        was_compiling, file = False, os.memfd_create("stacks")
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if _is_compiling(file, (*_COMPILERS, *also)) != was_compiling:
                tell(was_compiling := not was_compiling)

    threading.Thread(target=keep_looking, daemon=True).start()


def _is_compiling(file: int, parts: Sequence[str]) -> bool:
    """Walking another thread's frames in Python can crash the interpreter, so faulthandler writes them to `file`."""
    os.lseek(file, 0, os.SEEK_SET)
    faulthandler.dump_traceback(file)
    stacks = os.pread(file, os.lseek(file, 0, os.SEEK_CUR), 0).decode(errors="replace")
    own = stacks.partition(f"{threading.main_thread().ident:016x}")[2].partition("\n\n")[0]
    calls = re.findall(r'File "(.*)", line \S+ in (.*)', own)
    return any(part in path and function not in _NOT_COMPILING for path, function in calls for part in parts)
