"""The list of backends, and the choice among them. A new backend is a folder with a Provider, and an entry here."""

import math
import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from goldenkit.backends.cpu.provider import CpuProvider
from goldenkit.backends.cuda.provider import CudaProvider
from goldenkit.backends.provider import Provider
from goldenkit.backends.sim.provider import SimProvider
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.words import listed

BACKENDS: dict[str, Provider] = {provider.name: provider for provider in (CudaProvider(), CpuProvider(), SimProvider())}
DEFAULT_ORDER = ("cuda", "cpu")  # sim runs only where the user has chosen it
PTX = "ptx"  # the requirement that a GPU and sim both meet

_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d{2,3})([af]?)")


class Choice(Struct, frozen=True):
    backend: str
    device: str
    reason: str = ""  # why `auto` did not take its first choice


def choose_backend(requested: str, order: Callable[[], Sequence[str]] = lambda: DEFAULT_ORDER) -> Choice:
    """`auto` takes the first of `order` that can run. Nothing else needs the settings that give it."""
    if requested not in ("auto", *BACKENDS):
        raise UnsupportedError(f"there is no backend {requested!r}. Give {listed(['auto', *BACKENDS], 'or')}.")
    reason = ""
    *preferred, last = (BACKENDS[name] for name in (order() if requested == "auto" else [requested]))
    for provider in preferred:
        try:
            return Choice(provider.name, provider.device(), reason)
        except UnsupportedError as error:
            reason = reason or str(error)
    try:
        return Choice(last.name, last.device(), reason)
    except UnsupportedError as error:
        if not last.is_gpu:
            raise
        raise UnsupportedError(f"the {last.name} backend cannot run: {error}. --backend cpu needs no GPU.") from None


def gpu_backend(requested: str) -> Provider | None:
    """Returns the backend with a GPU that --backend allows, whether or not it can run here."""
    return next((each for each in BACKENDS.values() if each.is_gpu and requested in ("auto", each.name)), None)


def observing_backend(requested: str, order: Callable[[], Sequence[str]]) -> str | None:
    """Returns the backend that can watch a kernel, if --backend or the setting `backends` allows one."""
    allowed = order() if requested == "auto" else [requested]
    return next((name for name, provider in BACKENDS.items() if provider.observes and name in allowed), None)


def is_requirement(text: str) -> bool:
    return text in (*BACKENDS, PTX) or bool(_ARCHITECTURE.fullmatch(text))


def unmet(requirement: str | None, backend: str) -> str | None:
    """Returns the reason why a case that `requires` this cannot run here, if there is one."""
    if requirement is None or requirement == backend:
        return None
    if requirement == PTX:
        return None if BACKENDS[backend].runs_ptx else "requires a GPU or the sim backend"
    if not (architecture := _ARCHITECTURE.fullmatch(requirement)):
        return f"requires the {requirement} backend"
    # As to the compiler, sm_90a means that one architecture, and sm_100f the later ones of its family too.
    needed, found = int(architecture[1]), BACKENDS[backend].capability()
    # compute_90 asks only that PTX for that architecture can run, which it can on sim.
    found = found or (BACKENDS[backend].simulated if requirement.startswith("compute") else None)
    newest, later = {"a": (needed, ""), "f": (needed // 10 * 10 + 9, " or later in its family")}.get(
        architecture[2], (math.inf, " or later")
    )
    if found is not None and needed <= found <= newest:
        return None
    return f"requires a GPU of sm_{needed}{later}" + f"; this one is sm_{found}" * (found is not None)
