"""Stands between `kernel[grid](...)` and Triton."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import triton

from goldenkit.attach import current
from goldenkit.attach.triton.driver import SimDriver
from goldenkit.attach.triton.pointers import arrays_in, with_pointers
from goldenkit.attach.triton.tuning import run_tuned
from goldenkit.backends import BACKENDS
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.device.session import Session

TESTED_VERSIONS = ("3.6", "3.7", "3.8", "3.9")
_SIGNS_OF_OTHER_INTERNALS = (AttributeError, ImportError, TypeError)


@cache
def wrap_triton(backend: str) -> None:
    """Changes Triton for good. It raises nothing, since PyTorch imports Triton for its own ends."""
    provider = BACKENDS[backend]
    driver = SimDriver() if provider.runs_ptx and not provider.is_gpu else None

    def run_kernel(session: Session, run: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if not provider.runs_ptx:
            _require_a_driver(provider.name)
        if session.triton:
            session.triton.has_kernels = True
        with ExitStack() as translating:
            if session.has_buffers:
                args, kwargs = with_pointers(args), {name: with_pointers(value) for name, value in kwargs.items()}
                translating.enter_context(_compile_errors(kernel))
            if driver:
                translating.enter_context(_version_errors())
                driver.require_active()
            compiled = run(kernel, *args, **kwargs)
        if provider.is_gpu and compiled and not kwargs.get("warmup"):
            session.blocks.add((32 * compiled.metadata.num_warps, 1, 1))
            named = (dict(zip(kernel.arg_names, args, strict=False)) | kwargs).items()
            addresses = {address: name for name, value in named for _, address in arrays_in([value])}
            session.launched_elsewhere(f"{kernel.fn.__name__} at {_place_of(kernel)}", addresses)
        return compiled

    def run_autotuned(session: Session, run: Callable[..., Any], tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if session.has_buffers:
            args, kwargs = with_pointers(args), {name: with_pointers(value) for name, value in kwargs.items()}
        with _version_errors():
            return run(tuner, *args, **kwargs) if session.is_timed else run_tuned(session, run, tuner, args, kwargs)

    def run_interpreted(session: Session, run: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        with session.watching():
            if provider.runs_ptx:
                raise UnsupportedError(
                    f"{kernel.fn.__name__} was defined with TRITON_INTERPRET set, so the {provider.name} backend "
                    "would never see it. Do not set that variable in your code."
                )
        session.notes.append("Triton's interpreter ran its kernels, so no read, race or barrier of theirs was checked")
        return run(kernel, *args, **kwargs)

    with suppress(*_SIGNS_OF_OTHER_INTERNALS):
        _wrap(triton.runtime.JITFunction, run_kernel)
        _wrap(triton.runtime.Autotuner, run_autotuned)
        if driver:
            driver.activate()
        from goldenkit.attach.triton.caching import use_our_cache

        use_our_cache(assembles=not driver)
        _wrap(import_module("triton.runtime.interpreter").InterpretedFunction, run_interpreted)


def _wrap(kind: Any, wrapper: Callable[..., Any]) -> None:
    """Has `wrapper` take the calls of `run` that are made in a session, with that and the original first."""

    @wraps(original := kind.run)
    def run(*args: Any, **kwargs: Any) -> Any:
        session = current.session()
        return wrapper(session, original, *args, **kwargs) if session else original(*args, **kwargs)

    kind.run = run


def _place_of(kernel: Any) -> str:
    return f"{shown(kernel.fn.__code__.co_filename)}:{kernel.fn.__code__.co_firstlineno}"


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
