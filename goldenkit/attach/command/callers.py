"""Finds, from within a launch, the function that `goldenkit record` should be given to keep that call."""

import re
import sys
from types import FrameType

_TEST_CODE = re.compile(r"(^|\.)(tests?|test_\w*|\w*_test|conftest)(\.|$)")
_NOT_THE_USERS = {"__main__", "goldenkit", "torch", "triton", "pytest", "_pytest", "pluggy", "xdist", "execnet"}


def recordable_caller() -> str:
    """Prefers an operator or an autograd function, which have their gradients, and then the outermost function."""
    frame: FrameType | None = sys._getframe(1)
    ranked: dict[int, str] = {}
    while frame and not frame.f_code.co_name.startswith("test"):
        rank, name = _candidate(frame)
        ranked[rank], frame = name, frame.f_back
    return ranked[max(ranked)] if frame and ranked else ""


def _candidate(frame: FrameType) -> tuple[int, str]:
    module, (owner, _, name) = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname.rpartition(".")
    if module == "torch._ops" and name == "__call__":
        operator = str(frame.f_locals.get("self")).split(".")[:2]
        return (4, f"torch.ops.{'.'.join(operator)}") if operator[0] != "aten" else (0, "")
    top = module.partition(".")[0]
    if top in _NOT_THE_USERS or top in sys.stdlib_module_names or "<" in frame.f_code.co_qualname:
        return 0, ""
    if not owner:
        return 1 if _TEST_CODE.search(module) else 2, f"{module}:{name}"
    kind, torch = frame.f_globals.get(owner), sys.modules.get("torch")
    is_autograd = torch and isinstance(kind, type) and issubclass(kind, torch.autograd.Function)
    return (3, f"{module}:{owner}") if is_autograd else (0, "")
