"""Notices when a suite imports Triton, which may be in the middle of `launch`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType

from goldenkit.device.session import Session


@contextmanager
def attending_to_triton(session: Session, *, timed: bool = False) -> Iterator[None]:
    """Goes around `launch`, and has its Triton kernels run in the session. Where it is `timed`, autotuners do tune."""
    with ExitStack() as changes:

        def engage() -> None:
            from goldenkit.attach.triton.wrappers import wrap_triton

            wrap_triton(session, changes, timed=timed)

        if sys.modules.get("triton"):
            engage()
        else:
            sys.meta_path.insert(0, finder := _Finder(engage))
            changes.callback(sys.meta_path.remove, finder)
        yield


class _Finder:
    def __init__(self, after_import: Callable[[], None]) -> None:
        self._after_import = after_import

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "triton":
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                self._after_import()

            spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec
