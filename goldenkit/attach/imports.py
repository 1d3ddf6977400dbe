"""Notices when a library is imported. A new process loads this file by its path, so it imports nothing of ours."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def after_import(name: str, act: Callable[[], object]) -> None:
    """Calls `act` once a module has been imported, which may be now."""
    if sys.modules.get(name):
        act()
    else:
        sys.meta_path.insert(0, _Finder(name, act))


class _Finder:
    def __init__(self, name: str, act: Callable[[], object]) -> None:
        self._name, self._act, self._is_asking = name, act, False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in [*sys.meta_path])), None)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._act()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
