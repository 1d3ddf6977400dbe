"""A golden-file test harness for GPU kernels.

The names in `__all__` are the public interface. They load on first use, so `import goldenkit` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goldenkit.core.version import VERSION as __version__

if TYPE_CHECKING:
    from goldenkit.api import assert_matches, compare
    from goldenkit.casedir.captured import load
    from goldenkit.core.dtypes import ctype
    from goldenkit.core.errors import GoldenkitError
    from goldenkit.rules.expect import Expect
    from goldenkit.suite.model import Suite

__all__ = ["Expect", "GoldenkitError", "Suite", "__version__", "assert_matches", "compare", "ctype", "load"]

_HOMES = {
    "Expect": "rules.expect",
    "GoldenkitError": "core.errors",
    "Suite": "suite.model",
    "assert_matches": "api",
    "compare": "api",
    "ctype": "core.dtypes",
    "load": "casedir.captured",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'goldenkit' has no attribute {name!r}")
    return getattr(import_module(f"goldenkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
