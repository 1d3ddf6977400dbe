"""A golden-file test harness for GPU kernels.

The names in `__all__` are the public interface. They load on first use, so `import goldenkit` costs nothing.

PYTEST_DONT_REWRITE: under `exec` this is imported before pytest starts, which would otherwise warn of that.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goldenkit.core.version import VERSION as __version__

if TYPE_CHECKING:
    from goldenkit.api import (
        Expect,
        GoldenkitError,
        Snapshot,
        Strided,
        Suite,
        assert_matches,
        cases,
        compare,
        copy_of,
        copy_result,
        ctype,
        load,
        load_call,
    )

__all__ = [
    "Expect",
    "GoldenkitError",
    "Snapshot",
    "Strided",
    "Suite",
    "__version__",
    "assert_matches",
    "cases",
    "compare",
    "copy_of",
    "copy_result",
    "ctype",
    "load",
    "load_call",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'goldenkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module("goldenkit.api"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
