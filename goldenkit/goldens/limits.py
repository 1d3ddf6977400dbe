"""Gives outputs the limits of rule `auto`, by calling the reference again on nudged inputs."""

import io
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from goldenkit.core.dtypes import Array
from goldenkit.core.errors import GoldenkitError
from goldenkit.rules.auto import Movement, nudged, uses_auto
from goldenkit.rules.expect import changed, form
from goldenkit.rules.tensors import Tensors
from goldenkit.suite.case import Case

# For a reference that takes up to that many seconds: the pairs of nudges to try, and the margin for so few.
Efforts: TypeAlias = Sequence[tuple[float, int, float]]
EFFORTS: Efforts = ((0.5, 12, 1.0), (10.0, 5, 2.0), (math.inf, 3, 4.0))


def with_limits(case: Case, tensors: Tensors, notes: list[str] | None = None, *, efforts: Efforts = EFFORTS) -> Tensors:
    """Completes the outputs that are under rule `auto` and have no limits yet."""
    names = [name for name, expect in tensors.outputs.items() if expect.limits is None and uses_auto(expect)]
    limits = measure_limits(case, tensors, names, notes, efforts=efforts)
    return replace(
        tensors, outputs=tensors.outputs | {name: changed(tensors.outputs[name], limits=limits[name]) for name in names}
    )


def measure_limits(
    case: Case,
    tensors: Tensors,
    names: Sequence[str],
    notes: list[str] | None = None,
    *,
    at_least_default: bool = False,
    patient: bool = True,
    efforts: Efforts = EFFORTS,
) -> dict[str, Array]:
    """Returns the limits of those outputs. Unless `patient`, it gives up on a slow reference and returns none."""
    if not names:
        return {}
    movements = {name: Movement(tensors.outputs[name], tensors.inputs) for name in names}
    rng, tried, fastest, (_, pairs, margin) = np.random.default_rng(0), 0, math.inf, efforts[0]
    with quietly():
        # A snapshot's placeholder says nothing of how it would move.
        moving = {name: each for name, each in movements.items() if name not in tensors.snapshots}
        while moving and tried < pairs:
            moved = {name: nudged(array, rng) for name, array in tensors.inputs.items()}
            tried, started = tried + 1, time.monotonic()
            # A reference may refuse nudged inputs, such as probabilities that no longer sum to one.
            with suppress(GoldenkitError):
                both = (tensors.inputs.with_values({n: pair[side] for n, pair in moved.items()}) for side in (0, 1))
                sides = [case.reference(inputs).outputs for inputs in both]
                for name, movement in moving.items():
                    if all(
                        name in side and form(side[name].array) == form(tensors.outputs[name].array) for side in sides
                    ):
                        movement.add(sides[0][name].array, sides[1][name].array)
            fastest = min(fastest, (time.monotonic() - started) / 2)
            _, pairs, margin = next(effort for effort in efforts if fastest <= effort[0])
            if margin > 1 and not patient:
                return {}
        limits = {name: each.limits(margin, at_least_default=at_least_default) for name, each in movements.items()}
    if notes is not None:
        notes += [f"golden() is slow, so rule auto made only {2 * tried} nudges, and widened its limits"] * (margin > 1)
        unmoved = (name for name, movement in movements.items() if not movement.pairs)
        notes += (
            f"golden() gives no {name} for nudged inputs, so rule auto has the limits of default" for name in unmoved
        )
    return limits


@contextmanager
def quietly() -> Iterator[None]:
    """Hides what a reference prints or warns of when it is given inputs that are not the user's."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
