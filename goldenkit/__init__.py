"""A golden-file test harness for GPU kernels.

The names in `__all__` are the public interface. They load on first use, so `import goldenkit` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goldenkit.version import VERSION as __version__

if TYPE_CHECKING:
    from goldenkit.comparing import assert_matches, compare
    from goldenkit.comparison.expect import Expect
    from goldenkit.dtypes import ctype
    from goldenkit.errors import GoldenkitError
    from goldenkit.store.captured import load
    from goldenkit.suite.model import Suite

__all__ = ["Expect", "GoldenkitError", "Suite", "__version__", "assert_matches", "compare", "ctype", "load"]

_HOMES = {
    "Expect": "comparison.expect",
    "GoldenkitError": "errors",
    "Suite": "suite.model",
    "assert_matches": "comparing",
    "compare": "comparing",
    "ctype": "dtypes",
    "load": "store.captured",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'goldenkit' has no attribute {name!r}")
    return getattr(import_module(f"goldenkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
