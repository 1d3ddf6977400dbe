"""Stands between `kernel[grid](...)` and Triton for the length of one launch of a case."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import triton

from goldenkit.attach.triton.driver import SimDriver
from goldenkit.attach.triton.pointers import with_pointers
from goldenkit.attach.triton.temporaries import notice_temporaries, poisoning_temporaries
from goldenkit.attach.triton.tuning import run_one_configuration
from goldenkit.backends import BACKENDS
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.device.session import Session

TESTED_VERSIONS = ("3.6", "3.7", "3.8", "3.9")
_SIGNS_OF_OTHER_INTERNALS = (AttributeError, ImportError, TypeError)


def wrap_triton(session: Session, changes: ExitStack, *, timed: bool) -> None:
    """Changes Triton until `changes` is closed. It raises nothing, since PyTorch imports Triton for its own ends."""
    provider = BACKENDS[session.backend.name]
    driver = SimDriver(session) if provider.runs_ptx and not provider.is_gpu else None

    def run_kernel(run: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if not provider.runs_ptx:
            _require_a_driver(provider.name)
        args, kwargs = with_pointers(args), {name: with_pointers(value) for name, value in kwargs.items()}
        notice_temporaries(session, (*args, *kwargs.values()))
        with _compile_errors(kernel), ExitStack() as simulating:
            if driver:
                simulating.enter_context(_version_errors())
                driver.require_active()
            return run(kernel, *args, **kwargs)

    def run_autotuned(run: Callable[..., Any], tuner: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_pointers(args), {name: with_pointers(value) for name, value in kwargs.items()}
        with _version_errors():
            return run_one_configuration(session, run, tuner, args, kwargs)

    def run_interpreted(run: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if provider.runs_ptx:
            raise UnsupportedError(
                f"{kernel.fn.__name__} was defined with TRITON_INTERPRET set, so the {provider.name} backend would "
                "never see it. Do not set that variable in the suite or its modules."
            )
        session.notes.append("Triton's interpreter ran its kernels, so no read, race or barrier of theirs was checked")
        return run(kernel, *args, **kwargs)

    with suppress(*_SIGNS_OF_OTHER_INTERNALS):
        _wrap(triton.runtime.JITFunction, "run", run_kernel, changes)
        if not timed:
            _wrap(triton.runtime.Autotuner, "run", run_autotuned, changes)
        if driver:
            changes.enter_context(driver.active())
        from goldenkit.attach.triton.caching import CheckedCache, rest_of_key

        _wrap(triton.compiler.ASTSource, "hash", lambda key, source: key(source) + rest_of_key(source), changes)
        changes.callback(setattr, triton.knobs.cache, "manager_class", triton.knobs.cache.manager_class)
        triton.knobs.cache.manager_class = CheckedCache
        _wrap(import_module("triton.runtime.interpreter").InterpretedFunction, "run", run_interpreted, changes)
    if session.triton and session.triton.has_temporaries:
        changes.enter_context(poisoning_temporaries(session.conditions))


def _wrap(kind: Any, method: str, wrapper: Callable[..., Any], changes: ExitStack) -> None:
    """Has `wrapper` take a method's calls, with the original as its first argument."""
    original = getattr(kind, method)
    changes.callback(setattr, kind, method, original)
    setattr(kind, method, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _require_a_driver(backend: str) -> None:
    try:
        triton.runtime.driver.active.get_current_target()
    except RuntimeError:
        advice = 'Use --backend sim; requires = "ptx" on the operation skips it here.'
        raise UnsupportedError(f"the {backend} backend cannot run Triton's kernels. {advice}") from None


@contextmanager
def _compile_errors(kernel: Any) -> Iterator[None]:
    try:
        yield
    except triton.CompilationError as error:
        code = kernel.fn.__code__
        # Triton counts lines from the `def`, which comes after the decorators.
        lines = enumerate(Path(code.co_filename).read_text(errors="replace").split("\n"), 1)
        first = next((n for n, text in lines if n >= code.co_firstlineno and text.lstrip().startswith("def ")), 0)
        place = f"{shown(code.co_filename)}:{first + getattr(error.node, 'lineno', 1) - 1}"
        cause: Any = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = getattr(cause, "error_message", None) or cause
        raise CompileError(f"{place}: Triton cannot compile {code.co_name}: {reason}", subject=place) from error


@contextmanager
def _version_errors() -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_OTHER_INTERNALS as error:
        if ".".join(triton.__version__.split(".")[:2]) in TESTED_VERSIONS:
            raise
        raise UnsupportedError(
            f"goldenkit relies on Triton's internals, and those of Triton {triton.__version__} seem to differ "
            f"({type(error).__name__}: {error}). Install a version from {TESTED_VERSIONS[0]} to {TESTED_VERSIONS[-1]}."
        ) from None
