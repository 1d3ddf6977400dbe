"""The list of backends, and the choice among them. A new backend is a folder with a Provider, and an entry here."""

import math
import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from goldenkit.core.errors import UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.cpu.provider import CpuProvider
from goldenkit.cuda.provider import CudaProvider
from goldenkit.device.provider import Provider
from goldenkit.sim.provider import SimProvider

BACKENDS: dict[str, Provider] = {provider.name: provider for provider in (CudaProvider(), SimProvider(), CpuProvider())}
SIM = SimProvider.name
PTX = "ptx"  # the requirement that a GPU and sim both meet

_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d{2,3})([af]?)")


class Choice(Struct, frozen=True):
    backend: str
    device: str
    reason: str = ""  # why `auto` did not take its first choice
    second: str | None = None  # the backend that also checks each case that passes
    notes: tuple[str, ...] = ()  # on what `auto` could not have checked


def choose_backend(requested: str, setting: Callable[[], Sequence[str] | None] = lambda: None) -> Choice:
    """`auto` takes the first backend that can run, of those that `setting` returns or else of all."""
    if requested not in ("auto", *BACKENDS):
        raise UnsupportedError(f"there is no backend {requested!r}. Give {listed(['auto', *BACKENDS], 'or')}.")
    if order := setting() if requested == "auto" else [requested]:
        return _first_that_runs(order)
    choice = _first_that_runs([*BACKENDS])
    if choice.backend == SIM:
        return choice
    if not (obstacle := obstacle_to(SIM)):
        return replace(choice, second=SIM)
    return replace(choice, notes=(f"{BACKENDS[choice.backend].blind_spots}, and sim cannot run: {obstacle}",))


def _first_that_runs(order: Sequence[str]) -> Choice:
    reason, last = "", BACKENDS[order[-1]]
    for name in order[:-1]:
        if not (obstacle := obstacle_to(name)):
            return Choice(name, BACKENDS[name].device(), reason)
        reason = reason or obstacle
    try:
        return Choice(last.name, last.device(), reason)
    except UnsupportedError as error:
        if not last.is_gpu:
            raise
        raise UnsupportedError(f"the {last.name} backend cannot run: {error}. --backend sim needs no GPU.") from None


def obstacle_to(backend: str) -> str:
    """Returns the reason why a backend cannot run here, or "" if it can."""
    try:
        BACKENDS[backend].device()
    except UnsupportedError as error:
        return str(error)
    return ""


def gpu_backend(requested: str) -> Provider | None:
    """Returns the backend with a GPU that --backend allows, whether or not it can run here."""
    return next((each for each in BACKENDS.values() if each.is_gpu and requested in ("auto", each.name)), None)


def observing_backend(requested: str, setting: Callable[[], Sequence[str] | None]) -> str | None:
    """Returns the backend that can watch a kernel, unless --backend or the setting `backends` leaves it out."""
    allowed = (setting() or [SIM]) if requested == "auto" else [requested]
    return SIM if SIM in allowed else None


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
    return f"requires a GPU of sm_{needed}{later}" + (f"; this one is sm_{found}" if found is not None else "")
